"""Jobs: the list, one job, its result, and stopping it."""

import time
from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request, Response
from pydantic import BaseModel, Field

from gpusort.errors import OptionError
from gpusort.jobs.job import Job, Status
from gpusort.jobs.record import JobRecord
from gpusort.jobs.store import CURSOR_PATTERN
from gpusort_app.http import openapi
from gpusort_app.http.access import TICKET_SECONDS
from gpusort_app.http.backend import Backend, Owner, ResultOwner, UsingBackend, no_job
from gpusort_app.http.download import send_result, stored_result
from gpusort_app.http.prefer import SecondsToWait
from gpusort_app.http.prefix import link, with_links

router = APIRouter(tags=["Jobs"])


class JobQuery(BaseModel):
    status: Status | None = None
    name: str | None = Field(None, description="Text that the job's name holds, in any case.")
    limit: int = Field(50, ge=1, le=1000)
    cursor: str | None = Field(
        None, pattern=CURSOR_PATTERN, description="The previous page's `next`."
    )


class JobList(BaseModel):
    jobs: list[Job]
    next: str | None = Field(description="The `cursor` of the next page, if there is one.")


class Ticket(BaseModel):
    url: str = Field(description="Gives the job's result to whoever has it, without an API key.")
    expires_at: datetime = Field(description="A download must begin before this.")


@router.get("/jobs", summary="List jobs, newest first", responses=openapi.LIST_ANSWERS)
def list_jobs(
    request: Request, backend: UsingBackend, owner: Owner, query: Annotated[JobQuery, Query()]
) -> JobList:
    """Each without its `metrics.timeline`."""
    _refuse_unused_filters(request)
    page = backend.store.page(owner, query.status, query.limit, query.cursor, query.name)
    records = backend.store.lines.with_positions(page.records)
    jobs = [with_links(request, job.without_timeline()) for job in records]
    return JobList(jobs=jobs, next=page.next_cursor)


def _refuse_unused_filters(request: Request) -> None:
    """FastAPI would ignore them, and the client would act on the wrong jobs."""
    for name in request.query_params:
        if name not in JobQuery.model_fields:
            known = ", ".join(JobQuery.model_fields)
            raise OptionError(f"Unknown filter {name!r}. GET /jobs takes {known}.")
        if len(request.query_params.getlist(name)) > 1:
            raise OptionError(f"The filter {name!r} is given twice. Give it once.")


@router.get("/jobs/{job_id}", summary="Get a job", responses=openapi.JOB_ANSWERS)
async def get_job(
    request: Request, backend: UsingBackend, owner: Owner, job_id: str, seconds: SecondsToWait
) -> Job:
    job = await backend.job(request, owner, job_id, seconds)
    return with_links(request, await backend.with_position(job))


@router.head("/jobs/{job_id}/result", include_in_schema=False)
@router.get(
    "/jobs/{job_id}/result",
    summary="Download a job's result",
    response_class=Response,
    responses=openapi.RESULT_ANSWERS,
)
async def get_result(
    request: Request, backend: UsingBackend, owner: ResultOwner, job_id: str
) -> Response:
    """Honours one `Range`, so `curl -C -` resumes a download."""
    return await send_result(request, backend.data_dir, await backend.job(request, owner, job_id))


@router.post(
    "/jobs/{job_id}/ticket", summary="Get a link to the result", responses=openapi.TICKET_ANSWERS
)
async def make_ticket(request: Request, backend: UsingBackend, owner: Owner, job_id: str) -> Ticket:
    """For a client that cannot send a header, such as a browser that saves a file. The link holds
    for five minutes. Where there are no API keys, it is the result's plain address."""
    job = await backend.job(request, owner, job_id)
    stored_result(job)  # a browser would hide the reason for a failed download
    url, expiry = link(request, f"/jobs/{job.id}/result"), int(time.time()) + TICKET_SECONDS
    if backend.keys:
        url += f"?ticket={backend.keys.ticket(owner, job.id, expiry)}"
    return Ticket(url=url, expires_at=datetime.fromtimestamp(expiry, UTC))


@router.post("/jobs/{job_id}/cancel", summary="Cancel a job", responses=openapi.CANCEL_ANSWERS)
def cancel_job(backend: UsingBackend, owner: Owner, job_id: str) -> Job:
    """Until it begins to publish its result. Its uploads are removed, and its record stays."""
    job = _stopped(backend, owner, job_id)
    if job.status != "canceled":
        raise HTTPException(
            409, f"The job has already {job.status}. To remove it, DELETE /jobs/{job.id}."
        )
    backend.housekeeping.remove_files(job)
    return job


@router.delete(
    "/jobs/{job_id}", summary="Delete a job", status_code=204, responses=openapi.DELETE_ANSWERS
)
def delete_job(backend: UsingBackend, owner: Owner, job_id: str) -> None:
    """Stops it, and removes its files and its record."""
    job = _stopped(backend, owner, job_id)
    backend.store.delete(job)
    backend.housekeeping.remove_files(job)


def _stopped(backend: Backend, owner: str, job_id: str) -> JobRecord:
    def canceled(job: JobRecord) -> JobRecord | None:
        return job.canceled() if job.owner == owner and not job.has_claimed_destination else None

    job = backend.store.change(job_id, canceled)
    if job is None or job.owner != owner:
        raise no_job(job_id)
    if not job.ended:
        raise HTTPException(
            409,
            "It is too late to stop the job, which has begun to publish its result at its "
            f"destination. Wait for its end: GET /jobs/{job.id} with Prefer: wait=60.",
        )
    return job
