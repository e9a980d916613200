"""A preview is made by a child process. No file can then exhaust or crash the API, which also
does without the readers and their libraries."""

import asyncio
import logging
import os
import pickle
import sys
from asyncio.subprocess import PIPE
from collections import defaultdict

from fastapi import HTTPException, Request

from gpusort.errors import InputError
from gpusort.preview import REFUSED, Preview, PreviewRequest
from gpusort_app.http.hang_up import while_connected

log = logging.getLogger(__name__)

PREVIEW_SECONDS = 30

_AT_ONCE = asyncio.Semaphore(4)
_AT_ONCE_FOR_OWNER = defaultdict[str, asyncio.Semaphore](lambda: asyncio.Semaphore(2))
# Each of these would reserve address space, which is what the child's cap counts.
_FRUGAL = {
    "ARROW_DEFAULT_MEMORY_POOL": "system",
    "MALLOC_ARENA_MAX": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}


async def preview_in_child(request: Request, owner: str, wanted: PreviewRequest) -> Preview:
    try:
        status, output, errors = await while_connected(request, _run_child(owner, wanted))
    except TimeoutError:
        raise _gave_up(wanted, f"it took over {PREVIEW_SECONDS} s") from None
    if status == REFUSED:
        raise InputError(output.decode())
    if status < 0:
        raise _gave_up(wanted, "it is damaged, or its first rows need too much memory")
    if status:
        log.error("A preview failed: %s", errors.decode(errors="replace"))
        raise HTTPException(500, "The preview failed. The service's log has the details.")
    return Preview.model_validate_json(output)


async def _run_child(owner: str, wanted: PreviewRequest) -> tuple[int, bytes, bytes]:
    # With -P and our own path, it imports what we do, whatever lies in the current folder.
    command = sys.executable, "-P", "-m", "gpusort.preview"
    variables = os.environ | _FRUGAL | {"PYTHONPATH": os.pathsep.join(sys.path)}
    variables.pop("GPUSORT_API_KEYS", None)
    async with _AT_ONCE_FOR_OWNER[owner], _AT_ONCE, asyncio.timeout(PREVIEW_SECONDS):
        child = await asyncio.create_subprocess_exec(
            *command, stdin=PIPE, stdout=PIPE, stderr=PIPE, env=variables
        )
        try:
            output, errors = await child.communicate(pickle.dumps(wanted))
            return await child.wait(), output, errors
        finally:
            if child.returncode is None:
                child.kill()


def _gave_up(wanted: PreviewRequest, reason: str) -> InputError:
    return InputError(
        f"There is no preview of {wanted.source.name!r}: {reason}. A job may still sort it."
    )
