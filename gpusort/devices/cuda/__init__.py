"""GPUs and their slices. Importing this package loads no CUDA; its modules may."""

from gpusort.devices.cuda.requirements import check_driver
from gpusort.errors import DeviceError


def count_gpus() -> int:
    """How many GPUs are visible: at least one, or a DeviceError that says why not."""
    try:
        import cupy
    except ImportError:
        raise DeviceError(
            "GPU support is not installed: install gpusort with its cuda12 or cuda13 extra."
        ) from None
    try:
        check_driver(cupy.cuda.runtime.driverGetVersion(), cupy.cuda.runtime.runtimeGetVersion())
        return int(cupy.cuda.runtime.getDeviceCount())
    except cupy.cuda.runtime.CUDARuntimeError as error:
        raise DeviceError(
            f"No GPU was found ({error}): check the driver and CUDA_VISIBLE_DEVICES."
        ) from None
