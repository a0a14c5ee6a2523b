"""One conversation gives the same results in every input format."""

import random
from datetime import timedelta

import pytest
from msgspec.structs import replace

from spreadwatch.core.events import Post
from spreadwatch.queries.dataset import Incident
from spreadwatch.replay.generated import generate_incident
from spreadwatch.replay.options import ReadOptions
from spreadwatch.replay.sources import open_source
from tests.events import build_reference_store, dump_state
from tests.replay.formats import WRITERS


def make_conversation(has_reposts):
    """Return the shuffled posts and the verdicts of a generated incident, each by id.

    The posts include quotes, and omit the profile fields that only some formats have.
    """
    incident, posts = generate_incident(400, 5, "flood"), {}
    for index, post in enumerate(incident.posts):
        minimal_post = Post(
            "flood", post.id, post.thread_id, post.user_id, post.created_at, post.text
        )
        minimal_post.parent_id, minimal_post.repost = (
            post.parent_id,
            post.repost if has_reposts else None,
        )
        minimal_post.quote = post.parent_id == post.thread_id and not post.repost and index % 4 == 0
        # No platform has replies to a repost.
        minimal_post.parent_id = (
            post.thread_id
            if post.parent_id in posts and posts[post.parent_id].repost
            else post.parent_id
        )
        posts[post.id] = replace(
            minimal_post, created_at=incident.posts[0].created_at + timedelta(seconds=30 * index)
        )
    verdicts = {
        thread_id: replace(verdict, veracity=None)
        for thread_id, verdict in incident.verdicts.items()
    }
    shuffled_ids = random.Random(0).sample(sorted(posts), len(posts))
    return {post_id: posts[post_id] for post_id in shuffled_ids}, verdicts


def compute_outcome(incident, model):
    """Score `incident` with `model`; return its users, ego-networks, thread count and alerts."""
    state = dump_state(build_reference_store(incident.events(), model), "flood")
    alerts = [
        (alert.user_id, alert.status, alert.role, alert.score, alert.thread_id.split("/")[-1])
        for alert in state["alerts"]
    ]
    return state["users"], state["ego"], state["totals"].threads, alerts


@pytest.mark.parametrize("format_name", WRITERS)
def test_every_format_gives_the_same_threads_roles_and_alerts(tmp_path, model, format_name):
    posts, verdicts = make_conversation(has_reposts=format_name != "reddit")
    WRITERS[format_name](tmp_path / "flood", posts)
    labels = (
        f"{thread_id},{'rumour' if verdict.rumour else 'non-rumour'}"
        for thread_id, verdict in verdicts.items()
    )
    (tmp_path / "verdicts.csv").write_text("\n".join(["thread_id,label", *labels]))
    options = ReadOptions(verdicts=tmp_path / "verdicts.csv")
    incident = open_source(tmp_path / "flood", options).incident("flood")
    for post in incident.posts:
        post.screen_name = None
    expected = compute_outcome(
        Incident.from_events("flood", [*posts.values(), *verdicts.values()]), model
    )
    assert expected[3]
    assert any(post.quote for post in posts.values())
    assert compute_outcome(incident, model) == expected
    assert {post.text for post in incident.posts if not post.repost} == {
        post.text for post in posts.values()
    }
    assert not options.skipped_counts
