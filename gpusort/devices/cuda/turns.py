"""The host serves one CUDA device at a time, until that must wait.

A device's host work is a few launches between waits, and each launch lets go of the GIL. Left to
themselves, the threads of sixteen devices spend longer fighting for it than sorting. So the steps
of a flat array run as greenlets on one thread, and the pipeline's threads share a lock.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, TypeVar

from greenlet import getcurrent, greenlet

from gpusort.devices.base import Device

T = TypeVar("T")

_host = threading.Lock()
_own = threading.local()
_UNCHANGED = nullcontext()


def host_turn(*, is_held: bool) -> AbstractContextManager[None]:
    """This thread holds the lock during the block, or lets the others have it."""
    return _UNCHANGED if is_held == getattr(_own, "is_held", False) else _changed(is_held=is_held)


@contextmanager
def _changed(*, is_held: bool) -> Iterator[None]:
    try:
        _hold(is_held=is_held)
        yield
    finally:
        _hold(is_held=not is_held)


def _hold(*, is_held: bool) -> None:
    if is_held == getattr(_own, "is_held", False):
        return
    if is_held:
        _host.acquire()
    else:
        _host.release()
    _own.is_held = is_held


class _Turn(greenlet):
    """Told apart from the greenlets of the program that calls us."""


def take_turns(devices: Sequence[Device], tasks: Sequence[Callable[[], T]]) -> list[T]:
    """Run each task to its end, with its device active whenever it is its turn."""
    turns = [_Turn(task) for task in tasks]
    results: list[Any] = [None] * len(turns)
    failure: BaseException | None = None
    while not all(turn.dead for turn in turns):
        for index, turn in enumerate(turns):
            try:
                if not turn.dead:
                    with devices[index].active():
                        results[index] = turn.switch()
            except BaseException as error:
                if not turn.dead:
                    raise
                failure = failure or error
    if failure:
        raise failure
    return results


def pass_turn() -> None:
    """Let the other devices queue their work, before this one waits for its own."""
    turn = getcurrent()
    if isinstance(turn, _Turn) and turn.parent is not None:
        turn.parent.switch()
