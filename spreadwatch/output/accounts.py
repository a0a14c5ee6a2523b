"""Terminal output for accounts."""

from collections.abc import Iterable, Sequence

from spreadwatch.engine.results import Ranking
from spreadwatch.log.erasure.identity import is_placeholder_user
from spreadwatch.output.claims import shorten_text
from spreadwatch.output.phrases import format_count, format_user_id, format_user_name
from spreadwatch.output.terminal import format_cell, print_line, print_table
from spreadwatch.queries.cross_incident import RecurringAccount
from spreadwatch.queries.incident.users import Account, Concentration, Profile

_MAX_PRINTED_ALERT_COUNT = 5
# The columns after "user", "name" and "role", by the table's order. Each set fits 100 characters.
_COLUMNS_BY_ORDER = {
    "score": ["score", "intensity", "posts", "spread", "reach", "verified"],
    "priority": ["priority", "score", "reposts", "claims", "posts", "verified"],
    "reposts": ["alert", "reposts", "h-index", "claims", "score", "verified"],
    "h-index": ["alert", "h-index", "reposts", "claims", "score", "verified"],
}
_FIELDS_BY_COLUMN = {
    "alert": "alerted",
    "reposts": "reposts_drawn",
    "h-index": "h_index",
    "claims": "claim_count",
}


def format_concentration(concentration: Concentration) -> str:
    """Return the sentence "These N accounts drew X% of the rumour reposts", with its basis."""
    account_count, percent = concentration.account_count, round(100 * concentration.share)
    subject = "This account" if account_count == 1 else f"These {account_count:,} accounts"
    share_text = f"{percent}%" if percent else "under 1%"
    if percent == 100 and concentration.share < 1:
        share_text = "over 99%"
    counts = f"({concentration.repost_count:,} of {concentration.total_repost_count:,})"
    if concentration.basis == "estimates":
        return (
            f"{subject} drew {share_text} of the reposts of suspected rumours {counts}."
            " No thread has a verdict yet."
        )
    caveat = " That includes any unjudged threads that the model suspects."
    return f"{subject} drew {share_text} of the rumour reposts {counts}." + caveat * (
        concentration.basis != "verdicts"
    )


def print_users(title: str | None, users: Iterable[Profile], order: Ranking) -> None:
    """Print a table of `users` under any `title`, with the columns that suit their `order`."""
    columns = ["role", *_COLUMNS_BY_ORDER[order]]
    fields = [_FIELDS_BY_COLUMN.get(column, column) for column in columns]
    rows = (
        (format_user_id(user.user_id), user.screen_name, *(getattr(user, name) for name in fields))
        for user in users
    )
    print_table(title, ["user", "name", *columns], rows)


def print_recurring_accounts(accounts: Sequence[RecurringAccount]) -> None:
    """Print a table of `accounts`, or a line that says that there is none."""
    if not accounts:
        print_line("No account has a standing alert in more than one incident.")
        return
    rows = (
        (
            format_user_id(account.user_id),
            account.screen_name,
            account.verified,
            account.spread,
            account.reposts_drawn,
            account.h_index,
            ", ".join(account.incidents),
        )
        for account in accounts
    )
    header = ["user", "name", "verified", "spread", "reposts", "h-index", "alerted in"]
    print_table(None, header, rows)


def print_account(account: Account, include_network: bool) -> None:
    """Print `account`'s scores, alerts and posts, and with `include_network` its ego-network."""
    name = format_user_name(account.screen_name, account.user_id)
    if name.removeprefix("@") != account.user_id and not is_placeholder_user(account.user_id):
        name = f"{account.user_id} ({name})"
    print_line(f"{name} in {account.incident}: {account.outcome}", "bold")
    print_line(f"  role       {format_cell(account.role)}")
    if account.trusted:
        print_line("  trusted    their threads are suspect only after a verdict")
    print_line(
        f"  spread     {format_count(account.claim_count, 'suspect claim')} started or passed on,"
        f" in {format_count(account.spread, 'post')}"
    )
    print_line(
        f"  reposts    {account.reposts_drawn:,} drawn by those; h-index {account.h_index:,}"
    )
    print_line(f"  priority   {format_cell(account.priority)}")
    if account.posts:
        _print_scores(account)
    else:
        print_line("  posts      none collected, so no score; only others' posts name them")
    for alert in account.alerts[:_MAX_PRINTED_ALERT_COUNT]:
        print_line(f"  {alert.status:10} {format_cell(alert.created_at)}")
        for reason in alert.reasons:
            print_line(f"             {reason}")
    print_line()
    if account.posts:
        print_table(
            f"Latest posts: {len(account.latest_posts):,} of {account.posts:,}",
            ["time", "kind", "thread", "its verdict", "text"],
            (
                (post.time, post.kind, post.thread_id, post.verdict, shorten_text(post.text))
                for post in account.latest_posts
            ),
        )
    if include_network:
        print_table(
            f"Ego-network: {len(account.ego_network):,} of {account.neighbours:,} neighbours",
            ["user", "name", "replies", "role", "score"],
            (
                (format_user_id(user.user_id), user.screen_name, user.weight, user.role, user.score)
                for user in account.ego_network
            ),
        )


def _print_scores(account: Account) -> None:
    print_line(f"  score      {format_cell(account.score)}, as of {format_cell(account.scored_at)}")
    print_line(
        f"  intensity  {format_cell(account.intensity)}"
        f" ({account.rumours} of {account.judged} judged posts)"
    )
    print_line(f"  posts      {account.posts:,}")
    print_line(
        f"  user_imp   {account.user_imp:.5f} ({account.replies_received:,} replies received)"
    )
