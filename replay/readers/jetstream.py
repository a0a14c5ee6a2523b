"""Jetstream's messages, from its v2 stream or its legacy one."""

from collections import OrderedDict
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

import msgspec
from msgspec import Struct

from spreadwatch.core.events import Delete, Erase, Post, Time
from spreadwatch.replay.options import ParsedItem
from spreadwatch.replay.readers.bluesky import POST_COLLECTION, REPOST_COLLECTION, Record

EPOCH, MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
SKIP_ACCOUNT_HISTORY = "old posts from an account's history"
_NO_RECORD = msgspec.Raw(b"{}")
_HISTORY_DURATION = timedelta(hours=1)  # within which an account's history follows its #sync
_MAX_UPLOAD_DELAY = timedelta(days=1)  # from the creation of a new post to its arrival


class _Account(Struct):
    active: bool = False
    status: str | None = None  # a deactivated or suspended account can be reactivated


class _Creation(Struct, rename="camel"):
    created_at: Time


class Message(Struct):
    """A Jetstream message. Version 2 wraps it in `payload`; version 1 has a change in `commit`."""

    payload: Message | None = None
    commit: Message | None = None
    type: str = msgspec.field(default="", name="$type")
    did: str = ""
    seq: int | None = None
    time: Time | None = None
    time_us: int | None = None
    witnessed_at: Time | None = msgspec.field(default=None, name="witnessedAt")
    operation: str = ""
    collection: str = ""
    rkey: str = ""
    record: msgspec.Raw = _NO_RECORD  # its field types differ between collections
    account: _Account | None = None
    name: str = ""  # of a notice
    error: str = ""
    message: str = ""  # the description of a notice or an error

    @property
    def event_time(self) -> datetime | None:
        """The message's time, from `time_us` or else `time`."""
        return self.time if self.time_us is None else EPOCH + self.time_us * MICROSECOND

    def to_parsed_item(self, incident: str) -> ParsedItem:
        """Return the message as an event of `incident`, or the reason to skip it."""
        change, time = self.commit or self, self.event_time
        if self.name or self.error:
            return "notices"
        if not (time and self.did):
            raise ValueError("it has no did or no time")
        if self.account and self.account.status == "deleted" and not self.account.active:
            return Erase(incident, self.did, time)
        if not change.collection:
            return "account events"
        if change.collection not in (POST_COLLECTION, REPOST_COLLECTION):
            return "likes" if change.collection == "app.bsky.feed.like" else "other kinds"
        uri = f"at://{self.did}/{change.collection}/{change.rkey}"
        if change.operation == "create":
            return _decode_record(change.record).to_post(incident, uri, time)
        return Delete(incident, uri, time) if change.operation == "delete" else "edits"


_decode = msgspec.json.Decoder(Message).decode
_decode_creation = msgspec.json.Decoder(_Creation).decode
_decode_record = msgspec.json.Decoder(Record).decode


def decode_message(frame: bytes) -> Message:
    """Decode `frame`, and unwrap its payload if it has one."""
    message = _decode(frame)
    return message.payload or message


class JetstreamReader:
    """A reader of one stream's messages, in order, that skips the histories of accounts.

    After an account's #sync, the v2 stream repeats all of its records as if they were new. Only
    their `createdAt` distinguishes them. A stream that is resumed at `resume_time` may begin within
    such a history.
    """

    def __init__(self, resume_time: datetime | None = None) -> None:
        self._resume_time = resume_time
        self._sync_times = OrderedDict[str, datetime]()  # by DID, oldest first

    def __call__(self, record: bytes, incident: str) -> Iterator[ParsedItem]:
        yield self.read_message(decode_message(record), incident)

    def read_message(self, message: Message, incident: str) -> ParsedItem:
        """Return `message` as an event of `incident`, or the reason to skip it."""
        item = message.to_parsed_item(incident)
        if message.type.endswith("#sync") and message.time:
            self._record_sync(message.did, message.time)
        return (
            SKIP_ACCOUNT_HISTORY if type(item) is Post and self._is_history(message, item) else item
        )

    def _record_sync(self, did: str, time: datetime) -> None:
        """Store the `time` of a #sync of `did`, and evict those older than `_HISTORY_DURATION`."""
        self._sync_times[did] = time
        self._sync_times.move_to_end(did)
        while time - next(iter(self._sync_times.values())) > _HISTORY_DURATION:
            self._sync_times.popitem(last=False)

    def _is_history(self, message: Message, post: Post) -> bool:
        """Return whether `post` is an old record that the stream repeats after a #sync."""
        sync_time = self._sync_times.get(message.did)
        start_time = sync_time or self._resume_time
        if not start_time or post.created_at - start_time > _HISTORY_DURATION:
            return False
        try:
            created_at = _decode_creation(message.record).created_at
        except msgspec.ValidationError:
            return sync_time is not None
        return created_at < (sync_time or start_time - _MAX_UPLOAD_DELAY)
