"""Make devices of whole GPUs or of slices of one, and find out which reach each other."""

import logging
from collections.abc import Sequence
from functools import cache
from itertools import permutations
from typing import Any

import cupy
import numpy as np
from cuda.bindings import driver
from cupy.cuda import runtime

from gpusort.devices.cuda.device import CudaDevice
from gpusort.devices.cuda.gpu import Gpu, checked, get_gpu
from gpusort.devices.cuda.requirements import check_slices
from gpusort.devices.cuda.staging import Staging
from gpusort.errors import DeviceError
from gpusort.report import DeviceInfo, DeviceKind
from gpusort.tuning import Tuning

_log = logging.getLogger("gpusort")
_PEER_ACCESS_ALREADY_ENABLED = 704
_IGNORE_CLUSTERS = 1  # lets slices be cut more finely; no kernel here uses thread block clusters


def open_gpus(indices: Sequence[int], peer_access: bool, tuning: Tuning) -> list[CudaDevice]:
    staging, devices = Staging(tuning), []
    for gpu in map(get_gpu, indices):
        with gpu.current():
            info = _describe(gpu, f"cuda:{gpu.index}", "gpu", gpu.model, 1)
            stream = cupy.cuda.Stream(non_blocking=True)
            devices.append(CudaDevice(info, gpu, stream, gpu.multiprocessors, staging, tuning))
    return _connected(devices) if peer_access else devices


def open_slices(
    index: int, count: int, wanted: Sequence[int], peer_access: bool, tuning: Tuning
) -> list[CudaDevice]:
    check_slices(runtime.driverGetVersion())
    gpu, staging, devices = get_gpu(index), Staging(tuning), []
    with gpu.current():
        for number in wanted:
            context, multiprocessors = _green_context(gpu, count, number)
            model = f"{multiprocessors} of {gpu.multiprocessors} SMs of {gpu.model}"
            info = _describe(gpu, f"cuda:{index}/{count}#{number}", "slice", model, count)
            stream = cupy.cuda.Stream.from_external(_GreenStream(context))
            devices.append(CudaDevice(info, gpu, stream, multiprocessors, staging, tuning))
    return _connected(devices) if peer_access else devices


def _describe(gpu: Gpu, name: str, kind: DeviceKind, model: str, sharers: int) -> DeviceInfo:
    memory_bytes = gpu.memory_bytes // sharers
    return DeviceInfo(name=name, kind=kind, uuid=gpu.uuid, model=model, memory_bytes=memory_bytes)


class _GreenStream:
    """A stream whose kernels run only on the multiprocessors of one green context."""

    def __init__(self, context: Any) -> None:
        flags = driver.CUstream_flags.CU_STREAM_NON_BLOCKING
        self._handle = checked(driver.cuGreenCtxStreamCreate(context, flags, 0))

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, int(self._handle)


@cache
def _green_context(gpu: Gpu, count: int, number: int) -> tuple[Any, int]:
    """One of `count` equal, disjoint sets of multiprocessors, and its size."""
    kind = driver.CUdevResourceType.CU_DEV_RESOURCE_TYPE_SM
    whole = checked(driver.cuDeviceGetDevResource(gpu.handle, kind))
    # The driver rounds a size up to its own granularity, so try smaller ones until all fit.
    for size in range(gpu.multiprocessors // count, 0, -1):
        split = driver.cuDevSmResourceSplitByCount(count, whole, _IGNORE_CLUSTERS, size)
        parts, found, _ = checked(split)
        if found == count:
            description = checked(driver.cuDevResourceGenerateDesc([parts[number]], 1))
            flags = driver.CUgreenCtxCreate_flags.CU_GREEN_CTX_DEFAULT_STREAM
            context = checked(driver.cuGreenCtxCreate(description, gpu.handle, flags))
            return context, int(parts[number].sm.smCount)
    raise DeviceError(
        f"The {gpu.multiprocessors} multiprocessors of GPU {gpu.index} cannot be cut into "
        f"{count} slices. Ask for fewer."
    )


def _connected(devices: list[CudaDevice]) -> list[CudaDevice]:
    """Grant peer access wherever a test pattern arrives whole: a driver's word is not enough."""
    patterns = {}
    for seed, device in enumerate(devices):
        with device.active():
            pattern = np.random.default_rng(seed).integers(2**64, size=2**13, dtype=np.uint64)
            patterns[device] = pattern, device.from_host(pattern)
    for reader, owner in permutations(devices, 2):
        pattern, remote = patterns[owner]
        with reader.active():
            if not _enable_access(reader.gpu, owner.gpu):
                continue
            reader.peers.add(owner)
            local = reader.allocate(pattern.size, pattern.dtype)
            reader.copy(remote, local)
            if not np.array_equal(reader.to_host(local), pattern):
                _log.warning("%s misreads %s, so it will copy instead.", reader.name, owner.name)
                reader.peers.remove(owner)
                if reader.gpu is not owner.gpu:
                    runtime.deviceDisablePeerAccess(owner.gpu.index)
    return devices


def _enable_access(reader: Gpu, owner: Gpu) -> bool:
    if reader is owner:
        return True
    if not runtime.deviceCanAccessPeer(reader.index, owner.index):
        return False
    try:
        runtime.deviceEnablePeerAccess(owner.index)
    except runtime.CUDARuntimeError as error:  # also where a GPU has more peers than it can map
        return bool(error.status == _PEER_ACCESS_ALREADY_ENABLED)
    return True
