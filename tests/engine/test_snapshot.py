import random
import subprocess
import sys

import pytest
from msgspec.structs import replace

from spreadwatch.core.errors import StaleStateError
from spreadwatch.core.events import Erase, Post
from spreadwatch.core.policy import Policy
from spreadwatch.engine.engine import Engine
from spreadwatch.engine.snapshot import load_engine, save_engine
from spreadwatch.replay.generated import generate_incident
from tests.events import make_delete, make_fact_check, make_intensity_model, make_review

POLICY = Policy(hourly_cap=20)


@pytest.fixture(scope="module")
def events():
    """Return events of every kind, with duplicates and with replies before their parents."""
    rng, events = random.Random(0), generate_incident(1500, 1, "flood").events()
    posts = [event for event in events if type(event) is Post]
    for post in rng.sample(posts, 300):
        post.parent_user_id = None
    root_posts = rng.sample([post for post in posts if post.id == post.thread_id], 20)
    extra_events = [
        *(make_fact_check(post.text) for post in root_posts),
        *(make_review(post.user_id, "dismissed") for post in root_posts),
        *(make_delete(post.id) for post in root_posts[:5]),
        *(Erase("flood", post.user_id, post.created_at) for post in root_posts[5:10]),
    ]
    for event in 2 * extra_events + rng.sample(events, 300):
        events.insert(rng.randrange(len(events)), replace(event))
    return events


@pytest.mark.parametrize("saved_count", [0, 1, 300, 1000, 1800])
def test_a_loaded_engine_continues_like_the_saved_one(model, events, saved_count):
    engine = Engine("flood", model, POLICY, sequence=7)
    engine.process(events[:saved_count])
    loaded_engine = load_engine(save_engine(engine), model, POLICY)
    actual, expected = (
        candidate.process_batch(events[saved_count:]) for candidate in (loaded_engine, engine)
    )
    assert actual == expected


def test_a_snapshot_from_another_process_knows_the_events_that_it_has_seen(model, model_dir):
    code = f"""
import sys, spreadwatch
from spreadwatch.engine.snapshot import save_engine
from spreadwatch.replay.generated import generate_incident
engine = spreadwatch.Engine("flood", spreadwatch.load_model({str(model_dir)!r}))
engine.process(generate_incident(300, 1, "flood").events())
sys.stdout.buffer.write(save_engine(engine))
"""
    engine = load_engine(subprocess.check_output([sys.executable, "-c", code]), model)
    events = generate_incident(300, 1, "flood").events()
    assert engine.process(events).events.duplicate_count == len(events)


def test_a_damaged_snapshot_is_refused(model):
    content = bytearray(save_engine(Engine("flood", model)))
    content[len(content) // 2] ^= 1
    with pytest.raises(StaleStateError, match="checksum"):
        load_engine(bytes(content), model)


def test_a_snapshot_from_another_base_model_is_refused(model):
    with pytest.raises(StaleStateError, match="not saved with"):
        load_engine(save_engine(Engine("flood", model)), make_intensity_model())


def test_a_snapshot_from_a_policy_with_other_muted_users_is_refused(model):
    with pytest.raises(StaleStateError, match="not saved with"):
        load_engine(save_engine(Engine("flood", model)), model, Policy(muted=frozenset({"ann"})))
