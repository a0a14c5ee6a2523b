"""The input options that the commands and the Python functions share, and their parsers.

A parser takes a value, as command-line text or as a Python object, and the option's name. It raises
`TypeError` for a wrong type, and `InvalidOptionError` for a wrong value. `--help` imports this
module, so slow imports are deferred.
"""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from spreadwatch.app.connection_settings import ConnectionSettings
from spreadwatch.core.policy import ALERT_ROLES, Policy
from spreadwatch.replay.frame import Frame
from spreadwatch.replay.readers.registry import FORMATS

if TYPE_CHECKING:
    from spreadwatch.replay.options import ReadOptions

type Parser = Callable[[Any, str], Any]
THRESHOLD_BOUNDS = 0, 1  # the lower one is exclusive
MAX_COUNT = 2**31 - 1
_SECONDS_BY_UNIT = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_MAX_DURATION_SECONDS = 3650 * 86400  # ten years
_MAX_NAME_CHARACTERS = 512


class InvalidOptionError(ValueError):
    """The option `name` has an invalid value. `reason` is a predicate: "must be above zero"."""

    def __init__(self, name: str, reason: str) -> None:
        super().__init__(name, reason)
        self.name, self.reason = name, reason

    def __str__(self) -> str:
        return f"{self.name} {self.reason}"


def make_type_error(name: str, expected: str, value: object) -> TypeError:
    """Return a TypeError that says the option `name` must be `expected`, not `value`'s type."""
    return TypeError(f"{name} must be {expected}, not {type(value).__name__}")


def parse_duration(text: str, name: str) -> timedelta:
    """Parse a duration such as `90s`, `60m`, `4h`, `1d` or `0`, of at most ten years."""
    match = re.fullmatch(r"(\d{1,7}(?:\.\d+)?)\s*([smhd])", "0s" if text == "0" else text)
    if (
        not match
        or (seconds := float(match[1]) * _SECONDS_BY_UNIT[match[2]]) > _MAX_DURATION_SECONDS
    ):
        raise InvalidOptionError(
            name, f"takes a duration up to ten years, such as 90s, 60m or 4h; not {text!r}"
        )
    return timedelta(seconds=seconds)


def parse_name(text: str, name: str) -> str:
    """Return `text`, if it is valid Unicode of 1 to `_MAX_NAME_CHARACTERS` characters."""
    if not 0 < len(text) <= _MAX_NAME_CHARACTERS:
        raise InvalidOptionError(name, f"must have from 1 to {_MAX_NAME_CHARACTERS} characters")
    try:
        text.encode()
    except UnicodeError:
        raise InvalidOptionError(name, f"must be valid Unicode; not {text!r}") from None
    return text


def parse_strings(value: object, name: str, split_commas: bool = False) -> list[str]:
    """Convert None, a string or an iterable of strings to a list of strings.

    With `split_commas`, each string may be a comma-separated list.
    """
    if value is None:
        return []
    items: list[Any] = (
        list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    )
    if not all(isinstance(item, str) for item in items):
        raise make_type_error(name, "a string or a list of strings", value)
    if split_commas:
        return [part.strip() for item in items for part in item.split(",") if part.strip()]
    return items


def parse_choices(value: object, name: str, choices: Sequence[str]) -> list[str]:
    """Return the distinct, possibly comma-separated, strings in `value`, which are `choices`."""
    selected = list(dict.fromkeys(parse_strings(value, name, split_commas=True)))
    if unknown := set(selected).difference(choices):
        raise InvalidOptionError(name, f"takes {', '.join(choices)}; not {min(unknown)!r}")
    return selected


def parse_source(value: object, name: str = "source") -> str | Frame:
    """Convert a path or a source's name to a string, and a DataFrame to a named `Frame`."""
    if isinstance(value, str | os.PathLike):
        return os.fspath(value)

    import pandas as pd

    if isinstance(value, pd.DataFrame):
        return Frame("frame" if name == "source" else f"the frame of {name}", value)
    raise make_type_error(name, "a path, a name such as 'generated', or a pandas DataFrame", value)


def _parse_incidents(value: object, name: str) -> list[str]:
    """Convert `value` to a list of valid incident names."""
    return [parse_name(incident, name) for incident in parse_strings(value, name)]


def _parse_verdict_delay(value: object, name: str) -> timedelta | None:
    """Convert `value` to a non-negative timedelta, or to None if it is None or "never"."""
    if isinstance(value, str):
        return None if value == "never" else parse_duration(value, name)
    if value is None or (isinstance(value, timedelta) and value >= timedelta(0)):
        return value
    raise make_type_error(name, "a timedelta of zero or more, '60m' or 'never'", value)


def _parse_verdicts(value: object, name: str) -> Path | Frame | None:
    """Convert `value` to a `Path` or a `Frame`, unless it is None."""
    source = None if value is None else parse_source(value, name)
    return Path(source) if isinstance(source, str) else source


def _parse_columns(value: object, name: str) -> dict[str, str]:
    """Convert the mapping `value` to a dict from each field to its column's title."""
    if not isinstance(value, Mapping):
        raise make_type_error(name, "a dict from a field to its column", value)
    return {field: str(title) for field, title in value.items()}


