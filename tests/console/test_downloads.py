"""The console's downloads: the write-up, the CSV files and the graphs."""

import csv
import io

import networkx
import pytest
from playwright.sync_api import expect

from spreadwatch.core.text import truncate_text
from spreadwatch.output.claims import shorten_text
from spreadwatch.output.terminal import format_cell
from tests.engine.test_claims import HOAX, HOAX_DENIAL, HOAX_REWORDING, UNRELATED_NEWS
from tests.events import make_post, make_review, make_verdict

LONG_ID = "1366357553238016001"
RIGHT_TO_LEFT_NAME = "محمد"


def download_file(page, link_name):
    """Click the link named `link_name`, and return its `Download`."""
    with page.expect_download() as download:
        page.get_by_role("link", name=link_name, exact=True).click()
    return download.value


def parse_csv(content):
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"), newline="")))


def open_write_up(console_page):
    """Download the write-up from the Alerts view, and display it in place of that view."""
    console_page.open_view("incident")
    html = download_file(console_page.page, "Write-up").path().read_text()
    console_page.page.goto("about:blank")
    console_page.page.set_content(html)


def test_the_write_up_names_only_people_whose_alert_stands_and_quotes_current_evidence(
    console_page, page
):
    console_page.send_events(
        make_post("1", "satirist", text=HOAX),
        make_post("2", "repeater", minute=1, text=UNRELATED_NEWS),
        make_verdict("1", veracity="false"),
        make_verdict("2", veracity="false"),
        make_review("satirist", "dismissed"),
        make_review("repeater", "dismissed"),
        make_post("3", "repeater", minute=110, text="the dam has burst upstream"),
        make_verdict("3", minute=111, veracity="unverified"),
        make_post("4", "ann", minute=112, text="looters are inside city hall"),
        make_verdict("4", minute=113),
        make_review("ann", "confirmed", minute=114, by="Bo", note="a typo"),
        make_review("ann", "confirmed", minute=115, by=RIGHT_TO_LEFT_NAME, note="2021-03-01"),
    )
    open_write_up(console_page)
    assert "satirist" not in page.content()
    assert "repeater" not in page.locator("article", has_text=UNRELATED_NEWS).inner_text()
    claim, spreader = page.locator("article", has_text="the dam has burst").all()
    expect(claim).to_contain_text("by repeater, whose alert has not been reviewed")
    expect(spreader).to_contain_text("repeater, originator: started a suspect claim in 1 post.")
    expect(spreader).to_contain_text("The verdict on its thread: Unverified")
    spreader = page.locator("article", has_text="ann, originator")
    expect(spreader).to_contain_text(f"confirmed, by {RIGHT_TO_LEFT_NAME}: 2021-03-01")
    name_box, date_box = (
        spreader.get_by_text(text, exact=True).bounding_box()
        for text in (RIGHT_TO_LEFT_NAME, "2021-03-01")
    )
    assert (name_box["y"] + name_box["height"] <= date_box["y"]) or name_box["x"] < date_box["x"]


def test_the_write_up_gives_each_verdict_its_threads_and_defines_only_used_terms(
    console_page, page
):
    console_page.send_events(
        make_post("1", "ann", text=HOAX),
        make_post("2", "bo", minute=1, text=HOAX),
        make_post("3", "cy", minute=2, text=HOAX_REWORDING),
        make_post("4", "di", minute=3, text=UNRELATED_NEWS),
        make_verdict("3", veracity="false", by="Ann", correction=True),
        make_verdict("4", veracity="unverified", by="Bo", correction=True),
    )
    claim = console_page.api.get("/claim", params={"thread": "4"}).text
    assert '"verdicts":{"unverified":1}' in claim
    open_write_up(console_page)
    hoax = page.locator("article", has_text="False, by Ann")
    expect(hoax.locator("> p")).to_contain_text([HOAX, "This wording: no verdict."])
    expect(hoax.locator(".note")).to_have_text(
        f"On 1 of the 3 threads: “{HOAX_REWORDING}” (thread 3) False, by Ann."
    )
    expect(page.locator("article", has_text="Unverified, by Bo")).not_to_contain_text("Rumour")
    prose = " ".join(page.locator("p").all_inner_texts()).lower()
    terms = page.locator("dt").all_inner_texts()
    assert "Risk" in terms
    assert [term for term in terms if term.lower() not in prose] == []


