"""Plain lines: each is a record, and its own column 0."""

import numpy as np

from gpusort.by import SortKey, TextType, find_columns
from gpusort.formats.text.cells import Cells
from gpusort.formats.text.keys import read_key, wanted_type
from gpusort.formats.text.records import Frame, Records, concatenated, stretches
from gpusort.formats.text.source import Text
from gpusort.keys import Array
from gpusort.keys.fields import Key, Strings
from gpusort.parallel import in_parallel, spans
from gpusort.spec import SortSpec


def line_bodies(text: Text, spec: SortSpec) -> list[int]:
    """Where each file's records begin."""
    skipped = (spec.skip_rows or 0) + bool(spec.header)
    return [text.after_lines(file, skipped) for file in text.files]


def line_type(key: SortKey, spec: SortSpec) -> TextType:
    return wanted_type(key) or ("date" if spec.date_format else "text")


def read_lines(text: Text, spec: SortSpec) -> Records:
    bodies = line_bodies(text, spec)
    batches = text.body_batches(bodies)
    found = in_parallel(lambda batch: _find_lines(text, batch), batches)
    starts, stops = (concatenated([pair[side] for pair in found]) for side in (0, 1))

    def line_key(key: SortKey) -> Key:
        kind = line_type(key, spec)
        if kind == "text" and not key.collates:
            return Key(
                "0", "text", [Strings(text.data, starts, stops - starts - 1, key.descending)]
            )
        chunks = in_parallel(
            lambda span: stretches(text.data, starts[span], stops[span] - 1),
            spans(starts.size) or [slice(0)],
        )
        cells = Cells("0", chunks, lambda row: text.place(starts[row]))
        return read_key(cells, key, kind, spec, trusts_point=True)

    columns = find_columns(spec.by, ["0"], spec.descending, text.files[0].name)
    keys = [line_key(key) for _, key in columns]
    return Records(text, starts, stops, keys, Frame(text.top(bodies)))


def _find_lines(text: Text, batch: slice) -> tuple[Array, Array]:
    stops = np.flatnonzero(text.data[batch] == text.newline) + (batch.start + 1)
    return np.append(batch.start, stops[:-1]), stops
