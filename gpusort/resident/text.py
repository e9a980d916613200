"""A text on a GPU, and what its readers share."""

from collections.abc import Callable, Sequence
from functools import cached_property

from gpusort.devices import Buffer
from gpusort.devices.base import reader_of
from gpusort.devices.cuda.context import CudaContext
from gpusort.devices.cuda.programs import Program
from gpusort.formats.text import source
from gpusort.formats.text.records import Records
from gpusort.formats.text.source import Text
from gpusort.keys import Array, unsigned
from gpusort.resident import arrays
from gpusort.resident.arrays import BYTE, INDEX, Spans
from gpusort.resident.automaton import Automaton
from gpusort.resident.fields import Numbers, uploaded_key
from gpusort.resident.records import ResidentRecords

_IRREGULAR, _ESCAPED = 1, 2  # findings of csv.cu and json.cu
_LONGEST_WALK = 2**22  # one thread reads a record, at some tens of megabytes a second


class IrregularError(Exception):
    """The host's reader must look at this text: it is unusual, or faulty."""


class ResidentText:
    def __init__(self, gpu: CudaContext, text: Text) -> None:
        self.gpu, self.host = gpu, text
        self.data = arrays.allocate_bytes(gpu, text.data.size)
        gpu.fill(self.data, reader_of(text.data))

    def adopt(self, records: Records) -> ResidentRecords:
        """What the host's reader has found in this text."""
        places = map(self.gpu.from_host, (records.starts, records.stops - records.starts))
        keys = [uploaded_key(self.gpu, key) for key in records.keys]
        return ResidentRecords(Spans(self.data, *places), keys, records.frame)

    def lines(self, bodies: Sequence[int]) -> Spans:
        newline = self.host.newline
        return self.split(Automaton(self.gpu, 2, lambda _, byte: byte != newline), bodies)

    def split(self, automaton: Automaton, bodies: Sequence[int]) -> Spans:
        """What lies between the borders of each file's body, which must end at one."""
        parts = []
        for file, body in zip(self.host.files, bodies, strict=True):
            borders = automaton.borders(self.data, body, file.stop)
            if arrays.item(borders, borders.size - 1) != file.stop:
                raise IrregularError
            parts.append(Spans.between(self.data, borders))
        return self.joined(parts)

    def joined(self, parts: Sequence[Spans]) -> Spans:
        """As records, none of which is too long."""
        starts = arrays.joined(self.gpu, [part.starts for part in parts], INDEX)
        lengths = arrays.joined(self.gpu, [part.lengths for part in parts], INDEX)
        if Numbers(lengths, unsigned(8)).bounds()[1] > min(_LONGEST_WALK, source.MAX_RECORD_BYTES):
            raise IrregularError
        return Spans(self.data, starts, lengths)

    def check(
        self, program: Program, kernel: str, size: int, *given: Buffer | Array | int | None
    ) -> int:
        """Run a kernel whose last argument is its report, and return its findings."""
        self.gpu.spread(program, kernel, size, *given, self.gpu.new_report())
        self.gpu.request_report()
        if (findings := self.gpu.await_report(1)[0]) & _IRREGULAR:
            raise IrregularError
        return findings

    def find_cells(
        self, program: Program, records: Spans, *column: Buffer | Array | int
    ) -> tuple[Spans, Buffer, int]:
        """Each record's value in a column, which of them are null, and the findings."""
        size = records.size
        cells = Spans(self.data, self.gpu.allocate(size, INDEX), self.gpu.allocate(size, INDEX))
        nulls = self.gpu.allocate(size, BYTE)
        given = records.described, *column, cells.described, nulls
        if (findings := self.check(program, "find_cells", size, *given, None)) & _ESCAPED:
            self.check(program, "find_cells", size, *given, self._spelt)
            cells = cells._replace(data=self._spelt)
        return cells, nulls, findings

    def placer(self, records: Spans) -> Callable[[int], str]:
        return lambda row: self.host.place(arrays.item(records.starts, row))

    @cached_property
    def _spelt(self) -> Buffer:
        """For values without their escapes. Columns do not overlap, so one serves them all."""
        return self.gpu.allocate(self.data.size, BYTE)
