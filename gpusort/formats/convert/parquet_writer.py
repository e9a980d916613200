"""A Parquet file of rows that come from another format."""

from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from gpusort.batches import Batch
from gpusort.batches.pruning import pruned
from gpusort.devices import Buffer, Device
from gpusort.errors import InputError
from gpusort.formats.base import Writer
from gpusort.formats.convert.source import Source
from gpusort.formats.convert.unfit import LEAVE_OUT
from gpusort.formats.flat import may_map
from gpusort.formats.output import Output
from gpusort.formats.parquet import file_parts
from gpusort.formats.parquet.chunks import Chunk
from gpusort.formats.parquet.encoder import ParquetEncoder, arrow_metadata
from gpusort.formats.row_groups import group_limits

_LACKS_TYPE = pa.ArrowException, OSError  # Parquet's own complaints come as the second


class NewParquetWriter(Writer):
    def __init__(self, source: Source[Any]) -> None:
        self._source, self._encoder = source, _encoder_for(source)
        self.group_rows, self.group_bytes = group_limits(source.job.spec, source.input_groups)

    @property
    def host_copies(self) -> int:
        return self._source.copies_as_table()

    def encode(self, batch: Batch[Buffer], device: Device, threads: int) -> list[Chunk]:
        pieces = map(pruned, self._source.record_batches(batch, device, threads))
        rows = pa.Table.from_batches(pieces)
        try:
            return self._encoder.encode(rows, threads)
        except pa.ArrowInvalid as error:  # such as seconds that overflow as Parquet's milliseconds
            raise InputError(
                f"The input has a value that Parquet cannot hold ({error}). Keep the format arrow, "
                f"{LEAVE_OUT}."
            ) from None

    def size_of(self, encoded: list[Chunk]) -> int:
        return file_parts.file_bytes(encoded)

    def write(self, output: Output, encoded: Iterable[tuple[list[Chunk], int]]) -> None:
        source = self._source
        groups = file_parts.write_groups(output, encoded, maps=may_map(source.job.group))
        self._encoder.finish(
            output, groups, arrow_metadata(source.schema()), source.sorted_columns()
        )


def _encoder_for(source: Source[Any]) -> ParquetEncoder:
    schema, codec = source.declared_schema(), source.job.spec.compression
    assert codec is not None  # since the result was settled
    try:
        return ParquetEncoder.of(schema, codec)
    except _LACKS_TYPE:
        field = next(field for field in schema if not _has_type_for(field))
    raise InputError(
        f"{source.file_name!r}: the column {field.name!r} is {field.type}, which Parquet cannot "
        f"hold. Keep the format arrow, {LEAVE_OUT}."
    )


def _has_type_for(field: pa.Field) -> bool:
    try:
        ParquetEncoder.of(pa.schema([field]), "none")
    except _LACKS_TYPE:
        return False
    return True
