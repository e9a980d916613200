"""JSON Lines, and one JSON array, which is read as the lines that its elements would make."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from operator import methodcaller

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusort.by import SortKey, find_columns
from gpusort.errors import InputError
from gpusort.formats.text import json_scan
from gpusort.formats.text.cells import Cells
from gpusort.formats.text.dialect import Dialect, Parsed
from gpusort.formats.text.json_array import Elements, find_elements
from gpusort.formats.text.json_excerpts import ArrayCutter
from gpusort.formats.text.json_members import Members
from gpusort.formats.text.json_strings import unquoted
from gpusort.formats.text.keys import Reading, choose_reading, follows, wanted_type
from gpusort.formats.text.records import Frame, Records, concatenated
from gpusort.formats.text.source import File, Text
from gpusort.keys import Array
from gpusort.parallel import in_parallel
from gpusort.spec import SortSpec

_DECIMAL = r"^(-?\d+)\.(\d+)"
_TOKENS = {"string": '".*', "number": "[-0-9].*|NaN|Infinity", "boolean": "true|false"}


class _Json(Dialect):
    def sort_keys(self, names: Iterator[Sequence[str]]) -> list[SortKey]:
        known: dict[str, None] | None = None
        for own in names:
            known = (known or {}) | dict.fromkeys(own)
            if self.spec.by and all(key.column in known for key in self.spec.by):
                break  # no later name could suit a key better
        if known is None:
            return []
        found = find_columns(self.spec.by, list(known), self.spec.descending, self.name)
        return [key for _, key in found]

    def needs_whole_column(self, key: SortKey) -> bool:
        return True

    def reading(self, cells: Cells, key: SortKey) -> Reading:
        """JSON has types of its own: a string is text, unless the key or date_format says."""
        if (nested := cells.misfits(r"[^\[{].*")).rows:
            complaint = "begins a nested value, which has no order. Name flat keys in by."
            raise cells.fault(nested.first, complaint)
        spec, kind = self.spec, wanted_type(key)
        mark = (spec.decimal or ".") if kind == "number" else None
        values = cells.changed(_values, mark)
        if kind is None:
            misfits = {name: cells.misfits(pattern) for name, pattern in _TOKENS.items()}
            usual = min(misfits, key=lambda name: misfits[name].rows)
            if misfits[usual].rows:
                raise cells.fault(
                    misfits[usual].first,
                    f"is not a {usual}, as others are. Correct it, or read them all alike with "
                    f"by={key.column}:text or by={key.column}:number.",
                )
            kind = "number" if usual == "number" else "text"
            kind = "date" if follows(values, spec.date_format) else kind
            spec = spec.model_copy(update={"decimal": "."})
        name, fields = choose_reading(values, key, kind, spec, trusts_point=True)
        return Reading(name, lambda own: fields(own.changed(_values, mark)))


class JsonLines(_Json):
    def __init__(self, text: Text, spec: SortSpec) -> None:
        super().__init__(text, spec)
        self.bodies = [text.after_lines(file, spec.skip_rows or 0) for file in text.files]
        self.frame = Frame(text.top(self.bodies))

    def parse(self, text: Text, bodies: Sequence[int]) -> Parsed:
        batches = text.body_batches(bodies)
        read = in_parallel(lambda batch: _members(text, text.data[batch], batch.start), batches)
        return _parsed(text, read, [(own.line_starts, own.line_stops) for own in read])


class JsonArray(_Json):
    """Its frame is known only once it has been read, or cut into excerpts."""

    def __init__(self, text: Text, spec: SortSpec) -> None:
        super().__init__(text, spec)
        self.bodies = [file.start for file in text.files]
        self._mark = text.top(self.bodies)
        self.frame, self._has_elements = Frame(b""), False

    def parse(self, text: Text, bodies: Sequence[int]) -> Parsed:
        batches = [batch for file in text.files for batch in find_elements(text, file).batches()]
        read = in_parallel(lambda batch: _read_elements(text, batch), batches)
        return _parsed(text, read, [(own.starts, own.stops) for own in read])

    def read(self, text: Text) -> Records:
        records = super().read(text)
        starts, stops = records.starts, records.stops
        if not starts.size:
            return replace(records, frame=array_frame(text, text.files[0], []))
        lead = next(file for file in text.files if starts[0] < file.stop)
        count = int(starts.searchsorted(lead.stop))
        marks = [starts[0], stops[0], starts[min(1, count - 1)], stops[count - 1]]
        return replace(records, frame=array_frame(text, lead, marks))

    def excerpts(self, chunks: Iterable[bytes], most: int) -> Iterator[bytes]:
        cutter = ArrayCutter()
        yield from cutter.arrays(chunks, most)
        if not self._has_elements and (cutter.has_elements or not self.frame.between):
            self.frame = cutter.frame._replace(top=self._mark + cutter.frame.top)
            self._has_elements = cutter.has_elements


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


def _parsed(text: Text, read: Sequence[Members], ends: Sequence[tuple[Array, Array]]) -> Parsed:
    def chunks(_: int, key: SortKey) -> list[pa.Array]:
        return in_parallel(_with_nulls, in_parallel(methodcaller("column", key.column), read))

    starts, stops = (concatenated([pair[side] for pair in ends]) for side in (0, 1))
    names = list(dict.fromkeys(name for members in read for name in members.names))
    return Parsed(text, starts, stops, chunks, names)


def _with_nulls(tokens: pa.Array) -> pa.Array:
    return pc.if_else(pc.equal(tokens, pa.scalar(b"null", tokens.type)), None, tokens)


def _values(tokens: pa.Array, mark: str | None) -> pa.Array:
    if mark:
        # Strings may have a decimal comma. That must not make a thousand of JSON's own 1.500.
        tokens = pc.replace_substring_regex(tokens, _DECIMAL, rf"\1{mark}\20")
    return unquoted(tokens)
