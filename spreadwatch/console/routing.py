"""The API's router, and the dependencies that its routes share.

Ids may contain any character, so they are query parameters and never path segments.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Depends, Query, Request, Response
from pydantic import BaseModel

from spreadwatch.console.backend import Backend
from spreadwatch.core.events import encode_json


class RequestModel(BaseModel, str_max_length=32_768):
    """The base of request models. `str_max_length` also makes pydantic reject lone surrogates."""


def _get_backend(request: Request) -> Backend:
    return request.app.state.backend


def _make_page_slice(
    offset: Annotated[int, Query(ge=0, le=100_000)] = 0,
    limit: Annotated[int, Query(ge=1, le=200)] = 25,
) -> slice:
    return slice(offset, offset + limit)


BackendDependency = Annotated[Backend, Depends(_get_backend)]
Pagination = Annotated[slice, Depends(_make_page_slice)]


class Router(APIRouter):
    """A router under /api whose handlers can return msgspec types."""

    def __init__(self) -> None:
        super().__init__(prefix="/api")
        self.schemas: dict[str, Any] = {}  # OpenAPI component schemas of the responses, by name

    def register_json_route(
        self, path: str, method: str = "GET", status_code: int = 200
    ) -> Callable[[Callable], None]:
        """Return a decorator that registers a handler at `path` and encodes its result as JSON.

        FastAPI can neither encode msgspec types nor generate their schemas, so msgspec does both.
        The OpenAPI operation id and summary come from `path`, not from the handler's name.
        """

        def register_handler(handler: Callable) -> None:
            @functools.wraps(handler)
            def handle_request(**arguments: Any) -> Response:
                return Response(
                    encode_json(handler(**arguments)), status_code, media_type="application/json"
                )

            return_type = inspect.signature(handler).return_annotation
            (schema,), components = msgspec.json.schema_components(
                [return_type], ref_template="#/components/schemas/{name}"
            )
            self.schemas.update(components)
            responses: Any = {status_code: {"content": {"application/json": {"schema": schema}}}}
            options = {"response_model": None, "status_code": status_code, "responses": responses}
            self.add_api_route(
                path, handle_request, methods=[method], name=path.removeprefix("/"), **options
            )

        return register_handler
