"""Where a CUDA device's buffers come from. Call everything with its GPU current."""

from contextlib import suppress
from typing import Any

import cupy
from cupy.cuda import runtime

_LEAST_CAP = 2**18  # blocks are rounded up, and the smallest sort needs a few


class Memory:
    """CuPy's plain pool or, under a limit, a pool that is capped.

    An allocator that the caller has set is passed over, since peers may not reach its memory.
    """

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self._shared, self._capped = cupy.get_default_memory_pool(), cupy.cuda.MemoryPool()
        self._pool = self._shared
        self._claims = 0

    def allocate(self, size: int) -> Any:
        try:
            return self._from_pool(size)
        except MemoryError:
            if not self._claims or self._pool.free_bytes() < size:
                raise
        # A plan counts bytes, and cannot foresee that they will be free only in scattered gaps.
        return _HostBlock(size, self._stream).pointer()

    def claim(self, size: int) -> None:
        """The pool keeps a block that is freed, cuts later buffers from it, and joins the gaps."""
        with suppress(MemoryError):  # without it, buffers get blocks of their own
            self._from_pool(size)
        self._claims += 1

    def end_claim(self) -> None:
        self._claims -= 1

    def limit(self, size: int | None) -> None:
        self._shared.free_all_blocks(self._stream)
        self._capped.free_all_blocks()
        self._capped.set_limit(max(size or 0, _LEAST_CAP))
        self._pool = self._shared if size is None else self._capped

    def free_bytes(self) -> int:
        return int(runtime.memGetInfo()[0] + self._shared.free_bytes() + self._capped.free_bytes())

    def _from_pool(self, size: int) -> Any:
        try:
            return self._pool.malloc(size)
        except MemoryError:  # what the other pool has cached was counted as free
            self._shared.free_all_blocks()
            return self._pool.malloc(size)


class _HostBlock:
    """Pinned memory, which every GPU reaches over its bus, though slowly."""

    def __init__(self, size: int, stream: Any) -> None:
        self._stream = stream
        flags = runtime.hostAllocPortable | runtime.hostAllocMapped
        self._pinned = cupy.cuda.PinnedMemory(size, flags)

    def pointer(self) -> Any:
        address, size = self._pinned.ptr, self._pinned.size
        memory = cupy.cuda.UnownedMemory(address, size, self, runtime.getDevice())
        return cupy.cuda.MemoryPointer(memory, 0)

    def __del__(self) -> None:
        self._stream.synchronize()  # queued kernels may still use it
