"""How large an Arrow column becomes in lanes, told before it is converted."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusort.batches.children import fields_of, storage_type
from gpusort.batches.nested import is_list_view, items_of
from gpusort.keys.columns import BYTES_TYPES, to_numpy

_OFFSET_BYTES = 8


def lane_bytes(array: pa.Array, *, decoded: bool = False) -> int:
    """About the most. Codes count as their values if they are `decoded`, as those of a key are.

    Arrow's own figure will not do: views, runs and codes can stand for any number of bytes.
    """
    kind, size, types = array.type, len(array), pa.types
    if isinstance(kind, pa.BaseExtensionType):
        return lane_bytes(array.storage, decoded=decoded)
    if not size or types.is_null(kind):
        return 0
    if types.is_dictionary(kind):
        return size * (_largest_value(array.dictionary) if decoded else 5)
    if types.is_run_end_encoded(kind):
        first = array.find_physical_offset()
        return size * _largest_value(array.values[first : first + array.find_physical_length()])
    if kind in (pa.string_view(), pa.binary_view()):
        return size * (1 + _OFFSET_BYTES) + int(_lengths(array).sum())
    if kind in BYTES_TYPES:
        return size * (1 + _OFFSET_BYTES) + int(array.nbytes)
    if not types.is_nested(kind):
        return size * (1 + (1 if types.is_boolean(kind) else int(kind.byte_width)))
    if types.is_struct(kind) or types.is_union(kind):
        members = (array.field(index) for index in range(kind.num_fields))
        if types.is_union(kind) and kind.mode == "dense":
            return size * (1 + sum(4 * _OFFSET_BYTES + _mean_value(own) for own in members))
        return size + sum(lane_bytes(own, decoded=decoded) for own in members)
    if is_list_view(kind):
        items = (pc.sum(array.value_lengths()).as_py() or 0) * _mean_value(array.values)
    else:
        items = lane_bytes(items_of(array)[1], decoded=decoded)
    # Each lane below a list has an offset for every row.
    return size * (1 + _OFFSET_BYTES + _OFFSET_BYTES * _most_lanes(kind)) + items


def least_value_bytes(kind: pa.DataType) -> int:
    """Of a value whose strings are empty, and whose lists have one item, or their fixed number."""
    kind, types = storage_type(kind), pa.types
    if types.is_null(kind) or types.is_boolean(kind):
        return 2
    if types.is_dictionary(kind):
        return 5
    if kind in BYTES_TYPES:
        return 1 + _OFFSET_BYTES
    if not types.is_nested(kind):
        return 1 + int(kind.byte_width)
    children = sum(least_value_bytes(field.type) for field in fields_of(kind))
    return 1 + children * int(getattr(kind, "list_size", 1))


def _most_lanes(kind: pa.DataType) -> int:
    return 3 + sum(_most_lanes(kind.field(index).type) for index in range(kind.num_fields))


def _mean_value(values: pa.Array) -> int:
    return -(-lane_bytes(values) // max(1, len(values)))


def _largest_value(values: pa.Array) -> int:
    if values.type in BYTES_TYPES and len(values):
        return 1 + _OFFSET_BYTES + int(_lengths(values).max())
    return _mean_value(values)


def _lengths(strings: pa.Array) -> np.ndarray:
    if strings.type in (pa.string_view(), pa.binary_view()):  # each view begins with its length
        views = np.frombuffer(strings.buffers()[1], np.uint32, 4 * (strings.offset + len(strings)))
        return views[4 * strings.offset :: 4] * to_numpy(strings.is_valid())
    return to_numpy(pc.binary_length(strings).fill_null(0))
