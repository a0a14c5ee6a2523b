"""Who drives a rumour: reposts drawn, distinct claims, sources known from reposts, and trust."""

import pytest

from spreadwatch.core.events import Erase, Trust
from spreadwatch.core.policy import Policy
from spreadwatch.core.reasons import insert_wording
from spreadwatch.engine.engine import Engine
from spreadwatch.log.erasure.identity import make_placeholder_user_id
from spreadwatch.training.fit.stance import load_stance_weights
from tests.events import (
    make_fact_check,
    make_intensity_model,
    make_post,
    make_review,
    make_timestamp,
    make_verdict,
)

MODEL = make_intensity_model(load_stance_weights())
CLAIMS = [
    "Police say the north bridge has collapsed into the river",
    "Witnesses claim a ferry capsized off Velmora with passengers missing",
    "Tap water across eastern districts carries cholera bacteria",
    "Prisoners escaped from Kariba jail during last night's blackout",
    "Sharks were filmed swimming along flooded motorway lanes",
]
CLAIM = CLAIMS[0]
PLACEHOLDER = make_placeholder_user_id("buzz")


def process_events(*events, **policy_options):
    return Engine("flood", MODEL, Policy(**policy_options)).process_batch(events)


def get_alerted_users(*events, **policy_options):
    users = process_events(*events, **policy_options).users.states
    return {user_id for user_id, user in users.items() if user.alerted}


def make_reposts(count, parent_id="1", thread="1", text="", **fields):
    """Return `count` reposts of `parent_id`, each by a new user."""
    fields |= {"repost": True, "parent_id": parent_id, "text": text}
    return [
        make_post(f"{parent_id}-{index}", f"u{parent_id}-{index}", thread, 1, **fields)
        for index in range(count)
    ]


def make_false_thread(thread_id, author="ann", text=CLAIM):
    return make_post(thread_id, author, text=text), make_verdict(thread_id, veracity="false")


def make_trust(user_id, trusted=True, minute=30):
    return Trust("flood", user_id, make_timestamp(minute), trusted)


NON_RUMOURS_BY_ANN = [
    event
    for index, text in enumerate(["Sandbags are at the depot", "Buses are diverted today"])
    for event in (make_post(f"n{index}", "ann", text=text), make_verdict(f"n{index}", False))
]
NAMED_REPOSTS = make_reposts(12, text=CLAIM, parent_screen_name="Buzz")


def test_a_single_repost_gives_a_score_and_a_role_but_no_alert():
    user = process_events(*make_false_thread("1"), *make_reposts(1)).users.states["u1-0"]
    assert (user.role, user.alerted, user.claim_count) == ("amplifier", False, 1)
    assert user.score > 0.9


def test_min_claims_of_one_alerts_on_every_amplifier():
    events = *make_false_thread("1"), *make_reposts(1)
    assert get_alerted_users(*events, min_claims=1) == {"ann", "u1-0"}


@pytest.mark.parametrize(("repost_count", "expected"), [(9, {"ann"}), (10, {"ann", "u1-0"})])
def test_an_amplifier_is_alerted_at_the_repost_that_reaches_min_reposts(repost_count, expected):
    events = *make_false_thread("1"), *make_reposts(1), *make_reposts(repost_count, "1-0")
    assert get_alerted_users(*events) == expected


@pytest.mark.parametrize(("texts", "is_alerted"), [(CLAIMS, True), (5 * [CLAIM], False)])
def test_distinct_claims_count_and_threads_do_not(texts, is_alerted):
    events = []
    for index, text in enumerate(texts):
        events += make_false_thread(f"t{index}", text=text)
        events.append(make_post(f"r{index}", "bo", f"t{index}", text="", repost=True))
    assert ("bo" in get_alerted_users(*events)) == is_alerted


@pytest.mark.parametrize(("followers", "is_alerted"), [(99_999, False), (100_000, True)])
def test_a_very_large_audience_counts_before_its_reposts_arrive(followers, is_alerted):
    events = *make_false_thread("1"), *make_reposts(1, followers=followers)
    assert ("u1-0" in get_alerted_users(*events)) == is_alerted


