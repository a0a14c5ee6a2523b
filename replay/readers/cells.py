"""Parsers of table cells. `ValueError` skips one row; `AmbiguousInputError` aborts the read."""

import re
import warnings
from datetime import UTC, datetime

from dateutil import parser

from spreadwatch.core.errors import Parameter, SpreadwatchError

_TRUE_VALUES, _FALSE_VALUES = (
    {"true", "t", "yes", "y", "1", "1.0"},
    {"false", "f", "no", "n", "0", "0.0"},
)
_MISSING_VALUES = {"", "nan", "none", "null", "na", "n/a", "<na>", "[]", "{}"}
# An id with the prefix or suffix that a spreadsheet, rtweet or pandas adds.
_WRAPPED_ID_PATTERN = re.compile(r"""^(?:'|="|x(?=\d{15}))?(\d+)(?:\.0+)?"?$""")
_ROUNDED_ID_PATTERN = re.compile(r"\d(?:[.,]\d+)?e\+\d+|\d{16,}\.0+", re.IGNORECASE)
_GROUPED_DIGITS_PATTERN = re.compile(r"\d{1,3}(?:[,. '\xa0\u202f]\d{3})+")
_EPOCH_PATTERN = re.compile(r"-?\d{9,19}(?:[.,]\d+)?")
_TWITTER_TIME_PATTERN = re.compile(r"[A-Z]\w\w ([A-Z]\w\w) (\d\d) (\d\d:\d\d:\d\d) \+0000 (\d{4})")
_MAX_EPOCH_SECONDS = 1e11  # a larger value is in ms, µs or ns
_MONTHS = "JanFebMarAprMayJunJulAugSepOctNovDec"
_TIME_OF_DAY_PATTERN = re.compile(r"\d\d?:\d\d")
_MIDNIGHT_PATTERN = re.compile(r"[T ]00:00(?::00)?$")  # a date in a spreadsheet
_NUMERIC_DATE_PATTERN = re.compile(r"(\d\d?)[/.-](\d\d?)[/.-]\d\d")


class AmbiguousInputError(SpreadwatchError):
    """The input has two interpretations, or has lost information such as an id's digits."""


def is_blank(cell: str) -> bool:
    """Return whether `cell` is empty or a missing-value marker, such as "NaN"."""
    return cell.strip().lower() in _MISSING_VALUES


def read_id(cell: str) -> str | None:
    """Return the id in `cell`, or None if blank. Raise `AmbiguousInputError` if it is rounded."""
    cell = cell.strip()
    if _ROUNDED_ID_PATTERN.fullmatch(cell):
        raise AmbiguousInputError(f"the id {cell} has been rounded; export the ids again as text")
    return None if cell.lower() in _MISSING_VALUES else _WRAPPED_ID_PATTERN.sub(r"\1", cell)


def read_flag(cell: str | None) -> bool | None:
    """Parse `cell` as a boolean, or return None if it is blank."""
    if not cell or (cell := cell.strip().lower()) in _MISSING_VALUES:
        return None
    if cell not in _TRUE_VALUES and cell not in _FALSE_VALUES:
        raise ValueError(f"{cell!r} is neither true nor false")
    return cell in _TRUE_VALUES


def read_count(cell: str | None) -> int | None:
    """Parse `cell` as an integer with optional digit grouping, or return None if it is blank."""
    if not cell or cell.isdecimal():
        return int(cell) if cell else None
    cell = cell.strip()
    if _GROUPED_DIGITS_PATTERN.fullmatch(cell):
        return int(re.sub(r"\D", "", cell))
    return None if cell.lower() in _MISSING_VALUES else round(float(cell.replace(",", ".")))


def combine_date_and_time(date: str, time: str | None) -> str:
    """Combine a `date` cell and a `time` cell. `time` is used only if `date` has no time of day."""
    if not (time and (time := time.strip())):
        return date
    date_only = _MIDNIGHT_PATTERN.sub("", date.strip())
    if ":" in date_only or _EPOCH_PATTERN.fullmatch(date_only):
        return date
    return f"{date_only} {time}" if _TIME_OF_DAY_PATTERN.match(time) else time


def read_time(cell: str, date_order: str | None) -> datetime:
    """Parse an ISO, Twitter or written date, or an epoch time in s, ms, µs or ns, into UTC.

    A time with no zone is taken as UTC. `date_order` is "dmy", "mdy" or None.
    """
    cell = cell.strip()
    if _EPOCH_PATTERN.fullmatch(cell):
        seconds = float(cell.replace(",", "."))
        while seconds > _MAX_EPOCH_SECONDS:
            seconds /= 1000
        return datetime.fromtimestamp(max(seconds, 0), UTC)  # the range is validated later
    if (match := _TWITTER_TIME_PATTERN.fullmatch(cell)) and match[1] in _MONTHS:
        cell = f"{match[4]}-{_MONTHS.index(match[1]) // 3 + 1:02}-{match[2]}T{match[3]}Z"
    try:
        time = datetime.fromisoformat(cell)
    except ValueError:
        time = _parse_written_time(cell, date_order)
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


def _parse_written_time(cell: str, date_order: str | None) -> datetime:
    """Parse a free-form date. Raise `AmbiguousInputError` if its order or zone is ambiguous."""
    numeric_match = _NUMERIC_DATE_PATTERN.match(cell)
    if numeric_match and not date_order:
        first, second = map(int, numeric_match.groups())
        if first != second and max(first, second) <= 12:
            raise AmbiguousInputError(
                t"{cell} may give the day or the month first; pass {Parameter('date_order')}"
            )
    with warnings.catch_warnings(action="error"):
        try:
            # The default's year is out of range, so a date with none is rejected, not inferred.
            day_first = bool(numeric_match) and date_order == "dmy"
            return parser.parse(cell, default=datetime(1900, 1, 1), dayfirst=day_first)
        except parser.UnknownTimezoneWarning:
            raise AmbiguousInputError(
                f"the time zone in {cell} is ambiguous; give an offset"
            ) from None
        except ValueError:
            raise ValueError(f"{cell!r} is not a time") from None
