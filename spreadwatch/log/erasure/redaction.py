"""Redacts the handles and sentences of erased people from texts, events and alerts."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from msgspec.structs import replace

from spreadwatch.core.events import Alert, ClaimUpdate, Event, FactCheck, NonPost, Post, Spreader
from spreadwatch.log.erasure.identity import (
    ALIAS,
    ANY_FEED,
    FEED,
    HANDLE,
    THREAD,
    compute_digest,
    digest_feed,
    is_placeholder_user,
    make_placeholder_user_id,
    normalise_handle,
    upgrade_digest,
)
from spreadwatch.log.erasure.mentions import find_handles
from spreadwatch.log.erasure.quotations import SentenceIndex

ERASED_PLACEHOLDER = "[erased]"
_MANUAL_REPOST = re.compile(rf"(?is)((?:\b[RM]T|[\"“]) ?@{re.escape(ERASED_PLACEHOLDER)}:?).*")


def strip_text_and_profile(post: Post) -> Post:
    """Return `post` without its text, screen name and profile fields. Its ids are kept."""
    return replace(post, text="", screen_name=None, followers=None, favourites=None, verified=None)


class ErasedPeople:
    """Everyone who has been erased, indexed by their digests."""

    def __init__(self, digests_by_user: Mapping[str, Iterable[str]]) -> None:
        self.digests_by_user = {
            user_id: set(map(upgrade_digest, digests))
            for user_id, digests in digests_by_user.items()
        }
        self._owners = defaultdict[str, set[str]](set)
        for user_id, digests in self.digests_by_user.items():
            for digest in digests:
                if digest.startswith((HANDLE, ALIAS, FEED, THREAD)):
                    self._owners[digest].add(user_id)
        self.has_unidentified_person = any(
            self._owners.get(user_id) == {user_id} for user_id in self.digests_by_user
        )
        self._sentence_indices: dict[str, SentenceIndex] = {}

    def get_owners(self, kind: str, plaintext: str) -> Collection[str]:
        """Return the ids of the erased users that have the digest of `kind` and `plaintext`.

        `kind` is HANDLE, ALIAS, FEED or THREAD.
        """
        return self._owners.get(compute_digest(kind, plaintext), ())

    def get_placeholder_owners(self, placeholder_id: str) -> Collection[str]:
        """Return the ids of the erased users that have the handle of `placeholder_id`."""
        return self._owners.get(placeholder_id, ())

    def is_known_only_by_handle(self, handle: str) -> bool:
        """Return whether the only erased user with `handle` is its placeholder."""
        placeholder_id = make_placeholder_user_id(handle)
        return self._owners.get(placeholder_id) == {placeholder_id}

    def get_incident_user_ids(self, incident: str) -> set[str]:
        """Return the user ids that are known to belong to erased people in `incident`."""
        return {*self._owners.get(digest_feed(incident), ()), *self._owners.get(ANY_FEED, ())}

    def get_sentence_index(self, user_id: str) -> SentenceIndex:
        if user_id not in self._sentence_indices:
            self._sentence_indices[user_id] = SentenceIndex(self.digests_by_user[user_id])
        return self._sentence_indices[user_id]


class Redactor:
    """Redacts the texts of one incident.

    `is_handle_shared(handle)` returns whether a user who is not erased has `handle` in that
    incident, with or without a server.
    """

    def __init__(
        self,
        people: ErasedPeople,
        incident: str,
        is_handle_shared: Callable[[str], bool] = lambda handle: False,
    ) -> None:
        self._people = people
        self._is_handle_shared = is_handle_shared
        self.erased_user_ids = people.get_incident_user_ids(incident)

    def redact_events(self, events: Sequence[Event]) -> list[Event]:
        """Return `redact_event` of each of `events`, with a fast path for unaffected posts."""
        posts, people = [event for event in events if type(event) is Post], self._people
        thread_ids = {
            thread_id
            for thread_id in {post.thread_id for post in posts}
            if people.get_owners(THREAD, thread_id)
        }
        handles = {
            handle for handle, _, _ in find_handles("\n".join([post.text for post in posts]))
        }
        has_mention = any(
            people.get_owners(kind, handle) for handle in handles for kind in (HANDLE, ALIAS)
        )
        return [
            self.redact_event(event)
            if type(event) is not Post
            or has_mention
            or event.thread_id in thread_ids
            or event.parent_user_id in people.digests_by_user
            else event
            for event in events
        ]

    def redact_event[Kind: Event](self, event: Kind) -> Kind:
        """Return `event` without the handles and sentences of erased people, or notes about them.

        The engine, and not this method, empties the posts that they wrote.
        """
        match event:
            case Post():
                is_root = event.id == event.thread_id
                text = self.redact_text(event.text, event.thread_id, is_root, event.parent_user_id)
                return replace(event, text=text)
            case NonPost() if note := getattr(event, "note", None):
                is_about_erased_user = (
                    event.target_type == "user" and event.target_id in self.erased_user_ids
                )
                return replace(event, note=None if is_about_erased_user else self.redact_text(note))
            case FactCheck() if event.post_id:
                is_author_erased = event.user_id in self.erased_user_ids
                return replace(event, text="" if is_author_erased else self.redact_text(event.text))
            case FactCheck():
                url = event.url if self.redact_text(event.url or "") == event.url else None
                return replace(event, text=self.redact_text(event.text), url=url)
        return event

    def redact_parent_name(self, post: Post) -> Post:
        """Return `post` with an id in place of its `parent_screen_name`, if that is erased here."""
        handle, user_id = post.parent_screen_name, post.parent_user_id
        if not handle:
            return post
        if not user_id or is_placeholder_user(user_id):
            owners = self._resolve_handle(normalise_handle(handle), ()) & self.erased_user_ids
            user_id = min(sorted(owners), key=is_placeholder_user, default=None)
        if user_id in self.erased_user_ids:
            return replace(post, parent_user_id=user_id, parent_screen_name=None)
        return post

    def is_erased_parent(self, user_id: str, handle: str) -> bool:
        """Return whether a post's parent, `user_id` with the name `handle`, is an erased person."""
        return user_id in self.erased_user_ids or (
            is_placeholder_user(user_id)
            and bool(self._resolve_handle(normalise_handle(handle), ()))
        )

    def redact_alert(self, alert: Alert) -> Alert:
        """Return `alert` with its reasons redacted, and without the profile of an erased user.

        A review's note is in the alert's first reason, so the reasons of an erased user's reviewed
        alert are replaced by the decision.
        """
        if alert.user_id in self.erased_user_ids:
            reasons = [alert.review] if alert.review else alert.reasons
            alert = replace(alert, screen_name=None, verified=None, reasons=reasons)
        reasons = list(map(self.redact_text, alert.reasons))
        return alert if reasons == alert.reasons else replace(alert, reasons=reasons)

    def redact_claim_update(self, update: ClaimUpdate) -> ClaimUpdate:
        """Return `update` without the screen names of erased users. Their ids and counts stay."""

        def redact_spreader(spreader: Spreader) -> Spreader:
            is_erased = spreader.user_id in self.erased_user_ids
            return replace(spreader, screen_name=None) if is_erased else spreader

        return replace(
            update,
            source=update.source and redact_spreader(update.source),
            spreaders=list(map(redact_spreader, update.spreaders)),
        )

    def redact_text(
        self,
        text: str,
        thread_id: str = "",
        is_root: bool = False,
        parent_user_id: str | None = None,
    ) -> str:
        """Return `text` without erased people's handles, or their sentences if it may quote them.

        It may quote a person if it mentions them, if `parent_user_id` is their id, or if they
        posted in `thread_id` and `is_root` is false.
        """
        thread_user_ids = self._people.get_owners(THREAD, thread_id) if thread_id else ()
        quoted_users = set(() if is_root else thread_user_ids)
        if parent_user_id in self._people.digests_by_user:
            quoted_users.add(parent_user_id)
        parts, position = list[str](), 0
        for handle, start, end in find_handles(text):
            if user_ids := self._resolve_handle(handle, thread_user_ids):
                quoted_users |= user_ids
                parts += text[position:start], ERASED_PLACEHOLDER
                position = end
        if parts:
            text = _MANUAL_REPOST.sub(
                rf"\1 {ERASED_PLACEHOLDER}", "".join([*parts, text[position:]])
            )
        for user_id in sorted(quoted_users):
            text = self._people.get_sentence_index(user_id).replace_sentences(
                text, ERASED_PLACEHOLDER
            )
        return text

    def _resolve_handle(self, handle: str, thread_user_ids: Collection[str]) -> set[str]:
        """Return the ids of the erased users that `handle` refers to.

        If another user shares `handle`, only `thread_user_ids`, who posted in the thread, qualify.
        """
        user_ids = set(self._people.get_owners(HANDLE, handle))
        user_ids |= self.erased_user_ids.intersection(self._people.get_owners(ALIAS, handle))
        if user_ids and self._is_handle_shared(handle):
            return user_ids & self.erased_user_ids.intersection(thread_user_ids)
        return user_ids
