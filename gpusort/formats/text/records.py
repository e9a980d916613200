"""Records as stretches of a text, and the file that they make in another order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusort.formats import dataset
from gpusort.formats.dataset import Order, Piece
from gpusort.formats.text import source
from gpusort.formats.text.source import Text
from gpusort.keys import Array
from gpusort.keys.columns import from_parts, string_parts
from gpusort.keys.fields import Key
from gpusort.parallel import spans, streamed


def stretches(data: Array, starts: Array, stops: Array) -> pa.Array:
    """A copy of data[start:stop] for each pair, as a large_binary array."""
    # Arrow sees each stretch, and what lies between it and the next, as a string; it reads only
    # the offsets of those that it takes.
    offsets = np.zeros(2 * starts.size + 1, np.int64)
    offsets[0:-1:2], offsets[1::2], offsets[-1] = starts, stops, data.size
    return pc.take(from_parts(offsets, data), np.arange(0, 2 * starts.size, 2), boundscheck=False)


def concatenated(arrays: Sequence[Array]) -> Array:
    return np.concatenate([np.zeros(0, np.int64), *arrays])


class Frame(NamedTuple):
    """What a file has besides its records."""

    top: bytes
    between: bytes = b""  # where records do not hold their own ends
    bottom: bytes = b""


@dataclass(frozen=True)
class Records:
    text: Text
    starts: Array
    stops: Array
    keys: Sequence[Key]
    frame: Frame

    def __post_init__(self) -> None:
        # The readers give up early only on a record that outgrows its batch by the limit.
        if (is_too_long := self.stops - self.starts > source.MAX_RECORD_BYTES).any():
            raise self.text.too_long(self.starts[is_too_long.argmax()])

    @property
    def rows(self) -> int:
        return self.starts.size

    def pieces(self, order: Order) -> Iterator[Piece]:
        top, between, bottom = self.frame

        def gather(span: slice) -> Piece:
            rows = order[span]
            records = stretches(self.text.data, self.starts[rows], self.stops[rows])
            if between:
                marks = (pa.scalar(mark, records.type) for mark in (b"", between))
                records = pc.binary_join_element_wise(next(marks), records, next(marks))
            offsets, data = string_parts(records)
            skipped = 0 if span.start else len(between)
            return self.text.encoded(data[skipped : offsets[-1]]), rows.size

        step = max(1, dataset.PIECE_BYTES * self.rows // max(1, self.text.data.size))
        yield self.text.encoded(top), 0
        yield from streamed(gather, spans(order.size, step))
        yield self.text.encoded(bottom), 0
