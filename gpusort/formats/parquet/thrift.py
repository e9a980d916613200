"""Enough of Thrift's compact protocol for Parquet's footers and page headers."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from typing import Any, TypeAlias

TRUE, FALSE, _BYTE, _I16, I32, I64, _DOUBLE, BINARY, LIST, _SET, _MAP, STRUCT = range(1, 13)


class ThriftError(Exception):
    """The data is damaged. Decoding raises nothing else."""


class TruncatedError(ThriftError):
    """More data might make it whole."""


@dataclass(slots=True)
class Value:
    """An integer, a list of Values, a Struct, or the undecoded bytes of anything else."""

    kind: int
    content: Any
    item_kind: int = 0  # of a list


Struct: TypeAlias = dict[int, Value]


def i32(number: int) -> Value:
    return Value(I32, number)


def i64(number: int) -> Value:
    return Value(I64, number)


def boolean(is_true: bool) -> Value:
    """For a field, whose header holds it."""
    return Value(TRUE if is_true else FALSE, b"")


def binary(data: bytes) -> Value:
    return Value(BINARY, varint(len(data)) + data)


def struct(fields: Struct) -> Value:
    return Value(STRUCT, fields)


def list_of(items: list[Value]) -> Value:
    """An empty one is of structs."""
    return Value(LIST, items, items[0].kind if items else STRUCT)


def decode(data: bytes) -> Struct:
    return decode_from(data, 0)[0]


def decode_from(data: bytes, start: int, previous_field: int = 0) -> tuple[Struct, int]:
    """The rest of a struct, and where it ends."""
    with _reading(data, start) as stream:
        return _read_struct(stream, previous_field), stream.tell()


def find_field(data: bytes, wanted: int) -> tuple[Value, range]:
    """One field of a struct, and where its value lies. The fields after it are not read."""
    with _reading(data, 0) as stream:
        number = 0
        while head := _read_head(stream, number):
            (number, kind), start = head, stream.tell()
            value = _read_field(stream, kind)
            if number == wanted:
                return value, range(start, stream.tell())
    raise ThriftError(f"it lacks field {wanted}")


def integer_and_list_head(data: bytes) -> tuple[int, int, int]:
    """For two fields that follow each other and the one before: an int64, and a list of structs.
    Returns the integer, the length of the list, and where its first item begins."""
    with _reading(data, 0) as stream:
        integer_head, number = _read_head(stream, 0), _read_signed(stream)
        if (integer_head, _read_head(stream, 0)) != ((1, I64), (1, LIST)):
            raise ThriftError("it has other fields")
        size, item_kind = divmod(stream.read(1)[0], 16)
        if size and item_kind != STRUCT:
            raise ThriftError("it lists other things")
        return number, _read_varint(stream) if size == 15 else size, stream.tell()


def list_head(size: int, item_kind: int) -> bytes:
    return bytes([min(size, 15) << 4 | item_kind]) + (varint(size) if size >= 15 else b"")


def decode_varints(data: bytes, count: int) -> list[int]:
    with _reading(data, 0) as stream:
        return [_read_varint(stream) for _ in range(count)]


def integer(fields: Struct, number: int) -> int | None:
    value = fields.get(number)
    return value.content if value and isinstance(value.content, int) else None


def is_binary(value: Value | None) -> bool:
    return value is not None and value.kind == BINARY


def content_of(value: Value) -> bytes:
    """Of a binary, without its length."""
    stream = BytesIO(value.content)
    return stream.read(_read_varint(stream))


def flag(fields: Struct, number: int, *, default: bool) -> bool:
    return fields[number].kind == TRUE if number in fields else default


def child(fields: Struct, number: int) -> Struct:
    """A struct that is absent has no fields."""
    value = fields.get(number)
    return value.content if value and isinstance(value.content, dict) else {}


def encode(fields: Struct) -> bytes:
    return encode_open(fields) + b"\0"


def encode_open(fields: Struct) -> bytes:
    """A struct that will get more fields."""
    parts, previous = [], 0
    for number, value in sorted(fields.items()):
        is_near = 0 < number - previous < 16
        head = bytes([(number - previous) << 4 | value.kind] if is_near else [value.kind])
        parts += [head, b"" if is_near else signed(number), encode_value(value)]
        previous = number
    return b"".join(parts)


@contextmanager
def _reading(data: bytes, start: int) -> Iterator[BytesIO]:
    stream = BytesIO(data)
    stream.seek(start)
    try:
        yield stream
    except IndexError:
        raise TruncatedError("it ends too soon") from None
    except RecursionError:
        raise ThriftError("it nests too deeply") from None


def _read_struct(stream: BytesIO, number: int = 0) -> Struct:
    fields = {}
    while head := _read_head(stream, number):
        number, kind = head
        fields[number] = _read_field(stream, kind)
    return fields


def _read_head(stream: BytesIO, previous: int) -> tuple[int, int] | None:
    """A field's number and kind, or None at the struct's end."""
    head = stream.read(1)[0]
    if not head:
        return None
    return previous + (head >> 4) if head >> 4 else _read_signed(stream), head & 15


def _read_field(stream: BytesIO, kind: int) -> Value:
    return Value(kind, b"") if kind in (TRUE, FALSE) else _read(stream, kind)


def _read(stream: BytesIO, kind: int) -> Value:
    if kind in (_I16, I32, I64):
        return Value(kind, _read_signed(stream))
    if kind == STRUCT:
        return Value(kind, _read_struct(stream))
    if kind in (LIST, _SET):
        size, item_kind = divmod(stream.read(1)[0], 16)
        size = _read_size(stream) if size == 15 else size
        return Value(kind, [_read(stream, item_kind) for _ in range(size)], item_kind)
    if kind == BINARY:
        return binary(stream.read(_read_size(stream)))
    if kind not in (TRUE, FALSE, _BYTE, _DOUBLE):
        raise ThriftError(f"Parquet has no values of kind {kind}")
    return Value(kind, stream.read(8 if kind == _DOUBLE else 1))


def encode_value(value: Value) -> bytes:
    if value.kind in (_I16, I32, I64):
        return signed(value.content)
    if isinstance(value.content, dict):
        return encode(value.content)
    if value.kind in (LIST, _SET):
        head = list_head(len(value.content), value.item_kind)
        return b"".join([head, *map(encode_value, value.content)])
    return bytes(value.content)


def _read_size(stream: BytesIO) -> int:
    size = _read_varint(stream)
    if size > len(stream.getvalue()) - stream.tell():
        raise TruncatedError("it ends too soon")
    return size


def _read_varint(stream: BytesIO) -> int:
    number = shift = 0
    while (byte := stream.read(1)[0]) & 128:
        number, shift = number | (byte & 127) << shift, shift + 7
        if shift > 63:
            raise ThriftError("an integer is too long")
    if shift == 63 and byte > 1:
        raise ThriftError("an integer is too large")
    return number | byte << shift


def _read_signed(stream: BytesIO) -> int:
    zigzag = _read_varint(stream)
    return zigzag >> 1 ^ -(zigzag & 1)


def varint(number: int) -> bytes:
    groups = bytearray()
    while number > 127:
        groups.append(number & 127 | 128)
        number >>= 7
    return bytes([*groups, number])


def signed(number: int) -> bytes:
    return varint(number << 1 ^ number >> 63)
