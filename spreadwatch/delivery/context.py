"""Adds post texts and URLs to items at delivery time, so that the topics need no text."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple
from urllib.parse import urlencode

from msgspec import Struct
from msgspec.structs import replace

from spreadwatch.core.events import Alert, ClaimUpdate
from spreadwatch.core.reasons import list_wording_ids
from spreadwatch.delivery.items import Item, get_claim_id
from spreadwatch.log.erasure.redaction import Redactor
from spreadwatch.queries.post_urls import build_post_url
from spreadwatch.stream.processing.erasures import ErasureProcessor
from spreadwatch.stream.store.interface import Store

_POST_TIME_TOLERANCE_DAYS = 365  # of a post, from its item's time or its incident's latest post


class PostContent(Struct):
    """A post's id, text and platform URL, as they appear in a webhook's body."""

    id: str
    text: str | None  # null if it was deleted or erased, or never seen
    url: str | None


class AlertWithContext(NamedTuple):
    """An alert with its post, its claim and its console URLs."""

    item: Alert
    post: PostContent | None  # the alert's evidence, or the post that cleared it
    claim: PostContent | None  # the claim's root post
    wording: str | None  # the claim's words in the user's own thread, if those are known
    is_erased: bool  # whether the user is
    console_url: str  # of the user's view
    claim_url: str
    incident_url: str


class UpdateWithContext(NamedTuple):
    """A claim update with the post that has its wording, and its console URLs."""

    item: ClaimUpdate
    post: PostContent | None
    claim_url: str
    incident_url: str


type Context = AlertWithContext | UpdateWithContext


class ContextLoader:
    """Loads the current texts and erasures from `store`. Links go under `console_url`."""

    def __init__(self, store: Store, console_url: str) -> None:
        self._store, self._console_url = store, console_url.rstrip("/")
        self._erasures = ErasureProcessor(store)

    def load_contexts(self, items: Sequence[Item]) -> list[Context]:
        """Return the context of each of `items`, except the raised alerts of erased users."""
        self._erasures.poll_erased_users()
        incidents = {item.incident for item in items}
        redactors = {name: Redactor(self._erasures.erased_people, name) for name in incidents}
        posts = {name: _PostLookup(self._store, name, items) for name in incidents}
        contexts = (
            self._build_alert_context(item, posts[item.incident], redactors[item.incident])
            if isinstance(item, Alert)
            else self._build_claim_context(item, posts[item.incident], redactors[item.incident])
            for item in items
        )
        return list(filter(None, contexts))

    def _build_alert_context(
        self, alert: Alert, posts: _PostLookup, redactor: Redactor
    ) -> AlertWithContext | None:
        is_erased = alert.user_id in redactor.erased_user_ids
        if is_erased and alert.status == "raised":
            return None
        evidence_id = alert.evidence_id or alert.post_id
        # A Bluesky repost has no text or URL of its own, and uses those of its thread.
        fallback_id = alert.thread_id if "feed.repost/" in (evidence_id or "") else None
        return AlertWithContext(
            redactor.redact_alert(alert),
            posts.get_content(alert, evidence_id, fallback_id),
            posts.get_content(alert, alert.claim_id, alert.thread_id),
            posts.find_text(list_wording_ids(alert)),
            is_erased,
            self._build_url("user", alert, user=alert.user_id),
            self._build_url("claim", alert, claim=get_claim_id(alert)),
            self._build_url("incident", alert),
        )

    def _build_claim_context(
        self, update: ClaimUpdate, posts: _PostLookup, redactor: Redactor
    ) -> UpdateWithContext:
        # Erased users are left out whole, because an id can be a name, as on Reddit.
        erased_ids, source = redactor.erased_user_ids, update.source
        update = replace(
            update,
            source=None if source and source.user_id in erased_ids else source,
            spreaders=[user for user in update.spreaders if user.user_id not in erased_ids],
        )
        return UpdateWithContext(
            update,
            posts.get_content(update, update.post_id, update.claim_id),
            self._build_url("claim", update, claim=update.claim_id),
            self._build_url("incident", update),
        )

    def _build_url(self, view: str, item: Item, **parameters: str) -> str:
        query = urlencode({"incident": item.incident} | parameters)
        return f"{self._console_url}/#/{view}?{query}"


class _PostLookup:
    """The texts and URLs of the posts in `incident` that `items` refer to."""

    def __init__(self, store: Store, incident: str, items: Sequence[Item]) -> None:
        post_ids = set[str | None]()
        for item in items:
            if item.incident == incident:
                post_ids |= {item.post_id, item.claim_id}
                if isinstance(item, Alert):
                    post_ids |= {item.evidence_id, item.thread_id}
        metadata = store.get_metadata(incident)
        self._texts = store.get_texts(incident, list(filter(None, post_ids)))
        self._last_post_time = datetime.fromtimestamp(metadata.totals.clock if metadata else 0, UTC)

    def find_text(self, post_ids: Sequence[str]) -> str | None:
        """Return the text of the first of `post_ids` that has one."""
        return next(filter(None, map(self._texts.get, post_ids)), None)

    def get_content(
        self, item: Item, post_id: str | None, fallback_id: str | None
    ) -> PostContent | None:
        """Return the text and URL of `post_id`, taking a missing one from `fallback_id`."""
        if not post_id:
            return None
        candidate_ids = [post_id, fallback_id or post_id]
        urls = (
            build_post_url(candidate_id, None, reference_time, _POST_TIME_TOLERANCE_DAYS)
            for candidate_id in candidate_ids
            for reference_time in (self._last_post_time, item.created_at)
        )
        return PostContent(post_id, self.find_text(candidate_ids), next(filter(None, urls), None))


def simplify_context(context: Context) -> Context:
    """Return `context` without its texts and reasons, for an endpoint that rejects them."""
    post = context.post and replace(context.post, text=None)
    if isinstance(context, UpdateWithContext):
        return context._replace(post=post)
    claim = context.claim and replace(context.claim, text=None)
    alert = replace(context.item, reasons=[])
    return context._replace(item=alert, post=post, claim=claim, wording=None)
