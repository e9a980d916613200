"""Text as batches. A key's type comes from its whole column, which can take a pass of its own.

The batches of that pass stay on their devices while there is room, and are else read again.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from itertools import accumulate

import numpy as np
import pyarrow as pa

from gpusort.batches import Batch
from gpusort.devices import Buffer
from gpusort.figures.progress import Meter
from gpusort.formats.base import ID_BYTES, Allowance, EachShare, Job, Range, Reader, Share
from gpusort.formats.input import Input
from gpusort.formats.text.blocks import Block
from gpusort.formats.text.cutting import cut_texts
from gpusort.formats.text.files import open_texts
from gpusort.formats.text.json_frame import array_frame, without_outer_spaces
from gpusort.formats.text.key_options import check_key_options
from gpusort.formats.text.keys import KeyLanes, TextKey, in_chunks, key_lanes
from gpusort.formats.text.parser import ParsedBlocks, Parser, excerpt_of
from gpusort.formats.text.spellings import with_spellings
from gpusort.formats.text.stored_cells import stored_cells
from gpusort.formats.text.stray_quotes import check_no_rows_fused
from gpusort.formats.text.stretches import Scanner
from gpusort.formats.text.writer import TextWriter
from gpusort.keys import Array
from gpusort.keys.fields import BytesField
from gpusort.memory.pools import device_pool
from gpusort.memory.tiers import Stored
from gpusort.parallel import Task, in_parallel, within
from gpusort.report import KeyInfo
from gpusort.spec import FormatName
from gpusort.text.cells import Column
from gpusort.text.csv import Csv
from gpusort.text.dialect import Names
from gpusort.text.json import JsonArray
from gpusort.text.plain import Evidence

_OFFSET_BYTES, _KEY_BYTES = 8, 26  # for each row, and for each of its keys
_DENSEST = 256  # bytes of memory that a byte of text can take, if it is a whole row
_USUAL_SPARSENESS = 4  # ordinary text takes so many times less
_BLOCKS_PER_DEVICE = 4


class TextReader(Reader):
    def __init__(self, format_name: FormatName, inputs: Sequence[Input], job: Job) -> None:
        self._job, (dialect, given) = job, open_texts(format_name, inputs, job)
        is_array = isinstance(dialect, JsonArray)
        files = [without_outer_spaces(file) for file in given] if is_array else given
        self.least_size = sum(max(0, file.stop - file.start) for file in files)
        safe_bytes = max(1, job.store.least_capacity // _DENSEST)
        block_bytes = self._block_bytes(safe_bytes)
        scanner = partial(Scanner, job=job, block_bytes=block_bytes, safe_bytes=safe_bytes)
        dialect, self.blocks = cut_texts(dialect, files, job, scanner)
        self.dialect = dialect
        if is_array:
            dialect.frame = array_frame(dialect, given, self.blocks)
        self._parser = Parser(dialect, job, block_bytes)
        dialect.find_keys(self._names())
        self.rows = sum(block.most_rows for block in self.blocks)
        self._keys = [
            TextKey(key, dialect, job, self.rows, drops_ties=job.spec.drops_ties_in(number))
            for number, key in enumerate(dialect.keys)
            if dialect.has_cells
        ]
        self._cached: dict[int, list[tuple[Sequence[Block], Stored]]] = {}  # by share
        self._rows_from: dict[int, int] = {}  # the rows of each batch, by its first id
        self._blocks_from: dict[int, Sequence[Block]] = {}  # likewise
        self._sizes_read: list[int] = []
        self.options_in_use: set[str] = set()  # by the result's other columns, if not by a key
        self.codec = files[0].codec
        self.writer = TextWriter(dialect.frame, self.codec, job.group)
        self.keys = [KeyInfo(column=key.column, type="text") for key in dialect.keys]
        self.size = sum(map(self._lane_size, self.blocks))

    def ranges(self, allowance: Allowance, most_weight: int) -> Iterator[Range]:
        for block in self.blocks:
            size = self._lane_size(block)
            yield Range(block.most_rows, size, block.parsing_bytes, block, what=block.what)

    def prepare(self, each_share: EachShare, meter: Meter) -> bool:
        needs_types = any(key.needs_whole_column for key in self._keys)
        takes_a_pass = needs_types or self._job.spec.has_derived_key
        if takes_a_pass:
            self._choose_types(each_share, meter)
        if self.rows:
            check_key_options(self._job.spec, self.dialect, self._keys, self.options_in_use)
        if self._job.spec.has_derived_key:
            self.rows = sum(self._rows_from.values())
        return takes_a_pass

    def batches(self, share: Share) -> Iterator[Batch[Buffer]]:
        return self._keyed(share, is_last_pass=True)

    def key_batches(self, share: Share) -> Iterator[Batch[Buffer]]:
        return self._keyed(share, is_last_pass=False)

    def key_type(self, number: int) -> pa.DataType:
        return pa.large_binary()

    def _keyed(self, share: Share, *, is_last_pass: bool) -> Iterator[Batch[Buffer]]:
        for blocks, parsed in self._examined(share, keeps_cache=not is_last_pass):
            if is_last_pass:
                self._sizes_read += [block.size for block in blocks]
            if not parsed.rows:
                continue
            batch = Batch(parsed.rows, parsed.lanes[:1])
            if not self.dialect.has_cells:
                for own in self.dialect.keys:
                    batch = batch.with_fields([BytesField(0, own.descending, trim=1)])
            for number, key in enumerate(self._keys):
                batch = batch.with_key(key.to_key(key_lanes(parsed, number), parsed.rows, share))
            if self.dialect.compares_spellings:
                batch = with_spellings(batch, self._keys, parsed)
            del parsed
            self._rows_from[blocks[0].first_id] = batch.rows
            self._blocks_from[blocks[0].first_id] = blocks
            with share.device.working("parse"):
                batch = share.device.rows.numbered(batch, blocks[0].first_id)
            yield batch
            del batch

    def has_read_all(self, rows: int) -> bool:
        """Blank lines are no rows, so only the bytes are known beforehand."""
        return sum(self._sizes_read) == self.least_size and rows == sum(self._rows_from.values())

    def check_whole_input(self) -> None:
        if isinstance(self.dialect, Csv):
            with_more_lines = (
                block
                for first_id, blocks in sorted(self._blocks_from.items())
                if self._rows_from[first_id] < sum(own.most_rows for own in blocks)
                for block in blocks
            )
            with self._job.timeline.span("read"):
                check_no_rows_fused(self.dialect, with_more_lines, self._job)

    def row_numbers(self, ids: Array) -> Array:
        """A block has ids for as many rows as it might have, so they can have gaps."""
        first_ids, gaps = self._gaps
        return ids - gaps[first_ids.searchsorted(ids, "right") - 1] if gaps[-1] else ids

    def place(self, row_id: int) -> str:
        """The file and the line of a row that has been read."""
        first = max(own for own in self._blocks_from if own <= row_id)
        return self._parser.place(self._blocks_from[first], self._rows_from[first], row_id - first)

    @cached_property
    def _gaps(self) -> tuple[Array, Array]:
        """Each batch's first id, and the unused ids before it."""
        first_ids = np.array(sorted(self._rows_from))
        rows = np.array([self._rows_from[first] for first in first_ids.tolist()])
        return first_ids, first_ids - (np.cumsum(rows) - rows)

    def _choose_types(self, each_share: EachShare, meter: Meter) -> None:
        advance = meter.counter(self.least_size)
        for found in each_share(lambda share: self._gather_evidence(share, advance)):
            for key, evidence in zip(self._keys, found, strict=True):
                key.evidence = key.evidence.joined(evidence)
        are_chosen = in_parallel(TextKey.choose, self._keys)
        if unsure := [number for number, is_chosen in enumerate(are_chosen) if not is_chosen]:
            self._choose_on_host(unsure, each_share, meter)
        self.keys = [KeyInfo(column=own.key.column, type=own.type) for own in self._keys]

    def _block_bytes(self, safe_bytes: int) -> int:
        group, wanted = self._job.group, self._job.spec.device_count or 1
        usual = (
            group.tuning.cpu_block_bytes if group.kind == "cpu" else group.tuning.gpu_block_bytes
        )
        if (count := min(wanted, len(group.devices))) > 1:
            usual = min(usual, self.least_size // (_BLOCKS_PER_DEVICE * count))
        if device_pool(group, len(group.devices), self._job.store.host) is None:
            return max(1, min(usual, safe_bytes))  # the host parses, so blocks compete with runs
        return max(1, min(usual, _USUAL_SPARSENESS * safe_bytes))

    def _lane_size(self, block: Block) -> int:
        """The cells of different columns are no larger than the records that they lie in."""
        cell_copies = max(
            (4 if "natural" in own.key.modifiers else 1 for own in self._keys), default=0
        )
        row_bytes = ID_BYTES + _OFFSET_BYTES + _KEY_BYTES * len(self._keys)
        return (1 + cell_copies) * block.size + block.most_rows * row_bytes

    def _names(self) -> Iterator[Names]:
        """The first block mostly has all that are wanted, so no other is begun before it ends."""

        def names(block: Block) -> Names | None:
            self._job.meter.report("read", 0)
            return self.dialect.names_in(excerpt_of(block, self.dialect))

        store = self._job.store
        for blocks in (self.blocks[:1], self.blocks[1:]):
            tasks = (Task(block.parsing_bytes, partial(names, block)) for block in blocks)
            found = within(store.host.for_tasks, tasks, store.host_threads)
            yield from (own for own in found if own is not None)

    def _examine(self, share: Share) -> Iterator[tuple[ParsedBlocks, list[Evidence]]]:
        """The batches have the records, the KeyLanes of each key, and then the surplus."""
        for blocks, parsed in self._parser.parse(share):
            lanes, found = list(parsed.lanes[:1]), []
            with share.device.working("parse"):
                for number, key in enumerate(self._keys):
                    cells = KeyLanes(*parsed.lanes[1 + 2 * number : 3 + 2 * number])
                    examined, evidence = key.examine(cells, parsed.rows, share.device)
                    lanes += examined
                    found.append(evidence)
            lanes += parsed.lanes[1 + 2 * len(self._keys) :] or [None]
            yield ParsedBlocks(blocks, Batch(parsed.rows, lanes)), found
            del parsed, lanes

    def _gather_evidence(
        self, share: Share, advance: Callable[[str, float], None]
    ) -> list[Evidence]:
        store, total = self._job.store, [Evidence()] * len(self._keys)
        cached: list[tuple[Sequence[Block], Stored]] | None = []
        for (blocks, batch), found in self._examine(share):
            if batch.rows:
                self._rows_from[blocks[0].first_id] = batch.rows
            total = [own.joined(more) for own, more in zip(total, found, strict=True)]
            for number, (key, own) in enumerate(zip(self._keys, found, strict=True)):
                key.inspect(key_lanes(batch, number), own, batch.rows, blocks[0].first_id, share)
            if cached is not None and (stored := store.cache(batch, share.device)):
                cached.append((blocks, stored))
            else:
                for _, stored in cached or ():
                    store.release(stored)
                cached = None
            del batch
            advance("parse", sum(block.size for block in blocks))
        if cached:
            self._cached[share.number] = cached
        return total

    def _examined(self, share: Share, *, keeps_cache: bool) -> Iterator[ParsedBlocks]:
        cached = self._cached.get(share.number, [])
        is_whole = bool(cached) and all(stored.pool for _, stored in cached)
        parsed = [ParsedBlocks(blocks, stored.batch) for blocks, stored in cached if is_whole]
        if not keeps_cache:
            for _, stored in cached:
                self._job.store.release(stored)
        while parsed:
            yield parsed.pop(0)
        if not is_whole:
            yield from (own for own, _ in self._examine(share))

    def _choose_on_host(self, unsure: Sequence[int], each_share: EachShare, meter: Meter) -> None:
        store, spec = self._job.store, self._job.spec

        def set_aside(share: Share) -> tuple[list[tuple[Sequence[Block], int]], list[list[Stored]]]:
            sizes, columns, device = [], [list[Batch[Buffer]]() for _ in unsure], share.device
            for blocks, batch in self._examined(share, keeps_cache=True):
                sizes.append((blocks, batch.rows))
                for column, number in zip(columns, unsure, strict=True):
                    column.append(Batch(batch.rows, key_lanes(batch, number)[:2]))
                meter.report("parse", 1)
            stored: list[list[Stored]] = []
            for column in columns:
                with device.working("parse"):
                    cells = device.rows.join(column)
                stored.append([])
                for chunk in in_chunks(cells, share):
                    with device.working(None):
                        # A copy, since a view would keep the share's whole column in memory.
                        on_host = chunk.moved(lambda own: list(map(device.to_host, own)))
                    stored[-1].append(store.keep(on_host, None))
            return sizes, stored

        shares = list(each_share(set_aside))
        sizes = [own for sizes, _ in shares for own in sizes]
        first_rows = list(accumulate((rows for _, rows in sizes), initial=0))

        def place(row: int) -> str:
            index = bisect_right(first_rows, row) - 1
            return self._parser.place(*sizes[index], row - first_rows[index])

        for index, number in enumerate(unsure):
            key, advice = self._keys[number], partial(spec.advice, self.dialect.keys, number)
            column = Column(key.key.column, place, advice, key.drops_ties)
            chunks = [chunk for _, columns in shares for chunk in columns[index]]
            with self._job.timeline.span("read"):
                cells = stored_cells(column, chunks, store)
                key.adopt(self.dialect.reading(cells, key.key))
            for chunk in chunks:
                store.release(chunk)
        store.start_new_file()
