"""Stored data from earlier releases."""

import pytest
import redis
from msgspec.structs import replace

from spreadwatch.core.events import Delete, Post
from spreadwatch.engine.engine import Engine
from spreadwatch.log.merging import merge_entries
from spreadwatch.queries.incident import IncidentQueries
from spreadwatch.queries.restoration import restore_engine
from spreadwatch.stream.outgoing import decode_outbox_entry
from spreadwatch.stream.store.deletion import delete_incident
from spreadwatch.stream.store.interface import STORE_FORMAT_VERSION
from tests.events import build_reference_store, dump_counts, dump_state, get_logged_alerts
from tests.stream.batches import apply_events, make_partition
from tests.stream.released import (
    ARCHIVED_INCIDENT,
    RELEASED_FORMATS,
    UNSENT_EVENT_COUNT,
    copy_format1_incident,
    open_format_archive,
)

DELETED_POST_ID = "2000000000070"


@pytest.fixture(params=RELEASED_FORMATS)
def archive(request, tmp_path):
    """Yield the store, events and model of each released format."""
    with open_format_archive(request.param, tmp_path) as contents:
        yield contents


def dump_migration_invariants(store):
    """Return the state of the archived incident that a migration must not change."""
    state = dump_state(store, ARCHIVED_INCIDENT)
    preserved = {key: state[key] for key in ("scores", "alerts", "ego")}
    return preserved | {
        "alerted": set(state["alerted"]),  # priorities change
        "totals": replace(state["totals"], reposts=0, rumour_reposts=0, claims=0, settled_clock=0),
        "counts": dump_counts(store, ARCHIVED_INCIDENT)["counts"],
        "events": normalise_events(state["events"]),
        "generation": store.get_metadata(ARCHIVED_INCIDENT).generation,
        "outbox": store.get_outbox(0),
    }


def get_user_scores(store):
    """Return the score of each user in the archived incident, by user id."""
    return {
        user_id: user.score
        for user_id, user in dump_state(store, ARCHIVED_INCIDENT)["users"].items()
    }


def normalise_events(events):
    """Return `events` reduced to what format 1 and the current format store identically.

    Format 1 stored only these three fields of a verdict, and left the text of a deleted post in its
    reposts.
    """
    return [
        (replace(event, text="") if event.repost or event.id == DELETED_POST_ID else event)
        if isinstance(event, Post)
        else (event.thread_id, event.rumour, event.created_at)
        for event in events
        if not isinstance(event, Delete)
    ]


def get_alerted_roles(store):
    """Return the roles of the users who have an active alert."""
    return {
        user.role
        for user in IncidentQueries(store, ARCHIVED_INCIDENT).users.get_ranked_profiles(
            include_challengers=True, alerted_only=True
        )
    }


def get_last_scores(store):
    """Return the last `UNSENT_EVENT_COUNT` scores in the log."""
    return (
        merge_entries(list(store.read_entries(ARCHIVED_INCIDENT)))
        .get_score_updates()["score"][-UNSENT_EVENT_COUNT:]
        .tolist()
    )


def test_old_format_is_readable_without_a_worker_or_any_write(archive):
    store, initial_change_count = (
        archive.store,
        archive.store.redis.info()["rdb_changes_since_last_save"],
    )
    actual = dump_counts(store, ARCHIVED_INCIDENT)
    expected = dump_counts(
        build_reference_store(archive.events[:-UNSENT_EVENT_COUNT], archive.model),
        ARCHIVED_INCIDENT,
    )
    assert (actual["counts"], actual["ego"]) == (expected["counts"], expected["ego"])
    unpublished_alerts = [
        alert
        for entry in store.get_outbox(0).values()
        for alert in decode_outbox_entry(entry).alerts
    ]
    assert len(unpublished_alerts) == len(get_logged_alerts(store)) > 0
    assert normalise_events(store.read_events(ARCHIVED_INCIDENT)) == normalise_events(
        archive.events[:-UNSENT_EVENT_COUNT]
    )
    assert store.redis.info()["rdb_changes_since_last_save"] == initial_change_count


