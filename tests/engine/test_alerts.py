import pytest

from spreadwatch.core.policy import Policy
from spreadwatch.engine.engine import Engine
from spreadwatch.replay.generated import generate_incident
from spreadwatch.training.fit.stance import load_stance_weights
from tests.events import make_intensity_model, make_post, make_verdict

CLAIM = "Police say the north bridge has collapsed into the river"


def process_events(*events, **policy_options):
    """Process `events` in a new engine with a policy that alerts on every amplifier."""
    policy = Policy(min_claims=1, **policy_options)
    return Engine("flood", make_intensity_model(load_stance_weights()), policy).process_batch(
        events
    )


def get_alert_transitions(batch_result):
    """Return the (user id, status) of each alert in `batch_result`."""
    return [(alert.user_id, alert.status) for alert in batch_result.entry.alerts]


def make_replies(user_id, *texts, **fields):
    """Return a post by `user_id` in thread "1" for each of `texts`, with the extra `fields`."""
    return [
        make_post(f"{user_id}{index}", user_id, thread="1", minute=1, text=text, **fields)
        for index, text in enumerate(texts)
    ]


def test_an_originator_is_alerted_once_with_their_action_among_the_reasons():
    batch_result = process_events(
        make_post("1", "ann", text=CLAIM, screen_name="Ann", verified=True),
        make_verdict("1"),
        *make_replies("ann", "more soon", "stay safe"),
    )
    (alert,) = batch_result.entry.alerts
    assert (alert.screen_name, alert.verified, alert.role) == ("Ann", True, "originator")
    assert (alert.intensity, alert.sequence, alert.post_id) == (1, 1, None)
    assert alert.reasons == [
        "They started the claim 1, which was judged a rumour.",
        "Their score of 0.98 comes mostly from verdicts (judged posts: 1; in rumours: 1).",
    ]


CONVERSATION = [
    make_post("1", "ann", text=CLAIM),
    make_verdict("1"),
    *make_replies("chatter", "so sad", "thoughts with everyone", "qué horror"),
    *make_replies("reposter", "", repost=True),
    *make_replies("by_hand", f"RT @ann: {CLAIM}"),
    *make_replies("repeater", CLAIM),
    *make_replies("quoter", f"“@ann: {CLAIM}”", f"so awful for the town “@ann: {CLAIM}”"),
    *make_replies("doubter", "Is this confirmed? Source?", "That is not true, it is fake"),
]


def test_only_a_spreading_action_raises_an_alert():
    batch_result = process_events(*CONVERSATION)
    assert {
        name: (user.role, user.alerted) for name, user in batch_result.users.states.items()
    } == {
        "ann": ("originator", True),
        "chatter": ("participant", False),
        "reposter": ("amplifier", True),
        "by_hand": ("amplifier", True),
        "repeater": ("amplifier", True),
        "quoter": ("participant", False),
        "doubter": ("challenger", False),
    }


def test_quoting_two_suspect_threads_raises_an_alert():
    quotes = [
        make_post(
            f"q{thread_id}", "bo", thread=thread_id, minute=70, text=f"so awful “@ann: {CLAIM}”"
        )
        for thread_id in "12"
    ]
    batch_result = process_events(
        *CONVERSATION[:2], make_post("2", "ann", text=CLAIM), make_verdict("2"), *quotes
    )
    assert [alert.post_id for alert in batch_result.entry.alerts] == [None, "q2"]


@pytest.mark.parametrize(
    ("role", "expected_users"), [("originator", ["ann"]), ("participant", ["chatter", "quoter"])]
)
def test_only_the_roles_in_the_policy_are_alerted(role, expected_users):
    assert get_alert_transitions(process_events(*CONVERSATION, roles=frozenset([role]))) == [
        (user_id, "raised") for user_id in expected_users
    ]


def test_starting_an_unrelated_thread_does_not_make_an_amplifier_an_originator():
    own_post = make_post("2", "bo", text="Good morning")
    batch_result = process_events(
        make_post("1", "ann"),
        make_verdict("1"),
        own_post,
        *make_replies("bo", "", repost=True),
        threshold=0.6,
    )
    assert [alert.role for alert in batch_result.entry.alerts] == ["originator", "amplifier"]


