"""Reading one Parquet file."""

import threading
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from gpusort.formats import table
from gpusort.formats.dataset import Input
from gpusort.formats.table import Part, common_schema, reading
from gpusort.keys.columns import BYTES_TYPES

_BUFFER_BYTES = 2**16  # for each column that is read by pages
_NANOSECOND_SPAN_MS = 2**63 // 10**6
_SMALL_DICTIONARY_BYTES = 2**11  # each row group of the result gets all of theirs, joined


class ParquetInput:
    def __init__(self, source: Input) -> None:
        self._source = source
        with reading(source, "a Parquet"):
            self.metadata = metadata = pq.read_metadata(source.path)
            self.groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
            self._leaves = [metadata.schema.column(index) for index in range(metadata.num_columns)]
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

        names, paths = self.schema.names, [leaf.path for leaf in self._leaves]
        return {
            field.name
            for field in self.schema
            if field.type in BYTES_TYPES
            and names.count(field.name) == paths.count(field.name) == 1
            and all(is_coded(group.column(paths.index(field.name))) for group in self.groups)
        }

    def parts(self, coded: Sequence[str], own: threading.local) -> Iterator[Part]:
        """Row groups, joined where they are small. The `coded` columns come as dictionaries.

        In `own`, each thread keeps its latest input open.
        """
        leaves = list(accumulate(map(count_leaves, self.schema.types), initial=0))
        is_nested = [getattr(own, "storage_type", own).num_fields for own in self.schema.types]

        def read(groups: range, rows: int, index: int) -> pa.ChunkedArray:
            with reading(self._source, "a Parquet"):
                if getattr(own, "input", None) is not self:
                    own.input, own.file = self, self._open(self._unit, coded)
                wanted = range(leaves[index], leaves[index + 1])
                load = partial(own.file.reader.read_row_groups, use_threads=False)
                # Some versions of pyarrow cannot read a nested dictionary across row groups.
                together = [[group] for group in groups] if is_nested[index] else [groups]
                column = pa.concat_tables(load(some, wanted) for some in together)[0]
                if len(column) != rows:
                    raise pa.ArrowInvalid(f"a column has {len(column)} rows instead of {rows}")
                if pa.types.is_dictionary(column.type):  # the gather trusts the codes
                    column.validate(full=True)
                return column

        first = rows = 0
        for stop, group in enumerate(self.groups, 1):
            rows += group.num_rows
            if rows >= table.BATCH_ROWS // 2 or stop == len(self.groups):
                yield Part(rows, partial(read, range(first, stop), rows))
                first, rows = stop, 0

    def batches(
        self, group: int, coded: Sequence[str], rows: Callable[[], int], *, threads: bool = False
    ) -> Iterator[pa.RecordBatch]:
        """A row group, read a page at a time. It asks anew for the `rows` of each batch."""
        left = self.groups[group].num_rows
        with (
            reading(self._source, "a Parquet"),
            self._open(self._unit, coded, _BUFFER_BYTES) as file,
        ):
            for batch in file.reader.iter_batches(rows(), [group], use_threads=threads):
                for column in batch.columns:
                    if pa.types.is_dictionary(column.type):  # the gather trusts the codes
                        column.validate(full=True)
                left -= batch.num_rows
                yield batch
                file.reader.set_batch_size(rows())
            if left:
                raise pa.ArrowInvalid(f"a row group lacks {left} of its rows")

    def _open(self, unit: str, coded: Sequence[str] = (), buffer_size: int = 0) -> pq.ParquetFile:
        return pq.ParquetFile(
            self._source.path,
            metadata=self.metadata,
            read_dictionary=coded,
            coerce_int96_timestamp_unit=unit,
            pre_buffer=False,
            buffer_size=buffer_size,
        )

    def _int96_unit(self) -> str:
        """Nanoseconds, unless a legacy timestamp such as 9999-12-31 would silently wrap round."""
        legacy = [i for i, leaf in enumerate(self._leaves) if leaf.physical_type == "INT96"]
        if not legacy:
            return "ns"
        with self._open("ms", (), _BUFFER_BYTES) as file:
            batches = file.reader.iter_batches(2**16, range(len(self.groups)), legacy)
            columns = (column for batch in batches for column in batch.columns)
            for times in (leaf for column in columns for leaf in _flattened(column)):
                if pa.types.is_timestamp(times.type):
                    farthest = pc.max(pc.abs(times.cast(pa.int64()))).as_py() or 0
                    if farthest >= _NANOSECOND_SPAN_MS:
                        return "us"
        return "ns"


def open_inputs(inputs: Sequence[Input]) -> tuple[list[ParquetInput], list[str]]:
    """The files, which share a schema, and the columns that are quickest read as dictionaries."""
    files = [ParquetInput(source) for source in inputs]
    common_schema(inputs, [file.schema for file in files])
    return files, sorted(set.intersection(*(file.few_valued_columns() for file in files)))


def count_leaves(kind: pa.DataType) -> int:
    """How many of Parquet's columns hold one of Arrow's."""
    kind = getattr(kind, "storage_type", kind)
    return sum(count_leaves(kind.field(index).type) for index in range(kind.num_fields)) or 1


def _flattened(array: pa.Array) -> Iterator[pa.Array]:
    if pa.types.is_nested(array.type):
        for child in array.flatten() if pa.types.is_struct(array.type) else [array.values]:
            yield from _flattened(child)
    else:
        yield array
