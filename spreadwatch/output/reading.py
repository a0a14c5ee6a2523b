"""Statistics on how a source was read: columns used, and records skipped."""

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from spreadwatch.replay.options import ReadOptions


def get_read_statistics(options: ReadOptions) -> dict[str, object]:
    """Return the skipped counts, columns used and unplaced post count, for JSON output."""
    skipped_counts, columns = dict(options.skipped_counts), options.columns_used
    return {
        "left_out": skipped_counts,
        "columns": columns,
        "unplaced": options.unresolved_post_count,
    }


def format_read_statistics(options: ReadOptions) -> Iterator[str]:
    """Yield lines of text on the columns used, the unplaced posts and the skipped records."""
    file_names_by_mapping = defaultdict(list)
    for file_name, columns in options.columns_used.items():
        pairs = (
            field if field == column_name else f"{field}={column_name}"
            for field, column_name in columns.items()
        )
        file_names_by_mapping[", ".join(pairs)].append(file_name)
    for mapping_text, (file_name, *other_file_names) in file_names_by_mapping.items():
        yield (
            f"Columns read from {file_name}"
            f"{f' and {len(other_file_names):,} more' * bool(other_file_names)}: {mapping_text}."
        )
    if options.unresolved_post_count:
        yield (
            "Reposts, quotes or replies whose original was not found:"
            f" {options.unresolved_post_count:,}. A repost's source is whoever it names."
        )
    if options.skipped_counts:
        yield f"Left out: {options.skipped_counts}."
