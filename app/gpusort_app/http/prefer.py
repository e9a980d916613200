"""The header `Prefer: wait=N` (RFC 7240)."""

import re
from typing import Annotated

from fastapi import Depends, Header, Request

_WAIT = re.compile(r'(?:^|,)\s*wait\s*=\s*"?(\d+(?:\.\d+)?)"?\s*(?:$|[,;])', re.I | re.ASCII)

# One string, since generators of clients cannot make a header of a list.
_Prefer = Annotated[
    str | None,
    Header(
        description="`wait=N` holds the answer until the job ends, for N seconds at most.",
        examples=["wait=60"],
    ),
]


async def _seconds_to_wait(request: Request, prefer: _Prefer = None) -> float:
    """`prefer` only declares the header, which may come more than once. A preference that is not
    understood is ignored, as the RFC demands."""
    match = _WAIT.search(",".join(request.headers.getlist("Prefer")))
    return float(match[1]) if match else 0


SecondsToWait = Annotated[float, Depends(_seconds_to_wait)]
