"""The phrases that the terminal and the pages share."""

from spreadwatch.log.erasure.identity import is_placeholder_user


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by `noun`, which is pluralised unless `count` is 1."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def format_user_id(user_id: str) -> str:
    """Return `user_id`, or "(id unknown)" for the placeholder id of a handle."""
    return "(id unknown)" if is_placeholder_user(user_id) else user_id


def format_user_name(screen_name: str | None, user_id: str) -> str:
    """Return "@screen_name", or else `user_id` unless it is a placeholder."""
    if screen_name:
        return f"@{screen_name}"
    return "an unnamed account" if is_placeholder_user(user_id) else user_id
