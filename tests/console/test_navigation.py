"""The console by keyboard and at phone width, and its messages when something fails."""

import pytest
from playwright.sync_api import expect

from tests.console.test_reading import make_spreader_events
from tests.engine.test_claims import HOAX
from tests.events import make_post


def count_tabs_to(page, locator, limit=30):
    """Press Tab until `locator` has the focus, and return the count of presses, at most `limit`."""
    for tab_count in range(limit):
        if locator.evaluate("node => node === document.activeElement"):
            return tab_count
        page.keyboard.press("Tab")
    return limit


def test_the_keyboard_reaches_next_quickly_and_keeps_its_position_on_going_back(console_page, page):
    console_page.send_events(*make_spreader_events(range(40)))
    console_page.open_view("incident")
    page.locator("main").focus()
    assert (
        count_tabs_to(page, page.get_by_role("link", name="Next")) < 19
    )  # 4 are in "Spreading now"
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="By priority")).to_be_focused()
    user_link = page.locator("article.alert .who").first
    expect(user_link).to_have_text("u24")
    assert count_tabs_to(page, user_link) < 10
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("u24")
    page.go_back()
    expect(user_link).to_be_focused()


def test_the_search_box_follows_the_address_and_a_slash_selects_it(console_page, page):
    console_page.send_events(make_post("1", "ann", text=HOAX))
    console_page.open_view("search", q="tanker")
    expect(page.get_by_role("searchbox")).to_have_value("tanker")
    page.locator("main").focus()
    page.keyboard.type("/docks\n")
    expect(page.get_by_role("heading", level=1)).to_have_text("Search for “docks”")
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("tanker")


def test_the_first_alert_is_on_a_phones_first_screen(console_page, page):
    page.set_viewport_size({"width": 390, "height": 660})
    console_page.send_events(*make_spreader_events(range(2)))
    console_page.open_view("incident")
    expect(page.get_by_role("button", name="Confirm").first).to_be_in_viewport(ratio=1)


@pytest.mark.parametrize("view", ["claims", "thread"])
def test_long_text_is_not_cut_inside_an_emoji(console_page, page, view):
    family = "\U0001f468\u200d\U0001f469\u200d\U0001f467"
    console_page.send_events(make_post("1", "ann", text=f"x{family * 100}"))
    console_page.open_view(view, thread="1")
    assert page.locator("main .text").first.inner_text().endswith(f"{family}…")


def test_an_unreachable_server_is_not_shown_as_live(console_page, page):
    console_page.send_events(make_post("1", "ann", text=HOAX))
    console_page.open_view("incident")
    page.route("**/api/**", lambda route: route.abort())
    console_page.force_poll()
    expect(page.get_by_role("alert")).to_contain_text("Disconnected")
    expect(page.locator("main section").first).to_contain_text("Not updating")
    page.unroute_all()
    console_page.force_poll()
    expect(page.get_by_role("alert")).to_be_hidden()
    expect(page.locator("main section").first).to_contain_text("Live")


def test_an_error_in_the_page_is_not_called_a_disconnection(console_page, page):
    console_page.send_events(*make_spreader_events([0]))
    console_page.open_view("incident")
    page.evaluate("() => { window.reportError = () => {}; }")
    page.route("**/api/rows", lambda route: route.fulfill(json=[None]))
    console_page.force_poll()
    expect(page.get_by_role("alert")).to_contain_text("The console met an error")


def test_a_claim_is_judged_by_keyboard_alone(console_page, page):
    console_page.send_events(*(make_post(post_id, "ann", text=HOAX) for post_id in "12"))
    console_page.open_view("claim", reviewer_name="", claim="1")
    page.get_by_label("Include thread 2").press("Space")
    page.keyboard.type("v\nAnn\n")
    expect(page.get_by_role("button", name="False")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("Sent: False, for 1 thread")
