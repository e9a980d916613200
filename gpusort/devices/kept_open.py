"""Devices that stay open between Python's calls, with their code loaded and buffers pinned."""

import os
import threading
from functools import cache

from gpusort.devices.group import DeviceGroup
from gpusort.devices.selection import for_small_input, nearest, open_devices

_groups: dict[str, DeviceGroup] = {}
_opening = threading.Lock()
os.register_at_fork(after_in_child=_groups.clear)  # their threads do not survive a fork

_nearest = cache(nearest)  # the visible GPUs never change


def for_host_data(devices: str, size: int) -> DeviceGroup:
    """For an input of `size` bytes, in the host's memory or in files."""
    has_gpu = any(group.kind != "cpu" for group in list(_groups.values()))
    return _group(devices if has_gpu else for_small_input(devices, size))


def for_gpu_data(devices: str, gpu: int, count: int) -> DeviceGroup:
    """Opening a GPU takes memory there, so only the `count` that will work are opened."""
    return _group(_nearest(devices, gpu, count))


def _group(devices: str) -> DeviceGroup:
    with _opening:
        if devices not in _groups:
            _groups[devices] = open_devices(devices)
        return _groups[devices]
