from datetime import UTC, timedelta, timezone

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from spreadwatch.core.events import MAX_EVENT_TIME, MIN_EVENT_TIME
from spreadwatch.engine.engine import Engine
from spreadwatch.log.decoder import decode_log
from tests.events import START_TIME, make_intensity_model, make_post

MODEL = make_intensity_model()
TIMES = st.datetimes(
    MIN_EVENT_TIME.replace(tzinfo=None),
    MAX_EVENT_TIME.replace(tzinfo=None),
    timezones=st.sampled_from([UTC, timezone(timedelta(minutes=-210))]),
)
COUNTS, FLAGS = st.none() | st.integers(0, 2**31 - 1), st.none() | st.booleans()


def log_and_decode(post):
    """Return `post` as it is decoded from a log, which holds no text."""
    entry = Engine("flood", MODEL).process([post])
    return next(decode_log("flood", [entry], lambda _: {post.id: post.text}))


@given(created_at=TIMES, followers=COUNTS, favourites=COUNTS, verified=FLAGS, repost=FLAGS)
def test_a_row_keeps_every_field_of_its_post(**fields):
    post = replace(make_post("1", "ann"), **fields)
    assert log_and_decode(post) == post


def test_numpy_and_pandas_scalars_are_encoded_like_python_values():
    post = make_post("1", "ann", followers=np.int64(70_000), verified=np.True_)
    post = replace(post, user_id=np.str_("ann"), created_at=pd.Timestamp(START_TIME))
    assert log_and_decode(post) == make_post("1", "ann", followers=70_000, verified=True)


@pytest.mark.parametrize("fields", [{"followers": 2**40}, {"followers": 0.5}, {"verified": "yes"}])
def test_an_unsupported_value_is_rejected(fields):
    with pytest.raises(
        ValueError, match="post '1' holds a value of the wrong type, or out of range"
    ):
        log_and_decode(make_post("1", "ann", **fields))
