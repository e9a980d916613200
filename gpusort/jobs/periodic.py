"""Small chores beside a long call."""

import contextlib
import logging
import threading
from collections.abc import Callable, Iterator

from gpusort.jobs.connection import REDIS_AWAY, RedisRefusal

log = logging.getLogger(__name__)


@contextlib.contextmanager
def every(seconds: float, chore: Callable[[], None]) -> Iterator[None]:
    """Repeat a chore in a thread, whatever it raises. After the block it is not under way."""
    done = threading.Event()

    def repeat() -> None:
        is_failing = False
        while not done.wait(seconds):
            try:
                chore()
                is_failing = False
            except Exception as error:
                if not is_failing:
                    is_bug = not isinstance(error, (*REDIS_AWAY, RedisRefusal, OSError))
                    log.warning("%s failed, and will be retried: %s", name, error, exc_info=is_bug)
                is_failing = True

    name = chore.__qualname__
    thread = threading.Thread(target=repeat, name=name, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
