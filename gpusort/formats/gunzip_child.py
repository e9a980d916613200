"""The program that parallel_gzip.py runs. It imports nothing of gpusort, so as to start quickly.

It unpacks the file that is its standard input, to its standard output, and exits with 0 only if
that was whole. Its argument is the number of threads.
"""

import gzip
import io
import os
import sys

import rapidgzip  # type: ignore[import-not-found]

_CHUNK_BYTES = 2**20  # of the packed file, for each thread at a time
_BLOCK_BYTES = 2**20


class _SealedFile(io.RawIOBase):
    """A gzip file with one more member at its end.

    rapidgzip can take a truncated file for a whole one, but it gets to the seal only if the file's
    own last member has ended.
    """

    def __init__(self, descriptor: int, seal: bytes) -> None:
        self._descriptor, self._seal = descriptor, gzip.compress(seal)
        self._size, self._position = os.fstat(descriptor).st_size, 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origins = 0, self._position, self._size + len(self._seal)
        self._position = origins[whence] + offset
        return self._position

    def read(self, size: int = -1) -> bytes:
        start, stop = self._position, self._position + size
        data = os.pread(self._descriptor, max(0, min(stop, self._size) - start), start)
        data += self._seal[max(0, start - self._size) : max(0, stop - self._size)]
        self._position += len(data)
        return data


def main() -> int:
    # It packs well, so a stored block that was cut short cannot pass on its packed bytes for it.
    seal, held, out = os.urandom(16) * 16, b"", sys.stdout.buffer
    packed = _SealedFile(sys.stdin.fileno(), seal)
    with rapidgzip.RapidgzipFile(packed, int(sys.argv[1]), chunk_size=_CHUNK_BYTES) as file:
        while block := file.read(_BLOCK_BYTES):
            if len(block) < len(seal):  # the seal may have begun in the one before
                held += block
            else:
                out.write(held)
                held = block
    if not held.endswith(seal):
        return 1
    out.write(held.removesuffix(seal))
    out.flush()
    return 0


if __name__ == "__main__":
    sys.exit(main())
