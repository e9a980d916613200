"""The sort of a stream: runs, and then partitions. Both are ordered by the workspace's devices."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusort.engine.verify import failure
from gpusort.formats.table import joining
from gpusort.keys import Array
from gpusort.keys.columns import joined_chunks
from gpusort.keys.table import RowKey, key_at, key_columns
from gpusort.parallel import Task, within
from gpusort.report import KeyInfo, Progress
from gpusort.spill import SpillFile, ensure_disk
from gpusort.streaming.budget import Budget, give_back_memory, weight
from gpusort.streaming.cutting import batch_spans, is_strings
from gpusort.streaming.rows import INDEX_WRITER
from gpusort.streaming.runs import Block, Partitions, Run, as_blocks, write_run
from gpusort.streaming.stream import Batch, Stream, Writer
from gpusort.workspace import HostWorkspace

T = TypeVar("T")

_LIGHTEST_BLOCK = 2**13
_ENCODING = 4  # copies of some rows, while they are gathered and encoded


class _Sorted(NamedTuple):
    rows: pa.RecordBatch  # the key columns, and then the others
    order: Array


class StreamSort(ExitStack):
    def __init__(
        self, stream: Stream, workspace: HostWorkspace, budget: Budget, progress: Progress
    ) -> None:
        super().__init__()
        self._stream, self._workspace, self._spec = stream, workspace, workspace.spec
        self._budget, self._progress = budget, progress
        self.rows = self.result_rows = self.spilled_bytes = 0
        self._key_count = self._weight = 0
        self._run_weight = budget.sorting
        self.spill_seconds = self._fraction = 0.0
        self.keys: list[KeyInfo] = []
        self._held: list[pa.RecordBatch] = []
        self._model: pa.RecordBatch | None = None  # no rows, but all dictionaries so far
        self._runs: list[Run] = []
        self._file: SpillFile | None = None
        self.callback(give_back_memory)

    def read(self) -> None:
        spec, budget = self._spec, self._budget
        if spec.output == "sorted" and spec.keeps_all:
            size = self._stream.least_bytes
            ensure_disk(budget.spill_dir, size * (size > budget.total))
        for rows, fraction in within(budget.under_way, self._tasks(), budget.lanes):
            self._fraction = fraction
            self._progress("read", fraction / 2)
            if spec.output == "indices":
                numbers = np.arange(self.rows, self.rows + len(rows))
                rows = rows.append_column("row", pa.array(numbers))
            is_long = 2 * (own := weight(rows)) > budget.sorting
            self._make_room(budget.sorting if is_long else own)
            self._held.append(rows)
            self.rows, self._weight = self.rows + len(rows), self._weight + own
            del rows
            if is_long:  # its reader may hold copies of it from now on
                self._make_room(budget.sorting)
                self._run_weight = budget.sorting // 2
        if self._runs and self._weight:
            self._set_aside(may_keep=False)

    def writer(self) -> Writer:
        return INDEX_WRITER if self._spec.output == "indices" else self._stream.writer()

    def result(
        self, encode: Callable[[pa.RecordBatch], T], part_rows: int
    ) -> Iterator[tuple[T, int]]:
        """What `encode` makes of each batch, and its rows. None spans two parts."""
        done, limit = 0, self._spec.limit

        def encode_rows(rows: pa.RecordBatch) -> tuple[T, int]:
            return encode(rows), len(rows)

        for rows, order in self._in_order():
            order = order[: None if limit is None else limit - done]
            own = _Sorted(rows.select(range(self._key_count, rows.num_columns)), order)
            del rows
            yield from self._gathered(
                own, encode_rows, range(-done % part_rows, order.size, part_rows)
            )
            self.result_rows = done = done + order.size
            del own, order
            if done == limit:
                return

    def _tasks(self) -> Iterator[Task[tuple[pa.RecordBatch, float]]]:
        for task in self._stream.tasks():
            if task.cost > self._budget.under_way:  # a very long record
                self._make_room(task.cost - self._budget.under_way)
            yield Task(task.cost, partial(self._with_keys, task.work))

    def _with_keys(self, read: Callable[[], Batch]) -> tuple[pa.RecordBatch, float]:
        rows, keys, fraction = read()
        columns = key_columns(keys, len(rows))
        self._key_count = len(columns)
        self.keys = [KeyInfo(column=key.column, type=key.type) for key in keys]
        fields = [pa.field("key", column.type) for column in columns]
        if self._spec.output == "sorted":
            columns, fields = [*columns, *rows.columns], [*fields, *rows.schema]
        return pa.record_batch(columns, schema=pa.schema(fields)), fraction

    def _make_room(self, needed: int) -> None:
        if self._weight and self._weight + needed > self._run_weight:
            self._set_aside(may_keep=not self._spec.keeps_all)

    def _set_aside(self, *, may_keep: bool) -> None:
        """As a run or, if `unique` and `limit` leave little of them, to compete with later rows."""
        own = self._sorted(self._joined())
        if may_keep and 2 * own.order.size <= len(own.rows):
            own = _Sorted(_taken(own.rows, own.order), np.arange(own.order.size))
            if 2 * (kept := weight(own.rows)) < self._run_weight:
                self._held, self._weight = [own.rows], kept
                del own
                give_back_memory()
                return
        began = time.perf_counter()
        self._file = self._file or self.enter_context(SpillFile(self._budget.spill_dir))
        expected_runs = (len(self._runs) + 1) / max(self._fraction, 1e-9)
        self._runs.append(write_run(self._file, self._blocks(own, expected_runs)))
        self.spilled_bytes = self._file.size
        self.spill_seconds += time.perf_counter() - began
        del own
        give_back_memory()

    def _joined(self) -> pa.RecordBatch:
        """After the model, whose dictionaries thus only grow, so that earlier codes stay right."""
        batches = [own for own in (self._model, *self._held) if own is not None]
        self._held, self._weight = [], 0

        def join(index: int) -> pa.Array:
            with joining(batches[0].field(index)):
                chunks = [own[index] for own in batches if len(own)]
                if self._model is not None and not is_strings(batches[0][index]):
                    chunks.insert(0, self._model[index])
                return joined_chunks(chunks or [batches[0][index]])

        tasks = (Task(0, partial(join, index)) for index in range(batches[0].num_columns))
        rows = pa.record_batch(list(within(0, tasks, self._budget.lanes)), batches[0].schema)
        self._model = _taken(rows, np.arange(0)) if len(rows) else self._model
        batches.clear()
        give_back_memory()
        return rows

    def _sorted(self, rows: pa.RecordBatch, *, is_final: bool = False) -> _Sorted:
        keys = rows.columns[: self._key_count]
        return _Sorted(rows, self._workspace.order_by_columns(keys, produces=is_final))

    def _blocks(self, own: _Sorted, expected_runs: float) -> Iterator[Block]:
        most = max(_LIGHTEST_BLOCK, int(self._budget.carried / (1.25 * expected_runs)))
        for blocks in self._gathered(
            own, lambda rows: list(as_blocks(rows, self._key_count, most))
        ):
            yield from blocks

    def _gathered(
        self, own: _Sorted, work: Callable[[pa.RecordBatch], T], cuts: Sequence[int] = ()
    ) -> Iterator[T]:
        rows, order = own
        budget = self._budget

        def gather(span: slice) -> T:
            if span.stop - span.start == 1:  # it may be too long to copy
                return work(rows.slice(order[span.start], 1))
            return work(_taken(rows, order[span]))

        spans = batch_spans(rows, order, budget.task // _ENCODING, cuts)
        tasks = (Task(_ENCODING * size, partial(gather, span)) for span, size in spans)
        return within(budget.under_way, tasks, budget.lanes)

    def _in_order(self) -> Iterator[_Sorted]:
        if not self._runs:
            yield self._sorted(self._joined(), is_final=True)
            return
        while len(groups := self._groups()) > 1:
            self._merge_groups(groups)
        yield from self._merged(self._runs, is_final=True)

    def _groups(self) -> list[list[Run]]:
        """Runs that can be merged at once. At ten times the limit, that is all of them."""
        groups: list[list[Run]] = [[]]
        room = most = self._budget.carried * 3 // 2
        for run in self._runs:
            if run.carries > room and len(groups[-1]) > 1:
                groups.append([])
                room = most
            groups[-1].append(run)
            room -= run.carries
        return groups

    def _merge_groups(self, groups: list[list[Run]]) -> None:
        file, runs = self.enter_context(SpillFile(self._budget.spill_dir)), []
        for group in groups:
            merged = map(partial(self._blocks, expected_runs=len(groups)), self._merged(group))
            runs.append(write_run(file, chain.from_iterable(merged)))
        assert self._file
        self._file.close()
        self._file, self._runs, self.spilled_bytes = file, runs, self.spilled_bytes + file.size

    def _merged(self, runs: Sequence[Run], *, is_final: bool = False) -> Iterator[_Sorted]:
        assert self._file
        partitions = Partitions(self._file, runs, self._model, self._key_count, self._budget)
        border, taken = _Border(self._key_count, self._spec.unique), 0
        stored = sum(run.rows for run in runs)
        while partitions:
            self._progress("merge", 0.5 + 0.49 * is_final * taken / stored)
            give_back_memory()
            rows = partitions.take()
            give_back_memory()
            taken += len(rows)
            yield border.crossed(self._sorted(rows, is_final=is_final))
            del rows
        if taken != stored:
            raise failure("its partitions do not hold the rows of its runs")


class _Border:
    """The last key of the partitions so far."""

    def __init__(self, key_count: int, unique: bool) -> None:
        self._key_count, self._unique = key_count, unique
        self._last: RowKey | None = None

    def crossed(self, own: _Sorted) -> _Sorted:
        keys, order = own.rows.columns[: self._key_count], own.order
        if self._last is not None:
            if (first := key_at(keys, order[0])) < self._last:
                raise failure("its partitions are out of order")
            order = order[self._unique and first == self._last :]
            del first
        self._last = key_at(keys, own.order[-1])
        return own._replace(order=order)


def _taken(rows: pa.RecordBatch, order: Array) -> Any:
    return pc.take(rows, order, boundscheck=False)
