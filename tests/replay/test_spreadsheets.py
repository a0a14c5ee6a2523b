import json
from datetime import UTC, datetime, timedelta

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from spreadwatch.core.errors import SpreadwatchError
from spreadwatch.replay.options import ReadOptions
from spreadwatch.replay.sources import open_source

POST_ID = "552783238415265793"
CLEAN_CSV = (
    f"id,user_id,created_at,text,followers\n{POST_ID},7,2015-01-07T11:06:08Z,café shut,1200\n"
)
POST_TIME = datetime(2015, 1, 7, 11, 6, 8, tzinfo=UTC)


@pytest.fixture
def read_incident(tmp_path):
    """Return a function that writes `text` as a CSV file and reads it as an incident."""

    def read_incident(text, file_encoding="utf-8", **options):
        (tmp_path / "flood.csv").write_bytes(text.encode(file_encoding))
        return open_source(tmp_path / "flood.csv", ReadOptions(**options)).incident("flood")

    return read_incident


@pytest.mark.parametrize(
    "csv_text",
    [
        "\ufeff" + CLEAN_CSV.replace("\n", "\r\n"),
        CLEAN_CSV.replace(",", ";"),
        CLEAN_CSV.replace(",", "\t"),
        CLEAN_CSV.replace("id,user_id,created_at", " ID , User ID,Created At"),
        "Posts, January\n\n" + CLEAN_CSV.replace("\n", "\n,,,,\n\n"),
        CLEAN_CSV.replace("2015-01-07T11:06:08Z", "Wed Jan 07 11:06:08 +0000 2015"),
        CLEAN_CSV.replace("2015-01-07T11:06:08Z", "2015-01-07 12:06:08+01:00"),
        CLEAN_CSV.replace("2015-01-07T11:06:08Z", "1420628768"),
        CLEAN_CSV.replace("2015-01-07T11:06:08Z", "1420628768000"),
        CLEAN_CSV.replace("created_at", "date,time").replace("07T11:06:08Z", "07,11:06:08"),
        CLEAN_CSV.replace(POST_ID, f"'{POST_ID}")
        .replace(",7,", ",7.0,")
        .replace("1200", '"1,200"'),
    ],
)
def test_common_csv_variants_read_the_same_as_a_clean_file(read_incident, csv_text):
    (post,) = read_incident(csv_text).posts
    assert post == read_incident(CLEAN_CSV).posts[0]
    assert (post.id, post.created_at, post.followers, post.verified) == (
        POST_ID,
        POST_TIME,
        1200,
        None,
    )


@pytest.mark.parametrize(
    ("csv_text", "expected_error"),
    [
        (CLEAN_CSV.replace(POST_ID, "5.52E+17"), r"line 2: .* 5.52E\+17, which has been rounded"),
        (CLEAN_CSV.replace("2015-01-07T", "07/01/2015 "), "line 2: .* day or the month first"),
        (
            CLEAN_CSV
            + "".join(f"55278323841526{digit}000,7,1420628768,x,\n" for digit in range(4)),
            "rounded",
        ),
    ],
)
def test_an_ambiguous_file_is_rejected_with_the_cause(read_incident, csv_text, expected_error):
    with pytest.raises(SpreadwatchError, match=expected_error):
        read_incident(csv_text)


def test_options_resolve_an_ambiguous_file(read_incident):
    csv_text = CLEAN_CSV.replace("2015-01-07T", "07/01/2015 ").replace("text", "Body")
    with pytest.raises(SpreadwatchError, match="--encoding"):
        read_incident(csv_text, "cp1252")
    options = {"date_order": "dmy", "columns": {"text": "Body"}, "encoding": "cp1252"}
    assert read_incident(csv_text, "cp1252", **options) == read_incident(CLEAN_CSV)


def test_parquet_ids_never_pass_through_floats(tmp_path):
    for ids in [int(POST_ID)], [float(POST_ID)]:
        table = pyarrow.table({"id": ids, "user_id": [7], "created_at": [POST_TIME], "text": ["x"]})
        pyarrow.parquet.write_table(table, tmp_path / f"{type(ids[0]).__name__}.parquet")
    assert open_source(tmp_path / "int.parquet").incident("int").posts[0].id == POST_ID
    with pytest.raises(SpreadwatchError, match="rounded"):
        open_source(tmp_path / "float.parquet")


@pytest.fixture
def read_verdicts(read_incident, tmp_path):
    """Return a function that parses `text` as the verdicts file of `CLEAN_CSV`."""

    def read_verdicts(text, **options):
        (tmp_path / "verdicts.csv").write_text(text)
        return read_incident(CLEAN_CSV, verdicts=tmp_path / "verdicts.csv", **options).verdicts

    return read_verdicts


