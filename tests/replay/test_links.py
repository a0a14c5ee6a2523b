"""Tables in which a reply or a repost could be mistaken for a thread's root post."""

import pytest

from spreadwatch.core.errors import SpreadwatchError
from spreadwatch.replay.options import ReadOptions
from spreadwatch.replay.sources import open_source

ID_A, ID_B, ID_C = (f"155278323841526{digit}579" for digit in (1, 3, 5))
HEADER, TIME = "id,user_id,created_at,text", "2015-01-07T11:06:08Z"


@pytest.fixture
def read_lines(tmp_path):
    """Return a function that writes lines to a CSV file and reads its events."""

    def read_lines(*lines, options=None):
        (tmp_path / "flood.csv").write_text("\n".join(lines))
        return list(open_source(tmp_path / "flood.csv", options).spool)

    return read_lines


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize(("column_name", "parent_id"), [("answers_to", "999"), ("antwort", ID_A)])
def test_an_unmapped_link_column_raises_an_error_that_suggests_options(
    read_lines, column_name, parent_id, step
):
    lines = (
        f"{HEADER},{column_name}",
        *[f"{ID_A},1,{TIME},claim,", f"{ID_B},2,{TIME},no,{parent_id}"][::step],
    )
    with pytest.raises(
        SpreadwatchError, match=f"--column parent_id={column_name}.*--ignore {column_name}"
    ):
        read_lines(*lines)
    mapped_posts = read_lines(*lines, options=ReadOptions(columns={"parent_id": column_name}))
    assert mapped_posts[::step][1].thread_id == parent_id
    assert {
        post.thread_id for post in read_lines(*lines, options=ReadOptions(ignored=[column_name]))
    } == {ID_A, ID_B}


def test_counts_names_and_a_posts_own_url_are_not_link_columns(read_lines):
    extra_columns = "retweet_count,reply_settings,quoted_user,thread_url,possibly_sensitive"
    assert (
        len(
            read_lines(
                f"{HEADER},{extra_columns}",
                f"{ID_A},1,{TIME},claim,12,everyone,bo,https://x.com/{ID_A},0",
            )
        )
        == 1
    )


@pytest.mark.parametrize(
    ("parent_id", "expected_error"),
    [
        ("1.552783238415262e+18", "has been rounded"),
        (str(int(float(ID_A))), "has been rounded"),
        (ID_A[:15] + "0000", "has been rounded"),
        ("ann", "no post's id"),
        ("[{'id': 1}]", "no post's id"),
    ],
)
def test_a_rounded_or_malformed_parent_id_is_rejected(read_lines, parent_id, expected_error):
    lines = f"{HEADER},reply_to", f"{ID_A},1,{TIME},claim,0", f"{ID_B},2,{TIME},no,{parent_id}"
    with pytest.raises(SpreadwatchError, match=f"'reply_to'.*{expected_error}.*--ignore reply_to"):
        read_lines(*lines)
    assert len(read_lines(*lines, options=ReadOptions(ignored=["reply_to"]))) == 2


@pytest.mark.parametrize("column_name", ["is_retweet", "lang"])
def test_a_repost_never_starts_a_thread_and_joins_its_original_if_present(read_lines, column_name):
    rows = f"{ID_A},1,{TIME},dam burst,ann,no", f"{ID_B},2,{TIME},RT @Ann: dam burst,bo,yes"
    lines = f"{HEADER},username,{column_name}", *rows, f"{ID_C},3,{TIME},RT @di: fire,cy,yes"
    _, resolved_repost, unresolved_repost = read_lines(*lines, options=(options := ReadOptions()))
    assert (resolved_repost.repost, resolved_repost.thread_id, resolved_repost.parent_user_id) == (
        True,
        ID_A,
        "1",
    )
    assert unresolved_repost.repost
    assert unresolved_repost.thread_id not in (ID_A, ID_C)
    assert options.unresolved_post_count == 1


def test_duplicate_column_names_are_distinguished_by_position(read_lines):
    lines = f"id,{HEADER}", f"7,{ID_A},1,{TIME},claim"
    with pytest.raises(SpreadwatchError, match=r"two columns called 'id'.*id=#2"):
        read_lines(*lines)
    assert read_lines(*lines, options=ReadOptions(columns={"id": "#2"}))[0].id == ID_A
    assert read_lines(f"_id,{HEADER}", lines[1])[0].id == ID_A


@pytest.mark.parametrize("delimiter", ",\t")
@pytest.mark.parametrize("last_text", ["it is shut", 'he said "no" twice'])
def test_an_unclosed_quotation_mark_consumes_no_later_row(read_lines, delimiter, last_text):
    texts = '"The dam has burst', "the ferry runs", last_text
    rows = (
        f"{post_id},1,{TIME},{text}"
        for post_id, text in zip((ID_A, ID_B, ID_C), texts, strict=True)
    )
    posts = read_lines(*(line.replace(",", delimiter) for line in (HEADER, *rows)))
    assert tuple(post.text for post in posts) == texts


def test_a_multiline_text_that_resembles_rows_is_one_post_and_is_logged(read_lines, caplog):
    (post,) = read_lines(HEADER, f'{ID_A},1,{TIME},"look', f'{ID_B},2,{TIME},forged"')
    assert "forged" in post.text
    assert "lines 2 to 3 are read as one row" in caplog.text


def test_a_reddit_table_is_one_thread_without_posts_by_deleted_accounts(read_lines):
    posts = read_lines(
        "id,author,created_utc,title,selftext,body,link_id,parent_id",
        "a1,ann,1420628768,Dam,It burst &amp; more,,,",
        "b1,bo,1420628769,Dam,,No,t3_a1,t3_a1",
        "b2,[deleted],1420628770,Dam,,[deleted],t3_a1,t1_b1",
    )
    assert [(post.user_id, post.thread_id, post.parent_id, post.text) for post in posts] == [
        ("ann", "a1", None, "Dam\n\nIt burst & more"),
        ("bo", "a1", "a1", "No"),
    ]
