"""A file's footer, which is read once. Only its schema is decoded in Python, which is slow."""

import os
from collections import deque
from io import BytesIO, RawIOBase
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from gpusort.formats.input import Input
from gpusort.formats.parquet import annotations, errors, thrift
from gpusort.formats.parquet.file_parts import MAGIC, SCHEMA, framed
from gpusort.formats.parquet.file_schema import FileSchema, open_reader
from gpusort.formats.parquet.schema import Node, tree_of

_ENCRYPTED_MAGIC = b"PARE"
_SIGNATURE_BYTES = 28  # that follow the plain footer of an encrypted file
_END_BYTES = 8  # the footer's length, and the magic


class Footer(NamedTuple):
    data: bytes
    schema: FileSchema
    metadata: pq.FileMetaData  # in which the types that pyarrow would change are plain bytes


class _Start(NamedTuple):
    """The start of a footer, up to the end of its schema."""

    data: bytes
    root: Node
    for_pyarrow: bytes
    schemas: dict[object, FileSchema]  # by the key-value metadata that follows


class FooterReader:
    """Any thread may use it. A job's files mostly share a schema, which is then decoded once."""

    def __init__(self) -> None:
        self._recent: deque[_Start] = deque(maxlen=16)

    def read(self, file: RawIOBase | BytesIO, source: Input) -> Footer:
        """Messages name the `source`."""
        data = _read_footer(file, source)
        start = next((own for own in self._recent.copy() if data.startswith(own.data)), None)
        if start is None:
            self._recent.appendleft(start := _decode_start(data))
        shown = start.for_pyarrow + data[len(start.data) :]
        metadata = open_reader(pa.BufferReader(MAGIC + framed(shown)), None, ()).metadata
        if len(shown) - metadata.serialized_size == _SIGNATURE_BYTES:
            raise errors.encrypted(source)
        key_values = tuple((metadata.metadata or {}).items())
        if key_values not in start.schemas:
            start.schemas[key_values] = FileSchema(start.root, metadata)
        return Footer(data, start.schemas[key_values], metadata)


def _read_footer(file: RawIOBase | BytesIO, source: Input) -> bytes:
    end = file.seek(0, os.SEEK_END) - _END_BYTES
    file.seek(max(0, end))
    last = file.read(_END_BYTES)
    if last.endswith(_ENCRYPTED_MAGIC):
        raise errors.encrypted(source)
    size = int.from_bytes(last[:4], "little")
    if not last.endswith(MAGIC) or size > end:
        raise pa.ArrowInvalid("it does not end with a footer")
    file.seek(end - size)
    return bytes(file.read(size))


def _decode_start(data: bytes) -> _Start:
    try:
        elements, span = thrift.find_field(data, SCHEMA)
        root = tree_of(elements)
        shown = thrift.list_of(annotations.for_pyarrow(root).elements())
    except (thrift.ThriftError, RecursionError) as error:
        raise pa.ArrowInvalid(f"its footer cannot be read: {error}") from None
    return _Start(data[: span.stop], root, data[: span.start] + thrift.encode_value(shown), {})
