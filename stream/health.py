"""A service's health, and the HTTP server that reports it."""

import logging
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

from aiohttp import web

from spreadwatch.core.errors import SpreadwatchError

log = logging.getLogger(__name__)


class Health:
    """A service's health state. Any component's problem makes it unhealthy; a warning does not."""

    def __init__(self) -> None:
        self._problems: dict[str, str] = {"start": "not started"}
        self.warnings: dict[str, str] = {}  # by subject

    def report_problem(self, component: str, problem: object) -> None:
        """Record `problem` for `component`, and log it unless the component already has one."""
        if component not in self._problems:
            log.warning("%s: %s", component, problem)
        self._problems[component] = str(problem)

    def clear_problem(self, component: str) -> None:
        if self._problems.pop(component, None) is not None and component != "start":
            log.info("%s: working again", component)

    @asynccontextmanager
    async def serve_health(
        self, host: str, port: int | None, default_port: int, routes: Iterable[web.RouteDef] = ()
    ) -> AsyncIterator[None]:
        """Serve /health and `routes`. If `port` is None, use `default_port` or else a free port."""
        app = web.Application()
        app.add_routes([web.get("/health", self._get_health), *routes])
        runner = web.AppRunner(app, access_log=None)
        await runner.setup()
        try:
            for candidate_port in (default_port, 0) if port is None else (port,):
                try:
                    await web.TCPSite(runner, host, candidate_port).start()
                    break
                except OSError as error:
                    if candidate_port != default_port or port is not None:
                        raise SpreadwatchError(f"cannot serve health: {error}") from None
            log.info("health is at http://%s:%d/health", *runner.addresses[0][:2])
            yield
        finally:
            await runner.cleanup()

    async def _get_health(self, request: web.Request) -> web.Response:
        body = {
            "healthy": not self._problems,
            "problems": self._problems,
            "warnings": self.warnings,
        }
        return web.json_response(body, status=503 if self._problems else 200)