def _parse_threshold(value: object, name: str) -> float:
    """Return `value`, if it is a number within `THRESHOLD_BOUNDS`."""
    if not isinstance(value, int | float):
        raise make_type_error(name, "a number", value)
    lower, upper = THRESHOLD_BOUNDS
    if not lower < value <= upper:
        raise InvalidOptionError(name, f"must be above {lower}, and at most {upper}")
    return value


def _parse_count(value: object, name: str) -> int:
    """Return `value`, if it is an integer from 1 to `MAX_COUNT`."""
    if not isinstance(value, Integral) or isinstance(value, bool):
        raise make_type_error(name, "an integer", value)
    if not 1 <= int(value) <= MAX_COUNT:
        raise InvalidOptionError(name, f"must be from 1 to {MAX_COUNT}; not {value}")
    return int(value)


def _parse_roles(value: object, name: str) -> frozenset[str]:
    """Convert `value` to a set of `ALERT_ROLES`. A string must name at least one."""
    roles = frozenset(parse_choices(value, name, ALERT_ROLES))
    if isinstance(value, str) and not roles:
        raise InvalidOptionError(name, f"takes {', '.join(ALERT_ROLES)}; not {value!r}")
    return roles


class InputOption(NamedTuple):
    """An option that is both a command-line flag and the Python keyword `name`."""

    name: str
    help: str
    parser: Parser | None = None  # None takes the value as it is
    choices: Sequence[str] = ()  # in place of a parser
    default: object = None  # as it is passed to the parser
    metavar: str | None = None
    is_repeatable: bool = False  # on the command line
    is_file: bool = False  # the command line checks that it exists

    def parse_value(self, value: object) -> Any:
        """Validate `value`, and return it as the type that the application uses."""
        if self.choices:
            return next(iter(parse_choices(value, self.name, self.choices)), None)
        return self.parser(value, self.name) if self.parser else value


THRESHOLD = InputOption(
    "threshold",
    "Raise an alert from here; clear it under two thirds of this.",
    _parse_threshold,
    default=Policy.threshold,
    metavar="SCORE",
)
ROLES = InputOption(
    "alert_roles",
    "Who can be alerted. Adding participant also names people who only replied.",
    _parse_roles,
    default=",".join(role for role in ALERT_ROLES if role in Policy.roles),
    metavar="ROLE,...",
)
MIN_REPOSTS = InputOption(
    "min_reposts",
    "Alert an amplifier whose posts of suspect claims have drawn this many reposts.",
    _parse_count,
    default=Policy.min_reposts,
    metavar="N",
)
MIN_CLAIMS = InputOption(
    "min_claims",
    "Alert an amplifier who has passed on this many distinct suspect claims.",
    _parse_count,
    default=Policy.min_claims,
    metavar="N",
)
TABLE_OPTIONS = (
    InputOption(
        "columns",
        "Name a table's column.",
        _parse_columns,
        default={},
        metavar="FIELD=COLUMN",
        is_repeatable=True,
    ),
    InputOption(
        "ignore", "Do without a column.", parse_strings, metavar="COLUMN", is_repeatable=True
    ),
    InputOption("date_order", "For dates such as 01/02/2024.", choices=("dmy", "mdy")),
    InputOption(
        "ratings",
        "A table of rating and means, for verdicts and fact-checks.",
        lambda value, _: Path(value) if value else None,
        is_file=True,
    ),
    InputOption("encoding", "Of a file that is not UTF-8 or UTF-16.", metavar="NAME"),
)
SOURCE_OPTIONS = (
    InputOption(
        "incident",
        "Choose an incident (repeatable), or name the one in a file that names none.",
        _parse_incidents,
        metavar="NAME",
        is_repeatable=True,
    ),
    InputOption(
        "verdict_delay",
        "From a thread's first post to its verdict, for labels with no time.",
        _parse_verdict_delay,
        default="60m",
        metavar="60m|never",
    ),
    InputOption(
        "verdicts",
        "A table of post, label and optionally time; or ClaimReview JSON.",
        _parse_verdicts,
        is_file=True,
    ),
    InputOption(
        "match",
        "Keep only threads with these keywords.",
        partial(parse_strings, split_commas=True),
        metavar="WORDS",
        is_repeatable=True,
    ),
    InputOption("format", "If it is not recognised.", choices=tuple(FORMATS)),
    *TABLE_OPTIONS,
)


@dataclass(frozen=True)
class SourceSettings:
    """The settings for reading a source. `verdict_delay` is None if verdicts are disabled."""

    incident_names: Sequence[str]
    verdict_delay: timedelta | None
    read_options: ReadOptions


def build_read_options(
    connection: ConnectionSettings, ignore: Sequence[str], **fields: Any
) -> ReadOptions:
    """Build `ReadOptions` from parsed option values. `connection` is for `stored:` sources."""
    from spreadwatch.replay.options import ReadOptions

    return ReadOptions(
        ignored=ignore,
        read_stored_events=connection.read_stored_events,
        **{name: value for name, value in fields.items() if value},
    )


def build_source_settings(
    connection: ConnectionSettings,
    incident: Sequence[str],
    verdict_delay: timedelta | None,
    **other_values: Any,
) -> SourceSettings:
    """Build `SourceSettings` from the parsed values of `SOURCE_OPTIONS`."""
    read_options = build_read_options(
        connection, incident=incident[0] if len(incident) == 1 else None, **other_values
    )
    if verdict_delay is not None:
        read_options.verdict_delay = verdict_delay
    return SourceSettings(incident, verdict_delay, read_options)
