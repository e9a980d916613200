"""From the selected rows to the writer, in pieces that span no folder, part or row group."""

from bisect import bisect_right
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
        if start == stop:
            return []
        cuts, group_rows = [start], self._group_rows(batch)
        for first, end in zip(starts, stops, strict=True):
            cuts += [first + cut for cut in self._cuts(before, end - first, group_rows)[1:]]
            before = 0
        pieces, row = [], start
        for piece in _PieceMaker(self._job, self._writer, device, threads).pieces(batch, cuts):
            pieces.append(piece._replace(folder=folders[bisect_right(stops, row)]))
            row += piece.rows
        return pieces

    def give_up(self, number: int) -> None:
        self._rows_in_folder.give_up(number)

    def _group_rows(self, batch: Batch[Buffer]) -> int | None:
        """Only a bundle of row groups can have more bytes than one of them may."""
        group_rows, group_bytes = self._writer.group_rows, self._writer.group_bytes
        if not (self._writer.bundle_bytes and group_rows and group_bytes):
            return group_rows
        return min(group_rows, ceil(batch.rows / ceil(batch.nbytes / group_bytes)))

    def _cuts(self, before: int, rows: int, group_rows: int | None) -> list[int]:
        part_rows = self._job.spec.part_rows
        parts = sorted(
            {0, rows, *(range(-before % part_rows, rows, part_rows) if part_rows else ())}
        )
        groups = (range(start, stop, group_rows or rows) for start, stop in pairwise(parts))
        return [*(start for own in groups for start in own), rows]


class _PieceMaker:
    """For one partition, with its device and its share of the host's threads."""

    def __init__(self, job: Job, writer: Writer, device: Device, threads: int) -> None:
        self._job, self._writer, self._device, self._threads = job, writer, device, threads

    def pieces(self, batch: Batch[Buffer], cuts: list[int]) -> list[Piece]:
        """Between each cut and the next there is one, or several that suit `part_bytes`."""
        part_bytes = self._job.spec.part_bytes
        if part_bytes is None:
            return self._encoded(batch, cuts)
        # A wide table's row group is large however few rows it has, and no cut would cure that.
        with self._device.working("format"):
            alone = self._device.rows.slice(batch, cuts[0], cuts[0] + 1)
        overhead = self._measured(alone, [0, 1])[0].size - alone.nbytes
        most = max(_LARGEST_PIECE * part_bytes, 2 * overhead)
        longest, row_size = max(stop - start for start, stop in pairwise(cuts)), 0.0
        if batch.nbytes * longest > most * batch.rows and longest >= _PROBE_SHARE:
            (probe,) = self._measured(batch, [cuts[0], cuts[0] + longest // _PROBE_SHARE])
            row_size = (probe.size - overhead) / probe.rows
        return self._at_most(most, batch, cuts, row_size)

    def _at_most(
        self, most: float, batch: Batch[Buffer], cuts: list[int], row_size: float
    ) -> list[Piece]:
        """For rows of about this size. A piece that proves too large is cut and encoded again."""
        finer, pieces = cuts[:1], []
        for start, stop in pairwise(cuts):
            rows, size = stop - start, (stop - start) * row_size
            count = min(rows, ceil(size / (_FILL * most))) if size > most else 1
            finer += [start + cut for cut in equal_shares(rows, count)[1:]]
        for piece, own in zip(self._measured(batch, finer), pairwise(finer), strict=True):
            if piece.size > most and piece.rows > 1:
                pieces += self._at_most(most, batch, list(own), piece.size / piece.rows)
            else:
                pieces.append(piece)
        return pieces

    def _measured(self, batch: Batch[Buffer], cuts: list[int]) -> list[Piece]:
        pieces = self._encoded(batch, cuts)
        with self._job.timeline.span("write"):
            return [piece._replace(size=self._size_of(piece.data)) for piece in pieces]

    def _size_of(self, data: Any) -> int:
        codec = self._job.spec.compression
        if codec is None or self._writer.group_rows:
            return self._writer.size_of(data)
        # Without row groups, a piece is the file's bytes, and the file is compressed whole.
        with self._device.working(None):
            plain = self._device.to_host(data) if isinstance(data, Buffer) else data
        return compressed_size(plain, codec)

    def _encoded(self, batch: Batch[Buffer], cuts: list[int]) -> list[Piece]:
        with self._job.timeline.span("write"):
            encoded = self._writer.encode_between(batch, cuts, self._device, self._threads)
        pairs = zip(encoded, pairwise(cuts), strict=True)
        return [Piece(data, stop - start) for data, (start, stop) in pairs]
