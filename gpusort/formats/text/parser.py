"""Blocks of text as batches of records and cells. What a device hands back, the host parses."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np

from gpusort.batches import Batch
from gpusort.batches.lane import BYTE
from gpusort.devices import Buffer, Device
from gpusort.formats.base import Job, Share
from gpusort.formats.text.blocks import Block
from gpusort.formats.text.spans import Span, joined_parts
from gpusort.formats.text.uploads import Uploads
from gpusort.parallel import Task, within
from gpusort.text import source
from gpusort.text.dialect import Dialect
from gpusort.text.json import JsonArray, stray_comma
from gpusort.text.source import Excerpt

# One of a GPU's threads reads a whole record, at some tens of megabytes a second.
_LONGEST_WALK = 2**22


class ParsedBlocks(NamedTuple):
    blocks: Sequence[Block]
    batch: Batch[Buffer]  # as `Dialect.to_batch` makes it


class Parser:
    def __init__(self, dialect: Dialect, job: Job, uploads: Uploads, block_bytes: int) -> None:
        self._dialect, self._job, self._block_bytes = dialect, job, block_bytes
        self._uploads, self._is_array = uploads, isinstance(dialect, JsonArray)

    def parse(self, share: Share) -> Iterator[ParsedBlocks]:
        device, (host_bytes, threads, _) = share.device, share.allowance
        for blocks in self._together([own.source for own in share.ranges], device):
            if not self._is_for_host(blocks[0]) and (batch := self._on_device(blocks, device)):
                yield ParsedBlocks(blocks, batch)
                del batch
                continue
            parse = partial(self._on_host, device)
            tasks = (Task(block.parsing_bytes, partial(parse, block)) for block in blocks)
            yield from within(host_bytes, tasks, min(threads, len(blocks)))

    def text_on(self, device: Device, blocks: Sequence[Block]) -> Buffer:
        with self._job.timeline.span("read"), device.working(None):
            return self._uploads.joined(_parts_of(blocks, self._dialect), device)

    def place(self, blocks: Sequence[Block], rows: int, row: int) -> str:
        """The file and the line of one of the `rows` that these blocks were parsed into."""
        has_most_rows = rows == sum(block.most_rows for block in blocks)
        for block in blocks:
            if has_most_rows and row >= block.most_rows:
                row -= block.most_rows
                continue
            text = excerpt_of(block, self._dialect)
            if row < (starts := self._dialect.parse(text).starts).size:
                return text.place(starts[row])
            row -= starts.size
        return repr(blocks[0].file.source.name)

    def _together(self, blocks: Sequence[Block], device: Device) -> Iterator[list[Block]]:
        """Each JSON array stays apart, since its brackets are its own."""

        def kind(block: Block) -> object:
            if not device.text.joins_blocks:
                return block
            if self._is_for_host(block):
                return "host"  # whose threads then take one each
            return block.file if self._is_array else None

        return (list(group) for _, group in groupby(blocks, kind))

    def _is_for_host(self, block: Block) -> bool:
        longest = min(source.MAX_RECORD_BYTES, self._block_bytes + _LONGEST_WALK)
        return self._dialect.is_for_host or block.needs_host or block.size > longest

    def _on_device(self, blocks: Sequence[Block], device: Device) -> Batch[Buffer] | None:
        text = self.text_on(device, blocks)
        with device.working("parse"):
            batch = device.text.parse(text, self._dialect)
        return None if batch is None or self._lacks_an_element(blocks[0], batch.rows) else batch

    def _on_host(self, device: Device, block: Block) -> ParsedBlocks:
        with self._job.timeline.span("read"):
            text = excerpt_of(block, self._dialect)
            batch = self._dialect.to_batch(text)
            if self._lacks_an_element(block, batch.rows):
                raise stray_comma(text, text.data.size - text.files[0].added - 1)
            with device.working(None):
                return ParsedBlocks([block], device.rows.upload(batch))

    def _lacks_an_element(self, block: Block, rows: int) -> bool:
        """An array was cut only at commas, so each of its blocks has one."""
        is_whole = (block.start, block.stop) == (block.file.start, block.file.stop)
        return self._is_array and not rows and not is_whole


def excerpt_of(block: Block, dialect: Dialect) -> Excerpt:
    size, read = joined_parts(_parts_of([block], dialect))
    read(0, data := np.empty(size, BYTE))
    return Excerpt(data, block.file.source.name, block.file.line_end, block.first_line)


def _parts_of(blocks: Sequence[Block], dialect: Dialect) -> list[Span | bytes]:
    """Of a text of just these blocks. Every line has its end, and the commas at which an array was
    cut become brackets."""
    parts: list[Span | bytes] = []
    for block in blocks:
        file, start, stop = block.file, block.start, block.stop
        before = after = b""
        if isinstance(dialect, JsonArray):
            if block is blocks[0] and start > file.start:
                before = b"["
            if block is blocks[-1] and stop < file.stop:
                after, stop = b"]", stop - 1
        elif stop == file.stop and file.lacks_last_end:
            after = file.line_end
        parts += filter(None, (before, Span(file, start, stop), after))
    return parts
