"""uvicorn's fast HTTP parser, with the limit on a request's head that it lacks."""

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from gpusort.jobs.problem import Problem
from gpusort_app.http.problems import MEDIA_TYPE

MAX_HEAD_BYTES = 64 << 10

_PROBLEM = Problem.of(
    431,
    f"The request's address and headers are over {MAX_HEAD_BYTES} bytes. Send fewer.",
).model_dump_json()
_REFUSAL = (
    f"HTTP/1.1 431 Request Header Fields Too Large\r\nContent-Type: {MEDIA_TYPE}\r\n"
    f"Content-Length: {len(_PROBLEM)}\r\nConnection: close\r\n\r\n{_PROBLEM}"
).encode()


class BoundedProtocol(HttpToolsProtocol):
    """Counts the bytes since the parser last had a head or a piece of body, so trailers too."""

    _pending = 0

    def data_received(self, data: bytes) -> None:
        self._pending += len(data)
        super().data_received(data)
        if self._pending > MAX_HEAD_BYTES and not self.transport.is_closing():
            self.transport.write(_REFUSAL)
            self.transport.close()

    def on_headers_complete(self) -> None:
        self._pending = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._pending = 0
        super().on_body(body)
