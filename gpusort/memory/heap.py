"""Memory that was freed still counts as resident, until the allocator hands it back."""

import ctypes
import mmap
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from gpusort.keys import Array
from gpusort.limits import Limits

_ROOMY = 2**31
_HUGE_PAGE = 2**21
_LIBC = ctypes.CDLL(None)
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_USUAL_BLOCK = 2**25  # where glibc's own threshold ends up, once large blocks have been freed


def choose_arrow_allocator(limits: Limits) -> None:
    """Before Arrow loads. Its own is faster, but keeps some 40 MiB even when asked not to."""
    if "pyarrow" not in sys.modules and limits.host_bytes() < _ROOMY:
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")


def give_back_memory() -> None:
    if arrow := sys.modules.get("pyarrow"):
        arrow.default_memory_pool().release_unused()
    if trim := getattr(_LIBC, "malloc_trim", None):
        trim(0)


def discard(array: Array) -> None:
    """Hand back the whole huge pages of an array whose values are no longer needed."""
    start = -(-array.ctypes.data // _HUGE_PAGE) * _HUGE_PAGE
    size = (array.ctypes.data + array.nbytes - start) // _HUGE_PAGE * _HUGE_PAGE
    if size > 0:
        forget_pages(start, size)


def forget_pages(address: int, size: int) -> None:
    """Those of a mapped file are read again when they are needed, and any others are lost."""
    _LIBC.madvise(ctypes.c_void_p(address), ctypes.c_size_t(size), mmap.MADV_DONTNEED)


@contextmanager
def keeping_at_most(size: int) -> Iterator[None]:
    """glibc has a heap for each thread, whose end no trim reaches. Meanwhile that stays this
    short, and larger blocks get pages of their own."""
    _set_thresholds(min(size, _USUAL_BLOCK), min(size, 2 * _USUAL_BLOCK))
    try:
        yield
    finally:
        keep_freed_memory()


def keep_freed_memory() -> None:
    """As much as glibc ever would by itself. With less, temporaries get new pages every time."""
    _set_thresholds(_USUAL_BLOCK, 2 * _USUAL_BLOCK)


def _set_thresholds(block: int, end: int) -> None:
    if set_option := getattr(_LIBC, "mallopt", None):
        set_option(_M_MMAP_THRESHOLD, block)
        set_option(_M_TRIM_THRESHOLD, end)
