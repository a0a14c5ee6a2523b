"""A best-effort client of Bluesky's public API, for missing posts and for profiles."""

import logging
import math
import re
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import batched, takewhile

import msgspec
import requests
import token_bucket

from spreadwatch.core.events import Post
from spreadwatch.core.retry import parse_retry_after
from spreadwatch.replay.live.state import FeedState, Profile, TableCache
from spreadwatch.replay.options import validate_event
from spreadwatch.replay.readers.bluesky import POST_COLLECTION, Actor, View
from spreadwatch.replay.readers.documents import BROKEN_RECORD_ERRORS

_MAX_VALUES_PER_CALL = 25  # the API's limit
# A token bucket of calls. The rate is half of Bluesky's usual limit of 3,000 in five minutes.
_CALLS_PER_SECOND, _BURST_CAPACITY = 5, 50
_MAX_CONCURRENT_CALLS = 4
_REQUEST_TIMEOUT_SECONDS, _COOLDOWN_SECONDS, _MAX_COOLDOWN_SECONDS = 3, 30, 3600
_PROFILE_TTL_SECONDS = 86400  # for which a profile is not fetched again
# The API rejects a whole call if one of its values violates the AT Protocol's syntax.
_DID = r"did:[a-z]+:[\w.:%-]{0,2000}[\w.-]"
_PATTERN_BY_PARAMETER = {
    "actors": re.compile(_DID, re.ASCII),
    "uris": re.compile(
        rf"at://{_DID}/{re.escape(POST_COLLECTION)}/(?!\.\.?$)[\w.~:-]{{1,512}}", re.ASCII
    ),
}
log = logging.getLogger(__name__)


