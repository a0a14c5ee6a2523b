"""Seeded random streams of reposts and decisions, in any order, against plain recounts."""

import random
from collections import Counter, defaultdict

import pytest

from spreadwatch.core.events import Post, Verdict
from spreadwatch.core.policy import Policy
from spreadwatch.engine.engine import Engine
from spreadwatch.log.merging import merge_entries
from spreadwatch.stream.store.memory import MemoryStore
from tests.engine.test_spread import CLAIMS, MODEL, make_trust
from tests.events import (
    build_reference_store,
    commit_result,
    diff_stores,
    make_fact_check,
    make_post,
    make_review,
    make_verdict,
)

POLICY = Policy(min_reposts=4, min_claims=3, trusted=frozenset({"name3"}))
LABELS = [(True, "false"), (True, "unverified"), (True, "true"), (False, None), (None, None)]


def make_cascades(rng, has_every_root):
    """Return 12 threads of reposts by 15 users. Each repost follows its parent."""
    posts, user_indices = [], range(15)
    for thread_index in range(12):
        text, author = rng.choice(CLAIMS), rng.choice(user_indices)
        thread = [make_post(f"t{thread_index}", f"u{author}", text=text)]
        for index in range(rng.randrange(30)):
            parent, user_index = (
                rng.choice([thread[0], rng.choice(thread)]),
                rng.choice(user_indices),
            )
            names = [{"parent_user_id": parent.user_id}, {}]
            names.append({"parent_screen_name": parent.user_id.replace("u", "Name")})
            fields = rng.choice(names) | {"repost": True, "parent_id": parent.id}
            fields["screen_name"] = f"name{user_index}" if rng.random() < 0.05 else None
            post_id, repost_text = f"t{thread_index}-{index}", rng.choice(["", text])
            thread.append(
                make_post(post_id, f"u{user_index}", thread[0].id, text=repost_text, **fields)
            )
        posts += thread[not (has_every_root or rng.random() < 0.6) :]
    return posts


def insert_verdicts(rng, events):
    for minute in range(25):
        rumour, veracity = rng.choice(LABELS)
        fields = {"veracity": veracity, "withdrawn": rumour is None, "correction": True}
        verdict = make_verdict(f"t{rng.randrange(12)}", rumour, minute, **fields)
        events.insert(rng.randrange(len(events) + 1), verdict)


@pytest.mark.parametrize("seed", range(20))
def test_counts_equal_a_recount_from_the_final_verdicts(seed):
    rng = random.Random(seed)
    events = make_cascades(rng, has_every_root=True)
    insert_verdicts(rng, events)
    events += (make_verdict(f"t{index}", rng.random() < 0.6, 99) for index in range(12))
    (engine := Engine("flood", MODEL)).process(events)
    is_rumour = {event.thread_id: event.rumour for event in events if type(event) is Verdict}
    posts = {post.id: post for post in events if type(post) is Post and is_rumour[post.thread_id]}
    repost_counts = Counter(
        post.parent_id
        for post in posts.values()
        if post.repost and posts[post.parent_id].user_id != post.user_id
    )
    counts_by_user, claims_by_user = defaultdict(list), defaultdict(set)
    for post in posts.values():
        counts_by_user[post.user_id].append(repost_counts[post.id])
        claims_by_user[post.user_id].add(posts[post.thread_id].text)
    for user_id, user in engine.get_users().states.items():
        counts = sorted(counts_by_user[user_id], reverse=True)
        h_index = sum(count >= rank for rank, count in enumerate(counts, 1))
        expected = sum(counts), h_index, len(claims_by_user[user_id])
        assert (user.reposts_drawn, user.h_index, user.claim_count) == expected
    assert engine.get_totals().rumour_reposts == repost_counts.total()


def make_disordered_stream(rng):
    """Return cascades with missing and late posts, challenges, and every kind of decision."""
    events = make_cascades(rng, has_every_root=False)
    insert_verdicts(rng, events)
    extra_events = [events.pop(rng.randrange(len(events))) for _ in range(30)]
    for index in range(8):
        user_id, thread_id = f"u{rng.randrange(15)}", f"t{rng.randrange(12)}"
        extra_events += (
            make_post(f"c{index}", user_id, thread_id, text="That is not true"),
            make_review(f"u{rng.randrange(15)}", rng.choice(["confirmed", "dismissed"]), index),
            make_trust(f"u{rng.randrange(15)}", rng.random() < 0.6, index),
        )
    extra_events += (make_fact_check(text) for text in CLAIMS[:2])
    for event in extra_events:
        events.insert(rng.randrange(len(events) + 1), event)
    return events


@pytest.mark.parametrize("seed", range(20))
def test_stored_state_and_claim_updates_depend_on_neither_batches_nor_restores(seed):
    rng = random.Random(seed)
    events, store, engine = (
        make_disordered_stream(rng),
        MemoryStore(),
        Engine("flood", MODEL, POLICY),
    )
    expected_store = build_reference_store(events, MODEL, POLICY)
    while events:
        batch_size = rng.choice([1, 3, 30])
        commit_result(store, engine.process_batch(events[:batch_size]))
        events = events[batch_size:]
        if rng.random() < 0.2:
            engine = Engine("flood", MODEL, POLICY)
            engine.restore_entry(merge_entries(list(store.read_entries("flood"))))
    assert diff_stores(store, expected_store) == []
    actual_updates, expected_updates = (
        merge_entries(list(candidate.read_entries("flood"))).claim_updates
        for candidate in (store, expected_store)
    )
    assert actual_updates == expected_updates
    users = engine.get_users().states
    assert store.get_users("flood", list(users)) == list(users.values())
    assert engine.enforce_policy({}) is None  # every active alert has enough evidence


@pytest.mark.parametrize("seed", range(20))
def test_clearing_every_thread_leaves_no_count_and_no_alert(seed):
    engine = Engine("flood", MODEL, POLICY)
    engine.process(make_disordered_stream(random.Random(seed)))
    engine.process(make_verdict(f"t{index}", False, 99) for index in range(12))
    assert {
        (
            user.alerted,
            user.spread,
            user.reposts_drawn,
            user.h_index,
            user.claim_count,
            user.priority,
        )
        for user in engine.get_users().states.values()
    } == {(False, 0, 0, 0, 0, 0)}
    assert engine.get_totals().rumour_reposts == 0
    assert not engine.state.counters["count"].any()
