"""A report's provenance: its sources, the package version and the command."""

import re
import shlex
import sys
from collections.abc import Iterable
from importlib.metadata import version

_URL_CREDENTIALS = re.compile(r"(?<![^\s=])(\w+://)?[^\s/=]*:[^\s/]*@")  # as in a Redis address


def build_provenance(sources: Iterable[object], command: str | None = None) -> dict[str, str]:
    """Return the source, version and command of a report, without passwords.

    `command` defaults to this process's command line.
    """
    command = command or shlex.join(["spreadwatch", *map(_remove_credentials, sys.argv[1:])])
    source_text = ", ".join(_remove_credentials(str(source)) for source in sources)
    return {"source": source_text, "version": version("spreadwatch"), "command": command}


def _remove_credentials(argument: str) -> str:
    """Remove `user:password@` and any `password=` value from `argument`, unless it is `stored:`."""
    if argument.removeprefix("--fact-checks=").startswith("stored:"):
        return argument
    return re.sub(r"(?i)(password=)[^&]*", r"\1", _URL_CREDENTIALS.sub(r"\1", argument))
