"""A task's runs go into one file: the lanes of each, then their indexes, then the coarse ones."""

import threading
from collections.abc import Sequence
from math import ceil
from typing import Any

import numpy as np
import pyarrow as pa

from gpusort.batches import Batch, Lane
from gpusort.batches.lane import BYTE, INDEX
from gpusort.devices import Buffer, Device
from gpusort.formats.base import Job
from gpusort.formats.flat import may_map
from gpusort.formats.output import Filler, Output
from gpusort.keys import Array
from gpusort.memory.spill import Extent, ExtentFile
from gpusort.memory.tiers import Stored
from gpusort.pipeline.run import Index, Run, StringSamples
from gpusort.sharing import index_tables
from gpusort.sharing.run_places import RunPlace, places_of
from gpusort.words.verify import failure

_MOST_COARSE_BYTES = 2**26  # of all tasks together
_COARSE_SHARE = 32  # one part in so many of a host's memory, since the split takes ten times that


def coarse_step(index_bytes: int, portions: int, memory: int) -> int:
    """For a task whose coarse indexes would have this size if they left out no block."""
    return ceil(index_bytes * portions / min(_MOST_COARSE_BYTES, memory // _COARSE_SHARE))


class RunWriter:
    """Any thread may write a run."""

    def __init__(self, output: Output, file: ExtentFile, job: Job) -> None:
        """The `file` will read the output."""
        self._output, self._file, self.job, self._lock = output, file, job, threading.Lock()

    def keep(self, device: Device, batch: Batch[Buffer], index: Index, fingerprint: int) -> Run:
        run = GrowingRun(self, [batch])
        run.add(device, batch, index)
        return run.finished(fingerprint)

    def allot(self, size: int, dtype: np.dtype[Any]) -> tuple[Extent, Filler]:
        group = self.job.group
        with self._lock:
            extent = Extent(self._file, self._output.size, dtype, size)
            maps = group.kind != "cpu" and may_map(group)
            return extent, self._output.append_later(extent.nbytes, maps=maps)

    def finish(self, runs: Sequence[Run], name: str) -> list[RunPlace]:
        """Add the indexes to the file of this name."""
        job, output, places = self.job, self._output, []
        assert job.portion is not None
        widths = [index_tables.sample_widths(run.index) for run in runs]
        coarse_types = [
            index_tables.entry_type(run.stored.batch, own, is_coarse=True)
            for run, own in zip(runs, widths, strict=True)
        ]
        sizes = [
            run.index.borders.size * own.itemsize
            for run, own in zip(runs, coarse_types, strict=True)
        ]
        step, coarse = coarse_step(sum(sizes), job.portion.count, job.store.host.capacity), []
        for run, own, coarse_type in zip(runs, widths, coarse_types, strict=True):
            batch = run.stored.batch
            table = index_tables.as_table(run.index, index_tables.entry_type(batch, own))
            coarse.append(index_tables.coarse_table(table, step, coarse_type))
            lanes, blocks = places_of(batch), table.size - 1
            places.append(
                RunPlace(
                    name, 0, batch.rows, batch.nbytes, lanes, blocks, own, output.size, step, 0
                )
            )
            output.append(table.view(BYTE))
        for number, table in enumerate(coarse):
            places[number] = places[number]._replace(coarse_position=output.size)
            output.append(table.view(BYTE))
        return [place._replace(file_size=output.size) for place in places]


class GrowingRun:
    """A run that is written a batch at a time. Each of its lanes is still one array."""

    def __init__(self, writer: RunWriter, batches: Sequence[Batch[Any]]) -> None:
        """It will have the rows of these, in any order."""
        self._timeline, rows = writer.job.timeline, sum(batch.rows for batch in batches)
        self._fillers: dict[Extent, Filler] = {}
        self._indexes: list[Index] = []
        self._rows = self._size = 0  # so far
        self._filled = [0] * len(batches[0].lanes)  # likewise, the bytes of each lane's data

        def allot(size: int, dtype: np.dtype[Any]) -> Extent:
            extent, fill = writer.allot(size, dtype)
            self._fillers[extent] = fill
            return extent

        def joined(lanes: Sequence[Lane[Any] | None]) -> Lane[Extent] | None:
            if not (stored := [lane for lane in lanes if lane is not None]):
                return None
            if stored[0].offsets is None:
                return Lane(allot(rows * stored[0].width, BYTE), stored[0].width)
            data = allot(sum(lane.data.size for lane in stored), BYTE)
            return Lane(data, 0, allot(rows + 1, INDEX))

        columns = zip(*(batch.lanes for batch in batches), strict=True)
        self._batch = batches[0].with_lanes(rows, [joined(lanes) for lanes in columns])

    def add(self, device: Device, batch: Batch[Buffer], index: Index) -> None:
        self._indexes.append(self._moved(index, batch))
        with self._timeline.span("spill", batch.nbytes), device.working(None):
            for number, target in enumerate(self._batch.lanes):
                if target is not None:
                    self._add_lane(number, batch.lanes[number], batch.rows, target, device)
        self._rows, self._size = self._rows + batch.rows, self._size + int(index.sizes[-1])

    def finished(self, fingerprint: int) -> Run:
        for lane, filled in zip(self._batch.lanes, self._filled, strict=True):
            if lane is not None and lane.offsets is not None:
                self._fillers[lane.offsets](self._rows, np.array([filled], INDEX))
        stored = Stored(self._batch, None, None, self._batch.nbytes)
        return Run(stored, _joined(self._indexes), fingerprint)

    def _add_lane(
        self,
        number: int,
        lane: Lane[Buffer] | None,
        rows: int,
        target: Lane[Extent],
        device: Device,
    ) -> None:
        filled, fill = self._filled[number], self._fillers[target.data]
        self._filled[number] += rows * target.width if lane is None else lane.data.size
        if self._filled[number] > target.data.size:  # it would write over another lane
            raise failure("its rows are not those of the input")
        if lane is None:
            fill(filled, np.zeros(rows * target.width, BYTE))
            return
        device.download(lane.data, lambda start, chunk: fill(filled + start, chunk))
        if lane.offsets is not None and target.offsets is not None:
            fill_offsets, shift = self._fillers[target.offsets], filled - lane.base
            device.download(
                lane.offsets[:rows],
                lambda start, chunk: fill_offsets(self._rows + start, chunk + shift),
            )

    def _moved(self, index: Index, batch: Batch[Buffer]) -> Index:
        """To where the batch's rows will lie."""
        moved = Index(index.borders + self._rows, index.sizes + self._size)
        for number, offsets in index.offsets.items():
            moved.offsets[number] = offsets - offsets[0] + self._filled[number]
        for field, own in zip(batch.fields, index.samples, strict=True):
            if isinstance(own, StringSamples):
                shift = self._filled[field.lane]
                moved.samples.append(
                    own._replace(starts=own.starts + shift, stops=own.stops + shift)
                )
            else:
                moved.samples.append(own)
        return moved


def _joined(indexes: Sequence[Index]) -> Index:
    """Each begins where the one before it ends."""

    def borders(parts: Sequence[Array]) -> Array:
        return np.concatenate([*(own[:-1] for own in parts), parts[-1][-1:]])

    def samples(parts: Sequence[Any]) -> Array | StringSamples:
        if not isinstance(parts[0], StringSamples):
            return np.concatenate(parts)
        starts, stops, beginnings = zip(*parts, strict=True)
        return StringSamples(
            np.concatenate(starts), np.concatenate(stops), pa.concat_arrays(beginnings)
        )

    return Index(
        borders([own.borders for own in indexes]),
        borders([own.sizes for own in indexes]),
        {lane: borders([own.offsets[lane] for own in indexes]) for lane in indexes[0].offsets},
        [samples(parts) for parts in zip(*(own.samples for own in indexes), strict=True)],
    )
