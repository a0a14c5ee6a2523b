import json
from datetime import UTC, datetime

import pytest

from spreadwatch.core.errors import SpreadwatchError
from spreadwatch.core.events import FactCheck
from spreadwatch.replay.fact_checks import read_fact_checks
from spreadwatch.replay.options import ReadOptions
from spreadwatch.replay.sources import open_source
from spreadwatch.replay.timeline import Timeline
from tests.events import make_delete, make_fact_check, make_post, make_verdict, write_events

TEXT, URL, PUBLISHER = "The café in Orlen has closed", "https://checks.example/1", "Example Checks"
EXPECTED = FactCheck("-", TEXT, True, datetime(2024, 5, 2, tzinfo=UTC), "false", URL, PUBLISHER)
CLAIM_REVIEW = {
    "@type": "ClaimReview",
    "claimReviewed": TEXT,
    "url": URL,
    "author": [{"name": PUBLISHER}],
    "datePublished": "2024-05-02",
    "reviewRating": {"ratingValue": 1, "alternateName": "Pants on Fire!"},
}
GOOGLE_REVIEW = {"publisher": {"name": PUBLISHER}, "url": URL, "reviewDate": "2024-05-02T00:00:00Z"}
GOOGLE_RESPONSE = {
    "claims": [{"text": TEXT, "claimReview": [GOOGLE_REVIEW | {"textualRating": "FALSE"}]}]
}
CSV_TEXT = (
    f"Claim;Rating;URL;Publisher;Date\r\n{TEXT};mostly-false;{URL};{PUBLISHER};2024-05-02\r\n"
)


def read_content(tmp_path, content, options=None):
    """Write `content`, bytes or text, to a file in `tmp_path`, and return its fact-checks."""
    (tmp_path / "checks").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_fact_checks(str(tmp_path / "checks"), options or ReadOptions())


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(CLAIM_REVIEW),
        json.dumps({"@graph": [{"@type": "WebPage"}, CLAIM_REVIEW]}).encode("utf-8-sig"),
        json.dumps({"dataFeedElement": [{"item": [CLAIM_REVIEW]}, {"item": None}]}).encode(
            "utf-16"
        ),
        f"{{}}\r\n{json.dumps(GOOGLE_RESPONSE, indent=2)}\r\n",
        CSV_TEXT.encode("utf-8-sig"),
    ],
)
def test_every_format_gives_the_same_fact_check(tmp_path, content):
    assert read_content(tmp_path, content) == [EXPECTED]


def test_an_unknown_rating_is_reported_until_the_user_maps_it(tmp_path, caplog):
    content, options = "claim,rating\na,True\nb,Half True\nc,Satire\n", ReadOptions()
    assert [(check.text, check.veracity) for check in read_content(tmp_path, content, options)] == [
        ("a", "true")
    ]
    assert options.skipped_counts.total() == 2
    assert "'Half True' (1), 'Satire' (1)" in caplog.text

    (ratings_path := tmp_path / "ratings.csv").write_text(
        "rating,means\nhalf true,unverified\nsatire,skip"
    )
    fact_checks = read_content(tmp_path, content, options := ReadOptions(ratings=ratings_path))
    assert [check.veracity for check in fact_checks] == ["true", "unverified"]
    assert not options.skipped_counts
    ratings_path.write_text("rating,means\nhalf true,maybe")
    with pytest.raises(SpreadwatchError, match="'maybe' is not one of"):
        read_content(tmp_path, content, options)


@pytest.mark.parametrize(
    ("content", "expected_error"),
    [
        (json.dumps(CLAIM_REVIEW | {"reviewRating": {"ratingValue": 1}}), "gives no fact-check"),
        (json.dumps(CLAIM_REVIEW)[:-9], "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
        ("headline,rating\na,false", "no column for claim"),
    ],
    ids=range(4),
)
def test_a_file_with_no_readable_fact_check_is_rejected(tmp_path, content, expected_error):
    with pytest.raises(SpreadwatchError, match=expected_error):
        read_content(tmp_path, content)


def test_a_stored_incident_gives_its_current_verdicts_on_root_posts():
    events = [
        make_post(thread_id, "a", text=text)
        for thread_id, text in (("1", TEXT), ("2", "b"), ("3", ""), ("4", "d"))
    ]
    events += [make_verdict(thread_id, by="Ann") for thread_id in "123"] + [
        make_verdict("2", rumour=None, minute=70, withdrawn=True),
        make_delete("3"),
    ]
    (check,) = read_fact_checks("stored:flood", ReadOptions(read_stored_events=lambda name: events))
    assert (check.text, check.rumour, check.by) == (TEXT, True, "Ann in flood")


def test_old_fact_checks_in_an_events_file_do_not_slow_a_paced_replay(tmp_path):
    events = [make_fact_check(f"claim {index}", minute=-1000 * index) for index in range(1, 9)]
    source = open_source(
        write_events(tmp_path / "e", [*events, make_post("1", "a"), make_post("2", "a", minute=1)])
    )
    assert Timeline(source.spool, {"flood": "flood"}).duration_seconds == 60
