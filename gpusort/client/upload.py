"""The body of `POST /sort`, made piece by piece from files and arrays, as often as it is needed."""

import json
import os
import re
import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from gpusort.client.files import File
from gpusort.errors import OptionError
from gpusort.report import Progress


class _Part(NamedTuple):
    disposition: bytes
    size: int
    chunks: Callable[[], Iterator[bytes]]


class Upload:
    """httpx's own multipart would hold every file open, and an array whole in a second copy."""

    def __init__(
        self, files: Sequence[File], options: Mapping[str, object], progress: Progress
    ) -> None:
        # The options go first, so that the service can refuse them before the data arrives.
        self._parts = [_spec_part(options), *map(_file_part, files)]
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


def _spec_part(options: Mapping[str, object]) -> _Part:
    text = json.dumps(options, default=_plain).encode()
    return _Part(b'name="spec"', len(text), lambda: iter([text]))


def _plain(value: object) -> object:
    if isinstance(value, np.number | np.bool_):
        return value.item()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    raise OptionError(f"An option cannot be {value!r}. Give text, a number, a bool or a list.")


def _file_part(file: File) -> _Part:
    quoted = re.sub(rb'["\\]', rb"\\\g<0>", os.fsencode(file.name))
    disposition = b'name="file"; filename="%s"' % re.sub(rb"[\0-\x1f]", b" ", quoted)
    return _Part(disposition, file.size, lambda: file.chunks(range(file.size)))
