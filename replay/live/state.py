"""A live feed's state in SQLite: on disk, so that it uses no memory and survives a crash.

Posts, threads and users are keyed by `compute_row_key`. A `day` is the suffix after the feed's name
in an incident's name, and is empty unless the feed is divided into days.
"""

import hashlib
import sqlite3
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakSet

import msgspec

from spreadwatch.core.days import get_feed_name
from spreadwatch.core.errors import SpreadwatchError
from spreadwatch.core.events import Delete, Erase, Event, FactCheck, Post, encode_json
from spreadwatch.engine.event_kinds.decoding import decode_event
from spreadwatch.replay.spool import MAX_BATCH_SIZE
from spreadwatch.replay.timeline import EncodedBatch

_FORMAT_VERSION = 1
_BUSY_TIMEOUT_SECONDS = 2
_MAX_JOURNAL_NUMBER = 2**62
# The row classes below map to these columns by position, after `key`.
_SCHEMA = f"""
PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON;
PRAGMA cache_size = -8000; PRAGMA journal_size_limit = 0;
CREATE TABLE IF NOT EXISTS posts (key INTEGER PRIMARY KEY, thread, day, opens, deleted, version_of);
CREATE TABLE IF NOT EXISTS threads (key INTEGER PRIMARY KEY, day, asked);
CREATE TABLE IF NOT EXISTS authors (key INTEGER PRIMARY KEY, day);
CREATE TABLE IF NOT EXISTS profiles (key INTEGER PRIMARY KEY, handle, followers, fetched);
CREATE TABLE IF NOT EXISTS journal (
    number INTEGER PRIMARY KEY AUTOINCREMENT, incident, day, post, user, record);
CREATE INDEX IF NOT EXISTS journal_posts ON journal (post);
CREATE TABLE IF NOT EXISTS erased (user, digest, PRIMARY KEY (user, digest)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS place (only INTEGER PRIMARY KEY, value);
PRAGMA user_version = {_FORMAT_VERSION};
"""


class KnownPost(NamedTuple):
    """A row of `posts`: a post that has been routed."""

    thread_id: str
    day: str
    is_root: bool
    is_deleted: bool = False
    canonical_id: str | None = None  # set if this post is another version of that one


class KnownThread(NamedTuple):
    """A row of `threads`: a thread that is being followed."""

    day: str
    is_root_requested: bool = False  # whether the API has answered a request for the root post


class KnownAuthor(NamedTuple):
    """A row of `authors`: a user with a routed post."""

    day: str  # the latest day in which the author posted


class Profile(NamedTuple):
    """A row of `profiles`: a user's cached profile."""

    handle: str | None
    followers: int | None
    fetch_time: float  # by the feed's clock


class JetstreamCursor(NamedTuple):
    """The position of the last Jetstream message that was ingested."""

    server: str
    seq: int | None
    time_us: int


class FeedCheckpoint(msgspec.Struct):
    """The point at which a feed resumes. It is stored as JSON, so its field names are fixed."""

    cursor: JetstreamCursor | None = None
    clocks: dict[str, float] = {}  # the latest time in each feed
    clocks_before_jump: dict[str, float] = {}  # of the feeds whose clock is provisional
    sent: int = 0  # the `number` of the last delivered journal row


_TABLES: dict[type, str] = {
    KnownPost: "posts",
    KnownThread: "threads",
    KnownAuthor: "authors",
    Profile: "profiles",
}
FeedScopedId = tuple[str, str]  # a feed's name, and an id within that feed


def compute_row_key(feed: str, entity_id: str) -> int:
    """Return a stable signed 64-bit key for a post, thread or user id within `feed`."""
    digest = hashlib.blake2b(f"{feed}\n{entity_id}".encode(), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)


