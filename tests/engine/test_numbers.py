"""Numbers in claims are compared by value. The posts are synthetic."""

import pytest

from tests.engine.test_claims import build_history
from tests.events import make_fact_check, make_post

CLAIM_TEMPLATE = "The Orlin fire has left {} families homeless, the council says"


def is_alerted(checked_number, posted_number):
    """Return whether a fact-check with `checked_number` alerts a post with `posted_number`."""
    check, text = (
        make_fact_check(CLAIM_TEMPLATE.format(checked_number)),
        CLAIM_TEMPLATE.format(posted_number),
    )
    return bool(build_history(check, make_post("1", "ann", text=text)).alerts)


@pytest.mark.parametrize(
    ("checked_number", "posted_number"),
    [
        ("1,000", "1000"),
        ("1.000", "1\u00a0000"),
        ("12,500,000", "12.5 million"),
        ("1,00,000", "100k"),
        ("3.50", "3,5"),
        ("twenty-one", "21"),
        ("two thousand", "2,000"),
        ("71", "\u0667\u0661"),
    ],
)
def test_equal_numbers_match_however_they_are_written(checked_number, posted_number):
    assert is_alerted(checked_number, posted_number)


@pytest.mark.parametrize(
    ("checked_number", "posted_number"),
    [
        ("10", "71"),
        ("1,000", "1,000,000"),
        ("2,500", "500"),
        ("3.5", "5.3"),
        ("3.5", "35"),
        ("2 million", "2 thousand"),
        ("10", "twenty"),
        ("10", "\u0667\u0661"),
        ("1" * 14, "2" * 14),
    ],
)
def test_different_numbers_never_match(checked_number, posted_number):
    assert not is_alerted(checked_number, posted_number)


def test_a_comma_and_a_space_separate_two_numbers():
    assert is_alerted("on day 5, 100", "100")
