"""The sentences in which a chat message describes claims and accounts. They are plain text."""

import re
from collections.abc import Sequence

from spreadwatch.core.events import ClaimUpdate, Spreader
from spreadwatch.core.reasons import format_claim_reference
from spreadwatch.core.text import isolate_direction, truncate_text
from spreadwatch.delivery.claim_groups import ClaimGroup
from spreadwatch.delivery.context import AlertWithContext
from spreadwatch.delivery.items import get_claim_id
from spreadwatch.log.erasure.identity import is_placeholder_user
from spreadwatch.output.phrases import format_count

_MAX_NAME_LENGTH = 40
_MAX_REASONS_LENGTH = 500
_MAX_OWN_WORDING_LENGTH = 140
_MAX_SPREADERS = 3
_STATUS_PHRASES = {"new": "new and spreading", "surging": "surging"}
_VERDICT_PHRASES: dict[str | None, str] = {
    "false": "proved false",
    "rumour": "judged a rumour",
    "proved true": "proved true",
    "non-rumour": "judged no rumour",
}
_IMPLIED_POST_PREFIX = "Reposts show that"  # of a reason, if the user's post is known only so
_NEAR_COPY_REFERENCE = re.compile(r"its near-copy \S+(?=\.$)")


def quote_text(text: str | None, max_length: int) -> str:
    """Return a user's `text` on one line and in quotation marks, so it cannot pass for ours."""
    if not text:
        return "(its words are deleted or unknown)"
    return f"“{isolate_direction(truncate_text(' '.join(text.split()), max_length))}”"


def format_headline(group: ClaimGroup) -> str:
    """Return what happened to the claim of `group`, such as "Surging, judged a rumour"."""
    statuses = {update.status for update in group.updates}
    phrases = [phrase for status, phrase in _STATUS_PHRASES.items() if status in statuses]
    if group.updates and (verdict := group.updates[-1].verdict):
        phrases.append(_VERDICT_PHRASES[verdict])
    elif "judged" in statuses:
        phrases.append("verdict withdrawn")
    return ", ".join(phrases).capitalize() or "Claim"


def describe_spread(update: ClaimUpdate) -> str:
    """Return sentences with the counts, the growth, the source and the spreaders in `update`."""
    counts = format_count(update.posts, "post")
    if update.reposts:
        counts += f", including {format_count(update.reposts, 'repost')}"
    sentences = [
        f"{counts}: {update.last_hour:,} in the last hour, {update.hour_before:,} the hour before.",
        f"{update.challenge_share:.0%} challenge it.",
    ]
    if update.source:
        sentences.append(f"First posted by {_format_spreader(update.source)}.")
    if spreaders := [spreader for spreader in update.spreaders if spreader.reposts_drawn]:
        names = (
            f"{_format_spreader(spreader)} ({spreader.reposts_drawn:,})"
            for spreader in spreaders[:_MAX_SPREADERS]
        )
        sentences.append(f"Most reposted: {', '.join(names)}.")
    if not update.verdict:
        sentences.append("It has no verdict.")
    return " ".join(sentences)


def describe_alert(context: AlertWithContext, group: ClaimGroup) -> str:
    """Return the status, name and reasons of the alert in `context`, to go under its `group`."""
    alert = context.item
    reasons = " ".join(
        _NEAR_COPY_REFERENCE.sub("a near-copy of it", reason) for reason in alert.reasons
    )
    claim_reference = f"{format_claim_reference(get_claim_id(alert))},"
    reasons = reasons.replace(claim_reference, "this claim,")
    has_own_wording = context.wording and context.wording != group.text
    own_wording = quote_text(context.wording, _MAX_OWN_WORDING_LENGTH) if has_own_wording else ""
    thread_reference = re.compile(rf"\b([Tt])hread {re.escape(alert.thread_id)}(?=[ .,])")
    reasons, reference_count = thread_reference.subn(
        lambda match: f"{match[1]}he thread {own_wording}".rstrip(), reasons
    )
    if group.updates and group.updates[-1].verdict:
        reasons = reasons.replace("has no verdict yet, and is", "had no verdict then, and was")
    reasons = truncate_text(" ".join(reasons.split()), _MAX_REASONS_LENGTH)
    if alert.status == "cleared":
        return f"Cleared: {format_account(context)}. {reasons}".rstrip()
    if own_wording and not reference_count:
        reasons += f" In their thread: {own_wording}"
    return f"{'Confirmed' if alert.review else 'Alert'}: {format_account(context)}. {reasons}"


def is_evidence_by_another_user(context: AlertWithContext) -> bool:
    """Return whether the alert's evidence is someone's repost of the user's unseen post."""
    return any(reason.startswith(_IMPLIED_POST_PREFIX) for reason in context.item.reasons)


def format_accounts(contexts: Sequence[AlertWithContext], max_count: int) -> str:
    """Return the names of the first `max_count` of `contexts`, and the count of the others."""
    names = ", ".join(map(format_account, contexts[:max_count]))
    return names + f" and {len(contexts) - max_count:,} more" * (len(contexts) > max_count)


def format_account(context: AlertWithContext) -> str:
    if context.is_erased:
        return "an erased account"
    alert = context.item
    return _format_name(alert.user_id, alert.screen_name) + " (verified)" * bool(alert.verified)


def _format_spreader(spreader: Spreader) -> str:
    return _format_name(spreader.user_id, spreader.screen_name)


def _format_name(user_id: str, screen_name: str | None) -> str:
    """Return the user's name without an @, which could be read as a mention of a colleague."""
    name = screen_name or ("an unnamed account" if is_placeholder_user(user_id) else None)
    name = " ".join((name or f"user {user_id}").split())
    return isolate_direction(truncate_text(name, _MAX_NAME_LENGTH))
