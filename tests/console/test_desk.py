"""Reviewers' workflows in the browser: verdicts, reviews, search and write-ups."""

import re

from playwright.sync_api import expect

from tests.console.conftest import ConsolePage, run_console
from tests.deployment import run_cli
from tests.engine.test_claims import HOAX, HOAX_COPY, HOAX_DENIAL, HOAX_REWORDING, UNRELATED_NEWS
from tests.events import (
    make_delete,
    make_fact_check,
    make_post,
    make_unseen_vocabulary_events,
    make_verdict,
    write_events,
)
from tests.services import is_listening, reserve_port, wait_until

MARKUP = '<img src=x onerror="window.hacked=1"><script>window.hacked=1</script> &amp; <b>bold</b>'
TWEET_ID = "1366357553238016000"  # a Snowflake id whose timestamp is close to `START_TIME`
POSTS = [
    make_post(TWEET_ID, "ann", text=HOAX, screen_name="ann_news"),
    make_post("2", "bo", thread=TWEET_ID, minute=1, text=MARKUP, screen_name="<i>bo</i>"),
    make_post("3", "cy", minute=2, text=HOAX_REWORDING),
    make_post("4", "di", minute=3, text=HOAX_COPY),
    make_post("5", "ed", minute=4, text=HOAX_DENIAL),
    make_post("6", "fay", minute=5, text=UNRELATED_NEWS),
    make_post(
        "7", "gil", thread=TWEET_ID, minute=6, text="It was a   Gas Leak, they say", parent_id="2"
    ),
    make_post("8", "hal", thread=TWEET_ID, minute=5, text="oh no", parent_id=TWEET_ID),
]


def click_button(scope, name):
    """Click the button named exactly `name` within `scope`, which is a page or a locator."""
    scope.get_by_role("button", name=name, exact=True).click()


def is_markup_escaped(page):
    """Return whether `page` neither ran the scripts in `MARKUP` nor rendered its elements."""
    return page.evaluate("window.hacked") is None and not page.locator("b, img[src=x]").count()


def test_one_verdict_covers_the_selected_threads_and_appears_in_the_write_up(
    console_page, page, tmp_path
):
    console_page.send_events(
        *POSTS, make_fact_check(HOAX, veracity="unverified", url="javascript:alert(1)", by=MARKUP)
    )
    console_page.open_view("claims", reviewer_name="")
    page.get_by_role("link", name="tanker").click()
    expect(page.get_by_text("for the 3 ticked threads")).to_be_visible()
    expect(
        page.get_by_role("img", name="How the claim spread").locator(".scatterlayer .point")
    ).to_have_count(7)
    expect(page.locator("section", has_text="Challenged by").last).to_contain_text(
        "Challenged byed"
    )
    expect(page.get_by_text("Fact-check · <img")).to_be_visible()
    page.get_by_label("Include thread 4").uncheck()
    page.get_by_label("Note").fill(MARKUP)
    click_button(page, "False")
    expect(page.get_by_role("status")).to_contain_text("Enter your name")
    page.keyboard.type("Ann")
    click_button(page, "False")
    expect(page.get_by_text("False: 2")).to_be_visible()
    expect(page.get_by_text("1 to confirm")).to_be_visible()
    expect(page.get_by_role("listitem")).to_contain_text(["False by Ann"])
    assert is_markup_escaped(page)
    assert not page.get_by_role("link", name="Read it").count()

    page.get_by_role("link", name="Alerts").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Write-up").click()
    download.value.save_as(tmp_path / "page.html")
    requested_urls = []
    page.on("request", lambda request: requested_urls.append(request.url))
    page.goto((tmp_path / "page.html").as_uri())
    expect(page.get_by_text(f"False, by Ann: {MARKUP}")).to_be_visible()
    expect(page.get_by_role("heading")).to_contain_text(
        ["Timeline", "Claims", "Main spreaders", "terms"]
    )
    expect(page.get_by_text("@ann_news, originator")).to_be_visible()
    assert is_markup_escaped(page)
    assert page.locator("svg").count()
    assert all("/api/" in url for url in requested_urls[1:])


def test_a_thread_shows_its_conversation_and_each_verdict(console_page, page):
    console_page.send_events(*POSTS)
    console_page.open_view("thread", thread=TWEET_ID)
    expect(page.locator("article .who")).to_have_text(["@ann_news", "@<i>bo</i>", "gil", "hal"])
    original_link = page.get_by_role("link", name="Original").first
    expect(original_link).to_have_attribute("href", f"https://x.com/ann_news/status/{TWEET_ID}")
    for verdict_count, button_name in enumerate(["Unverified", "Proved true", "Withdraw"], 1):
        click_button(page, button_name)
        expect(page.get_by_role("listitem")).to_have_count(verdict_count)
    expect(page.get_by_role("listitem")).to_contain_text(["Withdrawn", "Proved true", "Unverified"])
    assert is_markup_escaped(page)
    assert console_page.api.get("/pulse").json()["status"]["verdicts"] == 0


