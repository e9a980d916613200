"""`POST /sort`"""

from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Header, HTTPException, Query, Request, Response

from gpusort.jobs.connection import REDIS_AWAY
from gpusort.jobs.job import Job
from gpusort.jobs.record import JobRecord
from gpusort_app.http import openapi
from gpusort_app.http.backend import Backend, Owner, UsingBackend
from gpusort_app.http.download import send_result
from gpusort_app.http.prefer import SecondsToWait
from gpusort_app.http.prefix import link, with_links
from gpusort_app.http.problems import RETRY_SOON, problem_response
from gpusort_app.http.submission import Submission

_IdempotencyKey = Annotated[
    str | None,
    Header(
        min_length=1,
        max_length=255,
        description="A repeat of the request under the same key gives the same job.",
    ),
]

router = APIRouter(tags=["Jobs"])


@router.post(
    "/sort",
    summary="Sort data",
    status_code=202,
    response_model=Job,
    responses=openapi.SORT_ANSWERS,
    openapi_extra=openapi.SORT_REQUEST,
)
async def sort(
    request: Request,
    response: Response,
    backend: UsingBackend,
    owner: Owner,
    seconds: SecondsToWait,
    download: Annotated[bool, Query(description="Wait, then answer with the sorted file.")] = False,
    idempotency_key: _IdempotencyKey = None,
) -> Job | Response:
    """The data is the body, or the multipart parts named `file`, which sort as their
    concatenation. Options go in the query, or as JSON in a part named `spec`. With a `source`
    or a `dataset`, there is no upload, and the body may be the options as JSON.

        curl -F file=@keys.npy 'http://localhost:8000/sort?descending=true'
        curl -X POST -T keys.bin 'http://localhost:8000/sort?dtype=uint64' -H 'Prefer: wait=60'
    """
    if "Content-Range" in request.headers:
        raise HTTPException(
            400,
            "The request has a Content-Range, but an upload cannot come in pieces. "
            "Send it whole, without that header, or in parts with POST /datasets.",
        )
    job = await Submission(request, backend, owner, idempotency_key, downloads=download).accept()
    if download:
        return await _result(request, backend, await _awaited(request, backend, job, None))
    response.headers["Location"] = link(request, f"/jobs/{job.id}")
    if seconds:
        job = await _awaited(request, backend, job, seconds)
        response.status_code = 200 if job.ended else 202
    with suppress(*REDIS_AWAY):  # the job is safe, and the client must learn of it
        job = await backend.with_position(job)
    return with_links(request, job)


async def _awaited(
    request: Request, backend: Backend, job: JobRecord, seconds: float | None
) -> JobRecord:
    try:
        return await backend.job(request, job.owner, job.id, seconds)
    except REDIS_AWAY:
        return job  # it is safe, and the client must learn of it


async def _result(request: Request, backend: Backend, job: JobRecord) -> Response:
    named = {"Gpusort-Job": job.id}
    if job.error:
        return problem_response(job.error, named)
    if not job.ended:
        detail = f"The job goes on, but the service cannot wait for it. Follow /jobs/{job.id}."
        raise HTTPException(503, detail, named | RETRY_SOON)
    return await send_result(request, backend.data_dir, job)