@pytest.mark.parametrize(
    ("veracity", "repost_count", "is_alerted"),
    [("false", 0, True), ("unverified", 9, False), ("unverified", 10, True), ("true", 10, False)],
)
def test_a_false_or_widely_reposted_thread_outweighs_a_low_score(
    veracity, repost_count, is_alerted
):
    thread = make_post("1", "ann", text=CLAIM), make_verdict("1", veracity=veracity)
    result = process_events(*NON_RUMOURS_BY_ANN, *thread, *make_reposts(repost_count))
    assert result.users.states["ann"].score < 0.5
    assert result.users.states["ann"].alerted == is_alerted


def test_a_rumour_that_later_proves_false_alerts_its_author():
    thread = make_post("1", "ann", text=CLAIM), make_verdict("1")
    later_verdict = make_verdict("1", minute=90, veracity="false")
    assert get_alerted_users(*NON_RUMOURS_BY_ANN, *thread, later_verdict) == {"ann"}


def test_the_h_index_follows_reposts_and_corrections():
    events = []
    for index, repost_count in enumerate([5, 3, 3, 1]):
        events += make_false_thread(f"t{index}", text=CLAIMS[index])
        events += make_reposts(repost_count, f"t{index}", f"t{index}")
    user = process_events(*events).users.states["ann"]
    assert (user.reposts_drawn, user.h_index, user.claim_count) == (12, 3, 4)
    result = process_events(*events, make_verdict("t1", rumour=False, minute=90))
    user = result.users.states["ann"]
    assert (user.reposts_drawn, user.h_index, user.claim_count) == (9, 2, 3)
    assert (result.totals.reposts, result.totals.rumour_reposts) == (12, 9)


def test_a_users_own_reposts_are_not_credited_to_them():
    own_repost = make_post("2", "ann", "1", text="", repost=True)
    assert not process_events(*make_false_thread("1"), own_repost).users.states["ann"].reposts_drawn


def test_priority_follows_the_spread_caused_and_not_only_the_audience():
    events = [
        make_post("1", "ann", text=CLAIM),
        *make_reposts(700),
        make_post("2", "newsroom", text=CLAIMS[1], followers=10**6),
        make_post("3", "cy", text=CLAIMS[2]),
        *map(make_verdict, "123"),
    ]
    priorities = [round(alert.priority, 2) for alert in process_events(*events).entry.alerts]
    assert priorities == [0.71, 0.5, 0.08]


def test_reasons_are_sentences_into_which_the_claims_words_fit():
    events = (
        make_post("1", "ann", text=CLAIM),
        *make_reposts(12),
        make_verdict("1", veracity="false"),
    )
    (alert,) = process_events(*events).entry.alerts
    assert alert.reasons[0] == "They started the claim 1, which proved false."
    assert insert_wording(alert, CLAIM) == [
        f"They started the claim “{CLAIM}”, which proved false.",
        "They drew 12 reposts.",
    ]


def test_an_account_named_only_by_reposts_is_the_source_and_is_alerted():
    result = process_events(*NAMED_REPOSTS, make_verdict("1"))
    (alert,) = result.entry.alerts
    assert (alert.user_id, alert.screen_name, alert.role) == (PLACEHOLDER, "Buzz", "originator")
    assert alert.evidence_id == "1-0"
    assert alert.reasons[0].startswith("Reposts show that they started")
    source = result.users.states[PLACEHOLDER]
    assert (source.posts, source.score, source.reposts_drawn) == (0, None, 12)


def test_a_source_whose_id_is_in_the_reposts_is_alerted_under_that_id():
    assert get_alerted_users(*make_reposts(2, parent_user_id="7"), make_verdict("1")) == {"7"}


@pytest.mark.parametrize("position", [0, 6, 13])
def test_a_source_is_joined_to_its_id_whenever_that_turns_up(position):
    events = [*NAMED_REPOSTS, make_verdict("1")]
    events.insert(position, make_post("2", "7", text="Good morning", screen_name="buzz"))
    users = process_events(*events).users.states
    assert {user_id for user_id, user in users.items() if user.alerted} == {"7"}
    assert sum(user.reposts_drawn for user in users.values()) == users["7"].reposts_drawn == 12


def test_a_late_root_post_takes_over_its_reposts():
    root_post = make_post("1", "7", text=CLAIM)
    result = process_events(*NAMED_REPOSTS, make_verdict("1"), root_post)
    assert [(alert.user_id, alert.status) for alert in result.entry.alerts] == [
        (PLACEHOLDER, "raised"),
        ("7", "raised"),
        (PLACEHOLDER, "cleared"),
    ]
    assert result.users.states["7"].reposts_drawn == result.totals.rumour_reposts == 12


