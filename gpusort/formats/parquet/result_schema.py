"""The Parquet schema and the layouts of a result, from those of its inputs.

A column on which the files agree is taken as it stands. One that has changed between them is built
anew as pyarrow would build it, from the parts on which they do agree.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import pyarrow as pa

from gpusort.batches.children import storage_type
from gpusort.errors import InputError
from gpusort.formats.column_mapping import physical_name
from gpusort.formats.parquet import annotations, nesting
from gpusort.formats.parquet.by_pyarrow import usual_schema
from gpusort.formats.parquet.input import ParquetInput
from gpusort.formats.parquet.layout import DICTIONARY, Layout
from gpusort.formats.parquet.physical import writable_type
from gpusort.formats.parquet.schema import (
    FIELD_ID,
    NAME,
    REPEATED,
    REPETITION,
    REQUIRED,
    Node,
    Physical,
)

_INTEGERS = {Physical.INT32, Physical.INT64}
_DEFAULT_CODEC = "snappy"


class _Given(NamedTuple):
    """A column, or a field within one, as one file has it."""

    file: str
    field: pa.Field
    node: Node
    layouts: list[Layout | None]  # of its leaves

    def children(self) -> list["_Given"]:
        fields, rest = nesting.child_fields(self.field.type), iter(self.layouts)
        nodes = nesting.child_nodes(self.node, self.field.type)
        return [
            _Given(self.file, field, node, list(islice(rest, len(node.leaves()))))
            for field, node in zip(fields, nodes, strict=True)
        ]


class _Described(NamedTuple):
    node: Node
    layouts: list[Layout | None]


def describe(
    schema: pa.Schema, columns: Sequence[int], files: Sequence[ParquetInput], codec: str | None
) -> tuple[Node, list[Layout]]:
    """For these columns of the files' joined schema: the root, and each leaf's layout."""
    files, fields = distinct_files(files), [schema[column] for column in columns]
    usual = usual_schema(pa.schema(own.with_type(writable_type(own.type)) for own in fields))
    described = [
        _describe(field, node, list(_given_columns(schema, column, files)), field.name)
        for column, field, node in zip(columns, fields, usual.children, strict=True)
    ]
    root = files[0].schema.root.with_children([own.node for own in described])
    known = [layout for own in described for layout in own.layouts]
    # A column that no file has, such as a folder's, is stored much like the first that one has.
    first = next(filter(None, known), Layout(_DEFAULT_CODEC))
    default = first._replace(encoding=DICTIONARY, bloom_error=None)
    kinds = [kind for field in fields for kind in nesting.leaf_types(field.type)]
    layouts = []
    for own, kind in zip(known, kinds, strict=True):
        layout = own or default
        if getattr(kind, "ordered", False):  # only a dictionary page declares the order
            layout = layout._replace(encoding=DICTIONARY)
        layouts.append(layout._replace(codec=codec or layout.codec))
    return root, layouts


def distinct_files(files: Sequence[ParquetInput]) -> list[ParquetInput]:
    """One for each schema. Those with rows come first, since only they show their layouts."""
    found: list[ParquetInput] = []
    for file in sorted(files, key=lambda file: not file.rows):
        root, arrow = file.schema.root, file.schema.arrow
        if not any(root == own.schema.root and arrow == own.schema.arrow for own in found):
            found.append(file)
    return found


def _given_columns(
    schema: pa.Schema, column: int, files: Sequence[ParquetInput]
) -> Iterator[_Given]:
    for file in files:
        if (index := column_in(file, schema, column)) is not None:
            node = file.schema.root.children[index]
            yield _Given(file.name, file.schema.arrow[index], node, file.layouts(index))


def column_in(file: ParquetInput, joined: pa.Schema, column: int) -> int | None:
    """Where the file has this column of the joined schema."""
    field = joined[column]
    name = field.name if file.source.table_schema is None else physical_name(field)
    return _place(file.schema.arrow.get_all_field_indices(name), column)


def _place(places: list[int], own: int) -> int | None:
    """Names may repeat only where all files have the same ones, in the same order."""
    return own if len(places) > 1 else next(iter(places), None)


def _describe(field: pa.Field, usual: Node, given: list[_Given], path: str) -> _Described:
    """`usual` is the node that pyarrow would give the field."""
    if not pa.types.is_null(field.type):
        given = [own for own in given if _family(own.field.type) == _family(field.type)]
    _check_types_agree(given, path)
    alike = [own for own in given if values_type(own.field.type) == values_type(field.type)]
    is_leaf = not usual.children
    if alike and (is_leaf or all(shape_of(own.node) == shape_of(alike[0].node) for own in given)):
        node = alike[0].node.with_fields({NAME: usual.element[NAME]})
        if node.repetition != REPEATED:
            return _Described(node.with_repetition(usual.repetition), alike[0].layouts)
        if usual.repetition == REQUIRED:  # a bare repeated field is a list that cannot be null
            return _Described(node, alike[0].layouts)
    if ids := [own.node.element[FIELD_ID] for own in given if FIELD_ID in own.node.element]:
        usual = usual.with_fields({FIELD_ID: ids[0]})
    if is_leaf:
        return _Described(usual, [_widened_layout(given[0], usual) if given else None])
    if given and annotations.is_opaque(given[0].node):
        return _opaque_group(usual, given, path)
    return _describe_children(field, usual, given, path)


def _describe_children(field: pa.Field, usual: Node, given: list[_Given], path: str) -> _Described:
    kind = storage_type(field.type)
    is_struct, of_files = pa.types.is_struct(kind), [own.children() for own in given]
    children = []
    for number, (child, node) in enumerate(
        zip(nesting.child_fields(kind), nesting.child_nodes(usual, kind), strict=True)
    ):
        found = []
        for members in of_files:
            places = [i for i, own in enumerate(members) if own.field.name == physical_name(child)]
            if (place := _place(places, number) if is_struct else 0) is not None:
                found.append(members[place])
        children.append(_describe(child, node, found, f"{path}.{child.name}"))
    nodes = [child.node for child in children]
    if pa.types.is_map(kind):
        nodes = [nodes[0].with_repetition(REPEATED)]
    elif not is_struct:
        nodes = [usual.children[0].with_children(nodes)]
    layouts = [layout for child in children for layout in child.layouts]
    return _Described(usual.with_children(nodes), layouts)


def _opaque_group(usual: Node, given: list[_Given], path: str) -> _Described:
    """Its fields may mean something together, as a variant's do, so none may come, go or become
    optional."""
    first = given[0]
    for own in given:
        if shape_of(own.node) != shape_of(first.node):
            raise _disagreement(path, own, first, "is laid out (shredded) differently")
    node = first.node.with_repetition(usual.repetition).with_fields({NAME: usual.element[NAME]})
    return _Described(node, first.layouts)


def _check_types_agree(given: list[_Given], path: str) -> None:
    for own in given[1:]:
        if annotations.unseen_type(own.node) != annotations.unseen_type(given[0].node):
            how = "has another logical type, or another coordinate reference system (CRS),"
            raise _disagreement(path, own, given[0], how)


def _disagreement(path: str, own: _Given, first: _Given, how: str) -> InputError:
    return InputError(
        f"The inputs' schemas differ: the column {path!r} {how} in {own.file!r} than in "
        f"{first.file!r}. Convert it to one type in all inputs."
    )


def _family(kind: pa.DataType) -> str:
    """A file's column of another family than the result's has nothing to say about it."""
    if not nesting.child_fields(kind):
        return "null" if pa.types.is_null(kind) else "leaf"
    return "struct" if pa.types.is_struct(storage_type(kind)) else "list"


def shape_of(node: Node) -> Node:
    return node.without_fields(NAME, REPETITION, FIELD_ID)


def values_type(kind: pa.DataType) -> pa.DataType:
    """Without the differences that Parquet does not see."""

    def plain(leaf: pa.DataType) -> pa.DataType:
        leaf = leaf.value_type if pa.types.is_dictionary(leaf) else leaf
        if leaf in (pa.large_string(), pa.string_view()):
            return pa.string()
        return pa.binary() if leaf in (pa.large_binary(), pa.binary_view()) else leaf

    return nesting.retyped(kind, plain)


def _widened_layout(given: _Given, leaf: Node) -> Layout | None:
    """An encoding suits only some physical types."""
    (layout,), types = given.layouts, {given.node.physical, leaf.physical}
    if layout is None or len(types) == 1 or types == _INTEGERS:
        return layout
    return layout._replace(encoding=DICTIONARY)
