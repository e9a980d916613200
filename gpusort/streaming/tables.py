"""Parquet and Arrow, a batch at a time."""

import mmap
from collections.abc import Iterator, Sequence
from functools import partial

import pyarrow as pa

from gpusort.by import find_columns
from gpusort.errors import CapacityError
from gpusort.formats.arrow import ArrowWriter
from gpusort.formats.arrow_messages import batch_sizes, codec_of, is_file, open_reader
from gpusort.formats.columns import as_type, wide_field
from gpusort.formats.dataset import Input
from gpusort.formats.parquet.input import ParquetInput, open_inputs
from gpusort.formats.parquet.writer import ParquetWriter
from gpusort.formats.table import common_schema, has_nan, reading
from gpusort.keys.columns import column_fields
from gpusort.keys.fields import Key
from gpusort.limits import readable
from gpusort.parallel import Task
from gpusort.spec import SortSpec
from gpusort.streaming.budget import Budget, own_bytes
from gpusort.streaming.stream import Batch

_COPIES = 4  # of a batch: as it is read, in wide types, and its keys twice
_KEY_BYTES = 32  # for each row and key, besides
_LEAST_GROUPS_AT_ONCE = 4  # fewer are slower than one group's columns side by side


class _TableStream:
    spilled_bytes = 0

    def __init__(self, name: str, schema: pa.Schema, stored: pa.Schema, spec: SortSpec) -> None:
        self._schema, self._wide = schema, pa.schema(map(wide_field, stored))
        self._sort_keys = find_columns(spec.by, schema.names, spec.descending, name)
        self._keys_with_nan: set[int] = set()

    def _cost(self, rows: int, size: float) -> int:
        return int(_COPIES * size) + _KEY_BYTES * len(self._sort_keys) * rows + 1

    def _nothing(self) -> Task[Batch]:
        """So that a key that cannot be one is refused at once, and a table of no rows is read."""
        columns = [pa.nulls(0, kind) for kind in self._wide.types]
        return Task(0, partial(self._keyed, pa.record_batch(columns, schema=self._wide), 0))

    def _keyed(self, batch: pa.RecordBatch, fraction: float) -> Batch:
        rows = pa.record_batch(list(map(as_type, batch.columns, self._wide.types)), self._wide)
        self._keys_with_nan.update(index for index, _ in self._sort_keys if has_nan(rows[index]))
        keys = [
            Key(key.column, str(self._schema[index].type), column_fields(rows[index], key))
            for index, key in self._sort_keys
        ]
        return Batch(rows, keys, fraction)


