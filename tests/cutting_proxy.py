"""A TCP proxy that does to chosen requests what bad networks and middleboxes do."""

import contextlib
import math
import re
import socket
import threading
from dataclasses import dataclass, field


@dataclass
class Fault:
    """What happens to the next request whose first line matches."""

    request: bytes
    up: float = math.inf  # the bytes of the request that pass before the cut
    down: float = math.inf  # those of the answer
    drops_range: bool = False
    canned_answer: bytes = b""  # from the proxy itself
    held_until: threading.Event | None = None  # for which the answer waits
    answered: threading.Event = field(default_factory=threading.Event)


class CuttingProxy:
    def __init__(self, port):
        self._target = ("127.0.0.1", port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self.faults, self.heads, self.bytes_up, self.bytes_down = [], [], 0, 0
        _start(self._accept)

    def close(self):
        _cut(self._listener)

    def _accept(self):
        while True:
            client, _ = self._listener.accept()
            server, current = socket.create_connection(self._target), [Fault(b"")]
            _start(self._pass_requests, client, server, current, cutting=(client, server))
            _start(self._pass_answers, server, client, current, cutting=(client, server))

    def _pass_requests(self, client, server, current):
        while data := client.recv(1 << 16):
            if re.match(rb"(GET|HEAD|POST|PUT|DELETE) /", data):
                self.heads.append(data.partition(b"\r\n\r\n")[0].decode())
                is_due = self.faults and re.match(self.faults[0].request, data)
                current[0] = self.faults.pop(0) if is_due else Fault(b"")
                if current[0].drops_range:
                    data = re.sub(rb"\r\nRange: [^\r]*", b"", data)
            fault = current[0]
            if fault.canned_answer:
                client.sendall(fault.canned_answer)
                return
            self.bytes_up += len(data)
            server.sendall(data[: min(len(data), fault.up)])
            fault.up -= len(data)
            if fault.up <= 0:
                return

    def _pass_answers(self, server, client, current):
        while data := server.recv(1 << 16):
            fault = current[0]
            fault.answered.set()
            if fault.held_until:
                fault.held_until.wait(30)
            self.bytes_down += len(passing := data[: min(len(data), fault.down)])
            fault.down -= len(data)
            is_last = fault.down <= 0
            client.sendall(passing)
            if is_last:
                return


def _start(work, *arguments, cutting=()):
    def run():
        with contextlib.suppress(OSError):
            work(*arguments)
        _cut(*cutting)

    threading.Thread(target=run, daemon=True).start()


def _cut(*sockets):
    for each in sockets:
        with contextlib.suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
        each.close()
