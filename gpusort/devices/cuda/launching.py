"""Kernel launches, straight through the driver.

Launches are much of a small sort's time, and sixteen devices wait for each other's. CuPy converts
every argument by itself. All parameters of our kernels are made of 64-bit fields, so they can be
handed over as one run of bytes.
"""

import ctypes
from functools import cache
from struct import pack
from typing import Any, TypeAlias

from cuda.bindings import driver

from gpusort.devices.buffers import Buffer
from gpusort.devices.cuda.gpu import checked

# A buffer arrives as a pointer, bytes as a struct, an integer as an Index, and None as null.
Argument: TypeAlias = Buffer | bytes | int | None

_MOST_BYTES = 4096  # of a kernel's parameters
_END, _BUFFER_POINTER, _BUFFER_SIZE = 0, 1, 2  # the CU_LAUNCH_PARAM_ constants of cuda.h


def struct(*fields: int) -> bytes:
    """A kernel argument passed by value, all of whose fields are 64 bits wide."""
    return pack(f"{len(fields)}Q", *fields)


@cache
def _launch_kernel() -> Any:
    """Without `argtypes`, which would double the time of a call. So pointers must be c_void_p."""
    return ctypes.CDLL("libcuda.so.1").cuLaunchKernel


class Launcher:
    """For one stream, and one thread at a time. The driver copies the parameters as it launches."""

    def __init__(self, stream: Any) -> None:
        self._launch, self._stream = _launch_kernel(), ctypes.c_void_p(stream.ptr)
        self._parameters, self._size = ctypes.create_string_buffer(_MOST_BYTES), ctypes.c_size_t()
        self._extra = (ctypes.c_void_p * 5)(
            *(_BUFFER_POINTER, ctypes.addressof(self._parameters)),
            *(_BUFFER_SIZE, ctypes.addressof(self._size)),
            _END,
        )

    def launch(
        self, kernel: ctypes.c_void_p, blocks: int, threads: int, shared: int, parameters: bytes
    ) -> None:
        self._parameters.raw, self._size.value = parameters, len(parameters)
        grid, block = (int(blocks), 1, 1), (threads, 1, 1)
        if status := self._launch(kernel, *grid, *block, shared, self._stream, None, self._extra):
            checked((driver.CUresult(status),))
