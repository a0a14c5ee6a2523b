"""Matching of a file's verdicts to threads, and the times at which a replay emits them."""

from collections import defaultdict
from collections.abc import Callable
from datetime import UTC, datetime
from operator import attrgetter
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from spreadwatch.core.errors import InvalidEventError, SpreadwatchError
from spreadwatch.core.events import MIN_EVENT_TIME, Post, Verdict
from spreadwatch.replay.frame import Frame
from spreadwatch.replay.options import ReadOptions
from spreadwatch.replay.spool import EventSpool
from spreadwatch.replay.verdict_files import read_verdict_entries
from spreadwatch.replay.verdict_validation import (
    UnknownThreadError,
    extract_post_key,
    make_quote_verdict_error,
    validate_verdict,
)


def read_verdicts(
    path: Path | Frame,
    spool: EventSpool,
    resolve_post_id: Callable[[str], str],
    options: ReadOptions,
) -> list[Verdict]:
    """Read the verdicts in `path`, and assign each to its thread in `spool`.

    A verdict on a reply applies to the reply's thread. One with no time is dated
    `options.verdict_delay` after the thread's start. `resolve_post_id` returns the id under which
    `spool` holds an edited post. Raises `SpreadwatchError` if no verdict applies.
    """
    entries = [
        entry
        if (post_id := resolve_post_id(key := extract_post_key(entry.id_or_url))) == key
        else entry._replace(id_or_url=post_id)
        for entry in read_verdict_entries(path, options)
    ]
    quote_keys: set[str] = set()

    # Post key -> incident -> post or thread id with that key -> thread id.
    threads_by_key = {
        extract_post_key(entry.id_or_url): defaultdict[str, dict[str, str]](dict)
        for entry in entries
    }
    start_times: dict[tuple[str, str], datetime] = {}
    for post in spool:
        if isinstance(post, Post):
            thread_key = post.incident, post.thread_id
            start_times[thread_key] = min(
                start_times.get(thread_key, post.created_at), post.created_at
            )
            if post.quote and extract_post_key(post.id) in threads_by_key:
                quote_keys.add(extract_post_key(post.id))
            for post_id in post.id, post.thread_id:
                if (key := extract_post_key(post_id)) in threads_by_key:
                    threads_by_key[key][post.incident][post_id] = post.thread_id

    verdicts_by_thread: defaultdict[tuple[str, str], list[Verdict]] = defaultdict(list)
    for entry in entries:
        is_known = False
        for incident, thread_by_post in threads_by_key[extract_post_key(entry.id_or_url)].items():
            draft = Verdict(
                incident,
                entry.id_or_url,
                entry.rumour,
                entry.time or MIN_EVENT_TIME,
                entry.veracity,
            )
            try:
                if extract_post_key(entry.id_or_url) in quote_keys:
                    raise make_quote_verdict_error(entry.id_or_url)
                verdict = validate_verdict(draft, thread_by_post)
            except UnknownThreadError:
                continue
            except InvalidEventError as error:
                options.report_broken_record(f"the verdict on {entry.id_or_url}", error)
            else:
                thread_key = incident, verdict.thread_id
                default_time = start_times[thread_key] + options.verdict_delay
                if entry.time is None or entry.is_date_only:
                    verdict.created_at = max(verdict.created_at, default_time)
                verdicts_by_thread[thread_key].append(verdict)
            is_known = True
        if not is_known:
            options.skipped_counts["verdicts on no known thread"] += 1
    if not verdicts_by_thread:
        column = options.columns_used.get(path.name, {}).get("thread")
        message_subject = f" Its column {column!r}" if column else " It"
        raise SpreadwatchError(
            f"{path.name} gives no verdict."
            + (
                f"{message_subject} names no thread of the source,"
                f" but {entries[0].id_or_url[:100]!r}"
                if entries
                else ""
            )
        )
    return [
        verdict
        for thread_key, verdicts in verdicts_by_thread.items()
        for verdict in schedule_thread_verdicts(verdicts, start_times[thread_key], options)
    ]


def postpone_premature_verdicts(spool: EventSpool, options: ReadOptions) -> None:
    """Reschedule the verdicts of each thread in `spool` that has one before its root post.

    The old records are marked as dropped, and the output of `schedule_thread_verdicts` is appended.
    """
    post_keys, subject_keys = np.array(spool.post_keys), np.array(spool.subject_keys)
    for incident_index in filter(attrgetter("verdict_indices"), spool.index_by_incident.values()):
        record_indices, verdicts_by_thread = (
            np.array(incident_index.record_indices),
            defaultdict(list),
        )
        for index, verdict in zip(
            incident_index.verdict_indices,
            spool.read_events(record_indices[incident_index.verdict_indices]),
            strict=True,
        ):
            verdicts_by_thread[subject_keys[record_indices[index]]].append((index, verdict))
        keys = post_keys[record_indices]
        root_indices = np.flatnonzero(
            (keys == subject_keys[record_indices]) & np.isin(keys, list(verdicts_by_thread))
        )[::-1]
        for thread_key, root_index in dict(
            zip(keys[root_indices], root_indices.tolist(), strict=True)
        ).items():
            entries, root_time = verdicts_by_thread[thread_key], incident_index.times[root_index]
            if min((incident_index.times[index], index) for index, _ in entries) < (
                root_time,
                root_index,
            ):
                incident_index.dropped_indices += [index for index, _ in entries]
                verdicts = [verdict for _, verdict in entries if type(verdict) is Verdict]
                spool.extend(
                    schedule_thread_verdicts(
                        verdicts, datetime.fromtimestamp(root_time, UTC), options
                    )
                )


def schedule_thread_verdicts(
    verdicts: list[Verdict], start_time: datetime, options: ReadOptions
) -> list[Verdict]:
    """Return one thread's `verdicts` in time order, with none dated before `start_time`.

    An earlier verdict would leak the label to a replay. The last such verdict is moved to
    `start_time` plus `options.verdict_delay`, unless another supersedes it by then. The others are
    dropped.
    """
    sorted_verdicts = sorted(verdicts, key=attrgetter("created_at"))
    timely_verdicts = [verdict for verdict in sorted_verdicts if verdict.created_at >= start_time]
    if premature_verdicts := sorted_verdicts[: len(sorted_verdicts) - len(timely_verdicts)]:
        options.postponed_verdict_count += len(premature_verdicts)
        default_time = start_time + options.verdict_delay
        if not timely_verdicts or timely_verdicts[0].created_at > default_time:
            return [replace(premature_verdicts[-1], created_at=default_time), *timely_verdicts]
    return timely_verdicts
