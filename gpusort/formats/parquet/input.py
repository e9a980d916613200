"""Reading one Parquet file."""

from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from gpusort.formats.input import Input
from gpusort.formats.parquet.batch_sizes import BatchSizes
from gpusort.formats.parquet.bounds import BUFFER_BYTES, Bounds
from gpusort.formats.parquet.leaves import Leaf, find_leaves
from gpusort.formats.table_errors import reading
from gpusort.keys.columns import BYTES_TYPES

_INT96_BATCH_BYTES = 2**20
_NANOSECOND_SPAN_MS = 2**63 // 10**6
_SMALL_DICTIONARY_BYTES = 2**11  # each row group of the result gets all of theirs, joined


class ParquetInput:
    """Any thread may call any method. The `coded` columns come as dictionaries."""

    def __init__(self, source: Input) -> None:
        self.source, self.name = source, source.name
        with reading(source, "a Parquet"), source.pinned() as path:
            self.metadata = metadata = pq.read_metadata(path)
            self.groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
            self._columns = [metadata.schema.column(i) for i in range(metadata.num_columns)]
            self._bounds = Bounds(source, metadata.serialized_size)
            self._known_leaves: dict[tuple[str, ...], list[Leaf]] = {}
            self._unit = self._int96_unit()
            self.schema = self.schema_with(())

    def schema_with(self, coded: Sequence[str]) -> pa.Schema:
        with self._open(self._unit, coded) as file:
            return file.schema_arrow

    def few_valued_columns(self) -> set[str]:
        """Strings that are stored as codes into small dictionaries, and are quickest kept so."""

        def is_coded(chunk: pq.ColumnChunkMetaData) -> bool:
            if not chunk.has_dictionary_page:
                return False
            size = chunk.data_page_offset - chunk.dictionary_page_offset
            # A plain value alone has a length of 4 bytes.
            has_only_codes = chunk.total_uncompressed_size < 2 * chunk.num_values
            return bool(size < _SMALL_DICTIONARY_BYTES and has_only_codes)

        names, paths = self.schema.names, [column.path for column in self._columns]
        return {
            field.name
            for field in self.schema
            if field.type in BYTES_TYPES
            and names.count(field.name) == paths.count(field.name) == 1
            and all(is_coded(group.column(paths.index(field.name))) for group in self.groups)
        }

    def decoded_bytes(self, group: int, coded: Sequence[str]) -> int:
        """The most that a row group takes as Arrow arrays with 64-bit offsets."""
        with reading(self.source, "a Parquet"):
            return self._bounds.decoded_bytes(self.groups[group], self._leaves(coded))

    def read(self, groups: range, coded: Sequence[str], *, threads: bool) -> pa.Table:
        """Whole row groups."""
        together = [list(groups)]
        # Some versions of pyarrow cannot read a nested dictionary across row groups.
        if groups and any(getattr(t, "storage_type", t).num_fields for t in self.schema.types):
            together = [[group] for group in groups]
        rows = sum(self.groups[group].num_rows for group in groups)
        with reading(self.source, "a Parquet"), self._open(self._unit, coded) as file:
            table = pa.concat_tables(
                file.reader.read_row_groups(some, use_threads=threads) for some in together
            )
            for column in table.columns:
                if len(column) != rows:
                    raise pa.ArrowInvalid(f"a column has {len(column)} rows instead of {rows}")
                _validate_codes(column)
            return table

    def least_room(self, group: int, coded: Sequence[str]) -> int:
        """The memory that `batches` needs for a row group, however small the batches are."""
        with reading(self.source, "a Parquet"):
            return self._bounds.least_room(self.groups[group], self._leaves(coded))

    def batches(
        self, group: int, coded: Sequence[str], most_bytes: int, *, threads: bool
    ) -> Iterator[pa.RecordBatch]:
        """A row group, read a page at a time. A batch is a single row, or at most `most_bytes`
        without its dictionaries. Pages are loaded whole, so check `least_room` first."""
        with (
            reading(self.source, "a Parquet"),
            self._open(self._unit, coded, BUFFER_BYTES) as file,
        ):
            yield from self._batches(file, group, self._leaves(coded), most_bytes, threads=threads)

    def _batches(
        self, file: pq.ParquetFile, group: int, leaves: list[Leaf], most: int, *, threads: bool
    ) -> Iterator[pa.RecordBatch]:
        # pyarrow holds the batch before and two copies of this one, which must fit in twice `most`.
        with self.source.open() as raw:
            sizes = BatchSizes(raw.fileno(), self.groups[group], leaves, 2 * most // 3)
        done, columns = 0, [leaf.column for leaf in leaves]
        for batch in file.reader.iter_batches(sizes.rows_from(0), [group], columns, threads):
            for column in batch.columns:
                _validate_codes(column)
            done += batch.num_rows
            yield batch
            file.reader.set_batch_size(sizes.rows_from(done))
        if left := self.groups[group].num_rows - done:
            raise pa.ArrowInvalid(f"a row group lacks {left} of its rows")

    def _leaves(self, coded: Sequence[str]) -> list[Leaf]:
        key = tuple(coded)
        if key not in self._known_leaves:
            self._known_leaves[key] = find_leaves(self.schema_with(coded), self.metadata.schema)
        return self._known_leaves[key]

    def _open(self, unit: str, coded: Sequence[str] = (), buffer_size: int = 0) -> pq.ParquetFile:
        with self.source.pinned() as path:
            return pq.ParquetFile(
                path,
                metadata=self.metadata,
                read_dictionary=coded,
                coerce_int96_timestamp_unit=unit,
                pre_buffer=False,
                page_checksum_verification=True,
                buffer_size=buffer_size,
            )

    def _int96_unit(self) -> str:
        """Nanoseconds, unless a legacy timestamp such as 9999-12-31 would silently wrap round."""
        legacy = [i for i, column in enumerate(self._columns) if column.physical_type == "INT96"]
        if not legacy:
            return "ns"
        with self._open("ms", (), BUFFER_BYTES) as file:
            leaves = find_leaves(file.schema_arrow, self.metadata.schema)
            leaves = [leaves[index] for index in legacy]
            columns = (
                column
                for group in range(len(self.groups))
                for batch in self._batches(file, group, leaves, _INT96_BATCH_BYTES, threads=False)
                for column in batch.columns
            )
            for times in (leaf for column in columns for leaf in _flattened(column)):
                if pa.types.is_timestamp(times.type):
                    farthest = pc.max(pc.abs(times.cast(pa.int64()))).as_py() or 0
                    if farthest >= _NANOSECOND_SPAN_MS:
                        return "us"
        return "ns"


def _validate_codes(column: pa.Array | pa.ChunkedArray) -> None:
    if pa.types.is_dictionary(column.type):  # the gather trusts the codes
        column.validate(full=True)


def _flattened(array: pa.Array) -> Iterator[pa.Array]:
    if pa.types.is_nested(array.type):
        for child in array.flatten() if pa.types.is_struct(array.type) else [array.values]:
            yield from _flattened(child)
    else:
        yield array
