"""What a sort asks of a device."""

import threading
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import accumulate
from typing import TYPE_CHECKING, NamedTuple, Self, TypeAlias, TypeVar

import numpy as np

from gpusort.devices.buffers import Buffer, Numbering, WordRun
from gpusort.devices.ledger import Ledger
from gpusort.keys import Array, Codec, DType, KeyType, Survey
from gpusort.report import DeviceInfo

if TYPE_CHECKING:
    from gpusort.devices.pages.base import PagePrimitives
    from gpusort.devices.picks import PickPrimitives
    from gpusort.devices.rows import RowPrimitives
    from gpusort.devices.text import TextPrimitives

T = TypeVar("T")

MAX_DEVICES = 16  # in one sort: the most pieces that one pass merges
MOST_SEGMENT_ROWS = 2**26  # longer segments are sorted one at a time
MOST_RADIX_WIDTH = 16  # words of so few bits are sorted soonest by a radix sort, on any device

# Both take a row and the host array that starts there: a reader fills it, a writer saves it.
# They are called for disjoint chunks, in any order and from several threads at once.
Reader: TypeAlias = Callable[[int, Array], None]
Writer: TypeAlias = Callable[[int, Array], None]

Parts: TypeAlias = Sequence[tuple[int, Reader]]  # of one array, each with its number of rows

# Waits for what a device has found, and returns it. Call it before that device's next sort.
# The device need not be active, unless it comes from `survey_and_encode` with no `decode` since.
Pending: TypeAlias = Callable[[], T]

_ALIGNMENT = 16


def reader_of(array: Array) -> Reader:
    def read(start: int, chunk: Array) -> None:
        chunk[:] = array[start : start + chunk.size]

    return read


def joined_reader(parts: Parts) -> Reader:
    """Reads the parts as their concatenation."""
    borders = list(accumulate((rows for rows, _ in parts), initial=0))

    def read(start: int, chunk: Array) -> None:
        while chunk.size:
            index = bisect_right(borders, start) - 1
            count = min(chunk.size, borders[index + 1] - start)
            parts[index][1](start - borders[index], chunk[:count])
            start, chunk = start + count, chunk[count:]

    return read


def writer_into(array: Array) -> Writer:
    def write(start: int, chunk: Array) -> None:
        array[start : start + chunk.size] = chunk

    return write


class Audit(NamedTuple):
    """What a device saw as it checked its share of the result."""

    rows: int
    fingerprint: int
    faults: int  # rows that come too early, or whose word is too wide or does not match their bits
    # (word, row) at both ends; the row is 0 where none is carried.
    first: tuple[int, int]
    last: tuple[int, int]


