"""Giving up a wait that nobody is waiting for any more."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

from fastapi import Request
from starlette.requests import ClientDisconnect

T = TypeVar("T")


async def while_connected(request: Request, wait: Coroutine[Any, Any, T]) -> T:
    """Raises ClientDisconnect if the client hangs up first. What is left of the body is dropped."""
    waiting, hanging_up = asyncio.create_task(wait), asyncio.create_task(_hang_up(request))
    try:
        await asyncio.wait((waiting, hanging_up), return_when=asyncio.FIRST_COMPLETED)
        if not waiting.done():
            raise ClientDisconnect
        return waiting.result()
    finally:
        waiting.cancel()
        hanging_up.cancel()


async def _hang_up(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
