"""Merging sorted pieces, read where they lie."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from gpusort.devices.base import MAX_DEVICES
from gpusort.devices.buffers import Buffer, WordRun
from gpusort.devices.cuda.context import CudaContext
from gpusort.devices.cuda.launching import struct
from gpusort.devices.cuda.programs import classic_program

_COARSE_STRIDE = 32


def merge(
    device: CudaContext, pieces: Sequence[WordRun], words_into: Buffer | None, rows: range
) -> WordRun:
    size, count, (words, values) = len(rows), len(pieces), pieces[0]
    merged = WordRun(
        words_into or device.allocate(size, words.dtype),
        values and device.allocate(size, values.dtype),
    )
    if not size:
        return merged
    shape, described = device.tile_shape(merged), _describe(device, pieces)
    slack = min(device.tuning.cut_slack, shape.capacity // 8)
    tiles, lanes = -(-size // (shape.capacity - 2 * slack)), 1 << (count - 1).bit_length()
    cuts = device.allocate((tiles + 1) * count, np.dtype(np.int64))
    with device.ledger.phase("split"):
        # A few exact cuts first: they bound the share, and shorten the search for all the others.
        subject = described, count, lanes, struct(rows.start, size, tiles)
        for stride, *method in ((_COARSE_STRIDE, 0, 0), (1, _COARSE_STRIDE, slack)):
            threads = (tiles // stride + 2) * lanes
            device.spread(shape.merge, "find_cuts", threads, *subject, stride, *method, cuts)
    device.launch(shape.merge, "merge_tiles", tiles, described, count, cuts, rows.start, *merged)
    device.ledger.moved(2 * merged.nbytes)
    return merged


def double_runs(
    device: CudaContext,
    shards: Sequence[WordRun],
    index: int,
    length: int,
    targets: Sequence[WordRun],
) -> None:
    own, ends = shards[index], (_describe(device, shards), _describe(device, targets))
    borders = list(accumulate((shard.size for shard in shards), initial=0))
    starts = struct(*borders, *borders[-1:] * (MAX_DEVICES - len(shards)))
    program = classic_program(*own.dtypes)
    device.spread(program, "double_runs", own.size, *ends, starts, index, length)
    device.ledger.moved(2 * own.nbytes)


def _describe(device: CudaContext, pieces: Sequence[WordRun]) -> bytes:
    """The Pieces of pieces.cuh."""
    unused = [0] * (MAX_DEVICES - len(pieces))
    words = [device.address(piece.words, as_peer=True) for piece in pieces]
    values = [device.address(piece.values, as_peer=True) for piece in pieces]
    sizes = [piece.size for piece in pieces]
    return struct(*words, *unused, *values, *unused, *sizes, *unused)
