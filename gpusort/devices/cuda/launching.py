"""Kernel launches, straight through the driver.

Launches are much of a small sort's time, and sixteen devices wait for each other's. CuPy converts
every argument by itself. All parameters of our kernels are made of 64-bit fields, so they can be
handed over as one run of bytes.
"""

import ctypes
from functools import cache
from typing import Any

from cuda.bindings import driver

from gpusort.devices.cuda.gpu import checked

_MOST_BYTES = 4096  # of a kernel's parameters
_END, _BUFFER_POINTER, _BUFFER_SIZE = 0, 1, 2  # the CU_LAUNCH_PARAM_ constants of cuda.h


@cache
def _launch_kernel() -> Any:
    function, pointer = ctypes.CDLL("libcuda.so.1").cuLaunchKernel, ctypes.c_void_p
    function.argtypes = [pointer, *[ctypes.c_uint] * 7, pointer, pointer, pointer]
    return function


class Launcher:
    """For one stream, and one thread at a time. The driver copies the parameters as it launches."""

    def __init__(self, stream: Any) -> None:
        self._launch, self._stream = _launch_kernel(), stream.ptr
        self._parameters, self._size = ctypes.create_string_buffer(_MOST_BYTES), ctypes.c_size_t()
        self._extra = (ctypes.c_void_p * 5)(
            *(_BUFFER_POINTER, ctypes.addressof(self._parameters)),
            *(_BUFFER_SIZE, ctypes.addressof(self._size)),
            _END,
        )

    def launch(
        self, function: int, blocks: int, threads: int, shared_bytes: int, parameters: bytes
    ) -> None:
        self._parameters.raw, self._size.value = parameters, len(parameters)
        shape = blocks, 1, 1, threads, 1, 1, shared_bytes
        if status := self._launch(function, *shape, self._stream, None, self._extra):
            checked((driver.CUresult(status),))
