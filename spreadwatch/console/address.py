"""The console's listening address, access token and user header."""

import ipaddress
import os
import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from spreadwatch.core.errors import SpreadwatchError

MIN_TOKEN_LENGTH = 16
_USER_HEADER_VARIABLE = "SPREADWATCH_CONSOLE_USER_HEADER"
_HEADER_NAME_PATTERN = re.compile(r"[0-9A-Za-z!#$%&'*+.^_`|~-]+")  # a token in RFC 9110
_CREDENTIAL_HEADERS = "authorization", "proxy-authorization", "cookie"


class Listener(NamedTuple):
    """A listening socket, with the console's access token and user header, if it has them."""

    socket: socket.socket
    token: str | None
    user_header: str | None

    @property
    def url(self) -> str:
        host, port = self.socket.getsockname()[:2]
        return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"


@dataclass(frozen=True)
class ConsoleAddress:
    """The host, port and access token that the console is configured with."""

    host: str
    port: int
    token: str | None = field(default=None, repr=False)

    @contextmanager
    def open_listener(self) -> Iterator[Listener]:
        """Validate the access settings, bind a listening socket and yield it; close it on exit.

        A host that is not a loopback address requires a token.
        """
        if not is_loopback(self.host) and not self.token:
            raise SpreadwatchError(
                f"{self.host!r} is not a loopback address; set SPREADWATCH_CONSOLE_TOKEN to use it"
            )
        if self.token and len(self.token) < MIN_TOKEN_LENGTH:
            raise SpreadwatchError(
                f"SPREADWATCH_CONSOLE_TOKEN needs {MIN_TOKEN_LENGTH} characters or more"
            )
        user_header = _read_user_header()
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        try:
            server_socket = socket.create_server((self.host, self.port), family=family)
        except OSError as error:
            raise SpreadwatchError(f"the console cannot listen: {error}; try --port") from None
        # Without this, each response waits 40 ms for the TCP acknowledgement of its headers.
        server_socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with server_socket:
            yield Listener(server_socket, self.token or None, user_header)


def _read_user_header() -> str | None:
    """Return the validated name of the header in which a login proxy names the user, if set."""
    if not (header_name := os.environ.get(_USER_HEADER_VARIABLE)):
        return None
    if not _HEADER_NAME_PATTERN.fullmatch(header_name):
        raise SpreadwatchError(
            f"{_USER_HEADER_VARIABLE} must be an HTTP header name, such as X-Forwarded-User,"
            f" not {header_name!r}"
        )
    if header_name.lower() in _CREDENTIAL_HEADERS:
        raise SpreadwatchError(
            f"{_USER_HEADER_VARIABLE} cannot be {header_name!r}, as its credentials would be"
            " published with each decision"
        )
    return header_name


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False
