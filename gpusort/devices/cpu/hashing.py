"""A hash of each whole row, with no loop over rows or bytes.

Each word of a row is multiplied by an odd number that depends on its lane and its place, and the
products are added up. Only the sum is then scrambled, so a word costs few passes.
"""

import numpy as np

from gpusort.batches import Batch, Lane
from gpusort.batches.lane import offsets_of
from gpusort.keys import Array, unsigned
from gpusort.parallel import spans

_WORD, _BLOCK_WORDS = unsigned(8), 8  # rows are read in blocks, which NumPy copies in one go
_BLOCK_BYTES = _BLOCK_WORDS * _WORD.itemsize
_BLOCKS_AT_ONCE = 2**16  # fewer would stay in the cache, but each call is a wait for the GIL


def hash_rows(batch: Batch[Array], rows: slice | Array) -> Array:
    sums = np.zeros(rows.stop - rows.start if isinstance(rows, slice) else rows.size, _WORD)
    for number, lane in enumerate(batch.lanes):
        if lane is not None:
            sums += _lane_sums(lane, rows) * _odd_numbers(np.array([-1 - number]))
    return _scrambled(sums + np.uint64(1))


def _lane_sums(lane: Lane[Array], rows: slice | Array) -> Array:
    """That of a row of zeros of one width is zero, as for a lane that is not stored."""
    if lane.offsets is not None:
        starts, stops = lane.offsets[:-1][rows], lane.offsets[1:][rows]
        lengths = stops - starts
        return _span_sums(lane.data, starts - lane.base, lengths) + lengths.view(_WORD)
    if lane.width in (1, 2, 4):
        return lane.data.view(unsigned(lane.width))[rows].astype(_WORD)
    if lane.width == _WORD.itemsize:
        return _folded(lane.data.view(_WORD)[rows])
    if lane.width == 2 * _WORD.itemsize:  # decimals are common enough for a way of their own
        low, high = _folded(lane.data.view(_WORD).reshape(-1, 2)[rows]).T
        sums: Array = low + high * _WORD_FACTORS[0]
        return sums
    positions = np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows
    return _span_sums(lane.data, positions * lane.width, np.full(positions.size, lane.width))


def _span_sums(data: Array, starts: Array, lengths: Array) -> Array:
    if lengths.max() <= _BLOCK_BYTES:
        return _block_sums(data, starts, lengths)
    counts = np.maximum(1, -(-lengths // _BLOCK_BYTES))
    firsts = offsets_of(counts)[:-1]
    places = np.arange(counts.sum()) - np.repeat(firsts, counts)
    skipped = places * _BLOCK_BYTES
    sizes = np.minimum(np.repeat(lengths, counts) - skipped, _BLOCK_BYTES)
    sums = _block_sums(data, np.repeat(starts, counts) + skipped, sizes)
    factors = _odd_numbers(np.arange(counts.max()))
    factors[0] = 1  # a short row has the same sum among long ones
    return np.add.reduceat(sums * factors[places], firsts)


def _block_sums(data: Array, starts: Array, sizes: Array) -> Array:
    """For at most a block of each row."""
    words = max(1, -(-int(sizes.max()) // _WORD.itemsize))
    block = np.dtype(f"V{words * _WORD.itemsize}")
    masks = np.ascontiguousarray(_MASKS[:, : block.itemsize]).view(block).ravel()
    # The blocks that would reach past the end are read from a padded copy of it.
    edge = max(0, data.size - block.itemsize)
    tail = np.concatenate([data[edge:], np.zeros(block.itemsize, np.uint8)])
    body = data if edge else tail
    in_body, in_tail = (
        np.ndarray(own.size - block.itemsize + 1, block, own, strides=(1,)) for own in (body, tail)
    )
    sums = np.empty(starts.size, _WORD)
    for span in spans(starts.size, _BLOCKS_AT_ONCE):
        blocks = in_body[np.minimum(starts[span], edge)]
        late = np.flatnonzero(starts[span] > edge)
        blocks[late] = in_tail[starts[span][late] - edge]
        matrix = blocks.view(_WORD)
        matrix &= masks.take(sizes[span]).view(_WORD)
        sums[span] = _folded(matrix).reshape(-1, words) @ _WORD_FACTORS[:words]
    return sums


def _folded(words: Array) -> Array:
    """A product keeps little of a word's high bits, so they are copied into its low ones."""
    folded: Array = words >> 32
    folded ^= words
    return folded


def _scrambled(words: Array) -> Array:
    for factor in (0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93):
        words = _folded(words)
        words *= factor
    return _folded(words)


def _odd_numbers(seeds: Array) -> Array:
    return _scrambled(seeds.view(_WORD) + np.uint64(2**40)) | 1


_WORD_FACTORS = _odd_numbers(np.arange(_BLOCK_WORDS) + 2**50)
_MASKS = np.tri(_BLOCK_BYTES + 1, _BLOCK_BYTES, -1, np.uint8) * 255  # the first n bytes, at [n]