class FeedState:
    """A feed's SQLite database: its row tables, its journal of events and its checkpoint.

    If `path` is None, it is temporary. If `keep_delivered`, the journal retains delivered events.
    """

    def __init__(self, path: Path | None, keep_delivered: bool = False) -> None:
        self.path, self._keep_delivered, self._needs_purge = path, keep_delivered, False
        self._oldest_journal_day = ""
        self.table_caches: WeakSet[TableCache] = WeakSet()
        if path:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.touch(0o600)
        with self._translate_errors():
            self._db = sqlite3.connect(
                path or "", timeout=_BUSY_TIMEOUT_SECONDS, check_same_thread=False
            )
            (stored_version,), (schema_object_count,) = (
                self._fetch_row("PRAGMA user_version"),
                self._fetch_row("SELECT count(*) FROM sqlite_master"),
            )
            if stored_version != _FORMAT_VERSION and (stored_version or schema_object_count):
                raise SpreadwatchError(f"{path} is not a feed's state that this release reads")
            self._db.execute("PRAGMA locking_mode = EXCLUSIVE")
            self._db.execute(f"PRAGMA journal_mode = {'WAL' if path else 'OFF'}")
            self._db.executescript(_SCHEMA)
            checkpoint_row = self._fetch_row("SELECT value FROM place")
        self.checkpoint = (
            msgspec.json.decode(checkpoint_row[0], type=FeedCheckpoint)
            if checkpoint_row
            else FeedCheckpoint()
        )
        self.is_resumed = self.checkpoint != FeedCheckpoint()

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def begin_transaction(self) -> Iterator[None]:
        """Commit the changes made in the `with` block and `checkpoint` atomically."""
        with self._translate_errors(), self._db:
            yield
            self._db.execute("REPLACE INTO place VALUES (0, ?)", [encode_json(self.checkpoint)])

    def select_rows(self, table: str, keys: Collection[int]) -> Iterable[tuple]:
        """Return the rows of `table` that have `keys`. Each row starts with its key."""
        query = f"SELECT * FROM {table} WHERE key IN (SELECT value FROM json_each(?))"
        return self._db.execute(query, [encode_json(list(keys)).decode()])

    def replace_rows(self, table: str, rows: Sequence[tuple]) -> None:
        """Insert `rows` into `table`, and overwrite any with the same keys."""
        if rows:
            self._db.executemany(
                f"REPLACE INTO {table} VALUES (?{', ?' * (len(rows[0]) - 1)})", rows
            )

    def delete_expired_days(self, oldest_day: str, oldest_root_day: str) -> None:
        """Delete the posts and threads of the days before `oldest_day`.

        Root posts and authors are retained from `oldest_root_day` onwards, because fact-checks copy
        the text of root posts.
        """
        for cache in self.table_caches:  # otherwise the result would depend on batch boundaries
            cache.save_changes()
        query = "DELETE FROM posts WHERE day < ? AND (day < ? OR NOT opens)"
        self._db.execute(query, [oldest_day, oldest_root_day])
        self._db.execute("DELETE FROM authors WHERE day < ?", [oldest_root_day])
        self._db.execute("DELETE FROM threads WHERE day < ?", [oldest_day])
        # `mark_delivered` deletes the older journal rows, after they have been carried forward.
        self._oldest_journal_day = oldest_day

    def delete_stale_profiles(self, min_fetch_time: float) -> None:
        """Delete the profiles that were fetched before `min_fetch_time`."""
        self._db.execute("DELETE FROM profiles WHERE fetched < ?", [min_fetch_time])

    def append_to_journal(self, events: Sequence[Event], records: Iterable[bytes]) -> None:
        """Append `events`, encoded as `records`, to the journal, so that a resend is identical.

        A temporary state has no journal.
        """
        if not self.path:
            return
        feed_by_incident = {
            incident: get_feed_name(incident) for incident in {event.incident for event in events}
        }
        rows = []
        for event, record in zip(events, records, strict=True):
            feed = feed_by_incident[event.incident]
            post_key = user_key = None
            if self._keep_delivered and type(event) is Post:
                post_key, user_key = (
                    compute_row_key(feed, event.id),
                    compute_row_key(feed, event.user_id),
                )
            elif self._keep_delivered and type(event) is FactCheck and event.post_id:
                post_key = compute_row_key(feed, event.post_id)
            rows.append((event.incident, event.incident[len(feed) :], post_key, user_key, record))
        self._db.executemany("INSERT INTO journal VALUES (NULL, ?, ?, ?, ?, ?)", rows)
        self._needs_purge |= any(type(event) in (Delete, Erase) for event in events)

    def rewrite_posts(
        self, scoped_ids: Iterable[FeedScopedId], redact: Callable[[Event], Event]
    ) -> None:
        """Apply `redact` to the journal's records of the posts with `scoped_ids`."""
        keys = encode_json([compute_row_key(*scoped_id) for scoped_id in scoped_ids]).decode()
        self._rewrite_records("post IN (SELECT value FROM json_each(?))", [keys], redact)

    def rewrite_non_posts(self, redact: Callable[[Event], Event]) -> None:
        """Apply `redact` to the journal's records of all events other than posts."""
        self._rewrite_records("user IS NULL", [], redact)

    def _rewrite_records(
        self, condition: str, parameters: list[str], redact: Callable[[Event], Event]
    ) -> None:
        """Apply `redact` to the journal's records that satisfy the SQL `condition`."""
        rows = self._db.execute(f"SELECT number, record FROM journal WHERE {condition}", parameters)
        for row_number, record in rows.fetchall():
            if (redacted := encode_json(redact(decode_event(record)))) != record:
                self._db.execute(
                    "UPDATE journal SET record = ? WHERE number = ?", [redacted, row_number]
                )
                self._needs_purge = True

    def get_erased_digests(self) -> list[tuple[str, str]]:
        """Return the (user id, digest) pairs from `add_erased_digests`. They never expire."""
        return self._db.execute("SELECT user, digest FROM erased").fetchall()

    def add_erased_digests(self, digests: Iterable[tuple[str, str]]) -> None:
        self._db.executemany("INSERT OR IGNORE INTO erased VALUES (?, ?)", digests)

    def read_journal(self, sent: bool) -> Iterator[EncodedBatch]:
        """Yield batches of the delivered journal records if `sent`, or else the undelivered."""
        last_read_number, max_number = (
            (0, self.checkpoint.sent) if sent else (self.checkpoint.sent, _MAX_JOURNAL_NUMBER)
        )
        query = (
            "SELECT number, incident, record FROM journal WHERE number > ? AND number <= ? LIMIT ?"
        )
        while rows := self._db.execute(
            query, [last_read_number, max_number, MAX_BATCH_SIZE]
        ).fetchall():
            row_numbers, incidents, records = map(list, zip(*rows, strict=True))
            yield EncodedBatch(incidents, records)
            last_read_number = row_numbers[-1]

    def mark_delivered(self) -> None:
        """Mark the whole journal as delivered, and delete the rows that need not be retained."""
        if self.path:
            with self.begin_transaction():
                self.checkpoint.sent = (
                    self._fetch_row("SELECT max(number) FROM journal")[0] or self.checkpoint.sent
                )
                if not self._keep_delivered:
                    self._db.execute("DELETE FROM journal")
                elif oldest_day := self._oldest_journal_day:
                    delete_cursor = self._db.execute(
                        "DELETE FROM journal WHERE day < ?", [oldest_day]
                    )
                    self._needs_purge |= delete_cursor.rowcount > 0
                    self._oldest_journal_day = ""
            self.purge_deleted_pages()

    def purge_deleted_pages(self) -> None:
        """Truncate the write-ahead log after a deletion, since it holds the old pages."""
        if self._needs_purge:
            self._needs_purge = False
            with self._translate_errors():
                self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def _fetch_row(self, query: str) -> Any:
        return self._db.execute(query).fetchone()

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """Convert a `sqlite3.Error` in the `with` block to a `SpreadwatchError`."""
        try:
            yield
        except sqlite3.Error as error:
            is_busy = error.sqlite_errorcode == sqlite3.SQLITE_BUSY
            cause = "another process is following this feed" if is_busy else error
            raise SpreadwatchError(
                f"cannot use {self.path or 'a temporary file'}: {cause}"
            ) from None


