"""Reports: the few numbers that a kernel leaves for the host, such as a count or a checksum.

They are made in a ring on the device, which is cleared all at once, and read from its mirror on
the host. Reports that are made in a row can go there in one transfer.
"""

from collections.abc import Callable
from typing import Any

import cupy
from cupy.cuda import runtime

from gpusort.devices.buffers import Buffer
from gpusort.devices.cuda.staging import Lane
from gpusort.parallel import spans

_FIELDS = 16  # of 64 bits, in one report
_BYTES = 8 * _FIELDS
_COUNT = 64  # a report can be read until so many more are made, which no sort does
RING_FIELDS = _COUNT * _FIELDS


class Reports:
    def __init__(self, ring: Buffer, address: int, stream: Any, wait: Callable[[Any], None]):
        """Call it with the device active. `wait` waits for an event."""
        self._slots = [ring[span] for span in spans(ring.size, _FIELDS)]
        self._address, self._stream, self._wait = address, stream, wait
        self._mirror = Lane(ring.nbytes)
        self._fields = self._mirror.chunk(ring.size, ring.dtype)
        self._arrival = cupy.cuda.Event(disable_timing=True)
        self.latest = self._sent = self._arrived = -1  # the reports are numbered as they are made

    def new(self) -> Buffer:
        """Zeros, for a kernel to report in. Launch it before the next report is made."""
        slot = (self.latest + 1) % _COUNT
        if not slot:
            self.send()
            runtime.memsetAsync(self._address, 0, _COUNT * _BYTES, self._stream.ptr)
        self.latest += 1
        return self._slots[slot]

    def send(self) -> None:
        """Have all reports sent once the work so far is done. Later work does not hold them up."""
        if self._sent < self.latest:
            start, size = (self._sent + 1) % _COUNT * _BYTES, (self.latest - self._sent) * _BYTES
            self._mirror.receive(self._address + start, size, self._stream, start)
            self._arrival.record(self._stream)
            self._sent = self.latest

    def read(self, fields: int, number: int | None = None) -> list[int]:
        """The first fields of a report, by default the latest. It is sent now, if need be."""
        number = self.latest if number is None else number
        assert number > self.latest - _COUNT
        if number > self._sent:
            self.send()
        if number > self._arrived:
            self._wait(self._arrival)
            self._arrived = self._sent
        first = number % _COUNT * _FIELDS
        report: list[int] = self._fields[first : first + fields].tolist()
        return report
