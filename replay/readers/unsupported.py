"""Descriptions of files in unsupported formats, for error messages."""

import re
from collections.abc import Set

from spreadwatch.core.errors import Message, Parameter
from spreadwatch.replay.options import UnreadableFileError
from spreadwatch.replay.readers.registry import FORMATS

_DESCRIPTION_BY_PREFIX = {
    rb"window\.YTD\.": "part of X's archive of one account, which holds nobody else's posts",
    rb"%PDF": "a PDF document",
    rb"\xd0\xcf\x11\xe0": "an old or encrypted Office file",
    rb"SQLite format": "an SQLite database",
    rb"(?i)\s*<(?:!doctype|html|\?xml)": "a web page or XML",
    rb"[^\r\n]{0,200}?[\x00-\x08]": "a binary file",
    rb'(?:[^\r\n,;\t]*[\r\n]+){1,3}\s*\[?\s*\{\s*"': "JSON with other text before it",
}
_DESCRIPTION_BY_FIELDS: dict[str, Message] = {
    "name type messages": "a Telegram export",
    "source_platform data": "a Zeeschuimer capture of another platform than X",
    "claimReviewed": t"a fact-check, which {Parameter('fact_checks')} takes",
    "dataFeedElement": t"a feed of fact-checks, which {Parameter('fact_checks')} takes",
    "claims": t"a list of fact-checks, which {Parameter('fact_checks')} takes",
}


def make_unsupported_format_error(name: object, description: Message) -> UnreadableFileError:
    """Return an error that says the file `name` is `description`, and lists supported formats."""
    supported_formats = ", ".join(file_format.description for file_format in FORMATS.values())
    return UnreadableFileError(t"{name} is {description}. These can be read: {supported_formats}")


def check_file_prefix(name: str, prefix: bytes) -> None:
    """Raise `UnreadableFileError` if `prefix`, a file's first bytes, is not that of a table."""
    for pattern, description in _DESCRIPTION_BY_PREFIX.items():
        if re.match(pattern, prefix):
            raise make_unsupported_format_error(name, description)


def describe_unsupported_json(fields: Set[str]) -> Message:
    """Return a description of the unsupported JSON whose records have `fields`."""
    for field_set, description in _DESCRIPTION_BY_FIELDS.items():
        if fields >= {*field_set.split()}:
            return description
    if not fields:
        return "JSON that is broken, or holds no objects"
    return f"JSON of no known kind, with the fields {', '.join(sorted(fields))[:200]}"
