"""Arrow columns as fields."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusort.by import SortKey
from gpusort.errors import InputError
from gpusort.keys.fields import Digits, Field, Strings, absences, number_fields
from gpusort.keys.key_type import Array, DType, unsigned
from gpusort.parallel import in_parallel, spans

BYTES_TYPES = [pa.string(), pa.large_string(), pa.string_view()]
BYTES_TYPES += [pa.binary(), pa.large_binary(), pa.binary_view()]

_TAIL = r"[\x80-\xBF]"
_UTF8 = (
    rf"^(?:[\x00-\x7F]|[\xC2-\xDF]{_TAIL}"
    rf"|(?:\xE0[\xA0-\xBF]|\xED[\x80-\x9F]|[\xE1-\xEC\xEE\xEF]{_TAIL}){_TAIL}"
    rf"|(?:\xF0[\x90-\xBF]|\xF4[\x80-\x8F]|[\xF1-\xF3]{_TAIL}){_TAIL}{{2}})*$"
)


def column_fields(column: pa.Array, key: SortKey) -> list[Field]:
    kind = column.type
    if isinstance(kind, pa.BaseExtensionType):
        return column_fields(column.storage, key)
    if pa.types.is_dictionary(kind):
        codes = to_numpy(column.indices.cast(pa.int64()).fill_null(len(column.dictionary)))
        fields = dictionary_fields(column.dictionary, key, has_nulls=column.null_count > 0)
        return [_taken(field, codes) for field in fields]
    if pa.types.is_run_end_encoded(kind):
        return column_fields(pc.run_end_decode(column), key)
    if kind in BYTES_TYPES or pa.types.is_fixed_size_binary(kind):
        return string_fields(column.cast(pa.large_binary()), key)
    if pa.types.is_null(kind):
        return []
    if key.collates:
        raise not_strings(key, kind)
    nulls = null_mask(column)
    if pa.types.is_boolean(kind):
        return number_fields(to_numpy(column.fill_null(False)), key, nulls)
    if pa.types.is_nested(kind) or pa.types.is_interval(kind):
        what = "nested values" if pa.types.is_nested(kind) else "intervals"
        raise InputError(
            f"The column {key.column!r} holds {what}, which have no order. "
            "Name flat columns in `by`; the others come along unchanged."
        )
    values, present = value_bytes(column), None if nulls is None else ~nulls
    leading, *others = (
        np.ndarray(len(column), dtype, values[offset:], strides=kind.byte_width)
        for dtype, offset in number_parts(kind)
    )
    lower = [Digits.of(part, key.descending, present) for part in others]
    return [*number_fields(leading, key, nulls), *lower]


def number_parts(kind: pa.DataType) -> list[tuple[DType, int]]:
    """The dtypes that a value compares as, with their offsets in it.

    Decimals share one scale, so they compare as integers: limb by limb, the signed one first.
    """
    letter = "f" if pa.types.is_floating(kind) else "iu"[pa.types.is_unsigned_integer(kind)]
    size = min(8, kind.byte_width)
    top, *lower = range(kind.byte_width - size, -1, -size)
    return [(np.dtype(f"{letter}{size}"), top), *((unsigned(size), offset) for offset in lower)]


def dictionary_fields(values: pa.Array, key: SortKey, *, has_nulls: bool) -> list[Field]:
    """With a row for each value and then, if the column `has_nulls`, one for them."""
    return column_fields(pa.concat_arrays([values, pa.nulls(has_nulls, values.type)]), key)


def _taken(field: Field, rows: Array) -> Field:
    if isinstance(field, Digits):
        return field._replace(words=field.words[rows])
    return field._replace(starts=field.starts[rows], lengths=field.lengths[rows])


def not_strings(key: SortKey, kind: object) -> InputError:
    return InputError(
        f"The column {key.column!r} is {kind}, but nocase and natural are for strings. "
        "Leave them out."
    )


def string_fields(strings: pa.Array, key: SortKey) -> list[Field]:
    """For a large_binary array."""
    nulls = null_mask(strings)
    if "nocase" in key.modifiers:
        strings = _in_batches(_lowered, strings)
    if "natural" in key.modifiers:
        strings = _in_batches(_with_counted_digits, strings)
    return [*absences(key, nulls), as_strings(strings, key.descending)]


def as_strings(strings: pa.Array, descending: bool | Array) -> Strings:
    offsets, data = string_parts(strings)
    lengths = np.diff(offsets)
    if (nulls := null_mask(strings)) is not None:
        lengths[nulls] = 0
    return Strings(data, offsets[:-1], lengths, descending)


def string_parts(strings: pa.Array) -> tuple[Array, Array]:
    """The offsets and the bytes of a large_binary array."""
    _, offsets, data = strings.buffers()
    if not len(strings):
        return np.zeros(1, np.int64), np.zeros(0, np.uint8)
    borders = np.frombuffer(offsets, np.int64, len(strings) + 1, 8 * strings.offset)
    return borders, np.frombuffer(data or b"", np.uint8)


def from_parts(offsets: Array, data: Array) -> pa.Array:
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_binary(), offsets.size - 1, buffers)


def stretches(data: Array, starts: Array, stops: Array) -> pa.Array:
    """A copy of data[start:stop] for each pair, as a large_binary array."""
    # Arrow sees each stretch, and what lies between it and the next, as a string; it reads only
    # the offsets of those that it takes.
    offsets = np.zeros(2 * starts.size + 1, np.int64)
    offsets[0:-1:2], offsets[1::2], offsets[-1] = starts, stops, data.size
    return pc.take(from_parts(offsets, data), np.arange(0, 2 * starts.size, 2), boundscheck=False)


def joined_chunks(chunks: Sequence[pa.Array]) -> pa.Array:
    """One chunk is not copied."""
    return chunks[0] if len(chunks) == 1 else pa.concat_arrays(chunks)


def to_numpy(column: pa.Array | pa.ChunkedArray) -> Array:
    array: Array = column.to_numpy(zero_copy_only=False)
    return array


def null_mask(column: pa.Array | pa.ChunkedArray) -> Array | None:
    return to_numpy(column.is_null()) if column.null_count else None


def value_bytes(column: pa.Array) -> Array:
    """Of a column whose values have one width."""
    width = column.type.byte_width
    data = np.frombuffer(column.buffers()[1] or b"", np.uint8)
    return data[column.offset * width : (column.offset + len(column)) * width]


def _in_batches(change: Callable[[pa.Array], pa.Array], strings: pa.Array) -> pa.Array:
    changed = in_parallel(lambda span: change(strings[span]), spans(len(strings)))
    return pa.concat_arrays(changed) if changed else strings


def _lowered(strings: pa.Array) -> pa.Array:
    """Unicode's lower case for UTF-8. In other strings only the ASCII letters are known."""
    text = strings.view(pa.large_string())
    try:
        lower = pc.utf8_lower(strings.cast(text.type))
    except pa.ArrowInvalid:
        valid = pc.if_else(pc.match_substring_regex(strings, _UTF8), text, None)
        lower = pc.coalesce(pc.utf8_lower(valid), pc.ascii_lower(text))
    return lower.cast(strings.type)


def _with_counted_digits(strings: pa.Array) -> pa.Array:
    """Puts a 0 and then its length before each number, so that bytes compare as numbers do."""
    offsets, data = string_parts(pc.replace_substring_regex(strings, r"0*([0-9]+)", r"\1"))
    is_digit = data[: offsets[-1]] - np.uint8(ord("0")) < 10
    continues = np.zeros(is_digit.size + 1, bool)
    continues[1:-1] = is_digit[1:] & is_digit[:-1]
    continues[offsets] = False
    starts = np.flatnonzero(is_digit & ~continues[:-1])
    lengths = np.flatnonzero(is_digit & ~continues[1:]) + 1 - starts
    marks = np.full((starts.size, 5), ord("0"), np.uint8)
    marks[:, 1:] = lengths.astype(">u4").view(np.uint8).reshape(-1, 4)
    marked = np.insert(data[: offsets[-1]], np.repeat(starts, 5), marks.ravel())
    return from_parts(offsets + 5 * np.searchsorted(starts, offsets), marked)
