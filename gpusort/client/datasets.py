"""Files that go up as datasets: in parts, over several connections, each retried by itself."""

import queue
import threading
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, wait
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

import httpx

from gpusort.client.background import PARTING_SECONDS, in_background
from gpusort.client.files import File
from gpusort.client.session import SYNCING_TIMEOUT, Retries, Session
from gpusort.errors import ServiceError
from gpusort.report import Progress

Dataset: TypeAlias = dict[str, Any]  # as the service sends it

LARGE_BYTES = 32 << 20

_LEAST_MEAN_BYTES = 1 << 20  # of several files, since each dataset takes a few requests
_CONNECTIONS = 8
_LONGEST_NAME = 255


class _Part(NamedTuple):
    path: str
    file: File
    span: range


def are_large(files: Sequence[File]) -> bool:
    return sum(file.size for file in files) >= max(LARGE_BYTES, _LEAST_MEAN_BYTES * len(files))


class DatasetUpload:
    """First `begin`, then `send`. Whoever does not keep the datasets calls `delete`."""

    def __init__(self, session: Session, files: Sequence[File], progress: Progress) -> None:
        self.datasets: list[Dataset] = []
        self._session, self._files, self._progress = session, files, progress
        self._size, self._sent = sum(file.size for file in files), 0
        self._lock, self._is_abandoned = threading.Lock(), False

    def begin(self) -> None:
        for file in self._files:
            # A name that is not UTF-8 cannot travel as JSON, and only its suffix matters.
            name = file.name.encode(errors="replace").decode()[-_LONGEST_NAME:]
            request = {
                "json": {"name": name, "bytes": file.size},
                "headers": {"Idempotency-Key": uuid.uuid4().hex},
            }
            self.datasets.append(self._session.call("POST", "/datasets", **request))

    def send(self) -> None:
        """The service has the last word on what is missing, since it may have been restarted."""
        while parts := list(self._missing_parts()):
            self._send_at_once(parts)
            self.datasets = [self._session.call("GET", _path(own)) for own in self.datasets]
        self._progress("upload", 1)

    def delete(self, *, in_parting: bool) -> None:
        """`in_parting`, each gets one short try. What is left behind expires by itself."""
        with suppress(httpx.HTTPError, ServiceError):
            for dataset in self.datasets:
                if in_parting:
                    self._session.http.delete(_path(dataset), timeout=PARTING_SECONDS)
                else:
                    self._session.delete(_path(dataset))

    def _missing_parts(self) -> Iterator[_Part]:
        for file, dataset in zip(self._files, self.datasets, strict=True):
            size = dataset["part_bytes"]
            for number in dataset["missing"]:
                span = range(number * size, min((number + 1) * size, file.size))
                yield _Part(f"{_path(dataset)}/parts/{number}", file, span)

    def _send_at_once(self, parts: Sequence[_Part]) -> None:
        waiting = queue.SimpleQueue[_Part]()
        for part in parts:
            waiting.put(part)

        def send_until_none_waits() -> None:
            with suppress(queue.Empty):
                while True:
                    self._send_part(waiting.get_nowait())

        try:
            senders = [in_background(send_until_none_waits) for _ in parts[:_CONNECTIONS]]
            for sender in wait(senders, return_when=FIRST_EXCEPTION).done:
                sender.result()
        except BaseException:
            with self._lock:
                self._is_abandoned = True
            raise

    def _send_part(self, part: _Part) -> None:
        counted = 0  # bytes that are sent again do not count again

        def chunks() -> Iterator[bytes]:
            nonlocal counted
            sent = 0
            for chunk in part.file.chunks(part.span):
                yield chunk
                sent += len(chunk)
                self._advance(max(0, sent - counted))
                counted = max(counted, sent)

        retries, headers = Retries(self._session), {"Content-Length": str(len(part.span))}
        while True:
            self._check_wanted()
            request = {"content": chunks(), "headers": headers, "timeout": SYNCING_TIMEOUT}
            with retries.attempt(), self._session.stream("PUT", part.path, **request) as answer:
                answer.read()  # or else the connection could not be used again
                return

    def _advance(self, size: int) -> None:
        with self._lock:
            self._check_wanted()
            self._sent += size
            self._progress("upload", min(1, self._sent / self._size))

    def _check_wanted(self) -> None:
        if self._is_abandoned:
            raise InterruptedError


def _path(dataset: Dataset) -> str:
    return f"/datasets/{dataset['id']}"
