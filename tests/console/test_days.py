"""A feed's days in the console: the end of a day, search in other days, and earlier reviews."""

from itertools import count
from types import SimpleNamespace

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from spreadwatch.console import day_cache
from spreadwatch.core.events import Erase
from spreadwatch.queries.search_query import parse_search_query
from spreadwatch.stream.store.deletion import delete_incident
from tests.console.conftest import ConsolePage
from tests.engine.test_claims import HOAX, UNRELATED_NEWS
from tests.events import make_delete, make_post, make_review, make_timestamp, make_verdict
from tests.stream.batches import apply_events, make_partition

DAY_MINUTES = 24 * 60
YESTERDAY, TODAY = "sky@2021-03-01", "sky@2021-03-02"


@pytest.fixture
def day_pages(console_process, page, prefix):
    """Yield a `ConsolePage` for each of two consecutive days of a new feed."""
    yesterday, today = (
        ConsolePage(console_process, page, f"{prefix}/{day}") for day in (YESTERDAY, TODAY)
    )
    with yesterday.api, today.api:
        yield yesterday, today


def test_an_ended_day_says_so_and_search_links_to_other_days(day_pages, page):
    yesterday, today = day_pages
    yesterday.send_events(make_post("1", "ann", text="a tanker is adrift"))
    yesterday.open_view("ranking")
    expect(page.get_by_text("Live", exact=True)).to_be_visible()
    today.send_events(make_post("2", "bo", minute=DAY_MINUTES))
    yesterday.force_poll()
    expect(page.get_by_text("This day has ended")).to_be_visible()
    expect(page.get_by_text("Live", exact=True)).to_have_count(0)
    page.get_by_role("link", name="Go to the current day").click()
    expect(page).to_have_title(f"Alerts · {today.incident} · Spreadwatch")
    expect(page.get_by_text("Live", exact=True)).to_be_visible()

    today.open_view("search", q="bridge")
    expect(page.get_by_text("No other day of this feed has a match.")).to_be_visible()
    today.open_view("search", q="adrift tanker")
    page.get_by_role("link", name=yesterday.incident).click()
    expect(page.get_by_text("a tanker is adrift").first).to_be_visible()


def test_an_earlier_days_review_is_shown_and_loses_its_note_on_erasure(day_pages, page, prefix):
    yesterday, today = day_pages
    user_id = f"did:plc:{prefix}"  # an erasure applies to every incident of the shared console
    review = make_review(user_id, "dismissed", by="Bo", note="a satire account")
    yesterday.send_events(make_post("1", user_id, text=HOAX), make_verdict("1"), review)
    today.send_events(
        make_post("2", user_id, minute=DAY_MINUTES, text=UNRELATED_NEWS),
        make_verdict("2", minute=DAY_MINUTES + 1),
    )
    reviews = page.get_by_label("Reviews on earlier days")
    for view in "incident", "user":
        today.open_view(view, user=user_id)
        expect(reviews).to_contain_text("dismissed by Bo, 2021-03-01 13:40")
        expect(reviews).to_contain_text("a satire account")
    today.send_events(Erase(today.incident, user_id, make_timestamp(DAY_MINUTES + 2)))
    today.force_poll()
    expect(reviews).not_to_contain_text("a satire account")
    expect(reviews).to_contain_text("dismissed by Bo")


@pytest.fixture
def send_yesterday(store):
    """Store a post on each of two days, and return a function that adds events to the first."""
    partition = make_partition(store)

    def send_events(*events):
        apply_events(partition, [replace(event, incident=YESTERDAY) for event in events])

    send_events(make_post("1", "ann", text=HOAX, screen_name="Ann_News"), make_verdict("1"))
    apply_events(partition, [make_post("2", "ann", minute=DAY_MINUTES, incident=TODAY)])
    return send_events


def test_reviews_are_read_incrementally_until_their_day_is_deleted(
    store, send_yesterday, monkeypatch
):
    cache, start_rows, read_entries = day_cache.DayCache(store), [], store.read_entries

    def record_read(incident, position):
        start_rows.append(position.row_count)
        return read_entries(incident, position)

    def list_decisions(day=TODAY):
        with monkeypatch.context() as patch:
            patch.setattr(store, "read_entries", record_read)
            return [review.decision for review in cache.get_earlier_reviews(day, ["ann"])["ann"]]

    assert list_decisions() == list_decisions() == []
    send_yesterday(make_review("ann", "dismissed"), make_review("ann", "confirmed", minute=101))
    assert list_decisions() == list_decisions() == ["confirmed", "dismissed"]
    assert list_decisions(YESTERDAY) == []
    assert start_rows == [0, 2]
    delete_incident(store, YESTERDAY)
    assert list_decisions() == []


def test_a_search_of_other_days_follows_new_and_deleted_posts(store, send_yesterday):
    cache = day_cache.DayCache(store)

    def list_days(search):
        return cache.search_other_days(TODAY, parse_search_query(search)).days

    assert list_days("x.com/ann_news") == list_days("x.com/i/status/1") == [YESTERDAY]
    assert list_days("x.com/ann_n") == list_days("zeppelin") == []
    send_yesterday(make_post("3", "bo", text="a zeppelin"), make_post("4", "cy", text="Zeppelin!"))
    for post_id in "34":
        assert list_days("zeppelin") == [YESTERDAY]
        send_yesterday(make_delete(post_id))
    assert list_days("zeppelin") == []


def test_a_search_that_times_out_is_resumed(store, send_yesterday, monkeypatch):
    cache, query = day_cache.DayCache(store), parse_search_query("@ann_news")
    with monkeypatch.context() as patch:
        patch.setattr(day_cache, "time", SimpleNamespace(monotonic=count().__next__))
        assert cache.search_other_days(TODAY, query).pending == [YESTERDAY]
    assert cache.search_other_days(TODAY, query).days == [YESTERDAY]
