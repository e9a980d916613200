"""Which columns a device decodes and encodes itself. We call them *paged*.

Their leaves move as levels and physical values, so their logical types matter only to keys and
statistics. All other columns pass through Arrow on the host, in the same batches.
"""

from collections.abc import Collection, Iterator, Sequence
from itertools import accumulate, pairwise

import numpy as np
import pyarrow as pa

from gpusort.batches import Batch
from gpusort.batches.children import storage_type
from gpusort.batches.keys import is_plain
from gpusort.devices import Buffer
from gpusort.devices.pages.base import DEVICE_CODECS
from gpusort.devices.pages.leaves import LANES_IN_LEAF, MOST_LEVELS, LeafLanes, LeafType, SortOrder
from gpusort.formats.parquet import annotations, nesting
from gpusort.formats.parquet.chunks import ResultLeaf
from gpusort.formats.parquet.encoder import ParquetEncoder
from gpusort.formats.parquet.framing import DEVICE_ENCODINGS
from gpusort.formats.parquet.input import ParquetInput
from gpusort.formats.parquet.physical import plain_type
from gpusort.formats.parquet.result_schema import (
    column_in,
    describe,
    distinct_files,
    shape_of,
    values_type,
)
from gpusort.formats.parquet.schema import REPEATED, REQUIRED, Node, Physical
from gpusort.formats.table_keys import TableKey
from gpusort.keys import DType
from gpusort.keys.columns import BYTES_TYPES
from gpusort.keys.fields import BytesField, Field, null_field, number_field

_LETTERS = {SortOrder.UNSIGNED: "u", SortOrder.SIGNED: "i", SortOrder.FLOAT: "f"}  # of NumPy's
_NULLS, _LEVELS, _VALUES = map(LeafLanes._fields.index, ("nulls", "levels", "values"))


class PagedColumns:
    """Their leaves are numbered in order, and their lanes come first in every batch."""

    def __init__(self, schema: pa.Schema, leaves: dict[int, list[ResultLeaf]]) -> None:
        self._schema, self.columns = schema, list(leaves)
        self.leaves = [leaf for own in leaves.values() for leaf in own]
        kinds = [kind for column in leaves for kind in nesting.leaf_types(schema[column].type)]
        self.types = list(map(_leaf_type, kinds, self.leaves))
        self.shared_levels = [pair for own in leaves.values() for pair in _shared_levels(own)]
        borders = pairwise(accumulate(map(len, leaves.values()), initial=0))
        self.leaves_of = {column: range(*own) for column, own in zip(leaves, borders, strict=True)}
        self.lane_count = LANES_IN_LEAF * len(self.leaves)

    def leaf_of(self, key: TableKey) -> int:
        return self.leaves_of[key.column][_place_among_leaves(self._schema, key)]

    def fields(self, key: TableKey) -> list[Field]:
        number = self.leaf_of(key)
        leaf, first = self.types[number], LANES_IN_LEAF * number
        nulls = null_field(first + (_NULLS if leaf.has_many_absences else _LEVELS), key.key)
        order = _order_of(key.kind, self.leaves[number].node)
        if order == SortOrder.BYTES:
            return [nulls, BytesField(first + _VALUES, key.key.descending)]
        parts = _number_parts(order, leaf.width)
        return [
            nulls,
            *(number_field(first + _VALUES, own, key.key, offset=at) for own, at in parts),
        ]

    def lanes_in(self, batch: Batch[Buffer], number: int) -> LeafLanes:
        return LeafLanes(*batch.lanes[LANES_IN_LEAF * number : LANES_IN_LEAF * (number + 1)])


def find_paged(
    schema: pa.Schema,
    needed: Collection[int],
    files: Sequence[ParquetInput],
    keys: Sequence[TableKey],
    folder_keys: int,
) -> PagedColumns | None:
    """Among the `needed` columns of the files' joined schema. The first `folder_keys` keys are
    those of `partition_by`."""
    files = distinct_files(files)
    nodes = {column: _common_node(schema, column, files) for column in sorted(needed)}
    columns = [column for column, node in nodes.items() if node]
    if not columns:
        return None
    described = ParquetEncoder(*describe(schema, columns, files, None)).leaves
    leaves = {
        column: own
        for column, own in zip(columns, described, strict=True)
        if _can_be_paged(schema[column].type, nodes[column], own)
    }
    for number, key in enumerate(keys):
        if key.column in leaves and not _can_be_key(schema, key, leaves, number < folder_keys):
            del leaves[key.column]
    return PagedColumns(schema, leaves) if leaves else None