class ParquetStream(_TableStream):
    """A footer does not tell what its values take in memory, so batches grow by what is seen."""

    def __init__(self, inputs: Sequence[Input], spec: SortSpec, budget: Budget) -> None:
        self._files, self._coded = open_inputs(inputs)
        first = self._files[0]
        super().__init__(inputs[0].name, first.schema, first.schema_with(self._coded), spec)
        self._budget, self._row_bytes, self._most_rows = budget, 0.0, 1
        self._rows = sum(file.metadata.num_rows for file in self._files)
        groups = (group for file in self._files for group in file.groups)
        self.least_bytes = sum(group.total_byte_size for group in groups) // 2

    def tasks(self) -> Iterator[Task[Batch]]:
        yield self._nothing()
        done, budget = 0, self._budget
        for_group = max(budget.task, budget.under_way // _LEAST_GROUPS_AT_ONCE)
        for file in self._files:
            for index, group in enumerate(file.groups):
                if not (rows := group.num_rows):
                    continue
                stored = group.total_byte_size / rows
                if rows <= self._batch_rows(stored, for_group):  # so other threads can decode it
                    done += rows
                    cost = self._cost(rows, rows * max(stored, self._row_bytes))
                    yield Task(cost, partial(self._whole_group, file, index, done / self._rows))
                    continue
                sizes, threads = partial(self._batch_rows, stored, budget.task), budget.lanes > 1
                for batch in file.batches(index, self._coded, sizes, threads=threads):
                    done += len(batch)
                    cost = self._cost(len(batch), self._noted(batch))
                    yield Task(cost, partial(self._keyed, batch, done / self._rows))

    def writer(self) -> ParquetWriter:
        return ParquetWriter(self._files, self._sort_keys, self._keys_with_nan)

    def _batch_rows(self, stored: float, room: int) -> int:
        row_cost = self._cost(1, max(stored, self._row_bytes))
        return max(1, min(self._most_rows, room // row_cost))

    def _noted(self, batch: pa.RecordBatch) -> int:
        size = own_bytes(batch)
        self._row_bytes, self._most_rows = size / len(batch), max(self._most_rows, 8 * len(batch))
        return size

    def _whole_group(self, file: ParquetInput, index: int, fraction: float) -> Batch:
        parts = list(file.batches(index, self._coded, lambda: file.groups[index].num_rows))
        batch = (
            self._keyed(parts[0], fraction) if len(parts) == 1 else self._joined(parts, fraction)
        )
        self._noted(batch.rows)
        return batch

    def _joined(self, parts: Sequence[pa.RecordBatch], fraction: float) -> Batch:
        return self._keyed(pa.concat_batches([self._keyed(own, 0).rows for own in parts]), fraction)


class MappedFile:
    def __init__(self, source: Input) -> None:
        self.source = source
        with source.path.open("rb") as file:
            is_empty = not file.read(1)  # which cannot be mapped
            self._pages = None if is_empty else mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
        self.data = pa.py_buffer(self._pages or b"")

    def forget(self) -> None:
        """The pages that were read count as resident memory until then."""
        if self._pages:
            self._pages.madvise(mmap.MADV_DONTNEED)

    def sizes(self) -> list[tuple[int, int]]:
        with reading(self.source, "an Arrow"):
            sizes = []
            for own in batch_sizes(self.data):
                sizes.append(own)
                self.forget()
            return sizes


class ArrowStream(_TableStream):
    """A record batch may be the whole file, so the file is mapped, and copied from in slices."""

    def __init__(self, inputs: Sequence[Input], spec: SortSpec, budget: Budget) -> None:
        self._inputs, self._budget, self._rows, self.least_bytes = inputs, budget, 0, 0
        writers = []
        for source in inputs:
            file = MappedFile(source)
            with reading(source, "an Arrow"):
                writers.append(ArrowWriter.like(file.data))
                is_packed = codec_of(file.data) is not None
            for rows, size in file.sizes():
                self._rows, self.least_bytes = self._rows + rows, self.least_bytes + size // 2
                if is_packed and size > budget.longest_record:
                    raise CapacityError(
                        f"{source.name!r} has a compressed record batch of {readable(size)}, which "
                        "can only be unpacked whole. Write smaller batches, or raise the memory "
                        f"limit to {readable(2 * size)}."
                    )
        self._writer, schema = writers[0], common_schema(inputs, [own.schema for own in writers])
        super().__init__(inputs[0].name, schema, schema, spec)

    def tasks(self) -> Iterator[Task[Batch]]:
        yield self._nothing()
        done = 0
        for file in map(MappedFile, self._inputs):
            for part, cost in self._slices(file):
                done += len(part)
                yield Task(cost, partial(self._copied, file, part, done / max(1, self._rows)))

    def writer(self) -> ArrowWriter:
        return self._writer

    def _slices(self, file: MappedFile) -> Iterator[tuple[pa.RecordBatch, int]]:
        with reading(file.source, "an Arrow"):
            batches = reader = open_reader(file.data)
            if is_file(file.data):
                batches = map(reader.get_batch, range(reader.num_record_batches))
            for batch in batches:
                batch.validate()
                yield from self._halved(batch)

    def _halved(self, batch: pa.RecordBatch) -> Iterator[tuple[pa.RecordBatch, int]]:
        cost = self._cost(len(batch), own_bytes(batch))
        if cost > self._budget.task and (half := len(batch) // 2):
            yield from self._halved(batch[:half])
            yield from self._halved(batch[half:])
        elif len(batch):
            yield batch, cost

    def _copied(self, file: MappedFile, part: pa.RecordBatch, fraction: float) -> Batch:
        with reading(file.source, "an Arrow"):
            # Joining checks the bounds. To validate the slice would read its children whole.
            copy = pa.concat_batches([part])
            copy.validate(full=True)
        batch = self._keyed(copy, fraction)
        file.forget()
        return batch
