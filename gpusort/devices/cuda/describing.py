"""Key types, codecs and segments as the structs that kernels take. Every device asks for the same
ones in turn, so the latest are kept."""

from functools import lru_cache

from gpusort.devices.cuda.launching import struct
from gpusort.keys import Codec, KeyType


@lru_cache(maxsize=32)
def describe_type(key_type: KeyType) -> bytes:
    """The KeyType of keys.cuh."""
    return struct(*type_fields(key_type))


@lru_cache(maxsize=32)
def describe_codec(codec: Codec) -> bytes:
    """The Codec of keys.cuh."""
    return struct(
        *type_fields(codec.key_type),
        codec.flip,
        codec.first,
        codec.shift,
        codec.gap,
        codec.missing_word is not None,
        codec.missing_word or 0,
        codec.missing_bits,
        codec.zero_bits,
        codec.row_bits,
        codec.greatest_word,
    )


@lru_cache(maxsize=4)
def describe_segments(rows: int | None) -> bytes:
    """The EqualSegments of equal_segments.cuh."""
    return struct(rows, (2**64 - 1) // rows) if rows else struct(0, 0)


def type_fields(key_type: KeyType) -> tuple[int, ...]:
    infinity = key_type.infinity if key_type.is_float else 0
    return key_type.sign, infinity, key_type.is_time, key_type.is_swapped
