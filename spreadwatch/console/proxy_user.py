"""The user's name, as a login proxy states it in a request header."""

from typing import Annotated

from fastapi import Depends, HTTPException, Request


def read_proxy_user(request: Request) -> str | None:
    """Return the name in the user header, or None if that is unconfigured, absent or blank.

    A repeated header also gives None, because one of its values may be the client's own.
    """
    header_name = request.app.state.user_header
    values = request.headers.getlist(header_name) if header_name else []
    if len(values) != 1:
        return None
    try:
        name = values[0].encode("latin-1").decode()  # Starlette decodes every header as Latin-1
    except UnicodeDecodeError:
        name = values[0]
    return name.strip() or None


def _require_proxy_user(request: Request) -> str | None:
    """Return `read_proxy_user`. Respond with 403 if a user header is configured but has no name."""
    header_name, name = request.app.state.user_header, read_proxy_user(request)
    if header_name and not name:
        raise HTTPException(
            403,
            f"the {header_name} header, which signs each decision, is missing, empty or repeated;"
            " open the console through its login proxy",
        )
    return name


ProxyUser = Annotated[str | None, Depends(_require_proxy_user)]
