"""Puts the routes together."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor

from fastapi import FastAPI

from gpusort.jobs.data_dir import DataDir
from gpusort.jobs.periodic import every
from gpusort.jobs.recovery import LOOK_SECONDS
from gpusort.jobs.settings import ServeSettings
from gpusort_app.http import job_routes, page_routes, problems, sort_route, status_routes
from gpusort_app.http.backend import Backend

DESCRIPTION = """\
Sorts datasets on GPUs. Send a file to `POST /sort`, then follow the job, or get the sorted file
in the same call:

    curl -F file=@keys.npy 'http://localhost:8000/sort?download=true' -o sorted.npy

Errors are `application/problem+json`. Their `detail` names the cause and the cure.
"""


def create_app(settings: ServeSettings, redis_url: str, data_dir: DataDir) -> FastAPI:
    backend = Backend(settings, redis_url, data_dir)

    @contextlib.asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        listening = asyncio.create_task(backend.waiting_room.listen())
        # The default pool is sized for computing, and ours wait for disks and for Redis.
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(64))
        with (
            every(LOOK_SECONDS, backend.recovery.look),
            every(0.5, backend.pulse.ask),
            backend.housekeeping.running(),
        ):
            yield
        listening.cancel()

    app = FastAPI(
        title="gpusort",
        version="1",
        description=DESCRIPTION,
        lifespan=lifespan,
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.backend = backend
    problems.answer_errors_as_problems(app)
    for routes in (sort_route, job_routes, status_routes, page_routes):
        app.include_router(routes.router)
    return app
