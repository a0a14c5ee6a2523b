"""Computes a person's digests from a log, and plans the redaction of erased people from it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from spreadwatch.core.events import Erase, FactCheck
from spreadwatch.log.decoder import TextLookup
from spreadwatch.log.entries import LogEntry
from spreadwatch.log.erasure.identity import (
    THREAD,
    compute_digest,
    digest_feed,
    digest_handles,
    digest_post,
    get_handle_forms,
    is_globally_unique,
    is_placeholder_user,
)
from spreadwatch.log.erasure.quotations import SentenceIndex, digest_sentences
from spreadwatch.log.erasure.redaction import ErasedPeople, Redactor
from spreadwatch.log.id_tables import IdTables
from spreadwatch.log.schema import NONE, PostKind


class AuthoredPost(NamedTuple):
    """A post by one of the users that `IncidentLog.find_posts` searches for."""

    row_index: int
    id: str
    thread_index: int
    time: float
    is_repost: bool
    handle: str | None


class EntryRedaction(NamedTuple):
    """The changes that redact one log entry and its texts."""

    old_entry: LogEntry
    new_entry: LogEntry
    changed_texts: dict[str, str]  # the new texts, by post id
    deleted_ids: list[str]  # the posts whose text must be deleted


class IncidentLog:
    """The whole log of an incident, indexed for an erasure. Each method takes linear time."""

    def __init__(self, incident: str, entries: Iterable[LogEntry], get_texts: TextLookup) -> None:
        self._incident, self._entries, self._get_texts = incident, list(entries), get_texts
        id_tables = IdTables(self._entries)
        self._user_ids, self._thread_ids = id_tables.user_ids, id_tables.thread_ids

    def find_erased_users(self) -> set[str]:
        """Return the user id of each `Erase` event in the log."""
        events = (event for entry in self._entries for _, event in entry.events.non_posts)
        return {event.user_id for event in events if type(event) is Erase}

    def find_posts(self, user_ids: Set[str]) -> dict[str, list[AuthoredPost]]:
        """Return the posts of each of `user_ids` that has any, by user id."""
        posts = defaultdict[str, list[AuthoredPost]](list)
        is_selected = self._build_user_mask(user_ids)
        for entry in self._entries:
            rows, events = entry.get_rows(), entry.events
            indices = np.flatnonzero(is_selected[rows["user"]])
            fields = rows[indices][["user", "thread", "time", "kind"]].tolist()
            for index, (user, thread, time, kind) in zip(indices.tolist(), fields, strict=True):
                post_id, handle = events.post_ids[index] or "", events.screen_names[index]
                post = AuthoredPost(
                    entry.start.row_count + index,
                    post_id,
                    thread,
                    time,
                    kind == PostKind.REPOST,
                    handle,
                )
                posts[self._user_ids[user]].append(post)
        return posts

    def find_implied_posts(self, user_ids: Set[str]) -> dict[str, list[AuthoredPost]]:
        """Return, by user id, the posts of `user_ids` that the log has only as reposts.

        Each is represented by its first repost that has a text.
        """
        reposts = list(self._find_reposts(self._build_user_mask(user_ids)))
        texts = self._get_texts([repost.id for _, _, repost in reposts])
        posts, seen_ids = defaultdict[str, list[AuthoredPost]](list), set[str]()
        for user_id, original_id, repost in reposts:
            if original_id not in seen_ids and texts.get(repost.id):
                seen_ids.add(original_id)
                posts[user_id].append(repost)
        return posts

    def find_handles(self, user_id: str, posts: Sequence[AuthoredPost]) -> set[str]:
        """Return the handles in `posts`, and those that other posts give for `user_id`."""
        return {post.handle for post in posts if post.handle}.union(
            self._parent_names_by_user.get(user_id, ())
        )

    def find_joins(self) -> dict[str, str]:
        """Return the id of the account that each placeholder was joined to, by placeholder id."""
        return {
            self._user_ids[placeholder]: self._user_ids[user]
            for entry in self._entries
            for _, placeholder, user in entry.events.user_joins
        }

    def digest_identity(self, user_id: str, posts: Sequence[AuthoredPost]) -> set[str]:
        """Return the digests that distinguish the author of `posts` from others with `user_id`."""
        digests = digest_handles(self.find_handles(user_id, posts))
        if is_placeholder_user(user_id):
            digests.add(user_id)
        if not is_globally_unique(user_id):
            digests |= {digest_post(post.id, post.time) for post in posts}
        return digests | {digest_feed(self._incident)}

    def digest_content(self, posts: Sequence[AuthoredPost]) -> set[str]:
        """Return digests of the threads of `posts`, and of the sentences that originate in `posts`.

        Reposts are ignored, and so is a sentence that another post in those threads had earlier.
        """
        posts = [post for post in posts if not post.is_repost]
        texts, first_rows = self._get_texts([post.id for post in posts]), dict[str, int]()
        for post in posts:
            for digest in digest_sentences(texts.get(post.id, "")):
                first_rows.setdefault(digest, post.row_index)
        thread_indices = {post.thread_index for post in posts}
        sentence_index = SentenceIndex(first_rows)
        for row_index, text in (
            self._read_other_texts(thread_indices, texts.keys()) if first_rows else ()
        ):
            for digest, _, _ in sentence_index.find_sentences(text):
                if row_index < first_rows.get(digest, 0):
                    del first_rows[digest]
        thread_digests = (
            compute_digest(THREAD, self._thread_ids[index]) for index in thread_indices
        )
        return {*thread_digests, *first_rows}

    def plan_redactions(self, people: ErasedPeople) -> Iterator[EntryRedaction]:
        """Yield the changes for each entry from which `people` must be redacted.

        The texts of their posts, and of reposts of those, are to be deleted. All other texts are to
        be redacted. This method writes nothing.
        """
        user_ids = people.get_incident_user_ids(self._incident)
        is_erased = self._build_user_mask(user_ids)
        redactor = Redactor(people, self._incident, self._find_other_handles(user_ids).__contains__)
        erased_post_ids = {
            post.id for posts in self.find_posts(user_ids).values() for post in posts
        }
        erased_post_ids.update(original_id for _, original_id, _ in self._find_reposts(is_erased))
        for entry in self._entries:
            events, rows, texts = entry.events, entry.get_rows(), self._get_texts(entry.text_ids)
            new_texts, deleted_ids = {}, []
            columns = (rows[name].tolist() for name in ("kind", "thread", "parent_user"))
            for post_id, parent_id, kind, thread, parent_user in zip(
                events.post_ids, events.parent_ids, *columns, strict=True
            ):
                if post_id is None or post_id not in texts:
                    continue
                thread_id = self._thread_ids[thread]
                is_copy = kind == PostKind.REPOST and (
                    (parent_id or thread_id) in erased_post_ids or is_erased[parent_user]
                )
                if is_copy or post_id in erased_post_ids:
                    deleted_ids.append(post_id)
                    if is_copy:
                        erased_post_ids.add(post_id)  # it may be reposted in turn
                    continue
                parent_user_id = None if parent_user == NONE else self._user_ids[parent_user]
                new_texts[post_id] = redactor.redact_text(
                    texts[post_id], thread_id, kind == PostKind.THREAD_START, parent_user_id
                )
            for _, fact_check in events.non_posts:
                if (
                    type(fact_check) is FactCheck
                    and fact_check.post_id
                    and fact_check.post_id in texts
                ):
                    if fact_check.user_id in user_ids:
                        deleted_ids.append(fact_check.post_id)
                    else:
                        new_texts[fact_check.post_id] = redactor.redact_text(
                            texts[fact_check.post_id]
                        )
            changed_texts = {
                post_id: text for post_id, text in new_texts.items() if text != texts[post_id]
            }
            new_entry = _redact_entry(entry, is_erased[rows["user"]], redactor)
            new_entry.events.parent_screen_names = [
                (row_index, name)
                for row_index, user_id, name in self._read_parent_names(entry)
                if not redactor.is_erased_parent(user_id, name)
            ]
            if deleted_ids or changed_texts or new_entry != entry:
                yield EntryRedaction(entry, new_entry, changed_texts, deleted_ids)

    @cached_property
    def _parent_names_by_user(self) -> dict[str, set[str]]:
        """The values of `parent_screen_name` that posts give for each user id."""
        names = defaultdict[str, set[str]](set)
        for entry in self._entries:
            for _, user_id, name in self._read_parent_names(entry):
                names[user_id].add(name)
        return names

    def _read_parent_names(self, entry: LogEntry) -> Iterator[tuple[int, str, str]]:
        """Yield (row index, parent's user id, name) for each `parent_screen_name` in `entry`."""
        if entry.events.parent_screen_names:
            parent_users = entry.get_rows()["parent_user"].tolist()
            external_parents = dict(entry.events.external_parents)
            for row_index, name in entry.events.parent_screen_names:
                user = parent_users[row_index - entry.start.row_count]
                user_id = external_parents[row_index] if user == NONE else self._user_ids[user]
                yield row_index, user_id, name

    def _find_reposts(self, is_selected: np.ndarray) -> Iterator[tuple[str, str, AuthoredPost]]:
        """Yield (author's id, original's id, repost) for each repost whose original the log lacks.

        `is_selected` is a mask of the originals' authors.
        """
        for entry in self._entries:
            rows, events = entry.get_rows(), entry.events
            is_match = is_selected[rows["parent_user"]] & (rows["kind"] == PostKind.REPOST)
            indices = np.flatnonzero(is_match)
            fields = rows[indices][["parent_user", "thread", "time"]].tolist()
            for index, (user, thread, time) in zip(indices.tolist(), fields, strict=True):
                original_id = events.parent_ids[index] or self._thread_ids[thread]
                if original_id not in self._post_ids:
                    row_index, post_id = entry.start.row_count + index, events.post_ids[index] or ""
                    repost = AuthoredPost(row_index, post_id, thread, time, False, None)
                    yield self._user_ids[user], original_id, repost

    @cached_property
    def _post_ids(self) -> set[str]:
        return {post_id for entry in self._entries for post_id in entry.post_ids}

    def _build_user_mask(self, user_ids: Set[str]) -> np.ndarray:
        """Return whether each user index is among `user_ids`. The last element is for NONE."""
        return np.array([*map(user_ids.__contains__, self._user_ids), False])

    def _find_other_handles(self, user_ids: Set[str]) -> set[str]:
        """Return the handles, with and without server, of identified users not in `user_ids`."""
        is_selected, handles = ~self._build_user_mask(user_ids), set[str | None]()
        for user_id, names in self._parent_names_by_user.items():
            if not (user_id in user_ids or is_placeholder_user(user_id)):
                handles |= names
        for entry in self._entries:
            is_row_selected = is_selected[entry.get_rows()["user"]].tobytes()
            handles.update(compress(entry.events.screen_names, is_row_selected))
        return {form for handle in handles if handle for form in get_handle_forms(handle)}

    def _read_other_texts(
        self, thread_indices: Set[int], excluded_ids: Set[str]
    ) -> Iterator[tuple[int, str]]:
        """Yield (row index, text) for the posts in `thread_indices`, except `excluded_ids`.

        Reposts are skipped.
        """
        is_selected = np.zeros(len(self._thread_ids) + 1, bool)
        is_selected[list(thread_indices)] = True
        for entry in self._entries:
            rows, post_ids = entry.get_rows(), entry.events.post_ids
            is_original = np.isin(rows["kind"], (PostKind.THREAD_START, PostKind.REPLY))
            indices = np.flatnonzero(is_selected[rows["thread"]] & is_original).tolist()
            row_indices = {
                post_ids[index] or "": entry.start.row_count + index for index in indices
            }
            texts = self._get_texts(
                [post_id for post_id in row_indices if post_id not in excluded_ids]
            )
            yield from ((row_indices[post_id], text) for post_id, text in texts.items())


def _redact_entry(entry: LogEntry, is_erased_row: np.ndarray, redactor: Redactor) -> LogEntry:
    """Return `entry` with its non-post events, alerts and claim updates redacted by `redactor`.

    The profile fields and screen name are cleared in each row where `is_erased_row` is set.
    """
    non_posts = [(row, redactor.redact_event(event)) for row, event in entry.events.non_posts]
    events = replace(entry.events, non_posts=non_posts)
    if is_erased_row.any():
        rows = np.frombuffer(bytearray(events.rows), entry.get_rows().dtype)
        for field in "followers", "favourites", "verified":
            rows[field][is_erased_row] = NONE
        names = zip(events.screen_names, is_erased_row.tolist(), strict=True)
        events.rows = rows.tobytes()
        events.screen_names = [None if is_erased else name for name, is_erased in names]
    alerts = list(map(redactor.redact_alert, entry.alerts))
    claim_updates = list(map(redactor.redact_claim_update, entry.claim_updates))
    return LogEntry(
        events, replace(entry.model_outputs, alerts=alerts, claim_updates=claim_updates)
    )
