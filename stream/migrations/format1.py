"""A reader that converts format 1 of the Redis state into entries of the current log.

A format 1 log is a list with one page for each batch. It omits a verdict's `by` and `note`, and
does not distinguish "false" from "unverified", so those values cannot be recovered.
"""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from spreadwatch.core.events import MIN_EVENT_TIME, Alert, Delete, NonPost, Verdict
from spreadwatch.log import schema
from spreadwatch.log.entries import LOG_START, EventColumns, LogEntry, LogPosition, ModelOutputs
from spreadwatch.log.schema import NONE, PostKind, VerdictKind

_PAGES_PER_READ = 32
_FORMAT1_TEXT_FEATURES = np.dtype(
    [
        ("word_vector", "i1", 16),
        ("challenge_probability", "<f4"),
        ("repeats_claim", "?"),
        ("has_known_words", "?"),
    ],
    align=True,
)
_FORMAT1_CLAIM_FEATURES = np.dtype(
    [
        ("token_bits", "<u8", 32),
        ("row", "<i4"),
        ("thread", "<i4"),
        ("word_count", "<i4"),
        ("prior_logit", "<f4"),
    ]
)
_FORMAT1_SCORE_UPDATE = np.dtype(
    [("row", "<i4"), ("user", "<i4"), ("score", "<f4"), ("alert_transition", "<i4")]
)


class _Page(Struct, array_like=True):
    """One batch of a format 1 log. Only the order of the fields is stored."""

    first_row: int
    model_version: str
    extractor_version: str
    rows: bytes
    post_ids: list[str | None]
    parent_ids: list[str | None]
    screen_names: list[str | None]
    new_user_ids: list[str]
    new_thread_ids: list[str]
    late_parent_links: list[tuple[int, int]]
    deleted_post_ids: list[str]
    duplicate_count: int
    text_features: bytes
    claim_features: bytes
    score_updates: bytes
    alerts: list[Alert]


def convert_state_fields(fields: dict[str, Any]) -> dict[str, Any]:
    """Return the `fields` of an incident's `state` hash, in any format, under current names."""
    return fields | {"generation": fields["life"], "format": 1} if "life" in fields else fields


def is_outdated(client: Any, key_prefix: str) -> bool:
    """Return whether the incident whose keys have `key_prefix` is stored in format 1."""
    return client.hexists(key_prefix + "state", "life")


def read_entries(
    client: Any, key_prefix: str, incident: str, start: LogPosition
) -> Iterator[LogEntry]:
    """Yield the format 1 log of `incident` from `start` on, converted to current entries."""
    log_key, position = key_prefix + "log", LOG_START
    thread_ids: list[str] = []
    last_post_time = MIN_EVENT_TIME.timestamp()
    if client.llen(log_key) <= start.batch_count:
        return
    while pages := client.lrange(
        log_key, position.batch_count, position.batch_count + _PAGES_PER_READ - 1
    ):
        for page in (msgspec.msgpack.decode(encoded_page, type=_Page) for encoded_page in pages):
            thread_ids += page.new_thread_ids
            rows = np.frombuffer(page.rows, schema.LOG_ROW).copy()
            last_post_time = rows["time"][np.isin(rows["kind"], list(PostKind))].max(
                initial=last_post_time
            )
            entry = _convert_page(
                page,
                rows,
                position,
                _extract_non_posts(page, rows, incident, thread_ids, last_post_time),
            )
            if position.batch_count >= start.batch_count:
                yield (
                    entry.slice_from(start) if position.batch_count == start.batch_count else entry
                )
            position = entry.stop


def _extract_non_posts(
    page: _Page, rows: np.ndarray, incident: str, thread_ids: list[str], last_post_time: float
) -> list[tuple[int, NonPost]]:
    """Return the verdicts and deletions of `page`, each with the number of rows before it.

    Format 1 stores no time for a deletion, so it gets `last_post_time`.
    """
    verdicts: list[tuple[int, NonPost]] = []
    for index in np.flatnonzero(~np.isin(rows["kind"], list(PostKind))).tolist():
        timestamp, thread_index, kind, replay = rows[["time", "thread", "kind", "replay"]][
            index
        ].item()
        verdict = Verdict(
            incident,
            thread_ids[thread_index],
            kind != VerdictKind.NON_RUMOUR,
            datetime.fromtimestamp(timestamp, UTC),
        )
        verdict.veracity, verdict.replay = (
            "true" if kind == VerdictKind.TRUE_RUMOUR else None,
            replay,
        )
        verdicts.append((page.first_row + index, verdict))
    deletion_time, stop_row = (
        datetime.fromtimestamp(last_post_time, UTC),
        page.first_row + len(rows),
    )
    return verdicts + [
        (stop_row, Delete(incident, post_id, deletion_time)) for post_id in page.deleted_post_ids
    ]


def _convert_page(
    page: _Page, rows: np.ndarray, start: LogPosition, non_posts: list[tuple[int, NonPost]]
) -> LogEntry:
    """Convert `page` into a log entry that begins at `start`. `rows` is modified in place.

    Restoration extracts the text features again from the stored texts. The converted features are
    the fallback for posts whose text was deleted.
    """
    rows["repost"] = np.where(rows["kind"] == PostKind.REPOST, True, NONE)
    text_features = _convert_records(
        page.text_features, _FORMAT1_TEXT_FEATURES, schema.POST_TEXT_FEATURES
    )
    text_features["is_verbatim"] = (rows["kind"] == PostKind.REPOST) & rows["replies_to_root"]
    claim_features = _convert_records(
        page.claim_features, _FORMAT1_CLAIM_FEATURES, schema.CLAIM_FEATURES
    )
    score_updates = _convert_records(page.score_updates, _FORMAT1_SCORE_UPDATE, schema.SCORE_UPDATE)
    score_updates["claim"] = NONE
    model_outputs = text_features.tobytes(), claim_features.tobytes(), score_updates.tobytes()
    columns = (
        page.post_ids,
        page.parent_ids,
        page.screen_names,
        page.new_user_ids,
        page.new_thread_ids,
    )
    return LogEntry(
        EventColumns(
            start,
            1,
            page.duplicate_count,
            rows.tobytes(),
            *columns,
            non_posts,
            page.late_parent_links,
        ),
        ModelOutputs(page.model_version, "", *model_outputs, page.alerts),
    )


def _convert_records(content: bytes, old_dtype: np.dtype, new_dtype: np.dtype) -> np.ndarray:
    """Copy the `old_dtype` records in `content`, by field name, into zeroed `new_dtype` records."""
    old_records = np.frombuffer(content, old_dtype)
    new_records = np.zeros(len(old_records), new_dtype)
    for name in old_dtype.names or ():
        new_records[name] = old_records[name]
    return new_records
