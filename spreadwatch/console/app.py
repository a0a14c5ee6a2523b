"""The console's FastAPI application."""

import json
from importlib.metadata import version
from importlib.resources import files

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles

from spreadwatch.console import decision_routes, download_routes, read_routes
from spreadwatch.console.auth import AuthMiddleware
from spreadwatch.console.backend import Backend
from spreadwatch.console.conflicts import ConflictError
from spreadwatch.core.errors import InvalidEventError, SpreadwatchError
from spreadwatch.queries.store import NotFoundError
from spreadwatch.replay.verdict_validation import UnknownThreadError
from spreadwatch.stream.store.connection import REDIS_ERRORS


def build_app(backend: Backend, token: str | None, user_header: str | None) -> FastAPI:
    """Build the application that serves the API and static files.

    `token` protects the API. `user_header` names the request header that signs decisions.
    """
    app = FastAPI(
        title="Spreadwatch console",
        version=version("spreadwatch"),
        openapi_url="/api/openapi.json",
        docs_url=None,  # Swagger UI and ReDoc load their scripts from a CDN
        redoc_url=None,
    )
    app.state.backend, app.state.user_header = backend, user_header
    auth_middleware = AuthMiddleware(token)
    app.middleware("http")(auth_middleware)
    app.add_api_route("/api/session", auth_middleware.get_session, methods=["GET"], name="session")
    app.add_api_route("/api/session", auth_middleware.sign_in, methods=["POST"])
    app.add_api_route("/api/session", auth_middleware.sign_out, methods=["DELETE"])
    routers = read_routes.router, decision_routes.router, download_routes.router
    for router in routers:
        app.include_router(router)
    for error_type in SpreadwatchError, RequestValidationError, OSError, *REDIS_ERRORS:
        app.add_exception_handler(error_type, _build_error_response)
    plotly_path = str(files("plotly") / "package_data" / "plotly.min.js")
    app.add_api_route("/plotly.js", lambda: FileResponse(plotly_path), include_in_schema=False)
    app.mount("/", StaticFiles(packages=[(__package__, "static")], html=True))
    for router in routers:  # last, because adding a route invalidates the cached OpenAPI schema
        app.openapi()["components"]["schemas"] |= router.schemas
    return app


def _build_error_response(request: Request, error: Exception) -> Response:
    """Convert `error` to a JSON response with status 404, 409, 422 or 503.

    Validation errors omit the raw input, which may not be encodable.
    """
    if isinstance(error, ConflictError):
        return JSONResponse({"detail": str(error), "counts": error.counts}, 409)
    detail: object = str(error)
    if isinstance(error, RequestValidationError):
        detail = [
            {key: field_error[key] for key in ("type", "loc", "msg")}
            for field_error in error.errors()
        ]
    is_not_found = isinstance(error, NotFoundError | UnknownThreadError)
    is_invalid = isinstance(error, InvalidEventError | RequestValidationError)
    status_code = 404 if is_not_found else 422 if is_invalid else 503
    return Response(json.dumps({"detail": detail}), status_code, media_type="application/json")
