"""Looking for a few bytes in much text."""

import ctypes

import numpy as np

from gpusort.keys import Array
from gpusort.parallel import spans

_COUNTED_AT_ONCE = 2**22  # so that the flags stay in the cache

# Unlike bytes.find it needs no copy and releases the GIL, and it is several times as fast as NumPy.
_memmem = ctypes.CDLL(None).memmem
_memmem.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_char_p, ctypes.c_size_t
_memmem.restype = ctypes.c_void_p


def holds(data: Array, wanted: bytes) -> bool:
    data = np.ascontiguousarray(data)
    return _memmem(data.ctypes.data, data.nbytes, wanted, len(wanted)) is not None


def count_bytes(data: Array, wanted: bytes) -> dict[int, int]:
    counts = dict.fromkeys(wanted, 0)
    present = [byte for byte in counts if holds(data, bytes([byte]))]
    for span in spans(data.size, _COUNTED_AT_ONCE):
        for byte in present:
            counts[byte] += int(np.count_nonzero(data[span] == byte))
    return counts


def escaped_places(data: Array) -> Array:
    """The place after each odd run of backslashes. `data` must not begin within an escape."""
    slashes = np.flatnonzero(data == ord("\\"))
    firsts = np.flatnonzero(np.diff(slashes, prepend=-2) > 1)
    lengths = np.diff(firsts, append=slashes.size)
    places: Array = (slashes[firsts] + lengths)[lengths % 2 == 1]
    return places
