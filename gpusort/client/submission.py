"""From files and options to a job: in one request, or by way of datasets."""

from collections.abc import Mapping
from contextlib import suppress
from http import HTTPStatus
from typing import Any, TypeAlias

import httpx

from gpusort.client.background import PARTING_SECONDS, in_background
from gpusort.client.datasets import DatasetUpload
from gpusort.client.session import SYNCING_TIMEOUT, Session
from gpusort.client.upload import Upload
from gpusort.errors import ServiceError

# As the service sends it. Where a job is asked for, its id will do.
Job: TypeAlias = dict[str, Any]


def unwatched(step: str, fraction: float) -> None:
    pass


def submit(session: Session, upload: Upload, idempotency_key: str) -> Job:
    headers = upload.headers | {"Idempotency-Key": idempotency_key}
    request = {"content": upload, "headers": headers, "timeout": SYNCING_TIMEOUT}
    # Apart, so that an interrupt cannot lose the answer, and with it the id of a job to cancel.
    answer = in_background(lambda: session.call("POST", "/sort", **request))
    try:
        job: Job = answer.result()
    except (KeyboardInterrupt, SystemExit):
        upload.is_abandoned = True
        if upload.may_have_arrived:
            with suppress(Exception):
                cancel_in_parting(session, answer.result(PARTING_SECONDS))
        raise
    return job


def submit_as_datasets(
    session: Session, upload: DatasetUpload, options: Mapping[str, Any], idempotency_key: str
) -> Job:
    """They are deleted at once, and the service keeps them for as long as the job needs them."""
    job = None
    try:
        upload.begin()
        options = {**options, "dataset": [dataset["id"] for dataset in upload.datasets]}
        _check_options(session, options)
        upload.send()
        job = submit(session, Upload([], options, unwatched), idempotency_key)
        upload.delete(in_parting=False)
    except BaseException:
        if job:
            cancel_in_parting(session, job)
        upload.delete(in_parting=True)
        raise
    return job


def cancel_in_parting(session: Session, job: Job) -> None:
    """One short try, for the caller wants to leave."""
    with suppress(httpx.HTTPError):
        session.http.post(f"/jobs/{job['id']}/cancel", timeout=PARTING_SECONDS)


def _check_options(session: Session, options: Mapping[str, Any]) -> None:
    """Now, not gigabytes later. If they are good, the job is refused for its missing parts."""
    request = Upload([], options, unwatched)
    try:
        session.call("POST", "/sort", content=request, headers=request.headers)
    except ServiceError as error:
        if error.status != HTTPStatus.CONFLICT:
            raise
