"""Extraction of records from JSON: one per line, in an array, or in a saved API response."""

import codecs
import io
import logging
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain

import ijson
import msgspec
from msgspec import Raw

from spreadwatch.core.errors import InvalidEventError, SpreadwatchError, format_message
from spreadwatch.core.events import Event
from spreadwatch.engine.event_kinds.decoding import decode_event
from spreadwatch.replay.options import ParsedItem, ReadOptions, validate_event
from spreadwatch.replay.readers.cells import AmbiguousInputError
from spreadwatch.replay.readers.registry import Format, find_format_by_fields
from spreadwatch.replay.readers.unsupported import (
    describe_unsupported_json,
    make_unsupported_format_error,
)

MAX_DOCUMENT_BYTES = 32 << 20  # a page of 500 tweets takes about 3 MB
_MAX_DETECTION_RECORDS = 100  # examined before format detection fails
_RESPONSE_LIST_FIELDS = "statuses", "posts", "tweets", "feed", "ancestors", "descendants"
_JSON_LINE_PATTERN = re.compile(rb'(?:^|\n)(?:\xef\xbb\xbf)?[ \t]*\{[ \t]*"')
_JSON_DOCUMENT_PATTERN = re.compile(rb'\s*(?:\[\s*[\[\]{]|\{[ \t]*[\r\n]\s*["}]|\{\})')
_decode_fields = msgspec.json.Decoder(dict[str, Raw]).decode
_decode_list = msgspec.json.Decoder(list[Raw] | None).decode
_encode = msgspec.json.Encoder(decimal_format="number").encode
log = logging.getLogger(__name__)

NumberedRecord = tuple[int, bytes]  # the 1-based line or item number, and the JSON
RecordReader = Callable[[bytes, str], Iterable[ParsedItem]]


def read_event(record: bytes, incident: str) -> Iterable[Event]:
    """Decode a `record` in Spreadwatch's own format, which includes its incident."""
    return (decode_event(record),)


def is_json(prefix: bytes) -> bool:
    """Return whether a file that starts with `prefix` is JSON. Its first line may be partial."""
    first_lines = b"\n".join(prefix.strip().split(b"\n", 2)[:2])
    return bool(_JSON_DOCUMENT_PATTERN.match(prefix) or _JSON_LINE_PATTERN.search(first_lines))


class JsonRecordStream:
    """The records of one JSON file, which can be read once."""

    def __init__(self, content: io.BufferedReader, name: str, options: ReadOptions) -> None:
        self._name, self._options = name, options
        document_match = _JSON_DOCUMENT_PATTERN.match(content.peek())
        self._location_unit = "item" if document_match else "line"
        self._records = self._read_items(content) if document_match else _read_lines(content)

    def detect_format(self, requested_format: Format | None, is_piped: bool) -> Format:
        """Return `requested_format`, or else the format of the first record that matches one.

        The examined records stay in the stream, and saved API responses are unwrapped from here on.
        Raises `UnreadableFileError` if there is no format.
        """
        examined_records: list[NumberedRecord] = []
        first_fields: set[str] = set()
        file_format, is_wrapped = None, False
        for record in self._records:
            examined_records.append(record)
            fields = _extract_field_names(record[1])
            if not find_format_by_fields(fields) and not fields.isdisjoint(_RESPONSE_LIST_FIELDS):
                is_wrapped = True
                fields = next(
                    (_extract_field_names(item) for _, item in _unwrap_responses([record])), set()
                )
            if file_format := find_format_by_fields(fields) or (
                requested_format if fields else None
            ):
                break
            if is_piped and fields and not first_fields:
                description = format_message(describe_unsupported_json(fields))
                log.warning("standard input begins with %s", description)
            first_fields = first_fields or fields
            if len(examined_records) == _MAX_DETECTION_RECORDS:
                break
        if not (file_format := requested_format or file_format):
            raise make_unsupported_format_error(self._name, describe_unsupported_json(first_fields))
        self._records = chain(examined_records, self._records)
        if is_wrapped:
            self._records = _unwrap_responses(self._records)
        return file_format

    def parse_records(self, reader: RecordReader, incident: str) -> Iterator[ParsedItem]:
        """Yield the items that `reader` parses from each record. Report and skip broken records."""
        for record_number, record in self._records:
            try:
                yield from read_record(reader, record, incident)
            except BROKEN_RECORD_ERRORS as error:
                self._options.report_broken_record(
                    f"{self._name} {self._location_unit} {record_number}", error
                )
            except AmbiguousInputError as error:
                raise SpreadwatchError(
                    t"{self._name} {self._location_unit} {record_number}: {error}"
                ) from None

    def _read_items(self, content: io.BufferedReader) -> Iterator[NumberedRecord]:
        """Yield each item of the file's top-level arrays, or else each top-level value."""
        limited_reader, item_number = _SizeLimitedReader(content, self._name), 0
        prefix = "item" if content.peek().lstrip().startswith(b"[") else ""
        try:
            for item_number, item in enumerate(
                ijson.items(limited_reader, prefix, multiple_values=True), 1
            ):
                limited_reader.byte_count = 0
                yield item_number, _encode(item)
        except (ijson.JSONError, UnicodeError, RecursionError) as error:
            cause = str(error).partition("\n")[0][:100]
            if not (item_number and limited_reader.is_at_eof):
                raise SpreadwatchError(
                    f"{self._name} is not valid JSON from item {item_number + 1} on: {cause}"
                ) from None
            self._options.report_broken_record(
                f"{self._name} item {item_number + 1}", "the file ends within it"
            )


