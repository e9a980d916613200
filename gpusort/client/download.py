"""A job's result as one unbroken stream, however often the connection breaks."""

import io
from collections.abc import Iterator
from http import HTTPStatus

import httpx
from numpy.lib.format import read_array

from gpusort.client.session import Retries, Session
from gpusort.keys import Array
from gpusort.report import Progress


def result_chunks(session: Session, url: str, size: int, progress: Progress) -> Iterator[bytes]:
    """A result never changes, so its pieces fit together."""
    retries, received = Retries(session), 0
    while received < size:
        headers = {"Range": f"bytes={received}-", "Accept-Encoding": "identity"}
        with retries.attempt(), session.stream("GET", url, headers=headers) as answer:
            # A proxy may ignore the range, and send it all again.
            position = received if answer.status_code == HTTPStatus.PARTIAL_CONTENT else 0
            for chunk in answer.iter_bytes():
                position += len(chunk)
                if position > received:
                    news, received = chunk[received - position :], position
                    retries.reset()
                    progress("download", received / size)
                    yield news
            if received < size:
                raise httpx.ReadError("the result ended early")
    if not size:
        progress("download", 1)


def array_from(chunks: Iterator[bytes]) -> Array:
    """Read straight into the array, with no second copy of it."""
    array: Array = read_array(_Reader(chunks), max_header_size=2**16)
    return array


class _Reader:
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._chunk = chunks, io.BytesIO()

    def read(self, size: int = -1, /) -> bytes:
        if data := self._chunk.read(size):
            return data
        self._chunk = io.BytesIO(next(self._chunks, b""))
        return self._chunk.read(size)
