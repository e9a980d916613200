"""Host work in batches, on all cores. NumPy and Arrow release the GIL while they work."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T")
R = TypeVar("R")

BATCH_ROWS = 2**18

_check: ContextVar[Callable[[], None]] = ContextVar("check", default=lambda: None)


class Task(NamedTuple, Generic[R]):
    cost: int  # such as the memory that it needs, until its result is taken
    work: Callable[[], R]


@contextmanager
def checking(check: Callable[[], None]) -> Iterator[None]:
    """Have this thread call `check` between batches, so that it can stop the work by raising."""
    token = _check.set(check)
    try:
        yield
    finally:
        _check.reset(token)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0))  # a container may get only some of the machine's


def spans(size: int, step: int | None = None) -> list[slice]:
    step = step or BATCH_ROWS
    return [slice(start, min(start + step, size)) for start in range(0, size, step)]


def usual_lead() -> int:
    """Enough that no core idles while a result is taken."""
    return usable_cores() * 3 // 2 + 1


def streamed(work: Callable[[T], R], items: Sequence[T], lead: int | None = None) -> Iterator[R]:
    """The results in order, at most `lead` ahead of whoever takes them: by default a few."""
    if len(items) <= 1:
        return map(work, items)
    tasks = (Task(1, partial(work, item)) for item in items)
    return within(lead or usual_lead(), tasks, usable_cores())


def within(room: int, tasks: Iterable[Task[R]], threads: int) -> Generator[R, None, None]:
    """The results in order. The tasks under way cost at most `room`, unless one alone does."""
    pool, taker = ThreadPoolExecutor(threads, "host"), threading.get_ident()
    under_way: deque[tuple[int, Future[R]]] = deque()

    def next_result() -> R:
        nonlocal room
        _check.get()()
        cost, outcome = under_way.popleft()
        room += cost
        return outcome.result()

    try:
        for task in tasks:
            while under_way and task.cost > room:
                yield next_result()
            under_way.append((task.cost, pool.submit(task.work)))
            room -= task.cost
            del task  # it may hold much
            if room < 0:
                yield next_result()
        while under_way:
            yield next_result()
        pool.shutdown()
    finally:
        # The garbage collector may get here on any thread, where to wait could be for ever.
        pool.shutdown(wait=False, cancel_futures=True)
        if threading.get_ident() == taker:
            wait(outcome for _, outcome in under_way if not outcome.cancelled())


def in_parallel(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    return list(streamed(work, items, lead=len(items)))  # so that no slow item holds the rest up
