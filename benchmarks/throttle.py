"""A TCP proxy that stands for one host's link: so many bytes a second, in each direction."""

import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress

_PACKET_BYTES = 2**18


class _Direction:
    """All connections share it. Time that it has stood idle is not made up for."""

    def __init__(self, rate: float) -> None:
        self._rate, self._free_at, self._lock = rate, 0.0, threading.Lock()

    def pass_on(self, source: socket.socket, target: socket.socket) -> None:
        packet = memoryview(bytearray(_PACKET_BYTES))
        with suppress(OSError):
            while size := source.recv_into(packet):
                with self._lock:
                    self._free_at = due = max(self._free_at, time.monotonic()) + size / self._rate
                time.sleep(max(0, due - time.monotonic()))
                target.sendall(packet[:size])
        for own in (source, target):
            with suppress(OSError):
                own.shutdown(socket.SHUT_RDWR)


def throttled(host: str, port: int, rate: float) -> int:
    """The port on this host that leads there. It lasts as long as the process."""
    listener, up, down = socket.create_server(("127.0.0.1", 0)), _Direction(rate), _Direction(rate)

    def accept() -> None:
        while True:
            client, server = listener.accept()[0], socket.create_connection((host, port))
            for own in (client, server):
                own.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            _start(up.pass_on, client, server)
            _start(down.pass_on, server, client)

    _start(accept)
    return int(listener.getsockname()[1])


def _start(work: Callable[..., None], *arguments: socket.socket) -> None:
    threading.Thread(target=work, args=arguments, daemon=True).start()
