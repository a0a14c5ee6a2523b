"""Terminal output for claims."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from spreadwatch.core.text import format_excerpt
from spreadwatch.output.phrases import format_count, format_user_name
from spreadwatch.output.terminal import format_cell, print_line, print_table

if TYPE_CHECKING:
    from spreadwatch.queries.incident.claims import Claim, Named

_MAX_TEXT_CHARACTERS = 140


def shorten_text(text: str | None) -> str:
    """Return `text` without URLs, cut to `_MAX_TEXT_CHARACTERS`, or "(deleted)" for None."""
    return "(deleted)" if text is None else format_excerpt(text, _MAX_TEXT_CHARACTERS)


def print_claim(claim: Claim, brief: bool = False) -> None:
    """Print `claim`'s text, totals, source and growth and, unless `brief`, its other details."""
    denial_count = sum(thread.denial for thread in claim.threads)
    unjudged_count = len(claim.threads) - denial_count - sum(claim.verdicts.values())
    verdict_texts = [f"{thread_count:,} {label}" for label, thread_count in claim.verdicts.items()]
    verdict_texts += [f"{unjudged_count:,} to confirm"] * (claim.state == "to confirm")
    print_line(f"  {shorten_text(claim.wording)}", "bold")
    print_line(
        f"    claim {claim.claim_id}, risk {claim.risk:.2f}, reach {claim.reach:.2f};"
        f" {format_count(claim.posts, 'post')} in {format_count(len(claim.threads), 'thread')}"
        + f", {denial_count:,} denying it" * bool(denial_count)
        + f"; {', '.join(verdict_texts) or 'unchecked'}"
    )
    reposts_text = f"{format_count(claim.reposts, 'repost')}; " * bool(claim.reposts)
    origin_text, top_user = _format_origin(claim), next(iter(claim.spreaders), None)
    if brief and top_user and top_user.reposts_drawn and top_user != claim.source:
        origin_text += f"; most reposted: {_format_user(top_user.screen_name, top_user.user_id)}"
    print_line(f"    {origin_text}")
    print_line(
        f"    {reposts_text}{format_count(claim.last_hour, 'post')} in the last hour,"
        f" {claim.hour_before:,} in the one before"
        + f"; {claim.challenge_share:.0%} challenge it"
        * (claim.challenge_share > 0.005)
    )
    if brief:
        return
    for caption, users in ("passed on by", claim.spreaders), ("challenged by", claim.challengers):
        if users:
            print_line(f"    {caption} {_format_users(users)}")
    for fact_check in claim.fact_checks:
        print_line(f"    matches {fact_check.format_citation()}")
    print_line()


def print_threads(claim: Claim) -> None:
    """Print a table of the threads of `claim`."""
    print_table(
        None,
        ["thread", "posts", "verdict", "opening post"],
        (
            (
                thread.id,
                thread.posts,
                thread.verdict,
                "[denies it] " * thread.denial + shorten_text(thread.text),
            )
            for thread in claim.threads
        ),
    )


def _format_origin(claim: Claim) -> str:
    """Return who first posted `claim` and when, without naming a reposter as its source."""
    first_post, source = claim.first_post, claim.source
    time_text = format_cell(first_post.time)
    if not first_post.is_repost:
        author_text = _format_user(first_post.screen_name, first_post.user_id)
        return f"first posted by {author_text} at {time_text}"
    if not source:
        return f"first seen in a repost at {time_text}; its source is unknown"
    source_text = _format_user(source.screen_name, source.user_id)
    return f"first seen in a repost of {source_text} at {time_text}"


def _format_user(screen_name: str | None, user_id: str) -> str:
    return format_cell(format_user_name(screen_name, user_id))


def _format_users(users: Iterable[Named]) -> str:
    """Return the names of `users`, each with any reposts drawn and any alert."""
    names = []
    for user in users:
        notes = [format_count(user.reposts_drawn, "repost")] * bool(user.reposts_drawn)
        notes += ["alerted"] * user.alerted
        notes_text = f" ({', '.join(notes)})" if notes else ""
        names.append(_format_user(user.screen_name, user.user_id) + notes_text)
    return ", ".join(names)
