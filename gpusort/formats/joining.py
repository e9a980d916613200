"""One schema for Parquet or Arrow inputs whose columns have changed over time."""

from collections.abc import Sequence

import pyarrow as pa

from gpusort.batches.children import fields_of, is_list, type_with_fields
from gpusort.errors import InputError
from gpusort.formats.column_mapping import check_names_agree
from gpusort.formats.folder_columns import folder_fields
from gpusort.formats.input import Input
from gpusort.formats.table_metadata import joined_metadata
from gpusort.keys.columns import TICKS_PER_SECOND

_SIGNED = {16: pa.int16(), 32: pa.int32(), 64: pa.int64()}
# Each family holds the same values in different layouts.
_STRINGS = [pa.string(), pa.string_view(), pa.large_string()]
_BINARIES = [pa.binary(), pa.binary_view(), pa.large_binary()]
_POLARS_ENUM = b"_PL_ENUM_VALUES2"  # in a field's metadata: the values, one after another


class _MismatchError(Exception):
    """No type holds the values of both."""

    def __init__(self, path: str, known: object, new: object) -> None:
        self.path, self.known, self.new = path, known, new


def joined_schema(inputs: Sequence[Input], schemas: Sequence[pa.Schema]) -> pa.Schema:
    """The columns in the order in which they first appear, and then those of the folders."""
    all_inputs, (inputs, schemas) = inputs, _without_repeats(inputs, schemas)
    for source, own in zip(inputs, schemas, strict=True):
        check_names_agree(source, own)
    schemas = [
        own if source.table_schema is None else source.table_schema
        for source, own in zip(inputs, schemas, strict=True)
    ]
    joined, seen = schemas[0], {_as_bytes(schemas[0])}
    for number, schema in enumerate(schemas):
        if (described := _as_bytes(schema)) in seen:  # thousands of files have only a few
            continue
        seen.add(described)
        try:
            joined = pa.schema(_joined_fields(list(joined), list(schema), ""), joined.metadata)
        except _MismatchError as mismatch:
            raise _refusal(inputs, schemas, number, mismatch) from None
    for field in folder_fields(all_inputs):
        if field.name not in joined.names:
            joined = joined.append(field)
    names = [source.name for source in inputs]
    metadata = joined_metadata(joined, schemas, names, is_one_file=len(all_inputs) == 1)
    return joined.with_metadata(metadata) if metadata else joined.remove_metadata()


def _without_repeats(
    inputs: Sequence[Input], schemas: Sequence[pa.Schema]
) -> tuple[list[Input], list[pa.Schema]]:
    """Files with like footers share one object for their schema. The first speaks for all."""
    firsts: dict[tuple[int, int], tuple[Input, pa.Schema]] = {}
    for source, schema in zip(inputs, schemas, strict=True):
        firsts.setdefault((id(schema), id(source.table_schema)), (source, schema))
    return [source for source, _ in firsts.values()], [schema for _, schema in firsts.values()]


def _as_bytes(schema: pa.Schema) -> bytes:
    """With its fields' metadata, which a comparison of schemas passes over."""
    return bytes(schema.remove_metadata().serialize())


def _refusal(
    inputs: Sequence[Input], schemas: Sequence[pa.Schema], number: int, mismatch: _MismatchError
) -> InputError:
    """Names an earlier input that the one of this number cannot be joined with."""
    other = inputs[0]
    for earlier, schema in zip(inputs[:number], schemas, strict=False):
        try:
            _joined_fields(list(schema), list(schemas[number]), "")
        except _MismatchError as own:
            other, mismatch = earlier, own
            break
    return InputError(
        f"The inputs' schemas differ: the column {mismatch.path!r} is {mismatch.new} in "
        f"{inputs[number].name!r}, but {mismatch.known} in {other.name!r}. "
        "Convert it to one type in all inputs."
    )


def _joined_fields(known: list[pa.Field], new: list[pa.Field], prefix: str) -> list[pa.Field]:
    """Of two schemas, or of two structs."""
    known_names, new_names = [own.name for own in known], [own.name for own in new]
    if known_names == new_names:
        return [_joined_field(a, b, prefix + a.name) for a, b in zip(known, new, strict=True)]
    known_by_name = dict(zip(known_names, known, strict=True))
    new_by_name = dict(zip(new_names, new, strict=True))
    if len(known_by_name) < len(known) or len(new_by_name) < len(new):
        name = next(n for names in (known_names, new_names) for n in names if names.count(n) > 1)
        places = (_places_of(name, names) for names in (known_names, new_names))
        raise _MismatchError(prefix + name, *places)
    joined = []
    for name, field in (known_by_name | new_by_name).items():
        if name in known_by_name and name in new_by_name:
            joined.append(_joined_field(known_by_name[name], field, prefix + name))
        else:
            joined.append(_nullable(field))
    return joined


def _places_of(name: str, names: Sequence[str]) -> str:
    places = " and ".join(str(index) for index, own in enumerate(names) if own == name)
    return f"number {places} of {len(names)}" if places else "absent"


