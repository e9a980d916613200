"""Text results that are not the input's own records."""

from collections.abc import Callable
from math import ceil
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusort.batches import Batch
from gpusort.batches.lane import offsets_from_zero
from gpusort.devices import Buffer, Device
from gpusort.formats.base import Job
from gpusort.formats.convert.as_text import bytes_of, joined
from gpusort.formats.convert.json_shapes import on_one_line
from gpusort.formats.convert.records import JSON_ENDS, JSON_FRAMES
from gpusort.formats.convert.source import Source
from gpusort.formats.text.writer import TextWriter
from gpusort.keys import Array
from gpusort.keys.columns import from_parts
from gpusort.text.cells import as_text
from gpusort.text.dialect import Frame


class RecordWriter(TextWriter):
    """`records` makes those of a piece of the source, each followed by `frame.between`."""

    def __init__(
        self,
        source: Source[Any],
        records: Callable[[Any], pa.Array],
        frame: Frame,
        *,
        codec: str | None = None,
        row_extra: int = 0,
    ) -> None:
        super().__init__(frame, codec, source.job.group)
        self._source, self._records, self._row_extra = source, records, row_extra

    @property
    def host_copies(self) -> int:
        """The rows; their text, in pieces and joined; and that in the encoding."""
        growth = self._source.growth(as_text=True, row_extra=self._row_extra)
        return ceil(1 + growth * (2 + super().host_copies))

    def encode(self, batch: Batch[Buffer], device: Device, threads: int) -> Array | bytes:
        pieces = self._source.convert(
            batch, device, threads, lambda piece: bytes_of(self._records(piece))
        )
        return self._in_encoding(np.concatenate(pieces))


class ReframingWriter(TextWriter):
    """JSON Lines as one array, or the reverse. The records need no parsing."""

    host_copies = 5

    def __init__(self, own: Frame, result_format: str, job: Job) -> None:
        super().__init__(JSON_FRAMES[result_format], None, job.group)
        self._between, self._result_format = own.between, result_format

    def encode(self, batch: Batch[Buffer], device: Device, threads: int) -> Array | bytes:
        with device.working("format"):
            (lane,) = device.rows.download(Batch(batch.rows, batch.lanes[:1])).lanes
        assert lane is not None
        records = from_parts(offsets_from_zero(lane), lane.data)
        if self._between:
            records = pc.binary_slice(records, 0, -len(self._between))
        bare = pc.ascii_trim_whitespace(as_text(records)).view(records.type)
        return self._in_encoding(bytes_of(ended(bare, self._result_format)))


def ended(records: pa.Array, result_format: str) -> pa.Array:
    """Bare JSON records, as a result of this format has them."""
    return joined(on_one_line(records), JSON_ENDS[result_format])
