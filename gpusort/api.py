"""The functions that Python users call."""

import os
import sys
import threading
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from gpusort import frames, words
from gpusort.devices import DeviceGroup, open_devices
from gpusort.devices.selection import nearest
from gpusort.errors import InputError, OptionError
from gpusort.keys import KeyType
from gpusort.limits import Limits
from gpusort.pipeline.files import sort_files
from gpusort.report import Metrics
from gpusort.spec import SortSpec, parse_spec
from gpusort.tuning import Tuning

Keys: TypeAlias = str | int | Sequence[str | int | Mapping[str, object]]
StrPath: TypeAlias = str | os.PathLike[str]

# Devices stay open between calls, with their code loaded and their buffers pinned.
_groups: dict[str, DeviceGroup] = {}
_opening = threading.Lock()
os.register_at_fork(after_in_child=_groups.clear)  # their threads do not survive a fork


def sort(
    data: Any,
    *,
    by: Keys | None = None,
    descending: bool = False,
    unique: bool = False,
    limit: int | None = None,
    devices: str = "auto",
    device_count: int | None = None,
) -> Any:
    """A sorted, verified copy of a 1-D NumPy or CuPy array, or of a pyarrow, pandas or Polars
    table, of the same kind. A lone column gives a NumPy array.

    The sort is stable in both directions, and NaN and nulls come last. `by` has a table's keys,
    such as "day:desc,name". `unique` keeps the first row of each key, and `limit` then the first
    so many. `devices` is one of auto, cuda, cuda:0,1,3, cuda:0/8, cpu and cpu:4. `device_count`
    uses that many of them, instead of as many as pay off.
    """
    return _sort(data, _spec("sorted", by, descending, unique, limit, device_count), devices)


def argsort(
    data: Any,
    *,
    by: Keys | None = None,
    descending: bool = False,
    unique: bool = False,
    limit: int | None = None,
    devices: str = "auto",
    device_count: int | None = None,
) -> Any:
    """The int64 indices of the rows that `sort` gives: a CuPy array for a CuPy array, and else a
    NumPy array."""
    return _sort(data, _spec("indices", by, descending, unique, limit, device_count), devices)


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


def _spec(output: str, by: Keys | None, descending: bool, *options: Any) -> SortSpec:
    if isinstance(descending, list | tuple):  # as pandas and Polars take it
        raise OptionError(
            'descending is one bool for all keys. Give each its own direction, as in by="a:desc,b".'
        )
    spec = _spec_without_keys(output, descending, *options)
    return spec if by is None else parse_spec(spec.model_dump(exclude_unset=True) | {"by": by})


@lru_cache(typed=True)  # checking the options would take longer than sorting a small array
def _spec_without_keys(
    output: str, descending: bool, unique: bool, limit: int | None, device_count: int | None
) -> SortSpec:
    selection = {"descending": descending, "unique": unique, "limit": limit}
    return parse_spec({"output": output, "device_count": device_count, **selection})


def _sort(data: Any, spec: SortSpec, devices: str) -> Any:
    if isinstance(data, np.ndarray) or _is_cupy(data):
        return _sort_on(devices, _checked(data), spec)
    if frames.is_frame(data):
        return _sort_frame(data, spec, _group(devices))
    if frames.is_column(data):
        return _sort_column(data, spec, devices)
    return _sort_on(devices, _checked(data), spec)


def _sort_frame(frame: Any, spec: SortSpec, group: DeviceGroup) -> Any:
    from gpusort.pipeline.in_memory import sort_table  # it loads Arrow, which words do without

    if misfit := spec.misfit("arrow"):
        raise OptionError(f"The data is a table, but {misfit}.")
    table = frames.as_table(frame, spec)
    if not table.num_columns:
        raise InputError("The table has no columns to sort by.")
    if spec.output == "indices":
        return sort_table(table, spec, group)
    if frames.gathers_itself(frame):
        return frames.rows_of(frame, sort_table(table, _for_indices(spec), group))
    return frames.like(frame, sort_table(table, spec, group))


def _sort_column(column: Any, spec: SortSpec, devices: str) -> Any:
    values = frames.as_numpy(column)
    if values is not None and spec.by is None and not frames.has_declared_order(column):
        return _sort_on(devices, values, spec)
    if values is None and spec.output == "sorted":
        raise InputError(
            "A sorted column comes back as a NumPy array, which cannot hold this one exactly: it "
            "has nulls, or is not of numbers or times. Take its rows by argsort, or sort a table."
        )
    order = _sort_frame(frames.column_as_table(column), _for_indices(spec), _group(devices))
    return order if values is None or spec.output == "indices" else values[order]


def _for_indices(spec: SortSpec) -> SortSpec:
    return spec.model_copy(update={"output": "indices"})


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
            f"The data has shape {array.shape}, but only 1-D arrays and the tables of pyarrow, "
            "pandas and Polars can be sorted. Flatten an array, or collect a lazy frame."
        )
    return array


def _sort_on(devices: str, array: Any, spec: SortSpec) -> Any:
    if spec.by or not spec.keeps_all:
        return _through_pipeline(array, spec, _group(devices))
    request = words.Request(spec.descending, spec.output == "indices", spec.device_count)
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
        if words.fits_at_once(group, source, request):
            sink = words.ArraySink(source.rows, dtype)
            words.sort(group, words.make_plan(group, source, request).count, source, sink, request)
            return sink.array
    output = "indices" if request.indices else "sorted"
    spec = _spec(output, None, request.descending, False, None, request.device_count)
    return _through_pipeline(array, spec, group)


def _through_pipeline(array: Any, spec: SortSpec, group: DeviceGroup) -> Any:
    """The pipeline reads from the host, so a CuPy array goes there and back."""
    from gpusort.pipeline import in_memory  # it loads Arrow, which words do without

    KeyType(array.dtype)  # which refuses a dtype that does not sort
    if misfit := spec.misfit("npy"):
        raise OptionError(f"The data is an array, but {misfit}.")
    if not _is_cupy(array):
        return in_memory.sort_array(array, spec, group)
    with array.device:
        on_host = array.get()
    result = in_memory.sort_array(on_host, spec, group)
    with array.device:
        return sys.modules["cupy"].asarray(result)


def _sort_on_gpu(group: DeviceGroup, array: Any, dtype: Any, request: words.Request) -> Any:
    from gpusort.words.cupy_ends import CupySink, CupySource

    # With nothing to upload, running out of memory is found out sooner than it is foreseen.
    source = CupySource(array)
    count = words.count_that_pays(group, source.rows, request)
    sink = CupySink(array.device, source.rows, dtype, group.devices[:count])
    words.sort(group, count, source, sink, request)
    return sink.array
