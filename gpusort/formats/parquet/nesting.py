"""Arrow's nested types and arrays with other leaves. Their nulls and lists stay as they are."""

from collections.abc import Callable

import pyarrow as pa

from gpusort.batches.children import fields_of, type_with_fields


def storage_type(kind: pa.DataType) -> pa.DataType:
    return getattr(kind, "storage_type", kind)


def child_fields(kind: pa.DataType) -> list[pa.Field]:
    """A map has one, the struct of its pairs."""
    return fields_of(storage_type(kind))


def leaf_types(kind: pa.DataType) -> list[pa.DataType]:
    """In the order of Parquet's columns."""
    if children := child_fields(kind):
        return [leaf for child in children for leaf in leaf_types(child.type)]
    return [kind]


def leaf_arrays(array: pa.Array) -> list[pa.Array]:
    """In the same order. They may have values that belong to no row."""
    if not (fields := child_fields(array.type)):
        return [array]
    array = getattr(array, "storage", array)
    children = (
        map(array.field, range(len(fields))) if pa.types.is_struct(array.type) else [array.values]
    )
    return [leaf for child in children for leaf in leaf_arrays(child)]


def retyped(kind: pa.DataType, change: Callable[[pa.DataType], pa.DataType]) -> pa.DataType:
    """`change` gets each leaf's type, in order."""
    if not (fields := child_fields(kind)):
        return change(kind)
    changed = [field.with_type(retyped(field.type, change)) for field in fields]
    return kind if changed == fields else type_with_fields(storage_type(kind), changed)


def converted(
    array: pa.Array, change: Callable[[pa.Array], pa.Array], *, renames: bool = False
) -> pa.Array:
    """`change` gets each leaf's values, in order. If it `renames`, members are called by number."""
    if not (fields := child_fields(array.type)):
        return change(array)
    array = getattr(array, "storage", array)
    if pa.types.is_struct(array.type):
        children = [array.field(index) for index in range(len(fields))]
        # The members begin at the struct's offset, so its null bits must too.
        nulls = array.is_valid().buffers()[1] if array.null_count else None
        buffers, offset = [nulls], 0
        if renames:
            fields = [field.with_name(str(index)) for index, field in enumerate(fields)]
    else:
        children = [array.values]
        buffers, offset = array.buffers()[: array.type.num_buffers], array.offset
    children = [converted(child, change, renames=renames) for child in children]
    fields = [field.with_type(child.type) for field, child in zip(fields, children, strict=True)]
    kind = type_with_fields(array.type, fields)
    return pa.Array.from_buffers(kind, len(array), buffers, offset=offset, children=children)
