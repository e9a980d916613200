"""Arrow's nested types and arrays as trees, which have the same leaves as Parquet's."""

from collections.abc import Callable, Sequence

import pyarrow as pa

from gpusort.batches.children import fields_of, storage_type, type_with_fields
from gpusort.batches.dictionary import decoded
from gpusort.formats.parquet.schema import OPTIONAL, REPEATED, REQUIRED, Node


def child_fields(kind: pa.DataType) -> list[pa.Field]:
    """A map has one, the struct of its pairs."""
    return fields_of(storage_type(kind))


def child_nodes(node: Node, kind: pa.DataType) -> Sequence[Node]:
    """Those of the Arrow type's children. A list's follows the format's rules for older files."""
    kind = storage_type(kind)
    if pa.types.is_struct(kind):
        return node.children
    repeated = node if node.repetition == REPEATED else node.children[0]
    has_three_levels = (
        repeated is not node
        and len(repeated.children) == 1
        and repeated.children[0].repetition != REPEATED
        and repeated.name not in (b"array", node.name + b"_tuple")
    )
    return repeated.children if has_three_levels else [repeated.with_repetition(REQUIRED)]


def leaf_types(kind: pa.DataType) -> list[pa.DataType]:
    """In the order of Parquet's columns."""
    if children := child_fields(kind):
        return [leaf for child in children for leaf in leaf_types(child.type)]
    return [kind]


def leaf_arrays(array: pa.Array) -> list[pa.Array]:
    """In the same order. They may have values that belong to no row."""
    if not child_fields(array.type):
        return [array]
    return [leaf for child in _children(array) for leaf in leaf_arrays(child)]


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
    children = [converted(child, change, renames=renames) for child in _children(array)]
    if renames and pa.types.is_struct(storage_type(array.type)):
        fields = [field.with_name(str(index)) for index, field in enumerate(fields)]
    return _with_children(array, fields, children)


def as_declared(array: pa.Array, node: Node) -> pa.Array:
    """With fields that are nullable only where the node's are. The others may be null only below
    a null, where their values do not count."""
    if not (fields := child_fields(array.type)):
        return array
    children = []
    for index, own in enumerate(child_nodes(node, array.type)):
        children.append(as_declared(_children(array)[index], own))
        if fields[index].nullable and own.repetition != OPTIONAL:
            fields[index] = fields[index].with_nullable(False)
            children[index] = _without_nulls(children[index])
    return _with_children(array, fields, children)


def _without_nulls(array: pa.Array) -> pa.Array:
    array = decoded(array) if pa.types.is_dictionary(array.type) else array
    if fields := child_fields(array.type):
        return _with_children(array, fields, _children(array), has_nulls=False)
    array = getattr(array, "storage", array)
    buffers = [None, *array.buffers()[1:]]
    return pa.Array.from_buffers(array.type, len(array), buffers, offset=array.offset)


def _children(array: pa.Array) -> list[pa.Array]:
    array = getattr(array, "storage", array)
    if pa.types.is_struct(array.type):
        return [array.field(index) for index in range(array.type.num_fields)]
    return [array.values]


def _with_children(
    array: pa.Array, fields: list[pa.Field], children: list[pa.Array], *, has_nulls: bool = True
) -> pa.Array:
    """The fields get the children's types."""
    array = getattr(array, "storage", array)
    buffers, offset = array.buffers()[: array.type.num_buffers], array.offset
    if pa.types.is_struct(array.type):
        # The members begin at the struct's offset, so its null bits must too.
        buffers, offset = [array.is_valid().buffers()[1] if array.null_count else None], 0
    if not has_nulls:
        buffers[0] = None
    fields = [field.with_type(child.type) for field, child in zip(fields, children, strict=True)]
    kind = type_with_fields(array.type, fields)
    return pa.Array.from_buffers(kind, len(array), buffers, offset=offset, children=children)