def test_verdicts_are_read_by_url_or_id_with_or_without_a_time(read_verdicts):
    url = f"https://x.com/someone/status/{POST_ID}?s=20"
    verdicts = read_verdicts(f"URL;Label\n{url};Not a rumour\n999;rumour")
    assert list(verdicts) == [POST_ID]
    assert not verdicts[POST_ID].rumour
    assert verdicts[POST_ID].created_at == POST_TIME + timedelta(hours=1)
    verdicts = read_verdicts(f"thread_id,label,time\n{POST_ID},Rumor,2015-01-07 11:10:08")
    assert verdicts[POST_ID].rumour
    assert verdicts[POST_ID].created_at == POST_TIME + timedelta(minutes=4)


def test_an_ambiguous_false_label_requires_a_column_mapping(read_verdicts):
    csv_text = f"thread_id,label\n{POST_ID},false"
    with pytest.raises(SpreadwatchError, match="whether the claim is true"):
        read_verdicts(csv_text)
    assert not read_verdicts(csv_text, columns={"rumour": "label"})[POST_ID].rumour
    assert read_verdicts(csv_text, columns={"veracity": "label"})[POST_ID].rumour


@pytest.mark.parametrize(
    ("time_text", "expected_time"),
    [
        ("2015-01-07", datetime(2015, 1, 7, 23, 59, 59, tzinfo=UTC)),
        ("7 January 2015", datetime(2015, 1, 7, 23, 59, 59, tzinfo=UTC)),
        ("2015-01-07 00:00:00", datetime(2015, 1, 7, 23, 59, 59, tzinfo=UTC)),
        ("2015-01-07T00:00:00-05:00", datetime(2015, 1, 8, 4, 59, 59, tzinfo=UTC)),
        ("2015-01-06", POST_TIME + timedelta(hours=1)),
        ("2015-01-07 11:00", POST_TIME + timedelta(hours=1)),
    ],
)
def test_a_verdict_with_a_date_only_or_too_early_time_is_postponed(
    read_verdicts, time_text, expected_time
):
    assert (
        read_verdicts(f"thread,label,date\n{POST_ID},rumour,{time_text}")[POST_ID].created_at
        == expected_time
    )


def test_a_postponed_verdict_does_not_undo_its_correction(read_verdicts):
    rows = f"{POST_ID},rumour,2015-01-07 11:00\n{POST_ID},non-rumour,2015-01-07 11:20"
    assert read_verdicts(f"thread,label,date\n{rows}")[POST_ID].rumour is False


@pytest.mark.parametrize("columns", [{}, {"rumour": "label"}, {"veracity": "label"}])
def test_four_way_labels_are_never_inverted(read_verdicts, columns):
    verdict = read_verdicts(f"thread,label\n{POST_ID},false\n999,non-rumor", columns=columns)[
        POST_ID
    ]
    assert (verdict.rumour, verdict.veracity) == (True, "false")


def test_a_fact_checkers_sheet_is_read_by_post_url_and_rating(read_verdicts):
    row = f"https://checks.example/1,https://x.com/a/status/{POST_ID},Mostly False"
    assert read_verdicts(f"url,tweet_url,rating\n{row}")[POST_ID].veracity == "false"


def test_a_claim_review_is_a_verdict_on_the_posts_that_it_names(read_verdicts):
    review = {"claimReviewed": "shut", "reviewRating": {"alternateName": "False"}}
    with pytest.raises(SpreadwatchError, match="give it to --fact-checks"):
        read_verdicts(json.dumps(review))
    appearance_fields = {
        "itemReviewed": {"appearance": [{"url": f"https://x.com/a/status/{POST_ID}"}]}
    }
    assert read_verdicts(json.dumps([review | appearance_fields]))[POST_ID].veracity == "false"


@pytest.mark.parametrize(
    ("csv_text", "expected_error"),
    [
        ("thread,label\n999,rumour", "gives no verdict. Its column 'thread' names no thread"),
        (f"thread,label\n{POST_ID},Satire", r"gives no verdicts.*'Satire' \(1\).*--ratings"),
        ("thread,label\n", "gives no verdict"),
        (
            f"noteId\ttweetId\tclassification\n1\t{POST_ID}\tNOT_MISLEADING",
            "those decide nothing before rating",
        ),
    ],
)
def test_a_file_with_no_usable_verdict_is_rejected(read_verdicts, csv_text, expected_error):
    with pytest.raises(SpreadwatchError, match=expected_error):
        read_verdicts(csv_text)


def test_a_rounded_id_in_a_workbook_is_rejected(tmp_path):
    workbook = openpyxl.Workbook()
    for row in (
        ["id", "user_id", "date", "text"],
        [int(POST_ID), 7, POST_TIME.replace(tzinfo=None), "x"],
    ):
        workbook.active.append(row)
    workbook.save(tmp_path / "flood.xlsx")
    with pytest.raises(SpreadwatchError, match=r"row 2: the column 'id'.*rounded"):
        open_source(tmp_path / "flood.xlsx")
