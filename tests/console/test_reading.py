"""The console's views: they show the current state, and keep a stable layout during updates."""

import csv
from datetime import UTC, datetime

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from tests.console.test_desk import click_button
from tests.engine.test_claims import HOAX, UNRELATED_NEWS
from tests.events import make_post, make_verdict


def make_spreader_events(user_indices):
    """Return a root post and a rumour verdict for each of `user_indices`.

    A user with a higher index has more followers.
    """
    root_posts = [
        make_post(f"t{index}", f"u{index}", text=f"story {index} is out", followers=1000 * index)
        for index in user_indices
    ]
    return [*root_posts, *(make_verdict(root_post.id) for root_post in root_posts)]


@pytest.mark.parametrize("width", [1300, 390])
def test_a_verdict_button_keeps_its_position_when_the_page_updates(console_page, page, width):
    page.set_viewport_size({"width": width, "height": 900})
    console_page.send_events(
        make_post("1", "ann", text=HOAX), make_post("2", "ann", minute=1, text=UNRELATED_NEWS)
    )
    console_page.open_view("user", user="ann")
    button = page.locator("article", has_text=UNRELATED_NEWS).get_by_role("button", name="False")
    button.scroll_into_view_if_needed()
    initial_box = button.bounding_box()
    button.click()
    expect(page.get_by_text("Why the alert stands")).to_be_visible()
    console_page.send_events(make_post("3", "ann", minute=2, text="a third post"))
    expect(page.get_by_role("button", name="Show 1 new")).to_be_visible()
    assert button.bounding_box() == pytest.approx(initial_box, abs=1)
    click_button(page.locator("article", has_text=UNRELATED_NEWS), "Withdraw")
    expect(page.get_by_text("alert cleared")).to_be_visible()
    assert button.bounding_box() == pytest.approx(initial_box, abs=1)


@pytest.mark.parametrize(("view", "page_size"), [("incident", 15), ("ranking", 25)])
def test_a_list_keeps_its_order_and_selection_and_paginates_without_duplicates(
    console_page, page, view, page_size
):
    console_page.send_events(*make_spreader_events(range(40)))
    console_page.open_view(view)
    first_page_names = console_page.get_user_names()
    page.locator("main .who").first.select_text()
    console_page.send_events(*make_spreader_events(range(40, 50)))
    expect(page.get_by_role("button", name="Show 10 new")).to_be_visible()
    assert console_page.get_user_names() == first_page_names
    assert page.evaluate("String(getSelection())") == first_page_names[0]
    page.get_by_role("link", name="Next").click()
    expect(page.get_by_text(f"{page_size + 1}\u2013")).to_be_visible()
    assert (first_page_names + console_page.get_user_names())[:30] == [
        f"u{index}" for index in range(39, 9, -1)
    ]
    click_button(page, "Show 10 new")
    expect(page.locator("main .who").first).to_have_text("u49")


def test_the_alert_explanation_is_current_and_quotes_the_claims(console_page, page):
    console_page.send_events(make_post("1", "ann", text=HOAX), make_verdict("1"))
    console_page.open_view("user", user="ann")
    console_page.send_events(
        make_post("2", "ann", minute=61, text=UNRELATED_NEWS),
        make_verdict("2", minute=62),
        make_post("3", "ann", thread="2", minute=63, text="yes"),
    )
    expect(page.locator(".lead")).to_contain_text(
        "2 distinct suspect claims. Judged posts in rumour threads: 3 of 3"
    )
    explanation = page.locator("section", has_text="Why the alert stands")
    expect(explanation.locator(".grounds")).to_contain_text([UNRELATED_NEWS, HOAX])
    explanation.get_by_role("link", name="Thread, 1 post").click()
    expect(page.get_by_role("heading", name="The conversation")).to_be_visible()


def test_a_challengers_page_shows_the_role_first_and_explains_its_terms(console_page, page):
    console_page.send_events(
        make_post("1", "ann", text=HOAX),
        make_post("2", "bo", thread="1", minute=1, text="That is not true"),
        make_verdict("1"),
    )
    console_page.open_view("user", user="bo")
    page_text = page.locator("main").inner_text()
    assert (
        page_text.index("They challenged the claim")
        < page_text.index("Intensity")
        < page_text.index("Score")
    )
    for term, definition in (
        ("Score", "accuses nobody"),
        ("user_imp", "replies"),
        ("challenger", "amplifier"),
    ):
        page.get_by_role("button", name=term).first.click()
        expect(page.locator(":popover-open")).to_contain_text(definition)
        page.keyboard.press("Escape")


