"""One gzip file on many cores, through rapidgzip.

That library has no bound on its memory: it holds each deflate block whole, and a whole file may be
one block. So it runs in a process of its own, which is stopped if it grows too large.
"""

import fcntl
import os
import select
import subprocess
import sys
from collections.abc import Generator
from contextlib import suppress
from pathlib import Path

import psutil

from gpusort.formats.input import Input

_PROGRAM = Path(__file__).with_name("gunzip_child.py")
_PIPE_BYTES = 2**20
_WATCH_MILLISECONDS = 10  # in which the process grows by some tens of megabytes at most


class UnfinishedError(Exception):
    """The file is faulty, or too much for the memory."""


def gunzipped(source: Input, threads: int, memory_bytes: int) -> Generator[bytes, None, None]:
    """Blocks of any size. While it waits they are empty, so that the caller can stop it."""
    command = [sys.executable, "-P", str(_PROGRAM), str(threads)]
    with (
        source.open() as file,
        subprocess.Popen(
            command, stdin=file, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        ) as child,
    ):
        try:
            assert child.stdout is not None
            yield from _output(child.stdout.fileno(), psutil.Process(child.pid), memory_bytes)
            if child.wait():
                raise UnfinishedError
        finally:
            child.kill()


def _output(pipe: int, child: psutil.Process, memory_bytes: int) -> Generator[bytes, None, None]:
    with suppress(PermissionError):  # a user's pipes have a quota, beyond which they stay small
        fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    readiness = select.poll()
    readiness.register(pipe, select.POLLIN)
    while child.memory_info().rss <= memory_bytes:
        if not readiness.poll(_WATCH_MILLISECONDS):
            yield b""
        elif block := os.read(pipe, _PIPE_BYTES):
            yield block
        else:
            return
    raise UnfinishedError
