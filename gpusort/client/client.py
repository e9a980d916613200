"""What Python users call."""

import math
import os
import re
import time
import uuid
from collections.abc import Iterator, Sequence
from http import HTTPStatus
from typing import Any, Self, TypeAlias, overload

import numpy as np

from gpusort import frames
from gpusort.client.datasets import Dataset, DatasetUpload, are_large
from gpusort.client.download import array_from, result_chunks
from gpusort.client.files import TABLE_NAME, Data, Frame, Item, file_of, listed
from gpusort.client.result_file import ResultFile, sent_form
from gpusort.client.session import Session
from gpusort.client.submission import Job, cancel_in_parting, submit, submit_as_datasets, unwatched
from gpusort.client.tables import RoundTrip
from gpusort.client.upload import Upload
from gpusort.errors import InputError, OptionError, ServiceError
from gpusort.formats.result_names import ResultForm
from gpusort.keys import Array
from gpusort.report import Progress

StrPath: TypeAlias = str | os.PathLike[str]

_LONG_POLL_SECONDS = 30
_PROGRESS_SECONDS = 0.2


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
    def sort(self, data: Frame, out: None = None, **options: Any) -> Any: ...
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
    ) -> Any:
        """`submit` and `download` in one or, with a `destination`, `submit` and `wait`. Without
        `out`, an array or a table comes back as one. If it is interrupted, the job is canceled."""
        file = trip = None
        if stays := options.get("destination") is not None:
            if out is not None:
                raise OptionError("A result goes to its destination or to a file here. Name one.")
        elif out is not None:
            file = ResultFile(out, listed(data), options)  # now, not after the upload
            options |= file.implied_options(options, self._first_name(data, options))
        elif frames.is_frame(data):
            trip = RoundTrip(data, options)
            data, options = trip.table, trip.options
        elif options.get("output") != "indices" and (
            options.get("source") or not all(isinstance(own, np.ndarray) for own in listed(data))
        ):
            raise OptionError(
                "Only NumPy arrays, or one table, come back as they went. "
                "Name a file for the result."
            )
        job = self.submit(data, progress=progress, **options)
        try:
            if stays:
                return self.wait(job, progress=progress)
            if trip and not trip.gets_indices:
                return trip.from_stream(self._chunks(self.wait(job, progress=progress), progress))
            result = self._download(job, file, progress)
            return trip.from_indices(np.asarray(result)) if trip else result
        except (KeyboardInterrupt, SystemExit):
            cancel_in_parting(self._session, job)
            raise

    def submit(
        self,
        data: Data | None = None,
        *,
        idempotency_key: str | None = None,
        progress: Progress | None = None,
        **options: Any,
    ) -> Job:
        """Upload a file, an array or a table, or a list of them, and return the new job.

        `options` are those of `POST /sort`; with a `source` or a `dataset`, there is no `data`. Its
        own retries never make a second job, nor does another call with the same `idempotency_key`.
        """
        key = uuid.uuid4().hex if idempotency_key is None else idempotency_key
        if not re.fullmatch("[!-~]([ -~]*[!-~])?", key):
            raise OptionError("Write the idempotency key in printable ASCII, without outer spaces.")
        files = list(map(file_of, listed(data)))
        names_its_input = options.get("source") or options.get("dataset")
        if not (files or names_its_input):
            raise OptionError("There is no input. Name at least one file, a source or a dataset.")
        # Another run of the caller's program would make other datasets, and so be no repeat.
        if are_large(files) and idempotency_key is None and not names_its_input:
            upload = DatasetUpload(self._session, files, progress or unwatched)
            return submit_as_datasets(self._session, upload, options, key)
        return submit(self._session, Upload(files, options, progress or unwatched), key)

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
        chunks = self._chunks(job, progress)
        if file:
            file.save(job, chunks)
            return job
        form = sent_form(job)
        if form != ResultForm("npy"):
            kind = f"{form.format} in {form.compression}" if form.compression else form.format
            raise OptionError(f"The result is {kind}, not an array. Name a file for it.")
        return array_from(chunks)

    def _chunks(self, job: Job, progress: Progress | None) -> Iterator[bytes]:
        url, size = f"{_path(job)}/result", job["result"]["bytes"]
        return result_chunks(self._session, url, size, progress or unwatched)

    def cancel(self, job: Job | str) -> Job:
        """Stop a job that is queued or running."""
        return self._call("POST", f"{_path(job)}/cancel")

    def delete(self, job: Job | str) -> None:
        """Stop the job, and remove its files and its record."""
        self._session.delete(_path(job))

    def upload(self, data: Item, *, progress: Progress | None = None) -> Dataset:
        """Make a dataset of a file or an array, which any number of jobs may then sort: pass its
        id as their option `dataset`."""
        upload = DatasetUpload(self._session, [file_of(data)], progress or unwatched)
        try:
            upload.begin()
            upload.send()
        except BaseException:
            upload.delete(in_parting=True)
            raise
        return upload.datasets[0]

    def preview(self, dataset: Dataset | str, **options: Any) -> dict[str, Any]:
        """Its format, columns and first rows, as a job with these options reads them."""
        query = {name: value for name, value in options.items() if value is not None}
        return self._call("GET", f"{_path(dataset, 'dataset')}/preview", params=query)

    def delete_dataset(self, dataset: Dataset | str) -> None:
        """Jobs that need it still get it."""
        self._session.delete(_path(dataset, "dataset"))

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

    def workers(self) -> Sequence[dict[str, Any]]:
        """The live ones, as in `GET /workers`."""
        workers: Sequence[dict[str, Any]] = self._call("GET", "/workers")["workers"]
        return workers

    def close(self) -> None:
        """Close the connections. Jobs go on."""
        self._session.http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"gpusort.Client({self._session.url!r})"

    def _first_name(self, data: Data | None, options: dict[str, Any]) -> str:
        """That of a job's first input, if it has one."""
        if datasets := listed(options.get("dataset")):
            return str(self._call("GET", _path(str(datasets[0]), "dataset"))["name"])
        first = next(iter(listed(options.get("source")) or listed(data)), None)
        if frames.is_frame(first):
            return TABLE_NAME
        return os.fspath(first) if isinstance(first, str | os.PathLike) else ""

    def _call(self, method: str, path: str, **request: Any) -> Job:
        job: Job = self._session.call(method, path, **request)
        return job


def _path(given: Job | Dataset | str, kind: str = "job") -> str:
    own_id = given["id"] if isinstance(given, dict) else given
    if not (isinstance(own_id, str) and re.fullmatch(r"[\w-]+", own_id, re.ASCII)):
        raise OptionError(f"{own_id!r} is not a {kind}'s id. Pass the {kind}, or its id.")
    return f"/{kind}s/{own_id}"


def _succeeded(job: Job) -> Job:
    if job["status"] == "succeeded":
        return job
    if (problem := job["error"]) is None:
        raise ServiceError(f"Job {job['id']} was canceled. Submit it again.", HTTPStatus.CONFLICT)
    if problem["status"] == HTTPStatus.UNPROCESSABLE_ENTITY:
        raise InputError(problem["detail"])
    raise ServiceError(problem["detail"], problem["status"])
