"""Alerts and claim updates as the lines of a terminal feed, with their claims' words."""

from collections.abc import Callable, Sequence

from spreadwatch.core.events import Alert, ClaimUpdate, Spreader
from spreadwatch.core.reasons import insert_wording, list_wording_ids
from spreadwatch.core.text import format_excerpt, isolate_direction
from spreadwatch.log.erasure.identity import is_placeholder_user
from spreadwatch.output.phrases import format_count, format_user_name
from spreadwatch.output.terminal import format_cell
from spreadwatch.stream.store.interface import LogStore

_MAX_WORDING_CHARACTERS = 140


class FeedPrinter:
    """A printer of alerts and claim updates. Without `store`, it names each claim by its id."""

    def __init__(self, store: LogStore | None, print_line: Callable[[str, str], None]) -> None:
        """`print_line` takes a line and its style, and must escape control characters."""
        self._store, self._print_line = store, print_line

    def print_record(self, record: Alert | ClaimUpdate) -> None:
        """Print a heading for `record`, and its details on indented lines."""
        if isinstance(record, Alert):
            heading, *details = self._format_alert(record)
        else:
            heading, *details = self._format_claim_update(record)
        self._print_line(
            f"{format_cell(record.created_at)}  {record.incident}  {heading}",
            "none" if record.status == "cleared" else "bold",
        )
        for line in details:
            self._print_line(f"    {line}", "dim")

    def _format_alert(self, alert: Alert) -> list[str]:
        user = _format_account(alert)
        if alert.screen_name and not is_placeholder_user(alert.user_id):
            user += f" ({alert.user_id})"
        tags = [alert.review, alert.role, alert.verified and "verified", alert.replay and "replay"]
        wording = self._read_wording(alert.incident, list_wording_ids(alert))
        return [
            f"{alert.status}  {user}  score {alert.score:.2f}"
            f"  priority {format_cell(alert.priority)}  {', '.join(tag for tag in tags if tag)}",
            " ".join(insert_wording(alert, wording)),
        ]

    def _format_claim_update(self, update: ClaimUpdate) -> list[str]:
        status: str = update.status
        if update.verdict or status == "judged":
            status += f": {update.verdict or 'verdict withdrawn'}"
        lines = [f"{status}  claim {update.claim_id}" + "  replay" * update.replay]
        if wording := self._read_wording(update.incident, [update.post_id, update.claim_id]):
            lines.append(f"“{wording}”")
        lines.append(
            f"{format_count(update.posts, 'post')} in {format_count(update.threads, 'thread')},"
            f" {format_count(update.reposts, 'repost')}; {update.last_hour:,} in the last hour,"
            f" {update.hour_before:,} in the one before; {update.challenge_share:.0%} challenge it;"
            f" reach {update.reach:.2f}"
        )
        accounts = [f"first posted by {_format_account(update.source)}"] if update.source else []
        if spreaders := [
            f"{_format_account(spreader)} ({spreader.reposts_drawn:,})"
            for spreader in update.spreaders
            if spreader.reposts_drawn
        ]:
            accounts.append(f"most reposted: {', '.join(spreaders)}")
        return [*lines, "; ".join(accounts)] if accounts else lines

    def _read_wording(self, incident: str, post_ids: Sequence[str]) -> str | None:
        """Return an excerpt of the first of `post_ids` whose text is stored, or None."""
        texts = self._store.get_texts(incident, post_ids) if self._store else {}
        text = next(filter(None, map(texts.get, post_ids)), None)
        return text and isolate_direction(format_excerpt(text, _MAX_WORDING_CHARACTERS))


def _format_account(account: Alert | Spreader) -> str:
    """Return the handle of `account`, or else its id, unless that is a placeholder."""
    screen_name = account.screen_name and format_cell(account.screen_name)
    return format_user_name(screen_name, account.user_id)
