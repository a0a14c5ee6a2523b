"""Messages for Slack's incoming webhooks: claims, each with its alerted accounts."""

from collections.abc import Iterator, Sequence
from datetime import UTC, timedelta
from typing import NamedTuple

from spreadwatch.core.events import encode_json
from spreadwatch.core.text import truncate_text
from spreadwatch.delivery import sentences
from spreadwatch.delivery.claim_groups import ClaimGroup, group_by_claim
from spreadwatch.delivery.context import Context
from spreadwatch.delivery.slack_blocks import (
    MAX_BLOCKS,
    Block,
    build_context_block,
    build_mrkdwn_links,
    build_plain_text,
    build_section_block,
    build_section_blocks,
    escape_text,
)
from spreadwatch.delivery.targets import SLACK_WINDOW_MINUTES
from spreadwatch.output.phrases import format_count

_MAX_INCIDENTS = 3  # named in a title
_MAX_INCIDENT_LENGTH = 100
_MAX_TEXT_LENGTH = 400  # of a detailed claim, before escaping
_MAX_DETAILED_ALERTS = 5  # of one claim
_MAX_LISTED_NAMES = 20  # in each list under a detailed claim
_DISCLAIMER = "A claim's figures accuse nobody. An alert is a lead to review, not a finding."


class _Layout(NamedTuple):
    """How much detail a message has. A claim that is not detailed gets one line."""

    claim_count: int  # of detailed claims
    alert_count: int  # of detailed alerts, shared among those claims
    text_length: int  # of a claim's words in a line
    name_count: int  # in each list in a line


# A message has the first of these that fits.
_LAYOUTS = _Layout(6, 18, 120, 3), _Layout(3, 6, 80, 2), _Layout(0, 0, 50, 1)


class Slack:
    """The `Target` that builds Slack Block Kit messages."""

    IS_READ_BY_PEOPLE = True
    DEFAULT_WINDOW = timedelta(minutes=SLACK_WINDOW_MINUTES)
    MAX_ITEMS_PER_REQUEST = 20_000
    REQUEST_INTERVAL_SECONDS = 1.0  # Slack accepts one message per second
    MAX_BODY_BYTES = 40_000  # so the last layout needs far fewer than `MAX_BLOCKS`

    def build_request(
        self, contexts: Sequence[Context], request_id: str
    ) -> tuple[bytes, dict[str, str]]:
        groups = group_by_claim(contexts)
        title = _format_title(contexts, groups)
        incident_urls = list(dict.fromkeys(context.incident_url for context in contexts))
        footer = build_context_block(
            build_plain_text(_DISCLAIMER),
            build_mrkdwn_links((url, "The console") for url in incident_urls[:_MAX_INCIDENTS]),
        )
        for layout in _LAYOUTS:
            blocks = [build_section_block(title), *_build_claim_blocks(groups, layout), footer]
            body = encode_json(
                {
                    "text": escape_text(title),
                    "blocks": blocks,
                    "mrkdwn": False,
                    "unfurl_links": False,
                    "unfurl_media": False,
                }
            )
            if len(blocks) <= MAX_BLOCKS and len(body) <= self.MAX_BODY_BYTES:
                break
        return body, {}


def _format_title(contexts: Sequence[Context], groups: Sequence[ClaimGroup]) -> str:
    """Return a title with the counts in `groups`, and the incidents and time of `contexts`."""
    counts = [format_count(len(groups), "claim")]
    for status, label in ("raised", "alerted"), ("cleared", "cleared"):
        user_keys = {
            (context.item.incident, context.item.user_id)
            for group in groups
            for context in group.list_alerts(status)
        }
        if user_keys:
            counts.append(f"{format_count(len(user_keys), 'account')} {label}")
    incidents = list(dict.fromkeys(context.item.incident for context in contexts))
    location = (
        ", ".join(truncate_text(incident, _MAX_INCIDENT_LENGTH) for incident in incidents)
        if len(incidents) <= _MAX_INCIDENTS
        else format_count(len(incidents), "incident")
    )
    replay_suffix = " (replay)" * all(context.item.replay for context in contexts)
    time = max(context.item.created_at for context in contexts).astimezone(UTC)
    return f"{location}{replay_suffix}, {time:%Y-%m-%d %H:%M} UTC: {', '.join(counts)}"


def _build_claim_blocks(groups: Sequence[ClaimGroup], layout: _Layout) -> Iterator[Block]:
    """Yield blocks that name every one of `groups`: the first in detail, and the rest in a line."""
    detailed_groups = [group for group in groups[: layout.claim_count] if not group.is_routine]
    for group in detailed_groups:
        yield {"type": "divider"}
        alert_count = min(layout.alert_count // len(detailed_groups), _MAX_DETAILED_ALERTS)
        yield from _build_detailed_blocks(group, alert_count)
    if other_groups := groups[len(detailed_groups) :]:
        yield {"type": "divider"}
        yield from build_section_blocks(_format_line(group, layout) for group in other_groups)


def _build_detailed_blocks(group: ClaimGroup, alert_count: int) -> Iterator[Block]:
    """Yield the claim of `group`, its first `alert_count` alerts, and the other users' names."""
    wording = sentences.quote_text(group.text, _MAX_TEXT_LENGTH)
    yield build_section_block(f"{sentences.format_headline(group)}: {wording}")
    yield build_context_block(
        *(build_plain_text(sentences.describe_spread(update)) for update in group.updates[-1:]),
        build_mrkdwn_links(
            [(group.post_url, "The post"), (group.claim_url, "The claim in the console")]
        ),
    )
    name_lists = []
    for status, label in ("raised", "Also alerted"), ("cleared", "Cleared"):
        contexts = group.list_alerts(status)
        for context in contexts[:alert_count]:
            is_repost = sentences.is_evidence_by_another_user(context)
            post_url = context.post.url if context.post and status == "raised" else None
            links = [
                (post_url, "A repost of their post" if is_repost else "Their post"),
                (None if context.is_erased else context.console_url, "The account in the console"),
            ]
            yield build_context_block(
                build_plain_text(sentences.describe_alert(context, group)),
                build_mrkdwn_links(links),
            )
        if other_contexts := contexts[alert_count:]:
            names = sentences.format_accounts(other_contexts, _MAX_LISTED_NAMES)
            name_lists.append(build_plain_text(f"{label}: {names}."))
        alert_count = max(alert_count - len(contexts), 0)
    if name_lists:
        yield build_context_block(*name_lists)


def _format_line(group: ClaimGroup, layout: _Layout) -> str:
    """Return one line with the claim of `group`, its post count, and its first users' names."""
    wording = sentences.quote_text(group.text, layout.text_length)
    line = f"• {sentences.format_headline(group)}: {wording}"
    if group.updates and not group.is_routine:
        line += f" {format_count(group.updates[-1].posts, 'post')}."
    for status, label in ("raised", "Alerted"), ("cleared", "Cleared"):
        if contexts := group.list_alerts(status):
            line += f" {label}: {sentences.format_accounts(contexts, layout.name_count)}."
    return line
