"""The views of who drives a rumour: the ranking, the claims queue, sources, and trust."""

from playwright.sync_api import expect

from tests.console.test_desk import click_button
from tests.console.test_downloads import download_file, parse_csv
from tests.engine.test_claims import HOAX, UNRELATED_NEWS
from tests.events import make_post, make_verdict


def make_reposts(thread_id, repost_count, minute=1, text=HOAX, **fields):
    """Return `repost_count` reposts of the root post of `thread_id`, each by a new user."""
    post_ids = (f"{thread_id}-{minute}-{index}" for index in range(repost_count))
    return [
        make_post(id, id, thread_id, minute, text, repost=True, parent_id=thread_id, **fields)
        for id in post_ids
    ]


def test_a_source_known_only_from_reposts_leads_the_ranking_and_can_be_reviewed(console_page, page):
    console_page.send_events(
        *make_reposts("1", 3, parent_screen_name="origin"),
        *(make_post(id, "ann", minute=2, text=UNRELATED_NEWS) for id in "23"),
    )
    console_page.open_view("ranking")
    expect(page.get_by_text("so this ranking is by score")).to_be_visible()
    console_page.send_events(
        *make_reposts("2", 2, 3, UNRELATED_NEWS),
        *(make_verdict(id, veracity="false") for id in "12"),
        *make_reposts("3", 2, 61, UNRELATED_NEWS),
    )
    console_page.force_poll()
    expect(page.get_by_label("Order")).to_have_value("score")
    console_page.send_events(make_verdict("3", minute=62), *make_reposts("1", 2, 63))
    page.get_by_label("Order").select_option("h-index")
    expect(page.locator("td .who")).to_have_text(["ann", "@origin"])
    rows = parse_csv(download_file(page, "CSV").path().read_bytes())
    assert [row["h_index"] for row in rows] == ["2", "1"]
    page.get_by_role("link", name="Ranking").click()
    expect(page.locator("td .who")).to_have_text(["@origin", "ann"])
    expect(page.get_by_text("These 2 accounts drew 100% of the rumour reposts.")).to_be_visible()

    page.get_by_role("searchbox").fill("@Origin")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_contain_text("Search")
    page.get_by_role("cell").get_by_role("link", name="@origin").click()
    expect(page.locator("p.lead")).to_contain_text(
        f"Reposts show that they started the claim “{HOAX[:40]}"
    )
    expect(page.get_by_text("Their own post was not collected")).to_be_visible()
    assert "handle:" not in page.title() + page.locator("main").inner_text()
    download = download_file(page, "Evidence page")
    assert download.suggested_filename.endswith("user-origin.html")
    click_button(page, "Dismiss")
    expect(page.get_by_text("alert dismissed")).to_be_visible()


def test_the_queue_keeps_its_order_and_filter_in_the_address(console_page, page):
    console_page.send_events(
        *make_reposts("1", 9, parent_screen_name="origin"),
        make_post("2", "ann", minute=200, text=UNRELATED_NEWS),
        *make_reposts("2", 2, 201, UNRELATED_NEWS),
    )
    console_page.open_view("incident")
    expect(page.locator(".growing li")).to_contain_text(["3 posts in the last hour, up from 0"])
    page.get_by_role("link", name="Every claim by growth").click()
    wordings = page.locator("a.wording")
    expect(wordings).to_have_text([UNRELATED_NEWS, HOAX])
    page.get_by_label("Order").select_option("size")
    expect(wordings).to_have_text([HOAX, UNRELATED_NEWS])
    expect(page.locator("article").first).to_contain_text("Source @origin (9 reposts)")
    page.get_by_label("Age").select_option("true")
    page.reload()
    expect(wordings).to_have_text([UNRELATED_NEWS])
    (row,) = parse_csv(download_file(page, "CSV").path().read_bytes())
    assert (row["source_id"], row["reposts"]) == ("ann", "2")
    wordings.click()
    assert UNRELATED_NEWS in download_file(page, "Evidence page").path().read_text()


def test_trust_clears_an_alert_with_no_verdict_and_can_be_undone(console_page, page):
    console_page.send_events(
        make_post("0", "liar", text=HOAX),
        make_verdict("0", veracity="false"),
        make_post("1", "police", minute=61, text=HOAX),
        *make_reposts("1", 12, 62),
    )
    console_page.open_view("user", user="police")
    expect(page.get_by_text("alert, not reviewed")).to_be_visible()
    page.get_by_label("Reason").fill("the official account")
    click_button(page, "Trust")
    expect(page.get_by_text("alert cleared")).to_be_visible()
    page.get_by_role("link", name="Ranking").click()
    expect(page.get_by_role("listitem")).to_contain_text(["Trusted by Ann"])
    expect(page.get_by_role("cell").get_by_title("Trusted by Ann")).to_have_text("trusted")
    body = {"incident": console_page.incident, "user_id": "police", "trusted": False, "seen": 0}
    assert console_page.api.post("/trust", json=body).status_code == 409
    assert console_page.api.post("/trust", json=body | {"user_id": "nobody"}).status_code == 404
    page.go_back()
    click_button(page, "Stop trusting")
    expect(page.get_by_text("alert, not reviewed")).to_be_visible()
    expect(page.get_by_text("Trust withdrawn by Ann")).to_be_visible()
