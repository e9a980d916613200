"""The arrays of other libraries, such as PyTorch and JAX.

They come and go by DLPack, without a copy: as NumPy arrays on the host, and as CuPy arrays on a
GPU. None of those libraries is loaded for their sake.
"""

import ctypes
import sys
from typing import Any, NamedTuple

import numpy as np

from gpusort.devices.cuda import count_gpus
from gpusort.errors import InputError
from gpusort.keys.key_type import BFLOAT16, KeyType

# From DLPack: kinds of device, kinds of element, and streams that can be made to wait.
_ON_HOST = (1, 3)  # plain and pinned memory
_ON_GPU = (2, 13)  # device and managed memory
_FLOAT, _BFLOAT = 2, 4
_NO_STREAM, _DEFAULT_STREAM = -1, 1
_TYPE_CODE_OFFSET = 20  # in a DLTensor, after its address, its device and its number of axes

_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def is_tensor(data: object) -> bool:
    return hasattr(type(data), "__dlpack__")


def as_array(tensor: Any, *, for_indices: bool) -> tuple[Any, KeyType | None]:
    """The same memory, and its key type if that is not the dtype's."""
    if getattr(tensor, "requires_grad", False):
        if not for_indices:
            raise InputError(
                "The tensor needs gradients, which a sorted copy would lose. Gather by its "
                "argsort, as in x.gather(-1, gpusort.argsort(x, axis=-1)), or sort x.detach()."
            )
        tensor = tensor.detach()
    if _is_pytorch(tensor):  # it can put off a negation, which DLPack would drop
        tensor = tensor.resolve_neg()
    is_bfloat16 = str(getattr(tensor, "dtype", "")).endswith("bfloat16")
    try:
        array = _imported(tensor, _FLOAT if is_bfloat16 else None)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(
            f"The {type(tensor).__name__} cannot be read by DLPack ({error}). Pass a dense one of "
            "bool, integers or floats of 16 to 64 bits, that lies on the CPU or on one NVIDIA GPU."
        ) from None
    return array, BFLOAT16 if is_bfloat16 else None


def like(tensor: Any, array: Any, key_type: KeyType | None) -> Any:
    """The array as the same kind of tensor. A library that cannot make one gets the array."""
    is_bfloat16 = key_type is BFLOAT16
    type_code = _BFLOAT if is_bfloat16 else None
    if _is_pytorch(tensor):
        return sys.modules["torch"].from_dlpack(_finished(array, type_code))
    if hasattr(tensor, "__array_namespace__"):
        library = tensor.__array_namespace__()
    else:
        library = sys.modules.get(type(tensor).__module__.partition(".")[0])
    if from_dlpack := getattr(library, "from_dlpack", None):
        return from_dlpack(_Offer(array.__dlpack_device__(), _finished(array, type_code)))
    if is_bfloat16:
        raise InputError(
            f"A sorted {type(tensor).__name__} comes back as a NumPy or CuPy array, which cannot "
            "hold bfloat16. Take its values by argsort, or convert it to float32."
        )
    return array


def _is_pytorch(tensor: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(tensor, torch.Tensor)


def _imported(tensor: Any, type_code: int | None) -> Any:
    device = kind, index = tensor.__dlpack_device__()
    if kind in _ON_HOST:
        return np.from_dlpack(_Offer(device, _retyped(tensor.__dlpack__(), type_code)))
    if kind not in _ON_GPU:
        raise BufferError("it lies on another kind of device")
    if "cupy" not in sys.modules:
        count_gpus()  # which says what to install
    import cupy

    # PyTorch has queued its work already, so waiting for the GPU is enough. Others may not have.
    stream = _NO_STREAM if _is_pytorch(tensor) else _DEFAULT_STREAM
    with cupy.cuda.Device(index) as gpu:  # PyTorch hands over only what lies on the current GPU
        capsule = _retyped(tensor.__dlpack__(stream=stream), type_code)
        gpu.synchronize()
        return cupy.from_dlpack(_Offer(device, capsule))


def _finished(array: Any, type_code: int | None) -> Any:
    """The capsule of an array on which no work is left, so that any stream may use it."""
    if isinstance(array, np.ndarray):
        return _retyped(array.__dlpack__(), type_code)
    array.device.synchronize()
    return _retyped(array.__dlpack__(stream=_NO_STREAM), type_code)


def _retyped(capsule: Any, type_code: int | None) -> Any:
    """With another kind of element, if one is given. So bfloat16 can pass as float16."""
    if type_code is not None:
        address = _capsule_pointer(capsule, b"dltensor") + _TYPE_CODE_OFFSET
        ctypes.c_uint8.from_address(address).value = type_code
    return capsule


class _Offer(NamedTuple):
    """A capsule that is ready, for a library that wants to ask for it."""

    device: tuple[int, int]
    capsule: Any

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.device

    def __dlpack__(self, **_: object) -> Any:
        return self.capsule
