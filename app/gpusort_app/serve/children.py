"""Child processes that are started again when they end or freeze, and cannot outlive this one."""

import contextlib
import ctypes
import logging
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any, Self

log = logging.getLogger(__name__)

_PR_SET_PDEATHSIG = 1
_NOT_STARTED = 127  # as a shell has it
_GRACE_SECONDS = 8
_PAUSES = (0.1, 2.0)  # the least and the most, before a child is started again
_STEADY_SECONDS = 5  # after which a child's end is no longer a failure to start
_FROZEN_SECONDS = 15  # without a sign of life
_WARM_UP_SECONDS = 900  # until the first one, which may have to wait for every kernel to compile


class Children:
    """Processes that are stopped together, at the end of a `with` block."""

    def __init__(self) -> None:
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        self._starting, self._stopping = threading.Lock(), threading.Event()

    def keep(
        self, name: str, command: Sequence[str], *, shows_life: bool = False, **options: Any
    ) -> Future[int]:
        """Returns the exit status of its first process.

        One that `shows_life` gets a descriptor as its last argument. Once it is ready, it must
        write to that every second, or it is killed.
        """
        run = self._run_watched if shows_life else self._run
        first: Future[int] = Future()

        # The kernel kills a child when the thread that started it ends, so each has its own.
        def keep_running() -> None:
            pause = _PAUSES[0]
            while True:
                began = time.monotonic()
                status = run(name, command, options)
                if self._stopping.is_set():
                    return
                log.error("%s ended with status %d", name, status)
                if not first.done():
                    first.set_result(status)
                was_steady = time.monotonic() - began > _STEADY_SECONDS
                pause = _PAUSES[0] if was_steady else min(2 * pause, _PAUSES[1])
                self._stopping.wait(pause)

        threading.Thread(target=keep_running, name=name, daemon=True).start()
        return first

    def _run(self, name: str, command: Sequence[str], options: dict[str, Any]) -> int:
        process = self._start(name, command, options)
        return process.wait() if process else _NOT_STARTED

    def _run_watched(self, name: str, command: Sequence[str], options: dict[str, Any]) -> int:
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                passed = options | {"pass_fds": [theirs.fileno()]}
                process = self._start(name, [*command, str(theirs.fileno())], passed)
            if process and _falls_silent(ours):
                log.error("%s is frozen, so it is killed", name)
                process.kill()
        return process.wait() if process else _NOT_STARTED

    def _start(
        self, name: str, command: Sequence[str], options: dict[str, Any]
    ) -> subprocess.Popen[bytes] | None:
        prctl = ctypes.CDLL(None).prctl
        with self._starting:
            if self._stopping.is_set():
                return None
            try:
                process = self._processes[name] = subprocess.Popen(
                    command,
                    stdin=subprocess.DEVNULL,
                    start_new_session=True,  # Ctrl-C reaches only us, and we stop them in order
                    preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL),
                    **options,
                )
            except OSError as error:
                log.error("%s could not be started: %s", name, error)
                return None
        return process

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with self._starting:
            self._stopping.set()
        for process in self._processes.values():
            process.terminate()
        deadline = time.monotonic() + _GRACE_SECONDS
        for process in self._processes.values():
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(deadline - time.monotonic())
            process.kill()
            process.wait()


def _falls_silent(child: socket.socket) -> bool:
    """Listens until the child freezes (True) or ends (False).

    The seconds are counted and not timed, so that a pause of the whole machine is only one.
    """
    child.settimeout(1)
    seconds_left = _WARM_UP_SECONDS
    while seconds_left:
        try:
            if not child.recv(4096):
                return False
            seconds_left = _FROZEN_SECONDS
        except TimeoutError:
            seconds_left -= 1
    return True
