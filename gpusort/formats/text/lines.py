"""Plain lines: each is a record, and its own column 0."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from gpusort.by import SortKey, TextType, find_columns
from gpusort.formats.text.dialect import Dialect, Parsed
from gpusort.formats.text.keys import Reading, wanted_type
from gpusort.formats.text.records import Frame, concatenated
from gpusort.formats.text.source import Text
from gpusort.keys import Array
from gpusort.keys.columns import stretches
from gpusort.keys.fields import Key, Strings
from gpusort.parallel import in_parallel, spans
from gpusort.spec import SortSpec


def line_bodies(text: Text, spec: SortSpec) -> list[int]:
    """Where each file's records begin."""
    skipped = (spec.skip_rows or 0) + bool(spec.header)
    return [text.after_lines(file, skipped) for file in text.files]


def line_type(key: SortKey, spec: SortSpec) -> TextType:
    return wanted_type(key) or ("date" if spec.date_format else "text")


class Lines(Dialect):
    def __init__(self, text: Text, spec: SortSpec) -> None:
        super().__init__(text, spec)
        self.bodies = line_bodies(text, spec)
        self.frame = Frame(text.top(self.bodies))

    def parse(self, text: Text, bodies: Sequence[int]) -> Parsed:
        found = in_parallel(lambda batch: _find_lines(text, batch), text.body_batches(bodies))
        starts, stops = (concatenated([pair[side] for pair in found]) for side in (0, 1))

        def chunk(span: slice) -> pa.Array:
            return stretches(text.data, starts[span], stops[span] - 1)

        return Parsed(text, starts, stops, lambda *_: in_parallel(chunk, spans(starts.size)))

    def sort_keys(self, names: Iterator[Sequence[str]]) -> list[SortKey]:
        return [
            key for _, key in find_columns(self.spec.by, ["0"], self.spec.descending, self.name)
        ]

    def key_type(self, key: SortKey) -> TextType:
        return line_type(key, self.spec)

    def key(self, parsed: Parsed, number: int, key: SortKey, reading: Reading | None) -> Key:
        if self.key_type(key) != "text" or key.collates:
            return super().key(parsed, number, key, reading)
        text, starts, stops, *_ = parsed
        return Key("0", "text", [Strings(text.data, starts, stops - starts - 1, key.descending)])


def _find_lines(text: Text, batch: slice) -> tuple[Array, Array]:
    stops = np.flatnonzero(text.data[batch] == text.newline) + (batch.start + 1)
    return np.append(batch.start, stops[:-1]), stops