class Device(ABC):
    """Memory, and the steps of a sort on it.

    One thread at a time drives a device: inside `active()` or, where several threads share it,
    inside `working()`. Its work may still be under way when a method returns, so another device
    may read its buffers only after `synchronize` or `fence`.
    """

    # Whether `merge` finds any range of rows by itself, so that the host need not split.
    selects_rows = False

    def __init__(self, info: DeviceInfo, ledger: Ledger) -> None:
        self.info = info
        self.name = info["name"]
        self.ledger = ledger
        self.peers: set[Device] = set()
        self._turn, self._driver = threading.Lock(), 0

    @property
    @abstractmethod
    def rows(self) -> "RowPrimitives": ...

    @property
    @abstractmethod
    def text(self) -> "TextPrimitives": ...

    @property
    @abstractmethod
    def picks(self) -> "PickPrimitives": ...

    @property
    def pages(self) -> "PagePrimitives | None":
        """None if it leaves Parquet's pages to pyarrow."""
        return None

    def reaches(self, other: "Device") -> bool:
        """Whether this device can use the other's memory where it lies."""
        return other is self or other in self.peers

    def active(self) -> AbstractContextManager[object]:
        return nullcontext()

    @contextmanager
    def working(self, phase: str | None) -> Iterator[None]:
        """Wait for this thread's turn to drive the device, and book the block under `phase`."""
        if self._driver == threading.get_ident():
            with self.ledger.phase(phase):
                yield
            return
        self._take_turn()
        try:
            with self.active(), self.ledger.phase(phase):
                yield
        finally:
            self._end_turn()

    @contextmanager
    def _transferring(self) -> Iterator[None]:
        """While the host moves bytes, another thread can have its turn."""
        if self._driver != threading.get_ident():
            yield
            return
        with self.ledger.phase(None):
            self._end_turn()
            try:
                yield
            finally:
                self._take_turn()

    def _take_turn(self) -> None:
        self._turn.acquire()
        self._driver = threading.get_ident()

    def _end_turn(self) -> None:
        self._driver = 0
        self._turn.release()

    @classmethod
    @abstractmethod
    def run_together(cls, devices: Sequence[Self], tasks: Sequence[Callable[[], T]]) -> list[T]:
        """Run a task on each of these devices, so that they work at once, until all have ended.

        Only then is the first failure raised.
        """

    @classmethod
    @abstractmethod
    def fence(cls, devices: Sequence[Self]) -> None:
        """Make each device's later work wait for all their earlier work, but not the host."""

    @abstractmethod
    def synchronize(self) -> None: ...

    @abstractmethod
    def prepare(self) -> None:
        """Load all code and pin all buffers now, so that no job has to wait for them."""

    @abstractmethod
    def close(self) -> None: ...

    # Memory

    @abstractmethod
    def limit_memory(self, size: int | None) -> None:
        """Give back what is cached, and from now on raise MemoryError rather than hold more."""

    @abstractmethod
    def claiming(self, size: int) -> AbstractContextManager[None]:
        """Meanwhile buffers of any sizes can fill so much memory without waste."""

    @abstractmethod
    def total_bytes(self) -> int:
        """The size of the memory that this device uses, which devices of one uuid share."""

    @abstractmethod
    def free_bytes(self) -> int:
        """Free in that memory. Any thread may ask."""

    @abstractmethod
    def allocate(self, size: int, dtype: DType) -> Buffer: ...

    @abstractmethod
    def fill(self, buffer: Buffer, read: Reader) -> None: ...

    @abstractmethod
    def download(self, buffer: Buffer, write: Writer) -> None: ...

    def export(self, buffer: Buffer, write: Writer) -> None:
        """Download a buffer whose work is known to be done. Call it without `working`."""
        with self.working(None):
            self.download(buffer, write)

    @abstractmethod
    def fetch(self, buffer: Buffer, into: Buffer) -> None:
        """Copy any device's buffer, with or without peer access."""

    @abstractmethod
    def random_bits(self, size: int, dtype: DType, seed: int) -> Buffer:
        """Uniform keys for a benchmark, made where they are needed."""

    @abstractmethod
    def copy(self, source: Buffer, target: Buffer) -> None:
        """The plainest pass there is, by this device's own processors. May read a peer."""

    def adopt(self, array: Array) -> Buffer | None:
        """A host array as a buffer, if this device works in the host's memory."""
        return None

    def allocate_like(self, run: WordRun, size: int | None = None) -> WordRun:
        size = run.size if size is None else size
        words = self.allocate(size, run.words.dtype)
        return WordRun(words, run.values and self.allocate(size, run.values.dtype))

    def upload(self, size: int, dtype: DType, read: Reader) -> Buffer:
        buffer = self.allocate(size, dtype)
        self.fill(buffer, read)
        return buffer

    def upload_together(self, arrays: Sequence[Parts], dtype: DType) -> list[Buffer]:
        """In one block, since each transfer costs the host more than a small array does."""
        parts, spans, start = list[tuple[int, Reader]](), [], 0
        for own in arrays:
            size = sum(rows for rows, _ in own)
            padding = -size % (_ALIGNMENT // dtype.itemsize)
            parts += *own, (padding, lambda start, chunk: None)
            spans.append(slice(start, start + size))
            start += size + padding
        block = self.upload(start, dtype, joined_reader(parts))
        return [block[span] for span in spans]

    def from_host(self, array: Array) -> Buffer:
        return self.upload(array.size, array.dtype, reader_of(array))

    def to_host(self, buffer: Buffer) -> Array:
        array = np.empty(buffer.size, buffer.dtype)
        self.download(buffer, writer_into(array))
        return array

    # The steps of a sort of words. With `segment_rows`, the keys are cut into segments of that
    # length, and each is sorted on its own.

    @abstractmethod
    def survey(
        self,
        bits: Buffer,
        key_type: KeyType,
        first_row: int | None,
        segment_rows: int | None = None,
    ) -> Pending[Survey]:
        """Look at every key. With `first_row`, the fingerprint ties each key to its row."""

    @abstractmethod
    def encode(
        self, bits: Buffer, codec: Codec, first_row: int = 0, segment_rows: int | None = None
    ) -> WordRun:
        """The words, with the keys' own bits if the codec carries those. Row numbers come later,
        unless the words hold them."""

    def survey_and_encode(
        self, bits: Buffer, codec: Codec, first_row: int, segment_rows: int | None
    ) -> tuple[Pending[Survey], WordRun]:
        """For a codec that fits any keys. A device may do both in one pass."""
        tied_row = first_row if codec.is_for_indices else None
        survey = self.survey(bits, codec.key_type, tied_row, segment_rows)
        return survey, self.encode(bits, codec, first_row, segment_rows)

    def survey_and_sort(
        self, bits: Buffer, codec: Codec, numbering: Numbering | None
    ) -> tuple[Pending[Survey], WordRun]:
        """Likewise, for keys that are words already. The survey may have only the fingerprint."""
        survey = self.survey(bits, codec.key_type, numbering.first if numbering else None)
        return survey, self.sort(WordRun(bits), codec.width, numbering)

    @abstractmethod
    def number(self, words: Buffer, numbering: Numbering) -> WordRun:
        """The words, with their row numbers as values."""

    @abstractmethod
    def sort(
        self,
        run: WordRun,
        width: int,
        numbering: Numbering | None = None,
        segment_rows: int | None = None,
    ) -> WordRun:
        """Sort words of `width` bits stably. Spoils `run`, unless it is borrowed.

        With `numbering`, the words get their row numbers on the way, which saves a pass.
        """

    @abstractmethod
    def words_at(self, words: Buffer, positions: Array) -> Array: ...

    @abstractmethod
    def rank(self, words: Buffer, pivots: Array) -> tuple[Array, Array]:
        """How many sorted words are below each pivot, and how many are not above it."""

    @abstractmethod
    def merge(
        self, pieces: Sequence[WordRun], words_into: Buffer | None, rows: range | None = None
    ) -> WordRun:
        """Merge sorted pieces within reach, in one pass. Ties go to the earlier piece.

        A device that `selects_rows` can be asked for only those `rows` of the merge.
        """

    @abstractmethod
    def double_runs(
        self, shards: Sequence[WordRun], index: int, length: int, targets: Sequence[WordRun]
    ) -> None:
        """This device's part in one pass of the classic merge sort.

        Laid end to end, `shards` hold sorted runs of `length` rows. Each row of shards[index] is
        written to its place in the merge of its pair of runs, on whichever device that is.
        """

    @abstractmethod
    def decode(
        self, run: WordRun, codec: Codec, into: Buffer, segment_rows: int | None = None
    ) -> Pending[Audit]:
        """Check a sorted run and write its result, unless `into` is one of its own buffers."""
