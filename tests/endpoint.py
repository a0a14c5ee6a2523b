"""A local webhook receiver with configurable responses."""

import html
import json
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook

TOKEN, SECRET = "T0K3N-of-the-hook", "whsec_c2VjcmV0LXNlY3JldC1zZWNyZXQ="


class FakeWebhookServer(ThreadingHTTPServer):
    """An HTTP server that records each request, and responds with `choose_status(body)`.

    That returns a status code, "drop" to close the connection with no response, or "hang" to do so
    after one second. `accepted_requests` has the (body, headers) of each request that got 200.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/{TOKEN}"
        self.accepted_requests, self.request_times, self.choose_status = [], [], lambda body: 200
        self.request_ids = []  # of every attempt

    def get_bodies(self):
        """Verify the signature of each accepted request, and return their parsed bodies."""
        return [Webhook(SECRET).verify(*request) for request in list(self.accepted_requests)]

    def get_alerts(self):
        return [alert for body in self.get_bodies() for alert in body["alerts"]]

    def get_claim_updates(self):
        return [update for body in self.get_bodies() for update in body.get("claim_updates", [])]

    def get_slack_texts(self):
        """Return the unescaped plain text of each accepted Slack message."""
        bodies = [body for body, _ in list(self.accepted_requests)]
        return [html.unescape(join_slack_text(body, "plain_text")) for body in bodies]


def join_slack_text(body, text_type):
    """Return the text objects of `text_type` in the Slack message `body`, one on each line."""
    return "\n".join(
        text_object["text"]
        for block in json.loads(body)["blocks"]
        if block["type"] != "divider"
        for text_object in block.get("elements") or [block["text"]]
        if text_object["type"] == text_type
    )


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.request_times.append(time.monotonic())
        self.server.request_ids.append(self.headers["webhook-id"])
        status = self.server.choose_status(body)
        if status == 200:
            self.server.accepted_requests.append((body, dict(self.headers)))
        if status in ("hang", "drop"):
            time.sleep(status == "hang")
            return
        self.send_response(status)
        self.send_header("Retry-After", str(int(status == 429)))
        self.end_headers()
        self.wfile.write(f"the reason for {self.path}".encode())

    def log_message(self, *_):
        pass
