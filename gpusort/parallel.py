"""Host work in batches, on all cores. NumPy and Arrow release the GIL while they work."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

BATCH_ROWS = 2**18

_check: ContextVar[Callable[[], None]] = ContextVar("check", default=lambda: None)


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


def streamed(work: Callable[[T], R], items: Sequence[T], lead: int | None = None) -> Iterator[R]:
    """The results in order, at most `lead` ahead of whoever takes them: by default a few."""
    if len(items) <= 1:
        yield from map(work, items)
        return
    cores = usable_cores()
    pool = ThreadPoolExecutor(cores, "host")
    under_way: deque[Future[R]] = deque()

    def next_result() -> R:
        _check.get()()
        return under_way.popleft().result()

    try:
        for item in items:
            under_way.append(pool.submit(work, item))
            if len(under_way) > (lead or cores + cores // 2):
                yield next_result()
        while under_way:
            yield next_result()
    finally:
        pool.shutdown(cancel_futures=True)


def in_parallel(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    return list(streamed(work, items, lead=len(items)))  # so that no slow item holds the rest up