def test_a_cleared_thread_does_not_clear_an_implied_sources_other_thread():
    events = [
        *make_reposts(2, text=CLAIM, parent_user_id="7"),
        *make_reposts(2, "2", "2", text=CLAIMS[1], parent_user_id="7"),
        make_verdict("1"),
        make_verdict("2", rumour=False),
    ]
    assert get_alerted_users(*events) == {"7"}


@pytest.mark.parametrize(
    "decision",
    [make_review(PLACEHOLDER, "dismissed"), Erase("flood", PLACEHOLDER, make_timestamp(70))],
)
def test_an_implied_source_can_be_dismissed_or_erased(decision):
    later_reposts = make_reposts(30, text=CLAIM, parent_screen_name="Buzz")[12:]
    assert not get_alerted_users(*NAMED_REPOSTS, make_verdict("1"), decision, *later_reposts)


def test_an_implied_source_can_be_muted_by_handle():
    assert not get_alerted_users(*NAMED_REPOSTS, make_verdict("1"), muted=frozenset({"buzz"}))


def test_a_confirmation_undoes_a_dismissal_although_one_more_repost_came():
    events = [*make_false_thread("1"), *make_reposts(1), *make_reposts(10, "1-0")]
    events += make_review("u1-0", "dismissed"), *make_false_thread("2", text=CLAIMS[1])
    events.append(make_post("3", "u1-0", "2", text="", repost=True))
    assert get_alerted_users(*events) == {"ann"}
    assert "u1-0" in get_alerted_users(*events, make_review("u1-0", "confirmed", 110))


REFUTED_THREAD = (
    make_fact_check(CLAIM),
    make_post("1", "police", text=CLAIM, screen_name="OrlinPolice"),
    *make_reposts(10),
    *make_reposts(10, "1-0"),
)


@pytest.mark.parametrize("position", [0, 2, len(REFUTED_THREAD)])
def test_a_trusted_accounts_thread_and_its_reposts_are_suspect_only_after_a_verdict(position):
    assert get_alerted_users(*REFUTED_THREAD) == {"police", "u1-0"}
    events = [*REFUTED_THREAD[:position], make_trust("police"), *REFUTED_THREAD[position:]]
    assert not get_alerted_users(*events)
    assert get_alerted_users(*events, make_verdict("1")) == {"police", "u1-0"}
    assert get_alerted_users(*events, make_trust("police", False, 40)) == {"police", "u1-0"}


def test_the_trust_decision_with_the_latest_date_stands():
    assert not get_alerted_users(
        *REFUTED_THREAD, make_trust("police"), make_trust("police", False, minute=20)
    )


def test_the_trust_list_is_logged_so_that_a_restore_needs_no_policy():
    engine = Engine("flood", MODEL, Policy(trusted=frozenset({"orlinpolice"})))
    entry = engine.process(REFUTED_THREAD)
    (restored_engine := Engine("flood", MODEL)).restore_entry(entry)
    assert not entry.alerts
    assert restored_engine.get_users() == engine.get_users()
    assert engine.apply_trust_list() is None
    assert len(restored_engine.apply_trust_list().entry.alerts) == 2


def test_trust_in_a_placeholder_passes_to_the_account_that_it_is_joined_to():
    own_post = make_post("2", "7", text=CLAIM, screen_name="buzz")
    events = make_fact_check(CLAIM), make_trust(PLACEHOLDER), *NAMED_REPOSTS, own_post
    user = process_events(*events).users.states["7"]
    assert (user.trusted, user.alerted, user.spread) == (True, False, 0)


def test_a_persons_decision_outranks_the_trust_list():
    events = make_trust("police", False), *REFUTED_THREAD
    assert "police" in get_alerted_users(*events, trusted=frozenset({"police"}))


def test_the_trust_list_covers_a_source_named_only_by_reposts():
    events = make_fact_check(CLAIM), *NAMED_REPOSTS
    assert get_alerted_users(*events) == {PLACEHOLDER}
    assert not get_alerted_users(*events, trusted=frozenset({"buzz"}))
