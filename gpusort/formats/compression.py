"""gzip and zstd."""

from collections.abc import Iterator
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from gpusort.errors import CapacityError, InputError
from gpusort.formats.input import Input
from gpusort.limits import readable
from gpusort.parallel import Task, spans, usable_cores, within

# pzstd begins with a skippable frame.
_MAGIC = {b"\x1f\x8b\x08": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"\x50\x2a\x4d\x18": "zstd"}
SUFFIXES = {".gz": "gzip", ".gzip": "gzip", ".zst": "zstd", ".zstd": "zstd"}
_BLOCK_BYTES = 2**20
_READ_AHEAD = 2**16  # Arrow's, of the packed bytes
_BUFFERED_BLOCKS = 4  # worth of packed bytes that one request to S3 fetches
_LEVELS = {"gzip": 6, "zstd": 3}  # the defaults of their own commands
_FRAME_BYTES = 2**22

# A small upload must not fill the disk, or hold a worker for hours.
MAX_RATIO = 500  # of the unpacked size to the packed one
ALWAYS_UNPACKED = 2**31  # bytes, whatever the ratio


def compression_of(head: bytes) -> str | None:
    return next((codec for magic, codec in _MAGIC.items() if head.startswith(magic)), None)


class Blocks:
    """A file's bytes, unpacked if it has a `codec`."""

    def __init__(self, source: Input, codec: str | None, size: int = _BLOCK_BYTES) -> None:
        self._source, self._name, self._codec, self._size = source, source.name, codec, size
        self.position = 0  # in the file as it is stored

    def __iter__(self) -> Iterator[bytes]:
        import pyarrow as pa  # not before it is needed: it would double the API's memory

        unpacked = 0
        with (
            self._source.arrow_file(max(_READ_AHEAD, _BUFFERED_BLOCKS * self._size)) as file,
            pa.input_stream(file, self._codec) as stream,
        ):
            try:
                for block in iter(lambda: stream.read(self._size), b""):
                    self.position, unpacked = file.tell(), unpacked + len(block)
                    check_unpacked_size(self._source, unpacked)
                    yield block
            except (OSError, pa.ArrowInvalid) as error:
                if getattr(error, "errno", None):  # the disk's fault, not the file's
                    raise
                raise InputError(
                    f"{self._name!r} is truncated or damaged {self._codec} data ({error}). "
                    "Pack or send the whole file again."
                ) from None


def check_unpacked_size(source: Input, size: int) -> None:
    if size > ALWAYS_UNPACKED and size > MAX_RATIO * source.size:
        most = max(ALWAYS_UNPACKED, MAX_RATIO * source.size)
        raise CapacityError(
            f"{source.name!r} unpacks to more than {readable(most)}, and to over "
            f"{MAX_RATIO} times its size. Send it unpacked, or in parts."
        )


def check_ratio(source: Input, codec: str) -> None:
    """Refuse a file before it fills the spill folder. An ordinary one is left after one block."""
    blocks = Blocks(source, codec)
    for unpacked in accumulate(map(len, blocks)):
        if unpacked < MAX_RATIO * (blocks.position - _READ_AHEAD):
            return


def compressed_size(data: Any, codec: str) -> int:
    """What a contiguous buffer will take in a file that is `compressed`."""
    whole = np.frombuffer(data, np.uint8)
    return sum(len(_frame(whole[span], codec)) for span in spans(whole.size, _FRAME_BYTES))


def _frame(data: Any, codec: str) -> bytes:
    import pyarrow as pa

    packed: bytes = pa.Codec(codec, _LEVELS[codec]).compress(data, asbytes=True)
    return packed


def compressed(path: Path, codec: str, room: int) -> Iterator[bytes]:
    """Frames that are compressed apart, on all cores. Both formats let them follow each other."""

    def frame(start: int) -> bytes:
        with path.open("rb") as file:
            file.seek(start)
            return _frame(file.read(_FRAME_BYTES), codec)

    starts = range(0, max(1, path.stat().st_size), _FRAME_BYTES)  # an empty file needs one too
    tasks = (Task(2 * _FRAME_BYTES, partial(frame, start)) for start in starts)
    return within(room, tasks, min(len(starts), usable_cores()))