def _joined_field(known: pa.Field, new: pa.Field, path: str) -> pa.Field:
    if pa.types.is_null(known.type):
        return _nullable(new.with_name(known.name))
    if pa.types.is_null(new.type):
        return _nullable(known)
    kind = _joined_type(known.type, new.type, path)
    known_extension, new_extension = _unknown_extension(known), _unknown_extension(new)
    if known_extension and new_extension and known_extension != new_extension:
        raise _MismatchError(path, known_extension[:200], new_extension[:200])
    metadata = _enum_metadata(known.metadata, new.metadata, path)
    return pa.field(known.name, kind, known.nullable or new.nullable, metadata)


def _unknown_extension(field: pa.Field) -> str:
    """pyarrow leaves the name and parameters of such a type in the field's metadata."""
    metadata = field.metadata or {}
    words = (
        metadata.get(key, b"") for key in (b"ARROW:extension:name", b"ARROW:extension:metadata")
    )
    return b" ".join(words).decode(errors="replace").strip()


def _enum_metadata(
    known: dict[bytes, bytes] | None, new: dict[bytes, bytes] | None, path: str
) -> dict[bytes, bytes] | None:
    """Polars cannot read a value that its Enum's metadata lacks, so the longer list is kept."""
    known_values, new_values = ((own or {}).get(_POLARS_ENUM) for own in (known, new))
    if known_values is None:
        return known
    if new_values is None:
        return {key: value for key, value in (known or {}).items() if key != _POLARS_ENUM}
    if known_values.startswith(new_values):
        return known
    if new_values.startswith(known_values):
        return new
    raise _MismatchError(path, "an Enum of other values", "an Enum")


def _nullable(field: pa.Field) -> pa.Field:
    """A null struct, or list of a fixed size, is made of null children."""
    kind = field.type
    if pa.types.is_struct(kind) or pa.types.is_fixed_size_list(kind):
        kind = type_with_fields(kind, [_nullable(child) for child in fields_of(kind)])
    return field.with_type(kind).with_nullable(True)


def _joined_type(known: pa.DataType, new: pa.DataType, path: str) -> pa.DataType:
    types = pa.types
    if types.is_struct(known) and types.is_struct(new):
        return pa.struct(_joined_fields(list(known), list(new), f"{path}."))
    if types.is_map(known) and types.is_map(new):
        key = _joined_field(known.key_field, new.key_field, path)
        item = _joined_field(known.item_field, new.item_field, path)
        return pa.map_(key, item, keys_sorted=known.keys_sorted and new.keys_sorted)
    if is_list(known) and is_list(new) and (layout := _list_layout(known, new)) is not None:
        return type_with_fields(layout, [_joined_field(known.field(0), new.field(0), path)])
    if (kind := _wider(known, new)) is None:
        raise _MismatchError(path, known, new)
    return kind


def _list_layout(known: pa.DataType, new: pa.DataType) -> pa.DataType | None:
    """The one of the two whose layout suits the lists of both."""
    if {known.id, new.id} == {pa.list_(pa.null()).id, pa.large_list(pa.null()).id}:
        return known if pa.types.is_large_list(known) else new
    is_alike = known.id == new.id and getattr(known, "list_size", 0) == getattr(new, "list_size", 0)
    return known if is_alike else None


def _wider(known: pa.DataType, new: pa.DataType) -> pa.DataType | None:
    """A type that holds the values of both as they are."""
    types = pa.types
    if known == new:
        return known
    if types.is_dictionary(known) or types.is_dictionary(new):
        return _wider_dictionary(known, new)
    if types.is_integer(known) and types.is_integer(new):
        return _wider_integer(known, new)
    for family in (_STRINGS, _BINARIES):
        if known in family and new in family:
            return max(known, new, key=family.index)
    are_timestamps = types.is_timestamp(known) and types.is_timestamp(new) and known.tz == new.tz
    are_durations = types.is_duration(known) and types.is_duration(new)
    if are_timestamps or are_durations or (types.is_time(known) and types.is_time(new)):
        return max(known, new, key=lambda kind: TICKS_PER_SECOND[kind.unit])
    return None


def _wider_integer(known: pa.DataType, new: pa.DataType) -> pa.DataType | None:
    is_signed = pa.types.is_signed_integer
    if is_signed(known) == is_signed(new):
        return max(known, new, key=lambda kind: kind.bit_width)
    signed, unsigned = (known, new) if is_signed(known) else (new, known)
    return _SIGNED.get(max(signed.bit_width, 2 * unsigned.bit_width))


def _wider_dictionary(known: pa.DataType, new: pa.DataType) -> pa.DataType | None:
    """A dictionary is only an encoding of its values, unless it declares their order."""
    is_ordered = getattr(known, "ordered", False)
    if is_ordered != getattr(new, "ordered", False):
        return None
    values = _wider(
        *(own.value_type if pa.types.is_dictionary(own) else own for own in (known, new))
    )
    if values is None or not (pa.types.is_dictionary(known) and pa.types.is_dictionary(new)):
        return values
    indices = _wider_integer(known.index_type, new.index_type) or pa.int64()
    return pa.dictionary(indices, values, is_ordered)
