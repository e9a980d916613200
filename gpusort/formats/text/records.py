"""Records as stretches of a text, and the file that they make in another order."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusort.formats import dataset
from gpusort.formats.dataset import Order, Piece
from gpusort.formats.text.encoding import from_utf8
from gpusort.formats.text.source import Text
from gpusort.keys import Array
from gpusort.keys.columns import stretches, string_parts
from gpusort.keys.fields import Key
from gpusort.parallel import spans, streamed


def concatenated(arrays: Sequence[Array]) -> Array:
    return np.concatenate([np.zeros(0, np.int64), *arrays])


class Frame(NamedTuple):
    """What a file has besides its records."""

    top: bytes
    between: bytes = b""  # where records do not hold their own ends
    bottom: bytes = b""

    def joined(self, records: pa.Array, codec: str | None) -> Array | bytes:
        if self.between:
            marks = (pa.scalar(mark, records.type) for mark in (b"", self.between))
            records = pc.binary_join_element_wise(next(marks), records, next(marks))
        offsets, data = string_parts(records)
        return from_utf8(data[offsets[0] + len(self.between) : offsets[-1]], codec)

    def around(self, joined: Iterable[Piece], codec: str | None) -> Iterator[Piece]:
        yield from_utf8(self.top, codec), 0
        between: Array | bytes = b""
        for piece in joined:
            yield between, 0
            yield piece
            between = from_utf8(self.between, codec)
        yield from_utf8(self.bottom, codec), 0


@dataclass(frozen=True)
class Records:
    text: Text
    starts: Array
    stops: Array
    keys: Sequence[Key]
    frame: Frame

    @property
    def rows(self) -> int:
        return self.starts.size

    def pieces(self, order: Order) -> Iterator[Piece]:
        def gather(span: slice) -> Piece:
            rows = order[span]
            records = stretches(self.text.data, self.starts[rows], self.stops[rows])
            return self.frame.joined(records, self.text.codec), rows.size

        step = max(1, dataset.PIECE_BYTES * self.rows // max(1, self.text.data.size))
        return self.frame.around(streamed(gather, spans(order.size, step)), self.text.codec)