@pytest.mark.parametrize(
    "retraction",
    [
        make_post("9", "bo", thread="1", minute=70, text="Is this confirmed? Source?"),
        make_post("9", "bo", thread="1", minute=70, text="Perdón, es un bulo"),
        make_post(
            "9",
            "bo",
            thread=None,
            minute=70,
            text="Correction: the north bridge has not collapsed into the river",
        ),
    ],
)
def test_a_challenge_retracts_a_repost_and_clears_its_alert(retraction):
    small_talk = make_replies("bo", "so sad", "awful", "terrible")
    repost = make_post("8", "bo", thread="1", repost=True, text="")
    batch_result = process_events(
        make_post("1", "ann", text=CLAIM), make_verdict("1"), repost, *small_talk, retraction
    )
    assert get_alert_transitions(batch_result)[1:] == [("bo", "raised"), ("bo", "cleared")]
    assert batch_result.entry.alerts[-1].reasons[0].startswith("They challenged thread")


def test_challenging_another_claim_clears_no_alert():
    challenges = [
        make_post(f"d{index}", "bo", thread="2", text="That is not true") for index in range(2)
    ]
    batch_result = process_events(
        *CONVERSATION[:2], *make_replies("bo", "", repost=True), make_post("2", "cy"), *challenges
    )
    assert get_alert_transitions(batch_result)[1:] == [("bo", "raised")]


def test_an_originator_is_cleared_by_a_retraction_and_not_by_arguing():
    initial_events = *CONVERSATION[:2], *make_replies("di", "Fake")
    argument = make_post(
        "8", "ann", thread="1", text="That is not true. Why would I lie?", parent_id="di0"
    )
    assert get_alert_transitions(process_events(*initial_events, argument)) == [("ann", "raised")]
    batch_result = process_events(
        *initial_events,
        make_post("8", "ann", thread="1", text="Correction: this was false", parent_id="1"),
    )
    assert get_alert_transitions(batch_result) == [("ann", "raised"), ("ann", "cleared")]


def test_reposting_a_denial_is_no_evidence_in_either_arrival_order():
    denial, repost = (
        make_post("1", "ann", text=f"FALSE: {CLAIM}"),
        *make_replies("bo", "", repost=True),
    )
    assert get_alert_transitions(process_events(denial, repost, make_verdict("1"))) == []
    assert get_alert_transitions(process_events(repost, make_verdict("1"), denial)) == [
        ("bo", "raised"),
        ("bo", "cleared"),
    ]


def test_a_high_score_from_a_true_rumour_raises_no_alert():
    root_posts = make_post("1", "ann", text=CLAIM), make_post("2", "bo"), make_post("3", "cy")
    other_replies = [
        make_post(f"r{index}", "ann", thread="23"[index > 1], text="wow") for index in range(12)
    ]
    verdicts = (
        make_verdict("2", rumour=False),
        make_verdict("1"),
        make_verdict("3", veracity="true"),
    )
    repost = make_post("4", "ann", thread="1", minute=70, text="", repost=True)
    batch_result = process_events(
        *root_posts, *other_replies, make_post("r", "ann", thread="2"), *verdicts, repost
    )
    assert batch_result.users.states["ann"].score > 0.8
    assert get_alert_transitions(batch_result) == []


def test_a_withdrawal_returns_the_thread_to_unjudged():
    withdrawal = make_verdict("1", rumour=None, minute=70, withdrawn=True)
    batch_result = process_events(*CONVERSATION, withdrawal)
    assert not any(user.judged or user.alerted for user in batch_result.users.states.values())
    assert (batch_result.totals.verdicts, batch_result.totals.spreaders) == (0, 0)
    assert "was withdrawn" in batch_result.entry.alerts[-1].reasons[0]
    assert (
        process_events(*CONVERSATION, withdrawal, make_verdict("1", minute=80))
        .users.states["ann"]
        .alerted
    )


def test_a_correction_overrides_a_future_dated_verdict():
    future_verdict, later_verdict = (
        make_verdict("1", minute=minute, replay=True) for minute in (10**6, 10**7)
    )
    correction = make_verdict("1", rumour=False, minute=70, correction=True)
    batch_result = process_events(
        make_post("1", "ann"), future_verdict, correction, future_verdict, later_verdict, correction
    )
    assert get_alert_transitions(batch_result) == [("ann", "raised"), ("ann", "cleared")]