def test_filters_tiles_and_downloads_agree_with_the_list(console_page, page):
    reposts = [
        make_post(f"r{index}", f"r{index}", thread="t0", minute=61, repost=True, followers=10**7)
        for index in range(3)
    ]
    originator_events = make_post("own", "r0", minute=62, text=HOAX), make_verdict("own", minute=63)
    alternating_verdicts = [
        make_verdict("t1", rumour=rumour, minute=minute)
        for minute, rumour in enumerate([False, True, False], 70)
    ]
    console_page.send_events(
        *make_spreader_events(range(3)), *reposts, *originator_events, *alternating_verdicts
    )
    console_page.open_view("incident")
    expect(page.get_by_text("5 to review, 1 cleared")).to_be_visible()

    def download_csv_rows():
        with page.expect_download() as download:
            page.get_by_role("link", name="CSV").click()
        assert console_page.incident.removeprefix("fire/") in download.value.suggested_filename
        with download.value.path().open(encoding="utf-8-sig") as file:
            return list(csv.DictReader(file))

    for label, option, expected_users, expected_status in [
        ("Status", "cleared", ["u1"], "cleared"),
        ("Status", "standing", ["u2", "u0", "r0", "r1", "r2"], "raised"),
        ("Role", "amplifier", ["r1", "r2"], "raised"),
    ]:
        page.get_by_label(label).select_option(option)
        expect(page.locator("article.alert")).to_have_count(len(expected_users))
        rows = download_csv_rows()
        assert [row["user_id"] for row in rows] == console_page.get_user_names()
        assert {*console_page.get_user_names()} == {*expected_users}
        assert {row["status"] for row in rows} == {expected_status}
    console_page.open_view("ranking", by="score")
    expect(page.get_by_role("heading", name="Users by score")).to_be_visible()
    assert [row["user_id"] for row in download_csv_rows()] == console_page.get_user_names()
    assert len(console_page.get_user_names()) == 6


def test_no_view_overflows_at_phone_width_even_with_a_long_handle(console_page, page):
    page.set_viewport_size({"width": 390, "height": 800})
    long_post = make_post("1", "ann", text=f"{HOAX} {'w' * 200}", screen_name="a" * 300)
    console_page.send_events(
        long_post,
        make_post("2", "bo", thread="1", minute=1, screen_name="b" * 300),
        make_verdict("1"),
    )
    for view in "incident", "ranking", "claims", "claim", "thread", "user", "search":
        console_page.open_view(view, user="ann", claim="1", thread="1", q="aaa")
        console_page.force_poll()
        assert page.evaluate("document.documentElement.scrollWidth") <= 390, view
        expect(page.locator("main").get_by_role("link", name=console_page.incident)).to_be_visible()


def test_navigation_sets_the_scroll_position_and_keeps_the_input_focus(console_page, page):
    console_page.send_events(*make_spreader_events(range(40)))
    console_page.open_view("incident")
    page.get_by_role("link", name="Next").click()
    expect(page.locator("article.alert .who").first).to_have_text("u24")
    expect(page.locator("article.alert").first).to_be_in_viewport()
    last_link = page.locator("article.alert").last.get_by_role("link", name="u10").first
    last_link.scroll_into_view_if_needed()
    scroll_offset = page.evaluate("scrollY")
    last_link.click()
    page.get_by_role("searchbox").fill("half a wor")
    expect(page.get_by_role("heading", level=1)).to_have_text("u10")
    expect(page.get_by_role("searchbox")).to_be_focused()
    console_page.send_events(*make_spreader_events([50]))
    page.go_back()
    expect(last_link).to_be_in_viewport()
    assert page.evaluate("scrollY") == pytest.approx(scroll_offset, abs=2)
    console_page.open_view("claims", offset=900)
    expect(page.get_by_text("past the end of the list")).to_be_visible()


def test_the_chart_includes_the_newest_post_and_a_much_older_one(console_page, page):
    old_post = replace(make_post("old", "a"), created_at=datetime(2009, 1, 1, tzinfo=UTC))
    console_page.send_events(
        old_post,
        *(make_post(str(index), "a", minute=index // 2) for index in range(200)),
        make_post("new", "a", minute=900),
    )
    console_page.open_view("incident")
    bar_heights = page.get_by_role("img", name="Posts and alerts").evaluate(
        "node => node.data[0].y"
    )
    assert bar_heights == [1, *[2] * 100, 1]


def test_every_neighbour_is_reachable_and_a_long_post_expands(console_page, page):
    replies = [make_post(f"r{index}", f"n{index:02}", thread="1", minute=1) for index in range(50)]
    reply_between_neighbours = make_post("x", "n49", thread="1", minute=2, parent_id="r48")
    console_page.send_events(
        make_post("1", "hub", text="line\n" * 30 + "the end"), *replies, reply_between_neighbours
    )
    console_page.open_view("user", user="hub")
    expect(page.get_by_text("the end")).to_be_hidden()
    page.get_by_text("Show the whole post").click()
    console_page.force_poll()
    expect(page.get_by_text("the end")).to_be_visible()
    ego_network, neighbour_names = (
        page.get_by_role("group", name="The ego-network"),
        console_page.get_user_names(),
    )
    expect(ego_network.locator("line.between")).to_have_count(1)
    for first_row_number in 16, 31, 46:
        page.get_by_role("link", name="Next").click()
        expect(page.get_by_text(f"{first_row_number}\u2013")).to_be_visible()
        neighbour_names += console_page.get_user_names()
    assert len(set(neighbour_names)) == 50
    ego_network.get_by_text("n48").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("n48")
