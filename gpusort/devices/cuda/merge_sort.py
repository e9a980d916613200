"""Sorting short runs, or many segments at once: tiles first, and then passes that merge neighbours.

It compares more than the other sorts do, but takes few launches, and the host waits for nothing.
"""

from gpusort.devices.buffers import WordRun
from gpusort.devices.cuda.context import CudaContext
from gpusort.devices.cuda.describing import describe_segments


def merge_sort(device: CudaContext, run: WordRun, segment_rows: int) -> WordRun:
    shape, size, sorted_rows = device.tile_shape(run), run.size, 1
    if segment_rows >= min(size, device.tuning.least_tile_rows):
        target = device.allocate_like(run) if run.words.borrowed else run
        tiles = -(-segment_rows // shape.capacity)
        blocks = size // segment_rows * tiles
        device.launch(shape.sort, "sort_stretches", blocks, *run, segment_rows, tiles, *target)
        device.ledger.moved(2 * run.nbytes)
        run, sorted_rows = target, shape.capacity

    segments, spare = describe_segments(segment_rows), None
    while sorted_rows < segment_rows or run.words.borrowed:  # the result is never the input
        target = spare or device.allocate_like(run)
        arguments = *run, size, segments, sorted_rows, *target
        device.spread(shape.neighbours, "merge_neighbours", size, *arguments)
        device.ledger.moved(2 * run.nbytes)
        run, spare = target, None if run.words.borrowed else run
        sorted_rows *= device.tuning.merge_fan_in
    return run
