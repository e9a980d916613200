"""Arrow's values as text: bare in a cell, or as JSON. Texts are large_binary, and keep nulls."""

import json
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusort.batches.children import is_list
from gpusort.batches.lane import offsets_of
from gpusort.formats.convert.unfit import (
    LEAVE_OUT,
    UnfitError,
    as_strings,
    refuse_any,
    within_lists,
)
from gpusort.keys import Array
from gpusort.keys.columns import (
    BYTES_TYPES,
    MONTH_DAY_NANO,
    from_parts,
    string_parts,
    to_numpy,
    value_bytes,
)

_TO_TABLES = "Convert to parquet or arrow"
_PLACES = {"s": 0, "ms": 3, "us": 6, "ns": 9}
_HEX_DIGITS = np.frombuffer(b"0123456789abcdef", np.uint8)
_UUID_DASHES = [8, 12, 16, 20]  # before these of its digits
_ESCAPED = b'\\"' + bytes(range(0x20))  # the backslash first, since the others gain one


def cell_text(values: pa.Array) -> pa.Array:
    """A nested value is JSON."""
    values = _decoded(values)
    return json_text(values) if pa.types.is_nested(values.type) else _flat_text(values)


def json_text(values: pa.Array) -> pa.Array:
    values, types = _decoded(values), pa.types
    kind = values.type
    if types.is_struct(kind):
        members = [json_text(child) for child in values.flatten()]
        return _null_like(values, json_objects(kind.names, members, len(values)))
    if types.is_map(kind):
        return _maps(values)
    if is_list(kind):
        offsets = offsets_of(to_numpy(pc.list_value_length(values).fill_null(0)))
        with within_lists(offsets):
            items = json_text(values.flatten()).fill_null(b"null")
        return _null_like(values, _bracketed(b"[", offsets, items, b"]"))
    texts = _flat_text(values)
    if types.is_floating(kind):
        complaint = f"is a number that JSON lacks. {_TO_TABLES}, {LEAVE_OUT}"
        refuse_any(pc.invert(pc.is_finite(values.cast(pa.float64()))), texts, complaint)
    is_bare = types.is_integer, types.is_floating, types.is_decimal, types.is_boolean
    return texts if any(own(kind) for own in is_bare) else json_strings(texts)


def json_strings(texts: pa.Array) -> pa.Array:
    data = bytes_of(texts)
    special = data[(data < 0x20) | (data == ord('"')) | (data == ord("\\"))]
    for byte in sorted(np.unique(special).tolist(), key=_ESCAPED.index):
        texts = pc.replace_substring(texts, chr(byte), json.dumps(chr(byte))[1:-1])
    return joined(b'"', texts, b'"')


def json_objects(
    names: list[str], members: list[pa.Array], rows: int, end: bytes = b""
) -> pa.Array:
    parts: list[pa.Array | bytes] = []
    for name, texts in zip(names, members, strict=True):
        parts += (b"," if parts else b"{") + json_name(name), texts.fill_null(b"null")
    return joined(*parts, b"}" + end) if parts else pa.repeat(_scalar(b"{}" + end), rows)


def json_name(name: str) -> bytes:
    return json.dumps(name, ensure_ascii=False).encode() + b":"


def joined(*parts: pa.Array | bytes, between: bytes = b"") -> pa.Array:
    """Row by row. It is null where a part is."""
    columns = (_scalar(part) if isinstance(part, bytes) else part for part in parts)
    return pc.binary_join_element_wise(*columns, _scalar(between))


def bytes_of(texts: pa.Array) -> Array:
    """All of them, end to end. There may be some for a null too."""
    offsets, data = string_parts(texts)
    return data[offsets[0] : offsets[-1]]


def _decoded(values: pa.Array) -> pa.Array:
    """Without the encodings and extension types that only wrap other values."""
    kind = values.type
    if pa.types.is_dictionary(kind):
        distinct = values.dictionary
        if distinct.type in BYTES_TYPES:  # Arrow takes nothing from views, and 2 GiB is too little
            distinct = distinct.cast(pa.large_binary())
        return _decoded(distinct.take(values.indices))
    if pa.types.is_run_end_encoded(kind):
        return _decoded(pc.run_end_decode(values))
    if not isinstance(kind, pa.BaseExtensionType):
        return values
    if kind.extension_name == "arrow.uuid":
        return _null_like(values, _uuids(values.storage))
    if kind.extension_name == "arrow.bool8":
        return values.storage.cast(pa.bool_())
    return _decoded(values.storage)