def test_worker_migrates_the_old_format_and_continues_scoring(archive):
    store = archive.store
    assert "participant" in get_alerted_roles(store)
    (harness := make_partition(store)).run_maintenance_pass()
    assert store.get_metadata(ARCHIVED_INCIDENT).format == STORE_FORMAT_VERSION
    assert get_alerted_roles(store) == {"originator", "amplifier"}
    apply_events(harness, archive.events, start=0)
    metadata, expected = (
        store.get_metadata(ARCHIVED_INCIDENT),
        build_reference_store(archive.events, archive.model),
    )
    assert metadata.totals.model == metadata.refreshed != archive.model.version
    assert dump_counts(store, ARCHIVED_INCIDENT) == dump_counts(expected, ARCHIVED_INCIDENT)
    assert get_last_scores(store) == get_last_scores(expected)  # the refresh has its base's weights
    sequences = [alert.sequence for alert in get_logged_alerts(store).values()]
    assert sequences == list(range(1, len(sequences) + 1))
    with pytest.raises(redis.ResponseError):  # this error stops an old worker from writing to it
        store.redis.llen(store.get_key_prefix(ARCHIVED_INCIDENT) + "log")


def test_migration_interrupted_at_any_step_loses_no_data(archive, monkeypatch):
    monkeypatch.setattr("spreadwatch.log.merging.MERGE_THRESHOLD_ROWS", 1)
    monkeypatch.setattr("spreadwatch.stream.store.restoration.MAX_USERS_PER_STEP", 20)
    store, script = archive.store, archive.store.scripts["migrate"]
    expected_state, expected_scores = dump_migration_invariants(store), get_user_scores(store)

    def migrate_then_fail(*arguments):
        if (reply := script(*arguments)) and next(step_indices) == failing_step:
            raise redis.ConnectionError(f"injected failure at migration step {failing_step}")
        return reply

    store.scripts["migrate"] = migrate_then_fail
    interrupted_formats = []
    while (format_version := store.get_metadata(ARCHIVED_INCIDENT).format) < STORE_FORMAT_VERSION:
        failing_step = interrupted_formats.count(format_version)
        step_indices = iter(range(1000))
        with pytest.raises(redis.ConnectionError):
            make_partition(store).run_maintenance_pass()
        assert dump_migration_invariants(store) == expected_state
        # The current format stores scores to four decimal places.
        assert get_user_scores(store) == pytest.approx(expected_scores, abs=1e-4)
        interrupted_formats.append(format_version)
    assert interrupted_formats.count(1) > 2
    assert interrupted_formats.count(2) > 2
    engine = Engine(ARCHIVED_INCIDENT, archive.model)
    restore_engine(store, engine)
    state, users = dump_state(store, ARCHIVED_INCIDENT), engine.get_users()
    assert state["users"] == users.states
    assert state["totals"].rumour_reposts == engine.get_totals().rumour_reposts > 0
    assert set(state["by_reposts"]) == set(state["by_h_index"]) == users.ranks["reposts"].keys()


def test_late_write_by_an_old_worker_is_migrated_at_the_next_event(archive, store):
    (harness := make_partition(store)).run_maintenance_pass()
    apply_events(
        harness,
        copy_format1_incident(archive, store, ARCHIVED_INCIDENT, partition_count=1)[
            -UNSENT_EVENT_COUNT:
        ],
    )
    harness.run_maintenance_pass()
    assert dump_counts(store, ARCHIVED_INCIDENT) == dump_counts(
        build_reference_store(archive.events, archive.model), ARCHIVED_INCIDENT
    )
    assert get_alerted_roles(store) == {"originator", "amplifier"}


def test_old_format_incident_can_be_deleted_without_a_migration(archive):
    active_alert_count = len(archive.store.get_ranking(ARCHIVED_INCIDENT, "priority"))
    assert delete_incident(archive.store, ARCHIVED_INCIDENT) == active_alert_count > 0
    assert archive.store.redis.keys(f"*{ARCHIVED_INCIDENT}*") == []
