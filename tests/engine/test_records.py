import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spreadwatch.core.errors import InvalidEventError
from spreadwatch.core.events import MAX_NESTING_DEPTH, MAX_RECORD_BYTES, encode_json
from spreadwatch.engine.engine import Engine
from spreadwatch.engine.event_kinds.decoding import decode_event
from spreadwatch.model.text.tokens import split_words
from tests.events import make_post

VALID_FIELDS = json.loads(encode_json(make_post("1", "ann")))
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda children: st.lists(children) | st.dictionaries(st.text(), children),
    max_leaves=5,
)
FIELD_NAMES = [
    *VALID_FIELDS,
    "parent_id",
    "parent_user_id",
    "followers",
    "verified",
    "screen_name",
    "other",
]


def make_record(**overrides):
    """Return the JSON record of a valid post, with `overrides` replacing or adding fields."""
    return json.dumps(VALID_FIELDS | overrides).encode()


def make_nested_record(depth):
    """Return a post's JSON record with an unknown field of arrays nested `depth` levels deep."""
    return make_record()[:-1] + b', "x": ' + b"[" * depth + b"]" * depth + b"}"


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        (b"", "truncated"),
        (b"\xff\xfe", "malformed"),
        (make_record(type="like"), "type"),
        (make_record(id=123456789012345678), "Expected `str`"),
        (make_record(id=""), "length"),
        (make_record(user_id="x" * 513), "length"),
        (make_record(text="x" * 40_000), "length"),
        (make_record(followers=-1), "followers"),
        (make_record(created_at="2021-03-01T12:00:00"), "timezone"),
        (make_record(created_at="9999-01-01T00:00:00Z"), "outside the years"),
        (make_record(pad="x" * MAX_RECORD_BYTES), "limit"),
        (make_nested_record(MAX_NESTING_DEPTH), "nested"),
        (make_nested_record(100_000), "nested"),
    ],
    ids=lambda parameter: parameter if isinstance(parameter, str) else "",
)
def test_an_invalid_record_is_rejected_with_its_reason(record, reason):
    with pytest.raises(InvalidEventError, match=reason):
        decode_event(record)


def test_unknown_fields_are_ignored():
    assert decode_event(make_nested_record(50)) == make_post("1", "ann")


def test_brackets_in_text_do_not_count_as_nesting():
    assert decode_event(make_record(text='\\"[{' * 1000)).text.count("[") == 1000


@settings(max_examples=300)
@given(
    st.dictionaries(st.sampled_from(FIELD_NAMES), JSON_VALUES, max_size=2),
    st.integers(0, 200),
    st.binary(max_size=3),
)
def test_any_record_is_rejected_or_scored(model, overrides, offset, noise):
    record = make_record(**overrides)
    for candidate in record, record[:offset] + noise + record[offset + len(noise) :]:
        with suppress(InvalidEventError):
            event = decode_event(candidate)
            (score_update,) = Engine("x", model).process_batch([event]).entry.get_score_updates()
            assert 0 <= score_update["score"] <= 1
            assert decode_event(encode_json(event)) == event


def test_text_is_split_into_normalised_tokens():
    text = "@news_desk It’s NOT true?! https://t.co/x #Ottawa: café 😀 @name.bsky.social. end"  # noqa: RUF001
    expected = ["@", "its", "not", "true", "?", "!", "http", "#", "ottawa", ":", "café", "@", "end"]
    assert split_words([text, "", "a…"]) == [expected, [], ["a"]]


@given(st.lists(st.text(), max_size=4))
def test_a_texts_tokens_do_not_depend_on_its_batch(texts):
    assert split_words(texts) == [split_words([text])[0] for text in texts]