def _common_node(schema: pa.Schema, column: int, files: Sequence[ParquetInput]) -> Node | None:
    """If every file has the column, and stores it alike."""
    nodes = []
    for file in files:
        index = column_in(file, schema, column)
        if index is None or index >= len(file.schema.arrow):
            return None
        if values_type(file.schema.arrow[index].type) != values_type(schema[column].type):
            return None
        nodes.append(file.schema.root.children[index])
    return nodes[0] if all(_are_alike(own, nodes[0]) for own in nodes) else None


def _are_alike(node: Node, other: Node) -> bool:
    return node.repetition == other.repetition and shape_of(node) == shape_of(other)


def _can_be_paged(kind: pa.DataType, stored: Node | None, leaves: list[ResultLeaf]) -> bool:
    """A dictionary type is left out, since readers take its categories from the page."""
    if stored is None or not _are_alike(stored, leaves[0].path[0]):
        return False
    types = pa.types
    for own, leaf in zip(map(storage_type, nesting.leaf_types(kind)), leaves, strict=True):
        is_odd = types.is_dictionary(own) or types.is_null(own) or types.is_float16(own)
        is_usual = leaf.layout.encoding in DEVICE_ENCODINGS and leaf.layout.codec in DEVICE_CODECS
        has_no_bytes = leaf.node.physical == Physical.FIXED_LEN_BYTE_ARRAY and leaf.node.length < 1
        if is_odd or has_no_bytes or not is_usual or len(leaf.path) > MOST_LEVELS:
            return False
    return True


def _can_be_key(
    schema: pa.Schema, key: TableKey, leaves: dict[int, list[ResultLeaf]], names_folders: bool
) -> bool:
    """Whether its physical values have its order and, if it names folders, are Arrow's own."""
    kind = storage_type(key.kind)
    if kind.num_fields or not is_plain(kind, key.key):
        return False
    node = leaves[key.column][_place_among_leaves(schema, key)].node
    if _order_of(kind, node) == SortOrder.UNORDERED:
        return False
    if not names_folders or kind in BYTES_TYPES:
        return True
    return not pa.types.is_decimal(kind) and kind.bit_width == plain_type(node).bit_width


def _place_among_leaves(schema: pa.Schema, key: TableKey) -> int:
    kind, place = schema[key.column].type, 0
    for position in key.path:
        members = nesting.child_fields(kind)
        place += sum(len(nesting.leaf_types(own.type)) for own in members[:position])
        kind = members[position].type
    return place


def _leaf_type(kind: pa.DataType, leaf: ResultLeaf) -> LeafType:
    node, stored = leaf.node, plain_type(leaf.node)
    is_boolean = node.physical == Physical.BOOLEAN
    width = 0 if node.physical == Physical.BYTE_ARRAY else -(-stored.bit_width // 8)
    order = _order_of(kind, node) if annotations.can_have_statistics(node) else SortOrder.UNORDERED
    return LeafType(width, is_boolean, order, *_max_levels(leaf.path))


def _max_levels(path: Sequence[Node]) -> tuple[int, int]:
    """Of repetition and of definition, at its end."""
    repetitions = [own.repetition for own in path]
    return repetitions.count(REPEATED), len(repetitions) - repetitions.count(REQUIRED)


def _shared_levels(leaves: Sequence[ResultLeaf]) -> Iterator[tuple[int, int]]:
    """For each leaf of a column, those of the lowest group that also holds the next leaf."""
    for leaf, following in pairwise(leaves):
        pairs = zip(leaf.path, following.path, strict=False)
        yield _max_levels([node for node, other in pairs if node is other])
    yield 0, 0


def _order_of(kind: pa.DataType, node: Node) -> SortOrder:
    """How a leaf's physical values compare, if Arrow gives them this type."""
    kind, physical = storage_type(kind), node.physical
    if physical == Physical.INT96 or pa.types.is_interval(kind):
        return SortOrder.UNORDERED
    if physical in (Physical.FLOAT, Physical.DOUBLE):
        return SortOrder.FLOAT
    if physical in (Physical.INT32, Physical.INT64, Physical.BOOLEAN):
        is_unsigned = physical == Physical.BOOLEAN or pa.types.is_unsigned_integer(kind)
        return SortOrder.UNSIGNED if is_unsigned else SortOrder.SIGNED
    if not pa.types.is_decimal(kind):
        return SortOrder.BYTES
    return SortOrder.SIGNED_BIG_ENDIAN if node.length else SortOrder.UNORDERED


def _number_parts(order: SortOrder, width: int) -> Iterator[tuple[DType, int]]:
    """The dtypes that a value compares as, with their offsets in it."""
    if order != SortOrder.SIGNED_BIG_ENDIAN:
        yield np.dtype(f"{_LETTERS[order]}{width}"), 0
        return
    offset = 0
    while offset < width:
        size = next(own for own in (8, 4, 2, 1) if offset + own <= width)
        yield np.dtype(f">{'u' if offset else 'i'}{size}"), offset
        offset += size
