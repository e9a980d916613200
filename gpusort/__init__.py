"""Sort datasets on GPUs. Only the names exported here are public."""

import importlib
import os
from typing import TYPE_CHECKING

from gpusort.errors import (
    CapacityError,
    DeviceError,
    GpusortError,
    InputError,
    OptionError,
    ServiceError,
    VerificationError,
)

if TYPE_CHECKING:
    from gpusort.api import argsort, sort, sort_file
    from gpusort.client import Client

__all__ = [
    "CapacityError",
    "Client",
    "DeviceError",
    "GpusortError",
    "InputError",
    "OptionError",
    "ServiceError",
    "VerificationError",
    "argsort",
    "sort",
    "sort_file",
]

# CUDA reads this once, as it starts. With its default of 8 queues, more slices would take turns.
os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "32")


def __getattr__(name: str) -> object:
    # The sort loads on first use, so that the API process, clients and `--help` do without it.
    if name in __all__:
        module = importlib.import_module("gpusort.client" if name == "Client" else "gpusort.api")
        return globals().setdefault(name, getattr(module, name))
    raise AttributeError(f"module 'gpusort' has no attribute {name!r}")
