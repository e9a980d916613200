"""A part on its way into the data dir. One that does not arrive whole changes nothing.

In a folder, a dataset is one file, and a missing part is received right into it. A part that is
there already, or that another request is writing, waits in a file of its own until it is whole.
So does every part that goes to S3.
"""

import contextlib
import errno
import fcntl
import mmap
import os
import secrets
import struct
import tempfile
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from http import HTTPStatus
from io import FileIO
from pathlib import Path
from typing import TypeAlias, cast

from gpusort.errors import ServiceError
from gpusort.jobs.connection import REDIS_AWAY
from gpusort.jobs.data_dir import DataDir
from gpusort.jobs.dataset import DatasetRecord, no_dataset
from gpusort.jobs.dataset_store import DatasetStore
from gpusort.storage.uploads import Upload

# Fills the start of a buffer without waiting long, and returns how many bytes that were.
ReadInto: TypeAlias = Callable[[memoryview], int]

_WINDOW_BYTES = 8 << 20  # of a file that are mapped at a time, and count as resident memory
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
_SENDING_TO_S3 = threading.Semaphore(8)  # each holds a part in memory


class IncomingPart(ABC):
    """All methods block."""

    is_staged: bool  # in a file of its own

    def __init__(self, store: DatasetStore, dataset: DatasetRecord, number: int) -> None:
        self._store, self._dataset, self._number = store, dataset, number
        self._span, self._token = dataset.span_of(number), secrets.token_hex(8)
        self.size, self.received = len(self._span), 0

    def receive(self, read_into: ReadInto) -> None:
        """Take bytes for as long as they keep up."""
        while size := min(_WINDOW_BYTES, self.size - self.received):
            count = self._receive_window(read_into, size)
            self.received += count
            if count < size:
                break

    @abstractmethod
    def commit(self) -> None:
        """Once all is received. From then on the part outlasts a power cut."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _receive_window(self, read_into: ReadInto, size: int) -> int: ...


def begin_part(
    store: DatasetStore, data_dir: DataDir, dataset: DatasetRecord, number: int
) -> IncomingPart:
    if data_dir.root.is_local:
        with contextlib.ExitStack() as cleanup:
            part = _PartInPlace(store, data_dir, dataset, number)
            cleanup.callback(part.close)
            if part.claim():
                cleanup.pop_all()
                return part
    return _StagedPart(store, data_dir, dataset, number)


class _PartInPlace(IncomingPart):
    """A sender may stall and be overtaken by its own retry, also through another API process. So
    it writes only under a lock on the part's bytes, and only while the claim is still its own."""

    is_staged = False

    def __init__(
        self, store: DatasetStore, data_dir: DataDir, dataset: DatasetRecord, number: int
    ) -> None:
        super().__init__(store, dataset, number)
        self._data_dir, self._is_claimed = data_dir, False
        try:
            self._file = data_dir.dataset_place(dataset.id).path.open("r+b", buffering=0)
        except FileNotFoundError:
            raise no_dataset(dataset.id) from None

    def claim(self, *, overtakes: bool = False) -> bool:
        self._is_claimed = self._store.claim_part(
            self._dataset, self._number, self._token, overtakes=overtakes
        )
        if self._is_claimed and not overtakes:
            self._data_dir.reserve(self._file, self._span)
        return self._is_claimed

    def commit(self) -> None:
        with self._locked():
            if self._has_claim():
                self._store_durably()
                return
        # It is as if the request that has overtaken this one had come after it.
        self._store.check_open(self._dataset)
        if self._number not in self._store.tokens(self._dataset):
            raise ServiceError(
                "Another request began to store this part, and did not finish. Send it again.",
                HTTPStatus.SERVICE_UNAVAILABLE,
            )

    def replace_with(self, staged: FileIO) -> None:
        """The lock is held throughout, so that whoever is overtaken finds the part stored."""
        self._data_dir.reserve(self._file, self._span)
        with self._locked():
            self.claim(overtakes=True)
            for start in self._span[::_WINDOW_BYTES]:
                size = min(_WINDOW_BYTES, self._span.stop - start)
                copied = _fill(self._file, start, size, cast(ReadInto, staged.readinto))
                assert copied == size
            self._store_durably()

    def close(self) -> None:
        """A claim that stays behind only makes the next sender take the longer way."""
        with self._file, contextlib.suppress(*REDIS_AWAY):
            if self._is_claimed:
                with self._locked():
                    if self._has_claim():
                        self._store.drop_claim(self._dataset, self._number)

    def _receive_window(self, read_into: ReadInto, size: int) -> int:
        with self._locked():
            if self._has_claim():
                return _fill(self._file, self._span.start + self.received, size, read_into)
        return read_into(memoryview(bytearray(size)))

    def _has_claim(self) -> bool:
        return self._store.has_claim(self._dataset, self._number, self._token)

    def _store_durably(self) -> None:
        os.fdatasync(self._file)
        self._store.store_part(self._dataset, self._number, self._token)
        self._is_claimed = False

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        self._set_lock(fcntl.F_WRLCK)
        try:
            yield
        finally:
            self._set_lock(fcntl.F_UNLCK)

    def _set_lock(self, kind: int) -> None:
        """Unlike lockf's, this lock belongs to the open file, so it also keeps threads apart."""
        lock = struct.pack("hhqqq", kind, os.SEEK_SET, self._span.start, self.size, 0)
        try:
            fcntl.fcntl(self._file, fcntl.F_OFD_SETLKW, lock)
        except OSError as error:
            if error.errno not in _NO_LOCKS:
                raise


class _StagedPart(IncomingPart):
    is_staged = True

    def __init__(
        self, store: DatasetStore, data_dir: DataDir, dataset: DatasetRecord, number: int
    ) -> None:
        super().__init__(store, dataset, number)
        self._data_dir, self._file = data_dir, _nameless_file(data_dir.uploads)

    def commit(self) -> None:
        if not self._data_dir.root.is_local:
            self._send_to_s3()
            return
        part = _PartInPlace(self._store, self._data_dir, self._dataset, self._number)
        with contextlib.closing(part):
            part.replace_with(self._file)

    def close(self) -> None:
        self._file.close()

    def _receive_window(self, read_into: ReadInto, size: int) -> int:
        self._data_dir.reserve(self._file, range(self.received, self.received + size))
        return _fill(self._file, self.received, size, read_into)

    def _send_to_s3(self) -> None:
        """Each try has an object of its own, so a late one cannot change what a job reads."""
        dataset, number = self._dataset, self._number
        place = self._data_dir.part_place(dataset.id, number, self._token)
        with _SENDING_TO_S3:
            Upload(place.url, self._token).send_bytes(self._file.readall())
        try:
            replaced = self._store.store_part(dataset, number, self._token)
        except ServiceError:
            place.remove()
            raise
        if replaced:
            with contextlib.suppress(OSError):  # then it goes with the dataset
                self._data_dir.part_place(dataset.id, number, replaced).remove()


def _nameless_file(folder: Path) -> FileIO:
    """It goes however this process ends."""
    return tempfile.TemporaryFile(buffering=0, dir=folder)


def _fill(file: FileIO, position: int, size: int, read_into: ReadInto) -> int:
    """Through mapped pages: writes to one file take turns in the kernel, but page faults do not."""
    lead = position % mmap.ALLOCATIONGRANULARITY
    with (
        mmap.mmap(file.fileno(), lead + size, offset=position - lead) as pages,
        memoryview(pages)[lead:] as window,
    ):
        return read_into(window)
