"""The engine of one incident, which turns events into state changes and alerts without I/O."""

from collections.abc import Iterable, Mapping, Sequence, Sized

import numpy as np
from msgspec.structs import replace

from spreadwatch.core.errors import StaleStateError
from spreadwatch.core.events import Alert, Erase, Event, FactCheck, NonPost, Post
from spreadwatch.core.jit import enable_jit_cache
from spreadwatch.core.policy import Policy
from spreadwatch.engine import loop
from spreadwatch.engine.alerts.clearing import MUTED_REASON, NO_EVIDENCE_REASON, clear_alerts
from spreadwatch.engine.alerts.reasons import ResolvedIds, build_alert, describe_post
from spreadwatch.engine.alerts.rules import AlertContext, AlertRules
from spreadwatch.engine.claim_updates.records import build_claim_updates
from spreadwatch.engine.claims.fact_check_records import (
    get_fact_check_text,
    get_stored_fact_check_text,
    reuse_claim_features,
    write_pending_fact_checks,
)
from spreadwatch.engine.event_kinds.table import DEDUPLICATOR_TYPES, HANDLERS
from spreadwatch.engine.results import BatchResult, Totals, UserPairs, UserSnapshot
from spreadwatch.engine.row_batch import build_row_batch
from spreadwatch.engine.state import TOTALS, EngineState
from spreadwatch.engine.text_extraction import extract_text_features
from spreadwatch.engine.trust_list import insert_trust_events, list_trust_changes
from spreadwatch.engine.users.user_records import build_user_snapshot
from spreadwatch.log.encoder import EventEncoder
from spreadwatch.log.entries import LOG_START, EventColumns, LogEntry, ModelOutputs
from spreadwatch.log.erasure.identity import get_handle_forms
from spreadwatch.log.schema import NONE, SCORE_UPDATE, AlertTransition
from spreadwatch.model.model import Model

_SHARED_TOTALS_FIELDS = [name for name in TOTALS.names or () if name in Totals.__struct_fields__]


