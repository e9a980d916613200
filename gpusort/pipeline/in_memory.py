"""The driver on data in the caller's memory: an Arrow table, or an array that needs more than the
sorter of words."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

import numpy as np
import pyarrow as pa

from gpusort import frames
from gpusort.batches.lane import BYTE
from gpusort.devices import DeviceGroup
from gpusort.devices.base import writer_into
from gpusort.figures.progress import Meter
from gpusort.figures.timeline import Timeline
from gpusort.formats.arrow import ArrowReader
from gpusort.formats.arrow_inputs import TableInMemory
from gpusort.formats.base import Job, Reader, Writer
from gpusort.formats.flat import IndexWriter
from gpusort.formats.row_keys import columns_of
from gpusort.formats.rows import RowReader, Rows
from gpusort.keys import Array
from gpusort.memory.store import Store
from gpusort.pipeline.driver import Sort
from gpusort.spec import SortSpec


def sort_array(array: Array, spec: SortSpec, group: DeviceGroup) -> Array:
    """Its sorted values, or their indices."""
    width = array.itemsize
    elements = array.view(f"V{width}")

    def read(start: int, chunk: Array) -> None:
        """A transfer's chunks need not end where elements do, and the array may have strides."""
        first, skipped = divmod(start, width)
        whole = np.ascontiguousarray(elements[first : -(-(start + chunk.size) // width)])
        chunk[:] = whole.view(BYTE)[skipped : skipped + chunk.size]

    with _job(spec, group) as job:
        reader = RowReader(Rows("array", array.size, width, columns_of(array.dtype, ()), read), job)
        if spec.output == "indices":
            return _indices(job, reader)
        return _as_array(job, reader, reader.writer, array.dtype)


def sort_table(table: pa.Table, spec: SortSpec, group: DeviceGroup) -> pa.Table | Array:
    """Its sorted rows, or their indices."""
    with _job(spec, group) as job:
        reader = ArrowReader([TableInMemory(table, frames.NAME)], job)
        if spec.output == "indices":
            return _indices(job, reader)
        with closing(Sort(job, reader, reader.writer).result(job.meter)) as pieces:
            batches = [piece.data for piece in pieces]
    return pa.Table.from_batches(batches) if batches else table.slice(0, 0)


@contextmanager
def _job(spec: SortSpec, group: DeviceGroup) -> Iterator[Job]:
    timeline = Timeline()
    with group.lock, Store(group, timeline) as store:
        yield Job(spec, group, store, timeline, Meter.of(None))


def _indices(job: Job, reader: Reader) -> Array:
    return _as_array(job, reader, IndexWriter(job.group, reader.row_numbers), np.dtype(np.int64))


def _as_array(job: Job, reader: Reader, writer: Writer, dtype: np.dtype) -> Array:
    limit, done = job.spec.total_limit, 0
    result = np.empty(reader.rows if limit is None else min(limit, reader.rows), dtype)
    with closing(Sort(job, reader, writer).result(job.meter)) as pieces:
        for data, rows, *_ in pieces:
            target = result[done : done + rows].view(BYTE)
            if isinstance(data, np.ndarray):
                target[:] = data.view(BYTE)
            else:
                with data.owner.working(None):
                    data.owner.download(data, writer_into(target))
            done += rows
            del data
    return result if done == result.size else result[:done].copy()
