"""Fake Jetstream and Bluesky API servers on loopback, which follow the documented protocols."""

import bisect
import json
import random
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socket import SHUT_RDWR
from urllib.parse import parse_qs, urlsplit

from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from tests.replay.formats import make_bluesky_post_view, make_jetstream_commit

V2_SUBSCRIBE_METHOD = "network.bsky.jetstream.subscribeEvents"
_MIN_TIMESTAMP_CURSOR = 10**15  # in microseconds; a smaller cursor is a sequence number
_MAX_QUERY_VALUE_COUNT = 25
_POLL_INTERVAL_SECONDS = 0.01
_SHUTDOWN_POLL_SECONDS = 0.02


class FakeJetstream:
    """A WebSocket server that streams its `changes` in the legacy or the v2 Jetstream protocol.

    `drop_probability` is the probability that a connection is closed after a message. Changes
    before `first_retained_index` have expired. `connection_cursors` has the cursor that each
    connection requested.
    """

    def __init__(self, drop_probability=0.0):
        self.change_times_us, self.changes, self.first_retained_index, self.connection_cursors = (
            [],
            [],
            0,
            [],
        )
        self._drop_probability, self._random = drop_probability, random.Random(0)
        self._server = serve(
            self._stream_changes,
            "127.0.0.1",
            0,
            process_request=self._validate_request,
            compression=None,
        )
        self.url = f"ws://127.0.0.1:{self._server.socket.getsockname()[1]}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._stopped = True
        self._server.shutdown()

    def create_post(self, post, posts_by_id):
        """Append a commit that creates `post`. `posts_by_id` has the posts that it refers to."""
        self.add_change(
            post.user_id, post.created_at, "commit", make_jetstream_commit(post, posts_by_id)
        )

    def delete_post(self, post, event_time):
        """Append a commit that deletes `post` at `event_time`."""
        self.add_change(
            post.user_id, event_time, "commit", make_jetstream_commit(post, {}, "delete")
        )

    def resync_account(self, did, event_time, history, posts_by_id):
        """Append a #sync for `did`, and then the posts of `history` as if they were new.

        Only the v2 protocol sends these.
        """
        self.add_change(did, event_time, "sync", {"did": did})
        for post in history:
            self.add_change(did, event_time, "resync", make_jetstream_commit(post, posts_by_id))

    def add_change(self, did, event_time, kind, content):
        """Append a change of `kind`, such as "commit" or "account", to the stream."""
        self.changes.append((did, event_time, kind, content))
        self.change_times_us.append(round(event_time.timestamp() * 1e6))

    def _validate_request(self, connection, request):
        """Return an HTTP error for an invalid `request`, or None to accept the connection."""
        path, query = urlsplit(request.path).path, parse_qs(urlsplit(request.path).query)
        if path not in ("/subscribe", f"/xrpc/{V2_SUBSCRIBE_METHOD}"):
            return connection.respond(404, "no such method")
        if path != "/subscribe" and "wantedCollections" in query:
            return connection.respond(400, json.dumps({"error": "InvalidRequest"}))
        if (
            path != "/subscribe"
            and int(query.get("cursor", [_MIN_TIMESTAMP_CURSOR])[0]) <= self.first_retained_index
        ):
            return connection.respond(400, json.dumps({"error": "CursorTooOld"}))

    def _stream_changes(self, socket):
        """Send the changes from the requested cursor on, until the connection or server closes."""
        url = urlsplit(socket.request.path)
        is_legacy, cursor = (
            url.path == "/subscribe",
            int(parse_qs(url.query).get("cursor", [0])[0]),
        )
        change_index = (
            bisect.bisect_left(self.change_times_us, cursor)
            if cursor >= _MIN_TIMESTAMP_CURSOR
            else cursor - 1
        )
        change_index = change_index if cursor else len(self.changes)
        self.connection_cursors.append(cursor)
        with suppress(ConnectionClosed):
            if change_index < self.first_retained_index and not is_legacy:
                info = {"$type": f"{V2_SUBSCRIBE_METHOD}#info", "name": "OutdatedCursor"}
                socket.send(json.dumps({"$type": "message", "payload": info}))
            if change_index > len(self.changes):
                info = {"$type": f"{V2_SUBSCRIBE_METHOD}#info", "name": "FutureCursor"}
                socket.send(json.dumps({"$type": "message", "payload": info}))
                change_index = len(self.changes)
            change_index = max(change_index, self.first_retained_index)
            while not hasattr(self, "_stopped") and socket.close_code is None:
                if change_index >= len(self.change_times_us):
                    time.sleep(_POLL_INTERVAL_SECONDS)
                    continue
                if not (is_legacy and self.changes[change_index][2].endswith("sync")):
                    socket.send(json.dumps(self._build_message(change_index, is_legacy)))
                change_index += 1
                if (sample := self._random.random()) < self._drop_probability:
                    if sample < self._drop_probability / 2 or is_legacy:
                        socket.socket.shutdown(SHUT_RDWR)
                    else:
                        self._send_error(socket)
                    return

    def _send_error(self, socket):
        error = {"$type": "error", "error": "ConsumerTooSlow", "message": "far behind"}
        socket.send(json.dumps(error))

    def _build_message(self, change_index, is_legacy):
        """Return the message for the change at `change_index`, in the legacy or the v2 format."""
        did, event_time, kind, content = self.changes[change_index]
        if is_legacy:
            return {
                "did": did,
                "time_us": self.change_times_us[change_index],
                "kind": kind,
                kind: content,
            }
        kind = "commit" if kind == "resync" else kind
        metadata = {"$type": f"{V2_SUBSCRIBE_METHOD}#{kind}", "seq": change_index + 1, "did": did}
        metadata |= dict.fromkeys(["time", "witnessedAt"], event_time.isoformat())
        return {
            "$type": "message",
            "payload": metadata | (content if kind == "commit" else {kind: content}),
        }


class FakeBlueskyApi(ThreadingHTTPServer):
    """A fake Bluesky API that serves `posts`, which is keyed by post id.

    Each (status, headers) pair in `error_responses` is the response to one request.
    `request_queries` has the parsed query string of every request.
    """

    def __init__(self, posts):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.posts, self.request_queries, self.error_responses = posts, [], []
        self.private_dids, self.invalid_keys = set(), set()
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(
            target=self.serve_forever, args=[_SHUTDOWN_POLL_SECONDS], daemon=True
        ).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        api, query = self.server, parse_qs(urlsplit(self.path).query)
        api.request_queries.append(query)
        keys = [uri.split("/")[-1] for uri in query.get("uris", ())]
        status, headers = api.error_responses.pop(0) if api.error_responses else (200, {})
        is_invalid = any(" " in key or key in api.invalid_keys for key in keys)
        self.send_response(
            400 if is_invalid or sum(map(len, query.values())) > _MAX_QUERY_VALUE_COUNT else status
        )
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        actors = query.get("actors", ())
        response = {
            "posts": [
                make_bluesky_post_view(api.posts[key], api.posts)
                for key in keys
                if key in api.posts
            ],
            "profiles": [
                {"did": did, "handle": f"{did[8:]}.example", "followersCount": 7} for did in actors
            ],
        }
        for actor in (*response["profiles"], *(post["author"] for post in response["posts"])):
            if actor["did"] in api.private_dids:
                actor["labels"] = [{"src": actor["did"], "val": "!no-unauthenticated"}]
        self.wfile.write(json.dumps(response).encode())

    def log_message(self, *_):
        pass