class Engine:
    """The scorer of one incident, which holds its state in memory.

    `process` scores new events. `restore_entry` applies the resulting log entries, and reaches the
    same state. Alerts and claim updates are each numbered from `sequence` + 1. Outside the engine,
    only `spreadwatch.queries` reads `ids` and `state`. The module `snapshot` saves and loads it.
    """

    def __init__(
        self, incident: str, model: Model, policy: Policy | None = None, sequence: int = 0
    ) -> None:
        enable_jit_cache()
        self.incident, self.model, self.policy = incident, model, policy or Policy()
        self.log_position = LOG_START  # the end of the last entry applied
        self.first_sequence = sequence
        self.saw_labels = False  # whether the model was trained on any of these threads
        self.ids = EventEncoder({name: create() for name, create in DEDUPLICATOR_TYPES.items()})
        self.state = EngineState.create_empty()
        self.index_by_hour: dict[int, int] = {}  # into `state.hourly_alert_counts`
        self._rules = AlertRules.from_policy(self.policy)
        self.sample_rate = 0.0  # fraction of score updates whose GCN inputs go to `samples`
        self.samples: list[np.ndarray] = []
        self._handle_forms, self._indexed_row_count = set[str](), 0

    def set_model(self, model: Model) -> None:
        """Use `model` for later events. It must have the same base as the current model.

        No existing score or alert changes.
        """
        assert model.base_version == self.model.base_version, (
            "a new base model needs a restored engine"
        )
        self.model = model

    def process(self, events: Iterable[Event]) -> LogEntry:
        """Score `events` in order of arrival, and return their log entry."""
        entry, _ = self._process_events(events)
        self._delete_erased_users_posts(entry)
        return entry

    def process_batch(self, events: Iterable[Event]) -> BatchResult:
        """Score `events` like `process`, and return the entry with all else that a store keeps."""
        old_link_count, deletions = len(self.links), self.ids.deletions
        entry, row_events = self._process_events(events)
        new_links, all_deleted_ids = self.links[old_link_count:], deletions.deleted_post_ids
        texts = {
            event.id: event.text
            for event in row_events
            if type(event) is Post and event.id not in all_deleted_ids
        }
        for fact_check in row_events if entry.events.non_posts else ():
            if (
                type(fact_check) is FactCheck
                and fact_check.text
                and fact_check.post_id
                and fact_check.post_id not in all_deleted_ids
            ):
                texts[fact_check.subject] = fact_check.text
        newly_deleted_ids, deletions.newly_deleted_ids = deletions.newly_deleted_ids, []
        rows = entry.get_rows()
        changed_users = np.concatenate(
            (
                entry.get_score_updates()["user"],
                new_links[:, 1],
                rows["parent_user"],
                self.state.threads["author"][rows["thread"][rows["thread"] != NONE]],
            )
        )
        self._delete_erased_users_posts(entry)
        return BatchResult(
            self.incident,
            entry,
            self.get_totals(),
            # `unique_counts` sorts, which is faster than hashing here.
            self._snapshot_users(np.unique_counts(changed_users[changed_users != NONE]).values),
            texts,
            newly_deleted_ids,
            self.aggregate_links(new_links),
        )

    def restore_entry(self, entry: LogEntry, texts: Mapping[str, str] | None = None) -> LogEntry:
        """Apply the log's next `entry`, and return it with the text features of this model.

        `texts`, by post id, is needed only if another extractor version produced the entry's
        features. Raise `StaleStateError` if `entry` does not start at `log_position`.
        """
        if entry.start != self.log_position:
            raise StaleStateError(
                f"entry starts at {entry.start}, but the engine is at {self.log_position}"
            )
        self.ids.restore_entry(entry.events)
        if entry.model_outputs.extractor_version != self.model.extractor_version:
            assert texts is not None, "`texts` is required for an entry from another extractor"
            non_post_texts = {
                row: get_stored_fact_check_text(event, texts)
                for row, event in entry.get_non_posts_by_row().items()
            }
            post_ids_by_row = enumerate(entry.events.post_ids, entry.start.row_count)
            entry = self._add_text_features(
                entry,
                [
                    texts.get(post_id) if post_id else non_post_texts[row]
                    for row, post_id in post_ids_by_row
                ],
            )
        self._apply_rows(self._prepare_row_batch(entry), is_live=False)
        self._advance_log_position(entry)
        self._delete_erased_users_posts(entry)
        return entry

    def apply_trust_list(self) -> BatchResult | None:
        """Log and apply each difference between the policy's trust list and the logged one.

        Return the resulting changes, or None if there are none.
        """
        clock = self.get_totals().clock
        events = list_trust_changes(self.incident, self.policy.trusted, self.ids, clock)
        return self.process_batch(events) if events else None

    def enforce_policy(self, active_alerts: Mapping[str, Alert]) -> BatchResult | None:
        """Clear those `active_alerts`, keyed by user id, that the policy does not allow.

        Return the resulting changes, or None if there are none.
        """
        users = self.state.users[: len(self.ids.users)]
        if not len(user_indices := np.flatnonzero(loop.find_policy_violations(users, self._rules))):
            return None
        reasons = [
            (
                active_alerts[self.ids.users.ids[index]],
                MUTED_REASON if users["is_muted"][index] else NO_EVIDENCE_REASON,
            )
            for index in user_indices.tolist()
        ]
        entry = self._create_empty_entry()
        score_updates = np.array(
            [(NONE, user_index, 0, AlertTransition.REVOKED, NONE) for user_index in user_indices],
            SCORE_UPDATE,
        )
        entry.model_outputs.score_updates = score_updates.tobytes()
        entry.model_outputs.alerts = clear_alerts(
            reasons, self._last_sequence, self.get_totals().clock
        )
        self.restore_entry(entry)
        return BatchResult(
            self.incident, entry, self.get_totals(), self._snapshot_users(user_indices)
        )

    def get_totals(self) -> Totals:
        shared_fields = dict(
            zip(_SHARED_TOTALS_FIELDS, self.state.totals[_SHARED_TOTALS_FIELDS].item(), strict=True)
        )
        return Totals(
            **shared_fields,
            threads=self.log_position.thread_count,
            repeats=self.log_position.duplicate_count,
            claim_updates=self.log_position.claim_update_count,
            model=self.model.version,
            saw_labels=self.saw_labels,
        )

    def get_users(self) -> UserSnapshot:
        """Return the state of every user who has posted or received a reply."""
        return self._snapshot_users(np.arange(self.log_position.user_count))

    def has_logged_event(self, event: NonPost) -> bool:
        """Return whether the log contains `event`, even if it had no effect."""
        return self.ids.has_logged_event(event)

    def has_erased_user(self, user_id: str) -> bool:
        return user_id in self.ids.erased_users

    def has_user(self, user_id: str) -> bool:
        return user_id in self.ids.users

    def has_handle(self, handle: str) -> bool:
        """Return whether anyone has posted under `handle`, given in lower case, on any server."""
        screen_names = self.ids.screen_names
        for screen_name in set(filter(None, screen_names[self._indexed_row_count :])):
            self._handle_forms.update(get_handle_forms(screen_name))
        self._indexed_row_count = len(screen_names)
        return handle in self._handle_forms

    def get_deleted_post_ids(self) -> list[str]:
        """Return the ids of the posts whose text must not be stored."""
        return list(self.ids.deletions.deleted_post_ids)

    @property
    def _last_sequence(self) -> int:
        """The sequence number of the latest alert."""
        return self.first_sequence + self.log_position.alert_count

    @property
    def used_threads(self) -> np.ndarray:
        """A view of `state.threads` without its spare capacity."""
        return self.state.threads[: self.log_position.thread_count]

    @property
    def links(self) -> np.ndarray:
        """The reply links in order, as a [links, 2] array of replier and target user indices."""
        return self.state.links[: self.state.totals["replies_received"][0]]

    def aggregate_links(self, links: np.ndarray) -> UserPairs:
        """Return the distinct undirected user pairs in `links`, with the reply count of each."""
        endpoints = np.sort(links, axis=1).astype(np.int64)
        get_user_id = self.ids.users.ids.__getitem__
        pair_keys, reply_counts = np.unique(
            endpoints[:, 0] << 32 | endpoints[:, 1], return_counts=True
        )
        first_ids, second_ids = (
            list(map(get_user_id, indices.tolist())) for indices in np.divmod(pair_keys, 1 << 32)
        )
        return UserPairs(first_ids, second_ids, reply_counts.tolist())

    def _snapshot_users(self, user_indices: np.ndarray) -> UserSnapshot:
        return build_user_snapshot(user_indices, self.state.users, self.ids)

    def _create_empty_entry(self) -> LogEntry:
        return LogEntry(
            EventColumns(self.log_position),
            ModelOutputs(self.model.version, self.model.extractor_version),
        )

    def _process_events(self, events: Iterable[Event]) -> tuple[LogEntry, list[Event]]:
        """Deduplicate and score `events`, and return their log entry and the event of each row."""
        entry, self.ids.deletions.newly_deleted_ids = self._create_empty_entry(), []
        if self.policy.trusted:
            events = insert_trust_events(events, self.policy.trusted, self.ids)
        row_events = self.ids.encode_events(events, entry.events)
        entry = self._add_text_features(
            entry,
            [
                event.text if type(event) is Post else get_fact_check_text(event)
                for event in row_events
            ],
        )
        reuse_claim_features(self.state, self.ids.fact_checks, entry, row_events)
        score_updates, alert_contexts, claim_summaries = self._apply_rows(
            self._prepare_row_batch(entry), is_live=True
        )
        entry.model_outputs.score_updates = score_updates.tobytes()
        entry.model_outputs.alerts = [
            self._build_alert(context, row_events[context.row - entry.start.row_count], sequence)
            for sequence, context in enumerate(
                map(AlertContext._make, alert_contexts.tolist()), self._last_sequence + 1
            )
        ]
        if len(claim_summaries):
            sequence = self.first_sequence + entry.start.claim_update_count + 1
            entry.model_outputs.claim_updates = build_claim_updates(
                claim_summaries, row_events, entry.start.row_count, self.ids, sequence
            )
        self._advance_log_position(entry)
        return entry, row_events

    def _add_text_features(self, entry: LogEntry, texts: Sequence[str | None]) -> LogEntry:
        """Return a copy of `entry` with the features extracted from `texts`, one text per row."""
        self.ensure_capacity()
        text_features, claim_features = extract_text_features(
            self.model, entry, texts, self.state.threads
        )
        feature_bytes = {
            "text_features": text_features.tobytes(),
            "claim_features": claim_features.tobytes(),
        }
        return LogEntry(
            entry.events,
            replace(
                entry.model_outputs, extractor_version=self.model.extractor_version, **feature_bytes
            ),
        )

    def _prepare_row_batch(self, entry: LogEntry) -> loop.RowBatch:
        """Return the compiled loop's input for `entry`, and prepare `state` to receive it."""
        batch = build_row_batch(entry, self.ids, self.policy, self.index_by_hour)
        self.ensure_capacity()
        write_pending_fact_checks(self.state, self.ids.fact_checks, entry)
        return batch

    def ensure_capacity(self) -> None:
        """Grow the arrays of `state` to fit every row, user, thread, hour and fact-check so far."""
        ids = self.ids
        collections: tuple[Sized, ...] = (
            ids.screen_names,
            ids.users,
            ids.threads,
            self.index_by_hour,
            ids.fact_checks.applied,
        )
        self.state = self.state.ensure_capacity(*map(len, collections))

    def _apply_rows(self, batch: loop.RowBatch, is_live: bool) -> list[np.ndarray]:
        """Apply `batch`, add its sampled GCN inputs to `samples`, and return the loop's outputs.

        They are the score updates, alert contexts and claim summaries; empty unless `is_live`.
        """
        weights = self.model.gcn_weights, self.model.claim_weights
        *outputs, samples = loop.apply_rows(
            self.state, batch, *weights, self._rules, is_live, self.sample_rate
        )
        if len(samples):
            self.samples.append(samples.copy())
        return outputs

    def _delete_erased_users_posts(self, entry: LogEntry) -> None:
        """Mark as deleted every post by a user whom `entry` erases.

        This stops a later repost from storing the text again. The store redacts the texts that it
        already holds.
        """
        ids = self.ids
        for _, event in entry.events.non_posts:
            if type(event) is Erase and event.user_id in ids.users:
                is_own_post = (
                    self.state.posts["user"][: self.log_position.row_count]
                    == ids.users[event.user_id]
                )
                for row in np.flatnonzero(is_own_post).tolist():
                    ids.deletions.mark_deleted(ids.posts.ids[row])

    def _advance_log_position(self, entry: LogEntry) -> None:
        """Move `log_position` to the end of `entry`, and update `saw_labels` for its threads."""
        self.log_position = entry.stop
        self.saw_labels = self.saw_labels or self.model.was_trained_on_threads(
            entry.events.new_thread_ids
        )

    def _build_alert(self, context: AlertContext, event: Event, sequence: int) -> Alert:
        """Resolve the indices in `context` to ids, and return the alert that `event` caused."""
        ids = self.ids
        resolved = ResolvedIds(
            ids.users.ids[context.user],
            ids.get_screen_name(context.user, context.screen_name_row, context.row),
            ids.threads.ids[context.thread],
            None if context.claim == NONE else ids.threads.ids[context.claim],
            None if context.fact_check == NONE else ids.fact_checks.applied[context.fact_check],
            None if context.evidence_row == NONE else ids.posts.ids[context.evidence_row],
        )
        trigger = (
            describe_post(event, context, resolved)
            if isinstance(event, Post)
            else HANDLERS[type(event)].describe_trigger(event, context, resolved)
        )
        return build_alert(context, event, trigger, resolved, sequence, self.model.version)
