"""A portion of a shared job's Arrow inputs: a file's record batches that begin in it, and the
streams that do. Of all other inputs it has only the schema."""

from collections.abc import Sequence

import pyarrow as pa

from gpusort.batches.lane import offsets_of
from gpusort.formats import pandas_metadata, read_head
from gpusort.formats.arrow import ArrowReader
from gpusort.formats.arrow_files import open_arrow_files
from gpusort.formats.arrow_inputs import ArrowInput, TableInMemory
from gpusort.formats.arrow_messages import (
    AFTER_FOOTER,
    DICTIONARIES,
    FILE_MAGIC,
    RECORD_BATCHES,
    footer_blocks,
    footer_size,
    replace_blocks,
)
from gpusort.formats.base import Job
from gpusort.formats.input import Input
from gpusort.formats.portion import Coverage, NotShareableError, pooled
from gpusort.formats.ranged_input import RangedInput
from gpusort.formats.table_errors import reading
from gpusort.keys import Array
from gpusort.parallel import in_parallel

_FirstFile = tuple[int, list[int], str | None]  # a portion, its batches' rows there, their codec


class ArrowPortionReader(ArrowReader):
    def __init__(self, inputs: Sequence[Input], job: Job) -> None:
        assert job.portion is not None
        self._portion, sizes = job.portion, [source.size for source in inputs]
        files = in_parallel(_without_rows, inputs, inputs[0].reads_at_once)
        shares, own = job.portion.within(sizes), {}
        for number, share in shares.items():
            if files[number].is_file:
                own[number] = _with_batches_in(share, inputs[number])
            elif share.start == 0:
                own[number] = inputs[number]
        for number, file in zip(own, open_arrow_files(list(own.values()), job), strict=True):
            files[number] = file
        self.coverage = Coverage(sum(map(len, shares.values())), sum(sizes))
        super().__init__(files, job)
        job.portion.note_rows(self.rows)

    def row_numbers(self, ids: Array) -> Array:
        return self._portion.row_numbers(ids)

    def form(self) -> list[object]:
        lacks_numbers = self._job.spec.has_derived_key and not self._portion.knows_row_numbers
        return [*super().form(), lacks_numbers]

    def _add_row_labels(self) -> None:
        schemas = [file.schema for file in self._files]
        if any(pandas_metadata.row_labels(schemas, [None] * len(schemas))):
            raise NotShareableError("pandas labels the rows of its Arrow input by their positions")

    def _measure(self) -> None:
        """The result takes after the first file, of which other portions may have more."""
        super()._measure()
        first = self._files[0]
        own = self._portion.number, self.first_groups, first.codec
        found = pooled(self._portion, "first file", own, _FirstFile)
        self.first_groups = [rows for _, groups, _ in found for rows in groups]
        first.codec = next((codec for _, groups, codec in found if groups), None)


def _without_rows(source: Input) -> ArrowInput:
    is_file = read_head(source) == FILE_MAGIC
    with reading(source, "an Arrow"), source.arrow_file() as file:
        schema = (pa.ipc.open_file if is_file else pa.ipc.open_stream)(file).schema
    empty = TableInMemory(pa.Table.from_batches([], schema), source.name)
    empty.source, empty.is_file = source, is_file
    return empty


def _with_batches_in(share: range, source: Input) -> Input:
    """A file of only the record batches that begin in these bytes, and of all dictionaries."""
    size = footer_size(source.read(source.size - AFTER_FOOTER, source.size))
    tail = bytearray(source.read(source.size - size, source.size))
    parts: list[range | bytes] = [FILE_MAGIC]
    for which in (DICTIONARIES, RECORD_BATCHES):
        with reading(source, "an Arrow"):
            blocks = footer_blocks(tail, which).copy()
            starts, stops = blocks["offset"], blocks["offset"] + blocks["head"] + blocks["body"]
            if ((starts < 0) | (stops < starts) | (stops > source.size)).any():
                raise pa.ArrowInvalid("its footer names a batch that is not there")
        if which == RECORD_BATCHES:
            if (starts[1:] < stops[:-1]).any():
                raise NotShareableError("the batches of its Arrow input do not lie in their order")
            is_own = (share.start <= starts) & (starts < share.stop)
            blocks, starts, stops = blocks[is_own], starts[is_own], stops[is_own]
        places = sum(map(len, parts)) + offsets_of(stops - starts)[:-1]
        for start, stop in zip(starts.tolist(), stops.tolist(), strict=True):
            if isinstance(parts[-1], range) and parts[-1].stop == start:
                parts[-1] = range(parts[-1].start, stop)
            else:
                parts.append(range(start, stop))
        blocks["offset"] = places
        replace_blocks(tail, which, blocks)
    return RangedInput.of_parts(source, [*parts, bytes(tail)])
