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
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa

from gpusort.engine.verify import failure
from gpusort.keys.table import RowKey, key_at, row_key, values_at
from gpusort.parallel import Task, within
from gpusort.spill import SpillFile
from gpusort.streaming.budget import Budget, weight

_HEADER = struct.Struct("<5Q")
_LONGEST_KEPT_KEY = 2**12  # longer ones are read for each comparison


class _Header(NamedTuple):
    rows: int
    weight: int
    key_size: int
    size: int
    checksum: int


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
    """Halved until each weighs at most `most`. A heavier row is alone, and so is never carried."""
    if (own := weight(rows)) > most and (half := len(rows) // 2):
        yield from as_blocks(rows[:half], key_count, most)
        yield from as_blocks(rows[half:], key_count, most)
        return
    key, data = marshal.dumps(values_at(rows.columns[:key_count], 0)), rows.serialize()
    yield Block(_Header(len(rows), own, len(key), data.size, zlib.crc32(data)), key, data)


def write_run(file: SpillFile, blocks: Iterable[Block]) -> Run:
    start, rows, carries = file.size, 0, 0
    for header, key, data in blocks:
        file.append(_HEADER.pack(*header), key, data)
        rows += header.rows
        carries = max(carries, header.weight * (header.rows > 1))
    return Run(start, file.size, rows, carries)


@dataclass
class _Cursor:
    """At a run's next block. Of two with the same key, that of the earlier run comes first."""

    file: SpillFile
    number: int
    position: int
    stop: int

    def __post_init__(self) -> None:
        self.header = _Header(*_HEADER.unpack(self.file.read(self.position, _HEADER.size)))
        self._key: RowKey | None = None

    @property
    def key(self) -> RowKey:
        if self._key is not None:
            return self._key
        size = self.header.key_size
        key = row_key(marshal.loads(self.file.read(self.position + _HEADER.size, size)))
        self._key = key if size <= _LONGEST_KEPT_KEY else None
        return key

    def __lt__(self, other: "_Cursor") -> bool:
        return (self.key, self.number) < (other.key, other.number)

    def following(self) -> "_Cursor | None":
        position = self._data_position + self.header.size
        return (
            _Cursor(self.file, self.number, position, self.stop) if position < self.stop else None
        )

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
        self._key_count, self._budget, self._thaw = key_count, budget, _Thawing(model)
        self._cursors = [_Cursor(file, i, *run[:2]) for i, run in enumerate(runs) if run.rows]
        heapq.heapify(self._cursors)
        self._loaded: list[list[pa.RecordBatch]] = [[] for _ in runs]
        self._carried = [0] * len(runs)  # a block stays whole in memory while any of it is left

    def __bool__(self) -> bool:
        return bool(self._cursors)

    def take(self) -> pa.RecordBatch:
        """The next rows, run after run, so that a stable sort puts them in their final order."""
        self._load()
        frontier = (self._cursors[0].key, self._cursors[0].number) if self._cursors else None
        parts = []
        for number, blocks in enumerate(self._loaded):
            if not blocks:
                continue
            *whole, last = blocks
            cut = len(last)
            if frontier:
                bisect = bisect_right if number <= frontier[1] else bisect_left
                keys = partial(key_at, last.columns[: self._key_count])
                cut = bisect(range(cut), frontier[0], key=keys)
            parts += [*whole, last[:cut]]
            blocks[:] = [last[cut:]] * (cut < len(last))
            self._carried[number] *= bool(blocks)
        return pa.concat_batches(parts)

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
            self._carried[cursor.number] = cursor.header.weight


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

    def read(self, size: int) -> Any:
        return self._message.read_buffer(size)

    def __call__(self, data: bytes) -> pa.RecordBatch:
        self._message = pa.BufferReader(data)
        batch = self._reader.read_next_batch()
        self._message = None
        return batch
