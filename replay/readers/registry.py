"""The supported file formats."""

from typing import NamedTuple


class Format(NamedTuple):
    """A file format: how to detect it, and the name of its reader.

    A JSON format has `fields`, and a record belongs to the first format that it matches. It matches
    if it has all the fields of one of these space-separated sets; `data.x` is a field of `data`, or
    of its first item.

    The `reader` of a JSON format takes one record and the incident. That of any other format takes
    the whole `SourceFile` and the options.
    """

    name: str
    reader: str  # module:function, under `replay.readers`, imported on demand
    description: str
    fields: tuple[str, ...] = ()
    signature: tuple[int, bytes] | None = None  # an offset, and the bytes expected there
    has_root_thread_ids: bool = False  # false if a post's `thread_id` may be any ancestor


_ORDERED_FORMATS = (
    Format("pheme", "pheme:read_archive", "PHEME", (), (257, b"ustar"), has_root_thread_ids=True),
    Format("csv", "table_posts:read_posts", "CSV"),
    Format("parquet", "table_posts:read_posts", "Parquet", signature=(0, b"PAR1")),
    Format("xlsx", "table_posts:read_posts", "xlsx", signature=(0, b"PK\x03\x04")),
    Format(
        "events",
        "documents:read_event",
        "Spreadwatch's events",
        ("type incident", "type thread_id"),
        has_root_thread_ids=True,
    ),
    Format(
        "jetstream",
        "jetstream:JetstreamReader",
        "Jetstream",
        ("did time_us", "$type payload", "did seq time"),
    ),
    Format(
        "bluesky",
        "bluesky:read_view",
        "Bluesky's API",
        ("uri author record", "post", "thread"),
    ),
    Format("mastodon", "mastodon:read_status", "Mastodon", ("account content created_at",)),
    Format(
        "reddit",
        "reddit:read_thing",
        "Reddit",
        ("author created_utc", "data.created_utc", "kind data.children"),
    ),
    Format(
        "zeeschuimer",
        "zeeschuimer:read_capture",
        "Zeeschuimer's captures of X",
        ("source_platform data.legacy", "rest_id legacy"),
    ),
    Format(
        "twitter-v2",
        "twitter_v2:read_v2",
        "X's API v2",
        (
            *("id author_id", "id author text", "data.id data.text", "data.id data.author_id"),
            *("data.delete", "data meta", "meta errors"),
        ),
    ),
    Format(
        "twitter-v1",
        "twitter_v1:read_v1",
        "Twitter's API v1.1",
        ("user created_at", "delete", "limit"),
    ),
)
FORMATS = {file_format.name: file_format for file_format in _ORDERED_FORMATS}


def find_format_by_signature(prefix: bytes) -> Format | None:
    """Return the format whose signature is in `prefix`, a file's first bytes, or None."""
    for file_format in _ORDERED_FORMATS:
        if file_format.signature and prefix.startswith(
            file_format.signature[1], file_format.signature[0]
        ):
            return file_format
    return None


def find_format_by_fields(fields: set[str]) -> Format | None:
    """Return the first JSON format that matches a record with `fields`, or None."""
    return next(
        (
            file_format
            for file_format in _ORDERED_FORMATS
            if any(fields >= {*field_set.split()} for field_set in file_format.fields)
        ),
        None,
    )
