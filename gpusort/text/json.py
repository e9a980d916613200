"""JSON Lines, and one JSON array, which is read as the lines that its elements would make."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusort.batches import Lane
from gpusort.batches.lane import ragged_lane
from gpusort.by import SortKey
from gpusort.errors import InputError
from gpusort.keys import Array
from gpusort.keys.columns import stretches, string_parts
from gpusort.spec import SortSpec
from gpusort.text import json_array, json_scan
from gpusort.text.cells import Cells, trimmed
from gpusort.text.dialect import Dialect, Frame, Parsed, State, Step
from gpusort.text.json_members import Members
from gpusort.text.json_strings import unquoted
from gpusort.text.keys import Reading, choose_reading, follows, wanted_type
from gpusort.text.numbers import Numbers
from gpusort.text.source import Excerpt, Text

_DECIMAL = r"^(-?\d+)\.(\d+)"
_TOKENS = {"string": '".*', "number": "[-0-9].*|NaN|Infinity", "boolean": "true|false"}


class Json(Dialect):
    """A cell is a value's first token, as it is written."""

    @property
    def marks(self) -> bytes:
        return b',:"[]{}\\'

    def find_keys(self, names: Iterator[Sequence[str]]) -> None:
        known: dict[str, None] | None = None
        for own in names:
            known = (known or {}) | dict.fromkeys(own)
            are_found = all(key.column in known for key in self.spec.named_keys)
            if are_found and not self.spec.sorts_by_every_column:
                break  # no later name could suit a key better
        self.keys = []
        if known is not None:
            found = self.spec.find_keys(list(known), self.name)
            self.keys = [key for _, key in found]

    def needs_whole_column(self, key: SortKey) -> bool:
        return True

    def reading(self, cells: Cells, key: SortKey) -> Reading:
        """JSON has types of its own: a string is text, unless the key or date_format says."""
        if (nested := cells.misfits(r"[^\[{].*")).rows:
            complaint = "begins a nested value, which has no order. Name flat keys in by."
            raise cells.fault(nested.first, complaint)
        spec, kind = self.spec, wanted_type(key)
        mark = (spec.decimal or ".") if kind in ("number", "size") else None
        values = cells.changed(_values, mark)
        if kind is None:
            misfits = {name: cells.misfits(pattern) for name, pattern in _TOKENS.items()}
            usual = min(misfits, key=lambda name: misfits[name].rows)
            if misfits[usual].rows:
                raise cells.fault(
                    misfits[usual].first,
                    f"is not a {usual}, as others are. Correct it, or read them all alike with "
                    f"{self._ways_to_read_alike(cells)}.",
                )
            kind = "number" if usual == "number" else "text"
            kind = "date" if follows(values, spec.date_format) else kind
            spec = spec.model_copy(update={"decimal": "."})
        reading = choose_reading(values, key, kind, spec, trusts_point=True)
        return reading._replace(read=lambda tokens: reading.read(_values(tokens, mark)))

    def _ways_to_read_alike(self, cells: Cells) -> str:
        advised_by, decimal = cells.column.advised_by, self.spec.decimal
        values = cells.changed(_values, decimal or ".").changed(trimmed)
        if Numbers(values, "number", decimal, trusts_point=True).misfits.rows:
            return advised_by("text")
        return f"{advised_by('text')} or {advised_by('number')}"

    def _parsed(self, members: Members, starts: Array, stops: Array) -> Parsed:
        def cells(number: int) -> pa.Array:
            tokens = members.column(self.keys[number].column)
            return pc.if_else(pc.equal(tokens, pa.scalar(b"null", tokens.type)), None, tokens)

        return Parsed(starts, stops, cells, members.names)


class JsonLines(Json):
    def __init__(self, text: Text, spec: SortSpec) -> None:
        super().__init__(text, spec)
        self.bodies = [text.after_lines(file, spec.skip_rows or 0) for file in text.files]
        self.frame = Frame(text.top(self.bodies))

    def parse(self, text: Excerpt) -> Parsed:
        members = _members(text, text.data, 0)
        return self._parsed(members, members.line_starts, members.line_stops)


class JsonArray(Json):
    """An excerpt is an array of its own. Whoever cuts the file into them completes the frame."""

    def __init__(self, text: Text, spec: SortSpec) -> None:
        super().__init__(text, spec)
        self.bodies = [file.start for file in text.files]
        self.frame = Frame(text.top(self.bodies), b",")

    def parse(self, text: Excerpt) -> Parsed:
        elements = json_array.find_elements(text)
        members = _members(text, elements.as_lines(text), elements.opening + 1)
        if members.starts.size < elements.ends.size:
            raise stray_comma(text, np.setdiff1d(elements.ends, members.line_stops - 1)[0])
        return self._parsed(members, members.starts, members.stops)

    def _records(self, data: Array, starts: Array, stops: Array) -> Lane[Array]:
        nothing, between = (pa.scalar(own, pa.large_binary()) for own in (b"", self.frame.between))
        records = pc.binary_join_element_wise(stretches(data, starts, stops), nothing, between)
        return ragged_lane(*string_parts(records))

    def next_break(self, window: bytes) -> int:
        """Anywhere but within an escape."""
        rest = window.lstrip(b"\\")
        return len(window) - len(rest) + 1 if rest else 0

    def scan_tail(self, tail: Array, counts: Mapping[int, int]) -> None:
        """The depth depends on every bracket."""

    def scan(self, data: Array) -> Step:
        flips, depth_changes = json_array.depth_changes(data)
        return lambda state: State(
            state.is_quoted != flips, state.depth + depth_changes[state.is_quoted]
        )

    def is_between_records(self, state: State) -> bool:
        return False

    def record_ends(self, data: Array, state: State) -> Array:
        places, steps = json_array.find_marks(data, state.is_quoted)
        commas: Array = places[(steps == 0) & (np.cumsum(steps) + state.depth == 1)]
        return commas + 1


def stray_comma(text: Text, position: int) -> InputError:
    return InputError(f"{text.place(position)}: invalid JSON: a comma too many. Remove it.")


def _members(text: Text, data: Array, offset: int) -> Members:
    return Members(data, json_scan.tokenise(data, lambda at: text.place(offset + at)), offset)


def _values(tokens: pa.Array, mark: str | None) -> pa.Array:
    if mark:
        # Strings may have a decimal comma. That must not make a thousand of JSON's own 1.500.
        tokens = pc.replace_substring_regex(tokens, _DECIMAL, rf"\1{mark}\20")
    return unquoted(tokens)