class TableCache[Row: (KnownPost, KnownThread, KnownAuthor, Profile)]:
    """A write-back cache of one table for one batch. `save_changes` writes and clears it."""

    def __init__(self, state: FeedState, row_type: type[Row]) -> None:
        self._state, self._table = state, _TABLES[row_type]
        self._row_type: type[Row] = row_type
        self._cached_rows: dict[FeedScopedId, Row | None] = {}
        self._changed_rows: dict[FeedScopedId, tuple] = {}
        state.table_caches.add(self)

    def load_rows(self, scoped_ids: Iterable[FeedScopedId]) -> None:
        """Load the uncached rows of `scoped_ids` in one query. An absent row is cached as None."""
        uncached_ids = {
            compute_row_key(*scoped_id): scoped_id
            for scoped_id in scoped_ids
            if scoped_id not in self._cached_rows
        }
        self._cached_rows |= dict.fromkeys(uncached_ids.values())
        for key, *row in self._state.select_rows(self._table, uncached_ids):
            self._cached_rows[uncached_ids[key]] = self._row_type(*row)

    def __getitem__(self, scoped_id: FeedScopedId) -> Row | None:
        if scoped_id not in self._cached_rows:
            self.load_rows([scoped_id])
        return self._cached_rows[scoped_id]

    def __setitem__(self, scoped_id: FeedScopedId, row: Row) -> None:
        self._cached_rows[scoped_id] = row
        self._changed_rows[scoped_id] = compute_row_key(*scoped_id), *row

    def save_changes(self) -> None:
        """Write the changed rows to the table, and clear the cache."""
        self._state.replace_rows(self._table, sorted(self._changed_rows.values()))
        self._cached_rows, self._changed_rows = {}, {}
