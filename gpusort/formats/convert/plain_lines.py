"""The quick way to a text's columns: a device reads the lines that follow a template."""

from collections.abc import Sequence
from itertools import pairwise

import pyarrow as pa

from gpusort.batches import Batch, Lane
from gpusort.batches.columns import as_arrays
from gpusort.devices import Buffer, Device
from gpusort.formats.base import Job
from gpusort.formats.text.blocks import Block
from gpusort.formats.text.reader import TextReader
from gpusort.text.templates import Template

_MISFITS_FORGIVEN = 32  # blocks, beyond as many as have fitted
_CELL_BYTES = 48  # on a device, at most, while it is read
_RECORD_COPIES = 3  # of the strings, there: as they are written, unescaped, and joined
_LARGEST_PIECE = 2**29  # a string's offsets have 31 bits


class PlainLines:
    """Each block of a survey tries the template that the blocks before it suggest. Any thread may
    call any method."""

    def __init__(self, reader: TextReader, job: Job) -> None:
        self._reader, self._device, self._portion = reader, job.group.devices[0], job.portion
        self._fitted: dict[Block, Template] = {}
        self._misfits: set[Block] = set()
        self.template: Template | None = None  # once it is settled, if it is worth trying
        self._all_fit = False

    def read_block(
        self, block: Block, template: Template | None, wanted: Sequence[int] = ()
    ) -> list[pa.Array] | None:
        """The cells of some columns of the kind TEXT. None unless the block fits."""
        is_hopeless = len(self._misfits) > len(self._fitted) + _MISFITS_FORGIVEN
        if template is None or block.needs_host or is_hopeless:
            return None
        lines = Lane(self._reader.text_on(self._device, block))
        found = self._device.text.read_lines(lines, template, wanted)
        if found is None:
            self._misfits.add(block)
            return None
        self._fitted[block] = template
        return downloaded(found, self._device, [pa.large_binary()] * len(wanted))

    def settle(self, template: Template | None) -> None:
        """After the survey, whose first block had no template to try."""
        if template is None or not (blocks := self._reader.blocks):
            return
        self.read_block(blocks[0], template)
        if 2 * len(self._fitted) > len(blocks):
            self.template = template
            fitting = (self._fitted.get(block) == template for block in blocks)
            self._all_fit = self._portion is None and all(fitting)

    def read(
        self, batch: Batch[Buffer], device: Device, wanted: Sequence[int]
    ) -> Batch[Buffer] | None:
        records = batch.lanes[0]
        assert records is not None
        assert self.template is not None
        return device.text.read_lines(records, self.template, wanted, have_fitted=self._all_fit)


def downloaded(
    columns: Batch[Buffer], device: Device, kinds: Sequence[pa.DataType]
) -> list[pa.Array]:
    with device.working(None):
        on_host = device.rows.download(columns)
    return as_arrays(on_host, kinds)


def cut_for_device(
    batch: Batch[Buffer], device: Device, room: int, columns: int
) -> list[Batch[Buffer]]:
    """Pieces whose `columns` can be read in so much `room`."""
    size, extra = min(room // _RECORD_COPIES, _LARGEST_PIECE), _CELL_BYTES // _RECORD_COPIES
    with device.working("format"):
        records = Batch(batch.rows, batch.lanes[:1])
        borders = device.rows.cut(records, None, max(1, size), extra * columns)[0].tolist()
        if len(borders) > 2:
            del borders[-2]  # the last row needs no piece of its own
        return [device.rows.slice(batch, start, stop) for start, stop in pairwise(borders)]