def _flat_text(values: pa.Array) -> pa.Array:
    kind, types = values.type, pa.types
    if kind in BYTES_TYPES or types.is_fixed_size_binary(kind):
        return as_strings(values.cast(pa.large_binary()), _TO_TABLES).view(pa.large_binary())
    if types.is_union(kind):
        # One by one, since pyarrow 25 takes a whole union for valid.
        if (row := next((row for row, own in enumerate(values) if own.is_valid), None)) is not None:
            complaint = f"is a {kind}, which has no text. Convert to arrow, {LEAVE_OUT}"
            raise UnfitError(row, "the value", complaint)
        return pa.nulls(len(values), pa.large_binary())
    if types.is_duration(kind):
        seconds = _seconds(values.view(pa.int64()), kind.unit)
        return pc.replace_substring(joined(b"PT", seconds, b"S"), "PT-", "-PT")  # as in ISO 8601
    if types.is_interval(kind):
        return _intervals(values)
    if types.is_temporal(kind):
        return _times(values)
    texts = _printed(values)
    if types.is_floating(kind):  # 2.0 is not the integer 2
        is_whole = pc.ascii_is_decimal(pc.ascii_ltrim(texts.view(pa.large_string()), "-"))
        return pc.if_else(is_whole, joined(texts, b".0"), texts) if is_whole.true_count else texts
    return _without_exponents(texts) if types.is_decimal(kind) else texts


def _printed(values: pa.Array) -> pa.Array:
    return values.cast(pa.large_string()).view(pa.large_binary())


def _without_exponents(decimals: pa.Array) -> pa.Array:
    """Arrow prints those near zero as 0E-10 or 1.5E-9. They are few, or all alike."""
    has_exponent = pc.match_substring(decimals, "E").fill_null(False)
    if not has_exponent.true_count:
        return decimals
    coded = decimals.filter(has_exponent).dictionary_encode()
    plain = [f"{Decimal(own.decode()):f}".encode() for own in coded.dictionary.to_pylist()]
    return pc.replace_with_mask(
        decimals, has_exponent, pa.array(plain, decimals.type).take(coded.indices)
    )


def _times(values: pa.Array) -> pa.Array:
    """As in ISO 8601. A timestamp that has a zone is written in UTC."""
    kind = values.type
    is_zoned = pa.types.is_timestamp(kind) and kind.tz is not None
    texts = _printed(values.view(pa.timestamp(kind.unit)) if is_zoned else values)
    refuse_any(pc.starts_with(texts, "<"), texts, f"is no time. {_TO_TABLES}, {LEAVE_OUT}")
    if pa.types.is_date(kind):
        return texts
    texts = _without_last_zeros(pc.replace_substring(texts, " ", "T"), kind.unit)
    return joined(texts, b"Z") if is_zoned else texts


def _intervals(values: pa.Array) -> pa.Array:
    """As in ISO 8601, such as P1M2DT0.5S. Each part has its own sign."""
    parts = value_bytes(values).view(MONTH_DAY_NANO)
    names = "months", "days", "nanoseconds"
    months, days, nanoseconds = (pa.array(parts[name].copy()) for name in names)
    texts = joined(
        b"P", _printed(months), b"M", _printed(days), b"DT", _seconds(nanoseconds, "ns"), b"S"
    )
    return _null_like(values, texts)


def _seconds(counts: pa.Array, unit: str) -> pa.Array:
    seconds = counts.cast(pa.decimal128(19)).view(pa.decimal128(19, _PLACES[unit]))
    return _without_last_zeros(_without_exponents(_printed(seconds)), unit)


def _without_last_zeros(seconds: pa.Array, unit: str) -> pa.Array:
    if not _PLACES[unit]:
        return seconds
    bare = pc.ascii_rtrim(pc.ascii_rtrim(seconds.view(pa.large_string()), "0"), ".")
    return bare.view(seconds.type)


def _uuids(values: pa.Array) -> pa.Array:
    data = value_bytes(values).reshape(-1, 16)
    digits = _HEX_DIGITS[np.stack([data >> 4, data & 15], axis=2).reshape(-1, 32)]
    texts = np.insert(digits, _UUID_DASHES, ord("-"), axis=1)
    return from_parts(np.arange(len(values) + 1) * texts.shape[1], texts.ravel())


def _maps(values: pa.Array) -> pa.Array:
    """As objects, whose names are the keys' cells."""
    kind = values.type
    lists = values.view(
        pa.list_(pa.field("entries", pa.struct([kind.key_field, kind.item_field]), False))
    )
    offsets = offsets_of(to_numpy(pc.list_value_length(lists).fill_null(0)))
    keys, items = lists.flatten().flatten()
    with within_lists(offsets):
        members = joined(json_strings(cell_text(keys)), b":", json_text(items).fill_null(b"null"))
    return _null_like(values, _bracketed(b"{", offsets, members, b"}"))


def _bracketed(opening: bytes, offsets: Array, items: pa.Array, closing: bytes) -> pa.Array:
    lists = pa.LargeListArray.from_arrays(offsets, items)
    return joined(opening, pc.binary_join(lists, _scalar(b",")), closing)


def _null_like(values: pa.Array, texts: pa.Array) -> pa.Array:
    return pc.if_else(values.is_valid(), texts, None) if values.null_count else texts


def _scalar(text: bytes) -> pa.Scalar:
    return pa.scalar(text, pa.large_binary())
