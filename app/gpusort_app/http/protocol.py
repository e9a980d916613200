"""uvicorn's HTTP parser, mended where it would take any amount, wait for ever or lose a body."""

import asyncio
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import httptools
from starlette.types import Scope
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from gpusort.jobs.problem import Problem
from gpusort_app.http.problems import MEDIA_TYPE
from gpusort_app.http.silence import SilentConnections

MAX_HEAD_BYTES = 64 << 10

_PROBLEM = Problem.of(
    431, f"The request's address and headers are over {MAX_HEAD_BYTES} bytes. Send fewer."
).model_dump_json()
_REFUSAL = (
    f"HTTP/1.1 431 Request Header Fields Too Large\r\nContent-Type: {MEDIA_TYPE}\r\n"
    f"Content-Length: {len(_PROBLEM)}\r\nConnection: close\r\n\r\n{_PROBLEM}"
).encode()
_EXTENSION = "gpusort.protocol"
_FRAMING = (b"content-length", b"transfer-encoding")


class MendedProtocol(HttpToolsProtocol):
    _silent = SilentConnections()  # of the whole process, as its descriptors are

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.parser = _Parser(self)
        self._pending = 0  # bytes since the last head or piece of body, so trailers count too

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._silent.add(transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self._silent.discard(self.transport)
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._pending += len(data)
        super().data_received(data)
        if self._pending > MAX_HEAD_BYTES and not self.transport.is_closing():
            self.transport.write(_REFUSAL)
            self.transport.close()

    def on_headers_complete(self) -> None:
        self._pending = 0
        self._silent.discard(self.transport)
        self.scope["extensions"] = {_EXTENSION: {"protocol": self}}
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._pending = 0
        if self.cycle.response_complete:
            # Many clients read a refusal only once they have sent all, so let them go on.
            self._silent.add(self.transport)
        super().on_body(body)

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_message_complete()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        if self.cycle.response_complete:  # or else a further request has arrived already
            self._silent.add(self.transport)

    @contextmanager
    def lending_socket(self) -> Iterator[socket.socket]:
        """To a block that reads the rest of the current body itself, and not a byte more. If it
        raises, nobody knows where the next request begins, so the answer ends the connection."""
        self.flow.pause_reading()
        kept_alive, self.cycle.keep_alive = self.cycle.keep_alive, False
        with socket.socket(fileno=os.dup(self.transport.get_extra_info("socket").fileno())) as own:
            yield own
        self.cycle.keep_alive, self.cycle.more_body = kept_alive, False
        self.parser = _Parser(self)

    def parser_for_body(self) -> httptools.HttpRequestParser:
        """One that has read the current request's head, less its offer to upgrade."""
        self.cycle.keep_alive = False
        ends = SimpleNamespace(
            on_body=self.on_body, on_message_complete=super().on_message_complete
        )
        parser = httptools.HttpRequestParser(ends)
        framing = [b"%s: %s\r\n" % header for header in self.headers if header[0] in _FRAMING]
        parser.feed_data(b"POST / HTTP/1.1\r\nConnection: close\r\n%s\r\n" % b"".join(framing))
        return parser


def protocol_of(scope: Scope) -> MendedProtocol:
    protocol: MendedProtocol = scope["extensions"][_EXTENSION]["protocol"]
    return protocol


class _Parser(httptools.HttpRequestParser):
    """httptools takes a request that offers HTTP/2 for one with no body, and we would sort nothing.
    Java's client and `curl --http2` make that offer."""

    def __init__(self, protocol: MendedProtocol) -> None:
        super().__init__(protocol)
        self._protocol = protocol
        self._for_body: httptools.HttpRequestParser | None = None

    def feed_data(self, data: Any) -> None:
        if self._for_body is None:
            try:
                return super().feed_data(data)
            except httptools.HttpParserUpgrade as offer:
                self._for_body, data = self._protocol.parser_for_body(), data[offer.args[0] :]
        return self._for_body.feed_data(data)
