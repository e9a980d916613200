"""From the selected rows to the writer, in pieces that span no folder, part or row group."""

from collections.abc import Iterator
from itertools import pairwise
from math import ceil
from typing import Any, NamedTuple

from gpusort.batches import Batch
from gpusort.devices import Buffer, Device
from gpusort.formats.base import Job, Writer
from gpusort.formats.compression import compressed_size
from gpusort.pipeline.folders import Folders
from gpusort.pipeline.relay import Relay
from gpusort.pipeline.selection import Selected
from gpusort.words.plan import equal_shares

_LARGEST_PIECE = 0.25  # of `part_bytes`; a part ends within half a piece of that size
_FILL = 0.8  # of the largest piece, which leaves room for uneven rows
_PROBE_SHARE = 16  # one row in so many is encoded to foresee a size


class Piece(NamedTuple):
    data: Any  # as the writer has encoded it
    rows: int
    folder: str = ""  # of its part, below the destination
    size: int = 0  # in the file; known only for `part_bytes`


class Encoder:
    """Partitions come on many threads. Each must know how full the last one's folder is."""

    def __init__(self, job: Job, folders: Folders, writer: Writer) -> None:
        self._job, self._writer = job, writer
        self._folders, self._rows_in_folder = folders, Relay()

    def encode(self, number: int, device: Device, selected: Selected, threads: int) -> list[Piece]:
        batch, start, stop, _ = selected
        folders, stops = self._folders.of(device, batch, stop)
        starts = [start, *stops[:-1]]
        last_rows = stop - starts[-1]
        before = self._rows_in_folder.pass_on(
            number, lambda before: last_rows if len(folders) > 1 else before + last_rows
        )
        maker, pieces = _PieceMaker(self._job, self._writer, device, threads), []
        for folder, first, end in zip(folders, starts, stops, strict=True):
            for cut, next_cut in pairwise(self._cuts(before, end - first)):
                rows = maker.slice(batch, first + cut, first + next_cut)
                pieces += [own._replace(folder=folder) for own in maker.pieces(rows)]
            before = 0
        return pieces

    def give_up(self, number: int) -> None:
        self._rows_in_folder.give_up(number)

    def _cuts(self, before: int, rows: int) -> list[int]:
        part_rows, group_rows = self._job.spec.part_rows, self._writer.group_rows
        parts = sorted(
            {0, rows, *(range(-before % part_rows, rows, part_rows) if part_rows else ())}
        )
        groups = (range(start, stop, group_rows or rows) for start, stop in pairwise(parts))
        return [*(start for own in groups for start in own), rows]


class _PieceMaker:
    """For one partition, with its device and its share of the host's threads."""

    def __init__(self, job: Job, writer: Writer, device: Device, threads: int) -> None:
        self._job, self._writer, self._device, self._threads = job, writer, device, threads

    def pieces(self, rows: Batch[Buffer]) -> Iterator[Piece]:
        part_bytes = self._job.spec.part_bytes
        if part_bytes is None:
            yield Piece(self._encode(rows), rows.rows)
            return
        # A wide table's row group is large however few rows it has, and no cut would cure that.
        alone = self.slice(rows, 0, 1)
        overhead = self._measured(alone).size - alone.nbytes
        most, size = max(_LARGEST_PIECE * part_bytes, 2 * overhead), 0
        if rows.nbytes > most and rows.rows >= _PROBE_SHARE:
            probe = self.slice(rows, 0, rows.rows // _PROBE_SHARE)
            size = (self._measured(probe).size - overhead) * _PROBE_SHARE
        yield from self._at_most(most, rows, size)

    def _at_most(self, most: float, rows: Batch[Buffer], size: int) -> Iterator[Piece]:
        """For rows of about this `size`. A piece that proves too large is cut and encoded again."""
        count = min(rows.rows, ceil(size / (_FILL * most))) if size > most else 1
        for start, stop in pairwise(equal_shares(rows.rows, count)):
            own = self.slice(rows, start, stop)
            piece = self._measured(own)
            if piece.size > most and piece.rows > 1:
                yield from self._at_most(most, own, piece.size)
            else:
                yield piece

    def _measured(self, rows: Batch[Buffer]) -> Piece:
        data, codec = self._encode(rows), self._job.spec.compression
        with self._job.timeline.span("write"):
            if codec is None or self._writer.group_rows:
                return Piece(data, rows.rows, size=self._writer.size_of(data))
            # Without row groups, a piece is the file's bytes, and the file is compressed whole.
            with self._device.working(None):
                plain = self._device.to_host(data) if isinstance(data, Buffer) else data
            return Piece(data, rows.rows, size=compressed_size(plain, codec))

    def _encode(self, rows: Batch[Buffer]) -> Any:
        with self._job.timeline.span("write"):
            return self._writer.encode(rows, self._device, self._threads)

    def slice(self, batch: Batch[Buffer], start: int, stop: int) -> Batch[Buffer]:
        with self._device.working("format"):
            return self._device.rows.slice(batch, start, stop)
