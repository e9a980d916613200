"""Counts and times every request, for Prometheus."""

import time
from collections.abc import Iterable

from starlette.routing import BaseRoute, Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gpusort.jobs.metrics.requests import RequestTally


def operations(routes: Iterable[BaseRoute]) -> set[tuple[str, str]]:
    """Each method that is served, with its route's template."""
    return {
        (method, route.path)
        for route in routes
        if isinstance(route, Route)
        for method in route.methods or ()
    }


class CountRequests:
    def __init__(self, app: ASGIApp, tally: RequestTally) -> None:
        self._app, self._tally = app, tally

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        began = time.perf_counter()
        status = 500  # an unexpected error is answered further out

        async def send_and_look(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, send_and_look)
        finally:
            route = scope["route"].path if "route" in scope else ""
            self._tally.note(scope["method"], route, status, time.perf_counter() - began)
