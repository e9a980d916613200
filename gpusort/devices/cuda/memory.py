"""Where a CUDA device's buffers come from. Call everything with its GPU current."""

from contextlib import suppress
from typing import Any

import cupy
from cupy.cuda import runtime

_LEAST_CAP = 2**18  # blocks are rounded up, and the smallest sort needs a few


class Memory:
    """CuPy's pool, which the caller's arrays share, or under a limit a pool that is capped."""

    def __init__(self, stream: Any) -> None:
        self._stream, self._is_limited = stream, False
        self._shared, self._capped = cupy.get_default_memory_pool(), cupy.cuda.MemoryPool()

    def allocate(self, size: int) -> Any:
        if not self._is_limited:
            return cupy.cuda.alloc(size)
        try:
            return self._capped.malloc(size)
        except MemoryError:  # what the other pool has cached was counted as free
            self._shared.free_all_blocks()
            return self._capped.malloc(size)

    def claim(self, size: int) -> None:
        """The pool keeps a block that is freed, cuts later buffers from it, and joins the gaps."""
        with suppress(MemoryError):  # without it, buffers get blocks of their own
            self.allocate(size)

    def limit(self, size: int | None) -> None:
        self._shared.free_all_blocks(self._stream)
        self._capped.free_all_blocks()
        self._capped.set_limit(max(size or 0, _LEAST_CAP))
        self._is_limited = size is not None

    def free_bytes(self) -> int:
        return int(runtime.memGetInfo()[0] + self._shared.free_bytes() + self._capped.free_bytes())
