"""The steps of a sort on a GPU, or on a slice of one."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from gpusort.devices.base import Audit, Pending
from gpusort.devices.buffers import Buffer, Numbering, WordRun
from gpusort.devices.cuda import merging, runs
from gpusort.devices.cuda.context import CudaContext
from gpusort.devices.cuda.describing import describe_codec, describe_segments, describe_type
from gpusort.devices.cuda.picks import CudaPicks
from gpusort.devices.cuda.programs import codec_program, lookup_program, survey_program
from gpusort.keys import Array, Carry, Codec, KeyType, Spellings, Survey

if TYPE_CHECKING:
    from gpusort.devices.pages.base import PagePrimitives
    from gpusort.devices.rows import RowPrimitives
    from gpusort.devices.text import TextPrimitives

_ALL_ONES = 2**64 - 1


class CudaDevice(CudaContext):
    @cached_property
    def rows(self) -> "RowPrimitives":
        from gpusort.devices.cuda.rows import CudaRows  # it loads Arrow, which words do without

        return CudaRows(self)

    @cached_property
    def text(self) -> "TextPrimitives":
        from gpusort.devices.cuda.text import CudaText

        return CudaText(self)

    @cached_property
    def pages(self) -> "PagePrimitives":
        from gpusort.devices.cuda.pages import CudaPages

        return CudaPages(self)

    @cached_property
    def picks(self) -> CudaPicks:
        return CudaPicks(self)

    def survey(
        self,
        bits: Buffer,
        key_type: KeyType,
        first_row: int | None,
        segment_rows: int | None = None,
    ) -> Pending[Survey]:
        program, total = survey_program(key_type, first_row is not None), self.reports.new()
        keys = bits, bits.size, describe_type(key_type), first_row or 0
        self.sweep(program, "survey", bits.size, *keys, describe_segments(segment_rows), total)
        self.ledger.moved(bits.nbytes)
        self.reports.send()
        return partial(self._read_survey, self.reports.latest)

    def _read_survey(self, report: int) -> Survey:
        checksum, low, high, least, used_bits, *spellings = self.reports.read(9, report)
        zero, missing = Spellings(*spellings[:2]), Spellings(*spellings[2:])
        return Survey(checksum, low ^ _ALL_ONES, high, least ^ _ALL_ONES, used_bits, zero, missing)

    def encode(
        self, bits: Buffer, codec: Codec, first_row: int = 0, segment_rows: int | None = None
    ) -> WordRun:
        if codec.is_identity:
            return WordRun(bits)
        return self._encode_by("encode", bits, codec, first_row, segment_rows)

    def survey_and_encode(
        self, bits: Buffer, codec: Codec, first_row: int, segment_rows: int | None
    ) -> tuple[Pending[Survey], WordRun]:
        if codec.is_identity:
            return super().survey_and_encode(bits, codec, first_row, segment_rows)
        report = self.reports.new()
        run = self._encode_by("survey_and_encode", bits, codec, first_row, segment_rows, report)
        return partial(self._read_survey, self.reports.latest), run

    def survey_and_sort(
        self, bits: Buffer, codec: Codec, numbering: Numbering | None
    ) -> tuple[Pending[Survey], WordRun]:
        partition = runs.partition_for(self, WordRun(bits), codec.width, numbering, None)
        if partition is None:
            return super().survey_and_sort(bits, codec, numbering)
        run = partition.sort(codec.width, bits.size, takes_fingerprint=True)
        return partial(Survey, partition.fingerprint), run

    def _encode_by(
        self,
        kernel: str,
        bits: Buffer,
        codec: Codec,
        first_row: int,
        segment_rows: int | None,
        *report: Buffer,
    ) -> WordRun:
        size, value = bits.size, codec.value if codec.carry is Carry.BITS else None
        values = None if value is None else self.allocate(size, value)
        run = WordRun(self.allocate(size, codec.word), values)
        keys = bits, size, describe_codec(codec), first_row, describe_segments(segment_rows)
        self.sweep(codec_program(codec), kernel, size, *keys, *run, *report)
        self.ledger.moved(bits.nbytes + run.nbytes)
        return run

    def number(self, words: Buffer, numbering: Numbering) -> WordRun:
        return runs.number(self, words, numbering, None)

    def sort(
        self,
        run: WordRun,
        width: int,
        numbering: Numbering | None = None,
        segment_rows: int | None = None,
    ) -> WordRun:
        return runs.sort(self, run, width, numbering, segment_rows)

    def words_at(self, words: Buffer, positions: Array) -> Array:
        count = positions.size
        wanted, found = self.post(positions), self.allocate(count, words.dtype)
        self.spread(lookup_program(words.dtype), "words_at", count, words, wanted, count, found)
        return self.to_host(found)

    def rank(self, words: Buffer, pivots: Array) -> tuple[Array, Array]:
        count, program = pivots.size, lookup_program(words.dtype)
        asked, ranks = self.post(pivots), self.allocate(2 * count, np.dtype(np.int64))
        self.spread(program, "rank_pivots", ranks.size, words, words.size, asked, count, ranks)
        below, not_above = self.to_host(ranks).reshape(2, count)
        return below, not_above

    def merge(
        self, pieces: Sequence[WordRun], words_into: Buffer | None, rows: range | None = None
    ) -> WordRun:
        if rows is None:
            rows = range(sum(piece.size for piece in pieces))
        return merging.merge(self, pieces, words_into, rows)

    def double_runs(
        self, shards: Sequence[WordRun], index: int, length: int, targets: Sequence[WordRun]
    ) -> None:
        merging.double_runs(self, shards, index, length, targets)

    def decode(
        self, run: WordRun, codec: Codec, into: Buffer, segment_rows: int | None = None
    ) -> Pending[Audit]:
        result, audit = None if into in run else into, self.reports.new()
        described = describe_codec(codec), describe_segments(segment_rows)
        self.sweep(
            codec_program(codec), "decode", run.size, *run, run.size, *described, result, audit
        )
        self.ledger.moved(run.nbytes + (result.nbytes if result else 0))
        self.reports.send()
        return partial(self._read_audit, self.reports.latest, run.size)

    def _read_audit(self, report: int, rows: int) -> Audit:
        checksum, faults, first_word, first_row, last_word, last_row = self.reports.read(6, report)
        return Audit(rows, checksum, faults, (first_word, first_row), (last_word, last_row))
