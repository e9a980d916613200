"""What the messages of Arrow's IPC formats say, and pyarrow reads but does not tell."""

import struct
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from gpusort.keys import Array

_FILE_MAGIC = b"ARROW1\0\0"
_PADDING_BYTES = 8
_HEADER, _BUFFERS, _COMPRESSION, _CODEC = 2, 2, 3, 0  # fields of the flatbuffers

DICTIONARIES, RECORD_BATCHES = 2, 3  # the lists of a file's footer
_BLOCK = np.dtype([("offset", "<i8"), ("head", "<i4"), ("padding", "<i4"), ("body", "<i8")])
_AFTER_FOOTER = 10  # bytes, for its size and the magic


def is_file(data: pa.Buffer) -> bool:
    return bool(data[: len(_FILE_MAGIC)].to_pybytes() == _FILE_MAGIC)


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
    message = next(_batch_messages(data), None)
    flat = message.metadata.to_pybytes() if message else b""
    if not flat or (place := _field(flat, _batch_table(flat), _COMPRESSION)) is None:
        return None
    codec = _field(flat, _follow(flat, place), _CODEC)
    return "zstd" if codec and flat[codec] else "lz4"


def batch_sizes(data: pa.Buffer) -> Iterator[tuple[int, int]]:
    """The rows of each batch, and its bytes once it is unpacked."""
    for message in _batch_messages(data):
        flat, body = message.metadata.to_pybytes(), message.body
        batch, size = _batch_table(flat), body.size if body else 0
        if _field(flat, batch, _COMPRESSION) and (place := _field(flat, batch, _BUFFERS)):
            first = _follow(flat, place) + 4
            (count,) = struct.unpack_from("<I", flat, first - 4)
            buffers = struct.iter_unpack("<qq", flat[first : first + 16 * count])
            # Each begins with its unpacked size, or -1 if it is stored as it is.
            size = sum(max(own, *struct.unpack_from("<q", body, at)) for at, own in buffers if own)
        place = _field(flat, batch, 0)
        yield struct.unpack_from("<q", flat, place)[0] if place else 0, size


def footer_blocks(tail: pa.Buffer | bytearray, which: int) -> Array:
    """Where a file's messages lie, as a view into the footer with which the `tail` ends."""
    flat = memoryview(tail)
    (size,) = struct.unpack_from("<i", flat, len(flat) - _AFTER_FOOTER)
    flat = flat[len(flat) - _AFTER_FOOTER - size :]
    if (place := _field(flat, _follow(flat, 0), which)) is None:
        return np.zeros(0, _BLOCK)
    start = _follow(flat, place)
    return np.frombuffer(flat, _BLOCK, struct.unpack_from("<I", flat, start)[0], start + 4)


def _batch_messages(data: pa.Buffer) -> Iterator[pa.Message]:
    if not is_file(data):
        for source in _streams(data):
            messages = pa.ipc.MessageReader.open_stream(source)
            yield from (own for own in messages if own.type == "record batch")
        return
    # Only the footer leads to them: Polars, for one, does not begin a file with a sound stream.
    pa.ipc.open_file(data)  # which checks the footer
    for offset in footer_blocks(data, RECORD_BATCHES)["offset"].tolist():
        message = next(pa.ipc.MessageReader.open_stream(data[offset:]), None)
        if message is None or message.type != "record batch":
            raise pa.ArrowInvalid("its footer names a record batch that is not there")
        yield message


def _streams(data: pa.Buffer) -> Iterator[pa.BufferReader]:
    """One reader, each time at the start of a stream, which must be read to its end. A program
    that appends to a file leaves several, and pyarrow alone would stop after the first."""
    source = pa.BufferReader(data)
    while (start := source.tell()) < data.size:
        if any(source.read(_PADDING_BYTES)):
            source.seek(start)
            yield source


def _batch_table(flat: bytes) -> int:
    return _follow(flat, _field(flat, _follow(flat, 0), _HEADER) or 0)


def _follow(flat: bytes | memoryview, place: int) -> int:
    return place + int(struct.unpack_from("<I", flat, place)[0])


def _field(flat: bytes | memoryview, table: int, number: int) -> int | None:
    """Where a table's field lies, or None if it has its default."""
    layout = table - struct.unpack_from("<i", flat, table)[0]
    size, entry = struct.unpack_from("<H", flat, layout)[0], 4 + 2 * number
    offset = struct.unpack_from("<H", flat, layout + entry)[0] if entry < size else 0
    return table + offset if offset else None
