"""`DecisionLog`: the decisions that an in-process run saves and the next run replays."""

import pytest
from msgspec.structs import replace

from spreadwatch.app.decision_log import DecisionLog
from spreadwatch.app.in_process import InProcessPipeline
from spreadwatch.app.model_selector import ModelSelector
from spreadwatch.core.errors import SpreadwatchError
from spreadwatch.core.events import Trust, encode_json
from spreadwatch.core.policy import Policy
from spreadwatch.core.progress import ignore_progress
from spreadwatch.log.erasure.identity import make_placeholder_user_id
from spreadwatch.replay.timeline import encode_batch
from tests.events import make_intensity_model, make_post, make_review, make_timestamp, make_verdict

POSTS = [make_post(str(minute), f"user{minute}", minute=minute) for minute in range(6)]


@pytest.fixture
def desk_path(tmp_path):
    return tmp_path / "desk"


def start_run(desk_path, events):
    """Return an `InProcessPipeline` that has scored `events` one at a time.

    After each event, it replays the decisions in `desk_path` that are due.
    """
    selector = ModelSelector(None, make_intensity_model(), ignore_progress)
    pipeline = InProcessPipeline(selector, Policy(), None, DecisionLog(desk_path))
    for event in events:
        pipeline.process_batch(encode_batch(event))
        pipeline.replay_decisions()
    return pipeline


def finish_and_get_alerted_users(pipeline):
    """Replay the decisions that are due at the end of input; return the sorted alerted user ids."""
    pipeline.replay_decisions(at_end=True)
    return sorted(pipeline.store.get_ranking("flood", "priority"))


def is_trusted(pipeline, user_id):
    (user,) = pipeline.store.get_users("flood", [user_id])
    return bool(user and user.trusted)


def make_trust(user_id, trusted=True, minute=100):
    return Trust("flood", user_id, make_timestamp(minute), trusted)


def test_a_trust_decision_and_its_undo_are_each_replayed_at_their_position(desk_path):
    (pipeline := start_run(desk_path, POSTS[:3])).submit_decisions([make_trust("user1")])
    pipeline.process_batch(encode_batch(*POSTS[3:]))
    pipeline.submit_decisions([make_trust("user1", False, minute=101)])
    runs = (start_run(desk_path, POSTS[:post_count]) for post_count in (2, 3, 5, 6))
    assert [is_trusted(run, "user1") for run in runs] == [False, True, True, False]


def test_trust_does_not_apply_to_another_collections_user_with_the_same_id(desk_path):
    start_run(desk_path, POSTS).submit_decisions([make_trust("user1")])
    pipeline = start_run(desk_path, [make_post("other", "user1", minute=9)])
    pipeline.replay_decisions(at_end=True)
    assert not is_trusted(pipeline, "user1")


def test_trust_in_a_handle_applies_to_an_id_that_arrives_before_it_is_replayed(desk_path):
    repost = make_post("r", "bo", thread="1", repost=True, parent_screen_name="police")
    start_run(desk_path, [repost]).submit_decisions(
        [make_trust(make_placeholder_user_id("police"))]
    )
    pipeline = start_run(desk_path, [])
    pipeline.process_batch(
        encode_batch(repost, make_post("2", "7", minute=1, screen_name="police"))
    )
    pipeline.replay_decisions()
    assert is_trusted(pipeline, "7")


def test_a_decision_is_replayed_at_its_original_position_in_the_feed_and_no_sooner(desk_path):
    start_run(desk_path, POSTS[:4]).submit_decisions([make_verdict("1")])
    assert start_run(desk_path, POSTS[:3]).store.get_metadata("flood").totals.verdicts == 0
    assert start_run(desk_path, POSTS[:4]).store.get_metadata("flood").totals.verdicts == 1


def test_the_latest_decision_wins_although_an_earlier_one_is_due_later(desk_path):
    start_run(desk_path, POSTS).submit_decisions([make_verdict("1", correction=True)])
    start_run(desk_path, POSTS[:2]).submit_decisions(
        [make_verdict("1", rumour=False, minute=70, correction=True)]
    )
    assert finish_and_get_alerted_users(start_run(desk_path, POSTS)) == []


def test_a_new_decision_is_not_overridden_by_a_saved_one_that_is_due_later(desk_path):
    start_run(desk_path, POSTS).submit_decisions([make_verdict("1", correction=True)])
    (pipeline := start_run(desk_path, POSTS[:2])).submit_decisions(
        [make_verdict("1", rumour=False, minute=70)]
    )
    assert finish_and_get_alerted_users(pipeline) == []


def test_a_verdict_does_not_apply_to_another_collections_post_with_the_same_id(desk_path):
    start_run(desk_path, POSTS).submit_decisions([make_verdict("1")])
    pipeline = start_run(desk_path, [replace(event, user_id="someone") for event in POSTS])
    assert finish_and_get_alerted_users(pipeline) == []
    assert pipeline.desk.count_unmatched() == 1
    assert finish_and_get_alerted_users(start_run(desk_path, POSTS)) == ["user1"]


def test_a_dismissal_does_not_apply_to_another_collections_user_with_the_same_id(desk_path):
    start_run(desk_path, [*POSTS, make_verdict("1")]).submit_decisions(
        [make_review("user1", decision="dismissed")]
    )
    other_collection = [make_post("other", "user1", minute=3), make_verdict("other")]
    assert finish_and_get_alerted_users(start_run(desk_path, other_collection)) == ["user1"]
    assert finish_and_get_alerted_users(start_run(desk_path, [*POSTS, make_verdict("1")])) == []


def test_a_verdict_made_on_part_of_a_collection_applies_to_the_whole_collection(desk_path):
    start_run(desk_path, POSTS[4:5]).submit_decisions([make_verdict("4")])
    assert finish_and_get_alerted_users(start_run(desk_path, POSTS)) == ["user4"]


def test_a_decision_in_the_0_2_0_format_is_deferred_until_its_thread_arrives(desk_path):
    desk_path.write_bytes(encode_json(make_verdict("4"))[:-1] + b',"posts_before":1}\n')
    pipeline = start_run(desk_path, POSTS)
    assert finish_and_get_alerted_users(pipeline) == ["user4"]
    assert pipeline.desk.unanchored_count == 1


def test_a_file_with_a_bom_and_no_final_newline_can_be_appended_to(desk_path):
    start_run(desk_path, POSTS).submit_decisions([make_verdict("1")])
    desk_path.write_text(desk_path.read_text().strip(), "utf-8-sig")
    start_run(desk_path, POSTS).submit_decisions([make_verdict("2")])
    assert finish_and_get_alerted_users(start_run(desk_path, POSTS)) == ["user1", "user2"]


def test_a_truncated_file_is_rejected_and_left_unchanged(desk_path):
    start_run(desk_path, POSTS).submit_decisions([make_verdict("1"), make_verdict("2")])
    desk_path.write_bytes(truncated_content := desk_path.read_bytes()[:-20])
    with pytest.raises(SpreadwatchError, match="line 2"):
        DecisionLog(desk_path)
    assert desk_path.read_bytes() == truncated_content
