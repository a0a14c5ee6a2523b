"""Opening of a SOURCE argument of any kind."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from spreadwatch.core.errors import SpreadwatchError
from spreadwatch.queries.dataset import Incident
from spreadwatch.replay import files
from spreadwatch.replay.aliases import AliasIndex
from spreadwatch.replay.download import load_pheme
from spreadwatch.replay.fact_checks import FACT_CHECK_COLUMNS
from spreadwatch.replay.frame import Frame
from spreadwatch.replay.generated import generate_incident
from spreadwatch.replay.options import STORED_PREFIX, ParsedItem, ReadOptions
from spreadwatch.replay.readers.detection import open_file_items, read_directory
from spreadwatch.replay.readers.pheme import has_pheme_files, read_pheme
from spreadwatch.replay.readers.table_posts import POST_COLUMNS, parse_table_posts
from spreadwatch.replay.readers.tables.frames import has_events, read_frame_events, read_frame_table
from spreadwatch.replay.roots import resolve_thread_roots
from spreadwatch.replay.spool import EventSpool
from spreadwatch.replay.verdict_files import VERDICT_COLUMNS
from spreadwatch.replay.verdicts import postpone_premature_verdicts, read_verdicts

STDIN = "-"
_GENERATED_PATTERN = re.compile(r"generated(?::(\d{1,8})(?::(\d{1,9}))?)?")
_DEFAULT_GENERATED_POST_COUNT = 6000
log = logging.getLogger(__name__)


@dataclass
class Source:
    """A source that has been read to its end, with its events in a spool."""

    name: str
    spool: EventSpool
    is_generated: bool = False

    def select_incidents(self, incidents: Sequence[str] = ()) -> list[str]:
        """Return `incidents` without duplicates, or all names if it is empty. Raise if unknown."""
        known_incidents = self.spool.index_by_incident
        for name in incidents:
            if name not in known_incidents:
                known_names = ", ".join(sorted(known_incidents)[:20])
                raise SpreadwatchError(
                    f"{self.name} has no incident {name!r}; it has: {known_names}"
                )
        return list(dict.fromkeys(incidents)) or sorted(known_incidents)

    def incident(self, name: str) -> Incident:
        """Load the incident called `name` into memory."""
        return Incident.from_events(
            name, self.spool.read_events(self.spool.index_by_incident[name].get_time_order()[1])
        )


def open_source(name: str | Path | Frame, options: ReadOptions | None = None) -> Source:
    """Read the source `name` to its end, resolve its threads, and add `options.verdicts`."""
    name, options = name if isinstance(name, Frame) else str(name), options or ReadOptions()
    alias_index = AliasIndex(options)
    with open_source_items(name, options) as (items, has_root_thread_ids):
        spool = EventSpool(alias_index.collect_aliases(items))
    if alias_index and not has_root_thread_ids:
        alias_index.find_canonical_posts(spool)
        spool = EventSpool(alias_index.rewrite_events(spool))
        options.unresolved_post_count += alias_index.unresolved_post_count
    if spool.index_by_incident:
        spool = resolve_thread_roots(spool, not has_root_thread_ids, options)
    if not spool.index_by_incident:
        skipped = str(options.skipped_counts)
        raise SpreadwatchError(f"{name} holds no events" + (skipped and f" (left out: {skipped})"))
    postpone_premature_verdicts(spool, options)
    if options.verdicts:
        resolve_post_id = partial(alias_index.get_canonical_id, "")
        spool.extend(read_verdicts(options.verdicts, spool, resolve_post_id, options))
    if options.postponed_verdict_count:
        log.warning(
            "verdicts dated before their thread's first post take the verdict delay: %s",
            f"{options.postponed_verdict_count:,}",
        )
    return Source(str(name), spool, bool(_GENERATED_PATTERN.fullmatch(str(name))))


@contextmanager
def open_source_items(
    name: str | Frame, options: ReadOptions
) -> Iterator[tuple[Iterable[ParsedItem], bool]]:
    """Open the source `name`, and yield `(items, has_root_thread_ids)`.

    `items` are in the source's order. The flag is true if each post's `thread_id` is already its
    root's id.
    """
    fields = [
        *POST_COLUMNS.titles_by_field,
        *VERDICT_COLUMNS.titles_by_field,
        *FACT_CHECK_COLUMNS.titles_by_field,
    ]
    if unknown_fields := options.columns.keys() - fields:
        field_names = ", ".join(dict.fromkeys(fields))
        raise SpreadwatchError(
            f"--column has no field {min(unknown_fields)!r}; the fields are: {field_names}"
        )
    if isinstance(name, Frame):
        if has_events(name):
            yield read_frame_events(name, options), True
        else:
            yield (
                parse_table_posts(
                    read_frame_table(name, POST_COLUMNS, options),
                    options.incident or name.name,
                    options,
                ),
                False,
            )
        return
    if match := _GENERATED_PATTERN.fullmatch(name):
        incident = generate_incident(
            int(match[1] or _DEFAULT_GENERATED_POST_COUNT), int(match[2] or 0), options.incident
        )
        yield incident.events(options.verdict_delay), True
        return
    if name.startswith(STORED_PREFIX) and options.read_stored_events:
        yield options.read_stored_events(name.removeprefix(STORED_PREFIX)), True
        return
    if name == STDIN:
        with open_file_items(files.STDIN, options) as items_and_flag:
            yield items_and_flag
        return
    path = Path(name)
    if name == "pheme" and not path.exists():
        yield load_pheme(options), True
        return
    if "://" in name and not path.exists():
        raise SpreadwatchError(
            "only run, replay and export follow a live feed, at ws:// or wss://; save anything else"
            " as a file first"
        )
    if not path.exists():
        raise SpreadwatchError(f"{name} does not exist")
    if not path.is_dir():
        with open_file_items(path, options) as items_and_flag:
            yield items_and_flag
    elif has_pheme_files(path):
        yield read_pheme(path, options), True
    else:
        yield read_directory(path, options), False
