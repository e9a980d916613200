"""The functions that Python users call."""

import os
import sys
import threading
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, TypeAlias, TypeVar

import numpy as np

from gpusort import words
from gpusort.devices import DeviceGroup, open_devices
from gpusort.devices.selection import nearest
from gpusort.errors import InputError
from gpusort.limits import Limits
from gpusort.pipeline.files import sort_files
from gpusort.report import Metrics
from gpusort.spec import parse_spec
from gpusort.tuning import Tuning

ArrayT = TypeVar("ArrayT")
StrPath: TypeAlias = str | os.PathLike[str]

# Devices stay open between calls, with their code loaded and their buffers pinned.
_groups: dict[str, DeviceGroup] = {}
_opening = threading.Lock()
os.register_at_fork(after_in_child=_groups.clear)  # their threads do not survive a fork


def sort(
    array: ArrayT,
    *,
    descending: bool = False,
    devices: str = "auto",
    device_count: int | None = None,
) -> ArrayT:
    """A sorted, verified copy of a 1-D NumPy or CuPy array, of the same kind and dtype.

    The sort is stable in both directions, and NaN and NaT come last. `devices` is one of auto,
    cuda, cuda:0,1,3, cuda:0/8, cpu and cpu:4. `device_count` uses that many of them, instead of
    as many as pay off.
    """
    request = _request(False, descending, device_count)
    result: ArrayT = _sort_on(devices, _checked(array), request)
    return result


def argsort(
    array: Any, *, descending: bool = False, devices: str = "auto", device_count: int | None = None
) -> Any:
    """The int64 indices that put `array` in the order of `sort`, as the same kind of array."""
    request = _request(True, descending, device_count)
    return _sort_on(devices, _checked(array), request)


def sort_file(
    source: StrPath | Sequence[StrPath],
    destination: StrPath,
    *,
    devices: str = "auto",
    memory_limit: int | str | None = None,
    gpu_memory_limit: int | str | None = None,
    spill_dir: StrPath | None = None,
    **options: object,
) -> Metrics:
    """Sort a file, or several as their concatenation, and return the job's metrics.

    Each is a path or an s3:// URL, and a folder stands for its files. `options` are those of
    `POST /sort`. The destination appears whole or not at all, and may be the source itself.
    What does not fit in the limits, such as "4GiB", waits in `spill_dir`.
    """
    spec = parse_spec(options)
    spec.check_without_service()
    sources = [source] if isinstance(source, str | os.PathLike) else source
    limits, group = Limits.parse(memory_limit, gpu_memory_limit, spill_dir), _group(devices)
    with group.within(limits):
        return sort_files(list(sources), destination, spec, group)["metrics"]


def _group(devices: str) -> DeviceGroup:
    with _opening:
        if devices not in _groups:
            _groups[devices] = open_devices(devices)
        return _groups[devices]


@lru_cache(typed=True)
def _request(indices: bool, descending: bool, device_count: int | None) -> words.Request:
    spec = parse_spec({"descending": descending, "device_count": device_count})
    return words.Request(spec.descending, indices, spec.device_count)


def _is_cupy(array: object) -> bool:
    cupy = sys.modules.get("cupy")  # whoever holds a CuPy array has imported it
    return cupy is not None and isinstance(array, cupy.ndarray)


def _checked(array: Any) -> Any:
    if isinstance(array, np.ma.MaskedArray):
        raise InputError("A sort would lose the array's mask. Pass its filled() or compressed().")
    try:
        array = array if _is_cupy(array) else np.asarray(array)
    except ValueError as error:
        raise InputError(f"That is not an array ({error}). Pass a flat one.") from None
    if array.ndim != 1:
        raise InputError(
            f"The array has shape {array.shape}, but only 1-D arrays can be sorted. "
            "Flatten it, or pass the column to sort."
        )
    return array


def _sort_on(devices: str, array: Any, request: words.Request) -> Any:
    if _is_cupy(array):  # opening a GPU takes memory there, so only those that will work are opened
        count = request.device_count or max(1, array.size // Tuning.rows_per_gpu)
        devices = nearest(devices, array.device.id, count)
    return sort_array(array, request, _group(devices))


def sort_array(array: Any, request: words.Request, group: DeviceGroup) -> Any:
    dtype = np.dtype(np.int64) if request.indices else array.dtype
    if not _is_cupy(array):
        return _sort_on_host(group, array, dtype, request)
    if group.kind != "cpu":
        return _sort_on_gpu(group, array, dtype, request)
    with array.device:
        return sys.modules["cupy"].asarray(_sort_on_host(group, array.get(), dtype, request))


def _sort_on_host(group: DeviceGroup, array: Any, dtype: Any, request: words.Request) -> Any:
    source = words.HostSource.of(array)
    with group.lock:
        sink = words.ArraySink(source.rows, dtype)
        if words.fits_at_once(group, source, request):
            words.sort(group, words.make_plan(group, source, request).count, source, sink, request)
            return sink.array

        from gpusort.pipeline import rows  # it loads Arrow, which words do without

        options = {"descending": request.descending, "device_count": request.device_count}
        spec = parse_spec({**options, "output": "indices" if request.indices else "sorted"})
        rows.sort_array(array, sink.array, spec, group)
    return sink.array


def _sort_on_gpu(group: DeviceGroup, array: Any, dtype: Any, request: words.Request) -> Any:
    from gpusort.words.cupy_ends import CupySink, CupySource

    # With nothing to upload, running out of memory is found out sooner than it is foreseen.
    source = CupySource(array)
    count = words.count_that_pays(group, source.rows, request)
    sink = CupySink(array.device, source.rows, dtype, group.devices[:count])
    words.sort(group, count, source, sink, request)
    return sink.array
