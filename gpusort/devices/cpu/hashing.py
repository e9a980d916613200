"""A hash of each whole row, with no loop over rows or bytes.

Each word of a row is multiplied by an odd number that depends on its lane and its place, and the
products are added up. Only the sum is then scrambled, so a word costs few passes. Lanes of one
width are taken together, since each NumPy call makes the threads queue for the GIL.
"""

from collections import defaultdict

import numpy as np

from gpusort.batches import Batch, Lane
from gpusort.batches.lane import offsets_of
from gpusort.devices.cpu.concatenate import concatenated
from gpusort.keys import Array, unsigned
from gpusort.parallel import spans

_WORD, _BLOCK_WORDS = unsigned(8), 8  # rows are read in blocks, which NumPy copies in one go
_BLOCK_BYTES = _BLOCK_WORDS * _WORD.itemsize
_BLOCKS_AT_ONCE = 2**16  # fewer would stay in the cache, but each call is a wait for the GIL
_NARROW_WIDTHS = 1, 2, 4, 8, 16  # of numbers, which need no blocks
_BYTES_TOGETHER = 64  # of each row, from such lanes


def hash_rows(batch: Batch[Array], rows: slice | Array) -> Array:
    """A row of zeros of one width adds nothing, like a lane that is not stored."""
    sums = np.ones(rows.stop - rows.start if isinstance(rows, slice) else rows.size, _WORD)
    factors = _odd_numbers(-1 - np.arange(len(batch.lanes)))
    narrow: dict[int, dict[int, Array]] = defaultdict(dict)  # lanes' data, by width and number
    for number, lane in enumerate(batch.lanes):
        if lane is not None and lane.offsets is None and lane.width in _NARROW_WIDTHS:
            narrow[lane.width][number] = lane.data
        elif lane is not None:
            sums += _lane_sums(lane, rows) * factors[number]
    for width, lanes in narrow.items():
        for span in spans(len(lanes), _BYTES_TOGETHER // width):
            numbers = list(lanes)[span]
            values = [lanes[number].view(f"V{width}")[rows] for number in numbers]
            sums += _narrow_sums(values, factors[numbers])
    return _scrambled(sums)


def _narrow_sums(lanes: list[Array], factors: Array) -> Array:
    width = lanes[0].itemsize
    words = concatenated(lanes).view(unsigned(min(width, _WORD.itemsize)))
    if width >= _WORD.itemsize:
        words = _folded(words)
    sums: Array = np.einsum("lw,l->w", words.reshape(len(lanes), -1), factors)
    if width > _WORD.itemsize:
        sums = sums[0::2] + sums[1::2] * _WORD_FACTORS[0]
    return sums


def _lane_sums(lane: Lane[Array], rows: slice | Array) -> Array:
    if lane.offsets is not None:
        starts, stops = lane.offsets[:-1][rows], lane.offsets[1:][rows]
        lengths = stops - starts
        return _span_sums(lane.data, starts - lane.base, lengths) + lengths.view(_WORD)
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
