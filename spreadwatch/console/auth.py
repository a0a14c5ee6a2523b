"""Rejects cross-site requests, and API requests with neither the access token nor a session."""

import hashlib
import hmac
from collections.abc import Awaitable, Callable
from urllib.parse import unquote, urlsplit

from fastapi import HTTPException, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel

from spreadwatch.console.address import is_loopback
from spreadwatch.console.proxy_user import read_proxy_user
from spreadwatch.console.sessions import SessionStore

MAX_BODY_BYTES = 256 * 1024
_INVALID_TOKEN_MESSAGE = "the access token is missing or wrong"
_SECURITY_HEADERS = {
    # Plotly sets styles inline. Scripts are allowed only from the console's own origin.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline';"
    " img-src 'self' data:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class SessionStatus(BaseModel):
    """How a request is authenticated, and which name signs its decisions."""

    token: bool  # whether the console has an access token
    signed_in: bool  # whether the request has a valid session cookie
    user_header: str | None  # the header in which a login proxy names the user
    user: str | None  # that header's value


class AuthMiddleware:
    """HTTP middleware that checks each request, and adds security headers to each response.

    Only `sign_in` creates a session, so other requests with the bearer token store nothing. The
    route handlers are coroutines, so that only the event loop's thread uses the `SessionStore`.
    """

    def __init__(self, token: str | None) -> None:
        self._token, self._sessions = token, SessionStore()

    async def get_session(self, request: Request) -> SessionStatus:
        """Return whether the console has a token, and the request's session state and user."""
        return SessionStatus(
            token=bool(self._token),
            signed_in=self._get_session_id(request) in self._sessions,
            user_header=request.app.state.user_header,
            user=read_proxy_user(request),
        )

    async def sign_in(self, request: Request, response: Response) -> None:
        """Exchange the bearer token for a session cookie. A program needs no session."""
        if not self._has_bearer_token(request):  # or a cookie could renew itself indefinitely
            raise HTTPException(401, _INVALID_TOKEN_MESSAGE)
        self._sessions.delete_session(self._get_session_id(request))
        page_url = request.headers.get("origin") or request.headers.get("referer")
        response.set_cookie(
            self._get_cookie_name(request),
            self._sessions.create_session(),
            httponly=True,
            samesite="strict",
            secure=(page_url or str(request.url)).startswith("https:"),
        )

    async def sign_out(self, request: Request, response: Response) -> None:
        """End the request's session, which invalidates every copy of its cookie."""
        self._sessions.delete_session(self._get_session_id(request))
        response.delete_cookie(self._get_cookie_name(request))

    async def __call__(
        self, request: Request, call_next: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        """Reject `request` or pass it to `call_next`, and set the response's headers."""
        if rejection := self._find_rejection(request):
            response: Response = JSONResponse({"detail": rejection[1]}, rejection[0])
        else:
            response = await call_next(request)
        response.headers.update(_SECURITY_HEADERS)
        response.headers["Cache-Control"] = "no-store" if _is_api_request(request) else "no-cache"
        return response

    def _find_rejection(self, request: Request) -> tuple[int, str] | None:
        """Return the status code and message that reject `request`, or None if it is allowed."""
        headers, host = request.headers, request.headers.get("host", "")
        try:
            hostname, origin = (
                urlsplit(f"//{host}").hostname,
                urlsplit(headers.get("origin", f"//{host}")),
            )
        except ValueError:
            return 400, "the Host or Origin header is malformed"
        # DNS rebinding: a hostile name that resolves to this machine would count as same-origin.
        if not self._token and not is_loopback(hostname):
            return 403, "the console answers only to a loopback name"
        if not _is_api_request(request):
            return None
        if origin.netloc != host or headers.get("sec-fetch-site") in ("cross-site", "same-site"):
            return 403, "requests from other sites are refused"
        session_id = self._get_session_id(request)
        if self._token and not (self._has_bearer_token(request) or session_id in self._sessions):
            if session_id and "authorization" not in headers:
                return 401, "the session has ended; sign in again"
            return 401, _INVALID_TOKEN_MESSAGE
        if request.method == "POST":
            if not headers.get("content-type", "").startswith("application/json"):
                return 415, "the body must be JSON"
            if int(headers.get("content-length", MAX_BODY_BYTES + 1)) > MAX_BODY_BYTES:
                return 413, f"the body must state its length, of {MAX_BODY_BYTES:,} bytes at most"
        return None

    def _get_cookie_name(self, request: Request) -> str:
        """Return a name specific to the token and the Host header, as cookies ignore the port."""
        console_key = f"{request.headers.get('host')} {self._token}"
        return f"spreadwatch-{hashlib.sha256(console_key.encode()).hexdigest()[:8]}"

    def _get_session_id(self, request: Request) -> str:
        return request.cookies.get(self._get_cookie_name(request), "")

    def _has_bearer_token(self, request: Request) -> bool:
        """Return whether the Authorization header of `request` has this console's token.

        A header cannot contain every character, so the token may be percent-encoded.
        """
        header, expected = request.headers.get("authorization", ""), f"Bearer {self._token}"
        return bool(self._token) and (
            _is_same_secret(header, expected) or _is_same_secret(unquote(header), expected)
        )


def _is_api_request(request: Request) -> bool:
    return str(request.scope["path"]).startswith("/api/")


def _is_same_secret(actual: str, expected: str) -> bool:
    """Compare `actual` with `expected` in constant time."""
    return hmac.compare_digest(actual.encode(), expected.encode())
