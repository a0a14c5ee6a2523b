"""The console's JSON API, token authentication, and handling of a slow or unresponsive server."""

import io
import json
import re
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import httpx
import networkx
import pytest
from playwright.sync_api import expect

from spreadwatch.console.history_cache import HistoryCache
from spreadwatch.console.sessions import MAX_SESSION_COUNT, SESSION_LIFETIME_SECONDS, SessionStore
from spreadwatch.core.errors import SpreadwatchError
from tests.certificates import create_server_context
from tests.console.conftest import ConsolePage, open_page, run_console
from tests.console.test_desk import click_button
from tests.deployment import run_cli
from tests.events import build_reference_store, make_intensity_model, make_post, make_verdict
from tests.proxy import Proxy

TOKEN, PROXIED_TOKEN = "a-token-of-good-length", "un-jeton-très-différent"
USER_HEADER = "X-Forwarded-User"
EVENTS = [
    make_post("1", "ann", screen_name="ann_news"),
    make_post("2", "bo", thread="1", minute=1, text="oh", screen_name="<i>bo</i>"),
    make_post("3", "cy", minute=2, text="the school is shut"),
    make_post("4", "bo", thread="3", minute=3),
    make_verdict("1", minute=4),
]
DECISION_BODIES = {
    "/verdicts": {"thread_id": "3", "rumour": True},
    "/rulings": {"threads": {"3": 0}, "ruling": "false", "replace": True},
    "/reviews": {"user_id": "ann", "decision": "dismissed"},
    "/trust": {"user_id": "ann"},
}


@pytest.fixture(scope="module")
def token_console(tmp_path_factory, intensity_model_directory):
    """Yield a console `Process` that requires `TOKEN`."""
    with run_console(
        tmp_path_factory.mktemp("token"), intensity_model_directory, SPREADWATCH_CONSOLE_TOKEN=TOKEN
    ) as process:
        yield process


@pytest.fixture(scope="module")
def proxied_console(tmp_path_factory, intensity_model_directory):
    """Yield a console `Process` that requires `PROXIED_TOKEN`, and signs with `USER_HEADER`."""
    with run_console(
        tmp_path_factory.mktemp("proxied"),
        intensity_model_directory,
        SPREADWATCH_CONSOLE_TOKEN=PROXIED_TOKEN,
        SPREADWATCH_CONSOLE_USER_HEADER=USER_HEADER,
    ) as process:
        yield process


def sign_in(page, url, token=TOKEN):
    page.goto(url)
    page.get_by_label("Access token").fill(token)
    click_button(page, "Sign in")
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()


def test_the_api_paginates_exports_and_rejects_cross_origin_requests(console_page):
    console_page.send_events(*EVENTS)
    api = console_page.api
    first_page = api.get("/ranking", params={"limit": 2}).json()
    second_page = api.get("/ranking", params={"offset": 2}).json()
    assert [row["user_id"] for row in first_page["items"] + second_page["items"]] == [
        "ann",
        "bo",
        "cy",
    ]
    assert first_page["more"]
    assert not second_page["more"]
    assert [thread["id"] for thread in api.get("/threads").json()["items"]] == ["3"]
    matching_claims = api.get("/claims", params={"q": "SCHOOL", "to_check": True}).json()
    assert [row["wording"] for row in matching_claims["items"]] == ["the school is shut"]
    assert api.get("/claim", params={"thread": "2"}).json()["verdicts"] == {"rumour": 1}
    assert [
        api.get("/alerts", params={"role": role}).json()["total"]
        for role in ("originator", "amplifier")
    ] == [1, 0]
    assert api.get("/search", params={"q": "ANN"}).json()["items"][0]["user_id"] == "ann"
    assert api.get("/posts", params={"user": "bo"}).json()["items"][0]["thread"]["id"] == "3"
    assert api.get("/user", params={"user": "nobody"}).status_code == 404
    assert api.get("/incidents").json()["items"]
    graph = networkx.read_graphml(io.BytesIO(api.get("/export/graph.graphml").content))
    assert sorted(graph["bo"]) == ["ann", "cy"]
    assert graph.nodes["bo"]["screen_name"] == "<i>bo</i>"
    assert "originator" in api.get("/export/alerts.csv").text
    assert len(api.get("/export/ranking.csv").text.splitlines()) == 4
    openapi_response = api.get("/openapi.json")
    referenced_schemas = set(re.findall(r'#/components/schemas/([^"]+)', openapi_response.text))
    assert "UserDetail" in referenced_schemas
    assert referenced_schemas <= openapi_response.json()["components"]["schemas"].keys()

    body = {"incident": console_page.incident, "thread_id": "3", "rumour": True}
    for headers in {"Origin": "http://other.test"}, {"Origin": "null"}, {"Host": "other.test"}:
        assert api.post("/verdicts", json=body, headers=headers).status_code == 403
        assert api.get("/alerts", headers=headers).status_code == 403
    assert api.post("/verdicts", data=body).status_code == 415
    assert api.post("/verdicts", json=body | {"thread_id": "8"}).status_code == 404
    assert api.get("/incident").json()["status"]["verdicts"] == 1
    body_with_url = body | {"thread_id": "https://x.com/bo/status/4"}
    assert api.post("/verdicts", json=body_with_url).json()["thread_id"] == "3"


