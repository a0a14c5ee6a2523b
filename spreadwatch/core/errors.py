"""The exceptions that all layers share."""

import shlex
from collections.abc import Callable
from string.templatelib import Interpolation, Template, convert
from typing import NamedTuple

_MAX_FAULT_LENGTH = 500  # characters
type Message = str | Template


class Parameter(NamedTuple):
    """An input option that a message refers to, with any value that the message suggests."""

    name: str  # the Python keyword
    value: str | None = None
    key: str | None = None  # under which `value` goes, if the option is a mapping

    def format_flag(self) -> str:
        """Return the option as it is written on the command line."""
        flag = "--column" if self.name == "columns" else "--" + self.name.replace("_", "-")
        if self.value is None:
            return flag
        return f"{flag} {shlex.quote(f'{self.key}={self.value}' if self.key else self.value)}"

    def format_keyword(self) -> str:
        """Return the option as it is written in a Python call."""
        if self.value is None:
            return f"{self.name}="
        argument = {self.key: self.value} if self.key else self.value
        return f"{self.name}={argument!r}"


def format_message(
    message: Message, format_parameter: Callable[[Parameter], str] = Parameter.format_flag
) -> str:
    """Render `message` as an f-string would, and each `Parameter` with `format_parameter`.

    An interpolated template or `SpreadwatchError` is rendered in the same way.
    """

    def format_part(part: str | Interpolation) -> str:
        match part:
            case str():
                return part
            case Interpolation(Parameter() as parameter):
                return format_parameter(parameter)
            case Interpolation(Template() as nested) | Interpolation(
                SpreadwatchError(message=nested)
            ):
                return format_message(nested, format_parameter)
        return format(convert(part.value, part.conversion), part.format_spec)

    return message if isinstance(message, str) else "".join(map(format_part, message))


class SpreadwatchError(Exception):
    """A failure that the user can act on. The message is one line and names the cause.

    A `message` that refers to an input option is a t-string with a `Parameter` in it. `str` gives
    the option as a flag, and the Python API gives it as a keyword.
    """

    def __init__(self, message: Message) -> None:
        super().__init__(format_message(message))
        self.message = message


class InvalidEventError(SpreadwatchError):
    """A record is not a valid event, or exceeds a limit."""


class NoModelError(SpreadwatchError):
    """No base model is usable. The failure is not specific to one incident."""


class DataIntegrityError(SpreadwatchError):
    """Continuing would lose or miscount events, so the worker must stop."""


class StaleStateError(Exception):
    """The stored state differs from the state that a commit or a log reader started from."""


def describe_fault(error: Exception) -> str:
    """Return the type name and message of `error`, truncated."""
    return f"{type(error).__name__}: {error}"[:_MAX_FAULT_LENGTH]
