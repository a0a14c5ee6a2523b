"""Construction of frames in which ids are strings and times are UTC, even if there are no rows."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

_TIME_DTYPE = "datetime64[us, UTC]"
_COLUMN_NAMES_BY_DTYPE = {
    "string": "incident id source target screen_name role status model text kind verdict state"
    " review",
    "float64": "score challenge intensity priority risk reach user_imp challenge_share",
    "int64": "sequence posts judged rumours replies_received spread threads last_hour hour_before"
    " reposts reposts_drawn h_index claim_count",
    "boolean": "verified",
    "bool": "alerted replay denial to_parent trusted",
}
_DTYPE_BY_COLUMN_NAME = {
    name: dtype for dtype, names in _COLUMN_NAMES_BY_DTYPE.items() for name in names.split()
}


def build_frame_from_columns(columns: Mapping[str, Any]) -> pd.DataFrame:
    """Build a frame whose dtypes follow from the column names. Times may be Unix seconds."""
    return pd.DataFrame({name: _build_column(name, values) for name, values in columns.items()})


def build_frame_from_rows(header: Sequence[str], rows: Iterable[Sequence[object]]) -> pd.DataFrame:
    """Build a frame from `rows`, with the dtypes that the column names in `header` imply."""
    columns = list(zip(*rows, strict=True)) or [()] * len(header)
    return build_frame_from_columns(
        {name: list(values) for name, values in zip(header, columns, strict=True)}
    )


def _build_column(name: str, values: Any) -> pd.Series:
    """Return `values` as a Series of the dtype for the column `name`. `*_at` is a UTC time."""
    if not name.endswith("_at"):
        return pd.Series(
            values,
            dtype="string" if name.endswith("_id") else _DTYPE_BY_COLUMN_NAME.get(name, object),
        )
    if isinstance(values, np.ndarray):
        return pd.Series((values * 1e6).round().astype("datetime64[us]")).dt.tz_localize("UTC")
    return pd.Series(pd.to_datetime(values, utc=True)).astype(_TIME_DTYPE)  # type: ignore[call-overload]
