"""A physical GPU: what the devices on it share."""

import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from ctypes import c_void_p
from functools import cache
from itertools import product
from typing import Any

import cupy
from cuda.bindings import driver

from gpusort.devices.cuda import compiler
from gpusort.devices.cuda.programs import SHARING_KERNELS, VALUES, WORDS, Program, all_programs
from gpusort.devices.cuda.radix import RadixSorter
from gpusort.devices.cuda.requirements import check_gpu
from gpusort.errors import DeviceError
from gpusort.keys import DType
from gpusort.tuning import Tuning


def checked(reply: tuple[Any, ...]) -> Any:
    """What a driver call returned, once its status is known to be good."""
    status, *results = reply
    if status != driver.CUresult.CUDA_SUCCESS:
        raise DeviceError(f"The CUDA driver reported {status.name}. Check the GPU with nvidia-smi.")
    return results[0] if len(results) == 1 else results


def _current_context() -> int:
    return int(driver.cuCtxGetCurrent()[1])


class Activation:
    """Makes a GPU and a stream current for a block. A class, since every turn pays for one."""

    def __init__(self, gpu: "Gpu", stream: Any) -> None:
        self._gpu, self._stream = gpu, stream

    def __enter__(self) -> None:
        # CuPy's own `with` goes back to GPU 0, and so opens a context on a GPU that is not ours.
        self._previous = _current_context()
        if self._previous != self._gpu.context:
            cupy.cuda.runtime.setDevice(self._gpu.index)
        self._stream.__enter__()

    def __exit__(self, *error: object) -> None:
        self._stream.__exit__(*error)
        if self._previous and self._previous != self._gpu.context:
            driver.cuCtxSetCurrent(driver.CUcontext(self._previous))


class Gpu:
    def __init__(self, index: int) -> None:
        properties = cupy.cuda.runtime.getDeviceProperties(index)
        self.index = index
        self.model: str = properties["name"].decode()
        self.memory_bytes: int = properties["totalGlobalMem"]
        self.multiprocessors: int = properties["multiProcessorCount"]
        self.sm_shared_bytes: int = properties["sharedMemPerMultiprocessor"]
        self.architecture = f"{properties['major']}{properties['minor']}"
        check_gpu(index, self.model, int(self.architecture), cupy.cuda.runtime.runtimeGetVersion())
        self.handle = checked(driver.cuDeviceGet(index))
        raw_uuid = checked(driver.cuDeviceGetUuid(self.handle)).bytes
        self.uuid = f"GPU-{uuid.UUID(bytes=bytes(raw_uuid))}"
        self.context = int(checked(driver.cuDevicePrimaryCtxRetain(self.handle)))
        self.kernels: dict[tuple[Program, str], c_void_p] = {}
        self.sorters: dict[tuple[DType, DType | None], RadixSorter] = {}
        self._modules: dict[Program, Any] = {}
        self._preparing = threading.Lock()
        self._prepared: set[Tuning] = set()

    def current(self) -> "Activation":
        return Activation(self, nullcontext())

    def load_kernel(self, program: Program, name: str) -> c_void_p:
        """The driver's handle, which is good for as long as the module is kept."""
        kernel = self._load_module(program).get_function(name)
        if name in SHARING_KERNELS:
            kernel.max_dynamic_shared_size_bytes = program.shared_bytes
        return self.kernels.setdefault((program, name), c_void_p(kernel.kernel.ptr))

    def load_sorter(self, word: DType, value: DType | None) -> RadixSorter:
        with self.current():
            sorter = RadixSorter(word, value, self.architecture)
        return self.sorters.setdefault((word, value), sorter)

    def prepare(self, tuning: Tuning) -> None:
        """Compile and load every variant, on all cores."""
        with self._preparing, ThreadPoolExecutor() as pool:
            if tuning not in self._prepared:
                sorters = [pool.submit(self.load_sorter, *pair) for pair in product(WORDS, VALUES)]
                list(pool.map(self._load_module, all_programs(self.sm_shared_bytes, tuning)))
                for sorter in sorters:
                    sorter.result()
                self._prepared.add(tuning)

    def _load_module(self, program: Program) -> Any:
        if program not in self._modules:
            with self.current():
                module = cupy.RawModule(path=str(compiler.cubin(program, self.architecture)))
                module.compile()
            self._modules.setdefault(program, module)
        return self._modules[program]


get_gpu = cache(Gpu)
