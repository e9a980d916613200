"""Records back into their frame, byte for byte."""

from collections.abc import Iterable

from gpusort.batches import Batch
from gpusort.devices import Buffer, Device, DeviceGroup
from gpusort.formats.base import Writer
from gpusort.formats.flat import append_buffer, first_lane
from gpusort.formats.output import Output
from gpusort.keys import Array
from gpusort.text.dialect import Frame
from gpusort.text.encoding import from_utf8

_ENCODING_COPIES = 10  # as UTF-8, as Python's string and in the encoding, at four bytes a letter


class TextWriter(Writer):
    def __init__(self, frame: Frame, codec: str | None, group: DeviceGroup) -> None:
        self._frame, self._codec, self._group = frame, codec, group

    @property
    def host_copies(self) -> int:
        return _ENCODING_COPIES if self._codec else 0

    def encode(self, batch: Batch[Buffer], device: Device, threads: int) -> Buffer | Array | bytes:
        """Without what lies between its last record and the next, since none may follow."""
        records = first_lane(batch)
        if self._codec is None:
            return records[: records.size - len(self._frame.between)]
        with device.working("format"):
            data = device.to_host(records)
        return self._in_encoding(data)

    def _in_encoding(self, records: Array) -> Array | bytes:
        return from_utf8(records[: records.size - len(self._frame.between)], self._codec)

    def size_of(self, encoded: Buffer | Array | bytes) -> int:
        return len(encoded) if isinstance(encoded, bytes) else encoded.nbytes

    def write(self, output: Output, encoded: Iterable[tuple[Buffer | Array | bytes, int]]) -> None:
        top, between, bottom = (from_utf8(part, self._codec) for part in self._frame)
        output.append(top)
        is_first = True
        for data, _ in encoded:
            if not is_first:
                output.append(between)
            if isinstance(data, Buffer):
                append_buffer(output, data, self._group)
            else:
                output.append(data)
            is_first = False
            del data  # before the next is made
        output.append(bottom)
