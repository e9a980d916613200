"""Reads the body of a dataset's part.

The event loop can read little more than one fast connection delivers, and it copies each byte
several times. So it lends the socket to a thread, and the kernel puts the bytes in their place.
"""

import asyncio
import io
import socket
import struct
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect

from gpusort.jobs.dataset_parts import IncomingPart
from gpusort_app.http.protocol import MendedProtocol, protocol_of
from gpusort_app.http.upload import unless_stalled

T = TypeVar("T")

# A thread waits this long for more bytes, and then makes way, so that slow senders hold none up.
_PATIENCE = struct.pack("ll", 0, 20_000)  # seconds and microseconds
_RECEIVERS = ThreadPoolExecutor(32, "part")


def check_length(request: Request, number: int, size: int) -> None:
    """Before any of the body is read."""
    if (length := int(request.headers.get("Content-Length", size))) != size:
        raise _wrong_size(number, size, f"{length:,}")


async def store_part(request: Request, number: int, part: IncomingPart) -> None:
    """However it ends, no thread is at the part afterwards."""
    await _read(request, number, part)
    await _in_thread(part.commit, threads=None)  # the default pool, whose threads wait for disks


async def _read(request: Request, number: int, part: IncomingPart) -> None:
    has_more = True
    while has_more:
        message = await unless_stalled(request.receive())
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        chunk, has_more = message["body"], message["more_body"]
        if part.received + len(chunk) > part.size:
            raise _wrong_size(number, part.size, "more")
        if has_more and "Content-Length" in request.headers:
            await _read_from_socket(protocol_of(request.scope), chunk, part)
            return
        await _in_thread(partial(part.receive, io.BytesIO(chunk).readinto))
    if part.received < part.size:
        raise _wrong_size(number, part.size, f"{part.received:,}")


async def _read_from_socket(protocol: MendedProtocol, first: bytes, part: IncomingPart) -> None:
    def receive_first() -> None:
        part.receive(io.BytesIO(first).readinto)
        receive_more()

    def receive_more() -> None:
        connection.setblocking(True)
        try:
            part.receive(partial(_receive_into, connection))
        finally:
            connection.setblocking(False)

    with protocol.lending_socket() as connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, _PATIENCE)
        await _in_thread(receive_first)
        while part.received < part.size:
            await unless_stalled(_readable(connection))
            await _in_thread(receive_more)


def _receive_into(connection: socket.socket, window: memoryview) -> int:
    """One call fills the whole window, so the thread seldom has to wait for the GIL."""
    try:
        count = connection.recv_into(window, 0, socket.MSG_WAITALL)
    except BlockingIOError:
        return 0
    except (ConnectionError, TimeoutError):
        count = 0
    if not count:
        raise ClientDisconnect
    return count


async def _readable(connection: socket.socket) -> None:
    loop, is_readable = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(connection.fileno(), is_readable.set)
    try:
        await is_readable.wait()
    finally:
        loop.remove_reader(connection.fileno())


async def _in_thread(work: Callable[[], T], threads: Executor | None = _RECEIVERS) -> T:
    """Even if this task is cancelled, it ends only after the work."""
    working = asyncio.get_running_loop().run_in_executor(threads, work)
    try:
        return await asyncio.shield(working)
    finally:
        if not working.done():
            await asyncio.wait([working])


def _wrong_size(number: int, size: int, sent: str) -> HTTPException:
    return HTTPException(
        422,
        f"Part {number} must have {size:,} bytes, but the request has {sent}. Every part has the "
        "dataset's part_bytes, except the last, which has the rest.",
    )
