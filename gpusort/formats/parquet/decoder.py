"""Decoding some columns of a Parquet file with pyarrow, in memory that is known beforehand."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate

import pyarrow as pa

from gpusort.errors import InputError
from gpusort.formats.pandas_metadata import RowLabels
from gpusort.formats.parquet import errors, int96, nesting
from gpusort.formats.parquet.batch_sizes import BatchSizes
from gpusort.formats.parquet.bounds import BUFFER_BYTES, Bounds
from gpusort.formats.parquet.input import ParquetInput
from gpusort.formats.parquet.leaves import Leaf
from gpusort.formats.parquet.projection import Projection

_SURVEY_BYTES = 2**20
_LABEL_BYTES = 8


class Decoder:
    """Any thread may call any method. Its `schema` is the projection's, and then any labels."""

    def __init__(
        self, file: ParquetInput, projection: Projection, labels: RowLabels | None = None
    ) -> None:
        self.file, self._projection, self.schema = file, projection, projection.schema
        self._columns, self._leaves = projection.columns, projection.leaves
        self._bounds = Bounds(file.source, file.footer.data)
        self._labels = labels
        if labels:
            self.schema = self.schema.append(labels.field)
        self._first_rows = list(accumulate(file.group_rows, initial=0))

    def stored_bytes(self, group: int) -> int:
        """Of a row group's wanted pages, once they are decompressed."""
        return self.file.unpacked_size(group, [own.column for own in self._leaves])

    def decoded_bytes(self, group: int) -> int:
        """The most that a row group takes as Arrow arrays with 64-bit offsets."""

        def measure(leaves: list[Leaf]) -> int:
            return self._bounds.decoded_bytes(self.file.groups[group], leaves)

        labels = _LABEL_BYTES * self.file.group_rows[group] if self._labels else 0
        with self._blaming([group], measure):
            return measure(self._leaves) + labels

    def read(self, groups: range, *, threads: bool) -> pa.Table:
        """Whole row groups."""
        together = [list(groups)]
        # Some versions of pyarrow cannot read a nested dictionary across row groups.
        if groups and self._projection.is_nested:
            together = [[group] for group in groups]
        rows = sum(self.file.group_rows[group] for group in groups)

        def decode(leaves: list[Leaf]) -> list[pa.ChunkedArray]:
            numbers = [leaf.column for leaf in leaves]
            with self.file.open(self._projection.coded_leaves) as reader:
                tables = [reader.read_row_groups(some, numbers, threads) for some in together]
            columns: list[pa.ChunkedArray] = pa.concat_tables(tables).columns
            for column in columns:
                if len(column) != rows:
                    raise pa.ArrowInvalid(f"it has {len(column)} rows instead of {rows}")
                _validate_codes(column)
            return columns

        with self._blaming(groups, decode):
            first = self._first_rows[groups.start]
            arrays = self._all(decode(self._leaves), range(first, first + rows))
            return pa.Table.from_arrays(arrays, schema=self.schema)

    def least_room(self, group: int) -> int:
        """The memory that `batches` needs for a row group, however small the batches are."""

        def measure(leaves: list[Leaf]) -> int:
            return self._bounds.least_room(self.file.groups[group], leaves)

        with self._blaming([group], measure):
            return measure(self._leaves)

    def batches(self, group: int, most_bytes: int, *, threads: bool) -> Iterator[pa.RecordBatch]:
        """A row group, read a page at a time. A batch is a single row, or at most `most_bytes`
        without its dictionaries. Pages are loaded whole, so check `least_room` first."""

        def skim(leaves: list[Leaf]) -> None:
            deque(self._plain_batches(group, leaves, most_bytes, threads=False), maxlen=0)

        first = self._first_rows[group]
        with self._blaming([group], skim):
            for batch in self._plain_batches(group, self._leaves, most_bytes, threads=threads):
                rows = range(first, first + len(batch))
                first = rows.stop
                yield pa.record_batch(self._all(batch.columns, rows), schema=self.schema)

    def survey_int96(self, group: int) -> dict[str, int96.Misfits]:
        """For the path of each such leaf among the wanted ones."""
        found: dict[str, int96.Misfits] = {}
        paths = self.file.schema.int96_paths
        for leaf in (own for own in self._leaves if own.column in paths):
            misfits = int96.Misfits.NONE
            with errors.reading(self.file.source, self._name_of(leaf)):
                for batch in self._plain_batches(group, [leaf], _SURVEY_BYTES, threads=False):
                    misfits |= int96.survey(*nesting.leaf_arrays(batch[0]))
            found[paths[leaf.column]] = misfits | found.get(paths[leaf.column], misfits)
        return found

    def _plain_batches(
        self, group: int, leaves: list[Leaf], most: int, *, threads: bool
    ) -> Iterator[pa.RecordBatch]:
        metadata, numbers = self.file.groups[group], [leaf.column for leaf in leaves]
        # pyarrow holds the batch before and two copies of this one, which must fit in twice `most`.
        with self.file.source.kept_open() as raw:
            sizes = BatchSizes(raw, metadata, leaves, 2 * most // 3)
        done = 0
        with self.file.open(self._projection.coded_leaves, BUFFER_BYTES) as reader:
            for batch in reader.iter_batches(sizes.rows_from(0), [group], numbers, threads):
                for column in batch.columns:
                    _validate_codes(column)
                done += batch.num_rows
                yield batch
                reader.set_batch_size(sizes.rows_from(done))
        if left := metadata.num_rows - done:
            raise pa.ArrowInvalid(f"a row group lacks {left} of its rows")

    def _all(self, decoded: Sequence[pa.Array | pa.ChunkedArray], rows: range) -> list[pa.Array]:
        """Every column of the schema, from the wanted ones as pyarrow has decoded them."""
        arrays = [pa.nulls(len(rows))] * len(self._projection.schema)
        for column, values in zip(self._columns, decoded, strict=True):
            arrays[column] = self.file.schema.converted(column, values)
        return [*arrays, self._labels.of_rows(rows)] if self._labels else arrays

    @contextmanager
    def _blaming(
        self, groups: Sequence[int], attempt: Callable[[list[Leaf]], object]
    ) -> Iterator[None]:
        """pyarrow does not say which column it failed on, so each then gets an `attempt` alone."""
        source = self.file.source
        try:
            with errors.reading(source):
                yield
        except InputError:
            for column in self._columns:
                name, numbers = self.schema[column].name, self.file.schema.leaves_of[column]
                for chunk in (self.file.groups[g].column(n) for g in groups for n in numbers):
                    errors.check_encodings(source, name, chunk)
                with errors.decoding(source, name, self.file.writer):
                    attempt([leaf for leaf in self._leaves if leaf.column in numbers])
            raise

    def _name_of(self, leaf: Leaf) -> str:
        return next(
            str(self.schema[i].name)
            for i in self._columns
            if leaf.column in self.file.schema.leaves_of[i]
        )


def _validate_codes(column: pa.Array | pa.ChunkedArray) -> None:
    if pa.types.is_dictionary(column.type):  # the gather trusts the codes
        column.validate(full=True)
