"""Builds a claim update's record from the summary that the compiled loop made."""

from collections.abc import Sequence
from typing import Any, get_args

import numpy as np

from spreadwatch.core.events import ClaimStatus, ClaimUpdate, Event, Spreader
from spreadwatch.engine.alerts.clearing import compute_alert_id
from spreadwatch.engine.claim_updates.summary import unpack_summaries
from spreadwatch.engine.results import STORED_DECIMALS
from spreadwatch.log.deduplication import VERDICT_LABELS
from spreadwatch.log.encoder import EventEncoder
from spreadwatch.log.schema import NONE

_STATUSES: tuple[ClaimStatus, ...] = get_args(ClaimStatus)


def build_claim_updates(
    summaries: np.ndarray,
    row_events: Sequence[Event],
    start_row: int,
    ids: EventEncoder,
    first_sequence: int,
) -> list[ClaimUpdate]:
    """Return a record for each of `summaries`, numbered from `first_sequence`.

    `row_events` has the event of each row from `start_row` on.
    """
    return [
        _build_claim_update(summary, row_events[summary.row - start_row], ids, sequence)
        for sequence, summary in enumerate(unpack_summaries(summaries), first_sequence)
    ]


def _build_claim_update(
    summary: Any, event: Event, ids: EventEncoder, sequence: int
) -> ClaimUpdate:
    """Return the record of the update that `event` caused, with ids in place of indices."""
    source, *spreaders = (
        None
        if user_index == NONE
        else Spreader(
            ids.users.ids[user_index],
            ids.get_screen_name(user_index, screen_name_row, summary.row),
            reposts_drawn,
        )
        for user_index, screen_name_row, reposts_drawn in zip(
            summary.users, summary.screen_name_rows, summary.reposts_drawn, strict=True
        )
    )
    claim_id, status = ids.threads.ids[summary.claim], _STATUSES[summary.status]
    return ClaimUpdate(
        compute_alert_id(event.incident, claim_id, sequence, status),
        sequence,
        event.incident,
        claim_id,
        status,
        event.created_at,
        event.replay or summary.is_replay,
        ids.posts.ids[summary.wording_row],
        VERDICT_LABELS.get(summary.verdict),
        round(summary.risk, STORED_DECIMALS),
        source,
        summary.thread_count,
        summary.post_count,
        summary.repost_count,
        round(summary.reach, STORED_DECIMALS),
        summary.last_hour_post_count,
        summary.previous_hour_post_count,
        round(summary.challenge_count / summary.post_count, STORED_DECIMALS),
        list(filter(None, spreaders)),
    )
