"""An Arrow IPC file whose dictionaries have only the values that its rows use.

A file has one dictionary for each column, and Polars reads no additions to it. So, as the format
allows and as Polars does, the dictionaries go after the record batches, where they are known.
pyarrow writes them first. It is given empty ones, which are left out, and its footer is corrected.
"""

from collections.abc import Callable
from itertools import count
from typing import Any

import pyarrow as pa

from gpusort.batches.pruning import UsedValues, recoded, with_dictionaries
from gpusort.formats.arrow_messages import DICTIONARIES, RECORD_BATCHES, footer_blocks
from gpusort.formats.base import FileSize
from gpusort.formats.sink import Sink
from gpusort.keys import Array


class PrunedFileWriter:
    """Like pyarrow's own, for batches that share their dictionaries."""

    def __init__(
        self, append: Callable[[Any], object], schema: pa.Schema, options: pa.ipc.IpcWriteOptions
    ) -> None:
        self._append, self._options = append, options
        self._no_rows = pa.record_batch([pa.nulls(0, kind) for kind in schema.types], schema=schema)
        self._used: list[UsedValues] = []  # of each dictionary
        self._left_out = _span(self._file_of(self._no_rows)[1])
        self._position = 0  # in the file that pyarrow thinks it writes
        self._tail: bytearray | None = None
        self._writer = pa.ipc.new_file(Sink(self._pass_on), schema, options=options)

    def write_batch(self, batch: pa.RecordBatch) -> None:
        numbers = count()

        def without_values(coded: pa.DictionaryArray) -> pa.DictionaryArray:
            if (number := next(numbers)) == len(self._used):
                self._used.append(UsedValues(coded))
            indices = self._used[number].renumbered(coded.indices)
            return recoded(coded, indices, pa.nulls(0, coded.type.value_type))

        self._writer.write_batch(with_dictionaries(batch, without_values))

    def close(self) -> None:
        """After at least one batch."""
        values = (used.values() for used in self._used)
        model, blocks = self._file_of(
            with_dictionaries(self._no_rows, lambda own: recoded(own, own.indices, next(values)))
        )
        self._append(model[_span(blocks)])
        self._tail, left_out = bytearray(), self._left_out.stop - self._left_out.start
        self._writer.close()
        placed = footer_blocks(self._tail, DICTIONARIES)
        placed[:] = blocks
        placed["offset"] += self._position - left_out - _span(blocks).start
        footer_blocks(self._tail, RECORD_BATCHES)["offset"] -= left_out
        self._append(self._tail)

    def _pass_on(self, data: Any) -> None:
        if self._tail is not None:
            self._tail += data
            return
        if not self._left_out.start <= self._position < self._left_out.stop:
            self._append(data)
        self._position += memoryview(data).nbytes

    def _file_of(self, batch: pa.RecordBatch) -> tuple[pa.Buffer, Array]:
        """A whole file in memory, and where its dictionaries lie."""
        sink = pa.BufferOutputStream()
        with pa.ipc.new_file(sink, batch.schema, options=self._options) as writer:
            writer.write_batch(batch)
        data = sink.getvalue()
        return data, footer_blocks(data, DICTIONARIES)


class PrunedFileSize(FileSize):
    """Each batch was measured with the values that it uses, but the file has each of them once."""

    def __init__(self, measure: Callable[[pa.RecordBatch], int]) -> None:
        self._measure = measure
        self._used: list[UsedValues] = []  # of each dictionary

    def add(self, encoded: pa.RecordBatch, size: int) -> int:
        numbers, repeated = count(), []

        def note(coded: pa.DictionaryArray) -> pa.DictionaryArray:
            if (number := next(numbers)) == len(self._used):
                self._used.append(UsedValues(coded))
            else:
                repeated.append(self._used[number].known_values(coded.indices))
            self._used[number].renumbered(coded.indices)
            return coded

        with_dictionaries(encoded, note)
        return size - sum(self._measure(pa.record_batch({"values": own})) for own in repeated)


def _span(blocks: Array) -> slice:
    """Of messages that follow one another."""
    last = blocks[-1]
    return slice(int(blocks[0]["offset"]), int(last["offset"] + last["head"] + last["body"]))
