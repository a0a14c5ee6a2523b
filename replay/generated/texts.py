"""The schema of texts.toml."""

from functools import cache
from importlib.resources import files
from typing import Literal

import msgspec

AccountType = Literal["driver", "newsroom", "agency", "debunker", "resident"]
ReplyType = Literal["comment", "question", "denial"]


class Topic(msgspec.Struct):
    wordings: list[str]


class Texts(msgspec.Struct):
    town_prefixes: list[str]
    town_suffixes: list[str]
    handles: dict[AccountType, list[str]]
    frames: dict[AccountType, list[str]]
    replies: dict[ReplyType, list[str]]
    rumours: list[Topic]
    notices: list[Topic]


@cache
def load_texts() -> Texts:
    return msgspec.toml.decode((files(__package__) / "texts.toml").read_bytes(), type=Texts)
