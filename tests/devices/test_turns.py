"""How one thread drives several CUDA devices. Any device will do to show it."""

from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from greenlet import greenlet

from gpusort.devices.cuda.turns import pass_turn, take_turns


def test_tasks_alternate_each_with_its_own_device_active():
    log, active = [], []

    def device(name):
        @contextmanager
        def activate():
            active.append(name)
            yield
            active.pop()

        return SimpleNamespace(active=activate)

    def task(waits):
        for _ in range(waits):
            log.append("".join(active))
            pass_turn()
        return waits

    assert take_turns([device("a"), device("b")], [lambda: task(3), lambda: task(2)]) == [3, 2]
    assert log == ["a", "b", "a", "b", "a"]


def test_a_failure_waits_for_the_other_tasks(opened):
    finished = []

    def slow():
        pass_turn()
        pass_turn()
        finished.append(True)

    with pytest.raises(ZeroDivisionError):
        take_turns(opened("cpu:3").devices, [lambda: 1 / 0, slow, slow])
    assert len(finished) == 2


def test_the_greenlets_of_a_caller_are_left_alone():
    assert greenlet(lambda: pass_turn() or "went on").switch() == "went on"
