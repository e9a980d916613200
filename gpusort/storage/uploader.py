"""Output files in S3, whose chunks go up while the sort makes the next ones."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gpusort.formats.output import Filler, Output
from gpusort.limits import Limits
from gpusort.memory.spill import SpillFile
from gpusort.storage.uploads import CHUNK_BYTES, Staged, Upload, chunk_at

_MOST_WAITING = 32  # chunks, in the spill folder
_MOST_THREADS = 8
_MEMORY_SHARE = 16  # one part in so many of the limit may hold chunks that are on their way
_TICK_SECONDS = 0.1


class Uploader:
    """For all the files of one result. It commits and aborts nothing."""

    def __init__(self, limits: Limits, tick: Callable[[], None]) -> None:
        """`tick` is called while it waits, and stops it by raising."""
        threads = min(_MOST_THREADS, limits.host_bytes() // (_MEMORY_SHARE * CHUNK_BYTES))
        self._threads = ThreadPoolExecutor(max(1, threads), "upload")
        self._spill_dir, self._tick = limits.spill_dir, tick
        self._changed = threading.Condition()
        self._waiting: set[SpillFile] = set()
        self._failure: BaseException | None = None
        self.staged: list[Staged] = []

    @contextmanager
    def new_file(self, upload: Upload, *, may_keep: bool = False) -> Iterator[Output]:
        """If it `may_keep` a small file, that stays in memory, and later takes one request."""
        self.staged.append(staged := Staged(upload.url))
        beginning = threading.Lock()

        def send(number: int, chunk: SpillFile) -> None:
            with beginning:
                if staged.upload_id is None:
                    upload.begin(staged)
            upload.send_chunk(staged, number, _bytes_of(chunk))

        output = _ChunkedOutput(self._spill_dir, partial(self._enqueue, send))
        try:
            yield output
            staged.size = output.size
            if may_keep and output.size < 2 * CHUNK_BYTES:
                staged.data = b"".join(_bytes_of(own) for _, own in sorted(output.chunks.items()))
                return
            for number in sorted(output.chunks):
                self._enqueue(send, number, output.chunks.pop(number))
        finally:
            for chunk in output.chunks.values():
                chunk.close()

    def finish(self) -> None:
        """Wait until all chunks are in S3."""
        self._wait_for_room(0)

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        for chunk in self._waiting:
            chunk.close()

    def _enqueue(
        self, send: Callable[[int, SpillFile], None], number: int, chunk: SpillFile
    ) -> None:
        def work() -> None:
            failure = None
            try:
                send(number, chunk)
            except BaseException as error:
                failure = error
            with self._changed:
                chunk.close()
                self._failure = self._failure or failure
                self._waiting.remove(chunk)
                self._changed.notify_all()

        with self._changed:
            self._waiting.add(chunk)
        self._threads.submit(work)
        self._wait_for_room(_MOST_WAITING)

    def _wait_for_room(self, most_waiting: int) -> None:
        while True:
            with self._changed:
                if self._failure:
                    raise self._failure
                if len(self._waiting) <= most_waiting:
                    return
                self._changed.wait(_TICK_SECONDS)
            self._tick()


class _ChunkedOutput(Output):
    """Each chunk is a file of its own, which is handed on as soon as it is full. The first stays
    to the end, since its top may be replaced."""

    def __init__(self, spill_dir: Path | None, hand_on: Callable[[int, SpillFile], None]) -> None:
        self._spill_dir, self._hand_on, self._lock = spill_dir, hand_on, threading.Lock()
        self.chunks: dict[int, SpillFile] = {}

    def append(self, data: Any) -> None:
        whole = np.frombuffer(data, np.uint8)
        self.append_later(whole.size)(0, whole)

    def replace_top(self, data: bytes) -> None:
        if data:
            self.chunks[0].write(0, data)

    def append_later(self, size: int, *, maps: bool = True) -> Filler:
        first, self.size = self.size, self.size + size
        return lambda position, chunk: self._write(
            first + position * chunk.itemsize, chunk.view(np.uint8).data
        )

    def _write(self, position: int, data: memoryview) -> None:
        while data:
            number, span = chunk_at(position)
            own, data = data[: span.stop - position], data[span.stop - position :]
            with self._lock:
                if number not in self.chunks:
                    self.chunks[number] = SpillFile(self._spill_dir)
                chunk = self.chunks[number]
            chunk.write(position - span.start, own)
            position += len(own)
            with self._lock:
                chunk.size += len(own)
                is_done = number > 0 and chunk.size == len(span)
                if is_done:
                    del self.chunks[number]
            if is_done:
                self._hand_on(number, chunk)


def _bytes_of(chunk: SpillFile) -> bytearray:
    chunk.read_into(0, memoryview(data := bytearray(chunk.size)))
    return data
