"""The generated incident has the properties of a real one."""

from collections import Counter

import pytest

from spreadwatch.app.model_selector import load_model
from spreadwatch.queries.history import IncidentHistory
from spreadwatch.replay.generated import generate_incident

INCIDENT = generate_incident()
POSTS = {post.id: post for post in INCIDENT.posts}


@pytest.mark.parametrize("post_count", [1, 7, 50, 20_000])
def test_the_post_count_is_exactly_as_requested(post_count):
    assert len(generate_incident(post_count).posts) == post_count


def test_every_kind_of_verdict_occurs():
    verdicts = {(verdict.rumour, verdict.veracity) for verdict in INCIDENT.verdicts.values()}
    assert verdicts == {(True, "false"), (True, "unverified"), (True, "true"), (False, None)}


def test_a_few_accounts_receive_most_reposts_of_false_claims():
    repost_counts = Counter(
        post.parent_user_id
        for post in INCIDENT.posts
        if post.repost and INCIDENT.verdicts[post.thread_id].veracity == "false"
    )
    assert sum(count for _, count in repost_counts.most_common(5)) > repost_counts.total() / 2


def test_reposts_form_trees():
    assert any(post.repost and POSTS[post.parent_id].repost for post in INCIDENT.posts)


def test_each_account_has_its_own_handle():
    accounts = {(post.user_id, post.screen_name) for post in generate_incident(50_000).posts}
    assert len({handle for _, handle in accounts}) == len(accounts)


def test_the_engine_groups_rewordings_and_alerts_no_debunker():
    history = IncidentHistory(INCIDENT.name, load_model("starter"))
    alerts = history.process(INCIDENT.events()).alerts
    assert len(history.list_claim_ids()) < len(INCIDENT.verdicts) / 5
    handles = {alert.screen_name for alert in alerts}
    assert [handle for handle in handles if "factcheck" in handle or "verify" in handle] == []
    assert any("uncensored" in handle for handle in handles)
