"""Grouping of threads into claims. The posts are synthetic and model-labelled."""

import pytest

from spreadwatch import Policy, load_model
from spreadwatch.engine.engine import Engine
from spreadwatch.queries.history import IncidentHistory
from spreadwatch.replay.generated import generate_incident
from tests.events import make_fact_check, make_post, make_verdict

STARTER_MODEL = load_model("starter")
HOAX = "BREAKING: a tanker has exploded at Velmora harbour and the docks are on fire"
HOAX_REWORDING = "Reports of a huge tanker explosion at Velmora harbour, docks on fire"
HOAX_COPY = HOAX + " http://example.org/1"
HOAX_DENIAL = "FALSE: a tanker has exploded at Velmora harbour and the docks are on fire"
UNRELATED_NEWS = "The Velmora harbour fish market opens at six on Sundays"


def build_history(*events, policy=None):
    """Return the read model of an incident after the starter model has processed `events`."""
    (history := IncidentHistory("flood", STARTER_MODEL, policy)).process(events)
    return history


def make_root_posts(*texts):
    """Return a root post for each of `texts`. Post i has id "i", user "ui" and minute i."""
    return [
        make_post(str(index), f"u{index}", minute=index, text=text)
        for index, text in enumerate(texts)
    ]


def get_claim_ids(*texts):
    """Start a thread with each of `texts`, and return the threads' claim ids as integers."""
    history = build_history(*make_root_posts(*texts))
    return [int(history.get_thread(str(index)).claim_id) for index in range(len(texts))]


def get_alerted_users(history):
    """Return the ids of the users whose latest alert in `history` is raised."""
    return {user_id for user_id, alert in history.latest_alerts.items() if alert.status == "raised"}


def test_rewordings_and_denials_join_a_claim_and_other_news_does_not():
    assert get_claim_ids(HOAX, UNRELATED_NEWS, HOAX_REWORDING, HOAX_DENIAL, HOAX_COPY) == [
        0,
        1,
        0,
        0,
        0,
    ]


def test_different_numbers_or_names_start_a_new_claim():
    template = "Police confirm {} people dead at the Velmora ferry terminal"
    assert get_claim_ids(*map(template.format, ("10", "12", "ten", "12"))) == [0, 1, 0, 1]
    assert get_claim_ids("A bomb was found in Ostrel", "A bomb was found in Harlen") == [0, 1]


def test_copies_of_small_talk_are_one_claim():
    assert get_claim_ids("thoughts and prayers", "good morning", "Thoughts and prayers") == [
        0,
        1,
        0,
    ]


def test_a_thread_with_no_root_post_joins_no_claim_and_is_listed_last():
    replies = [
        make_post(f"r{index}", f"r{index}", thread="unseen", text=HOAX) for index in range(50)
    ]
    history = build_history(*replies, *make_root_posts("good morning"))
    assert history.get_thread("unseen").claim_id is None
    assert history.list_thread_ids(judged=False) == ["0", "unseen"]
    assert history.list_claim_ids() == ["0"]


def test_a_claim_reports_its_growth_spreaders_and_challengers():
    history = build_history(
        *make_root_posts(UNRELATED_NEWS, HOAX_REWORDING, HOAX, HOAX_COPY, HOAX_DENIAL),
        make_post("a", "reposter", thread="2", minute=70, text=HOAX, repost=True),
        make_post("b", "chatter", thread="2", minute=71, text="how awful"),
        make_post("c", "doubter", thread="2", minute=72, text="That is not true"),
    )
    claim, _ = history.get_claims(history.list_claim_ids())
    assert (
        claim.id,
        claim.post_count,
        claim.last_hour_post_count,
        claim.previous_hour_post_count,
    ) == ("1", 7, 3, 4)
    assert claim.representative_post_ids[0] in ("2", "3")
    assert "4" not in claim.representative_post_ids
    assert [thread.is_denial for thread in claim.threads] == [False, False, False, True]
    assert set(claim.spreader_ids) == {"u1", "u2", "u3"}
    assert (claim.source_id, claim.spreader_ids[0], claim.reposts_drawn["u2"]) == ("u1", "u2", 1)
    assert set(claim.challenger_ids) == {"u4", "doubter"}


