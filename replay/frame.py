"""A pandas frame that is passed instead of a file."""

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import pandas as pd


class Frame(NamedTuple):
    """A named data frame, accepted wherever a file path is."""

    name: str
    data: pd.DataFrame

    def __str__(self) -> str:
        return self.name
