"""CSV and GraphML output that escapes users' text, so that it is never run or parsed as markup."""

import csv
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any
from xml.sax.saxutils import escape, quoteattr

from spreadwatch.core.paths import atomic_write

if TYPE_CHECKING:
    from spreadwatch.queries.history.views import ReplyColumns

# Spreadsheets also accept the full-width characters.
_FORMULA_PREFIX = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")  # noqa: RUF001
# Text that Excel converts to a number, a date or a boolean. It contains no quote, and is within
# Excel's limit of 255 characters for a string in a formula.
_EXCEL_CONVERTED_TEXT = re.compile(
    r"(?=.{1,255}\Z)(?:true|false|(?=.*\d)"
    r"(?:[-+\d .,:/%$()e]|[ap]m|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}+)++)",
    re.IGNORECASE,
)
_BYTE_ORDER_MARK = "\ufeff"
_CONTROL_CHARACTER = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufffe\uffff]")
_GRAPHML_TYPES = {str: "string", int: "long", float: "double", bool: "boolean"}
_DIRECTED_EDGE_FIELDS = {
    "created_at": str,
    "thread_id": str,
    "post_id": str,
    "kind": str,
    "to_parent": bool,
}
Edge = tuple[Any, ...]  # source, target, then the weight or the `_DIRECTED_EDGE_FIELDS`


class _EchoFile:
    """A file-like object whose `write` returns its argument, so `writerow` returns the CSV line."""

    def write(self, line: str) -> str:
        return line


def write_lines_atomically(path: Path, lines: Iterable[str]) -> None:
    """Replace the file at `path` with `lines` in UTF-8. No line endings are added."""
    with (
        atomic_write(path) as temporary_path,
        temporary_path.open("w", encoding="utf-8", newline="") as file,
    ):
        file.writelines(lines)


def format_csv_lines(
    header: Sequence[str], rows: Iterable[Iterable[object]], for_excel: bool = False
) -> Iterator[str]:
    """Yield `header` and `rows` as CSV lines. Text that looks like a formula gets a leading `'`.

    With `for_excel`, a byte order mark comes first, and text that Excel would convert, such as a
    numeric id, is written as `="TEXT"`.
    """
    writer = csv.writer(_EchoFile())
    yield _BYTE_ORDER_MARK * for_excel + writer.writerow(map(_format_csv_cell, header))
    for row in rows:
        yield writer.writerow(map(_format_excel_cell if for_excel else _format_csv_cell, row))


def _format_excel_cell(value: object) -> object:
    """Return `value` as `_format_csv_cell` does, or as `="TEXT"` if Excel would convert it."""
    if isinstance(value, str) and _EXCEL_CONVERTED_TEXT.fullmatch(value):
        return f'="{value}"'
    return _format_csv_cell(value)


def _format_csv_cell(value: object) -> object:
    """Convert a list or a datetime to text, and escape formulas and control characters."""
    if isinstance(value, list):
        value = "; ".join(value)
    if isinstance(value, datetime):
        return value.isoformat()
    if not isinstance(value, str):
        return value
    return "'" * bool(_FORMULA_PREFIX.match(value)) + _escape_control_characters(value)


def iterate_reply_edges(replies: ReplyColumns) -> Iterator[Edge]:
    """Return the directed edges of `replies`: source, target and the `_DIRECTED_EDGE_FIELDS`."""
    columns = {name: values.tolist() for name, values in replies._asdict().items()}
    columns["created_at"] = [
        datetime.fromtimestamp(timestamp, UTC).isoformat() for timestamp in columns["created_at"]
    ]
    return zip(
        *(columns[name] for name in ("source", "target", *_DIRECTED_EDGE_FIELDS)), strict=True
    )


def format_graphml_lines(
    node_fields: Mapping[str, type],
    nodes: Iterable[tuple[str, Sequence[object]]],
    edges: Iterable[Edge],
    directed: bool = False,
) -> Iterator[str]:
    """Yield a GraphML document line by line, since an incident's graph can be large.

    Each of `nodes` is an id and its values for `node_fields`. Undirected edges are weighted.
    """
    edge_fields = _DIRECTED_EDGE_FIELDS if directed else {"weight": int}
    yield '<?xml version="1.0" encoding="UTF-8"?>\n'
    yield '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">\n'
    for element, fields in ("node", node_fields), ("edge", edge_fields):
        for name, python_type in fields.items():
            graphml_type = _GRAPHML_TYPES[python_type]
            yield (
                f'<key id="{name}" for="{element}"'
                f' attr.name="{name}" attr.type="{graphml_type}"/>\n'
            )
    yield f'<graph edgedefault="{"directed" if directed else "undirected"}">\n'
    for node_id, values in nodes:
        yield (
            f"<node id={_quote_xml_attribute(node_id)}>"
            f"{_format_data_elements(node_fields, values)}</node>\n"
        )
    for source, target, *edge_values in edges:
        endpoints = f"source={_quote_xml_attribute(source)} target={_quote_xml_attribute(target)}"
        yield f"<edge {endpoints}>{_format_data_elements(edge_fields, edge_values)}</edge>\n"
    yield "</graph>\n</graphml>\n"


def _format_data_elements(names: Iterable[str], values: Iterable[object]) -> str:
    """Return a GraphML `<data>` element for each of `names` whose value is not None."""
    present_fields = (
        (name, value) for name, value in zip(names, values, strict=True) if value is not None
    )
    return "".join(
        f'<data key="{name}">{_format_xml_text(value)}</data>' for name, value in present_fields
    )


def _format_xml_text(value: object) -> str:
    return (
        str(value).lower()
        if isinstance(value, bool)
        else escape(_escape_control_characters(str(value)))
    )


def _quote_xml_attribute(text: str) -> str:
    return quoteattr(_escape_control_characters(text))


def _escape_control_characters(text: str) -> str:
    """Replace the control characters in `text` with escape sequences. Tabs and line breaks stay."""
    return _CONTROL_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], text)
