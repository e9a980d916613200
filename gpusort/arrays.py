"""NumPy and CuPy arrays: along which axis, on which devices and by which way they are sorted."""

import dataclasses
import sys
from typing import Any

import numpy as np

from gpusort import words
from gpusort.devices import DeviceGroup, kept_open
from gpusort.devices.base import MOST_SEGMENT_ROWS
from gpusort.errors import InputError, OptionError
from gpusort.keys import Array, DType, KeyType
from gpusort.spec import SortSpec, parse_spec
from gpusort.tuning import Tuning
from gpusort.words.picks import pays_to_pick

_INDEX = np.dtype(np.int64)


def is_cupy(array: object) -> bool:
    cupy = sys.modules.get("cupy")  # whoever holds a CuPy array has imported it
    return cupy is not None and isinstance(array, cupy.ndarray)


def sort(
    array: Any, spec: SortSpec, axis: int | None, devices: str, key_type: KeyType | None = None
) -> Any:
    """The result is of the array's kind, on its device. The default key type is its dtype's."""
    _check_shape(array.shape, axis)
    key_type = key_type or KeyType.of(array.dtype)
    request = words.Request(spec.descending, spec.output == "indices", spec.device_count)
    if not is_cupy(array):
        group = kept_open.for_host_data(devices, array.nbytes)
        return _Sorter(group, key_type, request).sort(array, spec, axis)

    count = request.device_count or max(1, array.size // Tuning.rows_per_gpu)
    group = kept_open.for_gpu_data(devices, array.device.id, count)
    sorter = _Sorter(group, key_type, request)
    with array.device:
        if group.kind == "cpu" or spec.by:  # modifiers take the pipeline, which reads the host
            return sys.modules["cupy"].asarray(sorter.sort(array.get(), spec, axis))
        return sorter.sort(array, spec, axis)


def sort_array(array: Any, request: words.Request, group: DeviceGroup) -> Any:
    """All of a flat array, on devices that the caller has opened."""
    return _Sorter(group, KeyType.of(array.dtype), request).sort_all(array)


def _check_shape(shape: tuple[int, ...], axis: int | None) -> None:
    if not shape:
        raise InputError(
            "The data has shape (), so it is no array. Pass a NumPy, CuPy, PyTorch or JAX array, a "
            "list, or a table of pyarrow, pandas or Polars. Collect a lazy frame first."
        )
    if axis is None and len(shape) > 1:
        raise InputError(
            f"The data has shape {shape}, so it needs an axis. Give axis=-1 to sort each row, or "
            "flatten it to sort all its values together."
        )
    if axis is not None and not -len(shape) <= axis < len(shape):
        raise OptionError(
            f"The data has shape {shape}, so it has no axis {axis}. "
            f"Give one from {-len(shape)} to {len(shape) - 1}."
        )


class _Sorter:
    def __init__(self, group: DeviceGroup, key_type: KeyType, request: words.Request) -> None:
        self._group, self._key_type, self._request = group, key_type, request
        self._dtype: DType = _INDEX if request.indices else key_type.dtype  # of the result

    def sort(self, array: Any, spec: SortSpec, axis: int | None) -> Any:
        if axis is not None and array.ndim > 1:
            return self._along(axis, array, spec)
        if spec.by:
            return self._through_pipeline(array, spec)
        if not array.size or spec.limit == 0:
            return self.sort_all(array[:0])
        if spec.keeps_all:
            return self.sort_all(array)
        if is_cupy(array) or self._suits_one_device(array):
            return self._some(array, spec)
        return self._through_pipeline(array, spec)

    def sort_all(self, array: Any) -> Any:
        """Of a flat array."""
        group, request, source = self._group, self._request, self._source(array)
        if is_cupy(array):
            # With nothing to upload, running out of memory is found out sooner than it is foreseen.
            count = words.count_that_pays(group, source.rows, request)
            sink = self._sink(array, source.rows, count)
            words.sort(group, count, source, sink, request)
            return sink.array
        with group.lock:
            if words.fits_at_once(group, source, request):
                count = words.make_plan(group, source, request).count
                sink = self._sink(array, source.rows, count)
                words.sort(group, count, source, sink, request)
                return sink.array
        if request.segment_rows:
            return self._in_halves(array, request.segment_rows)
        options = {"descending": request.descending, "device_count": request.device_count}
        output = "indices" if request.indices else "sorted"
        return self._through_pipeline(array, parse_spec({"output": output, **options}))

    def _along(self, axis: int, array: Any, spec: SortSpec) -> Any:
        if spec.by or spec.unique:
            raise OptionError(
                f"The data has shape {array.shape}, but by and unique take only arrays of one "
                "dimension. Sort each row by itself, or flatten the array."
            )
        lined_up = array.swapaxes(axis, -1)
        flat = self._segments(lined_up.ravel(), lined_up.shape[-1])
        result = flat.reshape(lined_up.shape)[..., : spec.limit].swapaxes(axis, -1)
        return result if result.flags.c_contiguous else result.copy(order="C")

    def _segments(self, array: Any, segment_rows: int) -> Any:
        """Of a flat array."""
        is_one = array.size in (0, segment_rows)
        if not is_one and segment_rows > MOST_SEGMENT_ROWS:
            return self._in_halves(array, segment_rows)
        request = dataclasses.replace(self._request, segment_rows=None if is_one else segment_rows)
        return _Sorter(self._group, self._key_type, request).sort_all(array)

    def _in_halves(self, array: Any, segment_rows: int) -> Any:
        """For segments that are too long, or too many, to be sorted at once."""
        middle = array.size // segment_rows // 2 * segment_rows
        halves = [self._segments(half, segment_rows) for half in (array[:middle], array[middle:])]
        return np.concatenate(halves, dtype=self._dtype)  # which hands CuPy's arrays to CuPy

    def _suits_one_device(self, array: Array) -> bool:
        """Otherwise the pipeline picks a host array's rows, on several devices or in batches."""
        group, source = self._group, self._source(array)
        with_rows = words.Request(indices=True, device_count=1)
        is_alone = words.count_that_pays(group, source.rows, self._request) == 1
        return is_alone and words.fits_at_once(group, source, with_rows)

    def _some(self, array: Any, spec: SortSpec) -> Any:
        limit = spec.limit
        if not spec.unique and limit is not None and not pays_to_pick(array.size, limit):
            return self.sort_all(array)[:limit].copy()
        sink = words.pick(
            self._group,
            self._source(array),
            lambda rows: self._sink(array, rows, 1),
            self._request,
            unique=spec.unique,
            limit=limit,
        )
        return sink.array

    def _source(self, array: Any) -> words.Source:
        if not is_cupy(array):
            return words.HostSource.of(array, self._key_type)
        from gpusort.words.cupy_ends import CupySource  # the host's arrays do without CuPy

        return CupySource(array, self._key_type)

    def _sink(self, array: Any, rows: int, count: int) -> Any:
        """For a result like `array`, which the first `count` devices make."""
        if not is_cupy(array):
            return words.ArraySink(rows, self._dtype)
        from gpusort.words.cupy_ends import CupySink

        return CupySink(array.device, rows, self._dtype, self._group.devices[:count])

    def _through_pipeline(self, array: Array, spec: SortSpec) -> Array:
        from gpusort.pipeline import in_memory  # it loads Arrow, which words do without

        if misfit := spec.misfit("npy"):
            raise OptionError(f"The data is an array, but {misfit}.")
        if not self._key_type.is_bfloat16:
            return in_memory.sort_array(array, spec, self._group)
        # The pipeline knows only NumPy's types. A bfloat16 is the upper half of a float32.
        widened = array.view(np.uint16).astype(np.uint32) << 16
        result = in_memory.sort_array(widened.view(np.float32), spec, self._group)
        if self._request.indices:
            return result
        return (result.view(np.uint32) >> 16).astype(np.uint16).view(self._dtype)
