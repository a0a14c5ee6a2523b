import json

from spreadwatch.engine.engine import Engine
from spreadwatch.queries.history import IncidentHistory
from spreadwatch.queries.restoration import restore_engine
from spreadwatch.stream.outgoing import decode_outbox_entry
from spreadwatch.stream.store.deletion import delete_incident
from tests.events import commit_result, make_intensity_model, make_post, make_review, make_verdict

MODEL = make_intensity_model()
ALERTING_EVENTS = make_post("1", "ann"), make_verdict("1")


def get_later_alerts(*events):
    """Return the (status, review) of each alert that `events` cause after `ALERTING_EVENTS`."""
    entry = Engine("flood", MODEL).process([*ALERTING_EVENTS, *events])
    return [(alert.status, alert.review) for alert in entry.alerts[1:]]


def test_a_review_emits_an_alert_with_the_reviewers_name_and_note():
    entry = Engine("flood", MODEL).process(
        [*ALERTING_EVENTS, make_review("ann", decision="dismissed", by="Bo", note="satire")]
    )
    raised, dismissed = entry.alerts
    assert (dismissed.status, dismissed.sequence, dismissed.claim_id) == ("cleared", 2, "1")
    assert dismissed.reasons == ["The alert was dismissed by Bo: satire"]
    assert dismissed.id != raised.id


def test_a_duplicate_review_emits_one_alert():
    assert get_later_alerts(
        make_review("ann", decision="confirmed"), make_review("ann", decision="confirmed")
    ) == [("raised", "confirmed")]


def test_a_dismissed_user_is_alerted_again_only_on_new_evidence():
    dismissal, dismissal_alert = make_review("ann", decision="dismissed"), ("cleared", "dismissed")
    old_evidence = (
        make_post("2", "ann", thread="1", minute=101, text="really"),
        make_verdict("1", rumour=None, minute=102, withdrawn=True),
        make_verdict("1", minute=103),
    )
    assert get_later_alerts(dismissal, *old_evidence) == [dismissal_alert]
    new_evidence = (
        make_post("3", "ann", minute=104, text="the school is shut"),
        make_verdict("3", minute=105),
    )
    assert get_later_alerts(dismissal, *old_evidence, *new_evidence) == [
        dismissal_alert,
        ("raised", None),
    ]


def test_confirming_undoes_a_dismissal_only_while_the_evidence_remains():
    dismissal, confirmation = (
        make_review("ann", decision="dismissed"),
        make_review("ann", decision="confirmed", minute=120),
    )
    assert get_later_alerts(dismissal, confirmation)[1:] == [("raised", "confirmed")]
    assert (
        get_later_alerts(dismissal, make_verdict("1", rumour=False, minute=110), confirmation)[1:]
        == []
    )


def test_a_review_of_a_user_with_no_alert_raises_none():
    events = (
        make_post("2", "bo", thread="1", minute=1),
        make_review("bo", decision="confirmed"),
        make_review("nobody", decision="confirmed"),
    )
    assert (
        get_later_alerts(make_post("2", "bo", thread="1", minute=1, text="oh dear"), *events[1:])
        == []
    )


def test_reviews_survive_a_restore_and_alert_sequences_continue_on_incident_deletion(any_store):
    engine = Engine("flood", MODEL)
    events = (
        *ALERTING_EVENTS,
        make_post("2", "bo", thread="1", minute=61, repost=True, followers=10**6),
        make_review("ann", decision="confirmed"),
        make_review("bo", decision="dismissed"),
    )
    commit_result(any_store, engine.process_batch(events))
    restore_engine(any_store, history := IncidentHistory("flood", MODEL))
    assert (history.list_alerted_users("confirmed"), history.list_alerted_users("dismissed")) == (
        ["ann"],
        ["bo"],
    )
    assert history.engine.get_users() == engine.get_users()
    assert list(any_store.read_events("flood")) == list(events)
    assert delete_incident(any_store, "flood") == 1
    (entry,) = map(decode_outbox_entry, any_store.get_outbox(0).values())
    cleared = json.loads(entry.alerts[0][1])
    assert (cleared["user_id"], cleared["sequence"], cleared["review"]) == ("ann", 5, None)
