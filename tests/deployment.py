"""A deployment of real processes under one prefix."""

import asyncio
import json
import os
import subprocess
import sys
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import msgspec
import redis

from spreadwatch.app.sending import send_batch
from spreadwatch.core.events import Alert, ClaimUpdate, encode_json
from spreadwatch.replay.timeline import EncodedBatch
from spreadwatch.stream.kafka.broker import Broker
from spreadwatch.stream.store.connection import connect_to_redis
from spreadwatch.stream.store.redis import RedisStore
from tests.services import is_listening, reserve_port, wait_until

CLI_COMMAND = [sys.executable, "-m", "spreadwatch"]
_CLI_TIMEOUT_SECONDS = 600
_HTTP_TIMEOUT_SECONDS = 10


def build_patched_command(code):
    """Return a command that runs the Python source `code`, and then the CLI.

    `code` may call `die()`, which sends SIGKILL to its own process.
    """
    prelude = "import os\ndef die(*_): os.kill(os.getpid(), 9)"
    script = f"{prelude}\n{code}\nimport spreadwatch.cli; spreadwatch.cli.main()"
    return [sys.executable, "-c", script]


# For tests of a command's output that do not depend on the accuracy of its model.
SHORT_TRAINING_CODE = "from spreadwatch.training.fit import base_model; base_model._STEP_COUNT = 10"
SHORT_TRAINING_COMMAND = build_patched_command(SHORT_TRAINING_CODE)


def run_cli(*arguments, status=0, env=None, command=CLI_COMMAND, **options):
    """Run the CLI with `arguments`, assert that it exits with `status`, and return the process.

    `env` is added to the current environment. `options` are passed to `subprocess.run`.
    """
    completed = subprocess.run(
        [*command, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=_CLI_TIMEOUT_SECONDS,
        env=os.environ | (env or {}),
        **options,
    )
    assert completed.returncode == status, completed.stderr
    return completed


def run_coroutine(coroutine):
    """Run `coroutine` to completion and return its result.

    It runs on a separate thread, because a browser test already has a running event loop.
    """
    with ThreadPoolExecutor(1) as executor:
        return executor.submit(asyncio.run, coroutine).result()


def fetch_url(url):
    """Send a GET request to `url`, and return the status and body, even of an HTTP error."""
    try:
        with urllib.request.urlopen(url, timeout=_HTTP_TIMEOUT_SECONDS) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        with error:
            return error.status, error.read().decode()


class Process(subprocess.Popen):
    """A subprocess that writes its output to the file `log`, and serves /health on `port`."""

    def __init__(self, command, env, log, cwd=None, **options):
        self.log, self.port = log, int(env["SPREADWATCH_HEALTH_PORT"])
        with log.open("w") as file:
            super().__init__(
                command, env=os.environ | env, stdout=file, stderr=file, cwd=cwd, **options
            )

    def is_healthy(self):
        """Return whether /health responds with 200. Fail if the process has exited."""
        assert self.poll() is None, self.log.read_text()
        return (
            is_listening(self.port) and fetch_url(f"http://127.0.0.1:{self.port}/health")[0] == 200
        )

    def get_metric(self, name):
        """Return the sum of the samples whose metric name starts with `spreadwatch_<name>`."""
        lines = fetch_url(f"http://127.0.0.1:{self.port}/metrics")[1].splitlines()
        samples = (line for line in lines if line.startswith(f"spreadwatch_{name}"))
        return sum(float(line.split()[-1]) for line in samples)


class Deployment:
    """The topics, store and CLI processes of one `prefix`. Its processes are killed on exit."""

    def __init__(self, kafka_address, redis_url, prefix, model_dir, directory):
        self.env = {
            "SPREADWATCH_KAFKA": kafka_address,
            "SPREADWATCH_REDIS": redis_url,
            "SPREADWATCH_PREFIX": prefix,
            "SPREADWATCH_DESK": str(directory / "desk.jsonl"),
        }
        self.broker, self.store = (
            Broker(kafka_address, prefix),
            RedisStore(connect_to_redis(redis_url), prefix),
        )
        self.model_dir, self.directory, self.processes = model_dir, directory, []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.kill()
            process.wait()
        self.store.redis.close()

    def run_cli(self, *arguments, **options):
        """Run the CLI to completion with this deployment's environment; return the process."""
        return run_cli(*arguments, env=self.env, **options)

    def run_cli_json(self, *arguments):
        """Run the CLI with `arguments` and --json, and return its parsed output."""
        return json.loads(self.run_cli(*arguments, "--json").stdout)

    def start_process(self, *arguments, command=CLI_COMMAND, cwd=None):
        """Start the CLI with `arguments` in the background, and return its `Process`."""
        port_variables = "SPREADWATCH_HEALTH_PORT", "SPREADWATCH_DELIVER_HEALTH_PORT"
        env = self.env | dict.fromkeys(port_variables, str(reserve_port()))
        log_path = self.directory / f"{len(self.processes)}-{arguments[0]}.log"
        self.processes.append(Process([*command, *map(str, arguments)], env, log_path, cwd))
        return self.processes[-1]

    def start_worker(self, *arguments, **options):
        """Start a worker with the model in `model_dir`, and return its `Process`."""
        return self.start_process("worker", "--model", self.model_dir, *arguments, **options)

    def send_events(self, events):
        """Produce `events` to the events topic, keyed by incident."""
        self.send_records([event.incident for event in events], list(map(encode_json, events)))

    def send_records(self, keys, records):
        """Produce the encoded `records` to the events topic, with the incident names in `keys`."""
        run_coroutine(send_batch(self.broker, {}, EncodedBatch(keys, records)))

    def wait_until_drained(self, timeout_seconds=90):
        """Wait until every event is committed and every alert published."""
        offset_ranges = run_coroutine(
            self.broker.get_offset_ranges(self.broker.events_topic)
        ).items()

        def is_drained():
            return all(
                self.store.is_drained(partition, offsets.stop)
                for partition, offsets in offset_ranges
            )

        wait_until(is_drained, timeout_seconds, "the workers to catch up")

    def ping_redis(self):
        """Return True if Redis responds to a ping, or None on a Redis error."""
        with suppress(redis.RedisError):
            return self.store.redis.ping()

    def count_posts(self):
        """Return the number of stored posts in all incidents."""
        all_metadata = map(self.store.get_metadata, self.store.list_incidents())
        return sum(metadata.totals.posts for metadata in all_metadata if metadata)

    def read_topic(self, name):
        """Return the value of every record in the topic `name`."""

        async def read_records():
            return [record async for record in self.broker.read_values(name, True, False)]

        return run_coroutine(read_records())

    def read_alerts(self, nondeterministic_incidents=()):
        """Return the alerts on the alerts topic, by id."""
        return self._read_records(self.broker.alerts_topic, Alert, nondeterministic_incidents)

    def read_claim_updates(self, nondeterministic_incidents=()):
        """Return the claim updates on the claims topic, by id."""
        return self._read_records(self.broker.claims_topic, ClaimUpdate, nondeterministic_incidents)

    def _read_records(self, topic, record_type, nondeterministic_incidents):
        """Return the records of `topic` by id, decoded as `record_type`.

        Assert that records with the same id are equal, except in `nondeterministic_incidents`.
        """
        records_by_id = {}
        for value in self.read_topic(topic):
            record = msgspec.json.decode(value, type=record_type)
            first_record = records_by_id.setdefault(record.id, record)
            assert first_record == record or record.incident in nondeterministic_incidents
        return records_by_id
