"""Sorted runs in a spill file, and their exact cut into partitions.

A run is a row of blocks, each headed by its first key. Blocks are loaded in the order of those
keys, so all that comes before the next block's key is in memory, and each run has at most one
block that reaches beyond it.
"""

import heapq
import marshal
import struct
import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa

from gpusort.engine.verify import failure
from gpusort.keys.table import Columns, RowKey, abridged_at, key_at, row_key
from gpusort.parallel import Task, spans, within
from gpusort.spill import SpillFile
from gpusort.streaming.budget import Budget, weight, weight_of

_HEADER = struct.Struct("<5Q")
_SMALL_BLOCK = 2**18
_FILL = 0.9  # of a block, by the mean row


class _Header(NamedTuple):
    rows: int
    weight: int
    key_size: int
    size: int
    checksum: int

    @property
    def carries(self) -> int:
        """What stays in memory if a cut goes through the block, as none does through one row."""
        return self.weight * (self.rows > 1)


class Block(NamedTuple):
    header: _Header
    key: bytes
    data: pa.Buffer


class Run(NamedTuple):
    start: int
    stop: int
    rows: int
    carries: int  # the most weight that a cut can leave in memory


def as_blocks(rows: pa.RecordBatch, key_count: int, most: int) -> Iterator[Block]:
    """Each weighs at most `most`. A heavier row is alone, and so is never carried."""
    for span in spans(len(rows), max(1, int(_FILL * len(rows) * most / weight(rows)))):
        data = (own := rows[span]).serialize()
        heft = weight_of(len(own), data.size)
        if heft > most and (half := len(own) // 2):
            del data
            yield from as_blocks(own[:half], key_count, most)
            yield from as_blocks(own[half:], key_count, most)
            continue
        key = marshal.dumps(abridged_at(own.columns[:key_count], 0))
        yield Block(_Header(len(own), heft, len(key), data.size, zlib.crc32(data)), key, data)


def write_run(file: SpillFile, blocks: Iterable[Block]) -> Run:
    start, rows, carries = file.size, 0, 0
    for header, key, data in blocks:
        file.append(_HEADER.pack(*header), key, data)
        rows += header.rows
        carries = max(carries, header.carries)
    return Run(start, file.size, rows, carries)


@dataclass
class _Cursor:
    """At a run's next block. Of two with the same key, that of the earlier run comes first."""

    file: SpillFile
    number: int
    position: int
    stop: int
    first_key: Callable[[bytes], RowKey]  # of a loaded block

    def __post_init__(self) -> None:
        self.header = _Header(*_HEADER.unpack(self.file.read(self.position, _HEADER.size)))
        stored = self.file.read(self.position + _HEADER.size, self.header.key_size)
        values, self._is_whole = marshal.loads(stored)
        self._abridged = row_key(values)

    @property
    def key(self) -> RowKey:
        return self._abridged if self._is_whole else self.first_key(self.load())

    def __lt__(self, other: "_Cursor") -> bool:
        if self._abridged != other._abridged:
            return self._abridged < other._abridged
        return (self.key, self.number) < (other.key, other.number)

    def rows_before(self, keys: Columns, run: int) -> int:
        """Of a run's sorted rows. The block may be a very long record, so only a tie loads it."""

        def abridged(row: int) -> RowKey:
            return row_key(abridged_at(keys, row)[0])

        rows = range(len(keys[0]))
        first = bisect_left(rows, self._abridged, key=abridged)
        if first == len(rows) or abridged(first) != self._abridged:
            return first
        bisect = bisect_right if run <= self.number else bisect_left
        return bisect(rows, self.key, first, key=partial(key_at, keys))

    def following(self) -> "_Cursor | None":
        position = self._data_position + self.header.size
        return replace(self, position=position) if position < self.stop else None

    def load(self) -> bytes:
        data = self.file.read(self._data_position, self.header.size)
        if zlib.crc32(data) != self.header.checksum:
            raise failure("a run changed while it waited on disk")
        return data

    @property
    def _data_position(self) -> int:
        return self.position + _HEADER.size + self.header.key_size


class Partitions:
    def __init__(
        self,
        file: SpillFile,
        runs: Sequence[Run],
        model: pa.RecordBatch,
        key_count: int,
        budget: Budget,
    ) -> None:
        """The `model` has the blocks' schema and dictionaries."""
        self._key_count, self._budget, self._thaw = key_count, budget, (thaw := _Thawing(model))

        def first_key(data: bytes) -> RowKey:
            return key_at(thaw(data).columns[:key_count], 0)

        self._cursors = [
            _Cursor(file, number, run.start, run.stop, first_key)
            for number, run in enumerate(runs)
            if run.rows
        ]
        heapq.heapify(self._cursors)
        self._loaded: list[list[pa.RecordBatch]] = [[] for _ in runs]
        self._carried = [0] * len(runs)  # a block stays whole in memory while any of it is left

    def __bool__(self) -> bool:
        return bool(self._cursors)

    def take(self) -> pa.RecordBatch:
        """The next rows, run after run, so that a stable sort puts them in their final order."""
        self._load()
        parts = []
        for number, blocks in enumerate(self._loaded):
            if not blocks:
                continue
            *whole, last = blocks
            cut = len(last)
            if self._cursors and self._carried[number]:
                cut = self._cursors[0].rows_before(last.columns[: self._key_count], number)
            parts += [*whole, last[:cut]]
            blocks[:] = [last[cut:]] * (cut < len(last))
            self._carried[number] *= bool(blocks)
        return parts[0] if len(parts) == 1 else _joined(parts, self._budget.lanes)

    def _load(self) -> None:
        chosen: list[_Cursor] = []
        room = self._budget.sorting - sum(self._carried)
        while self._cursors and (self._cursors[0].header.weight <= room or not chosen):
            chosen.append(cursor := heapq.heappop(self._cursors))
            room -= cursor.header.weight
            if following := cursor.following():
                heapq.heappush(self._cursors, following)
        lanes = self._budget.lanes
        tasks = (Task(1, partial(_load_all, chosen[lane::lanes])) for lane in range(lanes))
        loaded = list(within(lanes, tasks, lanes))
        for index, cursor in enumerate(chosen):
            self._loaded[cursor.number].append(self._thaw(loaded[index % lanes][index // lanes]))
            self._carried[cursor.number] = cursor.header.carries


def _joined(parts: Sequence[pa.RecordBatch], lanes: int) -> pa.RecordBatch:
    def join(index: int) -> pa.Array:
        return pa.concat_arrays([part[index] for part in parts])

    tasks = (Task(0, partial(join, index)) for index in range(parts[0].num_columns))
    return pa.record_batch(list(within(0, tasks, lanes)), parts[0].schema)


def _load_all(cursors: Sequence[_Cursor]) -> list[bytes]:
    return [cursor.load() for cursor in cursors]


class _Thawing:
    """A stored batch has no dictionaries. pyarrow adds them only in a stream, so this plays one."""

    closed = False

    def __init__(self, model: pa.RecordBatch) -> None:
        sink = pa.BufferOutputStream()
        pa.ipc.new_stream(sink, model.schema).write_batch(model)
        self._message = pa.BufferReader(sink.getvalue())
        self._reader = pa.ipc.open_stream(self)
        self._reader.read_next_batch()
        self._nothing = model.serialize().to_pybytes()

    def read(self, size: int) -> Any:
        return self._message.read_buffer(size)

    def __call__(self, data: bytes) -> pa.RecordBatch:
        self._message = pa.BufferReader(data)
        batch = self._reader.read_next_batch()
        if len(data) > _SMALL_BLOCK:  # the reader holds on to its last one
            self._message = pa.BufferReader(self._nothing)
            self._reader.read_next_batch()
        return batch
