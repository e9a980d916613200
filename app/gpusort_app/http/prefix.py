"""Behind a proxy that serves us under a path prefix, our links begin with that prefix."""

import re

from fastapi import Request
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from gpusort.jobs.job import Job

# Only a path, so that the header cannot make a link lead to another host.
_PREFIX = re.compile(r"(/[\w.~%@:+=-]+)+", re.ASCII)


class MountAtPrefix:
    """Makes `X-Forwarded-Prefix` the request's root path, which `/docs` follows too."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            prefix = Headers(scope=scope).get("X-Forwarded-Prefix", "").rstrip("/")
            if _PREFIX.fullmatch(prefix):
                scope["root_path"], scope["path"] = prefix, prefix + scope["path"]
        await self._app(scope, receive, send)


def link(request: Request, path: str) -> str:
    """The address at which this client reaches one of our paths."""
    return f"{request.scope['root_path']}{path}"


def with_links(request: Request, job: Job) -> Job:
    if job.result is None or job.result.url is None:
        return job
    result = job.result.model_copy(update={"url": link(request, job.result.url)})
    return job.model_copy(update={"result": result})