def test_an_invalid_decision_is_rejected_and_changes_nothing(console_page):
    console_page.send_events(*EVENTS)
    invalid_overrides = [
        {"note": "\ud800"},
        {"by": float("nan")},
        {"by": "x" * 600},
        {"incident": "\ud800"},
    ]
    cases = [
        (path, body | override)
        for path, body in DECISION_BODIES.items()
        for override in invalid_overrides
    ]
    cases += [
        ("/verdicts", DECISION_BODIES["/verdicts"] | override)
        for override in ({"rumour": None}, {"rumour": False, "veracity": "false"})
    ]
    for path, body in cases:
        content = json.dumps({"incident": console_page.incident} | body)
        response = console_page.api.post(
            path, content=content, headers={"Content-Type": "application/json"}
        )
        assert response.status_code == 422, (path, body)
    status = console_page.api.get("/pulse").json()["status"]
    assert (status["verdicts"], status["alerted"]) == (1, 1)


def test_an_unresponsive_server_is_reported_within_seconds_and_the_page_recovers(
    console_page, page
):
    console_page.send_events(*EVENTS)
    console_page.open_view("incident")
    expect(page.get_by_text("Live", exact=True)).to_be_visible()
    console_page.console_process.send_signal(signal.SIGSTOP)
    try:
        expect(page.get_by_role("alert")).to_contain_text("not answering", timeout=12_000)
    finally:
        console_page.console_process.send_signal(signal.SIGCONT)
    expect(page.get_by_role("alert")).to_be_hidden()


def test_two_consoles_keep_separate_sessions_even_behind_tls(
    page, token_console, proxied_console, tmp_path
):
    with Proxy(create_server_context(tmp_path)) as proxy:
        proxy.target_port, tls_url = token_console.port, f"https://{proxy.address}"
        assert httpx.get(f"{token_console.url}/api/incidents", trust_env=False).status_code == 401
        console_page = ConsolePage(token_console, page, "flood")
        with console_page.api:
            console_page.api.headers["Authorization"] = f"Bearer {TOKEN}"
            console_page.send_events(*EVENTS)
            assert not console_page.api.get("/session").json()["signed_in"]
            assert not console_page.api.cookies
        for url, token in (tls_url, TOKEN), (proxied_console.url, PROXIED_TOKEN):
            page.goto(url)
            for entered_token, expected_text in (
                (f"“{token}”", "wrong. It has quotation marks"),
                (token, "Sign out"),
            ):
                page.get_by_label("Access token").fill(entered_token)
                click_button(page, "Sign in")
                expect(page.get_by_text(expected_text)).to_be_visible()
        assert sorted(cookie["secure"] for cookie in page.context.cookies()) == [False, True]
        page.goto(tls_url)
        page.get_by_label("Your name").fill("Ann")
        click_button(page, "Confirm")
        expect(page.get_by_text("alert confirmed")).to_be_visible()
        click_button(page, "Sign out")
        expect(page.get_by_label("Access token")).to_be_visible()
        page.goto(proxied_console.url)
        expect(page.get_by_role("button", name="Sign out")).to_be_visible()
        assert TOKEN not in token_console.log.read_text()


def test_signing_out_invalidates_a_copied_cookie_but_no_other_session(token_console, page, browser):
    session_url = f"{token_console.url}/api/session"
    with open_page(browser) as other_page:
        sign_in(page, token_console.url)
        other_page.request.post(session_url, data={}, headers={"Authorization": f"Bearer {TOKEN}"})
        copied_cookies = {cookie["name"]: cookie["value"] for cookie in page.context.cookies()}
        with httpx.Client(cookies=copied_cookies, trust_env=False) as client:
            assert client.get(session_url).status_code == 200
            assert client.post(session_url, json={}).status_code == 401  # it cannot be renewed
            click_button(page, "Sign out")
            expect(page.get_by_label("Access token")).to_be_visible()
            response = client.get(session_url)
        assert response.status_code == 401
        assert "session has ended" in response.text
        assert other_page.request.get(session_url).json()["signed_in"]


def test_a_failed_sign_out_is_reported_until_the_session_ends(token_console, page):
    warning = page.get_by_text("You are still signed in")
    with Proxy() as proxy:
        proxy.target_port = token_console.port
        page.clock.install()
        sign_in(page, f"http://{proxy.address}")
        proxy.drop_connections()
        click_button(page, "Sign out")
        expect(warning).to_be_visible()
        proxy.accept_connections()
        page.clock.fast_forward("01:00")
        console_page = ConsolePage(token_console, page, "flood")
        with console_page.api:
            console_page.force_poll()
        expect(page.get_by_text("Disconnected")).to_be_hidden()
        expect(warning).to_be_visible()
        click_button(page, "Sign out")
        expect(page.get_by_label("Access token")).to_be_visible()
        expect(warning).to_be_hidden()


