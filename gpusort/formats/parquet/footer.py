"""A file's footer, which is read once. Only its schema is decoded in Python, which is slow."""

import os
from collections import deque
from collections.abc import Sequence
from io import BytesIO, RawIOBase
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from gpusort.devices.pages.base import PagePrimitives, UnusualPagesError
from gpusort.devices.pages.footers import FOOTER_COPIES, Contents, read_footers
from gpusort.formats.input import Input
from gpusort.formats.parquet import annotations, errors, thrift
from gpusort.formats.parquet.file_parts import MAGIC, SCHEMA, framed
from gpusort.formats.parquet.file_schema import FileSchema, open_reader
from gpusort.formats.parquet.schema import Node, tree_of

_ENCRYPTED_MAGIC = b"PARE"
_SIGNATURE_BYTES = 28  # that follow the plain footer of an encrypted file
_END_BYTES = 8  # the footer's length, and the magic


class _Start(NamedTuple):
    """The start of a footer, up to the end of its schema."""

    data: bytes
    root: Node
    leaves: int
    for_pyarrow: bytes
    schemas: dict[object, FileSchema]  # by the key-value metadata, and by the bytes that hold it


class Footer:
    """pyarrow decodes it only when that is needed. Any thread may use it."""

    def __init__(self, source: Input, data: bytes, start: _Start) -> None:
        self.source, self.data, self.start = source, data, start
        self.contents: Contents | None = None  # if a device has read them
        self._metadata: pq.FileMetaData | None = None

    @property
    def metadata(self) -> pq.FileMetaData:
        """In which the types that pyarrow would change are plain bytes."""
        if self._metadata is None:
            shown = self.start.for_pyarrow + self.after_schema
            metadata = open_reader(pa.BufferReader(MAGIC + framed(shown)), None, ()).metadata
            if len(shown) - metadata.serialized_size == _SIGNATURE_BYTES:
                raise errors.encrypted(self.source)
            self._metadata = metadata
        return self._metadata

    @property
    def after_schema(self) -> bytes:
        return self.data[len(self.start.data) :]

    def schema(self) -> FileSchema:
        """Footers that differ only in their row groups share one."""
        known = self.start.schemas
        tail = self.data[len(self.start.data) + self.contents.end :] if self.contents else None
        if tail in known:
            return known[tail]
        key_values = tuple((self.metadata.metadata or {}).items())
        if key_values not in known:
            known[key_values] = FileSchema(self.start.root, self.metadata)
        if tail is not None:
            known[tail] = known[key_values]
        return known[key_values]


class FooterReader:
    """Any thread may use it. A job's files mostly share a schema, which is then decoded once."""

    def __init__(self) -> None:
        self._recent: deque[_Start] = deque(maxlen=16)

    def of(self, source: Input) -> Footer:
        with errors.reading(source), source.open() as file:
            return self.read(file, source)

    def read(self, file: RawIOBase | BytesIO, source: Input) -> Footer:
        """Messages name the `source`."""
        data = _read_footer(file, source)
        start = next((own for own in self._recent.copy() if data.startswith(own.data)), None)
        if start is None:
            self._recent.appendleft(start := _decode_start(data))
        return Footer(source, data, start)


def read_contents(footers: Sequence[Footer], pages: PagePrimitives, room: float) -> None:
    """Of them all, by a device with so much memory. If one is unusual or too large, of none."""
    batches: list[list[Footer]] = [[]]
    size = 0
    for footer in footers:
        need = FOOTER_COPIES * len(footer.data)
        if need > room:
            return
        if size + need > room:
            batches.append([])
            size = 0
        batches[-1].append(footer)
        size += need
    found = []
    try:
        for batch in batches:
            leaves = [own.start.leaves for own in batch]
            found += read_footers(pages, [own.after_schema for own in batch], leaves)
    except UnusualPagesError:
        return
    for footer, contents in zip(footers, found, strict=True):
        footer.contents = contents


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
    for_pyarrow = data[: span.start] + thrift.encode_value(shown)
    return _Start(data[: span.stop], root, len(root.leaves()), for_pyarrow, {})
