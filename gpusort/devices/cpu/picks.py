"""Picking rows of an array with NumPy, a chunk at a time."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from gpusort.devices.buffers import Buffer, WordRun
from gpusort.devices.cpu.order import descents
from gpusort.devices.picks import PickPrimitives, Picks
from gpusort.keys import Array, Codec
from gpusort.parallel import spans

if TYPE_CHECKING:
    from gpusort.devices.cpu.device import CpuDevice


class CpuPicks(PickPrimitives):
    def __init__(self, device: "CpuDevice") -> None:
        self._device = device

    def sample(self, bits: Buffer, codec: Codec, step: int) -> WordRun:
        rows = np.arange(0, bits.size, step, dtype=codec.value)
        return self._run(_words(self._device.view(bits)[::step], codec), rows)

    def until(self, bits: Buffer, codec: Codec, bound: WordRun) -> WordRun:
        words, rows = zip(*self._chunks(bits, codec, bound), strict=True)
        return self._run(np.concatenate(words), np.concatenate(rows))

    def distinct(self, run: WordRun, codec: Codec) -> WordRun:
        words, rows = self._arrays(run)
        is_first = np.concatenate([[True], words[1:] != words[:-1]])
        return self._run(words[is_first], rows[is_first])

    def gather(self, bits: Buffer, codec: Codec, picks: Picks, *, indices: bool) -> Buffer | None:
        words, rows = self._arrays(picks.run)
        is_early = words[1:] <= words[:-1] if picks.is_unique else descents(words, rows)
        if is_early.any() or rows.max() >= bits.size:
            return None
        keys = self._device.view(bits)[rows]
        if not np.array_equal(_words(keys, codec), words):
            return None
        wanted = self._chunks(bits, codec, picks.run if picks.is_cut else None)
        if picks.is_unique:
            is_whole = all(_follow_picks(*chunk, words, rows) for chunk in wanted)
        else:  # the picks are among the wanted rows, and none is there twice
            is_whole = sum(found.size for found, _ in wanted) == words.size
        if not is_whole:
            return None
        return self._device.adopt(rows.astype(np.uint64) if indices else keys)

    def _chunks(
        self, bits: Buffer, codec: Codec, bound: WordRun | None
    ) -> Iterator[tuple[Array, Array]]:
        """The words and rows that do not come after the last row of `bound`."""
        array = self._device.view(bits)
        for chunk in spans(array.size, self._device.tuning.cpu_chunk_rows):
            words = _words(array[chunk], codec)
            rows = np.arange(chunk.start, chunk.start + words.size, dtype=codec.value)
            if bound is not None:
                last_word, last_row = (own[-1] for own in self._arrays(bound))
                is_kept = (words < last_word) | ((words == last_word) & (rows <= last_row))
                words, rows = words[is_kept], rows[is_kept]
            yield words, rows

    def _arrays(self, run: WordRun) -> tuple[Array, Array]:
        assert run.values is not None
        return self._device.view(run.words), self._device.view(run.values)

    def _run(self, words: Array, rows: Array) -> WordRun:
        return WordRun(self._device.adopt(words), self._device.adopt(rows))


def _words(bits: Array, codec: Codec) -> Array:
    return codec.encode(codec.key_type.native(bits))


def _follow_picks(words: Array, rows: Array, picked_words: Array, picked_rows: Array) -> bool:
    """Whether each row's word has a pick, which is no later than that row."""
    order = words.argsort()  # searching is many times quicker for words that rise
    picks = np.minimum(picked_words.searchsorted(words[order]), picked_words.size - 1)
    return bool(((picked_words[picks] == words[order]) & (picked_rows[picks] <= rows[order])).all())
