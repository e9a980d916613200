"""Sorting a run by partition: split it until the parts fit in tiles, then sort the tiles.

Each pass deals every part that is still too large into 512 buckets, by value, within that part's
own bounds. Two passes make 2^18 tiles of evenly spread words, however wide, where a radix sort
takes a pass for each byte. Denser regions get more passes, and only they pay for them.
"""

from typing import NamedTuple

import numpy as np

from gpusort.devices.buffers import Buffer, Numbering, WordRun
from gpusort.devices.cuda.context import CudaContext
from gpusort.devices.cuda.launching import struct
from gpusort.devices.cuda.programs import BUCKETS, TileShape
from gpusort.devices.cuda.turns import pass_turn

_FIELD = np.dtype(np.uint64)
_SPAN_FIELDS, _SEGMENT_FIELDS = 4, 7  # the sizes of the kernels' structs


class _Tally(NamedTuple):
    """The Tally of segments.cuh."""

    segments: int
    stripes: int
    segment_rows: int
    tiles: int = 0
    tile_rows: int = 0
    fingerprint: int = 0


class Partition:
    def __init__(
        self, device: CudaContext, shape: TileShape, run: WordRun, numbering: Numbering | None
    ) -> None:
        assert shape.partition is not None
        self._device, self._shape, self._program = device, shape, shape.partition
        self._run, self._numbering, tuning = run, numbering, device.tuning
        self._most_segments = run.size // shape.capacity + 1
        self._most_stripes = device.multiprocessors  # of one segment
        even_share = run.size // (self._most_stripes * tuning.stripes_per_sm)
        self._stripe_rows = max(even_share, tuning.least_stripe_rows)
        self._striping = struct(self._stripe_rows, self._most_stripes)
        self.fingerprint = 0

    def sort(self, width: int, segment_rows: int, *, takes_fingerprint: bool = False) -> WordRun:
        """Where the words are the keys, the first count can take their `fingerprint` too."""
        device, program, source = self._device, self._program, self._run
        first_row = self._numbering.first if self._numbering else 0
        # Passes go back and forth between two buffers, and every tile ends up at home.
        # They come first, or the pool would cut the small lists out of a block that one needs.
        home = self._new_home()
        target = away = device.allocate_like(home)
        lists, work = self._plant(width, segment_rows)
        # Two tiles in a row hold more than one can, unless a segment begins or ends between them.
        tiles = device.allocate(4 * self._most_segments * _SPAN_FIELDS, _FIELD)

        while work.segments:
            next_lists, table = self._new_lists(), device.allocate(work.stripes * BUCKETS, _FIELD)
            plan = int(target is home), tiles, *next_lists, self._striping
            tallying = takes_fingerprint, first_row, device.reports.new()
            device.launch(
                program,
                "count_buckets",
                work.stripes,
                source.words,
                *lists,
                table,
                *plan,
                *tallying,
            )
            with device.ledger.phase(None):
                pass_turn()  # the other devices have nothing to do until their counts are queued
            device.reports.send()
            device.launch(
                program, "scatter", work.stripes, *source, first_row, *lists, table, *target
            )
            # The tally arrives while the rows move, so the GPU does not wait for the host.
            left = _Tally(*device.reports.read(len(work)))
            device.launch(self._shape.sort, "sort_tiles", left.tiles, *target, tiles, *home)
            self._book(source, target, work.segment_rows, left.tile_rows)
            source, target = target, home if target is away else away
            lists, work = next_lists, left
            if takes_fingerprint:
                self.fingerprint, takes_fingerprint = left.fingerprint, False
        return home

    def _new_home(self) -> WordRun:
        """The run's own buffers, where it has them and they may be spoilt."""
        device, run = self._device, self._run
        if run.words.borrowed:
            run = device.allocate_like(run)
        if self._numbering:
            return WordRun(run.words, device.allocate(run.size, self._numbering.dtype))
        return run

    def _plant(self, width: int, segment_rows: int) -> tuple[tuple[Buffer, Buffer], _Tally]:
        """The first pass's work: the segments that are each to be sorted, or the run as one."""
        lists, size = self._new_lists(), self._run.size
        count = size // segment_rows
        stripes = min(-(-segment_rows // self._stripe_rows), self._most_stripes)
        first = struct(0, segment_rows, 0, (1 << width) - 1)
        self._device.spread(self._program, "plant", count * stripes, *lists, first, count, stripes)
        return lists, _Tally(count, count * stripes, size)

    def _new_lists(self) -> tuple[Buffer, Buffer]:
        """Room for a pass's segments, and for the segment of each of its stripes."""
        stripes = self._most_segments + self._run.size // self._stripe_rows
        segments = self._device.allocate(self._most_segments * _SEGMENT_FIELDS, _FIELD)
        return segments, self._device.allocate(stripes, _FIELD)

    def _book(self, source: WordRun, target: WordRun, segment_rows: int, tile_rows: int) -> None:
        """Segments are counted and then moved; tiles are read and written once."""
        moved = segment_rows * (source.words.nbytes + source.nbytes + target.nbytes)
        self._device.ledger.moved((moved + tile_rows * 2 * target.nbytes) // source.size)