def test_a_session_expires_and_is_never_evicted():
    current_time = 0
    sessions = SessionStore(lambda: current_time)
    session_ids = [sessions.create_session() for _ in range(MAX_SESSION_COUNT)]
    current_time = SESSION_LIFETIME_SECONDS - 1
    with pytest.raises(SpreadwatchError, match="limit of 10,000 sessions"):
        sessions.create_session()
    assert all(session_id in sessions for session_id in session_ids)
    current_time = SESSION_LIFETIME_SECONDS
    assert session_ids[0] not in sessions
    assert sessions.create_session() in sessions


def test_the_user_header_signs_every_decision(proxied_console, page):
    console_page = ConsolePage(proxied_console, page, "flood")
    with console_page.api as api:
        api.headers["Authorization"] = f"Bearer {quote(PROXIED_TOKEN)}"
        console_page.send_events(*EVENTS)
        sign_in(page, proxied_console.url, PROXIED_TOKEN)
        name_field = page.get_by_label("Your name")
        expect(name_field).not_to_be_editable()
        click_button(page, "Confirm")
        expect(page.get_by_role("status")).to_contain_text(f"Not sent: the {USER_HEADER} header")

        page.set_extra_http_headers({USER_HEADER: "ann@desk.test"})
        console_page.force_poll()
        expect(name_field).to_have_value("ann@desk.test")
        click_button(page, "Confirm")
        expect(page.get_by_text("alert confirmed")).to_be_visible()
        (review,) = api.get("/user", params={"user": "ann"}).json()["case"]["reviews"]
        assert review["by"] == "ann@desk.test"

        for path, fields in DECISION_BODIES.items():
            body = fields | {"incident": "flood", "by": "Bo"}
            for names in [], [""], ["Bo", "Cy"]:
                response = api.post(
                    path, json=body, headers=[(USER_HEADER, name) for name in names]
                )
                assert response.status_code == 403
                assert USER_HEADER in response.json()["detail"]
            response = api.post(path, json=body, headers={USER_HEADER: "Zoë".encode()})
            assert '"by":"Zoë"' in response.text


def test_the_user_header_is_ignored_unless_configured(console_page):
    console_page.send_events(*EVENTS)
    console_page.api.headers[USER_HEADER] = "Cy"
    assert console_page.api.get("/session").json()["user"] is None
    for path, fields in DECISION_BODIES.items():
        body = fields | {"incident": console_page.incident, "by": "Bo"}
        assert '"by":"Bo"' in console_page.api.post(path, json=body).text


@pytest.mark.parametrize(
    ("command", "header_name", "cause"),
    [("console", "X-User: ann", "an HTTP header name"), ("run --console", "Cookie", "credentials")],
)
def test_an_invalid_user_header_name_fails_at_start(command, header_name, cause, tmp_path):
    env = {"SPREADWATCH_CONSOLE_USER_HEADER": header_name}
    assert cause in run_cli(*command.split(), "--port", 0, status=1, env=env, cwd=tmp_path).stderr
    assert list(tmp_path.iterdir()) == []


def test_loading_one_incident_does_not_block_another():
    model = make_intensity_model()
    store = build_reference_store(
        [make_post("1", "a", incident="slow"), make_post("1", "a", incident="quick")], model
    )
    history_cache, read_entries, read_started, read_allowed = (
        HistoryCache(store, lambda _: model),
        store.read_entries,
        threading.Event(),
        threading.Event(),
    )

    def read_entries_blocking(incident, *cursor):
        """Return the log entries of `incident`. For "slow", first wait for `read_allowed`."""
        if incident == "slow":
            read_started.set()
            read_allowed.wait()
        return read_entries(incident, *cursor)

    def count_posts(incident):
        with history_cache.acquire_entry(incident) as entry:
            return sum(entry.queries.get_activity().posts)

    store.read_entries = read_entries_blocking
    with ThreadPoolExecutor(2) as executor:
        try:
            slow_future = executor.submit(count_posts, "slow")
            assert read_started.wait(timeout=60)
            assert executor.submit(count_posts, "quick").result(timeout=60) == 1
        finally:
            read_allowed.set()
        assert slow_future.result() == 1


def test_top_alerts_are_shown_while_an_incident_is_loading(console_page, page):
    console_page.send_events(*EVENTS)
    pending_routes = []
    page.route("**/api/incident?*", lambda route: pending_routes.append(route))
    page.goto(f"{console_page.console_process.url}/#/incident?incident={console_page.incident}")
    expect(page.locator("section", has_text="Opening")).to_contain_text("@ann_news")
    pending_routes[0].continue_()
    expect(page.get_by_role("heading", name="By priority")).to_be_visible()