def test_a_later_thread_inherits_its_claims_risk_but_not_the_verdict():
    history = build_history(*make_root_posts(HOAX), make_verdict("0", minute=1, veracity="false"))
    assert history.list_claim_ids(unjudged_only=True) == []
    history.process([make_post("late", "b", minute=30, text=HOAX_REWORDING)])
    late_thread = history.get_thread("late")
    assert (late_thread.claim_id, late_thread.verdict) == ("0", None)
    assert late_thread.risk >= 0.95
    assert history.list_claim_ids(unjudged_only=True) == ["0"]
    assert history.engine.get_totals().verdicts == 1


def make_early_alert_events():
    """Return a rumour, its verdict, and two unjudged copies whose authors that verdict alerts."""
    return [
        make_post("0", "u0", text=HOAX),
        make_verdict("0", minute=0),
        *make_root_posts(HOAX, HOAX_COPY, HOAX)[1:],
    ]


@pytest.mark.parametrize("verdict_fields", [{"rumour": False}, {"veracity": "true"}])
def test_clearing_a_claim_clears_the_alerts_on_its_near_duplicates(verdict_fields):
    history = build_history(*make_early_alert_events(), policy=Policy(min_claims=1))
    assert get_alerted_users(history) == {"u0", "u1", "u2"}
    history.process(
        [
            make_verdict("0", minute=9, **verdict_fields),
            make_post("r", "r", thread="1", minute=10, text=HOAX, repost=True),
        ]
    )
    assert get_alerted_users(history) == set()
    assert "rested on its near-copy 1" in history.latest_alerts["u1"].reasons[0]
    history.process([make_verdict("1", minute=20)])
    assert get_alerted_users(history) == {"u1", "r"}


def test_clearing_a_denial_does_not_clear_the_claims_alerts():
    history = build_history(
        *make_early_alert_events(),
        make_post("d", "d", minute=5, text=HOAX_DENIAL),
        make_verdict("d", rumour=False, minute=6),
    )
    assert get_alerted_users(history) == {"u0", "u1", "u2"}


def test_alerts_and_scores_name_the_claim():
    entry = Engine("flood", STARTER_MODEL).process(
        [make_post("x", "x", thread="unseen"), *make_early_alert_events()]
    )
    assert {alert.claim_id for alert in entry.alerts} == {"0"}
    assert "started the claim 0," in entry.alerts[-1].reasons[0]
    assert entry.get_post_scores().claim_indices.tolist() == [-1, 1, 1, 1]


@pytest.mark.parametrize("batch_size", [1, 37])
def test_claims_are_the_same_for_any_batch_size_after_a_restore(batch_size):
    events = generate_incident(3000, 1, "flood").events()
    root_posts = [event for event in events if event.thread_id == getattr(event, "id", None)]
    for index, root_post in (0, root_posts[50]), (900, root_posts[20]), (901, root_posts[70]):
        events.insert(
            index, make_fact_check(root_post.text, veracity="true" if index == 900 else "false")
        )
    expected, engine, restored = (
        build_history(*events),
        Engine("flood", STARTER_MODEL),
        IncidentHistory("flood", STARTER_MODEL),
    )
    for start in range(0, len(events), batch_size):
        restored.restore_entry(engine.process(events[start : start + batch_size]))
    claims = expected.get_claims(expected.list_claim_ids())
    assert restored.get_claims(restored.list_claim_ids()) == claims
    assert restored.alerts == expected.alerts
    assert 10 < len(claims) < len(root_posts) / 2
    assert any(thread.fact_check for claim in claims for thread in claim.threads)
