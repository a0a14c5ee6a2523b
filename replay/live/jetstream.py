"""A Jetstream client that reconnects and resumes after a lost connection."""

import logging
import time
from collections.abc import Generator, Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from websockets.exceptions import InvalidStatus, InvalidURI, WebSocketException
from websockets.sync.client import connect

from spreadwatch.core.errors import SpreadwatchError
from spreadwatch.core.events import Event
from spreadwatch.core.retry import compute_backoff, parse_retry_after
from spreadwatch.replay.live.state import JetstreamCursor
from spreadwatch.replay.options import ParsedItem, ReadOptions, validate_event
from spreadwatch.replay.readers.bluesky import POST_COLLECTION, REPOST_COLLECTION
from spreadwatch.replay.readers.documents import BROKEN_RECORD_ERRORS
from spreadwatch.replay.readers.jetstream import EPOCH, MICROSECOND, JetstreamReader, decode_message

_PATH, _LEGACY_PATH = "/xrpc/network.bsky.jetstream.subscribeEvents", "/subscribe"
_RECEIVE_TIMEOUT_SECONDS, _MAX_BACKOFF_SECONDS, _MAX_RETRY_AFTER_SECONDS = 60, 30, 600
_CLOSE_TIMEOUT_SECONDS = 1
_RESUME_OVERLAP_US, _GAP_THRESHOLD_US = 10**6, 60 * 10**6
_MAX_FRAME_BYTES = 16 << 20
log = logging.getLogger(__name__)


