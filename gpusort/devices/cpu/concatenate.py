"""Joining many small arrays, as a merge does, while other threads want the GIL."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from gpusort.keys import Array
from gpusort.keys.columns import value_bytes

_LARGE_BYTES = 2**18  # take longer to copy than the GIL takes to come back


def concatenated(arrays: Sequence[Array]) -> Array:
    """Contiguous ones of one dtype.

    NumPy gives up the GIL for each, and so does Arrow to wrap one. So for small ones Arrow is shown
    a single array over all their addresses, of which it reads only the slices that they are.
    """
    sizes = [own.nbytes for own in arrays]
    if len(arrays) < 4 or not 0 < sum(sizes) < _LARGE_BYTES * len(arrays):
        return np.concatenate(arrays)
    buffers = list(map(pa.py_buffer, arrays))
    starts = [own.address for own in buffers]
    low, high = min(starts), max(starts) + max(sizes)
    memory = pa.foreign_buffer(low, high - low, buffers)
    whole = pa.Array.from_buffers(pa.uint8(), memory.size, [None, memory])
    parts = [whole.slice(start - low, size) for start, size in zip(starts, sizes, strict=True)]
    return value_bytes(pa.concat_arrays(parts)).view(arrays[0].dtype)
