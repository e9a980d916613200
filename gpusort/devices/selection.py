"""From a choice such as "cuda:0/8" to open devices."""

import logging
import re
from collections.abc import Sequence
from typing import TypeVar

from gpusort.devices.base import MAX_DEVICES, Device
from gpusort.devices.cpu.device import CpuDevice
from gpusort.devices.cuda import count_gpus
from gpusort.devices.group import DeviceGroup
from gpusort.errors import DeviceError, OptionError
from gpusort.parallel import usable_cores
from gpusort.tuning import Tuning

T = TypeVar("T")

_log = logging.getLogger("gpusort")
_CHOICE = re.compile(
    r"auto | cpu(:(?P<threads>\d{1,9}))?"
    r"| cuda(:(?P<gpus>\d{1,9}(,\d{1,9})*) | :(?P<sliced>\d{1,9})/(?P<slices>\d{1,9}))?",
    re.VERBOSE,
)


def open_devices(
    devices: str = "auto",
    *,
    peer_access: bool = True,
    share: tuple[int, int] = (0, 1),
    tuning: Tuning | None = None,
) -> DeviceGroup:
    """Open the chosen devices or, with `share=(i, n)`, the i-th of n disjoint parts of them."""
    tuning = tuning or Tuning()
    choice = _CHOICE.fullmatch(str(devices))
    if choice is None:
        raise OptionError(
            f"Cannot read the devices {devices!r}. "
            "Use auto, cuda, cuda:0,1,3, cuda:0/8, cpu or cpu:4."
        )
    opened: Sequence[Device]
    if devices.startswith("cuda") or (devices == "auto" and _has_gpu()):
        opened = _open_cuda(choice, peer_access, share, tuning)
    else:
        workers = share[1]  # each gets a thread, however few cores there are
        threads = int(choice["threads"] or min(max(usable_cores(), workers), MAX_DEVICES * workers))
        opened = [CpuDevice(index, tuning) for index in _part(range(threads), share, devices)]
        if peer_access:
            for device in opened:
                device.peers.update(opened)
    return DeviceGroup(opened, tuning)


def for_small_input(devices: str, size: int) -> str:
    """The choice for an input of `size` bytes on the host, in a process with no GPU open."""
    return "cpu" if devices == "auto" and size < Tuning.least_bytes_to_open_gpu else devices


def nearest(devices: str, gpu: int, count: int) -> str:
    """The choice narrowed to `count` whole GPUs, for data that lies on `gpu`, which comes first."""
    choice = _CHOICE.fullmatch(str(devices))
    if choice is None or devices.startswith("cpu") or choice["slices"]:
        return devices
    gpus = sorted(_chosen_gpus(choice), key=lambda index: index != gpu)
    return "cuda:" + ",".join(map(str, gpus[: min(count, MAX_DEVICES)]))


def _has_gpu() -> bool:
    try:
        count_gpus()
    except DeviceError as reason:
        _log.warning("Sorting on the CPU. %s", reason)
        return False
    return True


def _open_cuda(
    choice: re.Match[str], peer_access: bool, share: tuple[int, int], tuning: Tuning
) -> Sequence[Device]:
    gpus = _chosen_gpus(choice)

    from gpusort.devices.cuda.opening import open_gpus, open_slices

    if choice["slices"]:
        slices = int(choice["slices"])
        mine = _part(range(slices), share, choice[0])
        return open_slices(gpus[0], slices, mine, peer_access, tuning)
    return open_gpus(_part(gpus, share, choice[0]), peer_access, tuning)


def _chosen_gpus(choice: re.Match[str]) -> list[int]:
    named = choice["gpus"] or choice["sliced"]
    gpus = [int(gpu) for gpu in named.split(",")] if named else []
    if len(set(gpus)) < len(gpus):
        raise OptionError(f"{choice[0]} names a GPU twice. To cut one GPU in two, use cuda:0/2.")
    try:
        visible = count_gpus()
    except DeviceError as reason:
        raise DeviceError(f"Cannot use {choice[0]}. {reason} Or choose the cpu.") from None
    if absent := [gpu for gpu in gpus if gpu >= visible]:
        raise DeviceError(
            f"There is no GPU {absent[0]}: the visible ones are numbered 0 to {visible - 1}. "
            "Choose among those, or check CUDA_VISIBLE_DEVICES."
        )
    return gpus or list(range(visible))


def _part(items: Sequence[T], share: tuple[int, int], devices: str) -> Sequence[T]:
    index, parts = share
    if not items or len(items) > MAX_DEVICES * parts:
        raise OptionError(
            f"{devices} makes {len(items)} devices, but one sort runs on 1 to {MAX_DEVICES}. "
            "Choose a number in that range, or divide the devices among more workers."
        )
    if len(items) < parts:
        raise DeviceError(
            f"{devices} makes {len(items)} device(s), too few for {parts} workers. "
            "Start fewer workers, or make more devices, as cuda:0/4 and cpu:4 do."
        )
    return items[len(items) * index // parts : len(items) * (index + 1) // parts]
