"""The process environment and the fixtures that all tests share."""

import gc
import os
import tempfile
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import settings

# Must be set before the engine is imported, since it caches compiled code in this directory.
_cache_directory = tempfile.TemporaryDirectory(prefix="spreadwatch-cache-")
os.environ.setdefault("SPREADWATCH_CACHE", _cache_directory.name)
for _variable in list(os.environ):
    if _variable.startswith("SPREADWATCH_") and not _variable.startswith(
        ("SPREADWATCH_CACHE", "SPREADWATCH_TEST_")
    ):
        del os.environ[_variable]

gc.set_threshold(100_000)  # otherwise garbage collection takes a fifth of the import time
os.nice(19)  # otherwise other tests would starve the refresher, which lowers its own priority
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # otherwise each subprocess recompiles the source
os.environ["OMP_NUM_THREADS"] = "1"  # the tests use every core, and idle threads would busy-wait
os.environ["SPREADWATCH_BLUESKY_API"] = "off"  # a test that needs it sets a local URL
os.environ["SPREADWATCH_STATE_FOLDER"] = _cache_directory.name

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
_SHARED_BROKER_KEY = pytest.StashKey()


def pytest_xdist_setupnodes(config):
    """Start one broker for all test processes, and compile the engine once for them."""
    from tests.deployment import run_cli
    from tests.kafka.shared_broker import run_shared_broker

    cleanup = ExitStack()
    config.add_cleanup(cleanup.close)
    with ThreadPoolExecutor() as executor:
        compilation = executor.submit(run_cli, "run", "generated:500", "--no-refresh")
        config.stash[_SHARED_BROKER_KEY] = cleanup.enter_context(run_shared_broker())
        compilation.result()


def pytest_collection_modifyitems(items):
    """Run the slow tests first, so that no test process is left with one at the end."""
    items.sort(key=lambda item: item.get_closest_marker("slow") is None)


def pytest_configure_node(node):
    """Pass the shared broker's addresses and certificates to the xdist worker `node`."""
    node.workerinput["shared_broker"] = tuple(node.config.stash[_SHARED_BROKER_KEY])


@pytest.fixture(scope="session")
def model():
    """Return a model trained on generated incidents, with every feature group."""
    from spreadwatch.model.user_features.table import COLUMNS_BY_GROUP
    from spreadwatch.replay.generated import generate_incident
    from spreadwatch.training.fit.base_model import train_base_model

    return train_base_model(
        [generate_incident(3000, seed) for seed in (101, 102, 103)], groups=COLUMNS_BY_GROUP
    )


@pytest.fixture(scope="session")
def model_dir(model, tmp_path_factory):
    """Return a directory that contains the saved `model`."""
    directory = tmp_path_factory.mktemp("model")
    model.save(directory)
    return directory


@pytest.fixture(scope="session")
def redis_url():
    from tests.services import RedisServer

    with RedisServer() as server:
        yield server.url


@pytest.fixture(scope="session")
def shared_broker(request):
    from tests.kafka.shared_broker import SharedBroker, run_shared_broker

    if hasattr(request.config, "workerinput"):
        yield SharedBroker(*request.config.workerinput["shared_broker"])
    else:
        with run_shared_broker() as broker:
            yield broker


@pytest.fixture(scope="session")
def kafka_address(request):
    """Return SPREADWATCH_TEST_KAFKA if it is set, or else the shared broker's address."""
    external_address = os.environ.get("SPREADWATCH_TEST_KAFKA")
    return external_address or request.getfixturevalue("shared_broker").address


@pytest.fixture
def prefix():
    """Return a unique prefix for the Kafka topics and Redis keys of one test."""
    return f"test-{uuid.uuid4().hex[:12]}"


@pytest.fixture
def redis_store(redis_url, prefix):
    from spreadwatch.stream.store.connection import connect_to_redis
    from spreadwatch.stream.store.redis import RedisStore

    with connect_to_redis(redis_url) as client:
        yield RedisStore(client, prefix)


@pytest.fixture
def store(redis_store):
    return redis_store


@pytest.fixture(params=["memory", "redis"])
def any_store(request):
    """Return an empty store. The test runs once in memory and once on Redis."""
    from spreadwatch.stream.store.memory import MemoryStore

    return MemoryStore() if request.param == "memory" else request.getfixturevalue("redis_store")


@pytest.fixture
def deployment(kafka_address, redis_url, prefix, model_dir, tmp_path):
    """Yield a `Deployment` on the shared Kafka and Redis, with no process started."""
    from tests.deployment import Deployment

    with Deployment(kafka_address, redis_url, prefix, model_dir, tmp_path) as deployment:
        yield deployment


@pytest.fixture(scope="session")
def shared():
    """Return the test data directory, which contains `data` and `formats`, or skip the test."""
    if not (directory := os.environ.get("SPREADWATCH_TEST_DATA")):
        pytest.skip("SPREADWATCH_TEST_DATA is not set")
    return Path(directory).resolve()
