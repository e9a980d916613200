"""Host work in batches, on all cores. NumPy and Arrow release the GIL while they work."""

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache, partial
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from gpusort.cgroups import cpu_quotas

T = TypeVar("T")
R = TypeVar("R")

BATCH_ROWS = 2**18

_check: ContextVar[Callable[[], None]] = ContextVar("check", default=lambda: None)


class Task(NamedTuple, Generic[R]):
    cost: Any  # such as the memory that it needs, until its result has been used
    work: Callable[[], R]


class Room(Protocol):
    """What tasks share, and must be granted before they start."""

    def fits(self, cost: Any, /) -> bool: ...

    def take(self, cost: Any, /) -> None:
        """A cost that does not fit is taken too, but only when no other task is under way."""

    def give_back(self, cost: Any, /) -> None: ...


class _Amount:
    def __init__(self, free: int) -> None:
        self._free = free

    def fits(self, cost: int) -> bool:
        return cost <= self._free

    def take(self, cost: int) -> None:
        self._free -= cost

    def give_back(self, cost: int) -> None:
        self._free += cost


@contextmanager
def checking(check: Callable[[], None]) -> Iterator[None]:
    """Have this thread call `check` between batches, so that it can stop the work by raising."""
    token = _check.set(check)
    try:
        yield
    finally:
        _check.reset(token)


def usable_cores() -> int:
    """A container may get only some of the machine's cores, or only a share of their time."""
    return min([len(os.sched_getaffinity(0)), *_cores_by_quota()])


@cache
def _cores_by_quota() -> list[int]:
    return [math.ceil(quota) for quota in cpu_quotas()]


def spans(size: int, step: int | None = None) -> list[slice]:
    step = step or BATCH_ROWS
    return [slice(start, min(start + step, size)) for start in range(0, size, step)]


def within(room: int | Room, tasks: Iterable[Task[R]], threads: int) -> Generator[R, None, None]:
    """The results in order. The tasks under way fit in the `room`, unless one alone does not."""
    room = _Amount(room) if isinstance(room, int) else room
    return _one_by_one(room, tasks) if threads == 1 else _overlapped(room, tasks, threads)


def _one_by_one(room: Room, tasks: Iterable[Task[R]]) -> Generator[R, None, None]:
    for cost, work in tasks:
        _check.get()()
        room.take(cost)
        yield work()
        room.give_back(cost)


def _overlapped(room: Room, tasks: Iterable[Task[R]], threads: int) -> Generator[R, None, None]:
    pool, taker = ThreadPoolExecutor(threads, "host"), threading.get_ident()
    under_way: deque[tuple[Any, Future[R]]] = deque()

    def next_result() -> Generator[R, None, None]:
        _check.get()()
        cost = under_way[0][0]
        yield under_way.popleft()[1].result()
        room.give_back(cost)

    try:
        for cost, work in tasks:
            # A few results may wait for each thread, so that none idles while one is used.
            while under_way and (len(under_way) > 2 * threads or not room.fits(cost)):
                yield from next_result()
            room.take(cost)
            under_way.append((cost, pool.submit(copy_context().run, work)))
        while under_way:
            yield from next_result()
        pool.shutdown()
    finally:
        # The garbage collector may get here on any thread, where to wait could be for ever.
        pool.shutdown(wait=threading.get_ident() == taker, cancel_futures=True)


def in_parallel(work: Callable[[T], R], items: Sequence[T], threads: int | None = None) -> list[R]:
    tasks = (Task(0, partial(work, item)) for item in items)
    return list(within(0, tasks, max(1, min(len(items), threads or usable_cores()))))
