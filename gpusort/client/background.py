"""Work apart from the caller's thread, which can then be interrupted at any moment."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")

PARTING_SECONDS = 5  # that an interrupted caller waits, for each step of cleaning up


def in_background(work: Callable[[], T]) -> Future[T]:
    """Unlike a pool's thread, this one does not hold up the end of the process."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name="upload", daemon=True).start()
    return outcome
