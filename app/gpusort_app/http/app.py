"""Puts the routes together."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline

from gpusort.jobs.connection import REDIS_AWAY, RedisRefusal
from gpusort.jobs.data_dir import DataDir
from gpusort.jobs.metrics.requests import SEND_SECONDS
from gpusort.jobs.pairing import MAINTAIN_SECONDS
from gpusort.jobs.periodic import every
from gpusort.jobs.quota import RENEW_SECONDS
from gpusort.jobs.recovery import LOOK_SECONDS
from gpusort.jobs.settings import ServeSettings
from gpusort_app.http import (
    dataset_routes,
    job_routes,
    page_routes,
    problems,
    sort_route,
    status_routes,
)
from gpusort_app.http.backend import Backend
from gpusort_app.http.counting import CountRequests, operations
from gpusort_app.http.prefix import MountAtPrefix

DESCRIPTION = """\
Sorts datasets on GPUs. Send a file to `POST /sort`, then follow the job, or get the sorted file
in the same call:

    curl -F file=@keys.npy 'http://localhost:8000/sort?download=true' -o sorted.npy

Errors are `application/problem+json`. Their `detail` names the cause and the cure.
"""


def create_app(settings: ServeSettings, redis_url: str, data_dir: DataDir) -> FastAPI:
    @contextlib.asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        listening = asyncio.create_task(backend.waiting_room.listen())
        # The default pool is sized for computing, and ours wait for disks and for Redis.
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(64))
        with (
            every(LOOK_SECONDS, backend.recovery.look),
            every(MAINTAIN_SECONDS, backend.pairing.maintain),
            every(RENEW_SECONDS, backend.quotas.renew_leases),
            every(0.5, backend.pulse.ask),
            every(SEND_SECONDS, backend.requests.send),
            backend.housekeeping.running(),
        ):
            yield
        listening.cancel()
        with contextlib.suppress(*REDIS_AWAY, RedisRefusal):
            backend.pulse.check()
            backend.requests.send()

    app = FastAPIOffline(  # it serves the files of /docs, which FastAPI takes from the internet
        title="gpusort",
        version="1",
        description=DESCRIPTION,
        lifespan=lifespan,
        redoc_url=None,
        static_url="/docs/assets",
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    problems.answer_errors_as_problems(app)
    served = operations(app.routes)
    for routes in (sort_route, job_routes, dataset_routes, status_routes, page_routes):
        app.include_router(routes.router)
        served |= operations(routes.router.routes)
    backend = app.state.backend = Backend(settings, redis_url, data_dir, served)
    app.add_middleware(CountRequests, backend.requests)
    app.add_middleware(MountAtPrefix)
    return app
