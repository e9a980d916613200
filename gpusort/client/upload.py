"""The body of `POST /sort`, made piece by piece from files and arrays, as often as it is needed."""

import json
import os
import re
import secrets
import stat
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

from gpusort.errors import InputError, OptionError
from gpusort.formats import npy
from gpusort.formats.input import FileVersion
from gpusort.keys import Array
from gpusort.report import Progress

Dataset: TypeAlias = str | os.PathLike[str] | Array
Data: TypeAlias = Dataset | Sequence[Dataset]

_CHUNK_BYTES = 1 << 20


class _Part(NamedTuple):
    disposition: bytes
    size: int
    chunks: Callable[[], Iterator[bytes]]


class Upload:
    """httpx's own multipart would hold every file open, and an array whole in a second copy."""

    def __init__(
        self, data: Data | None, options: Mapping[str, object], progress: Progress
    ) -> None:
        datasets = datasets_in(data)
        if not (datasets or options.get("source")):
            raise OptionError("There is no input. Name at least one file, or a source.")
        # The options go first, so that the service can refuse them before the data arrives.
        self._parts = [_spec_part(options), *map(_data_part, datasets)]
        self._boundary, self._progress = secrets.token_hex(16).encode(), progress
        self._end = b"--%s--\r\n" % self._boundary
        framed = (len(self._head(part)) + part.size + len(b"\r\n") for part in self._parts)
        self._size = sum(framed) + len(self._end)
        self.may_have_arrived = self.is_abandoned = False

    @property
    def headers(self) -> dict[str, str]:
        return {
            "Content-Type": f"multipart/form-data; boundary={self._boundary.decode()}",
            "Content-Length": str(self._size),
            # httpx reads no answer while it can send. Thus a refusal ends the sending.
            "Connection": "close",
        }

    def __iter__(self) -> Iterator[bytes]:
        sent = 0
        for chunk in self._chunks():
            sent += len(chunk)
            # In this order, so that whoever abandons it sees whether that came too late.
            self.may_have_arrived |= sent == self._size
            if self.is_abandoned:
                raise InterruptedError
            yield chunk
            self._progress("upload", sent / self._size)

    def _chunks(self) -> Iterator[bytes]:
        for part in self._parts:
            yield self._head(part)
            yield from part.chunks()
            yield b"\r\n"
        yield self._end

    def _head(self, part: _Part) -> bytes:
        fields = self._boundary, part.disposition
        return b"--%s\r\nContent-Disposition: form-data; %s\r\n\r\n" % fields


def datasets_in(data: Data | None) -> Sequence[Dataset]:
    if data is None:
        return []
    return data if isinstance(data, Sequence) and not isinstance(data, str) else [data]


def _spec_part(options: Mapping[str, object]) -> _Part:
    text = json.dumps(options, default=_plain).encode()
    return _Part(b'name="spec"', len(text), lambda: iter([text]))


def _plain(value: object) -> object:
    if isinstance(value, np.number | np.bool_):
        return value.item()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    raise OptionError(f"An option cannot be {value!r}. Give text, a number, a bool or a list.")


def _data_part(dataset: Dataset) -> _Part:
    if isinstance(dataset, np.ndarray):
        return _array_part(dataset)
    if isinstance(dataset, str | os.PathLike):
        return _file_part(Path(dataset))
    raise InputError(
        f"Cannot send data of the type {type(dataset).__name__}. "
        "Pass a path or a NumPy array, or a list of them."
    )


def _file_part(path: Path) -> _Part:
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):  # a pipe could not be sent a second time
        raise InputError(f"{str(path)!r} is not a regular file. Save the data to one first.")

    def chunks() -> Iterator[bytes]:
        with path.open("rb") as file:
            left = status.st_size
            while chunk := file.read(min(left, _CHUNK_BYTES)):
                left -= len(chunk)
                yield chunk
            if left or FileVersion.of(os.fstat(file.fileno())) != FileVersion.of(status):
                raise InputError(f"{str(path)!r} changed while it was sent. Let its writer finish.")

    return _Part(_file_disposition(path.name), status.st_size, chunks)


def _array_part(array: Array) -> _Part:
    if isinstance(array, np.ma.MaskedArray):
        raise InputError("A sort would lose the array's mask. Pass its filled() or compressed().")
    if array.dtype.hasobject or not array.ndim:
        raise InputError(
            f"An array of dtype {array.dtype} and shape {array.shape} cannot be sorted. "
            "Pass rows of numbers, times or fixed-size strings."
        )
    header = npy.header(array.dtype, len(array), array.shape[1:])
    rows = max(1, _CHUNK_BYTES // max(1, array[:1].nbytes))

    def chunks() -> Iterator[bytes]:
        yield header
        for start in range(0, len(array), rows):
            yield array[start : start + rows].tobytes()

    return _Part(_file_disposition("the array"), len(header) + array.nbytes, chunks)


def _file_disposition(name: str) -> bytes:
    quoted = re.sub(rb'["\\]', rb"\\\g<0>", os.fsencode(name))
    return b'name="file"; filename="%s"' % re.sub(rb"[\0-\x1f]", b" ", quoted)
