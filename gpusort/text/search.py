"""Looking for rare bytes in much text."""

import ctypes

import numpy as np

from gpusort.keys import Array

# Unlike bytes.find it needs no copy and releases the GIL, and it is several times as fast as NumPy.
_memmem = ctypes.CDLL(None).memmem
_memmem.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_char_p, ctypes.c_size_t
_memmem.restype = ctypes.c_void_p


def holds(data: Array, wanted: bytes) -> bool:
    data = np.ascontiguousarray(data)
    return _memmem(data.ctypes.data, data.nbytes, wanted, len(wanted)) is not None


def escaped_places(data: Array) -> Array:
    """The place after each odd run of backslashes. `data` must not begin within an escape."""
    slashes = np.flatnonzero(data == ord("\\"))
    firsts = np.flatnonzero(np.diff(slashes, prepend=-2) > 1)
    lengths = np.diff(firsts, append=slashes.size)
    places: Array = (slashes[firsts] + lengths)[lengths % 2 == 1]
    return places
