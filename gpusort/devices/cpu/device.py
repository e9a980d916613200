"""A thread that acts as a device. NumPy releases the GIL, so several work at once."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import TYPE_CHECKING, Self, TypeVar

import numpy as np
import psutil

from gpusort.devices.base import Audit, Device, Pending, Reader, Writer
from gpusort.devices.buffers import Buffer, Numbering, WordRun
from gpusort.devices.cpu.order import descents
from gpusort.devices.cpu.picks import CpuPicks
from gpusort.devices.ledger import Ledger
from gpusort.keys import Array, Carry, Codec, DType, KeyType, Survey, fingerprint
from gpusort.keys.fingerprint import MODULUS
from gpusort.parallel import spans
from gpusort.report import DeviceInfo
from gpusort.tuning import Tuning

if TYPE_CHECKING:
    from gpusort.devices.rows import RowPrimitives
    from gpusort.devices.text import TextPrimitives

T = TypeVar("T")


class CpuDevice(Device):
    """NumPy's own passes cannot be seen, so each step is booked as one read and one write."""

    def __init__(self, index: int, tuning: Tuning) -> None:
        info = DeviceInfo(
            name=f"cpu#{index}",
            kind="cpu",
            uuid=None,
            model="CPU thread",
            memory_bytes=psutil.virtual_memory().total,
        )
        super().__init__(info, Ledger())
        self.tuning = tuning
        self._thread = ThreadPoolExecutor(1, self.name)

    @cached_property
    def rows(self) -> "RowPrimitives":
        from gpusort.devices.cpu.rows import CpuRows  # it loads Arrow, which words do without

        return CpuRows(self)

    @cached_property
    def text(self) -> "TextPrimitives":
        from gpusort.devices.cpu.text import CpuText

        return CpuText(self)

    @cached_property
    def picks(self) -> CpuPicks:
        return CpuPicks(self)

    @classmethod
    def run_together(cls, devices: Sequence[Self], tasks: Sequence[Callable[[], T]]) -> list[T]:
        outcomes = [own._thread.submit(task) for own, task in zip(devices, tasks, strict=True)]
        wait(outcomes)
        return [outcome.result() for outcome in outcomes]

    @classmethod
    def fence(cls, devices: Sequence[Self]) -> None:
        """No work is ever queued."""

    def synchronize(self) -> None:
        """Work is done by the time a method returns."""

    def prepare(self) -> None:
        """There is nothing to compile."""

    def close(self) -> None:
        self._thread.shutdown()

    def limit_memory(self, size: int | None) -> None:
        """NumPy caches nothing, and the plan alone keeps to the limit."""

    def claiming(self, size: int) -> AbstractContextManager[None]:
        return nullcontext()  # the host's pages make any block

    def total_bytes(self) -> int:
        return self.info["memory_bytes"]

    def free_bytes(self) -> int:
        return psutil.virtual_memory().available

    def allocate(self, size: int, dtype: DType) -> Buffer:
        return self.adopt(np.empty(size, dtype))

    def adopt(self, array: Array) -> Buffer:
        return Buffer(self, array, array.dtype, array.size)

    def fill(self, buffer: Buffer, read: Reader) -> None:
        array = self.view(buffer)
        with self._transferring():
            for chunk in spans(array.size, self.tuning.staging_bytes // array.itemsize):
                read(chunk.start, array[chunk])

    def download(self, buffer: Buffer, write: Writer) -> None:
        array = self.view(buffer)
        with self._transferring():
            for chunk in spans(array.size, self.tuning.staging_bytes // array.itemsize):
                write(chunk.start, array[chunk])

    def fetch(self, buffer: Buffer, into: Buffer) -> None:
        assert isinstance(buffer.owner, CpuDevice)
        self.ledger.moved(2 * buffer.nbytes)
        self.view(into)[:] = buffer.owner.view(buffer)

    def random_bits(self, size: int, dtype: DType, seed: int) -> Buffer:
        return self.adopt(
            np.random.default_rng(seed).integers(256**dtype.itemsize, None, size, dtype)
        )

    def copy(self, source: Buffer, target: Buffer) -> None:
        self.ledger.moved(2 * source.nbytes)
        self.view(target)[:] = self.view(source, as_peer=True)

    def survey(
        self,
        bits: Buffer,
        key_type: KeyType,
        first_row: int | None,
        segment_rows: int | None = None,
    ) -> Pending[Survey]:
        array, total = self.view(bits), Survey()
        for chunk in spans(array.size, self.tuning.cpu_chunk_rows):
            rows = None if first_row is None else _rows_of(chunk, first_row, segment_rows)
            segments = _segments_of(chunk, segment_rows)
            total = total.joined(Survey.of(key_type, array[chunk], rows, segments))
        self.ledger.moved(bits.nbytes)
        return lambda: total

    def encode(
        self, bits: Buffer, codec: Codec, first_row: int = 0, segment_rows: int | None = None
    ) -> WordRun:
        array, words, values = self.view(bits), bits, None
        if not codec.is_identity:
            words = self.allocate(bits.size, codec.word)
            for chunk in spans(array.size, self.tuning.cpu_chunk_rows):
                rows = _rows_of(chunk, first_row, segment_rows) if codec.row_bits else None
                self.view(words)[chunk] = codec.encode(codec.key_type.native(array[chunk]), rows)
            self.ledger.moved(bits.nbytes + words.nbytes)
        if codec.carry is Carry.BITS:
            values = self.adopt(array.astype(codec.value))
        self.ledger.moved(values.nbytes if values else 0)
        return WordRun(words, values)

    def number(self, words: Buffer, numbering: Numbering) -> WordRun:
        dtype, first = numbering
        self.ledger.moved(words.size * dtype.itemsize)
        return WordRun(words, self.adopt(np.arange(first, first + words.size, dtype=dtype)))

    def sort(
        self,
        run: WordRun,
        width: int,
        numbering: Numbering | None = None,
        segment_rows: int | None = None,
    ) -> WordRun:
        words = self.view(run.words)
        segments = words.reshape(-1, segment_rows) if segment_rows else words
        if run.values is None and numbering is None:
            self.ledger.moved(2 * run.nbytes)
            segments.sort()  # equal words cannot be told apart, so any sort is stable
            return run

        order = _stable_order(segments, width)
        if numbering:
            values = order.astype(numbering.dtype).ravel()
            values += numbering.first
        if segment_rows:
            order += np.arange(0, words.size, segment_rows)[:, None]
        order = order.ravel()
        if run.values:
            values = self.view(run.values)[order]
        result = WordRun(self.adopt(words[order]), self.adopt(values))
        self.ledger.moved(run.nbytes + result.nbytes)
        return result

    def words_at(self, words: Buffer, positions: Array) -> Array:
        return self.view(words)[positions]

    def rank(self, words: Buffer, pivots: Array) -> tuple[Array, Array]:
        array = self.view(words)
        return array.searchsorted(pivots, "left"), array.searchsorted(pivots, "right")

    def merge(
        self, pieces: Sequence[WordRun], words_into: Buffer | None, rows: range | None = None
    ) -> WordRun:
        assert rows is None

        # A stable sort of the pieces, laid end to end, is their merge.
        def joined(buffers: list[Buffer], into: Buffer | None = None) -> Buffer:
            into = into or self.allocate(sum(part.size for part in buffers), buffers[0].dtype)
            parts = [self.view(part, as_peer=True) for part in buffers]
            np.concatenate(parts, out=self.view(into))
            return into

        words = joined([piece.words for piece in pieces], words_into)
        values = [piece.values for piece in pieces if piece.values]
        return self.sort(
            WordRun(words, joined(values) if values else None), 8 * words.dtype.itemsize
        )

    def double_runs(
        self, shards: Sequence[WordRun], index: int, length: int, targets: Sequence[WordRun]
    ) -> None:
        borders = np.cumsum([0, *(shard.size for shard in shards)])
        words = np.concatenate([self.view(shard.words, as_peer=True) for shard in shards])
        places = _doubled_places(words, np.arange(borders[index], borders[index + 1]), length)
        for target, start in zip(targets, borders, strict=False):
            rows = np.flatnonzero((places >= start) & (places < start + target.size))
            for own, theirs in zip(shards[index], target, strict=True):
                if own and theirs:
                    self.view(theirs, as_peer=True)[places[rows] - start] = self.view(own)[rows]
        self.ledger.moved(2 * shards[index].nbytes)

    def decode(
        self, run: WordRun, codec: Codec, into: Buffer, segment_rows: int | None = None
    ) -> Pending[Audit]:
        words, key_type = self.view(run.words), codec.key_type
        values = self.view(run.values) if run.values else words
        writes, checksum, faults = into not in run, 0, 0

        def rows_at(places: slice) -> Array | None:
            if codec.carry is Carry.ROW_IN_WORD:
                return codec.rows_in(words[places])
            return values[places] if codec.carry is Carry.ROW else None

        def pair_at(place: int) -> tuple[int, int]:
            rows = rows_at(slice(place, place + 1))
            return int(words[place]), 0 if rows is None else int(rows[0])

        for chunk in spans(run.size, self.tuning.cpu_chunk_rows):
            overlap = slice(max(0, chunk.start - 1), chunk.stop)
            is_early = descents(words[overlap], rows_at(overlap))
            if segment_rows:  # a segment's first row follows no other
                is_early[-(overlap.start + 1) % segment_rows :: segment_rows] = False
            faults += int(np.count_nonzero(is_early))
            faults += int(np.count_nonzero(words[chunk] > codec.greatest_word))
            if codec.carry is Carry.BITS:
                native = key_type.native(values[chunk].astype(key_type.bits))
                faults += int(np.count_nonzero(codec.encode(native) != words[chunk]))
            else:
                native = codec.decode(words[chunk])
            rows = rows_at(chunk)
            checksum += fingerprint(key_type, native, rows, _segments_of(chunk, segment_rows))
            if writes:
                self.view(into)[chunk] = key_type.native(native) if rows is None else rows
        self.ledger.moved(run.nbytes + writes * into.nbytes)
        first, last = (pair_at(0), pair_at(run.size - 1)) if run.size else ((0, 0), (0, 0))
        return lambda: Audit(run.size, checksum % MODULUS, faults, first, last)

    def view(self, buffer: Buffer, *, as_peer: bool = False) -> Array:
        array: Array = buffer.array_for(self, as_peer=as_peer)
        if array.dtype == buffer.dtype:
            return array[buffer.start : buffer.start + buffer.size]
        first = buffer.start * buffer.dtype.itemsize
        return array.view(np.uint8)[first : first + buffer.nbytes].view(buffer.dtype)


def _stable_order(words: Array, width: int) -> Array:
    """Along the last axis."""
    size: int = words.shape[-1]
    position_bits = size.bit_length()
    if words.itemsize <= 2 or width + position_bits > 64:
        return words.argsort(kind="stable")
    # Only NumPy's unstable sort is vectorised. With its position appended, no word has a tie.
    packed = words.astype(np.uint64) << position_bits | np.arange(size, dtype=np.uint64)
    packed.sort()
    packed &= (1 << position_bits) - 1
    return packed.view(np.int64)


def _doubled_places(words: Array, rows: Array, length: int) -> Array:
    """Where `rows` go as runs of `length` merge in pairs. kernels/classic.cu does the same."""
    own, is_right = words[rows], rows & length != 0
    other = (rows ^ length) & -length
    end, found = np.minimum(other + length, words.size), other.copy()
    step = length
    while step:  # all the binary searches at once
        rival = words.take(found + step - 1, mode="clip")
        found += step * ((found + step <= end) & np.where(is_right, rival <= own, rival < own))
        step //= 2
    places: Array = (rows & ~length) + found - other
    return places


def _rows_of(chunk: slice, first_row: int, segment_rows: int | None) -> Array:
    rows = np.arange(first_row + chunk.start, first_row + chunk.stop, dtype=np.uint64)
    return rows % segment_rows if segment_rows else rows


def _segments_of(chunk: slice, segment_rows: int | None) -> Array | None:
    if segment_rows is None:
        return None
    segments: Array = np.arange(chunk.start, chunk.stop) // segment_rows
    return segments
