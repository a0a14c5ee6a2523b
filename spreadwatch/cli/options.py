"""Options that several commands share, and option groups that reach a command as one argument.

Click passes options by name, so the parameters of commands and of group builders must match the
names in the option declarations.
"""

import functools
import math
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from spreadwatch.app import input_options
from spreadwatch.app.connection_settings import DEFAULT_PREFIX, ConnectionSettings
from spreadwatch.app.input_options import InputOption, InvalidOptionError
from spreadwatch.app.live_feed_settings import (
    DEFAULT_BLUESKY_API_URL,
    DEFAULT_DAY_LENGTH,
    LiveFeedSettings,
    is_websocket_url,
)
from spreadwatch.core.errors import Parameter
from spreadwatch.core.policy import DEFAULT_REFRESH_INTERVAL, Policy
from spreadwatch.output.files import check_distinct_paths

if TYPE_CHECKING:
    from spreadwatch.app.live_policy import ReloadingPolicy
    from spreadwatch.console.address import ConsoleAddress

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
INPUT_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT_FILE = click.Path(dir_okay=False, allow_dash=True, path_type=Path)
OUTPUT_DIRECTORY = click.Path(file_okay=False, path_type=Path)


@contextmanager
def _report_bad_parameter() -> Iterator[None]:
    """Re-raise an `InvalidOptionError` for click, which names the flag and its variable."""
    try:
        yield
    except InvalidOptionError as error:
        raise click.BadParameter(f"it {error.reason}") from None


@_report_bad_parameter()
def parse_duration(text: str) -> timedelta:
    return input_options.parse_duration(text, "duration")


@_report_bad_parameter()
def parse_name(text: str) -> str:
    return input_options.parse_name(text, "name")


def parse_positive_duration(text: str) -> timedelta:
    if parsed_duration := parse_duration(text):
        return parsed_duration
    raise click.BadParameter("it must be above zero")


def parse_speed(text: str) -> float | None:
    """Parse a positive multiple of real time, such as `60` or `60x`, or return None for `max`."""
    if text == "max":
        return None
    if re.fullmatch(r"[\d.]+x?", text) and 0 < float(text.rstrip("x")) < math.inf:
        return float(text.rstrip("x"))
    raise click.BadParameter(f"{text!r} is neither a number above zero nor max")


def parse_datetime(text: str) -> datetime:
    """Parse an ISO 8601 time, in UTC if it has no zone. Click reports the ValueError otherwise."""
    parsed_time = datetime.fromisoformat(text)
    return parsed_time if parsed_time.tzinfo else parsed_time.replace(tzinfo=UTC)


def _parse_prefix(text: str) -> str:
    """Return `text`, if it is valid as the prefix of a Kafka topic name."""
    if not re.fullmatch(r"[\w.-]{1,200}", text, re.ASCII):
        raise click.BadParameter("it names Kafka topics, so takes only letters, digits and ._-")
    return text


def option(*names: str, **attributes: Any) -> Decorator:
    """Return a `click.option` decorator whose help shows its default and environment variable."""
    return click.option(*names, show_default=True, show_envvar=True, **attributes)


def env_option(flag: str, *names: str, **attributes: Any) -> Decorator:
    """Return an `option` that can also be set by `SPREADWATCH_<FLAG>` in the environment."""
    return option(
        flag, *names, envvar="SPREADWATCH_" + flag[2:].upper().replace("-", "_"), **attributes
    )


def _declare_input_option(
    input_option: InputOption, declare: Callable[..., Decorator] = option, **attributes: Any
) -> Decorator:
    """Return the flag of `input_option`, made by `declare` with any further click `attributes`."""

    @_report_bad_parameter()
    def parse_value(context: click.Context, parameter: click.Parameter, value: Any) -> Any:
        is_mapping = isinstance(input_option.default, dict)
        return input_option.parse_value(_parse_pairs(value) if is_mapping else value)

    if input_option.choices:
        attributes["type"] = click.Choice(input_option.choices)
    elif input_option.is_file:
        attributes["type"] = INPUT_FILE
    return declare(
        Parameter(input_option.name).format_flag(),
        input_option.name,
        callback=parse_value,
        default=input_option.default or None,
        multiple=input_option.is_repeatable,
        metavar=input_option.metavar,
        help=input_option.help,
        **attributes,
    )


