"""`spreadwatch.run` and `spreadwatch.open_source`."""

from collections.abc import Sequence
from typing import Unpack

from spreadwatch.api.arguments import (
    OneOrMoreNames,
    ReadKeywords,
    SourceLike,
    build_policy,
    parse_read_keywords,
    parse_sources,
    resolve_model,
    use_keywords_in_errors,
)
from spreadwatch.api.results import Results
from spreadwatch.app.feed import open_feed
from spreadwatch.app.in_process import InProcessPipeline
from spreadwatch.app.input_options import make_type_error, parse_source
from spreadwatch.app.live_feed_settings import is_websocket_url
from spreadwatch.app.model_selector import ModelSelector
from spreadwatch.core.errors import SpreadwatchError
from spreadwatch.core.policy import DEFAULT_REFRESH_INTERVAL, Policy
from spreadwatch.core.progress import ignore_progress
from spreadwatch.model.model import Model
from spreadwatch.replay import sources
from spreadwatch.replay.options import ReadOptions
from spreadwatch.replay.sources import Source


def run(
    source: SourceLike,
    model: Model | SourceLike | None = None,
    *,
    fact_checks: SourceLike | Sequence[SourceLike] = (),
    refresh: bool = True,
    threshold: float = Policy.threshold,
    alert_roles: OneOrMoreNames = tuple(Policy.roles),
    min_reposts: int = Policy.min_reposts,
    min_claims: int = Policy.min_claims,
    mute: OneOrMoreNames = (),
    trust: OneOrMoreNames = (),
    **read_keywords: Unpack[ReadKeywords],
) -> Results:
    """Replay a source or a frame of posts in this process, as `spreadwatch run` does.

    `verdicts` is a file or a frame with thread and label columns. It and the other `ReadKeywords`
    match the command's options. The default `model` was not trained on the incident's labels.
    """
    parsed_source, read_settings, policy = (
        parse_source(source),
        parse_read_keywords(read_keywords),
        build_policy(threshold, alert_roles, min_reposts, min_claims, mute, trust),
    )
    if isinstance(parsed_source, str) and is_websocket_url(parsed_source):
        raise SpreadwatchError("a live feed has no end; `spreadwatch export` saves a stretch of it")
    fact_check_sources, explicit_model = (
        parse_sources(fact_checks, "fact_checks"),
        resolve_model(model),
    )
    with use_keywords_in_errors():
        feed = open_feed(
            parsed_source,
            read_settings.read_options,
            read_settings.incident_names,
            read_settings.verdict_delay is not None,
            fact_checks=fact_check_sources,
        )
        selector = ModelSelector(feed, explicit_model, ignore_progress)
        pipeline = InProcessPipeline(
            selector, policy, DEFAULT_REFRESH_INTERVAL if refresh else None
        )
        for batch in feed.batches:
            pipeline.process_batch(batch)
    results = Results(pipeline.store, selector.models, read_settings.read_options.skipped_counts)
    if not results.incidents:
        raise SpreadwatchError(f"{parsed_source} holds no events")
    return results


def open_source(
    source: SourceLike, options: ReadOptions | None = None, **read_keywords: Unpack[ReadKeywords]
) -> Source:
    """Read a source or a frame to its end. `stored:` uses the Redis server in the environment."""
    if options is not None and (read_keywords or not isinstance(options, ReadOptions)):
        raise make_type_error(
            "the second argument", "left out, with keywords such as verdicts=", options
        )
    keyword_options = parse_read_keywords(read_keywords).read_options
    options = options or keyword_options
    options.read_stored_events = options.read_stored_events or keyword_options.read_stored_events
    with use_keywords_in_errors():
        return sources.open_source(parse_source(source), options)
