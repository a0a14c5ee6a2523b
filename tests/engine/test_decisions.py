"""State depends only on the decisions in effect, not on earlier ones. The posts are synthetic."""

import random

import pytest
from msgspec.structs import replace

from spreadwatch.core.policy import Policy
from spreadwatch.engine.state import EXONERATED, REFUTED
from spreadwatch.log.schema import VerdictKind
from spreadwatch.model.model import Model
from spreadwatch.queries.history import IncidentHistory
from spreadwatch.training.fit.model_cache import STARTER_DIRECTORY
from tests.events import make_fact_check, make_post, make_review, make_timestamp, make_verdict

MODEL = Model.load(STARTER_DIRECTORY)
POLICY = Policy(min_claims=1)
DAM = "BREAKING: the Redwater dam has burst and hundreds of people are trapped, police say"
FERRY = "Witnesses claim a ferry has capsized off Velmora with many passengers missing"
AIRPORT = "Reports say the Kariba airport is not operating any flights today"
TEXTS = [
    *(DAM, DAM, f"{DAM} tonight", "The Redwater dam has burst, hundreds trapped"),
    "The Redwater dam has not burst and hundreds of people are not trapped",
    *(FERRY, FERRY, f"Wow. {FERRY}", f"{FERRY}?", AIRPORT, AIRPORT.replace("not ", "")),
]
LABELS = [(True, "false"), (True, "unverified"), (True, "true"), (False, None), (None, None)]


def build_history(events):
    """Return the read model of an incident after the starter model has processed `events`."""
    history = IncidentHistory("flood", MODEL, POLICY)
    history.process(events)
    return history


def get_alerted_users(*events):
    """Process `events`, and return the sorted ids of the users who have an active alert."""
    return sorted(build_history(events).list_alerted_users("standing"))


def make_correction(thread_id, rumour, veracity=None, minute=60):
    """Return a correcting verdict on `thread_id`, which is a withdrawal if `rumour` is None."""
    options = {"veracity": veracity, "withdrawn": rumour is None, "correction": True}
    return make_verdict(thread_id, rumour=rumour, minute=minute, **options)


def make_posts():
    """Return a root post and a repost of it for each of `TEXTS`."""
    posts = []
    for index, text in enumerate(TEXTS):
        posts.append(make_post(f"t{index}", f"author{index}", minute=index, text=text))
        repost_fields = {"parent_id": f"t{index}", "repost": True}
        posts.append(
            make_post(
                f"r{index}",
                f"reposter{index}",
                thread=f"t{index}",
                minute=index,
                text=text,
                **repost_fields,
            )
        )
    return posts


def sample_decisions(generator):
    """Return random verdicts and fact-checks, and a shuffled list of those that stay in effect."""
    decisions, latest_by_subject = [], {}
    fact_check_minutes = generator.sample(range(-1000, 0), 14)
    for index in range(generator.randrange(1, 14)):
        rumour, veracity = generator.choice(LABELS)
        if generator.random() < 0.65:
            subject = f"t{generator.randrange(len(TEXTS))}"
            latest_by_subject[subject] = decision = make_correction(
                subject, rumour, veracity, 60 + index
            )
        else:
            subject = generator.choice([DAM, FERRY, AIRPORT])
            text, is_withdrawn = subject + generator.choice(["", "."]), rumour is None
            decision = make_fact_check(
                text,
                rumour=bool(rumour),
                minute=fact_check_minutes[index],
                veracity=veracity,
                withdrawn=is_withdrawn,
            )
            if decision.created_at >= latest_by_subject.get(subject, decision).created_at:
                latest_by_subject[subject] = decision
        decisions.append(decision)
    effective_decisions = [
        decision for decision in latest_by_subject.values() if not decision.withdrawn
    ]
    return decisions, generator.sample(effective_decisions, len(effective_decisions))


def describe_threads(history):
    """Return each thread's verdict, whether it denies its claim, and its status if unjudged."""
    threads = history.engine.state.threads[
        [history.engine.ids.threads[f"t{index}"] for index in range(len(TEXTS))]
    ]
    statuses = threads["status"] * (threads["verdict"] == VerdictKind.UNJUDGED)
    return threads["verdict"].tolist(), threads["is_denial"].tolist(), statuses.tolist()


def describe_evidence(history):
    """Return each user's spreading post count, role and rumour post count, by user id."""
    users = history.engine.get_users().states
    return {user_id: (user.spread, user.role, user.rumours) for user_id, user in users.items()}


def restore_in_batches(events, generator):
    """Process `events` in two batches split at random, restoring a new read model between them."""
    split_index = generator.randrange(len(events))
    restored = IncidentHistory("flood", MODEL, POLICY)
    restored.restore_entry(IncidentHistory("flood", MODEL, POLICY).process(events[:split_index]))
    restored.process(events[split_index:])
    return restored


@pytest.mark.parametrize("first_seed", range(0, 400, 100))
def test_the_same_effective_decisions_give_the_same_evidence(first_seed):
    for seed in range(first_seed, first_seed + 100):
        generator = random.Random(seed)
        decisions, effective_decisions = sample_decisions(generator)
        expected = build_history([*make_posts(), *effective_decisions])
        actual = restore_in_batches([*make_posts(), *decisions], generator)
        assert describe_threads(actual) == describe_threads(expected), f"seed {seed}"
        assert describe_evidence(actual) == describe_evidence(expected), f"seed {seed}"


