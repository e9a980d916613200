"""What a node's logical type, or the converted type of older files, means for a sort.

Values are only moved, so it means little: whether statistics can be written, and whether pyarrow
can be shown the node as it is.
"""

from enum import IntEnum

from gpusort.formats.parquet import schema, thrift
from gpusort.formats.parquet.schema import CONVERTED_TYPE, LOGICAL_TYPE, Node, Physical


class _Logical(IntEnum):
    """The members of parquet.thrift's LogicalType that pyarrow knows how to compare or to nest."""

    STRING, MAP, LIST, ENUM, DECIMAL, DATE, TIME, TIMESTAMP = range(1, 9)
    INTEGER, NULL, JSON, BSON, UUID, FLOAT16 = range(10, 16)


class _Converted(IntEnum):
    MAP, MAP_KEY_VALUE, LIST, ENUM, DECIMAL = range(1, 6)
    BSON, INTERVAL = 20, 21


_TIME_UNIT, _KNOWN_UNITS = 2, {1, 2, 3}  # of a TIME or a TIMESTAMP
_INT96_BYTES = 12


def is_interval(leaf: Node) -> bool:
    return _converted(leaf) == _Converted.INTERVAL and not is_opaque(leaf)


def is_opaque(node: Node) -> bool:
    """Whether its type is one that is carried along unread: a variant, a geometry, or one that is
    yet to be invented."""
    logical = thrift.child(node.element, LOGICAL_TYPE)
    for number in logical:
        if number not in list(_Logical):
            return True
        if number in (_Logical.TIME, _Logical.TIMESTAMP):
            units = thrift.child(thrift.child(logical, number), _TIME_UNIT)
            return not _KNOWN_UNITS.issuperset(units)
    return (_converted(node) or 0) > max(_Converted)


def has_opaque_group(node: Node) -> bool:
    return bool(node.children) and (is_opaque(node) or any(map(has_opaque_group, node.children)))


def has_sort_order(leaf: Node) -> bool:
    """Whether we know how Parquet compares its values. Many types have no order at all."""
    return not (leaf.physical == Physical.INT96 or is_interval(leaf) or is_opaque(leaf))


def can_have_statistics(leaf: Node) -> bool:
    """pyarrow takes decimals of varying length only as bytes, which compare otherwise."""
    is_decimal = _is(leaf, _Logical.DECIMAL, _Converted.DECIMAL)
    return has_sort_order(leaf) and not (is_decimal and leaf.physical == Physical.BYTE_ARRAY)


def unseen_type(node: Node) -> str | thrift.Struct | None:
    """What of its type does not show in Arrow, which sees plain bytes, numbers or a struct."""
    if is_opaque(node):
        return thrift.child(node.element, LOGICAL_TYPE) or str(_converted(node))
    if _is(node, _Logical.ENUM, _Converted.ENUM):
        return "ENUM"
    return "BSON" if _is(node, _Logical.BSON, _Converted.BSON) else None


def for_pyarrow(node: Node) -> Node:
    """With the same levels and bytes, but without what pyarrow would change or refuse."""
    if is_opaque(node):
        node = node.without_fields(LOGICAL_TYPE)
    if is_opaque(node):  # by its converted type too
        node = node.without_fields(CONVERTED_TYPE)
    if node.physical == Physical.INT96:
        fixed = thrift.i32(Physical.FIXED_LEN_BYTE_ARRAY)
        return node.with_fields({schema.TYPE: fixed, schema.LENGTH: thrift.i32(_INT96_BYTES)})
    if _is_map_with_optional_keys(node):  # Presto wrote these
        pairs = node.children[0].without_fields(LOGICAL_TYPE, CONVERTED_TYPE)
        node = node.without_fields(LOGICAL_TYPE).with_children([pairs])
        node = node.with_fields({CONVERTED_TYPE: thrift.i32(_Converted.LIST)})
    return node.with_children(list(map(for_pyarrow, node.children))) if node.children else node


def _is_map_with_optional_keys(node: Node) -> bool:
    if not _is(node, _Logical.MAP, _Converted.MAP) or len(node.children) != 1:
        return False
    pair = node.children[0].children
    return len(pair) == 2 and pair[0].repetition == schema.OPTIONAL


def _is(node: Node, logical: _Logical, converted: _Converted) -> bool:
    return logical in thrift.child(node.element, LOGICAL_TYPE) or _converted(node) == converted


def _converted(node: Node) -> int | None:
    return thrift.integer(node.element, CONVERTED_TYPE)
