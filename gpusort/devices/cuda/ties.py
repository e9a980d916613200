"""The ties of a ranking, and the order that they end in, on one GPU."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from gpusort.batches import Batch
from gpusort.batches.lane import BYTE, INDEX
from gpusort.devices.buffers import Buffer, WordRun
from gpusort.devices.cuda import arrays
from gpusort.devices.cuda.arrays import described
from gpusort.devices.cuda.context import CudaContext
from gpusort.devices.cuda.launching import Argument, struct
from gpusort.devices.cuda.programs import RANKING
from gpusort.devices.cuda.structs import NO_FIELD, field_struct
from gpusort.devices.ties import Digits
from gpusort.keys import unsigned
from gpusort.keys.fields import BytesField, Field

_FARTHEST = 2**62


@dataclass(frozen=True)
class CudaTies:
    """Each pass is booked as so many 64-bit words read or written for each row."""

    gpu: CudaContext
    batch: Batch[Buffer]
    order: Buffer
    differs: Buffer  # whether each row of the order differs from the one before
    size: int
    groups: int = 1
    places: Buffer | None = None  # all rows, before the first round, need none of these
    rows: Buffer | None = None
    group_numbers: Buffer | None = None
    depths: Buffer | None = None

    @classmethod
    def of(cls, gpu: CudaContext, batch: Batch[Buffer]) -> Self:
        order, differs = gpu.allocate(batch.rows, INDEX), gpu.allocate(batch.rows, BYTE)
        return cls(gpu, batch, order, differs, batch.rows)

    def words_of_digits(self, taken: Sequence[Digits]) -> WordRun:
        run, so_far = self._new_run(), self.group_numbers
        for field, low, bits, shift in taken:
            digits = struct(low, field.step, shift, bits)
            self._launch("append_digits", 2, self._field(field), digits, so_far, *run)
            so_far = run.words
        return run

    def words_of_bytes(self, field: BytesField, count: int) -> WordRun:
        run = self._new_run()
        self._launch("string_words", 4, self._field(field), count, *run)
        return run

    def rearrange(self, run: WordRun, *, finds_ties: bool) -> None:
        words = run.words if finds_ties else None
        self._launch("move_rows", 3 if finds_ties else 2, words, run.values, self._order)

    def still_tied(self, field: BytesField | None = None, passed: int = 0) -> Self:
        gpu, is_tied = self.gpu, arrays.new_counts(self.gpu, self.size)
        self._launch("mark_tied", 2, self._order, self._field(field), passed, is_tied)
        kept = arrays.ones_in(is_tied)
        del is_tied
        size, numbers = kept.size, arrays.new_counts(gpu, kept.size)
        places, rows, depths = (gpu.allocate(size, INDEX) for _ in range(3))
        tied = replace(
            self, size=size, places=places, rows=rows, group_numbers=numbers, depths=depths
        )
        gpu.spread(RANKING, "keep_tied", size, self._ties, self._order, kept, passed, tied._ties)
        gpu.ledger.moved(7 * kept.nbytes)
        return replace(tied, groups=arrays.add_up(numbers) if size else 1)

    def skip_shared_bytes(self, field: BytesField) -> None:
        shared = arrays.sequence(self.gpu, self.groups, _FARTHEST, 0)
        self._launch("find_shared", 6, self._field(field), shared)
        self._launch("skip_shared", 2, shared)

    def _new_run(self) -> WordRun:
        return WordRun(*(self.gpu.allocate(self.size, unsigned(size)) for size in (8, 4)))

    def _launch(self, kernel: str, words_moved: int, *arguments: Argument) -> None:
        self.gpu.spread(RANKING, kernel, self.size, self._ties, *arguments)
        self.gpu.ledger.moved(words_moved * 8 * self.size)

    def _field(self, field: Field | None) -> bytes:
        if field is None:
            return struct(*NO_FIELD)
        return struct(*field_struct(self.gpu, field, self.batch.lanes[field.lane]))

    @property
    def _ties(self) -> bytes:
        """The Ties of ranking.cu."""
        own = self.places, self.rows, self.group_numbers, self.depths
        return described(self.gpu, self.size, *own)

    @property
    def _order(self) -> bytes:
        return described(self.gpu, self.order, self.differs)
