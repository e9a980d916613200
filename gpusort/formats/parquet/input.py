"""One Parquet file, and what its footer says of it."""

import base64
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import accumulate, pairwise

import pyarrow as pa
import pyarrow.parquet as pq

from gpusort.formats.input import Input
from gpusort.formats.parquet import annotations, errors, int96, nesting
from gpusort.formats.parquet.encoder import ARROW_SCHEMA
from gpusort.formats.parquet.errors import reading
from gpusort.formats.parquet.footer import FooterReader
from gpusort.formats.parquet.layout import Layout, layout_of
from gpusort.formats.parquet.schema import Physical
from gpusort.keys.columns import BYTES_TYPES

_SMALL_DICTIONARY_BYTES = 2**11  # each row group of the result gets all of theirs, joined


class ParquetInput:
    """Any thread may call any method. A column is one of Arrow's, and has one or more leaves."""

    def __init__(self, source: Input, footers: FooterReader | None = None) -> None:
        self.source, self.name = source, source.name
        with reading(source):
            self.footer, self.root, self.metadata = (footers or FooterReader()).read(source)
            self.groups = list(map(self.metadata.row_group, range(self.metadata.num_row_groups)))
            self.rows = sum(group.num_rows for group in self.groups)
            self.key_values: dict[bytes, bytes] = self.metadata.metadata or {}
            self.leaves = self.root.leaves()
            if any(group.num_columns != len(self.leaves) for group in self.groups):
                raise pa.ArrowInvalid("a row group lacks some of the columns")
            plain = self.schema_with(())
        # pyarrow shows only the metadata within a stored Arrow schema, if the file has one.
        metadata = self.key_values | (plain.metadata or {})
        metadata.pop(ARROW_SCHEMA, None)
        self.plain_schema = plain.with_metadata(metadata)
        counts = (len(nesting.leaf_types(kind)) for kind in self.plain_schema.types)
        self.leaves_of = [range(*own) for own in pairwise(accumulate(counts, initial=0))]
        self.int96_leaves = [
            number for number, leaf in enumerate(self.leaves) if leaf.physical == Physical.INT96
        ]
        self.settle_types({})

    def settle_types(self, misfits: Mapping[int, int96.Misfits]) -> None:
        """Sets the `schema`, in which intervals and INT96 are no longer the bytes that pyarrow
        gives. The type of an INT96 leaf depends on the job's values."""
        self.converted_types = {
            number: pa.month_day_nano_interval()
            for number, leaf in enumerate(self.leaves)
            if annotations.is_interval(leaf)
        }
        for number in self.int96_leaves:
            own = misfits.get(number, int96.Misfits.NONE)
            self.converted_types[number] = int96.type_for(own, self._zone_of(number))
        self.schema = self.with_converted_types(self.plain_schema)

    def with_converted_types(self, plain: pa.Schema) -> pa.Schema:
        if not self.converted_types:
            return plain
        numbers = iter(range(len(self.leaves)))

        def convert(kind: pa.DataType) -> pa.DataType:
            return self.converted_types.get(next(numbers), kind)

        fields = [field.with_type(nesting.retyped(field.type, convert)) for field in plain]
        return pa.schema(fields, plain.metadata)

    @cached_property
    def arrow_schema(self) -> pa.Schema | None:
        """That which the file's writer has stored in it, if it fits the columns."""
        if ARROW_SCHEMA not in self.key_values:
            return None
        stored = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(self.key_values[ARROW_SCHEMA])))
        return stored if stored.names == self.plain_schema.names else None

    def schema_with(self, coded: Sequence[int]) -> pa.Schema:
        """As pyarrow decodes the file, with these leaves as dictionaries."""
        return self._reader(pa.BufferReader(b""), coded).schema_arrow

    def open(self, coded: Sequence[int], buffer_size: int = 0) -> pq.ParquetReader:
        with self.source.pinned() as path:
            return self._reader(path, coded, buffer_size)

    def check_chunks(self, wanted: Collection[str]) -> None:
        """Call this before looking at a chunk of these columns.

        Asked for a chunk's damaged metadata, or an unknown codec, pyarrow aborts the whole process.
        As it prepares a read it only raises. So it gets to prepare some, of a file that is closed.
        """
        with self.source.pinned() as path, pa.OSFile(str(path)) as file:
            reader = self._reader(file, (), buffer_size=1)

        def prepare(leaves: Sequence[int]) -> None:
            for group in range(len(self.groups)):
                with suppress(pa.ArrowInvalid):  # for the closed file; other faults are OSErrors
                    reader.read_row_group(group, leaves, use_threads=False)

        columns = zip(self.schema.names, self.leaves_of, strict=True)
        checked = [(name, leaves) for name, leaves in columns if name in wanted]
        with reading(self.source):
            try:
                prepare([leaf for _, leaves in checked for leaf in leaves])
            except OSError:
                for name, leaves in checked:
                    with reading(self.source, name), errors.knowing_codecs(self.source, name):
                        prepare(leaves)
                raise

    def few_valued_columns(self, among: Collection[str]) -> set[str]:
        """Strings that are stored as codes into small dictionaries, and are quickest kept so."""

        def is_coded(chunk: pq.ColumnChunkMetaData) -> bool:
            if not chunk.has_dictionary_page:
                return False
            size = chunk.data_page_offset - chunk.dictionary_page_offset
            # A plain value alone has a length of 4 bytes.
            has_only_codes = chunk.total_uncompressed_size < 2 * chunk.num_values
            return bool(size < _SMALL_DICTIONARY_BYTES and has_only_codes)

        names = self.schema.names
        return {
            name
            for name, kind, leaves in zip(names, self.schema.types, self.leaves_of, strict=True)
            if name in among
            and kind in BYTES_TYPES
            and names.count(name) == 1
            and all(is_coded(group.column(leaves[0])) for group in self.groups)
        }

    def path_of(self, leaf: int) -> str:
        return str(self.metadata.schema.column(leaf).path)

    def layouts(self, column: int) -> list[Layout | None]:
        """Of its leaves, in the first row group. A file of no rows does not show them."""
        group = next((group for group in self.groups if group.num_rows), None)
        if group is None:
            return [None] * len(self.leaves_of[column])
        with reading(self.source, self.schema[column].name), self.source.open() as file:
            return [layout_of(file.fileno(), group.column(i)) for i in self.leaves_of[column]]

    def _reader(self, data: object, coded: Sequence[int], buffer_size: int = 0) -> pq.ParquetReader:
        reader = pq.ParquetReader()
        reader.open(
            data,
            metadata=self.metadata,
            read_dictionary=coded,
            pre_buffer=False,
            page_checksum_verification=True,
            buffer_size=buffer_size,
            arrow_extensions_enabled=True,
        )
        return reader

    def _zone_of(self, leaf: int) -> str | None:
        kinds = [own for kind in (self.arrow_schema or ()) for own in nesting.leaf_types(kind.type)]
        return getattr(kinds[leaf], "tz", None) if len(kinds) == len(self.leaves) else None
