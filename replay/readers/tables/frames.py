"""A pandas frame, as a table or as events."""

from collections.abc import Iterator
from itertools import count
from typing import TYPE_CHECKING

import msgspec

from spreadwatch.core.events import Event, Post, encode_json
from spreadwatch.engine.event_kinds.decoding import decode_event
from spreadwatch.engine.event_kinds.table import EVENT_KINDS
from spreadwatch.replay.frame import Frame
from spreadwatch.replay.options import ParsedItem, ReadOptions
from spreadwatch.replay.readers.cells import (
    AmbiguousInputError,
    read_count,
    read_flag,
    read_id,
    read_time,
)
from spreadwatch.replay.readers.tables.columns import ColumnSchema, RawRow, Row, Table

if TYPE_CHECKING:
    import pandas as pd

_BATCH_ROWS = 8192
_EVENT_TYPES: list[type[msgspec.Struct]] = [Post, *(kind.event_type for kind in EVENT_KINDS)]
_BOOLEAN_FIELDS = {
    field.name
    for event_type in _EVENT_TYPES
    for field in msgspec.structs.fields(event_type)
    if field.type in (bool, bool | None)
}


def has_events(frame: Frame) -> bool:
    """Return whether `frame` has the columns of an events file, and at least one post."""
    return {"type", "incident"} <= {*frame.data} and "post" in {*frame.data["type"].dropna()}


def read_frame_table(frame: Frame, schema: ColumnSchema, options: ReadOptions) -> Table:
    header, rows = _read_rows(frame)
    return Table(
        frame.name, header, schema.resolve_column_indices(header, frame.name, options), rows
    )


def read_frame_events(frame: Frame, options: ReadOptions) -> Iterator[ParsedItem]:
    """Yield the events of an events file that pandas has read, with NaN for absent fields."""
    header, rows = _read_rows(frame)
    table = Table(frame.name, header, {title: index for index, title in enumerate(header)}, rows)
    return table.parse_rows(_parse_event, options)


def _read_rows(frame: Frame) -> tuple[list[str], Iterator[RawRow]]:
    """Return the header of `frame` and its rows as strings. Named index levels become columns."""
    index_names = [name for name in frame.data.index.names if name and name not in frame.data]
    data_frame = frame.data.reset_index(index_names) if index_names else frame.data

    def iter_rows() -> Iterator[RawRow]:
        locations = map("row {}".format, count())
        for start in range(0, len(data_frame), _BATCH_ROWS):
            column_texts = (
                _format_column(column)
                for _, column in data_frame.iloc[start : start + _BATCH_ROWS].items()
            )
            yield from ((next(locations), row) for row in zip(*column_texts, strict=True))

    return list(map(str, data_frame.columns)), iter_rows()


def _format_column(column: pd.Series) -> list[str]:
    """Return `column` as strings. A float keeps its notation, so that rounding is detectable."""
    if column.dtype.kind == "M":
        column = column.dt.tz_convert(None) if column.dt.tz else column
        texts = column.to_numpy("datetime64[us]").astype(str).tolist()
        return [text if text != "NaT" else "" for text in texts]
    return list(map(str, column.to_numpy(object, na_value="").tolist()))


def _parse_event(row: Row) -> Event:
    fields: dict[str, object] = {"text": "", "rumour": None}
    for name, cell in row.items():
        if name.endswith("id"):
            try:
                fields[name] = read_id(cell)
            except AmbiguousInputError as error:
                raise AmbiguousInputError(t"in the column {name!r}, {error}") from None
        elif name in _BOOLEAN_FIELDS:
            fields |= {name: read_flag(cell)} if cell else {}
        elif name in ("followers", "favourites"):
            fields[name] = read_count(cell)
        elif cell:
            fields[name] = read_time(cell, None) if name == "created_at" else cell
    return decode_event(encode_json(fields))
