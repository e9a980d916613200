"""What the messages of Arrow's IPC formats say, and pyarrow reads but does not tell."""

import struct
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from gpusort.keys import Array

FILE_MAGIC = b"ARROW1\0\0"
_PADDING_BYTES = 8
_HEADER, _BUFFERS, _COMPRESSION, _CODEC = 2, 2, 3, 0  # fields of the flatbuffers
_DICTIONARY_VALUES = 1  # likewise

DICTIONARIES, RECORD_BATCHES = 2, 3  # the lists of a file's footer
_MESSAGE_TYPES = {DICTIONARIES: "dictionary", RECORD_BATCHES: "record batch"}
_BLOCK = np.dtype([("offset", "<i8"), ("head", "<i4"), ("padding", "<i4"), ("body", "<i8")])
AFTER_FOOTER = 10  # bytes, for its size and the magic


def is_file(data: pa.Buffer) -> bool:
    return bool(data[: len(FILE_MAGIC)].to_pybytes() == FILE_MAGIC)


def schema_of(data: pa.Buffer) -> pa.Schema:
    return (pa.ipc.open_file if is_file(data) else pa.ipc.open_stream)(data).schema


def record_batches(data: pa.Buffer) -> Iterator[pa.RecordBatch]:
    if is_file(data):
        file = pa.ipc.open_file(data)
        yield from map(file.get_batch, range(file.num_record_batches))
        return
    schema = schema_of(data)
    for source in _streams(data):
        stream = pa.ipc.open_stream(source)
        if not stream.schema.equals(schema):
            raise pa.ArrowInvalid("it holds several streams, whose schemas differ")
        yield from stream


def codec_of(data: pa.Buffer) -> str | None:
    """The first batch's compression."""
    batches = (own for own in _messages(data, RECORD_BATCHES) if own.type == "record batch")
    flat = message.metadata.to_pybytes() if (message := next(batches, None)) else b""
    if not flat or (place := _field(flat, _header(flat), _COMPRESSION)) is None:
        return None
    codec = _field(flat, _follow(flat, place), _CODEC)
    return "zstd" if codec and flat[codec] else "lz4"


def unpacked_sizes(data: pa.Buffer) -> Iterator[tuple[int, bool]]:
    """The bytes that each batch unpacks to, or 0 if it is not compressed, and whether it holds a
    dictionary."""
    for message in _messages(data, DICTIONARIES, RECORD_BATCHES):
        flat, is_dictionary = message.metadata.to_pybytes(), message.type == "dictionary"
        batch, size = _header(flat), 0
        if is_dictionary:
            batch = _follow(flat, _field(flat, batch, _DICTIONARY_VALUES) or 0)
        if _field(flat, batch, _COMPRESSION) and (place := _field(flat, batch, _BUFFERS)):
            first, body = _follow(flat, place) + 4, message.body or b""
            (count,) = struct.unpack_from("<I", flat, first - 4)
            buffers = struct.iter_unpack("<qq", flat[first : first + 16 * count])
            # Each begins with its unpacked size, or -1 if it is stored as it is.
            size = sum(
                max(own, *struct.unpack_from("<q", body, at)) for at, own in buffers if own > 0
            )
        yield size, is_dictionary


def footer_blocks(tail: pa.Buffer | bytearray, which: int) -> Array:
    """Where a file's messages lie, as a view into the footer with which the `tail` ends."""
    if (listed := _footer_list(tail, which)) is None:
        return np.zeros(0, _BLOCK)
    return np.frombuffer(listed, _BLOCK, struct.unpack_from("<I", listed)[0], 4)


def replace_blocks(tail: bytearray, which: int, blocks: Array) -> None:
    """By no more than it had."""
    if (listed := _footer_list(tail, which)) is not None:
        struct.pack_into("<I", listed, 0, blocks.size)
        footer_blocks(tail, which)[:] = blocks


def footer_size(tail: pa.Buffer | bytes | bytearray) -> int:
    """With what follows it, which is all that the `tail` of a file must hold."""
    (size,) = struct.unpack_from("<i", tail, len(tail) - AFTER_FOOTER)
    return int(size) + AFTER_FOOTER


def _footer_list(tail: pa.Buffer | bytearray, which: int) -> memoryview | None:
    """From its count on."""
    flat = memoryview(tail)[len(tail) - footer_size(tail) :]
    place = _field(flat, _follow(flat, 0), which)
    return None if place is None else flat[_follow(flat, place) :]


def _messages(data: pa.Buffer, *lists: int) -> Iterator[pa.Message]:
    """The batches in these lists of a file's footer, or all those of a stream."""
    if not is_file(data):
        for source in _streams(data):
            messages = pa.ipc.MessageReader.open_stream(source)
            yield from (own for own in messages if own.type in _MESSAGE_TYPES.values())
        return
    # Only the footer leads to them: Polars, for one, does not begin a file with a sound stream.
    pa.ipc.open_file(data)  # which checks the footer
    for which in lists:
        for offset in footer_blocks(data, which)["offset"].tolist():
            message = next(pa.ipc.MessageReader.open_stream(data[offset:]), None)
            if message is None or message.type != _MESSAGE_TYPES[which]:
                raise pa.ArrowInvalid("its footer names a batch that is not there")
            yield message


def _streams(data: pa.Buffer) -> Iterator[pa.BufferReader]:
    """One reader, each time at the start of a stream, which must be read to its end. A program
    that appends to a file leaves several, and pyarrow alone would stop after the first."""
    source = pa.BufferReader(data)
    while (start := source.tell()) < data.size:
        if any(source.read(_PADDING_BYTES)):
            source.seek(start)
            yield source


def _header(flat: bytes) -> int:
    return _follow(flat, _field(flat, _follow(flat, 0), _HEADER) or 0)


def _follow(flat: bytes | memoryview, place: int) -> int:
    return place + int(struct.unpack_from("<I", flat, place)[0])


def _field(flat: bytes | memoryview, table: int, number: int) -> int | None:
    """Where a table's field lies, or None if it has its default."""
    layout = table - struct.unpack_from("<i", flat, table)[0]
    size, entry = struct.unpack_from("<H", flat, layout)[0], 4 + 2 * number
    offset = struct.unpack_from("<H", flat, layout + entry)[0] if entry < size else 0
    return table + offset if offset else None
