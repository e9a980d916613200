"""JSON Lines, and one JSON array, which is read as the lines that its elements would make."""

from collections.abc import Sequence
from operator import methodcaller

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusort.by import SortKey, find_columns
from gpusort.errors import InputError
from gpusort.formats.text import json_scan
from gpusort.formats.text.cells import Cells
from gpusort.formats.text.json_array import Elements, find_elements
from gpusort.formats.text.json_members import Members
from gpusort.formats.text.json_strings import unquoted
from gpusort.formats.text.keys import follows, read_key, wanted_type
from gpusort.formats.text.records import Frame, Records, concatenated
from gpusort.formats.text.source import File, Text
from gpusort.keys import Array
from gpusort.keys.fields import Key
from gpusort.parallel import in_parallel
from gpusort.spec import SortSpec

_DECIMAL = r"^(-?\d+)\.(\d+)"
_TOKENS = {"string": '".*', "number": "[-0-9].*|NaN|Infinity", "boolean": "true|false"}


def read_json_lines(text: Text, spec: SortSpec) -> Records:
    bodies = [text.after_lines(file, spec.skip_rows or 0) for file in text.files]
    batches = text.body_batches(bodies)
    read = in_parallel(lambda batch: _members(text, text.data[batch], batch.start), batches)
    starts = concatenated([members.line_starts for members in read])
    stops = concatenated([members.line_stops for members in read])
    keys = _keys(text, read, starts, spec)
    return Records(text, starts, stops, keys, Frame(text.top(bodies)))


def read_json(text: Text, spec: SortSpec) -> Records:
    arrays = [find_elements(text, file) for file in text.files]
    batches = [batch for array in arrays for batch in array.batches()]
    read = in_parallel(lambda batch: _read_elements(text, batch), batches)
    starts = concatenated([members.starts for members in read])
    stops = concatenated([members.stops for members in read])
    keys = _keys(text, read, starts, spec)
    lead = next((i for i, array in enumerate(arrays) if array.ends.size), 0)
    count = arrays[lead].ends.size
    marks = [starts[0], stops[0], starts[min(1, count - 1)], stops[count - 1]] if count else []
    return Records(text, starts, stops, keys, array_frame(text, text.files[lead], marks))


def array_frame(text: Text, file: File, marks: Sequence[int]) -> Frame:
    """The result is laid out as the first array that has elements. The `marks` are where its first
    element starts and stops, where the second starts (or the first again) and the last stops."""
    end = file.stop - file.added
    first, gap, second, last = marks or [end] * 4
    top = text.data[: text.files[0].start].tobytes() + text.data[file.start : first].tobytes()
    return Frame(top, text.data[gap:second].tobytes() or b",", text.data[last:end].tobytes())


def _members(text: Text, data: Array, offset: int) -> Members:
    return Members(data, json_scan.tokenise(data, lambda at: text.place(offset + at)), offset)


def _read_elements(text: Text, batch: Elements) -> Members:
    members = _members(text, batch.as_lines(text), batch.opening + 1)
    if members.starts.size < batch.ends.size:
        position = np.setdiff1d(batch.ends, members.line_stops - 1)[0]
        raise InputError(f"{text.place(position)}: invalid JSON: a comma too many. Remove it.")
    return members


def _keys(text: Text, read: Sequence[Members], starts: Array, spec: SortSpec) -> list[Key]:
    if not starts.size:
        return []
    names = list(dict.fromkeys(name for members in read for name in members.names))
    keys = []
    for _, key in find_columns(spec.by, names, spec.descending, text.files[0].name):
        chunks = in_parallel(methodcaller("column", key.column), read)
        tokens = Cells(key.column, chunks, lambda row: text.place(starts[row]))
        keys.append(_key(tokens.changed(_with_nulls), key, spec))
    return keys


def _with_nulls(tokens: pa.Array) -> pa.Array:
    return pc.if_else(pc.equal(tokens, pa.scalar(b"null", tokens.type)), None, tokens)


def _key(tokens: Cells, key: SortKey, spec: SortSpec) -> Key:
    """JSON has types of its own: a string is text, unless the key or date_format says."""
    if (is_nested := tokens.misfits(r"[^\[{].*")).any():
        raise tokens.fault(
            int(is_nested.argmax()),
            "begins a nested value, which has no order. Name flat keys in by.",
        )
    kind = wanted_type(key)
    if kind == "number":
        # Strings may have a decimal comma. That must not make a thousand of JSON's own 1.500.
        spelling = rf"\1{spec.decimal or '.'}\20"
        tokens = tokens.changed(lambda own: pc.replace_substring_regex(own, _DECIMAL, spelling))
    values = tokens.changed(unquoted)
    if kind is None:
        misfits = {name: tokens.misfits(pattern) for name, pattern in _TOKENS.items()}
        usual = min(misfits, key=lambda name: np.count_nonzero(misfits[name]))
        if misfits[usual].any():
            raise tokens.fault(
                int(misfits[usual].argmax()),
                f"is not a {usual}, as others are. Correct it, or read them all alike with "
                f"by={key.column}:text or by={key.column}:number.",
            )
        kind = "number" if usual == "number" else "text"
        kind = "date" if follows(values, spec.date_format) else kind
        spec = spec.model_copy(update={"decimal": "."})
    return read_key(values, key, kind, spec, trusts_point=True)
