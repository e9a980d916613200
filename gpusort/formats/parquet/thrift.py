"""Enough of Thrift's compact protocol for Parquet's footers and page headers."""

from dataclasses import dataclass
from io import BytesIO
from typing import Any, TypeAlias

_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET, _MAP, _STRUCT = range(1, 13)


@dataclass(slots=True)
class Value:
    """An integer, a list of Values, a Struct, or the undecoded bytes of anything else."""

    kind: int
    content: Any
    item_kind: int = 0  # of a list


Struct: TypeAlias = dict[int, Value]


def i32(number: int) -> Value:
    return Value(_I32, number)


def i64(number: int) -> Value:
    return Value(_I64, number)


def binary(data: bytes) -> Value:
    return Value(_BINARY, varint(len(data)) + data)


def struct(fields: Struct) -> Value:
    return Value(_STRUCT, fields)


def frozen(fields: Struct) -> Value:
    """A struct that takes little memory, and is not looked into again."""
    return Value(_STRUCT, encode(fields))


def list_of(items: list[Value]) -> Value:
    """An empty one is of structs."""
    return Value(_LIST, items, items[0].kind if items else _STRUCT)


def decode(data: bytes) -> Struct:
    return _read_struct(BytesIO(data))


def decode_from(data: bytes, start: int, previous_field: int = 0) -> tuple[Struct, int]:
    """The rest of a struct, and where it ends. Data that ends too soon raises IndexError, and
    damaged data may raise ValueError or RecursionError too."""
    stream = BytesIO(data)
    stream.seek(start)
    return _read_struct(stream, previous_field), stream.tell()


def decode_varints(data: bytes, count: int) -> list[int]:
    stream = BytesIO(data)
    return [_read_varint(stream) for _ in range(count)]


def integer(fields: Struct, number: int) -> int | None:
    value = fields.get(number)
    return value.content if value and isinstance(value.content, int) else None


def flag(fields: Struct, number: int, *, default: bool) -> bool:
    return fields[number].kind == _TRUE if number in fields else default


def child(fields: Struct, number: int) -> Struct:
    """A struct that is absent has no fields."""
    value = fields.get(number)
    return value.content if value and isinstance(value.content, dict) else {}


def encode(fields: Struct) -> bytes:
    parts, previous = [], 0
    for number, value in sorted(fields.items()):
        is_near = 0 < number - previous < 16
        head = bytes([(number - previous) << 4 | value.kind] if is_near else [value.kind])
        parts += [head, b"" if is_near else signed(number), _encoded(value)]
        previous = number
    return b"".join([*parts, b"\0"])


def _read_struct(stream: BytesIO, number: int = 0) -> Struct:
    fields = {}
    while head := stream.read(1)[0]:
        number = number + (head >> 4) if head >> 4 else _read_signed(stream)
        kind = head & 15
        fields[number] = Value(kind, b"") if kind in (_TRUE, _FALSE) else _read(stream, kind)
    return fields


def _read(stream: BytesIO, kind: int) -> Value:
    if kind in (_I16, _I32, _I64):
        return Value(kind, _read_signed(stream))
    if kind == _STRUCT:
        return Value(kind, _read_struct(stream))
    if kind in (_LIST, _SET):
        size, item_kind = divmod(stream.read(1)[0], 16)
        size = _read_size(stream) if size == 15 else size
        return Value(kind, [_read(stream, item_kind) for _ in range(size)], item_kind)
    if kind == _BINARY:
        return binary(stream.read(_read_size(stream)))
    if kind not in (_TRUE, _FALSE, _BYTE, _DOUBLE):
        raise ValueError(f"Parquet has no values of kind {kind}")
    return Value(kind, stream.read(8 if kind == _DOUBLE else 1))


def _encoded(value: Value) -> bytes:
    if value.kind in (_I16, _I32, _I64):
        return signed(value.content)
    if isinstance(value.content, dict):
        return encode(value.content)
    if value.kind in (_LIST, _SET):
        size = len(value.content)
        head = bytes([min(size, 15) << 4 | value.item_kind]) + (varint(size) if size >= 15 else b"")
        return b"".join([head, *map(_encoded, value.content)])
    return bytes(value.content)


def _read_size(stream: BytesIO) -> int:
    size = _read_varint(stream)
    if size > len(stream.getvalue()) - stream.tell():
        raise IndexError("the data ends too soon")
    return size


def _read_varint(stream: BytesIO) -> int:
    number = shift = 0
    while (byte := stream.read(1)[0]) & 128:
        number, shift = number | (byte & 127) << shift, shift + 7
        if shift > 63:
            raise ValueError("an integer is too long")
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
