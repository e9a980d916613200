"""The functions that Python users call."""

import os
from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, TypeAlias

import numpy as np

from gpusort import arrays, frames, tensors
from gpusort.devices import kept_open
from gpusort.errors import InputError, OptionError
from gpusort.limits import Limits
from gpusort.report import Metrics
from gpusort.spec import SortSpec, parse_spec

Keys: TypeAlias = str | int | Sequence[str | int | Mapping[str, object]]
StrPath: TypeAlias = str | os.PathLike[str]


def sort(
    data: Any,
    *,
    by: Keys | None = None,
    axis: int | None = None,
    descending: bool = False,
    unique: bool = False,
    limit: int | None = None,
    devices: str = "auto",
    device_count: int | None = None,
) -> Any:
    """A sorted, verified copy of a NumPy, CuPy, PyTorch or JAX array, or of a pyarrow, pandas or
    Polars table, of the same kind and on the same device. A lone column gives a NumPy array.

    The sort is stable in both directions, and NaN and nulls come last. `by` has a table's keys,
    such as "day:desc,name". An array of several dimensions is sorted along `axis`. `unique` keeps
    the first row of each key, and `limit` then the first so many. `devices` is one of auto, cuda,
    cuda:0,1,3, cuda:0/8, cpu and cpu:4. `device_count` uses that many of them, instead of as many
    as pay off.
    """
    return _sort(data, _spec("sorted", by, descending, unique, limit, device_count), axis, devices)


def argsort(
    data: Any,
    *,
    by: Keys | None = None,
    axis: int | None = None,
    descending: bool = False,
    unique: bool = False,
    limit: int | None = None,
    devices: str = "auto",
    device_count: int | None = None,
) -> Any:
    """The int64 indices of the rows that `sort` gives. They are of an array's own kind, and a
    NumPy array for a table or a column."""
    return _sort(data, _spec("indices", by, descending, unique, limit, device_count), axis, devices)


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
    from gpusort.pipeline.files import ends_of  # arrays do without the formats and the storage
    from gpusort.pipeline.places import sort_places

    spec = parse_spec(options)
    spec.check_without_service()
    sources = [source] if isinstance(source, str | os.PathLike) else source
    limits = Limits.parse(memory_limit, gpu_memory_limit, spill_dir)
    files, target = ends_of(list(sources), destination, spec)
    group = kept_open.for_host_data(devices, sum(file.size for file in files))
    with group.within(limits):
        return sort_places(files, target, spec, group)["metrics"]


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


def _sort(data: Any, spec: SortSpec, axis: int | None, devices: str) -> Any:
    if axis is not None and (isinstance(axis, bool) or not isinstance(axis, int | np.integer)):
        raise OptionError(f"The axis is {axis!r}. Give one whole number, such as axis=-1.")
    if isinstance(data, np.ma.MaskedArray):
        raise InputError("A sort would lose the array's mask. Pass its filled() or compressed().")
    if type(data) is np.ndarray or arrays.is_cupy(data):
        return arrays.sort(data, spec, axis, devices)
    if frames.is_frame(data):
        if axis not in (None, 0):
            raise OptionError("A table is sorted by its rows, which are axis 0. Leave axis out.")
        return _sort_frame(data, spec, devices)
    if frames.is_column(data):
        if axis not in (None, 0, -1):
            raise OptionError(f"A column has no axis {axis}. Leave axis out.")
        return _sort_column(data, spec, devices)
    if tensors.is_tensor(data) and not isinstance(data, np.ndarray):
        return _sort_tensor(data, spec, axis, devices)
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise InputError(f"That is not an array ({error}). Give its rows one length.") from None
    return arrays.sort(array, spec, axis, devices)


def _sort_tensor(tensor: Any, spec: SortSpec, axis: int | None, devices: str) -> Any:
    for_indices = spec.output == "indices"
    array, key_type = tensors.as_array(tensor, for_indices=for_indices)
    result = arrays.sort(array, spec, axis, devices, key_type)
    return tensors.like(tensor, result, None if for_indices else key_type)


def _sort_frame(frame: Any, spec: SortSpec, devices: str) -> Any:
    from gpusort.pipeline.in_memory import sort_table  # it loads Arrow, which words do without

    if misfit := spec.misfit("arrow"):
        raise OptionError(f"The data is a table, but {misfit}.")
    table = frames.as_table(frame, spec)
    group = kept_open.for_host_data(devices, table.get_total_buffer_size())
    if spec.output == "indices":
        return sort_table(table, spec, group)
    if frames.gathers_itself(frame):
        find_order = partial(sort_table, table, _for_indices(spec), group)
        if spec.keeps_all:
            return frames.all_rows_of(frame, find_order)
        return frames.rows_of(frame, find_order())
    return frames.like(frame, sort_table(table, spec, group))


def _sort_column(column: Any, spec: SortSpec, devices: str) -> Any:
    values = frames.as_numpy(column)
    if values is not None and spec.by is None and not frames.has_declared_order(column):
        return arrays.sort(values, spec, None, devices)
    if values is None and spec.output == "sorted":
        raise InputError(
            "A sorted column comes back as a NumPy array, which cannot hold this one exactly: it "
            "has nulls, or is not of numbers or times. Take its rows by argsort, or sort a table."
        )
    order = _sort_frame(frames.column_as_table(column), _for_indices(spec), devices)
    return order if values is None or spec.output == "indices" else values[order]


def _for_indices(spec: SortSpec) -> SortSpec:
    return spec.model_copy(update={"output": "indices"})