class JetstreamClient:
    """An iterable of each message's parsed item, followed by its cursor. A few may repeat.

    It resumes by `seq`, which is exact but valid for only one server, and otherwise by time.
    """

    def __init__(
        self, url: str, cursor: JetstreamCursor | None, feed: str, options: ReadOptions
    ) -> None:
        try:
            url_parts = urlsplit(url)
        except ValueError as error:
            raise SpreadwatchError(f"the feed's address is not valid: {error}") from None
        self._url = url_parts._replace(path=url_parts.path if url_parts.path.strip("/") else _PATH)
        self.server = url_parts.netloc.rpartition("@")[2]
        self._is_legacy = url_parts.path.rstrip("/").endswith(_LEGACY_PATH)
        self._cursor, self._feed, self._options = cursor, feed, options
        self._should_resume_by_time = self._is_legacy or not (
            cursor and cursor.server == self.server and cursor.seq
        )
        self._has_reported_gap = self._is_closed = False
        self._reader = JetstreamReader(cursor and EPOCH + cursor.time_us * MICROSECOND)

    def close(self) -> None:
        self._is_closed = True

    def __iter__(self) -> Iterator[ParsedItem | JetstreamCursor]:
        failure_count, has_connected = 0, self._cursor is not None
        while not self._is_closed:
            retry_after_seconds, previous_cursor = 0.0, self._cursor
            try:
                with connect(
                    self._build_url(),
                    max_size=_MAX_FRAME_BYTES,
                    close_timeout=_CLOSE_TIMEOUT_SECONDS,
                ) as socket:
                    has_connected = True
                    frames = iter(lambda: socket.recv(_RECEIVE_TIMEOUT_SECONDS, False), None)
                    cause = yield from self._read_frames(frames)
            except InvalidStatus as error:
                cause, retry_after_seconds = (
                    self._handle_http_error(error),
                    parse_retry_after(error.response.headers),
                )
            except (InvalidURI, ValueError) as error:
                raise SpreadwatchError(
                    f"the feed's address is not valid: {type(error).__name__}"
                ) from None
            except (OSError, WebSocketException) as error:
                cause = str(error) or "it went silent"
                if not has_connected:
                    raise SpreadwatchError(f"cannot follow {self.server}: {cause}") from None
            failure_count = 0 if self._cursor != previous_cursor else failure_count + 1
            # Log only when the failure count is 0 or a power of two.
            if cause and not self._is_closed and failure_count & (failure_count - 1) == 0:
                log.warning("lost %s (%s); reconnecting", self.server, cause)
            time.sleep(
                max(
                    compute_backoff(failure_count, _MAX_BACKOFF_SECONDS),
                    min(retry_after_seconds, _MAX_RETRY_AFTER_SECONDS),
                )
            )

    def _build_url(self) -> str:
        """Return the subscription URL, with the collection filter and the cursor to resume from."""
        query = parse_qsl(self._url.query)
        collections_parameter = "wantedCollections" if self._is_legacy else "collections"
        if collections_parameter not in dict(query):
            query += (
                (collections_parameter, POST_COLLECTION),
                (collections_parameter, REPOST_COLLECTION),
            )
        if cursor := self._cursor:
            cursor_value = (
                cursor.time_us - _RESUME_OVERLAP_US if self._should_resume_by_time else cursor.seq
            )
            query = [
                *(pair for pair in query if pair[0] != "cursor"),
                ("cursor", str(cursor_value)),
            ]
        return self._url._replace(query=urlencode(query)).geturl()

    def _handle_http_error(self, error: InvalidStatus) -> str:
        """Return the cause of a retriable handshake `error`, or else raise `SpreadwatchError`.

        If the cursor is too old, switch to resuming by time, report the gap, and return "".
        """
        status, body = error.response.status_code, bytes(error.response.body or b"")
        error_name = ""
        with suppress(ValueError):
            error_name = decode_message(body).error
        if error_name == "CursorTooOld" and self._cursor and not self._should_resume_by_time:
            self._should_resume_by_time = True  # the server then starts at its oldest event
            self._report_gap()
            return ""
        if status < 500 and status not in (408, 429):
            body_text = body.decode(errors="replace").strip()[:200]
            raise SpreadwatchError(
                f"{self.server} refused the feed with HTTP {status}: {body_text}"
            )
        return f"HTTP {status}"

    def _read_frames(
        self, frames: Iterator[Any]
    ) -> Generator[ParsedItem | JetstreamCursor, None, str]:
        """Yield the item and cursor of each of `frames`, and return the reason to reconnect."""
        resume_cursor = self._cursor
        for frame in frames:
            try:
                message = decode_message(frame)
                if message.error:
                    return f"it sent the error {message.error}: {message.message}"[:300]
                if (
                    message.name == "FutureCursor"
                    and self._cursor
                    and not self._should_resume_by_time
                ):
                    # Resuming by `seq` would skip the events before the server's latest one.
                    self._should_resume_by_time = True
                    return "FutureCursor: it has another archive, so the feed resumes by time"
                if message.name == "FutureCursor":
                    log.warning("FutureCursor: %s starts the feed at its latest event", self.server)
                if message.name == "OutdatedCursor":
                    self._report_gap()
                if not (message_time := message.witnessed_at or message.event_time):
                    continue
                cursor = JetstreamCursor(
                    self.server, message.seq, (message_time - EPOCH) // MICROSECOND
                )
                # The legacy stream silently skips the events that it no longer retains.
                if (
                    resume_cursor
                    and self._is_legacy
                    and cursor.time_us > resume_cursor.time_us + _GAP_THRESHOLD_US
                ):
                    self._report_gap()
                resume_cursor = None
                item = self._reader.read_message(message, self._feed)
                yield validate_event(item) if isinstance(item, Event) else item
            except BROKEN_RECORD_ERRORS as error:
                self._options.report_broken_record(f"a message from {self.server}", error)
                continue
            self._cursor, self._has_reported_gap = cursor, False
            self._should_resume_by_time = self._is_legacy or cursor.seq is None
            yield cursor
        return "it closed the connection"

    def _report_gap(self) -> None:
        """Log that events are missing, unless that was already logged for the current cursor."""
        if not self._has_reported_gap:
            since = (
                f" since {EPOCH + self._cursor.time_us * MICROSECOND:%Y-%m-%d %H:%M:%S} UTC"
                if self._cursor
                else ""
            )
            log.warning(
                "the cursor is too old: %s no longer has every event%s. The feed goes on from its"
                " oldest, and lacks the posts and deletions in between",
                *(self.server, since),
            )
        self._has_reported_gap = True
