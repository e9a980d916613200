"""The oldest GPU and driver that will do. Versions are CUDA's: 12050 is 12.5."""

from gpusort.errors import DeviceError

_OLDEST_CAPABILITY = 70  # the kernels' warps vote with instructions that came with Volta
_OLDEST_FOR_CUDA_13 = 75
_DRIVER_FOR_SLICES = 12050  # which makes streams for green contexts


def check_gpu(index: int, model: str, capability: int, runtime_version: int) -> None:
    """A `capability` of 70 is compute capability 7.0."""
    what = f"GPU {index} ({model}) is sm_{capability}"
    if capability < _OLDEST_CAPABILITY:
        raise DeviceError(
            f"{what}, but gpusort needs sm_{_OLDEST_CAPABILITY} or later. "
            "Choose other devices, such as cpu."
        )
    if capability < _OLDEST_FOR_CUDA_13 and runtime_version >= 13000:
        raise DeviceError(
            f"{what}, but CUDA 13 needs sm_{_OLDEST_FOR_CUDA_13} or later. "
            "Install gpusort with its cuda12 extra instead."
        )


def check_driver(driver_version: int, runtime_version: int) -> None:
    """A driver runs every runtime of its own major version. Version 0 is no driver at all."""
    if 0 < driver_version // 1000 < runtime_version // 1000:
        cure = "Update the driver"
        if driver_version >= 12000:
            cure += ", or install gpusort with its cuda12 extra instead"
        raise DeviceError(
            f"The NVIDIA driver is for CUDA {_written(driver_version)}, but this installation "
            f"needs one for CUDA {runtime_version // 1000}. {cure}."
        )


def check_slices(driver_version: int) -> None:
    if driver_version < _DRIVER_FOR_SLICES:
        raise DeviceError(
            f"Slices need a driver for CUDA {_written(_DRIVER_FOR_SLICES)} or later, but this one "
            f"is for {_written(driver_version)}. Update it, or choose whole GPUs, such as cuda:0."
        )


def _written(version: int) -> str:
    return f"{version // 1000}.{version % 1000 // 10}"
