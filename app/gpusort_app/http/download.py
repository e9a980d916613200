"""Sends a job's result, or a range of it."""

import asyncio
import mmap
import re
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack
from functools import partial
from io import FileIO
from pathlib import Path

from fastapi import HTTPException, Request, Response
from fastapi.responses import StreamingResponse

from gpusort.jobs.data_dir import DataDir
from gpusort.jobs.record import JobRecord
from gpusort.storage.place import Place
from gpusort_app.http.download_name import attachment, result_name

MEDIA_TYPE = "application/octet-stream"
WINDOW_BYTES = 8 << 20

_Reader = Callable[[range], memoryview]
_ONE_RANGE = re.compile(r"bytes=(\d{1,20})?-(\d{1,20})?", re.I | re.ASCII)


def stored_result(job: JobRecord) -> tuple[str, int]:
    """Its path in the data dir and its size, or else the error that says why there is none."""
    if not (job.result and job.result_path):
        raise HTTPException(409, _why_no_result(job), {"Gpusort-Job": job.id})
    if job.is_expired:
        raise HTTPException(
            410,
            f"The result expired at {job.expires_at:%Y-%m-%d %H:%M:%S} UTC. Submit the job again.",
        )
    return job.result_path, job.result.bytes


async def send_result(request: Request, data_dir: DataDir, job: JobRecord) -> Response:
    stored_path, size = stored_result(job)
    place, suffix = data_dir.root / stored_path, "".join(Path(stored_path).suffixes)
    headers = {
        "Accept-Ranges": "bytes",
        "Content-Disposition": attachment(result_name(job, suffix)),
        "ETag": f'"{job.id}"',  # a result never changes
        "Gpusort-Job": job.id,
        # So that no other site's page can load it as a script or an image.
        "Cross-Origin-Resource-Policy": "same-origin",
        "X-Content-Type-Options": "nosniff",
    }
    status, span = 200, range(size)
    resumable = request.headers.get("If-Range") in (None, headers["ETag"])
    if request.method == "GET" and resumable and (part := _requested_range(request, size)):
        status, span = 206, part
        headers["Content-Range"] = f"bytes {span.start}-{span.stop - 1}/{size}"
    headers["Content-Length"] = str(len(span))

    # The first window is read now, while a missing file can still be an error answer.
    with ExitStack() as cleanup:
        try:
            read = await asyncio.to_thread(_reader, place, cleanup)
            first = await asyncio.to_thread(read, span[:WINDOW_BYTES])
        except FileNotFoundError:
            raise HTTPException(
                410, "The result is no longer in the service's data dir. Submit the job again."
            ) from None
        if len(span) <= WINDOW_BYTES or request.method == "HEAD":
            return Response(first, status, headers, MEDIA_TYPE)
        windows = _windows(read, first, span[WINDOW_BYTES:], cleanup.pop_all())
    return StreamingResponse(windows, status, headers, MEDIA_TYPE)


def _why_no_result(job: JobRecord) -> str:
    if job.error:
        return f"The job failed, so it has no result. {job.error.detail}"
    if job.result:
        return f"The result was written to the job's destination, {job.spec.destination!r}."
    if job.ended:
        return "The job was canceled, so it has no result. Submit it again."
    return f"The job is {job.status}. Wait for it: GET /jobs/{job.id} with Prefer: wait=60."


def _requested_range(request: Request, size: int) -> range | None:
    """None for no range, and for several or an invalid one, which RFC 9110 lets us ignore."""
    match = _ONE_RANGE.fullmatch(request.headers.get("Range", ""))
    first, last = match.groups() if match else (None, None)
    if first and not (last and int(last) < int(first)):
        span = range(int(first), min(int(last) + 1, size) if last else size)
    elif last and not first:
        span = range(max(size - int(last), 0), size)
    else:
        return None
    if not span:
        raise HTTPException(
            416,
            f"The result has {size} bytes, none of them in that range. Ask for one within it.",
            {"Content-Range": f"bytes */{size}"},
        )
    return span


async def _windows(
    read: _Reader, window: memoryview, rest: range, cleanup: ExitStack
) -> AsyncIterator[memoryview]:
    with cleanup:
        while rest:
            yield window  # the socket drains it while the next is read
            window = await asyncio.to_thread(read, rest[:WINDOW_BYTES])
            rest = rest[WINDOW_BYTES:]
    yield window


def _reader(place: Place, cleanup: ExitStack) -> _Reader:
    """A local file stays open, so its download outlasts its job's expiry or deletion."""
    if place.is_local:
        return partial(_map, cleanup.enter_context(place.path.open("rb", buffering=0)))
    return lambda span: memoryview(place.read(span.start, span.stop))


def _map(file: FileIO, span: range) -> memoryview:
    """The socket reads the page cache itself, and the mapping goes when the socket is done.

    MAP_POPULATE brings the pages in here, in a thread, so the event loop never waits for a disk.
    """
    if not span:
        return memoryview(b"")
    lead, flags = span.start % mmap.ALLOCATIONGRANULARITY, mmap.MAP_SHARED | mmap.MAP_POPULATE
    pages = mmap.mmap(
        file.fileno(), lead + len(span), flags, mmap.PROT_READ, offset=span.start - lead
    )
    return memoryview(pages)[lead:]
