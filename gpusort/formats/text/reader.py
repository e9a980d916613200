"""Text as batches. A key's type comes from its whole column, which can take a pass of its own.

That pass costs little if its batches can stay on the devices. A larger text would be read again, so
its types are guessed from its top, and the pass that sorts it also confirms them.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial

import numpy as np
import pyarrow as pa

from gpusort.batches import Batch
from gpusort.devices import Buffer, Device
from gpusort.figures.progress import Meter
from gpusort.formats.base import ID_BYTES, Allowance, EachShare, Job, Range, Share
from gpusort.formats.guessing import GuessingReader
from gpusort.formats.input import Input
from gpusort.formats.text.blocks import Block
from gpusort.formats.text.cutting import cut_texts
from gpusort.formats.text.examiner import Examiner
from gpusort.formats.text.files import TextFile, end_to_end
from gpusort.formats.text.host_choice import choose_on_host
from gpusort.formats.text.json_frame import array_frame, without_outer_spaces
from gpusort.formats.text.key_options import check_key_options
from gpusort.formats.text.keys import TextKey, key_lanes
from gpusort.formats.text.parser import ParsedBlocks, Parser, excerpt_of
from gpusort.formats.text.spellings import with_spellings
from gpusort.formats.text.stray_quotes import check_no_rows_fused
from gpusort.formats.text.stretches import Scanner
from gpusort.formats.text.tops import open_texts
from gpusort.formats.text.uploads import Uploads
from gpusort.formats.text.writer import TextWriter
from gpusort.keys import Array
from gpusort.keys.fields import BytesField
from gpusort.memory.pools import device_pool
from gpusort.parallel import Task, in_parallel, within
from gpusort.report import KeyInfo
from gpusort.spec import FormatName
from gpusort.text.csv import Csv
from gpusort.text.dialect import Dialect, Names
from gpusort.text.json import JsonArray

_OFFSET_BYTES, _KEY_BYTES = 8, 26  # for each row, and for each of its keys
_DENSEST = 256  # bytes of memory that a byte of text can take, if it is a whole row
_USUAL_SPARSENESS = 4  # ordinary text takes so many times less
_BLOCKS_PER_DEVICE = 4
_GUESSED_BLOCKS = 2  # since the first is small


class TextReader(GuessingReader):
    def __init__(self, format_name: FormatName, inputs: Sequence[Input], job: Job) -> None:
        self._job = job
        dialect, whole_files, files = self._open(format_name, inputs)
        is_array = isinstance(dialect, JsonArray)
        files = end_to_end(map(without_outer_spaces, files) if is_array else files)
        self.least_size = sum(file.size for file in files)
        safe_bytes = max(1, job.store.least_capacity // _DENSEST)
        block_bytes, uploads = self._block_bytes(safe_bytes), Uploads(job, self.least_size)
        dialect, self.blocks = cut_texts(
            dialect, files, job, lambda own: Scanner(own, job, uploads, block_bytes, safe_bytes)
        )
        self.dialect = dialect
        if is_array:
            dialect.frame = array_frame(dialect, whole_files, job.portion)
        self._parser = Parser(dialect, job, uploads, block_bytes)
        dialect.find_keys(self._names())
        self.rows = sum(block.most_rows for block in self.blocks)
        self._keys = self._new_keys(self.rows)
        self._examiner = Examiner(self._parser, self._keys, job.store)
        self._guesses: list[TextKey] | None = None  # in place of the keys, until they are chosen
        self._rows_from: dict[int, int] = {}  # the rows of each batch, by its first id
        self._blocks_from: dict[int, Sequence[Block]] = {}  # likewise
        self._sizes_read: list[int] = []
        self.options_in_use: set[str] = set()  # by the result's other columns, if not by a key
        self.writer = TextWriter(dialect.frame, self.codec, job.group)
        self.keys = [KeyInfo(column=key.column, type="text") for key in dialect.keys]
        self.size = sum(map(self._lane_size, self.blocks))
        uploads.make_way_for(self.weight(self.rows, self.size))

    def ranges(self, allowance: Allowance, most_weight: int) -> Iterator[Range]:
        for block in self.blocks:
            size = self._lane_size(block)
            yield Range(block.most_rows, size, block.parsing_bytes, block, what=block.what)

    def prepare(self, each_share: EachShare, meter: Meter) -> bool:
        takes_a_pass = self._needs_types or self._job.spec.has_derived_key
        if takes_a_pass:
            advance = meter.counter(self.least_size)
            list(each_share(partial(self._gather_evidence, advance)))
            self._choose_types(each_share, meter)
        self._check_options()
        if self._job.spec.has_derived_key:
            self.rows = sum(self._rows_from.values())
        return takes_a_pass

    def guess_keys(self, each_share: EachShare) -> bool:
        room = sum(pool.room_to_wait for pool in set(self._job.store.pools.values()))
        if not self._needs_types or self._job.spec.has_derived_key or self.size <= room:
            return False
        guesses = self._new_keys(sum(block.most_rows for block in self.blocks[:_GUESSED_BLOCKS]))
        examiner = Examiner(self._parser, guesses, self._job.store)

        def examine_top(share: Share) -> None:
            if share.number == 0:
                top = share._replace(ranges=share.ranges[:_GUESSED_BLOCKS])
                deque(examiner.first_pass(top), maxlen=0)

        list(each_share(examine_top))
        if all(guess.choose() and not guess.is_empty for guess in guesses):
            self._guesses = guesses
        return self._guesses is not None

    def confirm_keys(self, each_share: EachShare, meter: Meter) -> bool:
        guesses, self._guesses = self._guesses or [], None
        self._choose_types(each_share, meter)
        self._check_options()
        are_right = [own.form for own in guesses] == [own.form for own in self._keys]
        if are_right and sum(self._sizes_read) == self.least_size:
            return True
        self._sizes_read.clear()
        return False

    def batches(self, share: Share) -> Iterator[Batch[Buffer]]:
        if self._guesses is not None:
            examined = self._while_guesses_hold(self._guesses, share)
            return self._keyed(examined, self._guesses, share, is_last_pass=True)
        examined = self._examiner.later_pass(share, is_last=True)
        return self._keyed(examined, self._keys, share, is_last_pass=True)

    def key_batches(self, share: Share) -> Iterator[Batch[Buffer]]:
        examined = self._examiner.later_pass(share, is_last=False)
        return self._keyed(examined, self._keys, share, is_last_pass=False)

    def key_type(self, number: int) -> pa.DataType:
        return pa.large_binary()

    def _while_guesses_hold(self, guesses: list[TextKey], share: Share) -> Iterator[ParsedBlocks]:
        """From the first batch that belies one, the pass only gathers evidence."""
        for examined in self._examiner.first_pass(share):
            pairs = zip(guesses, self._keys, strict=True)
            if all(guess.suits(key.evidence) for guess, key in pairs):
                yield examined
            else:
                self._job.meter.report("parse", 1)  # which is also how a job is stopped
            del examined

    def _keyed(
        self,
        examined: Iterator[ParsedBlocks],
        keys: Sequence[TextKey],
        share: Share,
        *,
        is_last_pass: bool,
    ) -> Iterator[Batch[Buffer]]:
        for blocks, parsed in examined:
            if is_last_pass:
                self._sizes_read += [block.size for block in blocks]
            if not parsed.rows:
                continue
            batch = Batch(parsed.rows, parsed.lanes[:1])
            if not self.dialect.has_cells:
                for own in self.dialect.keys:
                    batch = batch.with_fields([BytesField(0, own.descending, trim=1)])
            for number, key in enumerate(keys):
                batch = batch.with_key(key.to_key(key_lanes(parsed, number), parsed.rows, share))
            if self.dialect.compares_spellings:
                batch = with_spellings(batch, keys, parsed)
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

    def text_on(self, device: Device, block: Block) -> Buffer:
        return self._parser.text_on(device, [block])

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

    def _open(
        self, format_name: FormatName, inputs: Sequence[Input]
    ) -> tuple[Dialect, list[TextFile], list[TextFile]]:
        """The files in which its text lies, and that text. It sets the `codec`."""
        dialect, files = open_texts(format_name, inputs, self._job)
        self.codec = files[0].codec
        return dialect, files, files

    def _new_keys(self, most_rows: int) -> list[TextKey]:
        dialect, job = self.dialect, self._job
        return [
            TextKey(key, dialect, job, most_rows, drops_ties=job.spec.drops_ties_in(number))
            for number, key in enumerate(dialect.keys)
            if dialect.has_cells
        ]

    @property
    def _needs_types(self) -> bool:
        return any(key.needs_whole_column for key in self._keys)

    def _gather_evidence(self, advance: Callable[[str, float], None], share: Share) -> None:
        for blocks, batch in self._examiner.cached_first_pass(share):
            if batch.rows:
                self._rows_from[blocks[0].first_id] = batch.rows
            del batch
            advance("parse", sum(block.size for block in blocks))

    def _choose_types(self, each_share: EachShare, meter: Meter) -> None:
        are_chosen = in_parallel(TextKey.choose, self._keys)
        if unsure := [number for number, is_chosen in enumerate(are_chosen) if not is_chosen]:
            choose_on_host(unsure, self._examiner, self.dialect, self._job, each_share, meter)
        self.keys = [KeyInfo(column=own.key.column, type=own.type) for own in self._keys]

    def _check_options(self) -> None:
        if self.rows:
            check_key_options(self._job.spec, self.dialect, self._keys, self.options_in_use)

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
