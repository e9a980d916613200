"""The things that sort: GPUs, slices of a GPU, and CPU threads."""

from gpusort.devices.base import MAX_DEVICES, Audit, Device, Reader, Writer
from gpusort.devices.buffers import Buffer, Numbering, OwnershipError, WordRun
from gpusort.devices.group import DeviceGroup
from gpusort.devices.selection import open_devices

__all__ = [
    "MAX_DEVICES",
    "Audit",
    "Buffer",
    "Device",
    "DeviceGroup",
    "Numbering",
    "OwnershipError",
    "Reader",
    "WordRun",
    "Writer",
    "open_devices",
]
