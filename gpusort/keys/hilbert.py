"""The Hilbert curve, which visits the cells of a grid so that each is next to the one before.

The method is that of J. Skilling, "Programming the Hilbert curve" (2004). kernels/cluster.cu does
the same on a GPU.
"""

from collections.abc import Sequence

import numpy as np

from gpusort.keys.key_type import Array


def hilbert_index(coordinates: Sequence[Array], bits: int) -> Array:
    """Each point's place along the curve, from a uint16 array for each axis. The axes have so many
    `bits` each, and at most 64 together."""
    axes = [own.copy() for own in coordinates]
    first = axes[0]

    # Within each cell the curve is a smaller copy of itself, mirrored and turned. Undo that, from
    # the coarsest cells to the finest.
    for level in range(bits - 1, 0, -1):
        finer = (1 << level) - 1
        for axis in axes:
            mirrored = (axis >> level & 1) * finer
            swapped = (first ^ axis) & (mirrored ^ finer)
            first ^= mirrored | swapped
            axis ^= swapped

    # What is left is the index as a Gray code, whose bits are dealt to the axes in turn.
    index = np.zeros(first.size, np.uint64)
    spread = _spread_bits(bits, len(axes))
    for axis in axes:
        index <<= 1
        index |= spread[axis]
    for shift in (1, 2, 4, 8, 16, 32):
        index ^= index >> shift
    return index


def _spread_bits(bits: int, step: int) -> Array:
    """Each number of so many bits, with those bits `step` places apart."""
    numbers = np.arange(2**bits, dtype=np.uint64)
    spread = np.zeros_like(numbers)
    for bit in range(bits):
        spread |= (numbers >> bit & 1) << (bit * step)
    return spread
