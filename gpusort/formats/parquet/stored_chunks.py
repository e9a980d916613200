"""Where the chunks of a job's paged columns lie in its files, and bringing them to a device."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from gpusort.batches.lane import BYTE, INDEX, offsets_of
from gpusort.devices import Buffer, Device
from gpusort.devices.base import joined_reader, reader_of
from gpusort.devices.pages.base import DEVICE_CODECS
from gpusort.devices.pages.unpacking import STORED_CHUNK
from gpusort.formats.input import Input
from gpusort.formats.parquet.by_pyarrow import encode_columns
from gpusort.formats.parquet.input import ParquetInput
from gpusort.formats.parquet.layout import CODEC_NAMES, Layout
from gpusort.formats.parquet.page_input import first_byte
from gpusort.formats.parquet.paged import PagedColumns
from gpusort.formats.parquet.result_schema import column_in
from gpusort.keys import Array

_GAP_BYTES = 2**12  # between two chunks, that are read rather than skipped
_MOST_BYTES = 2**40  # a footer that claims more for a chunk is damaged
_CODEC_NUMBERS = {
    name: DEVICE_CODECS.index(own) for name, own in CODEC_NAMES.items() if own in DEVICE_CODECS
}
_PLAINLY = Layout("none", "PLAIN")


class StoredChunks:
    """Each array has a row for each leaf, and a column for each row group that has rows."""

    def __init__(
        self, paged: PagedColumns, schema: pa.Schema, files: Sequence[ParquetInput]
    ) -> None:
        self._sources = [file.source for file in files]
        found = np.array(_described(paged, schema, files), INDEX).reshape(-1, len(paged.leaves), 6)
        file_numbers, starts, sizes, self.unpacked_sizes, entries, codecs = found.T.clip(
            -1, _MOST_BYTES
        )
        file_sizes = np.array([source.size for source in self._sources])
        is_sound = (starts >= 0) & (sizes > 0) & (starts + sizes <= file_sizes[file_numbers])
        is_sound &= (entries > 0) & (entries < _MOST_BYTES) & (codecs >= 0)
        is_sound &= (self.unpacked_sizes >= 0) & (self.unpacked_sizes < _MOST_BYTES)
        self.is_usual = is_sound.all(axis=0)  # of each row group; the host must read the others

        # Starts count through all the files, with so much between them that no read spans two.
        self._file_starts = offsets_of(file_sizes + 2 * _GAP_BYTES)
        self.table = np.zeros(starts.shape, STORED_CHUNK)
        self.table["start"] = self._file_starts[file_numbers] + starts
        self.table["size"], self.table["entries"], self.table["codec"] = sizes, entries, codecs

    def upload(self, groups: slice, device: Device) -> tuple[Buffer, Array]:
        """Their bytes, and their chunks' places in those."""
        table = self.table[:, groups].copy()
        order = np.argsort(table["start"], axis=None)
        starts = table["start"].ravel()[order]
        stops = np.maximum.accumulate(starts + table["size"].ravel()[order])
        firsts = np.flatnonzero(np.append(True, starts[1:] > stops[:-1] + _GAP_BYTES))
        starts, stops = starts[firsts], stops[np.append(firsts[1:], 0) - 1]
        reads = starts.searchsorted(table["start"], "right") - 1
        places = offsets_of(stops - starts)
        table["start"] += (places[:-1] - starts)[reads]

        files = self._file_starts.searchsorted(starts, "right") - 1
        positions = (starts - self._file_starts[files]).tolist()
        parts = [
            (size, partial(_read, self._sources[file], position))
            for size, file, position in zip(np.diff(places).tolist(), files, positions, strict=True)
        ]
        with device.working(None):
            return device.upload(int(places[-1]), BYTE, joined_reader(parts)), table


def rewritten(paged: PagedColumns, rows: pa.RecordBatch, device: Device) -> tuple[Buffer, Array]:
    """The same for rows that the host has decoded: it writes them again, as a plain row group."""
    leaves = [
        [paged.leaves[number]._replace(layout=_PLAINLY) for number in own]
        for own in paged.leaves_of.values()
    ]
    chunks = encode_columns(pa.Table.from_batches([rows.select(paged.columns)]), leaves)
    data = np.frombuffer(chunks[0].data, BYTE)  # they are all in one file
    described = [[(own.start, own.facts.size, own.facts.entries, 0)] for own in chunks]
    with device.working(None):
        return device.upload(data.size, BYTE, reader_of(data)), np.array(described, STORED_CHUNK)


def _read(source: Input, position: int, start: int, chunk: Array) -> None:
    source.read_into(position + start, chunk)


def _described(paged: PagedColumns, schema: pa.Schema, files: Sequence[ParquetInput]) -> list[int]:
    """Six numbers for each chunk."""
    numbers: list[int] = []
    leaves_in: dict[object, list[int]] = {}
    for file_number, file in enumerate(files):
        if file.schema not in leaves_in:
            columns = (column_in(file, schema, column) or 0 for column in paged.columns)
            leaves_in[file.schema] = [
                leaf for own in columns for leaf in file.schema.leaves_of[own]
            ]
        for group in (own for own in file.groups if own.num_rows):
            for chunk in map(group.column, leaves_in[file.schema]):
                numbers += file_number, first_byte(chunk), chunk.total_compressed_size
                codec = _CODEC_NUMBERS.get(chunk.compression, -1)
                numbers += chunk.total_uncompressed_size, chunk.num_values, codec
    return numbers
