"""Where the chunks of a job's paged columns lie in its files, and bringing them to a device."""

import threading
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial

import numpy as np
import pyarrow as pa

from gpusort.batches.lane import BYTE, offsets_of
from gpusort.devices import Buffer, Device
from gpusort.devices.base import joined_reader, reader_of
from gpusort.devices.pages.base import DEVICE_CODECS
from gpusort.devices.pages.footers import CHUNK
from gpusort.devices.pages.unpacking import STORED_CHUNK
from gpusort.formats.input import Input
from gpusort.formats.parquet.by_pyarrow import encode_columns
from gpusort.formats.parquet.input import ParquetInput
from gpusort.formats.parquet.layout import CODEC_NUMBERS, Layout
from gpusort.formats.parquet.paged import PagedColumns
from gpusort.formats.parquet.result_schema import column_in
from gpusort.keys import Array

_GAP_BYTES = 2**12  # between two chunks, that are read rather than skipped
# A small file takes several system calls, and more threads would only fight for the GIL.
_SMALL_READ_BYTES, _small_reads = 2**20, threading.Semaphore(4)
_PLAINLY = Layout("none", "PLAIN")


class StoredChunks:
    """Each array has a row for each leaf, and a column for each row group that has rows."""

    def __init__(
        self, paged: PagedColumns, schema: pa.Schema, files: Sequence[ParquetInput]
    ) -> None:
        self._sources = [file.source for file in files]
        of_files = _paged_chunks(paged, schema, files)
        file_numbers = np.repeat(np.arange(len(files)), list(map(len, of_files)))
        has_rows = np.array([rows > 0 for file in files for rows in file.group_rows])
        found, file_numbers = (
            np.concatenate(of_files, dtype=CHUNK)[has_rows].T,
            file_numbers[has_rows],
        )
        self.unpacked_sizes, codecs = found["unpacked_size"], np.full(found.shape, -1)
        for place, name in enumerate(DEVICE_CODECS):
            codecs[found["codec"] == CODEC_NUMBERS[name]] = place
        file_sizes = np.array([source.size for source in self._sources])
        is_sound = (found["size"] > 0) & (found["entries"] > 0) & (codecs >= 0)
        is_sound &= found["start"] + found["size"] <= file_sizes[file_numbers]
        self.is_usual = is_sound.all(axis=0)  # of each row group; the host must read the others

        # Starts count through all the files, with so much between them that no read spans two.
        self._file_starts = offsets_of(file_sizes + 2 * _GAP_BYTES)
        self.table = table = np.zeros(found.shape, STORED_CHUNK)
        table["start"] = self._file_starts[file_numbers] + found["start"]
        table["size"], table["entries"], table["codec"] = found["size"], found["entries"], codecs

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
    is_quick = source.is_local and chunk.size < _SMALL_READ_BYTES
    with _small_reads if is_quick else nullcontext():
        source.read_into(position + start, chunk)


def _paged_chunks(
    paged: PagedColumns, schema: pa.Schema, files: Sequence[ParquetInput]
) -> list[Array]:
    """Of each file, with a column for each paged leaf."""
    found, leaves_in = [], dict[object, Array]()
    for file in files:
        if file.schema not in leaves_in:
            columns = (column_in(file, schema, column) or 0 for column in paged.columns)
            leaves = [leaf for own in columns for leaf in file.schema.leaves_of[own]]
            leaves_in[file.schema] = np.array(leaves)
        assert file.footer.contents is not None
        found.append(file.footer.contents.chunks.take(leaves_in[file.schema], axis=1))
    return found
