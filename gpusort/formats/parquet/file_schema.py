"""A file's columns, as Parquet and as Arrow see them. Files that are alike share one of these."""

import base64
from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise

import pyarrow as pa
import pyarrow.parquet as pq

from gpusort.formats.json_metadata import Metadata
from gpusort.formats.parquet import annotations, int96, nesting
from gpusort.formats.parquet.encoder import ARROW_SCHEMA
from gpusort.formats.parquet.physical import logical_values
from gpusort.formats.parquet.schema import Node, Physical


class FileSchema:
    """A column is one of Arrow's, and has one or more leaves."""

    def __init__(self, root: Node, metadata: pq.FileMetaData) -> None:
        """The `metadata` is that of any of the files, as pyarrow is shown it."""
        self.root, self.leaves, self.shown = root, root.leaves(), metadata.schema
        self._metadata = metadata
        for node in (node for path in root.paths() for node in path[1:]):
            node.name.decode()  # pyarrow would raise only later, where no file can be blamed
        self.key_values: Metadata = metadata.metadata or {}
        self._plain = self._decoded_as(())
        self.stored_arrow = self._stored_arrow()
        counts = (len(nesting.leaf_types(kind)) for kind in self._plain.types)
        self.leaves_of = [range(*own) for own in pairwise(accumulate(counts, initial=0))]
        if sum(map(len, self.leaves_of)) != len(self.leaves):
            raise pa.ArrowNotImplementedError("it has a group of no columns")
        self.int96_paths = {
            number: str(self.shown.column(number).path)
            for number, leaf in enumerate(self.leaves)
            if leaf.physical == Physical.INT96
        }
        self.settle_types({})

    def settle_types(self, misfits: Mapping[str, int96.Misfits]) -> None:
        """Sets `arrow`, the schema in which intervals and INT96 are no longer plain bytes. The type
        of an INT96 leaf depends on what the job's values at its path fit."""
        self.converted_types = {
            number: pa.month_day_nano_interval()
            for number, leaf in enumerate(self.leaves)
            if annotations.is_interval(leaf)
        }
        for number, path in self.int96_paths.items():
            own = misfits.get(path, int96.Misfits.NONE)
            self.converted_types[number] = int96.type_for(own, self._zone_of(number))
        self.arrow = self._with_converted_types(self._plain)

    def with_codes(self, coded: Sequence[int]) -> pa.Schema:
        """Like `arrow`, with these leaves as dictionaries."""
        return self._with_converted_types(self._decoded_as(coded)) if coded else self.arrow

    def converted(self, column: int, values: pa.Array | pa.ChunkedArray) -> pa.Array:
        """A column's values, as pyarrow has decoded them, in the type that `arrow` has."""
        if self.converted_types.keys().isdisjoint(self.leaves_of[column]):
            return values
        if isinstance(values, pa.ChunkedArray):
            chunks = [self.converted(column, chunk) for chunk in values.chunks]
            return pa.chunked_array(chunks, self.arrow[column].type)
        kinds = map(self.converted_types.get, self.leaves_of[column])
        return nesting.converted(values, lambda leaf: logical_values(leaf, next(kinds)))

    def _stored_arrow(self) -> pa.Schema | None:
        """The schema that the file's writer has stored in it, if it fits the columns."""
        if ARROW_SCHEMA not in self.key_values:
            return None
        stored = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(self.key_values[ARROW_SCHEMA])))
        return stored if stored.names == self._plain.names else None

    def _decoded_as(self, coded: Sequence[int]) -> pa.Schema:
        schema = open_reader(pa.BufferReader(b""), self._metadata, coded).schema_arrow
        # pyarrow shows only the metadata within a stored Arrow schema, if the file has one.
        metadata = self.key_values | (schema.metadata or {})
        metadata.pop(ARROW_SCHEMA, None)
        return schema.with_metadata(metadata)

    def _with_converted_types(self, plain: pa.Schema) -> pa.Schema:
        if not self.converted_types:
            return plain
        numbers = iter(range(len(self.leaves)))

        def convert(kind: pa.DataType) -> pa.DataType:
            return self.converted_types.get(next(numbers), kind)

        fields = [field.with_type(nesting.retyped(field.type, convert)) for field in plain]
        return pa.schema(fields, plain.metadata)

    def _zone_of(self, leaf: int) -> str | None:
        fields = self.stored_arrow or ()
        kinds = [kind for field in fields for kind in nesting.leaf_types(field.type)]
        return getattr(kinds[leaf], "tz", None) if len(kinds) == len(self.leaves) else None


def open_reader(
    file: pa.NativeFile,
    metadata: pq.FileMetaData | None,
    coded: Sequence[int],
    buffer_size: int = 0,
    joins_reads: bool = False,
) -> pq.ParquetReader:
    """Given the `metadata`, it reads no footer. With a `buffer_size`, it reads a page at a time."""
    reader = pq.ParquetReader()
    reader.open(
        file,
        metadata=metadata,
        read_dictionary=coded,
        pre_buffer=joins_reads,
        page_checksum_verification=True,
        buffer_size=buffer_size,
        arrow_extensions_enabled=True,
    )
    return reader
