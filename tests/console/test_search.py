"""Search by pasted URLs, handles and phrases, over posts from each platform's reader."""

import json

import pytest
from playwright.sync_api import expect

from spreadwatch.queries.platform_urls import UrlTarget, parse_url
from spreadwatch.replay.readers.bluesky import read_view
from spreadwatch.replay.readers.mastodon import read_status
from spreadwatch.replay.readers.reddit import read_thing
from spreadwatch.replay.verdict_validation import extract_post_key
from tests.events import START_TIME, make_post

TIME = START_TIME.isoformat()
BLUESKY_IDS = [f"at://did:plc:{name}/app.bsky.feed.post/3k" for name in ("eve", "fay")]


def read_platform_posts():
    """Return posts that the readers of Reddit, Mastodon and Bluesky produce, and one from X."""
    reddit_fields = {"created_utc": START_TIME.timestamp()}
    records = [
        (read_thing, reddit_fields | {"id": "abc1", "author": "Rita", "title": "ferry sank"}),
        (
            read_thing,
            reddit_fields | {"id": "def2", "author": "Rita2", "body": "no", "link_id": "t3_abc1"},
        ),
    ]
    for status_id, handle in ("101", "max"), ("102", "max@far.example"):
        account = {"id": f"9{status_id}", "acct": handle}
        status = {"id": status_id, "created_at": TIME, "account": account, "content": "<p>hm</p>"}
        records.append((read_status, status))
    for uri, name in zip(BLUESKY_IDS, ("eve", "fay"), strict=True):
        author = {"did": f"did:plc:{name}", "handle": f"{name}.bsky.social"}
        view = {"uri": uri, "author": author, "record": {"text": "oh"}, "indexedAt": TIME}
        records.append((read_view, view))
    posts = [post for read, record in records for post in read(json.dumps(record).encode(), "")]
    return [*posts, make_post("555", "77", screen_name="iris")]


def list_matches(console_page, search):
    """Return the keys of the users and of the posts that `search` finds."""
    parameters = {"incident": console_page.incident, "q": search}
    return tuple(
        console_page.api.get("/order", params=parameters | {"list": name}).json()["keys"]
        for name in ("found-users", "found-posts")
    )


def submit_search(page, search):
    page.get_by_role("searchbox").fill(search)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_contain_text(search)


def get_section(page, name):
    return page.locator("section", has=page.get_by_role("heading", name=name, exact=True))


def test_a_pasted_url_or_handle_finds_only_what_it_names(console_page, page):
    console_page.send_events(*read_platform_posts())
    console_page.open_view("search", q="https://www.reddit.com/r/news/comments/abc1/ferry_sank/")
    expect(get_section(page, "Users").locator(".who")).to_have_text(["@Rita"])
    expect(get_section(page, "Claims")).to_contain_text("ferry sank")
    submit_search(page, "x.com/i/status/556")
    expect(get_section(page, "Users")).to_contain_text("No handle or id holds that.")
    expected_matches = {
        "https://old.reddit.com/r/news/comments/abc1/comment/def2/?context=3": (
            ["Rita2"],
            ["def2"],
        ),
        "https://www.reddit.com/r/news/comments/zzz9/other/": ([], []),
        "reddit.com/user/rita/": (["Rita"], []),
        "u/rita": (["Rita"], []),
        "t1_def2": (["Rita2"], ["def2"]),
        "@max@far.example": (["9102"], []),
        "@max@home.example": (["9101"], []),
        "https://far.example/@max": (["9102"], []),
        "https://home.example/@max@far.example/102": (["9102"], ["102"]),
        "https://bsky.app/profile/fay.bsky.social/post/3k": (["did:plc:fay"], BLUESKY_IDS[1:]),
        "https://bsky.app/profile/did:plc:eve/post/3k": (["did:plc:eve"], BLUESKY_IDS[:1]),
        "https://bsky.app/profile/gus.bsky.social/post/3k": ([], []),
        "(https://x.com/i/web/status/555).": (["77"], ["555"]),
        "x.com/i/user/77": (["77"], []),
        "x.com/iri": ([], []),
        "@iri": (["77"], []),
        "https://news.example/iris/post/555": ([], []),
        '""': ([], []),
    }
    matches = {search: list_matches(console_page, search) for search in expected_matches}
    assert matches == expected_matches


def test_every_section_treats_quotes_and_apostrophes_alike(console_page, page):
    console_page.send_events(
        make_post("1", "a", text="O\u2019Neil\u2019s dam has burst", screen_name="O\u2019Neil"),
        make_post(
            "2", "b", text="Burst pipes close O'Neil's school by the dam", screen_name="O'Neil2"
        ),
    )
    console_page.open_view("search", q="“o'neil”")
    expect(get_section(page, "Users").locator(".who")).to_have_count(2)
    expect(get_section(page, "Claims")).to_contain_text("Neil")
    expect(get_section(page, "Posts")).to_contain_text("dam has burst")
    expect(get_section(page, "Posts")).to_contain_text("Burst pipes")
    submit_search(page, "\"o'neil's dam\"")
    expect(get_section(page, "Claims").get_by_role("article")).to_have_count(1)
    expect(get_section(page, "Posts")).to_contain_text("dam has burst")
    expect(get_section(page, "Posts")).not_to_contain_text("Burst pipes")
    submit_search(page, "“dam burst”")
    expect(get_section(page, "Claims")).to_contain_text("No claim has all of those words.")
    assert list_matches(console_page, "dam burst") == ([], ["2", "1"])
    assert list_matches(console_page, "dam \u2018burst pipes\u2019") == ([], ["2"])


@pytest.mark.parametrize(
    "url",
    [
        "x.com/i/lists/5",
        "https://x.com/search?q=ann",
        "reddit.com/r/news",
        "medium.com/@ann",
        "ann",
    ],
)
def test_another_kind_of_url_has_no_target(url):
    assert parse_url(url) == UrlTarget()


@pytest.mark.parametrize(
    ("url", "expected_key"),
    [("https://home.example/@max/101", "101"), ("https://redd.it/abc1", "abc1")],
)
def test_a_verdict_accepts_the_same_post_urls(url, expected_key):
    assert extract_post_key(url) == expected_key
