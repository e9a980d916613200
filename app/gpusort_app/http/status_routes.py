"""How the service is doing: its workers, health and metrics."""

from typing import Annotated, Literal

from fastapi import APIRouter, Header, HTTPException, Response
from prometheus_client.exposition import choose_encoder
from pydantic import BaseModel, Field

from gpusort.jobs.workers import WorkerInfo
from gpusort_app.http import openapi
from gpusort_app.http.backend import Owner, UsingBackend
from gpusort_app.http.problems import RETRY_SOON, documented

router = APIRouter(tags=["Service"], responses=documented({}))

NO_WORKER = "No worker is ready. Wait for one to warm up, or start one with gpusort worker."
_MOST_RUNNING_JOBS = 10_000


class Worker(WorkerInfo):
    """A worker that is warm and takes jobs."""

    job: str | None = Field(description="The id of the job that it is running, if that is yours.")


class WorkerList(BaseModel):
    workers: list[Worker]


class Health(BaseModel):
    status: Literal["ok"] = "ok"


@router.get("/workers", summary="List the live workers", responses=openapi.GUARDED)
def list_workers(backend: UsingBackend, owner: Owner) -> WorkerList:
    running = backend.store.page(owner, "running", _MOST_RUNNING_JOBS).records
    job_of = {worker: job.id for job in running for worker in job.busy_workers}
    return WorkerList(
        workers=[
            Worker(**dict(info), job=job_of.get(info.name)) for info in backend.workers.alive()
        ]
    )


@router.get("/healthz", summary="Is the API alive?")
async def healthz() -> Health:
    return Health()


@router.get("/readyz", summary="Can a job run now?", responses=documented({503: NO_WORKER}))
def readyz(backend: UsingBackend) -> Health:
    """Redis answers, and at least one worker is warm."""
    if not backend.workers.alive():
        raise HTTPException(503, NO_WORKER, RETRY_SOON)
    return Health()


@router.get(
    "/metrics",
    summary="Metrics for Prometheus",
    response_class=Response,
    responses={200: {"content": {"text/plain": {}, "application/openmetrics-text": {}}}},
)
def metrics(
    backend: UsingBackend, accept: Annotated[str, Header(include_in_schema=False)] = ""
) -> Response:
    """Exemplars come only with `Accept: application/openmetrics-text; version=1.0.0`."""
    encode, content_type = choose_encoder(accept)
    return Response(encode(backend.metrics), media_type=content_type)
