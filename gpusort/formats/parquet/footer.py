"""A file's footer, which is read once. Only its schema is decoded in Python, which is slow."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from gpusort.formats.input import Input
from gpusort.formats.parquet import annotations, errors, thrift
from gpusort.formats.parquet.file_parts import MAGIC, SCHEMA, framed
from gpusort.formats.parquet.file_schema import FileSchema, open_reader
from gpusort.formats.parquet.schema import Node, tree_of
from gpusort.keys import Array

_ENCRYPTED_MAGIC = b"PARE"
_SIGNATURE_BYTES = 28  # that follow the plain footer of an encrypted file
_END_BYTES = 8  # the footer's length, and the magic
_USUAL_BYTES = 2**14  # at a file's end, which mostly hold a small one's whole footer


class _Start(NamedTuple):
    """The start of a footer, up to the end of its schema."""

    data: bytes
    root: Node
    leaves: int
    for_pyarrow: bytes
    schemas: dict[object, FileSchema]  # by the key-value metadata, and by the bytes that hold it


class Contents(NamedTuple):
    """What a footer says of its row groups."""

    rows: list[int]
    chunks: Array  # a row for each row group, and a column for each leaf
    borders: list[int]  # of the row groups, in the footer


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
            shown = self.start.for_pyarrow + self.data[len(self.start.data) :]
            metadata = open_reader(pa.BufferReader(MAGIC + framed(shown)), None, ()).metadata
            if len(shown) - metadata.serialized_size == _SIGNATURE_BYTES:
                raise errors.encrypted(self.source)
            self._metadata = metadata
        return self._metadata

    def with_only(self, groups: Sequence[int]) -> "Footer":
        """These row groups, so that pyarrow need not decode the others."""
        assert self.contents is not None
        borders = self.contents.borders
        kept = [thrift.Value(thrift.STRUCT, self.data[borders[n] : borders[n + 1]]) for n in groups]
        fields = thrift.encode_open({1: thrift.i64(0), 2: thrift.list_of(kept)})
        return Footer(self.source, self.start.data + fields + self.data[borders[-1] :], self.start)

    def schema(self) -> FileSchema:
        """Footers that differ only in their row groups share one."""
        known = self.start.schemas
        if self.contents:
            if (tail := self.data[self.contents.borders[-1] :]) not in known:
                known[tail] = self.with_only(()).schema()
            return known[tail]
        key_values = tuple((self.metadata.metadata or {}).items())
        if key_values not in known:
            known[key_values] = FileSchema(self.start.root, self.metadata)
        return known[key_values]


class FooterReader:
    """Any thread may use it. A job's files mostly share a schema, which is then decoded once."""

    def __init__(self) -> None:
        self._recent: deque[_Start] = deque(maxlen=16)

    def of(self, source: Input) -> Footer:
        with errors.reading(source):
            return self.read(source.read, source.size, source)

    def read(self, read: Callable[[int, int], bytes], size: int, source: Input) -> Footer:
        """Of a file whose bytes between two places are `read`. Messages name the `source`."""
        data = _read_footer(read, size, source)
        start = next((own for own in self._recent.copy() if data.startswith(own.data)), None)
        if start is None:
            self._recent.appendleft(start := _decode_start(data))
        return Footer(source, data, start)


def _read_footer(read: Callable[[int, int], bytes], size: int, source: Input) -> bytes:
    last = read(max(0, size - _USUAL_BYTES), size)
    if last.endswith(_ENCRYPTED_MAGIC):
        raise errors.encrypted(source)
    length, end = int.from_bytes(last[-_END_BYTES:-4], "little"), size - _END_BYTES
    if not last.endswith(MAGIC) or length > end:
        raise pa.ArrowInvalid("it does not end with a footer")
    if length + _END_BYTES <= len(last):
        return last[-_END_BYTES - length : -_END_BYTES]
    return read(end - length, end)


def _decode_start(data: bytes) -> _Start:
    try:
        elements, span = thrift.find_field(data, SCHEMA)
        root = tree_of(elements)
        shown = thrift.list_of(annotations.for_pyarrow(root).elements())
    except (thrift.ThriftError, RecursionError) as error:
        raise pa.ArrowInvalid(f"its footer cannot be read: {error}") from None
    for_pyarrow = data[: span.start] + thrift.encode_value(shown)
    return _Start(data[: span.stop], root, len(root.leaves()), for_pyarrow, {})
