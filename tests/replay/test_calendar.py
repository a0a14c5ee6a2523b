"""One post with a wrong date does not change the days that a feed's other posts are given."""

from datetime import UTC, datetime, timedelta
from itertools import batched

import pytest
from msgspec.structs import replace

from spreadwatch.replay.live.day_assigner import DayAssigner, DayConfig
from spreadwatch.replay.live.router import EventRouter
from spreadwatch.replay.live.state import FeedState
from spreadwatch.replay.options import ReadOptions
from tests.events import START_TIME, make_post

TODAY = datetime.now(UTC)
YEAR_2099 = datetime(2099, 1, 1, tzinfo=UTC)


def route_posts(times, is_one_batch, thread_ids=None):
    """Route a post at each of `times`, and return each post's day. The retention is two days.

    `thread_ids` maps a post's index to its thread id; any other post starts a thread.
    """
    state = FeedState(None)
    window_assigner = DayAssigner(state, DayConfig(timedelta(days=1), timedelta(days=2)))
    router = EventRouter(state, window_assigner, ReadOptions(), needs_root_resolution=False)
    posts = [
        replace(make_post(str(index), "ann", thread=(thread_ids or {}).get(index)), created_at=time)
        for index, time in enumerate(times)
    ]
    batches = [posts] if is_one_batch else [[post] for post in posts]
    return [event.incident[6:] for batch in batches for event in router.route_batch(batch)]


@pytest.mark.parametrize("is_one_batch", [True, False])
@pytest.mark.parametrize("start", [START_TIME, TODAY])
def test_later_posts_stay_in_their_day_after_one_that_is_six_days_ahead(start, is_one_batch):
    yesterday = start - timedelta(days=1)
    times = yesterday, start, start, start + timedelta(days=6), start, start
    days = route_posts(times, is_one_batch, thread_ids={5: "0"})
    assert days[4:] == [f"{start:%F}", f"{yesterday:%F}"]


@pytest.mark.parametrize("is_one_batch", [True, False])
def test_a_future_dated_post_starts_no_new_day(is_one_batch):
    days = route_posts([TODAY, TODAY + timedelta(days=6), TODAY], is_one_batch)
    assert set(days) == {f"{TODAY:%F}"}


@pytest.mark.parametrize("is_one_batch", [True, False])
def test_a_first_post_dated_2099_does_not_stop_day_rollover(is_one_batch):
    days = route_posts([YEAR_2099, START_TIME, START_TIME + timedelta(days=1)], is_one_batch)
    assert days[1:] == ["2021-03-01", "2021-03-02"]


def test_an_entirely_future_dated_feed_rolls_over():
    times = [YEAR_2099 + timedelta(hours=12 * index) for index in range(6)]
    assert route_posts(times, True)[::2] == ["2099-01-01", "2099-01-02", "2099-01-03"]


@pytest.mark.parametrize("batch_size", [1, 100])
def test_a_post_of_an_expired_day_is_unknown_for_any_batch_size(batch_size):
    state = FeedState(None)
    day_assigner = DayAssigner(state, DayConfig(timedelta(days=1), timedelta(days=1)))
    router = EventRouter(state, day_assigner, ReadOptions(), needs_root_resolution=True)
    posts = [
        make_post("root", "ann"),
        make_post("reply", "bob", thread="root"),
        *(make_post(f"filler{hour}", "cy", minute=60 * hour) for hour in range(72)),
        make_post("late", "di", thread="reply", minute=60 * 72),
    ]
    batches = batched(posts, batch_size, strict=False)
    events = [event for batch in batches for event in router.route_batch(batch)]
    assert events[-1].thread_id == "reply"
