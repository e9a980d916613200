"""What Python users call."""

import math
import os
import re
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from http import HTTPStatus
from typing import Any, Self, TypeAlias, overload

import httpx
import numpy as np

from gpusort.client.download import array_from, result_chunks
from gpusort.client.result_file import ResultFile
from gpusort.client.session import Retries, Session
from gpusort.client.upload import Data, Upload, datasets_in
from gpusort.errors import InputError, OptionError, ServiceError
from gpusort.keys import Array
from gpusort.report import Progress

# As the service sends it. Where a job is asked for, its id will do.
Job: TypeAlias = dict[str, Any]
StrPath: TypeAlias = str | os.PathLike[str]

_SUBMIT_TIMEOUT = httpx.Timeout(60, connect=10, read=900)  # the service syncs the upload first
_LONG_POLL_SECONDS = 30
_PROGRESS_SECONDS = 0.2
_PARTING_SECONDS = 5  # that an interrupted caller waits, for each step of canceling its job


def _unwatched(step: str, fraction: float) -> None:
    pass


class Client:
    """A gpusort service. Threads may share it.

    A request that meets a broken connection or a busy service is tried again for `retry_seconds`.
    `progress` is called with a step (upload, the job's phases, download) and its fraction.
    """

    def __init__(self, url: str, api_key: str | None = None, *, retry_seconds: float = 60) -> None:
        self._session = Session(url, api_key, retry_seconds)

    @overload
    def sort(self, data: Data | None = None, *, destination: StrPath, **options: Any) -> Job: ...
    @overload
    def sort(self, data: Data | None = None, out: None = None, **options: Any) -> Array: ...
    @overload
    def sort(self, data: Data | None = None, out: StrPath = ..., **options: Any) -> Job: ...
    def sort(
        self,
        data: Data | None = None,
        out: StrPath | None = None,
        *,
        progress: Progress | None = None,
        **options: Any,
    ) -> Job | Array:
        """`submit` and `download` in one or, with a `destination`, `submit` and `wait`. If it is
        interrupted, the job is canceled."""
        file = None
        if stays := options.get("destination") is not None:
            if out is not None:
                raise OptionError("A result goes to its destination or to a file here. Name one.")
        elif out is not None:
            file = ResultFile(out, datasets_in(data), options)  # now, not after the upload
        elif options.get("output") != "indices" and (
            options.get("source")
            or not all(isinstance(own, np.ndarray) for own in datasets_in(data))
        ):
            raise OptionError("Only NumPy arrays come back as arrays. Name a file for the result.")
        job = self.submit(data, progress=progress, **options)
        try:
            if stays:
                return self.wait(job, progress=progress)
            return self._download(job, file, progress)
        except (KeyboardInterrupt, SystemExit):
            self._cancel_in_parting(job)
            raise

    def submit(
        self,
        data: Data | None = None,
        *,
        idempotency_key: str | None = None,
        progress: Progress | None = None,
        **options: Any,
    ) -> Job:
        """Upload a file or an array, or a list of them, and return the new job.

        `options` are those of `POST /sort`; with a `source`, there is no `data`. Its own retries
        never make a second job, and neither does another call with the same `idempotency_key`.
        """
        key = uuid.uuid4().hex if idempotency_key is None else idempotency_key
        if not re.fullmatch("[!-~]([ -~]*[!-~])?", key):
            raise OptionError("Write the idempotency key in printable ASCII, without outer spaces.")
        upload = Upload(data, options, progress or _unwatched)
        headers = upload.headers | {"Idempotency-Key": key}
        # Apart, so that an interrupt cannot lose the answer, and with it the id of a job to cancel.
        answer = _in_background(
            lambda: self._session.call(
                "POST", "/sort", content=upload, headers=headers, timeout=_SUBMIT_TIMEOUT
            )
        )
        try:
            return answer.result()
        except (KeyboardInterrupt, SystemExit):
            upload.is_abandoned = True
            if upload.may_have_arrived:
                with suppress(Exception):
                    self._cancel_in_parting(answer.result(_PARTING_SECONDS))
            raise

    def job(self, job: Job | str) -> Job:
        """The job as it is now."""
        return self._call("GET", _path(job))

    def wait(
        self, job: Job | str, *, timeout: float | None = None, progress: Progress | None = None
    ) -> Job:
        """The job, once it has succeeded. Raises its error if it ends otherwise, and TimeoutError
        after `timeout` seconds, which leaves it running."""
        give_up = math.inf if timeout is None else time.monotonic() + timeout
        longest = _PROGRESS_SECONDS if progress else _LONG_POLL_SECONDS
        while True:
            seconds = max(0, min(longest, give_up - time.monotonic()))
            job = self._call("GET", _path(job), headers={"Prefer": f"wait={seconds:.3f}"})
            if progress:
                progress(job["progress"]["phase"], job["progress"]["fraction"])
            if job["finished_at"]:
                return _succeeded(job)
            if time.monotonic() >= give_up:
                raise TimeoutError(f"Job {job['id']} is still {job['status']} after {timeout} s.")
            time.sleep(0.02)  # a service that is stopping answers at once

    @overload
    def download(
        self, job: Job | str, out: None = None, *, progress: Progress | None = None
    ) -> Array: ...
    @overload
    def download(
        self, job: Job | str, out: StrPath, *, progress: Progress | None = None
    ) -> Job: ...
    def download(
        self, job: Job | str, out: StrPath | None = None, *, progress: Progress | None = None
    ) -> Job | Array:
        """Wait for the job, save its result as `out`, whole or not at all, and return the job.
        Without `out`, return the result, which must be a .npy, as an array."""
        return self._download(job, None if out is None else ResultFile(out), progress)

    def _download(
        self, job: Job | str, file: ResultFile | None, progress: Progress | None
    ) -> Job | Array:
        job = self.wait(job, progress=progress)
        url, size = f"{_path(job)}/result", job["result"]["bytes"]
        chunks = result_chunks(self._session, url, size, progress or _unwatched)
        if file:
            file.save(job, chunks)
            return job
        if (kind := job["input"]["format"]) != "npy" and job["spec"]["output"] != "indices":
            raise OptionError(f"The result is {kind}, not an array. Name a file for it.")
        return array_from(chunks)

    def cancel(self, job: Job | str) -> Job:
        """Stop a job that is queued or running."""
        return self._call("POST", f"{_path(job)}/cancel")

    def delete(self, job: Job | str) -> None:
        """Stop the job, and remove its files and its record."""
        retries = Retries(self._session)
        try:
            while True:
                with retries.attempt(), self._session.stream("DELETE", _path(job)):
                    return
        except ServiceError as error:
            # After a try whose answer was lost, a missing job is our own doing.
            if not (error.status == HTTPStatus.NOT_FOUND and retries.has_repeated):
                raise

    def list(self, status: str | None = None, *, name: str | None = None) -> Iterator[Job]:
        """The jobs, newest first, fetched a page at a time. `name` is text that their names hold,
        in any case."""
        query = {key: value for key, value in {"status": status, "name": name}.items() if value}
        while True:
            page = self._session.call("GET", "/jobs", params=query)
            yield from page["jobs"]
            if page["next"] is None:
                return
            query["cursor"] = page["next"]

    def close(self) -> None:
        """Close the connections. Jobs go on."""
        self._session.http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"gpusort.Client({self._session.url!r})"

    def _call(self, method: str, path: str, **request: Any) -> Job:
        job: Job = self._session.call(method, path, **request)
        return job

    def _cancel_in_parting(self, job: Job) -> None:
        """One short try, for the caller wants to leave."""
        with suppress(httpx.HTTPError):
            self._session.http.post(f"{_path(job)}/cancel", timeout=_PARTING_SECONDS)


def _path(job: Job | str) -> str:
    job_id = job["id"] if isinstance(job, dict) else job
    if not (isinstance(job_id, str) and re.fullmatch(r"[\w-]+", job_id, re.ASCII)):
        raise OptionError(f"{job_id!r} is not a job's id. Pass what submit returned, or its id.")
    return f"/jobs/{job_id}"


def _succeeded(job: Job) -> Job:
    if job["status"] == "succeeded":
        return job
    if (problem := job["error"]) is None:
        raise ServiceError(f"Job {job['id']} was canceled. Submit it again.", HTTPStatus.CONFLICT)
    if problem["status"] == HTTPStatus.UNPROCESSABLE_ENTITY:
        raise InputError(problem["detail"])
    raise ServiceError(problem["detail"], problem["status"])


def _in_background(work: Callable[[], Job]) -> Future[Job]:
    """Unlike a pool's thread, this one does not hold up the end of the process."""
    outcome: Future[Job] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name="upload", daemon=True).start()
    return outcome
