"""Arrow's nested types and arrays, taken apart and put together with other children."""

from collections.abc import Sequence

import pyarrow as pa


def storage_type(kind: pa.DataType) -> pa.DataType:
    """An extension type's, and else the type itself."""
    return getattr(kind, "storage_type", kind)


def fields_of(kind: pa.DataType) -> list[pa.Field]:
    return [kind.field(index) for index in range(kind.num_fields)]


def is_list(kind: pa.DataType) -> bool:
    """Of any layout. A map is a list of pairs."""
    types = pa.types
    return types.is_nested(kind) and not (
        types.is_struct(kind) or types.is_union(kind) or types.is_run_end_encoded(kind)
    )


def type_with_fields(kind: pa.DataType, fields: Sequence[pa.Field]) -> pa.DataType:
    """For a struct, a union or a list."""
    types = pa.types
    if types.is_struct(kind):
        return pa.struct(fields)
    if types.is_union(kind):
        return pa.union(fields, kind.mode, kind.type_codes)
    (item,) = fields
    if types.is_map(kind):
        return pa.map_(*item.type, keys_sorted=kind.keys_sorted)
    if types.is_fixed_size_list(kind):
        return pa.list_(item, kind.list_size)
    if types.is_list_view(kind):
        return pa.list_view(item)
    if types.is_large_list_view(kind):
        return pa.large_list_view(item)
    return pa.large_list(item) if types.is_large_list(kind) else pa.list_(item)


def type_with_children(kind: pa.DataType, children: Sequence[pa.DataType]) -> pa.DataType:
    fields = fields_of(kind)
    if [field.type for field in fields] == list(children):
        return kind
    pairs = zip(fields, children, strict=True)
    return type_with_fields(kind, [field.with_type(child) for field, child in pairs])


def lists_with_items(lists: pa.Array, kind: pa.DataType, items: pa.Array) -> pa.Array:
    """The `items` take the place of `lists.values`. The type has the same layout as theirs."""
    buffers = lists.buffers()[: kind.num_buffers]
    return pa.Array.from_buffers(kind, len(lists), buffers, offset=lists.offset, children=[items])
