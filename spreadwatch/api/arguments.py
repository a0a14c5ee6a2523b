"""Validation of the Python API's arguments, and conversion to the types that the commands use."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypedDict

import pandas as pd

from spreadwatch.app.account_lists import parse_accounts
from spreadwatch.app.connection_settings import ConnectionSettings
from spreadwatch.app.input_options import (
    MIN_CLAIMS,
    MIN_REPOSTS,
    ROLES,
    SOURCE_OPTIONS,
    THRESHOLD,
    SourceSettings,
    build_source_settings,
    make_type_error,
    parse_source,
    parse_strings,
)
from spreadwatch.app.model_selector import load_model
from spreadwatch.core.errors import Parameter, SpreadwatchError, format_message
from spreadwatch.core.policy import Policy
from spreadwatch.model.model import Model
from spreadwatch.replay.frame import Frame

SourceLike = str | os.PathLike | pd.DataFrame
OneOrMoreNames = str | Sequence[str]


class ReadKeywords(TypedDict, total=False):
    """The static types of `SOURCE_OPTIONS`, which configure how a source is read."""

    verdicts: SourceLike | None
    verdict_delay: str | timedelta | None
    incident: OneOrMoreNames | None
    match: OneOrMoreNames
    columns: Mapping[str, str]
    ignore: OneOrMoreNames
    date_order: str | None
    encoding: str | None
    format: str | None
    ratings: str | os.PathLike | None


def parse_sources(argument: object, parameter_name: str = "source") -> list[str | Frame]:
    """Convert one source, or a list or tuple of sources, to a list.

    If the `source` parameter has several items, its frames are named `frame-1`, `frame-2`, etc.
    """
    items = argument if isinstance(argument, list | tuple) else [argument]
    sources = [parse_source(item, parameter_name) for item in items]
    needs_numbering = parameter_name == "source" and len(sources) > 1
    return [
        source._replace(name=f"frame-{ordinal}")
        if needs_numbering and isinstance(source, Frame)
        else source
        for ordinal, source in enumerate(sources, 1)
    ]


def resolve_model(argument: object) -> Model | None:
    """Load the model that a path or a name identifies. Return None or a `Model` unchanged."""
    if argument is None or isinstance(argument, Model):
        return argument
    if isinstance(argument, str | os.PathLike):
        return load_model(os.fspath(argument))
    raise make_type_error(
        "model", "a Model, a model's folder, 'starter' or 'multilingual'", argument
    )


def build_policy(
    threshold: object,
    roles: object,
    min_reposts: object,
    min_claims: object,
    mute: object,
    trust: object,
) -> Policy:
    """Validate the alert arguments and return them as a `Policy` with no hourly cap."""
    return Policy(
        threshold=THRESHOLD.parse_value(threshold),
        roles=ROLES.parse_value(roles),
        min_reposts=MIN_REPOSTS.parse_value(min_reposts),
        min_claims=MIN_CLAIMS.parse_value(min_claims),
        muted=_parse_account_list(mute, "mute"),
        trusted=_parse_account_list(trust, "trust"),
    )


def _parse_account_list(argument: object, parameter_name: str) -> frozenset[str]:
    """Convert `argument`, one or more ids, handles and profile URLs, as `Policy` holds them."""
    entries = enumerate(parse_strings(argument, parameter_name))
    return parse_accounts((f"{parameter_name}[{index}]", entry) for index, entry in entries)


def parse_read_keywords(read_keywords: Mapping[str, Any]) -> SourceSettings:
    """Validate `read_keywords`, and return them as `SourceSettings`."""
    if unknown_keywords := read_keywords.keys() - {option.name for option in SOURCE_OPTIONS}:
        raise TypeError(f"unexpected keyword argument {min(unknown_keywords)!r}")
    values = {
        option.name: option.parse_value(read_keywords.get(option.name, option.default))
        for option in SOURCE_OPTIONS
    }
    return build_source_settings(ConnectionSettings.from_environment(), **values)


@contextmanager
def use_keywords_in_errors() -> Iterator[None]:
    """Re-raise a `SpreadwatchError` with each `Parameter` in its message written as a keyword."""
    try:
        yield
    except SpreadwatchError as error:
        raise type(error)(format_message(error.message, Parameter.format_keyword)) from None


def format_call(function_name: str, sources: Sequence[object], **keywords: object) -> str:
    """Return the text of a call to `spreadwatch.<function_name>`, for a report's provenance."""

    def format_argument(argument: object) -> str:
        argument = argument.data if isinstance(argument, Frame) else argument
        if isinstance(argument, pd.DataFrame):
            return f"<a frame of {len(argument):,} rows>"
        return f"<model {argument.version}>" if isinstance(argument, Model) else repr(argument)

    keyword_texts = (f"{name}={format_argument(argument)}" for name, argument in keywords.items())
    return (
        f"spreadwatch.{function_name}("
        f"{', '.join([*map(format_argument, sources), *keyword_texts])})"
    )
