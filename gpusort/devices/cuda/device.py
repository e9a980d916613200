"""The steps of a sort on a GPU, or on a slice of one."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

import numpy as np

from gpusort.devices.base import Audit
from gpusort.devices.buffers import Buffer, WordRun
from gpusort.devices.cuda import merging, runs
from gpusort.devices.cuda.context import CudaContext, struct
from gpusort.devices.cuda.programs import Program, keys_program, lookup_program, survey_program
from gpusort.keys import Array, Codec, KeyType, Spellings, Survey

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

    def survey(self, bits: Buffer, key_type: KeyType, first_row: int | None) -> Survey:
        program, total = survey_program(key_type, first_row is not None), self.new_report()
        described = struct(*_type_fields(key_type))
        self.sweep(program, "survey", bits.size, bits, bits.size, described, first_row or 0, total)
        self.ledger.moved(bits.nbytes)
        checksum, low, high, least, used_bits, *spellings = self.read_report(9)
        zero, missing = Spellings(*spellings[:2]), Spellings(*spellings[2:])
        return Survey(checksum, low ^ _ALL_ONES, high, least ^ _ALL_ONES, used_bits, zero, missing)

    def encode(self, bits: Buffer, codec: Codec, first_row: int) -> WordRun:
        size = bits.size
        words = None if codec.is_identity else self.allocate(size, codec.word)
        values = None if codec.value is None else self.allocate(size, codec.value)
        program, described = _describe(codec)
        self.sweep(program, "encode", size, bits, size, described, first_row, words, values)
        self.ledger.moved(bits.nbytes + words.nbytes if words else 0)
        self.ledger.moved(values.nbytes if values else 0)
        return WordRun(words or bits, values)

    def sort(self, run: WordRun, width: int) -> WordRun:
        return runs.sort(self, run, width)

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

    def decode(self, run: WordRun, codec: Codec, into: Buffer) -> Audit:
        result, audit = None if into in run else into, self.new_report()
        program, described = _describe(codec)
        self.sweep(program, "decode", run.size, *run, run.size, described, result, audit)
        self.ledger.moved(run.nbytes + (result.nbytes if result else 0))
        checksum, faults, first_word, first_row, last_word, last_row = self.read_report(6)
        return Audit(run.size, checksum, faults, (first_word, first_row), (last_word, last_row))


def _type_fields(key_type: KeyType) -> tuple[int, ...]:
    """The KeyType of keys.cuh."""
    infinity = key_type.infinity if key_type.is_float else 0
    return key_type.sign, infinity, key_type.is_time, key_type.is_swapped


@lru_cache(maxsize=1)  # every device asks, twice
def _describe(codec: Codec) -> tuple[Program, Array]:
    """The variant of keys.cu for a codec, and its Codec argument."""
    return keys_program(codec.key_type, codec.word, codec.carry, codec.value), struct(
        *_type_fields(codec.key_type),
        codec.flip,
        codec.first,
        codec.shift,
        codec.gap,
        codec.missing_word is not None,
        codec.missing_word or 0,
        codec.missing_bits,
        codec.zero_bits,
    )