def test_reviewed_alerts_leave_the_default_list_and_are_counted(console_page, page):
    console_page.send_events(*POSTS, *map(make_verdict, (TWEET_ID, "3", "6")))
    console_page.open_view("incident")
    click_button(page.locator("article", has_text="ann_news"), "Confirm")
    click_button(page.locator("article", has_text=UNRELATED_NEWS), "Dismiss")
    expect(page.get_by_text("1 confirmed, 1 dismissed")).to_be_visible()
    assert len(console_page.get_user_names()) == 3
    click_button(page, "Update list")
    expect(page.locator("article.alert")).to_have_count(1)
    page.get_by_label("Status").select_option("dismissed")
    expect(page.get_by_text("The alert was dismissed by Ann")).to_be_visible()


def test_search_finds_phrases_handles_urls_and_ids(console_page, page):
    bluesky_post = make_post(
        "at://did:plc:abc/app.bsky.feed.post/3k",
        "did:plc:abc",
        text="ferry",
        screen_name="a.example.org",
    )
    console_page.send_events(*POSTS, bluesky_post)
    console_page.open_view("ranking")
    for query, section, expected_text in [
        ("“gas leak”", "Posts", "Gas Leak, they say"),
        ("@ANN_news:", "Users", "@ann_news"),
        ("https://x.com/ann_news?s=20", "Users", "@ann_news"),
        ("bsky.app/profile/a.example.org", "Users", "@a.example.org"),
        (f"https://x.com/ann_news/status/{TWEET_ID}?s=20", "Posts", HOAX),
        ("https://bsky.app/profile/a.example.org/post/3k", "Posts", "ferry"),
        ("6", "Posts", UNRELATED_NEWS),
        ("market fish", "Claims", UNRELATED_NEWS),
    ]:
        page.get_by_role("searchbox").fill(query)
        page.keyboard.press("Enter")
        expect(page.get_by_role("heading", level=1)).to_contain_text(query)
        expect(
            page.locator("section", has=page.get_by_role("heading", name=section))
        ).to_contain_text(expected_text)
    console_page.send_events(make_delete("7"))
    assert (
        console_page.api.get("/order", params={"list": "found-posts", "q": "gas leak"}).json()[
            "keys"
        ]
        == []
    )


def test_pending_decisions_outlast_a_console_restart_and_are_applied_by_the_next_worker(
    deployment, page, intensity_model_directory, tmp_path
):
    deployment.model_dir = intensity_model_directory
    worker = deployment.start_worker()
    console_process = deployment.start_process("console", "--port", port := reserve_port())
    deployment.send_events([*POSTS, make_verdict(TWEET_ID), make_verdict("6")])
    deployment.wait_until_drained()
    worker.terminate()
    assert worker.wait(timeout=30) == 0
    wait_until(lambda: is_listening(port))
    page.goto(f"http://127.0.0.1:{port}/#/user?incident=flood&user=ann")
    page.get_by_label("Your name").fill("Bo")
    for button_name in "False", "Confirm", "Trust":
        click_button(page, button_name)
        expect(page.get_by_role("status")).to_contain_text(
            re.compile(f"Sent: .*{button_name}", re.I)
        )
    console_process.kill()
    console_process.wait()
    expect(page.get_by_text("Not updating")).to_be_visible()
    deployment.start_process("console", "--port", port)
    expect(page.get_by_text("3 waiting for a worker", exact=True)).to_be_visible(timeout=60_000)
    page.reload()
    expect(page.get_by_text("False: waiting to be applied").first).to_be_visible()
    expect(page.get_by_text("confirmed: waiting to be applied")).to_be_visible()
    expect(page.get_by_text("trusted: waiting to be applied").first).to_be_visible()
    ruling = {"incident": "flood", "ruling": "non-rumour", "threads": {TWEET_ID: 1}, "by": "Cy"}
    assert page.request.post(f"http://127.0.0.1:{port}/api/rulings", data=ruling).status == 409

    assert (
        "no alert to review"
        in deployment.run_cli("review", "flood", "bo", "confirmed", status=1).stderr
    )
    deployment.run_cli(
        "review", "flood", "fay", "dismissed", "--by", "Cy", "--note", "a market notice"
    )
    deployment.start_worker()
    expect(page.get_by_text("alert confirmed")).to_be_visible(timeout=60_000)
    expect(page.get_by_text("waiting to be applied")).to_have_count(0)
    expect(page.get_by_title("Trusted by Bo").first).to_be_visible()
    deployment.wait_until_drained()
    reviews = {
        alert.user_id: alert.reasons[0]
        for alert in deployment.read_alerts().values()
        if alert.review
    }
    assert reviews == {
        "ann": "The alert was confirmed by Bo.",
        "fay": "The alert was dismissed by Cy: a market notice",
    }
    deployment.run_cli("report", "flood", "-o", tmp_path / "page.html")
    assert "confirmed 1 and dismissed 1" in (tmp_path / "page.html").read_text()


