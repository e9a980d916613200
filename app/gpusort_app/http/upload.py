"""Streams a request's body into the data dir."""

import asyncio
import contextlib
import hashlib
from collections.abc import AsyncIterator, Awaitable, Callable
from io import BufferedWriter
from pathlib import Path
from typing import Protocol, TypeVar

from fastapi import HTTPException

from gpusort.formats import HEAD_BYTES
from gpusort.jobs.data_dir import DataDir, remove
from gpusort.jobs.record import StoredInput
from gpusort_app.http.problems import RETRY_SOON

T = TypeVar("T")

# Two batches are in memory at a time: one arriving, one being written.
BATCH_BYTES = 2 << 20

MAX_FILES = 1000
MAX_NAME_LENGTH = 255
STALL_SECONDS = 60

_LEASED_AHEAD = 32 << 20  # of a key's room, so that Redis is seldom asked


class LeaseRoom(Protocol):
    def __call__(self, *, least: int, most: int) -> int:
        """How many bytes the whole upload may now have. Raises if that is under `least`."""


class Upload:
    """A job's input files, written one after another. All methods block."""

    def __init__(
        self, data_dir: DataDir, job_id: str, lease_room: LeaseRoom, *, is_hashed: bool
    ) -> None:
        self.job_id, self.folder = job_id, data_dir.uploads / job_id
        self.inputs: list[StoredInput] = []
        self.size = 0
        self.head = b""  # the start of the first file, which tells the format
        self.media_type = ""  # of the first file
        self.hash = hashlib.sha256() if is_hashed else None
        self._data_dir, self._lease_room = data_dir, lease_room
        self._file: BufferedWriter | None = None
        self._starts: list[int] = []
        self._room_until, self._leased, self._may_be_kept = 0, 0, False

    def begin_file(self, name: str) -> None:
        if len(self.inputs) == MAX_FILES:
            raise HTTPException(413, f"There are over {MAX_FILES} files. Join some of them first.")
        self._close()
        stored_path = self._data_dir.input_path(self.job_id, len(self.inputs))
        self.inputs.append(StoredInput(path=stored_path, name=name[-MAX_NAME_LENGTH:]))
        self._starts.append(self.size)
        if len(self.inputs) == 1:
            self.folder.mkdir()
        self._file = self.path_of(self.inputs[-1]).open("xb")

    def path_of(self, stored: StoredInput) -> Path:
        """Until it is kept."""
        return self.folder / Path(stored.path).name

    def write(self, data: bytes | memoryview) -> None:
        assert self._file is not None
        self._ensure_room(self.size + len(data))
        if len(self.inputs) == 1 and self.size < HEAD_BYTES:
            self.head += data[: HEAD_BYTES - self.size]
        if self.hash:
            self.hash.update(data)
        self.size += self._file.write(data)

    def expect(self, length: int) -> None:
        """A body of this length, of which a little may be multipart's framing."""
        self._data_dir.check_room(length)
        self._leased = self._lease_room(least=max(0, length - BATCH_BYTES), most=length)

    def _ensure_room(self, size: int) -> None:
        """For an upload that is about to have this size."""
        if size > self._room_until:
            self._room_until = max(size, self.size + BATCH_BYTES)
            self._data_dir.check_room(self._room_until - self.size)
        if size > self._leased:
            self._leased = self._lease_room(least=size, most=size + min(size, _LEASED_AHEAD))

    def finish(self) -> None:
        self._close()
        if self.hash:
            self.hash.update(repr(self._starts).encode())

    def keep(self) -> None:
        if self.inputs:
            self._may_be_kept = True
            self._data_dir.keep(self.job_id)

    def discard(self) -> None:
        with contextlib.suppress(OSError):
            self._close()
        remove(self.folder)
        if self._may_be_kept:
            self._data_dir.remove_job(self.job_id)

    def _close(self) -> None:
        if self._file is not None:
            self._file.close()


def too_large(limit: int) -> HTTPException:
    return HTTPException(
        413,
        f"The upload is over this service's limit of {limit:,} bytes. "
        "Pack it with gzip or zstd, or raise --max-upload.",
    )


def stopping() -> HTTPException:
    """For a request whose task is cancelled."""
    return HTTPException(503, "The service is stopping. Send it again.", RETRY_SOON)


async def pump(
    chunks: AsyncIterator[bytes], write: Callable[[bytes], None], limit: int
) -> list[bytes]:
    """Write each full batch in a thread while the next arrives, and return what is left over.

    However it ends, no write is under way afterwards.
    """

    def write_all(batch: list[bytes]) -> None:
        for chunk in batch:
            write(chunk)

    loop = asyncio.get_running_loop()
    writing: asyncio.Future[None] | None = None
    batch: list[bytes] = []
    size = written = 0
    try:
        while chunk := await unless_stalled(anext(chunks, b"")):  # only the end is empty
            batch.append(chunk)
            if (size := size + len(chunk)) > limit:
                raise too_large(limit)
            if size - written >= BATCH_BYTES:
                if writing:
                    await asyncio.shield(writing)
                writing = loop.run_in_executor(None, write_all, batch)
                batch, written = [], size
    finally:
        if writing:
            await writing
    return batch


async def unless_stalled(arrival: Awaitable[T]) -> T:
    try:
        async with asyncio.timeout(STALL_SECONDS):
            return await arrival
    except TimeoutError:
        detail = f"Nothing of the upload arrived for {STALL_SECONDS} s. Send it again."
        raise HTTPException(408, detail, {"Connection": "close"}) from None