def _parse_pairs(pairs: Sequence[str]) -> dict[str, str]:
    """Convert the FIELD=COLUMN strings in `pairs` to a dict."""
    if not all("=" in pair for pair in pairs):
        raise click.BadParameter("it takes FIELD=COLUMN")
    return dict(pair.split("=", 1) for pair in pairs)


def option_group(
    parameter_name: str | None, build: Callable[..., Any], *options: Decorator
) -> Decorator:
    """Return a decorator that adds `options` to a command and combines their values.

    The values are passed to `build` as keyword arguments. The command receives the result as
    `parameter_name`, or does not receive it if that is None.
    """

    def decorate_command(command: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(command)
        def call_command(**arguments: Any) -> Any:
            group_value = build(
                **{option_name: arguments.pop(option_name) for option_name in option_names}
            )
            return command(**arguments, **({parameter_name: group_value} if parameter_name else {}))

        for add_option in reversed(options):
            add_option(call_command)
        option_names = [
            parameter.name for parameter in vars(call_command)["__click_params__"][-len(options) :]
        ]
        return call_command

    return decorate_command


def check_output_paths(*outputs: Path | None) -> None:
    """Raise `SpreadwatchError` if `outputs` would overwrite each other or the command's inputs."""
    arguments = click.get_current_context().params
    input_parameter_names = (
        "source",
        "verdicts",
        "mute",
        "trust",
        "model",
        "rumoureval",
        "archive",
        "ratings",
        "filed",
        "state",
    )
    source_names = *arguments.get("sources", ()), *arguments.get("fact_checks", ())
    check_distinct_paths([*source_names, *map(arguments.get, input_parameter_names)], outputs)


json_flag = option("--json", "as_json", is_flag=True, help="Print JSON.")
accept_loss_flag = option(
    "--accept-loss", is_flag=True, help="Carry on although events have been lost."
)
seed_option = option("--seed", type=click.IntRange(0, 2**31), default=0, metavar="N")
encoder_option = option(
    "--encoder",
    metavar="NAME|DIR",
    help="Also read claims with this sentence encoder, from Hugging Face or a folder.",
)
claim_labels_option = option(
    "--claims", "filed", type=INPUT_FILE, help="A CSV of thread and claim, as people grouped them."
)
refresh_every_option = env_option(
    "--refresh-every",
    type=parse_positive_duration,
    default=f"{DEFAULT_REFRESH_INTERVAL / timedelta(hours=1):g}h",
    metavar="DURATION",
    help="Of event time.",
)


def _build_address(host: str, port: int) -> ConsoleAddress:
    from spreadwatch.console.address import ConsoleAddress

    return ConsoleAddress(host, port, os.environ.get("SPREADWATCH_CONSOLE_TOKEN"))


address_options = option_group(
    "address",
    _build_address,
    option("--host", default="127.0.0.1", help="Beyond loopback, set SPREADWATCH_CONSOLE_TOKEN."),
    option(
        "--port", type=click.IntRange(0, 65535), default=8750, metavar="N", help="The console's."
    ),
)


_redis_option = env_option("--redis", metavar="URL", help="A server, or any node of a cluster.")
_prefix_option = env_option(
    "--prefix",
    type=_parse_prefix,
    default=DEFAULT_PREFIX,
    metavar="NAME",
    help="Of topics and keys.",
)
_kafka_option = env_option("--kafka", metavar="HOST:PORT", help="Brokers, separated by commas.")
connection_options = option_group(
    "services", ConnectionSettings, _kafka_option, _redis_option, _prefix_option
)


def _build_policy(
    alert_roles: frozenset[str], mute: Path | None, trust: Path | None, **policy_fields: Any
) -> ReloadingPolicy:
    from spreadwatch.app.live_policy import ReloadingPolicy

    return ReloadingPolicy(Policy(roles=alert_roles, **policy_fields), mute, trust)


policy_options = option_group(
    "policy",
    _build_policy,
    _declare_input_option(
        input_options.THRESHOLD,
        env_option,
        type=click.FloatRange(*input_options.THRESHOLD_BOUNDS, min_open=True),
    ),
    env_option(
        "--hourly-cap",
        type=click.IntRange(0, 2**31),
        metavar="N",
        help="Most alerts raised for an incident in an event-time hour.",
    ),
    _declare_input_option(input_options.ROLES, env_option),
    _declare_input_option(input_options.MIN_REPOSTS, env_option, type=int),
    _declare_input_option(input_options.MIN_CLAIMS, env_option, type=int),
    env_option(
        "--mute",
        type=INPUT_FILE,
        help="Accounts never to alert on: an id, handle or profile URL on each line.",
    ),
    env_option(
        "--trust",
        type=INPUT_FILE,
        help="Accounts whose threads are suspect only after a verdict, listed as for --mute.",
    ),
)


def _get_stored_source_connection() -> ConnectionSettings:
    """Return the current command's Redis settings, with which `stored:INCIDENT` is read."""
    arguments = click.get_current_context().params
    return ConnectionSettings(None, arguments["redis"], arguments["prefix"])


table_options = option_group(
    "reading",
    lambda **values: input_options.build_read_options(_get_stored_source_connection(), **values),
    *map(_declare_input_option, input_options.TABLE_OPTIONS),
)
fact_checks_option = option(
    "--fact-checks",
    multiple=True,
    metavar="SOURCE",
    help="Send these first: ClaimReview JSON, a CSV, or stored:INCIDENT (repeatable).",
)
# A command receives these as a `SourceSettings`, in its parameter `source_settings`.
source_options = option_group(
    "source_settings",
    lambda **values: input_options.build_source_settings(_get_stored_source_connection(), **values),
    *map(_declare_input_option, input_options.SOURCE_OPTIONS),
)
retention_option = env_option(
    "--retention",
    type=parse_positive_duration,
    metavar="DURATION",
    help="Delete a feed's day this long after its end, and any incident that is quiet for so long.",
)


def _parse_day_length(text: str) -> timedelta | None:
    """Parse a positive duration in whole seconds, or return None for `never`."""
    day_length = None if text == "never" else parse_positive_duration(text)
    if day_length and day_length.total_seconds() % 1:
        raise click.BadParameter("it must be a whole number of seconds")
    return day_length


def _build_live_feed_settings(
    roll: timedelta | None, retention: timedelta | None, state: Path | None, bluesky_api: str
) -> LiveFeedSettings:
    """Validate the values of `live_feed_options` against the command's source, and combine them."""
    context = click.get_current_context()
    source, get_parameter_source = context.params["source"], context.get_parameter_source
    if is_websocket_url(source) and get_parameter_source("roll") == ParameterSource.DEFAULT:
        roll = DEFAULT_DAY_LENGTH
    if not roll and get_parameter_source("retention") == ParameterSource.COMMANDLINE:
        raise click.UsageError("--retention deletes the days of a feed, so it needs --roll")
    if state and not (is_websocket_url(source) or source == "-"):
        raise click.UsageError("--state is for a live feed or standard input")
    if bluesky_api != "off" and not re.match(r"https?://\w", bluesky_api):
        raise click.BadParameter("--bluesky-api takes an http or https address, or off")
    return LiveFeedSettings(roll, retention, state, None if bluesky_api == "off" else bluesky_api)


live_feed_options = option_group(
    "live",
    _build_live_feed_settings,
    option(
        "--roll",
        type=_parse_day_length,
        metavar="DURATION|never",
        help="Start a new incident this often, in event time.  [default: 1d for wss://]",
    ),
    retention_option,
    option(
        "--state",
        type=click.Path(dir_okay=False, path_type=Path),
        help="Where a live feed keeps its place.  [default for wss://: in the user's state folder]",
    ),
    env_option(
        "--bluesky-api",
        default=DEFAULT_BLUESKY_API_URL,
        metavar="URL|off",
        help="For the handles and missing posts of a feed at wss://.",
    ),
)
# For a command that needs Redis only for `stored:INCIDENT`. `source_options` reads these values.
stored_source_options = option_group(None, dict, _redis_option, _prefix_option)