def test_the_alerts_csv_gives_current_reasons_and_an_empty_list_has_a_header(console_page, page):
    console_page.send_events(
        make_post("1", "ann", text=HOAX),
        make_verdict("1"),
        *(make_post(id, "ann", minute=61, text=f"item {id}") for id in "23"),
        make_verdict("2", minute=62),
        make_verdict("3", rumour=False, minute=63),
    )
    console_page.open_view("incident")
    expect(page.locator("article.alert")).to_contain_text("2 of 3")
    download = download_file(page, "CSV")
    (row,) = parse_csv(download.path().read_bytes())
    assert "judged posts in rumour threads: 2 of 3" in row["reasons"]

    page.get_by_label("Status").select_option("dismissed")
    expect(page.locator("article.alert")).to_have_count(0)
    empty_download = download_file(page, "CSV")
    assert empty_download.path().read_text("utf-8-sig").splitlines() == [",".join(row)]
    assert empty_download.suggested_filename != download.suggested_filename

    console_page.send_events(
        make_review("ann", "dismissed", note="a typo"),
        make_review("ann", "dismissed", minute=101, by="Bo", note="satire"),
    )
    (row,) = parse_csv(download_file(page, "CSV").path().read_bytes())
    assert row["reasons"] == "dismissed by Bo: satire"


def test_a_csv_for_excel_keeps_ids_and_formulas_as_text_and_a_plain_one_is_unchanged(
    console_page, page
):
    console_page.send_events(
        make_post("1", LONG_ID, text="=1+1 café", screen_name="March1"), make_verdict("1")
    )
    console_page.open_view("incident")
    content = download_file(page, "CSV").path().read_bytes()
    assert content.startswith(b"\xef\xbb\xbfuser_id,")
    (row,) = parse_csv(content)
    assert (row["user_id"], row["screen_name"]) == (f'="{LONG_ID}"', '="March1"')
    assert row["evidence"] == "'=1+1 café"
    for name in "list", "alerts", "ranking":
        content = console_page.api.get(f"/export/{name}.csv", params={"list": "alerts"}).content
        assert content[:3].isascii()
        assert parse_csv(content)[0]["user_id"] == LONG_ID


def test_both_graphs_include_challengers_and_have_distinct_file_names(console_page, page):
    console_page.send_events(
        make_post("1", "ann", text=HOAX),
        make_post("2", "ed", minute=1, text=HOAX_DENIAL),
        make_post("3", "bo", thread="2", minute=2, text="oh"),
        make_verdict("1"),
    )
    console_page.open_view("incident")
    downloads = [download_file(page, name) for name in ("GraphML", "Directed GraphML")]
    assert downloads[0].suggested_filename != downloads[1].suggested_filename
    for download in downloads:
        graph = networkx.read_graphml(download.path())
        assert graph.nodes["ed"]["role"] == "challenger"
        assert graph.has_edge("bo", "ed")
    response = console_page.api.get("/export/graph.graphml", params={"challengers": False})
    assert "ed" not in networkx.parse_graphml(response.text)
    assert "without-challengers" in response.headers["Content-Disposition"]


@pytest.mark.parametrize("grapheme", ["👩‍👩‍👧", "🇨🇦", "👍🏽", "e\u0301"])
def test_text_is_truncated_between_graphemes(grapheme):
    text = grapheme * 100
    assert shorten_text(text).replace(grapheme, "") == "…"
    for max_length in range(1, 12):
        expected_count = (max_length - 1) // len(grapheme)
        assert truncate_text(text, max_length) == grapheme * expected_count + "…"


def test_a_right_to_left_cell_ends_with_a_left_to_right_mark():
    assert [format_cell(RIGHT_TO_LEFT_NAME), format_cell("é")] == [
        f"{RIGHT_TO_LEFT_NAME}\u200e",
        "é",
    ]
