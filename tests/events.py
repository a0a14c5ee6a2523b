"""Builders for test events and models, and functions that dump and compare stored state."""

import hashlib
import random
from datetime import UTC, datetime, timedelta

import msgspec

from spreadwatch.core.events import Delete, FactCheck, Post, Review, Trust, Verdict, encode_json
from spreadwatch.engine.engine import Engine
from spreadwatch.log.merging import merge_entries
from spreadwatch.model.model import Model, make_blank_tensors
from spreadwatch.model.user_features.table import COLUMNS_BY_GROUP
from spreadwatch.replay.generated import generate_incident
from spreadwatch.stream.store.interface import Commit, PendingWrite
from spreadwatch.stream.store.memory import MemoryStore

START_TIME = datetime(2021, 3, 1, 12, tzinfo=UTC)


def make_timestamp(minute):
    """Return the datetime that is `minute` minutes after `START_TIME`."""
    return START_TIME + timedelta(minutes=minute)


def make_post(
    id, user, thread=None, minute=0, text="the bridge is closed", incident="flood", **more
):
    """Return a `Post` by `user` in `thread`, which defaults to a new thread with the root `id`."""
    return Post(incident, id, thread or id, user, make_timestamp(minute), text, **more)


def make_verdict(thread, rumour=True, minute=60, incident="flood", **more):
    return Verdict(incident, thread, rumour, make_timestamp(minute), **more)


def make_fact_check(text, rumour=True, minute=-(10**6), incident="flood", veracity="false", **more):
    """Return a `FactCheck` of `text`. Its default date is about two years before `START_TIME`."""
    return FactCheck(incident, text, rumour, make_timestamp(minute), veracity, **more)


def make_review(user, decision, minute=100, incident="flood", **more):
    return Review(incident, user, decision, make_timestamp(minute), **more)


def make_trust(user, trusted=True, minute=30, incident="flood", **more):
    return Trust(incident, user, make_timestamp(minute), trusted, **more)


def make_delete(id, minute=90, incident="flood"):
    return Delete(incident, id, make_timestamp(minute))


def write_events(path, events):
    """Write `events` to `path` as JSON Lines, and return `path`."""
    path.write_bytes(b"".join(encode_json(event) + b"\n" for event in events))
    return path


def generate_events(post_count, *seeds):
    """Return the events of one generated incident for each of `seeds`, in time order.

    Each incident has `post_count` posts, and every event is marked as replayed.
    """
    events = [event for seed in seeds for event in generate_incident(post_count, seed).events()]
    for event in events:
        event.replay = True
    return sorted(events, key=lambda event: event.created_at)


def make_intensity_model(stance_weights=None):
    """Return a model that scores sigmoid(8 x (intensity - 0.5)) once every post is judged.

    `stance_weights` replaces its stance tensor.
    """
    tensors = make_blank_tensors()
    intensity_column = COLUMNS_BY_GROUP["intensity"].start
    tensors["own1"][intensity_column, :2], tensors["own2"][:2] = (1, -1), (8, -8)
    tensors["stance"][:, 0] = -9
    if stance_weights is not None:
        tensors["stance"] = stance_weights
    return Model.from_tensors(tensors, trained_on=[], groups=["intensity"])


def commit_result(store, batch_result):
    """Commit `batch_result` to partition 0 of `store`, without merging log entries."""
    store.assign_partitions([batch_result.incident], 0)
    offset = store.get_offset(0)
    store.prepare_commit(
        Commit(0, offset, offset + 1, [PendingWrite(batch_result, batch_result.entry, 0)])
    )()


def build_reference_store(events, model, policy=None):
    """Return a `MemoryStore` with the result of scoring each incident of `events` in one batch."""
    store = MemoryStore()
    for incident in {event.incident for event in events}:
        incident_events = (event for event in events if event.incident == incident)
        commit_result(store, Engine(incident, model, policy).process_batch(incident_events))
    return store


def dump_state(store, incident):
    """Return the state of `incident` that must not depend on batching, crashes or store type."""
    log = merge_entries(list(store.read_entries(incident)))
    user_ids = log.events.new_user_ids
    return {
        "totals": msgspec.structs.replace(store.require_metadata(incident).totals, repeats=0),
        "users": dict(zip(user_ids, store.get_users(incident, user_ids), strict=True)),
        "ego": {user_id: dict(store.get_ego_network(incident, user_id)) for user_id in user_ids},
        "ranking": store.get_ranking(incident, "score"),
        "alerted": store.get_ranking(incident, "priority"),
        "by_reposts": store.get_ranking(incident, "reposts"),
        "by_h_index": store.get_ranking(incident, "h-index"),
        "texts": store.get_texts(incident, log.post_ids),
        "events": list(store.read_events(incident)),
        "scores": log.model_outputs.score_updates,
        "alerts": log.alerts,
        "claim_updates": log.claim_updates,
    }


def dump_counts(store, incident):
    """Return the part of `dump_state` that must not depend on the model either."""
    state = dump_state(store, incident)
    users = state["users"].items()
    counts = {
        user_id: (user.posts, user.judged, user.rumours, user.replies_received)
        for user_id, user in users
    }
    return {"counts": counts, "ego": state["ego"], "texts": state["texts"]}


def diff_stores(store, expected_store, dump=dump_state):
    """Return "incident: key" for each part of `dump` that differs from `expected_store`.

    Only the incidents of `expected_store` are compared.
    """
    mismatches = []
    for incident in expected_store.list_incidents():
        actual, expected = dump(store, incident), dump(expected_store, incident)
        mismatches += [f"{incident}: {key}" for key in expected if actual[key] != expected[key]]
    return mismatches


def get_logged_alerts(store):
    """Return the alerts in the logs of every incident in `store`, by id."""
    return {alert.id: alert for entry in _read_all_entries(store) for alert in entry.alerts}


def get_logged_claim_updates(store):
    """Return the claim updates in the logs of every incident in `store`, by id."""
    return {
        update.id: update for entry in _read_all_entries(store) for update in entry.claim_updates
    }


def _read_all_entries(store):
    return (entry for incident in store.list_incidents() for entry in store.read_entries(incident))


def make_unseen_vocabulary_events(thread_count=500, seed=0):
    """Return a low-rate feed of `thread_count` threads, in words outside any model's vocabulary.

    Each thread has a root post, a reply and a verdict. Only unverified accounts post rumours.
    """
    rng, events = random.Random(seed), []
    for index in range(thread_count):
        topic_index, words = rng.randrange(8), [f"w{rng.randrange(10**6)}" for _ in range(6)]
        text = " ".join([hashlib.sha256(bytes(topic_index)).hexdigest()[:8], *words])
        verified = rng.random() < 0.4
        events += [
            make_post(f"t{index}", f"a{index}", minute=20 * index, text=text, verified=verified),
            make_post(
                f"r{index}", f"b{index}", thread=f"t{index}", minute=20 * index + 1, text="oh"
            ),
            make_verdict(
                f"t{index}", rumour=topic_index < 6 and not verified, minute=20 * index + 10
            ),
        ]
    return events


def invert_model(model, strength=1.0):
    """Return `model` with its output weights times `-strength`, so that any refresh improves it."""
    inverted_tensors = {name: -strength * model.tensors[name] for name in ("own2", "near2")}
    return Model.from_tensors(
        dict(model.tensors) | inverted_tensors, trained_on=[], groups=model.card.groups
    )
