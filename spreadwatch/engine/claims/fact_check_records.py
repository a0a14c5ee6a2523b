"""Prepares the fact-checks of a batch for the compiled loop, which sees only their rows."""

from collections.abc import Mapping, Sequence

import numpy as np

from spreadwatch.core.events import Event, FactCheck, NonPost
from spreadwatch.engine.state import EngineState
from spreadwatch.log.deduplication import FactCheckDeduplicator, get_verdict_kind
from spreadwatch.log.entries import LogEntry
from spreadwatch.log.schema import NONE


def write_pending_fact_checks(
    state: EngineState, fact_checks: FactCheckDeduplicator, entry: LogEntry
) -> None:
    """Write to `state` a record for each fact-check in `entry`, which is about to be applied."""
    applied_count = state.totals["fact_checks"][0]
    if pending := fact_checks.applied[applied_count:]:
        records = state.fact_checks[applied_count : len(fact_checks.applied)]
        claim_features = entry.get_claim_features()
        records["claim_features"] = claim_features[claim_features["thread"] == NONE]
        records["verdict"] = list(map(get_verdict_kind, pending))
        records["date"] = [fact_check.created_at.timestamp() for fact_check in pending]
        records["replaced_index"] = fact_checks.replaced_indices[applied_count:]
        records["is_desk_verdict"] = [bool(fact_check.post_id) for fact_check in pending]


def reuse_claim_features(
    state: EngineState,
    fact_checks: FactCheckDeduplicator,
    entry: LogEntry,
    row_events: Sequence[Event],
) -> None:
    """Give each fact-check in `entry` with no text the features of the first on its subject.

    The text is empty if the post that the fact-check copies has been erased. `row_events` has the
    event of each row of `entry`.
    """
    if not (entry.events.non_posts and fact_checks.first_index_by_post_id):
        return
    claim_features = entry.get_claim_features().copy()
    applied_count = state.totals["fact_checks"][0]
    # Only a fact-check's features have no thread.
    feature_indices = np.flatnonzero(claim_features["thread"] == NONE)
    for feature_index in feature_indices.tolist():
        row_index = int(claim_features["row"][feature_index])
        event = row_events[row_index - entry.start.row_count]
        if type(event) is FactCheck and not event.text:
            first_index = fact_checks.first_index_by_post_id[event.subject]
            claim_features[feature_index] = (
                state.fact_checks["claim_features"][first_index]
                if first_index < applied_count
                else claim_features[feature_indices[first_index - applied_count]]
            )
            claim_features["row"][feature_index] = row_index
    entry.model_outputs.claim_features = claim_features.tobytes()


def get_fact_check_text(event: Event) -> str:
    """Return the text of `event` if it is a fact-check, and otherwise an empty string."""
    return event.text if isinstance(event, FactCheck) else ""


def get_stored_fact_check_text(event: NonPost, texts: Mapping[str, str]) -> str | None:
    """Return `get_fact_check_text` for a logged `event`, or None if its text has been deleted.

    A fact-check that copies a post is logged without its text, which is looked up in `texts`.
    """
    if type(event) is FactCheck and event.post_id:
        return texts.get(event.post_id)
    return get_fact_check_text(event)
