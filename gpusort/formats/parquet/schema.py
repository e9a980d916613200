"""Parquet's own schema, as a tree. It holds all that a file says of its columns, known or not."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Self

from gpusort.formats.parquet import thrift

# Field numbers of parquet.thrift's SchemaElement, and the values of its REPETITION.
TYPE, LENGTH, REPETITION, NAME, CHILD_COUNT, CONVERTED_TYPE = range(1, 7)
FIELD_ID, LOGICAL_TYPE = 9, 10
REQUIRED, OPTIONAL, REPEATED = range(3)


class Physical(IntEnum):
    BOOLEAN, INT32, INT64, INT96, FLOAT, DOUBLE, BYTE_ARRAY, FIXED_LEN_BYTE_ARRAY = range(8)


@dataclass(frozen=True)
class Node:
    """A leaf, which is a column of values, or a group of nodes."""

    element: thrift.Struct
    children: tuple["Node", ...] = ()

    @property
    def name(self) -> bytes:
        return thrift.content_of(self.element[NAME])

    @property
    def physical(self) -> int | None:
        """A group has none."""
        return None if self.children else thrift.integer(self.element, TYPE)

    @property
    def length(self) -> int:
        """Of a value, if it is a FIXED_LEN_BYTE_ARRAY."""
        is_fixed = self.physical == Physical.FIXED_LEN_BYTE_ARRAY
        return (thrift.integer(self.element, LENGTH) or 0) if is_fixed else 0

    @property
    def repetition(self) -> int:
        return thrift.integer(self.element, REPETITION) or REQUIRED

    def with_fields(self, fields: thrift.Struct) -> Self:
        return replace(self, element=self.element | fields)

    def without_fields(self, *numbers: int) -> Self:
        kept = {number: value for number, value in self.element.items() if number not in numbers}
        return replace(self, element=kept)

    def with_repetition(self, repetition: int) -> Self:
        return self.with_fields({REPETITION: thrift.i32(repetition)})

    def with_children(self, children: Sequence["Node"]) -> Self:
        counted = self.with_fields({CHILD_COUNT: thrift.i32(len(children))})
        return replace(counted, children=tuple(children))

    def paths(self) -> Iterator[tuple["Node", ...]]:
        """For each leaf, in the order of the file's chunks: the nodes from this one down to it."""
        if self.physical is not None:
            yield (self,)
        for child in self.children:
            for path in child.paths():
                yield (self, *path)

    def leaves(self) -> list["Node"]:
        return [path[-1] for path in self.paths()]

    def elements(self) -> list[thrift.Value]:
        """As a footer lists them, depth first."""
        below = (element for child in self.children for element in child.elements())
        return [thrift.struct(self.element), *below]


def tree_of(elements: thrift.Value) -> Node:
    """The root. Raises ThriftError or RecursionError for a list that is no schema."""
    rest = iter(elements.content if isinstance(elements.content, list) else ())

    def next_node() -> Node:
        value = next(rest, None)
        if value is None or not isinstance(value.content, dict):
            raise thrift.ThriftError("its schema lacks some of its columns")
        if not thrift.is_binary(value.content.get(NAME)):
            raise thrift.ThriftError("a column has no name")
        count = thrift.integer(value.content, CHILD_COUNT) or 0
        return Node(value.content, tuple(next_node() for _ in range(count)))

    return next_node()