@pytest.mark.parametrize(
    "later_verdict",
    [make_verdict("1", rumour=False, minute=70), make_verdict("1", minute=70, veracity="true")],
)
def test_a_non_rumour_or_true_rumour_verdict_clears_the_alert_based_on_its_thread(later_verdict):
    batch_result = process_events(make_post("1", "ann"), make_verdict("1"), later_verdict)
    raised, cleared = batch_result.entry.alerts
    assert (cleared.status, cleared.sequence) == ("cleared", 2)
    assert cleared.id != raised.id
    assert "the alert rested on it" in cleared.reasons[0]
    # A true rumour still counts towards intensity.
    assert batch_result.totals.spreaders == later_verdict.rumour


def test_an_alert_clears_only_well_below_the_threshold():
    initial_events = [
        make_post("1", "ann"),
        make_verdict("1"),
        make_post("2", "bo"),
        make_verdict("2", rumour=False),
    ]
    non_rumour_replies = [make_post(f"r{index}", "ann", thread="2") for index in range(2)]
    # One reply in the non-rumour thread lowers the score to 0.5.
    assert get_alert_transitions(
        process_events(*initial_events, non_rumour_replies[0], threshold=0.7)
    ) == [("ann", "raised")]
    assert get_alert_transitions(
        process_events(*initial_events, *non_rumour_replies, threshold=0.7)
    ) == [("ann", "raised"), ("ann", "cleared")]


@pytest.mark.parametrize("account", ["ann", "thedesk"])
def test_a_muted_account_raises_no_alert(account):
    events = (
        make_post("1", "ann", screen_name="TheDesk"),
        make_post("2", "bo"),
        make_verdict("1"),
        make_verdict("2"),
    )
    assert get_alert_transitions(process_events(*events, muted=frozenset([account]))) == [
        ("bo", "raised")
    ]


def test_the_hourly_cap_counts_rate_limited_alerts_and_never_limits_a_cleared_alert():
    batch_result = process_events(
        *(make_post(name, name) for name in "abc"),
        *(make_verdict(name) for name in "abc"),
        make_verdict("a", rumour=False, minute=61),
        make_post("c2", "c", thread="c", minute=62),
        make_post("b2", "b", thread="b", minute=125),
        hourly_cap=1,
    )
    assert get_alert_transitions(batch_result) == [
        ("a", "raised"),
        ("a", "cleared"),
        ("b", "raised"),
    ]
    assert batch_result.totals.held == 2


def test_an_event_from_another_day_does_not_reset_the_hourly_cap():
    verdict_minutes = {"a": 60, "b": 60 + 64 * 60, "c": 61}
    events = [
        event
        for name, minute in verdict_minutes.items()
        for event in (make_post(name, name), make_verdict(name, minute=minute))
    ]
    assert get_alert_transitions(process_events(*events, hourly_cap=1)) == [
        ("a", "raised"),
        ("b", "raised"),
    ]


def test_reach_raises_priority():
    events = make_post("1", "ann", followers=10), make_post("2", "bo", followers=10**6)
    low_reach, high_reach = process_events(
        *events, make_verdict("1"), make_verdict("2")
    ).entry.alerts
    assert low_reach.score == high_reach.score
    assert low_reach.priority < high_reach.priority


def test_a_live_verdict_on_a_replayed_incident_gives_a_replay_alert():
    assert (
        process_events(make_post("1", "ann", replay=True), make_verdict("1")).entry.alerts[0].replay
    )
    assert not process_events(make_post("1", "ann"), make_verdict("1")).entry.alerts[0].replay


def test_each_users_alerts_alternate_and_sequences_rise(model):
    alerts = (
        Engine("x", model, Policy(min_claims=1)).process(generate_incident(5000, 4).events()).alerts
    )
    assert [alert.sequence for alert in alerts] == list(range(1, len(alerts) + 1))
    alerted_users = set()
    for alert in alerts:
        assert (alert.status == "cleared") == (alert.user_id in alerted_users)
        alerted_users ^= {alert.user_id}
    assert 0 < len(alerted_users) < len(alerts)
