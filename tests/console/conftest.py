"""A shared browser, and a shared console that reads standard input, with one incident per test."""

import shutil
import subprocess
from contextlib import contextmanager
from urllib.parse import urlencode

import httpx
import pytest
from msgspec.structs import replace
from playwright.sync_api import expect, sync_playwright

from spreadwatch.core.events import encode_json
from tests.deployment import CLI_COMMAND, Process
from tests.events import make_intensity_model
from tests.services import is_listening, reserve_port, wait_until

EXPECT_TIMEOUT_MS = 20_000
CONSOLE_TIMEOUT_SECONDS = 120

expect.set_options(timeout=EXPECT_TIMEOUT_MS)


@pytest.fixture(scope="session")
def intensity_model_directory(tmp_path_factory):
    """Return a directory that contains the saved intensity model."""
    make_intensity_model().save(directory := tmp_path_factory.mktemp("intensity-model"))
    return directory


@contextmanager
def run_console(directory, model, source="-", *options, port=None, **env):
    """Start `run --console` on `source` with no services, and yield its `Process` once it listens.

    The process has the console's address in `url`, and is killed on exit. Its log and its decision
    log are in `directory`. `options` are extra CLI arguments, and `env` extra environment
    variables.
    """
    port = int(port or reserve_port())
    command = [*CLI_COMMAND, "run", source, "--console", "--port", port, "--model", model, *options]
    env |= {"SPREADWATCH_HEALTH_PORT": str(port), "SPREADWATCH_DESK": str(directory / "desk.jsonl")}
    log_path = directory / f"{port}.log"
    with Process(list(map(str, command)), env, log_path, stdin=subprocess.PIPE) as process:
        try:
            wait_until(
                lambda: "The console is at" in log_path.read_text() and is_listening(port),
                timeout_seconds=CONSOLE_TIMEOUT_SECONDS,
            )
            process.url = f"http://127.0.0.1:{port}"
            yield process
        finally:
            process.kill()


@pytest.fixture(scope="package")
def console_process(tmp_path_factory, intensity_model_directory):
    """Yield the shared console `Process`, which reads events from standard input."""
    with run_console(
        tmp_path_factory.mktemp("console"), intensity_model_directory, "-", "--no-refresh"
    ) as process:
        yield process


@pytest.fixture(scope="package")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@contextmanager
def open_page(browser):
    """Yield a page in a new browser context. Fail if it raises an uncaught JavaScript error."""
    context = browser.new_context(viewport={"width": 1300, "height": 900}, ignore_https_errors=True)
    page, errors = context.new_page(), []
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    context.close()
    assert errors == []


@pytest.fixture
def page(browser):
    with open_page(browser) as page:
        yield page


class ConsolePage:
    """A page object for one `incident` of a console. `api` is an HTTP client for its JSON API."""

    def __init__(self, console_process, page, incident):
        self.console_process, self.page, self.incident = console_process, page, incident
        self.api = httpx.Client(
            base_url=console_process.url + "/api",
            params={"incident": incident},
            trust_env=False,
            timeout=CONSOLE_TIMEOUT_SECONDS,
        )

    def send_events(self, *events):
        """Send `events` as part of this incident, and wait until they are scored.

        A duplicate of the first event is sent last, so a rise in the duplicate count marks the end.
        """

        def get_duplicate_count():
            return self.api.get("/pulse").json().get("status", {}).get("repeats", 0)

        initial_duplicate_count, incident_events = (
            get_duplicate_count(),
            [replace(event, incident=self.incident) for event in events],
        )
        self.console_process.stdin.write(
            b"".join(encode_json(event) + b"\n" for event in [*incident_events, incident_events[0]])
        )
        self.console_process.stdin.flush()
        wait_until(
            lambda: get_duplicate_count() > initial_duplicate_count,
            timeout_seconds=CONSOLE_TIMEOUT_SECONDS,
        )

    def open_view(self, view, reviewer_name="Ann", **query_parameters):
        """Navigate to `view`, enter `reviewer_name`, and wait for the main heading."""
        query = urlencode({"incident": self.incident, **query_parameters})
        self.page.goto(f"{self.console_process.url}/#/{view}?{query}")
        self.page.get_by_label("Your name").fill(reviewer_name)
        expect(self.page.get_by_role("heading", level=1)).to_be_visible()

    def force_poll(self):
        """Trigger a poll, which otherwise runs every two seconds, and wait for the rendering."""
        self.page.evaluate("""new Promise((resolve) => {
            addEventListener("polled", () => resolve(), { once: true });
            dispatchEvent(new Event("decided"));
        })""")

    def get_user_names(self):
        """Return the user names in the alert list or table on the page, in display order."""
        return self.page.locator("article.alert > :first-child .who, td .who").all_inner_texts()


@pytest.fixture
def console_page(console_process, page, prefix):
    """Yield a `ConsolePage` for a new incident of the shared console."""
    console_page = ConsolePage(console_process, page, f"fire/{prefix}")
    with console_page.api:
        yield console_page


@pytest.fixture
def other_console_page(console_page, browser):
    """Yield a `ConsolePage` for the incident of `console_page`, in another person's browser."""
    with open_page(browser) as page:
        other_page = ConsolePage(console_page.console_process, page, console_page.incident)
        with other_page.api:
            yield other_page