class BlueskyClient:
    """A rate-limited API client with a profile cache. A failed call gives no data, not an error."""

    def __init__(self, url: str, state: FeedState) -> None:
        self._url, self._profiles = url.rstrip("/"), TableCache(state, Profile)
        self._session, self._executor = (
            requests.Session(),
            ThreadPoolExecutor(_MAX_CONCURRENT_CALLS),
        )
        self._session.headers["User-Agent"] = "spreadwatch"
        self._limiter = token_bucket.Limiter(
            _CALLS_PER_SECOND, _BURST_CAPACITY, token_bucket.MemoryStorage()
        )
        self._cooldown_end_time, self._is_failing = 0.0, False

    def fetch_posts(self, incident_by_uri: Mapping[str, str]) -> dict[str, Post | None]:
        """Fetch the posts of `incident_by_uri`, and return them by URI.

        A post that is unavailable or requires a login maps to None. A URI that could not be
        requested is omitted.
        """
        answered_uris, views = self._query_in_chunks(
            "app.bsky.feed.getPosts", "uris", list(incident_by_uri), "posts"
        )
        post_by_uri: dict[str, Post | None] = dict.fromkeys(answered_uris)
        for raw_view in views:
            with suppress(*BROKEN_RECORD_ERRORS):
                view = msgspec.json.decode(raw_view, type=View)
                if (
                    view.uri in post_by_uri
                    and not view.requires_login
                    and (post := view.to_post(incident_by_uri[view.uri]))
                ):
                    post_by_uri[view.uri] = validate_event(post)
        return post_by_uri

    def add_author_profiles(self, posts: Sequence[Post]) -> None:
        """Set the handle and follower count of each of `posts`, and fetch stale profiles first."""
        profiles, now = (
            self._profiles,
            max((post.created_at.timestamp() for post in posts), default=0),
        )
        # Authors of root posts are the most likely to be alerted, so they are fetched first.
        user_ids = dict.fromkeys(
            post.user_id for post in sorted(posts, key=lambda post: post.id != post.thread_id)
        )
        profiles.load_rows([("", user_id) for user_id in user_ids])
        stale_ids = [
            user_id
            for user_id in user_ids
            if not (cached_profile := profiles["", user_id])
            or cached_profile.fetch_time < now - _PROFILE_TTL_SECONDS
        ]
        answered_ids, actors = self._query_in_chunks(
            "app.bsky.actor.getProfiles", "actors", stale_ids, "profiles"
        )
        for user_id in answered_ids:
            profiles["", user_id] = Profile(None, None, now)
        for raw_actor in actors:
            with suppress(ValueError):
                actor = msgspec.json.decode(raw_actor, type=Actor)
                if not actor.requires_login:
                    profiles["", actor.did] = Profile(actor.screen_name, actor.followers_count, now)
        for post in posts:
            if profile := profiles["", post.user_id]:
                post.screen_name, post.followers = (
                    profile.handle or post.screen_name,
                    profile.followers,
                )
        profiles.save_changes()

    def erase_profile(self, user_id: str) -> None:
        """Replace the cached profile of `user_id` with an empty one that never expires."""
        self._profiles["", user_id] = Profile(None, None, math.inf)

    def _query_in_chunks(
        self, method_name: str, parameter: str, values: Sequence[str], field: str
    ) -> tuple[list[str], list[msgspec.Raw]]:
        """Call `method_name` with `values` as `parameter`, in as many chunks as the limit allows.

        Returns the values whose calls succeeded, and the items in the `field` of the responses.
        """
        valid_values = filter(_PATTERN_BY_PARAMETER[parameter].fullmatch, values)
        all_chunks = batched(valid_values, _MAX_VALUES_PER_CALL, strict=False)
        chunks = list(takewhile(lambda _: self._reserve_calls(1), all_chunks))
        call = partial(self._call_api, f"{self._url}/xrpc/{method_name}", parameter, field)
        # The first call shows whether the API is available, and whether its rate limit is reached.
        responses = [*map(call, chunks[:1]), *self._executor.map(call, chunks[1:])]
        successes = [
            (chunk, items)
            for chunk, items in zip(chunks, responses, strict=True)
            if items is not None
        ]
        return [value for chunk, _ in successes for value in chunk], [
            item for _, items in successes for item in items
        ]

    def _reserve_calls(self, call_count: int) -> bool:
        """Take `call_count` tokens. Return False if there are too few, or during a cooldown."""
        return time.monotonic() >= self._cooldown_end_time and self._limiter.consume(
            self._url, call_count
        )

    def _call_api(
        self, url: str, parameter: str, field: str, values: Sequence[str]
    ) -> list[msgspec.Raw] | None:
        """Make one request, and return the items in its `field`, or None on failure or cooldown.

        A failure or an exhausted rate limit starts a cooldown.
        """
        if time.monotonic() < self._cooldown_end_time:
            return None
        cooldown_seconds = 0.0
        try:
            response = self._session.get(
                url, params={parameter: values}, timeout=_REQUEST_TIMEOUT_SECONDS
            )
            if response.status_code == 429 or response.headers.get("RateLimit-Remaining") == "0":
                cooldown_seconds = parse_retry_after(response.headers) or _COOLDOWN_SECONDS
            if response.status_code == 400:
                return self._bisect_call(url, parameter, field, values)
            response.raise_for_status()
            fields = msgspec.json.decode(response.content, type=dict[str, msgspec.Raw])
            items = msgspec.json.decode(fields.get(field, b""), type=list[msgspec.Raw])
        except (OSError, ValueError) as error:
            if not self._is_failing:
                cause = (
                    error.response.status_code
                    if isinstance(error, requests.HTTPError)
                    else type(error).__name__
                )
                log.warning("Bluesky's API failed (%s); posts may lack handles and openings", cause)
            self._is_failing, cooldown_seconds = True, cooldown_seconds or _COOLDOWN_SECONDS
            return None
        finally:
            self._cooldown_end_time = max(
                self._cooldown_end_time,
                time.monotonic() + min(cooldown_seconds, _MAX_COOLDOWN_SECONDS),
            )
        self._is_failing = False
        return items

    def _bisect_call(
        self, url: str, parameter: str, field: str, values: Sequence[str]
    ) -> list[msgspec.Raw] | None:
        """Retry each half of `values`, which the API rejected, since only one may be invalid."""
        if len(values) == 1:
            return []
        if not self._reserve_calls(2):
            return None
        halves = values[: len(values) // 2], values[len(values) // 2 :]
        first, second = (self._call_api(url, parameter, field, half) for half in halves)
        return None if first is None or second is None else first + second