BROKEN_RECORD_ERRORS = InvalidEventError, ValueError, OverflowError, RecursionError


def read_record(reader: RecordReader, record: bytes, incident: str) -> Iterable[ParsedItem]:
    """Parse `record` with `reader`. An invalid event raises one of `BROKEN_RECORD_ERRORS`."""
    if reader is read_event:
        return reader(record, incident)
    return (
        validate_event(item) if isinstance(item, Event) else item
        for item in reader(record, incident)
    )


class _SizeLimitedReader:
    """A reader that raises once it has returned over `MAX_DOCUMENT_BYTES` since the last item.

    The caller resets `byte_count` after each item.
    """

    def __init__(self, content: io.BufferedReader, name: str) -> None:
        self._content, self._name, self.byte_count, self.is_at_eof = content, name, 0, False

    def read(self, size: int) -> bytes:
        chunk = self._content.read1(size)
        self.byte_count, self.is_at_eof = self.byte_count + len(chunk), size > 0 and not chunk
        if self.byte_count > MAX_DOCUMENT_BYTES:
            raise SpreadwatchError(
                f"{self._name} has a JSON object of over {MAX_DOCUMENT_BYTES >> 20} MiB; save its"
                " posts as one array, or one to a line"
            )
        return chunk


def _read_lines(file: io.BufferedReader) -> Iterator[NumberedRecord]:
    """Yield the non-blank lines of `file`. An oversized line is truncated, so it fails to parse."""
    read_line = partial(file.readline, MAX_DOCUMENT_BYTES)
    for line_number, line in enumerate(iter(read_line, b""), 1):
        chunk = line
        while len(chunk) == MAX_DOCUMENT_BYTES and not chunk.endswith(b"\n"):
            chunk = read_line()
        if line := line.removeprefix(codecs.BOM_UTF8).strip():  # concatenated files have several
            yield line_number, line


def _extract_field_names(record: bytes) -> set[str]:
    """Return the field names of `record`, with those under `data` as `data.x`. Empty if invalid."""
    try:
        document = msgspec.json.decode(record, type=dict)
    except ValueError, RecursionError:
        return set()
    data = document.get("data")
    data = data[0] if data and isinstance(data, list) else data
    return {*document, *(f"data.{name}" for name in (data if isinstance(data, dict) else ()))}


def _unwrap_responses(records: Iterable[NumberedRecord]) -> Iterator[NumberedRecord]:
    """Yield the items of each saved API response in `records`.

    Any other record is yielded unchanged, for its reader to parse or report.
    """
    for record_number, record in records:
        try:
            fields = _decode_fields(record)
            lists = [
                _decode_list(fields[name]) or () for name in _RESPONSE_LIST_FIELDS if name in fields
            ]
        except ValueError, RecursionError:
            lists = []
        for item in chain.from_iterable(lists) if lists else [record]:
            yield record_number, bytes(item)
