"""What is to be uploaded: files, and arrays and tables as the files that they would make."""

import io
import os
import stat
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from gpusort import frames
from gpusort.errors import InputError
from gpusort.formats import npy
from gpusort.formats.input import FileVersion
from gpusort.keys import Array


class Frame(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


Item: TypeAlias = str | os.PathLike[str] | Array | Frame
Data: TypeAlias = Item | Sequence[Item]

TABLE_NAME = "table.arrows"

_CHUNK_BYTES = 1 << 20


class File(NamedTuple):
    name: str
    size: int
    chunks: Callable[[range], Iterator[bytes]]  # of these bytes, on any thread and at any time


def listed(data: Data | None) -> Sequence[Item]:
    if data is None:
        return []
    return data if isinstance(data, Sequence) and not isinstance(data, str) else [data]


def file_of(data: Item) -> File:
    if isinstance(data, np.ndarray):
        return _of_array(data)
    if isinstance(data, str | os.PathLike):
        return _of_path(Path(data))
    if frames.is_frame(data):
        return _of_table(data)
    raise InputError(
        f"Cannot send data of the type {type(data).__name__}. "
        "Pass a path, a NumPy array or a table of pyarrow, pandas or Polars, or a list of them."
    )


def _of_path(path: Path) -> File:
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):  # a pipe could not be sent a second time
        raise InputError(f"{str(path)!r} is not a regular file. Save the data to one first.")

    def chunks(span: range) -> Iterator[bytes]:
        with path.open("rb") as file:
            file.seek(span.start)
            left = len(span)
            while chunk := file.read(min(left, _CHUNK_BYTES)):
                left -= len(chunk)
                yield chunk
            if left or FileVersion.of(os.fstat(file.fileno())) != FileVersion.of(status):
                raise InputError(f"{str(path)!r} changed while it was sent. Let its writer finish.")

    return File(path.name, status.st_size, chunks)


def _of_array(array: Array) -> File:
    if isinstance(array, np.ma.MaskedArray):
        raise InputError("A sort would lose the array's mask. Pass its filled() or compressed().")
    if array.dtype.hasobject or not array.ndim:
        raise InputError(
            f"An array of dtype {array.dtype} and shape {array.shape} cannot be sorted. "
            "Pass rows of numbers, times or fixed-size strings."
        )
    header = npy.header(array.dtype, len(array), array.shape[1:])

    def chunks(span: range) -> Iterator[bytes]:
        if top := header[span.start : span.stop]:
            yield top
        stop = span.stop - len(header)
        for start in range(max(0, span.start - len(header)), stop, _CHUNK_BYTES):
            yield _bytes_of(array, start, min(start + _CHUNK_BYTES, stop))

    return File("the array", len(header) + array.nbytes, chunks)


def _of_table(frame: Any) -> File:
    """All its columns, as an Arrow stream, which takes a second copy in memory."""
    import pyarrow as pa

    sink = pa.BufferOutputStream()
    table = frames.whole_table(frame)
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    data = sink.getvalue()

    def chunks(span: range) -> Iterator[bytes]:
        for start in span[::_CHUNK_BYTES]:
            yield data[start : min(start + _CHUNK_BYTES, span.stop)].to_pybytes()

    return File(TABLE_NAME, data.size, chunks)


def _bytes_of(array: Array, start: int, stop: int) -> bytes:
    """Like `array.tobytes()[start:stop]`. That call holds the GIL while it copies, which would make
    the threads of an upload take turns."""
    row_bytes = array[:1].nbytes
    first, skipped = divmod(start, row_bytes)
    rows = array[first : -(-stop // row_bytes)].view(np.ndarray)
    # As bare bytes, since a copy field by field would leave the padding between them to chance.
    whole = np.ascontiguousarray(rows.view(f"V{array.itemsize}")).reshape(-1).view(np.uint8)
    chunk = io.BytesIO(bytes(stop - start))
    np.frombuffer(chunk.getbuffer(), np.uint8)[:] = whole[skipped : skipped + stop - start]
    return chunk.getvalue()
