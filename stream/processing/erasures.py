"""Execution of erasures in a store, and exclusion of erased users from all later events.

An `Erase` commits like any event, and that commit marks its incident as pending redaction.
`redact_incident` then removes the user from the log and the texts. It is idempotent, and a worker
that is killed midway leaves the mark for the next worker.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence, Set
from functools import cache
from typing import TYPE_CHECKING

from spreadwatch.core.errors import StaleStateError
from spreadwatch.core.events import Alert, ClaimUpdate, Erase, Event, Post
from spreadwatch.log.erasure.identity import (
    THREAD,
    compute_digest,
    digest_feed,
    get_handle_forms,
    is_globally_unique,
    is_placeholder_user,
    is_same_person,
    normalise_handle,
)
from spreadwatch.log.erasure.post_identity import (
    digest_account,
    digest_user_handles,
    find_named_accounts,
    get_parent_user_id,
    group_posts_by_user,
)
from spreadwatch.log.erasure.quotations import SentenceIndex, digest_sentences
from spreadwatch.log.erasure.redaction import ErasedPeople, Redactor
from spreadwatch.stream.processing.batches import CommitBatch
from spreadwatch.stream.processing.erasure_propagation import read_log
from spreadwatch.stream.store.interface import Store

if TYPE_CHECKING:
    from spreadwatch.engine.engine import Engine


class ErasureProcessor:
    """A cache of a store's erased users, with the operations that remove their data."""

    def __init__(self, store: Store) -> None:
        self._store, self._revision, self.erased_people = store, 0, ErasedPeople({})
        # By incident: each user id and digests that its next redaction must store.
        self._pending_digests = defaultdict[str, list[tuple[str, set[str]]]](list)

    def poll_erased_users(self) -> None:
        """Reload the erased users if the store's erasure revision has changed."""
        if (revision := self._store.get_erasure_revision()) != self._revision:
            self._revision, self.erased_people = (
                revision,
                ErasedPeople(self._store.get_erased_users()),
            )

    def redact_alert(self, alert: Alert) -> Alert:
        """Return `alert` with the currently erased users redacted."""
        self.poll_erased_users()
        return Redactor(self.erased_people, alert.incident).redact_alert(alert)

    def redact_claim_update(self, update: ClaimUpdate) -> ClaimUpdate:
        """Return `update` with the currently erased users redacted."""
        self.poll_erased_users()
        return Redactor(self.erased_people, update.incident).redact_claim_update(update)

    def redact_events(
        self, events: Sequence[Event], engine: Engine, batch: CommitBatch
    ) -> Sequence[Event]:
        """Return `events` redacted, preceded by an `Erase` for each erased user new to `engine`.

        If the incident already has rows, those erasures are also added to `batch`.
        """
        if batch.erasures:
            self._digest_posts_after_erasures(engine.incident, events)
        if not self.erased_people.digests_by_user:
            return events
        incident, posts = engine.incident, [event for event in events if type(event) is Post]
        erased_ids = self._find_erased_accounts(events, posts, engine)
        known_ids = erased_ids | self.erased_people.get_incident_user_ids(incident)

        @cache
        def get_other_handles() -> set[str]:
            accounts = find_named_accounts(posts)
            handles = {handle for user_id, handle in accounts if user_id not in known_ids}
            return {form for handle in handles for form in get_handle_forms(handle)}

        @cache
        def has_namesake(name: str) -> bool:
            """Return whether a user who is not erased also has the handle `name`."""
            return _is_handle_taken(engine, name) or name in get_other_handles()

        erased_ids |= self._find_erased_placeholders(posts, has_namesake)
        if erased_ids:
            for user_id, digests in self._digest_posts(incident, erased_ids, posts):
                self._add_digests(user_id, digests)
            self.poll_erased_users()
        redactor = Redactor(self.erased_people, incident, has_namesake)
        if erased_ids:
            events = [
                redactor.redact_parent_name(event) if type(event) is Post else event
                for event in events
            ]
            parent_ids = (event.parent_user_id for event in events if type(event) is Post)
            erased_ids |= redactor.erased_user_ids.intersection(parent_ids)
        erasures = [
            Erase(incident, user_id, first_event.created_at, first_event.replay)
            for first_event in (posts or events)[:1]
            for user_id in sorted(erased_ids)
            if not engine.has_erased_user(user_id)
        ]
        if engine.log_position.row_count:  # its existing log may mention them
            batch.erasures += erasures
        return [*erasures, *redactor.redact_events(events)]

    def _find_erased_accounts(
        self, events: Sequence[Event], posts: Sequence[Post], engine: Engine
    ) -> set[str]:
        """Return the ids, other than placeholders', by which `events` refer to erased people.

        An account that is new under the handle of a person who was erased without an id is theirs.
        """
        people, incident = self.erased_people, engine.incident
        referenced_ids = {post.user_id for post in posts} | {post.parent_user_id for post in posts}
        if len(posts) < len(events):
            non_posts = (event for event in events if not isinstance(event, Post | Erase))
            referenced_ids |= {
                event.target_id for event in non_posts if event.target_type == "user"
            }
        candidate_ids = people.digests_by_user.keys() & referenced_ids
        erased_ids = {
            user_id
            for user_id, user_posts in group_posts_by_user(posts, candidate_ids).items()
            if not is_placeholder_user(user_id)
            and (
                engine.has_erased_user(user_id)
                or self._is_erased_person(incident, user_id, user_posts)
            )
        }
        if people.has_unidentified_person:
            erased_ids.update(
                user_id
                for user_id, handle in find_named_accounts(posts)
                if people.is_known_only_by_handle(handle)
                and not _is_handle_taken(engine, normalise_handle(handle))
            )
        return erased_ids

    def _find_erased_placeholders(
        self, posts: Sequence[Post], has_namesake: Callable[[str], bool]
    ) -> set[str]:
        """Return the placeholder ids of those parents of `posts` that are erased people."""
        return {
            user_id
            for user_id, handle in {
                (get_parent_user_id(post), post.parent_screen_name) for post in posts
            }
            if user_id
            and is_placeholder_user(user_id)
            and self.erased_people.get_placeholder_owners(user_id)
            and not (handle and has_namesake(normalise_handle(handle)))
        }

    def redact_incident(self, incident: str) -> None:
        """Remove the erased users from the stored log and texts of `incident`.

        Their digests are stored first, since those are computed from the data that is removed.
        """
        store, log = self._store, read_log(self._store, incident)
        self.poll_erased_users()
        for user_id, digests in self._pending_digests.pop(incident, ()):
            self._add_digests(user_id, digests)
        erased_ids = log.find_erased_users()
        user_ids = erased_ids | self.erased_people.get_incident_user_ids(incident)
        posts_by_user, implied_posts = log.find_posts(user_ids), log.find_implied_posts(user_ids)
        for user_id in erased_ids | posts_by_user.keys() | implied_posts.keys():
            posts = posts_by_user[user_id]
            content_digests = log.digest_content(sorted([*posts, *implied_posts[user_id]]))
            self._add_digests(user_id, log.digest_identity(user_id, posts) | content_digests)
        self.poll_erased_users()
        redactions = list(log.plan_redactions(self.erased_people))
        for redaction in redactions:
            store.replace_texts(incident, redaction.changed_texts, [])
        for old_entry, new_entry, _, deleted_ids in redactions:
            store.replace_texts(incident, {}, deleted_ids)
            if new_entry != old_entry and not store.replace_entry(incident, old_entry, new_entry):
                raise StaleStateError(f"the log of {incident!r} changed during its redaction")

    def _add_digests(self, user_id: str, digests: set[str]) -> None:
        """Store those of `digests` that are not yet cached for the erased user `user_id`."""
        if new_digests := digests.difference(self.erased_people.digests_by_user.get(user_id, ())):
            self._store.add_erased_user(user_id, new_digests)

    def _digest_posts(
        self, incident: str, user_ids: Set[str], posts: Sequence[Post]
    ) -> Iterator[tuple[str, set[str]]]:
        """Yield each of the erased `user_ids` with the digests that the new `posts` add for it."""
        for user_id, user_posts in group_posts_by_user(posts, user_ids).items():
            own_posts = [post for post in user_posts if post.user_id == user_id and not post.repost]
            reposts = {
                (post.thread_id, post.text): post
                for post in user_posts
                if post.repost and get_parent_user_id(post) == user_id
            }
            digests = self._digest_texts(incident, [*own_posts, *reposts.values()], posts)
            yield (
                user_id,
                digests | digest_user_handles(user_id, user_posts) | {digest_feed(incident)},
            )

    def _digest_posts_after_erasures(self, incident: str, events: Sequence[Event]) -> None:
        """Cache the digests of the posts that follow their user's `Erase` in `events`.

        The log never has their text or handle, so `redact_incident` cannot compute these.
        """
        for index, erase in enumerate(events):
            if type(erase) is Erase:
                posts = [event for event in events[index:] if type(event) is Post]
                self._pending_digests[incident] += self._digest_posts(
                    incident, {erase.user_id}, posts
                )

    def _is_erased_person(self, incident: str, user_id: str, posts: Sequence[Post]) -> bool:
        """Return whether `user_id` in `incident` is the erased person with that id.

        `posts` are by them or answer them. A user with no post or handle needs stronger evidence.
        """
        digests = digest_account(incident, user_id, posts)
        if digests == {digest_feed(incident)} and not is_globally_unique(user_id):
            return user_id in self.erased_people.get_incident_user_ids(incident)
        return is_same_person(user_id, self.erased_people.digests_by_user[user_id], digests)

    def _digest_texts(
        self, incident: str, originals: Sequence[Post], batch_posts: Sequence[Post]
    ) -> set[str]:
        """Return the digests that detect later quotations of an erased user's new `originals`.

        A sentence that is also in the thread's root post, by another user, is excluded.
        """
        digests = set[str]()
        root_ids = {post.thread_id for post in originals} - {post.id for post in originals}
        root_texts = self._store.get_texts(incident, list(root_ids))
        root_texts |= {post.id: post.text for post in batch_posts if post.id in root_ids}
        for post in originals:
            sentence_digests = digest_sentences(post.text)
            root_matches = SentenceIndex(sentence_digests).find_sentences(
                root_texts.get(post.thread_id, "")
            )
            digests |= sentence_digests.difference(digest for digest, _, _ in root_matches)
            digests.add(compute_digest(THREAD, post.thread_id))
        return digests


def _is_handle_taken(engine: Engine, handle: str) -> bool:
    """Return whether an identified account in `engine` has the normalised `handle`."""
    user_id = engine.ids.handles.user_ids.get(handle)
    return engine.has_handle(handle) or bool(user_id and not is_placeholder_user(user_id))
