"""A count that passes from each partition to the next, while they are on many threads."""

import sys
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError


class Relay:
    def __init__(self, count: int = 0) -> None:
        """The first partition gets this `count`."""
        self._passed = threading.Condition()
        self._holder = 0  # the partition whose turn it is
        self._count = count  # what it will be given
        self._failed = sys.maxsize  # the first partition that has failed

    def pass_on(self, number: int, following: Callable[[int], int]) -> int:
        """Wait for the count that comes to this partition, hand on the `following`, and return
        the one that came."""
        with self._passed:
            self._passed.wait_for(lambda: self._holder == number or self._failed < number)
            if self._failed < number:
                raise CancelledError  # it is never seen, since the earlier failure comes first
            count = self._count
            self._holder, self._count = number + 1, following(count)
            self._passed.notify_all()
        return count

    def give_up(self, number: int) -> None:
        """A partition has failed, so those after it must not wait for it."""
        with self._passed:
            self._failed = min(self._failed, number)
            self._passed.notify_all()
