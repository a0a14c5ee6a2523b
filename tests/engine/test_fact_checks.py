"""Matching of threads against fact-checks. The posts are synthetic and model-labelled."""

import random

import pytest

from spreadwatch.engine.engine import Engine
from spreadwatch.model.model import Model
from spreadwatch.queries.history import IncidentHistory
from tests.engine.test_claims import (
    HOAX,
    HOAX_REWORDING,
    STARTER_MODEL,
    build_history,
    get_alerted_users,
    make_early_alert_events,
)
from tests.events import make_fact_check, make_post, make_timestamp, make_verdict

CLAIM = "A tanker exploded at Velmora harbour and set the docks on fire"
FACT_CHECK = make_fact_check(CLAIM, url="https://checks.example/tanker", by="Example Checks")


@pytest.mark.parametrize(
    "text", [CLAIM, HOAX, HOAX_REWORDING, "Docks on fire in Velmora as tanker explodes"]
)
def test_a_reworded_fact_checked_hoax_is_alerted_at_its_first_post(text):
    (alert,) = build_history(FACT_CHECK, make_post("1", "a", text=text)).alerts
    assert alert.post_id == "1"
    assert "by Example Checks of 2019-" in alert.reasons[1]
    assert FACT_CHECK.url in alert.reasons[1]


@pytest.mark.parametrize(
    "text",
    [
        "A tanker docks at Velmora harbour this morning",
        "Fire drill at the Velmora harbour docks",
        "A tanker exploded at Kariba harbour and set the docks on fire",
        "No tanker exploded at Velmora harbour and the docks are not on fire",
        "Fake: a tanker exploded at Velmora harbour and set the docks on fire",
        "Has a tanker exploded at Velmora harbour and set the docks on fire?",
        "If a tanker exploded at Velmora harbour it would set the docks on fire",
    ],
)
def test_other_news_denials_and_questions_do_not_match_a_fact_check(text):
    with_check, without_check = (
        build_history(*fact_checks, make_post("1", "a", text=text))
        for fact_checks in ([FACT_CHECK], [])
    )
    assert with_check.alerts == []
    assert with_check.get_thread("1").risk == without_check.get_thread("1").risk


def test_a_post_with_a_different_number_does_not_match_a_fact_check():
    check = make_fact_check("Forty buses and 300 passengers are trapped in the Harlen tunnel")
    assert (
        build_history(check, make_post("1", "a", text=check.text.replace("300", "12"))).alerts == []
    )


def test_a_fact_check_alerts_earlier_threads_at_the_incidents_event_time():
    history = build_history(
        make_post("1", "a", text=CLAIM),
        make_post("2", "b", thread="1", minute=5, text=CLAIM, repost=True, followers=10**6),
    )
    assert history.alerts == []
    history.process([FACT_CHECK])
    assert [(alert.user_id, alert.thread_id, alert.created_at) for alert in history.alerts] == [
        ("b", "1", make_timestamp(5)),
        ("a", "1", make_timestamp(5)),
    ]
    assert history.get_thread("1").verdict is None


def test_a_fact_check_rated_true_suppresses_later_alerts():
    true_check = make_fact_check(CLAIM, veracity="true")
    # The thread of u0 has a verdict of its own.
    assert get_alerted_users(build_history(true_check, *make_early_alert_events())) == {"u0"}


def test_a_fact_check_rated_true_clears_earlier_alerts():
    history = build_history(*make_early_alert_events(), make_fact_check(CLAIM, veracity="true"))
    assert get_alerted_users(history) == {"u0"}
    assert "found it true" in history.alerts[-1].reasons[0]


def test_the_latest_fact_check_on_a_wording_applies_and_a_duplicate_counts_once():
    later_check = make_fact_check(CLAIM, veracity="true", minute=0)
    for fact_checks in (
        [FACT_CHECK, later_check],
        [later_check, FACT_CHECK],
        [FACT_CHECK, later_check, FACT_CHECK],
    ):
        history = build_history(*fact_checks, make_post("1", "a", text=HOAX))
        assert history.alerts == []
        assert history.get_thread("1").fact_check == later_check
    assert history.engine.get_totals().repeats == 1


def test_a_verdict_on_the_claim_overrides_a_fact_check():
    events = (
        FACT_CHECK,
        make_post("1", "a", text=HOAX),
        make_verdict("1", rumour=False, minute=5),
        make_post("2", "b", minute=6, text=HOAX),
    )
    assert get_alerted_users(build_history(*events)) == set()


@pytest.mark.parametrize("denial", [f"FALSE: {CLAIM}", CLAIM.replace("A tanker", "No tanker")])
def test_a_non_rumour_fact_check_on_a_denial_does_not_clear_the_hoax(denial):
    denial_check = make_fact_check(denial, rumour=False, veracity=None)
    assert get_alerted_users(
        build_history(FACT_CHECK, denial_check, make_post("1", "a", text=HOAX))
    ) == {"a"}


def test_the_oldest_of_many_fact_checks_still_matches():
    generator, words = (
        random.Random(0),
        CLAIM.split() + [f"{index:x}qz" * 2 for index in range(256, 3000)],
    )
    weights = [1 / (1 + rank) ** 0.7 for rank in range(len(words))]
    other_checks = [
        make_fact_check(" ".join(generator.choices(words, weights, k=10))) for _ in range(20_000)
    ]
    assert (
        build_history(FACT_CHECK, *other_checks, make_post("1", "a", text=HOAX_REWORDING))
        .get_thread("1")
        .fact_check
        == FACT_CHECK
    )


def test_a_restore_under_another_model_still_matches_fact_checks():
    entry = Engine("flood", STARTER_MODEL).process([FACT_CHECK])
    history = IncidentHistory(
        "flood", Model.from_tensors(STARTER_MODEL.tensors, trained_on=[], groups=[])
    )
    history.restore_entry(entry, {})
    history.process([make_post("1", "a", text=HOAX)])
    assert get_alerted_users(history) == {"a"}
