"""Synchronises a live feed's journal with an in-process run, which a restart rebuilds from it."""

from collections.abc import Iterable

from msgspec.structs import replace

from spreadwatch.core.days import get_feed_name
from spreadwatch.core.events import Event, FactCheck, Post, Trust, encode_json
from spreadwatch.engine.event_kinds.decoding import decode_event
from spreadwatch.log.erasure.redaction import Redactor, strip_text_and_profile
from spreadwatch.replay.live.state import FeedState
from spreadwatch.replay.timeline import EncodedBatch
from spreadwatch.stream.processing.erasures import ErasureProcessor
from spreadwatch.stream.store.memory import MemoryStore


class FeedJournal:
    """Applies the store's deletions and redactions to the journal. The store is authoritative.

    The journal also records the events propagated between days and the digests of erased
    people, so that both outlive the day that they came from.
    """

    def __init__(self, state: FeedState) -> None:
        self._state, self._carried_events = state, list[Event]()
        self._changed_posts = list[tuple[str, str]]()  # (feed, post id)
        self.store = MemoryStore(self._add_changed_posts)
        for user_id, digest in state.get_erased_digests():
            self.store.add_erased_user(user_id, [digest])
        self._erasures = ErasureProcessor(self.store)
        self._erasures.poll_erased_users()

    def add_carried_events(self, events: Iterable[Event]) -> None:
        """Queue `events`, which were propagated between days, for the next `save_changes`."""
        self._carried_events += events

    def discard_carried_events(self, journal_batch: EncodedBatch) -> None:
        """Drop the queued events, which replaying the journal to `journal_batch` generated again.

        A trust decision stays queued until the journal shows it: the last run may have ended
        between a decision in the console and its next batch.
        """
        decisions = [event for event in self._carried_events if type(event) is Trust]
        records = set(journal_batch.records if decisions else ())
        self._carried_events = [event for event in decisions if encode_json(event) not in records]

    def save_changes(self, batch: EncodedBatch) -> None:
        """Write the store's changes to the journal. The store must have just scored `batch`."""
        state, previous_people = self._state, self._erasures.erased_people
        self._erasures.poll_erased_users()
        people = self._erasures.erased_people
        for event in map(decode_event, batch.records if people.digests_by_user else ()):
            if type(event) is Post and self._redact_event(event) != event:  # redacted on arrival
                self._add_changed_posts(event.incident, [event.id])
        has_new_erasure = people is not previous_people
        if not (self._carried_events or self._changed_posts or has_new_erasure):
            return
        with state.begin_transaction():
            state.append_to_journal(self._carried_events, map(encode_json, self._carried_events))
            state.rewrite_posts(self._changed_posts, self._redact_event)
            if has_new_erasure:
                state.rewrite_non_posts(self._redact_event)
                state.add_erased_digests(
                    (user_id, digest)
                    for user_id, digests in people.digests_by_user.items()
                    for digest in digests.difference(
                        previous_people.digests_by_user.get(user_id, ())
                    )
                )
        self._carried_events, self._changed_posts = [], []
        state.purge_deleted_pages()

    def _add_changed_posts(self, incident: str, post_ids: Iterable[str]) -> None:
        """Queue the journal's copies of `post_ids` to be rewritten by the next `save_changes`."""
        feed = get_feed_name(incident)
        self._changed_posts += ((feed, post_id) for post_id in post_ids)

    def _redact_event(self, event: Event) -> Event:
        """Return `event` redacted as in the store. Its text is empty if its day has expired."""
        people = self._erasures.erased_people
        if isinstance(event, Post | FactCheck) and (
            post_id := event.id if isinstance(event, Post) else event.post_id
        ):
            text = self.store.get_texts(event.incident, [post_id]).get(post_id, "")
            event = replace(event, text=text)
        redactor = Redactor(people, event.incident)
        if isinstance(event, Post):
            event = redactor.redact_parent_name(event)
            is_erased = (
                event.user_id in people.digests_by_user
                and event.user_id in people.get_incident_user_ids(event.incident)
            )
            return strip_text_and_profile(event) if is_erased else event
        return redactor.redact_event(event)