def test_thread_statuses_do_not_depend_on_how_posts_and_decisions_interleave():
    statuses = set()
    for seed in range(300):
        generator = random.Random(seed)
        (decisions, effective_decisions), posts = sample_decisions(generator), make_posts()
        expected = describe_threads(build_history([*posts, *effective_decisions]))
        sources = generator.sample(
            [iter(posts)] * len(posts) + [iter(decisions)] * len(decisions),
            len(posts) + len(decisions),
        )
        actual = restore_in_batches(list(map(next, sources)), generator)
        assert describe_threads(actual) == expected, f"seed {seed}"
        statuses.update(expected[2])
    assert {EXONERATED, REFUTED} < statuses


COPIES = make_post("1", "origin", text=DAM), make_post("2", "copier", minute=6, text=DAM)


def test_a_corrected_non_rumour_verdict_no_longer_clears_near_duplicates():
    assert get_alerted_users(*COPIES, make_correction("1", False)) == []
    assert get_alerted_users(
        *COPIES, make_correction("1", False), make_correction("1", True, "false", 61)
    ) == ["copier", "origin"]


def test_withdrawing_a_verdict_clears_a_rewording_that_arrived_after_it():
    text = "The town library is lending free sandbags to residents of Orlen this week"
    misjudged_thread = make_post("1", "ann", text=text), make_correction("1", True, "false", 1)
    rewording = make_post("2", "bo", minute=2, text=f"Good news: {text}, they say")
    assert get_alerted_users(*misjudged_thread, rewording) == ["ann", "bo"]
    assert (
        get_alerted_users(*misjudged_thread, rewording, make_correction("1", None, minute=3)) == []
    )


@pytest.mark.parametrize("step", [1, -1])
def test_the_later_dated_of_two_fact_checks_that_differ_by_a_full_stop_applies(step):
    fact_checks = (
        make_fact_check(DAM, minute=-20),
        make_fact_check(f"{DAM}.", minute=-10, veracity="true"),
    )
    assert get_alerted_users(*fact_checks[::step], COPIES[0]) == []


def test_an_undated_fact_check_replaces_the_current_one_and_is_replaced_by_the_next():
    dated = make_fact_check(DAM, minute=-20)
    undated = replace(dated, veracity="true", created_at=make_timestamp(500), undated=True)
    assert get_alerted_users(COPIES[0], dated, undated) == []
    assert get_alerted_users(COPIES[0], dated, undated, make_fact_check(DAM, minute=-10)) == [
        "origin"
    ]


def test_withdrawing_a_propagated_verdict_leaves_a_published_fact_check_in_effect():
    propagated = make_fact_check(DAM, minute=-5, post_id="yesterday")
    withdrawal = replace(propagated, created_at=make_timestamp(5), withdrawn=True)
    history = build_history(
        [make_fact_check(DAM, url="https://a.example"), propagated, COPIES[0], withdrawal]
    )
    assert history.list_alerted_users("standing") == ["origin"]
    assert history.get_thread("1").fact_check.url == "https://a.example"


def test_a_question_clears_a_reposter_only_within_the_same_claim():
    repost = make_post("r", "reposter", thread="1", minute=1, text=DAM, parent_id="1", repost=True)
    unrelated_post = make_post(
        "w", "other", text="Lovely weather at the coast this morning for a swim"
    )
    events = *COPIES, repost, unrelated_post, make_correction("1", True, "false", 7)

    def make_question(thread_id):
        return make_post(
            "q",
            "reposter",
            thread=thread_id,
            minute=8,
            text="is this true? source?",
            parent_id=thread_id,
        )

    assert "reposter" in get_alerted_users(*events, make_question("w"))
    assert "reposter" not in get_alerted_users(*events, make_question("2"))


def test_a_confirmed_alert_that_is_cleared_no_longer_counts_as_confirmed():
    events = COPIES[0], make_verdict("1"), make_review("origin", decision="confirmed")
    assert build_history(events).count_alerted_users("confirmed") == 1
    assert (
        build_history([*events, make_correction("1", False, minute=200)]).count_alerted_users(
            "confirmed"
        )
        == 0
    )


@pytest.mark.parametrize(
    ("minutes", "expected_clock"),
    [
        ([0, 200, 201, 5], 201),
        ([0, 200, 5], 200),
        ([0, 200, 201, 5, 6, 7], 201),
        ([0, 1, 9000, 2, 3], 3),
    ],
)
def test_neither_a_late_post_nor_an_outlier_sets_the_clock(minutes, expected_clock):
    replies = (
        make_post(str(index), "ann", thread="0", minute=minute, text=DAM)
        for index, minute in enumerate(minutes)
    )
    assert (
        build_history(replies).engine.get_totals().clock
        == make_timestamp(expected_clock).timestamp()
    )


def test_a_late_post_is_not_in_a_claims_last_hour():
    minutes = 0, 200, 201, 5
    history = build_history(
        make_post(str(index), "ann", thread="0", minute=minute, text=DAM)
        for index, minute in enumerate(minutes)
    )
    assert history.get_claims(["0"])[0].last_hour_post_count == 2


def test_a_verdict_counts_as_applied_although_its_note_was_redacted():
    history = build_history([COPIES[0], make_verdict("1", note="asked @[erased]")])
    assert history.engine.has_logged_event(make_verdict("1", note="asked @ann"))


def test_a_later_verdict_leaves_the_probabilities_at_arrival_unchanged():
    expected = build_history(COPIES).get_arrivals().rumour_probabilities.tolist()
    history = build_history([*COPIES, make_correction("1", rumour=True, veracity="false")])
    assert history.get_arrivals().rumour_probabilities.tolist() == expected