def test_the_next_run_replays_the_decisions_of_an_in_process_run(
    page, intensity_model_directory, tmp_path
):
    source_path = write_events(tmp_path / "events", [*POSTS, make_verdict("6")])
    with run_console(
        tmp_path, intensity_model_directory, source_path, "--speed", "max"
    ) as console_process:
        page.goto(console_process.url)
        expect(page.get_by_text("The replay has ended")).to_be_visible()
        page.get_by_label("Your name").fill("Ann")
        click_button(page, "Dismiss")
        expect(page.get_by_text("alert dismissed")).to_be_visible()
        page.goto(f"{console_process.url}/#/thread?incident=flood&thread=3")
        page.get_by_role("group", name="Verdict").get_by_label("Note").fill("the port says so")
        click_button(page, "False")
        expect(page.get_by_role("listitem")).to_have_count(1)
    rerun_arguments = (
        "run",
        source_path,
        "--model",
        intensity_model_directory,
        "--desk",
        tmp_path / "desk.jsonl",
    )
    completed = run_cli(*rerun_arguments, "--report", tmp_path / "page.html")
    assert "picked up" in completed.stderr
    assert "2 alerts raised, 1 cleared" in completed.stdout
    page.goto((tmp_path / "page.html").as_uri())
    expect(page.get_by_text("False, by Ann: the port says so")).to_be_visible()


def test_after_a_restart_a_verdict_shows_before_the_replay_has_reached_it(
    page, intensity_model_directory, tmp_path
):
    with run_console(tmp_path, intensity_model_directory, "-", "--no-refresh") as first_process:
        console_page = ConsolePage(first_process, page, "flood")
        with console_page.api:
            console_page.send_events(*POSTS, make_post("9", "ivy", minute=70), make_verdict("6"))
            ruling = {"incident": "flood", "ruling": "false", "threads": {TWEET_ID: 0}, "by": "Bo"}
            console_page.api.post("/rulings", json=ruling).raise_for_status()
            console_page.open_view("incident")
            expect(page.locator("article.alert")).to_have_count(2)
    port = first_process.url.rpartition(":")[2]
    with run_console(
        tmp_path, intensity_model_directory, "-", "--no-refresh", port=port
    ) as process:
        console_page = ConsolePage(process, page, "flood")
        with console_page.api:
            console_page.send_events(*POSTS)
            expect(page.get_by_text("No alert matches")).to_be_visible()
            expect(page.get_by_role("alert")).to_be_hidden()
            console_page.open_view("claim", claim=TWEET_ID)
            expect(page.get_by_text("False: 1")).to_be_visible()
            expect(page.get_by_text("1 waiting to be applied", exact=True)).to_be_visible()
            assert console_page.api.post("/rulings", json=ruling).status_code == 409


def test_the_overview_shows_the_gain_of_each_refresh(page, tmp_path):
    source_path = write_events(tmp_path / "events", make_unseen_vocabulary_events(200))
    with run_console(tmp_path, "starter", source_path, "--speed", "max") as console_process:
        wait_until(lambda: "stays up" in console_process.log.read_text())
        page.goto(console_process.url)
        expect(page.get_by_role("row").filter(has_text="in use")).to_contain_text("new verdicts")


def test_a_verdict_from_a_deleted_day_can_be_withdrawn(page, tmp_path):
    day_minutes = 24 * 60
    later_posts = [
        make_post(post_id, post_id, minute=3 * day_minutes, text=HOAX) for post_id in ("bo", "cy")
    ]
    events = [make_post("1", "ann", text=HOAX), make_verdict("1", veracity="false"), *later_posts]
    events[2:2] = [
        make_post(post_id, "di", minute=day_minutes, text=UNRELATED_NEWS) for post_id in "23"
    ]
    options = "--roll", "1d", "--retention", "1d", "--speed", "max"
    source_path = write_events(tmp_path / "events", events)
    with run_console(tmp_path, "starter", source_path, *options) as console_process:
        wait_until(lambda: "The replay has ended" in console_process.log.read_text())
        console_page = ConsolePage(console_process, page, "flood@2021-03-04")
        with console_page.api:
            assert "flood@2021-03-01" not in console_page.api.get("/incidents").text
            console_page.open_view("claim", claim="bo")
            click_button(page, "Withdraw this verdict")
            expect(page.get_by_text("None matches.")).to_be_visible()
