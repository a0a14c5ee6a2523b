"""The digests that identify an erased person, and the test that two accounts are one person.

A digest is "KIND:HASH". A store keeps a set of them for each erased user id.
"""

import hashlib
from collections.abc import Iterable, Set
from functools import lru_cache

from spreadwatch.core.days import get_feed_name

HANDLE = "handle"
ALIAS = "alias"  # a Mastodon handle without its server, as mentions show it
FEED = "feed"  # an incident, or all the days of a feed, in which the id is the person's
THREAD = "thread"  # a thread that the person posted in
POST = "post"  # a post's id and time, by which a second replay is recognised
SENTENCE = "sentence"  # `spreadwatch.log.erasure.quotations` makes these
ANY_FEED = "feed:*"  # for an erasure by release 0.2.0, which claimed the id everywhere
_MAX_SERIAL_DIGITS = 6  # a numeric id up to this long may be a dataset's own serial number
_MIN_UNIQUE_DIGITS = 13  # a numeric id at least this long is taken to be globally unique
_DIGEST_BYTES = 10
_PLACEHOLDER_ID_LENGTH = len(HANDLE) + 1 + 2 * _DIGEST_BYTES
_MAX_CACHED_DIGESTS = 1 << 16


@lru_cache(_MAX_CACHED_DIGESTS)
def compute_digest(kind: str, plaintext: str) -> str:
    """Return "KIND:HASH" for `kind` and the BLAKE2b hash of `plaintext`."""
    return f"{kind}:{hashlib.blake2b(plaintext.encode(), digest_size=_DIGEST_BYTES).hexdigest()}"


def digest_feed(incident: str) -> str:
    """Return the digest of `incident`, which is the same for all days of one feed."""
    return compute_digest(FEED, get_feed_name(incident))


def digest_post(post_id: str, time_seconds: float) -> str:
    """Return the digest of `post_id` and its time since 1970, rounded to whole seconds."""
    return compute_digest(POST, f"{post_id} {time_seconds:.0f}")


def digest_handles(handles: Iterable[str]) -> set[str]:
    """Return a HANDLE digest of each of `handles`, and an ALIAS digest of each with a server."""
    digests = set()
    for handle in handles:
        full_name, short_name = get_handle_forms(handle)
        digests.add(compute_digest(HANDLE, full_name))
        if short_name != full_name:
            digests.add(compute_digest(ALIAS, short_name))
    return digests


def normalise_handle(handle: str) -> str:
    """Return `handle` in lower case, without a leading "@"."""
    return handle.lower().removeprefix("@")


def get_handle_forms(handle: str) -> tuple[str, str]:
    """Return `handle` in lower case, with and without its server."""
    full_name = normalise_handle(handle)
    return full_name, full_name.partition("@")[0]


def make_placeholder_user_id(handle: str) -> str:
    """Return the user id of an account that is known only by `handle`.

    It is the digest by which an erasure knows the handle, so the id itself needs no redaction.
    """
    return compute_digest(HANDLE, normalise_handle(handle))


def is_placeholder_user(user_id: str) -> bool:
    return len(user_id) == _PLACEHOLDER_ID_LENGTH and user_id.startswith(f"{HANDLE}:")


def upgrade_digest(stored_digest: str) -> str:
    """Convert `stored_digest` to the form "KIND:HASH", if release 0.2.0 wrote it.

    That release stored an empty digest for each person, and a hash without a kind for each handle.
    """
    if not stored_digest:
        return ANY_FEED
    return stored_digest if ":" in stored_digest else f"{HANDLE}:{stored_digest}"


def is_globally_unique(user_id: str) -> bool:
    """Return whether no two platforms can have `user_id`: a DID, an address or a long number."""
    is_long_number = user_id.isdecimal() and len(user_id) >= _MIN_UNIQUE_DIGITS
    return is_long_number or any(character in user_id for character in ":@/")


def select_handle_digests(digests: Iterable[str]) -> list[str]:
    """Return the HANDLE digests among `digests`, sorted. Each is also a placeholder's user id."""
    return sorted(filter(is_placeholder_user, digests))


def has_handle_digest(digests: Iterable[str]) -> bool:
    return any(digest.startswith(HANDLE) for digest in digests)


def is_same_person(user_id: str, digests: Set[str], other_digests: Set[str]) -> bool:
    """Return whether two accounts that share `user_id`, each known by its digests, are one person.

    They are if they also share a feed, a handle or a post. They are not if their handles differ.
    Without such evidence they are, unless `user_id` is a short number, which any dataset may use.
    """
    if is_globally_unique(user_id) or ANY_FEED in digests:
        return True
    if any(digest.startswith((FEED, HANDLE, POST)) for digest in digests & other_digests):
        return True
    if has_handle_digest(other_digests) and has_handle_digest(digests):
        return False
    return not (user_id.isdecimal() and len(user_id) <= _MAX_SERIAL_DIGITS)
