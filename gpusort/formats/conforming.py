"""One input's decoded rows in the schema that all inputs share."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from operator import attrgetter
from typing import TypeAlias

import pyarrow as pa

from gpusort.batches.children import fields_of, is_list, lists_with_items, type_with_children
from gpusort.batches.dictionary import decoded
from gpusort.batches.sizes import lane_bytes, least_value_bytes
from gpusort.errors import InputError
from gpusort.formats.column_mapping import physical_name
from gpusort.formats.input import Input
from gpusort.parallel import spans

NameInFile: TypeAlias = Callable[[pa.Field], str]

_own_name: NameInFile = attrgetter("name")


def conformed(rows: pa.RecordBatch, source: Input, schema: pa.Schema) -> pa.RecordBatch:
    """A column that the rows lack is the input's constant of that name, or else null."""
    if source.table_schema is not None:
        rows = _conformed(rows, source, _with_codes(source.table_schema, schema), physical_name)
    return _conformed(rows, source, schema, _own_name)


def conformed_pieces(
    rows: pa.RecordBatch, source: Input, schema: pa.Schema, most_bytes: int
) -> Iterator[pa.RecordBatch]:
    """For rows that may grow far beyond `most_bytes`, such as by a long constant."""
    grown = 0 if rows.schema.equals(schema) else conformed_lane_bytes(rows, source, schema)
    if grown <= most_bytes:
        yield conformed(rows, source, schema)
        return
    for span in spans(len(rows), max(1, len(rows) * most_bytes // grown)):
        # A slice's lists still have the items of all the rows, unlike those of its copy.
        yield conformed(pa.concat_batches([rows[span]]), source, schema)


def conformed_lane_bytes(rows: pa.RecordBatch, source: Input, schema: pa.Schema) -> int:
    """About the most that these rows will take, told before they conform."""
    kinds, size = {field.name: field.type for field in schema}, 0
    for name, array in zip(rows.schema.names, rows.columns, strict=True):
        kind = kinds.get(name, pa.null())
        keeps_codes = kind == array.type or pa.types.is_dictionary(kind)
        size += lane_bytes(array, decoded=not keeps_codes)
    return conformed_size(size, len(rows), rows.schema, source, schema)


def conformed_size(size: int, rows: int, own: pa.Schema, source: Input, schema: pa.Schema) -> int:
    """The most that rows of this size, in the input's `own` schema, take once they conform."""
    if own.equals(schema):
        return size
    name_in_file = _own_name if source.table_schema is None else physical_name
    own_types, growth, added = {field.name: field.type for field in own}, 1.0, 0
    for field in schema:
        kind = own_types.get(name_in_file(field), pa.null())
        if kind == field.type:
            continue
        width = least_value_bytes(field.type)
        if pa.types.is_null(kind):
            added += max(width, lane_bytes(_absent(field, 1, source)))
        else:
            added += max(0, width - least_value_bytes(kind))
            growth = max(growth, _growth_of_items(kind, field.type))
    return math.ceil(size * growth) + rows * added


def _growth_of_items(own: pa.DataType, wanted: pa.DataType) -> float:
    """The most by which the lists within a type grow."""
    if is_list(own):
        return least_value_bytes(wanted) / least_value_bytes(own)
    if not (pa.types.is_struct(own) and pa.types.is_struct(wanted)):
        return 1
    members = {name(field): field.type for name in (physical_name, _own_name) for field in wanted}
    shared = [field for field in own if field.name in members]
    return max([1, *(_growth_of_items(field.type, members[field.name]) for field in shared)])


def _with_codes(table_schema: pa.Schema, schema: pa.Schema) -> pa.Schema:
    """A table declares strings, but those that `schema` holds as codes are never spelled out."""
    coded = {field.name: field.type for field in schema if pa.types.is_dictionary(field.type)}
    return pa.schema(field.with_type(coded.get(field.name, field.type)) for field in table_schema)


def _conformed(
    rows: pa.RecordBatch, source: Input, schema: pa.Schema, name_in_file: NameInFile
) -> pa.RecordBatch:
    if rows.schema.equals(schema) and name_in_file is _own_name:
        return rows
    arrays = []
    for field, index in zip(schema, _places(rows.schema.names, schema, name_in_file), strict=True):
        if index is None:
            arrays.append(_absent(field, len(rows), source))
        else:
            with _converting(source, field):
                arrays.append(_cast(rows.column(index), field.type, name_in_file))
    return pa.RecordBatch.from_arrays(arrays, schema=schema)


def _places(
    names: list[str], wanted: pa.Schema | pa.StructType, name_in_file: NameInFile
) -> list[int | None]:
    """Of each wanted field among these names. A name that repeats goes by its position."""
    wanted_names = [name_in_file(field) for field in wanted]
    if wanted_names[: len(names)] == names:
        return [*range(len(names)), *[None] * (len(wanted_names) - len(names))]
    places = {name: index for index, name in enumerate(names)}
    return [places.get(name) for name in wanted_names]


def _absent(field: pa.Field, rows: int, source: Input) -> pa.Array:
    value = next((own.value for own in source.constants if own.name == field.name), None)
    if value is None or pa.types.is_null(field.type):
        return pa.nulls(rows, field.type)
    with _converting(source, field):
        one = _cast(pa.array([value]), field.type, _own_name)
    if pa.types.is_dictionary(field.type):
        indices = pa.repeat(one.indices[0], rows)
        return pa.DictionaryArray.from_arrays(indices, one.dictionary, ordered=field.type.ordered)
    return pa.repeat(one[0], rows)


def _cast(array: pa.Array, kind: pa.DataType, name_in_file: NameInFile) -> pa.Array:
    """Arrow's own cast raises where a value would change, but knows no renamed fields."""
    own = array.type
    if own == kind and (name_in_file is _own_name or not kind.num_fields):
        return array
    if pa.types.is_null(own) or pa.types.is_null(kind):  # the latter is of a column not needed
        return pa.nulls(len(array), kind)
    if pa.types.is_struct(own) and pa.types.is_struct(kind):
        places = _places([field.name for field in own], kind, name_in_file)
        members = [
            pa.nulls(len(array), field.type)
            if index is None
            else _cast(array.field(index), field.type, name_in_file)
            for field, index in zip(kind, places, strict=True)
        ]
        return pa.StructArray.from_arrays(members, fields=fields_of(kind), mask=array.is_null())
    if pa.types.is_map(own) and pa.types.is_map(kind):  # writers differ in what they call a key
        fields = [kind.key_field, kind.item_field]
        members = [_cast(array.values.field(i), fields[i].type, name_in_file) for i in (0, 1)]
        return lists_with_items(array, kind, pa.StructArray.from_arrays(members, fields=fields))
    if is_list(own) and is_list(kind):
        items = _cast(array.values, kind.field(0).type, name_in_file)
        if own.id == kind.id:
            return lists_with_items(array, kind, items)
        return lists_with_items(array, type_with_children(own, [items.type]), items).cast(kind)
    if pa.types.is_dictionary(kind):
        coded = array if pa.types.is_dictionary(own) else array.dictionary_encode()
        indices, values = (
            coded.indices.cast(kind.index_type),
            coded.dictionary.cast(kind.value_type),
        )
        return pa.DictionaryArray.from_arrays(indices, values, ordered=kind.ordered)
    if pa.types.is_dictionary(own):
        return decoded(array).cast(kind)
    return array.cast(kind)


@contextmanager
def _converting(source: Input, field: pa.Field) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError) as error:
        raise InputError(
            f"The column {field.name!r} of {source.name!r} does not fit {field.type}, its type "
            f"among the inputs ({str(error)[:200]}). Convert it to one type in all inputs."
        ) from None
