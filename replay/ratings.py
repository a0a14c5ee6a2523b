"""The meanings of fact-checkers' ratings. A rating that is in no table is never inferred."""

import logging
import re
from collections import Counter
from typing import NamedTuple

from spreadwatch.core.errors import Parameter, SpreadwatchError, format_message
from spreadwatch.core.events import Veracity
from spreadwatch.replay.options import ReadOptions
from spreadwatch.replay.readers.tables.columns import ColumnSchema
from spreadwatch.replay.readers.tables.open_table import open_table


class Rating(NamedTuple):
    """The verdict values that a rating maps to."""

    rumour: bool
    veracity: Veracity | None


RATING_BY_MEANING = {
    "false": Rating(True, "false"),
    "unverified": Rating(True, "unverified"),
    "rumour": Rating(True, None),
    "true": Rating(True, "true"),
    "non-rumour": Rating(False, None),
    "skip": None,
}
# Mixed ratings, such as "half true", are left to the user: an alert would overstate them.
_LABELS_BY_MEANING = {
    "false": "false, mostly false, fake, fake news, hoax, pants on fire, incorrect, untrue, wrong,"
    " not true, fabricated, altered, doctored, scam, miscaptioned, misattributed, four pinocchios,"
    " falso, falsa, bulo, faux, fausse, falsch, frei erfunden, onwaar, nep, fałsz, salah, hoaks,"
    " yanlış, фейк, ложь, زائف, خطأ, गलत, 错误, 錯誤, 誤り",  # noqa: RUF001
    "unverified": "unverified, unproven, unsupported, unsubstantiated, unfounded, baseless,"
    " no evidence, sin pruebas, unbelegt",
    "rumour": "rumour, rumor, rumours, rumors, misleading, engañoso, enganoso, trompeur,"
    " irreführend",
    "true": "true, mostly true, correct, accurate, verdadero, verdadeiro, cierto, vrai, richtig,"
    " wahr, vero, waar, prawda, doğru, benar, правда, صحيح",
    "non-rumour": "non rumour, non rumor, not a rumour, not a rumor, non rumours, non rumors,"
    " nonrumour, nonrumor, not rumour, not rumor, no rumour, no rumor",
}
_COLUMNS = ColumnSchema({"rating": "", "means": "meaning"}, required=("rating", "means"))
_MAX_LISTED_RATINGS = 10
log = logging.getLogger(__name__)


class RatingTable(dict[str, Rating | None]):
    """Ratings by normalised label: the built-in table, overridden by the user's.

    The user's table, `options.ratings`, has the columns `rating` and `means`.
    """

    def __init__(self, options: ReadOptions) -> None:
        self._options, self._unknown_counts = options, Counter[str]()
        for meaning, labels in _LABELS_BY_MEANING.items():
            self |= dict.fromkeys(
                map(normalise_rating, labels.split(",")), RATING_BY_MEANING[meaning]
            )
        if path := options.ratings:
            with open_table(path, _COLUMNS, ReadOptions(encoding=options.encoding)) as table:
                for row in table.parse_rows(dict, options):
                    if (meaning := row["means"].strip().lower()) not in RATING_BY_MEANING:
                        known_meanings = ", ".join(RATING_BY_MEANING)
                        raise SpreadwatchError(
                            f"{path.name}: {meaning!r} is not one of {known_meanings}"
                        )
                    self[normalise_rating(row["rating"])] = RATING_BY_MEANING[meaning]

    def look_up_rating(self, label: str) -> Rating | None:
        """Return the rating for `label`, or None if it is to be skipped or is unknown.

        Unknown labels are counted for `report_unknown_ratings`.
        """
        if normalise_rating(label) not in self:
            self._unknown_counts[label.strip()[:60]] += 1
        return self.get(normalise_rating(label))

    def report_unknown_ratings(self, file_name: str, record_kind: str, fatal: bool) -> None:
        """Count and log the unknown ratings of `file_name`, if there are any.

        `fatal` means that the file has no usable record, and raises `SpreadwatchError` instead of
        logging.
        """
        if not (unknown_counts := self._unknown_counts):
            return
        self._options.skipped_counts[f"{record_kind} with an unknown rating"] += (
            unknown_counts.total()
        )
        listing = ", ".join(
            f"{label!r} ({count:,})"
            for label, count in unknown_counts.most_common(_MAX_LISTED_RATINGS)
        )
        message = (
            t"has ratings that are not known: {listing}"
            t"{' and more' * (len(unknown_counts) > _MAX_LISTED_RATINGS)}."
            t" {Parameter('ratings')} takes a table with the columns rating and means, which is one"
            t" of: {', '.join(RATING_BY_MEANING)}"
        )
        if fatal:
            raise SpreadwatchError(t"{file_name} gives no {record_kind}. It {message}")
        log.warning("%s %s", file_name, format_message(message))


def normalise_rating(label: str) -> str:
    """Return `label` case-folded, with each run of separators replaced by one space."""
    return " ".join(re.split(r"[\s_.!-]+", label.casefold())).strip()
