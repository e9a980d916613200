"""JSON Lines, and one JSON array, which is read as the lines that its elements would make."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusort.batches import Lane
from gpusort.batches.lane import ragged_lane
from gpusort.by import SortKey, TextType
from gpusort.errors import InputError
from gpusort.keys import Array
from gpusort.keys.columns import from_parts, stretches, string_parts
from gpusort.spec import SortSpec
from gpusort.text import json_array, json_scan
from gpusort.text.cells import Cells, trimmed
from gpusort.text.dialect import Dialect, Frame, Names, Parsed, State, Step
from gpusort.text.json_members import Members
from gpusort.text.json_strings import unquoted
from gpusort.text.keys import Reading, choose_reading, follows, wanted_type
from gpusort.text.numbers import Numbers
from gpusort.text.source import Excerpt, Text

_DECIMAL = r"^(-?\d+)\.(\d+)"
_MAY_BE_DOTTED_NAME = r'\.(?:[^"\\]|\\.)*"\s*:|\\u002[eE]'
_TOKENS = {"string": '".*', "number": "[-0-9].*|NaN|Infinity", "boolean": "true|false"}


class Json(Dialect):
    """A cell is a value's first token, as it is written. For `length`, it is that number."""

    def __init__(self, text: Text, spec: SortSpec) -> None:
        super().__init__(text, spec)
        self._paths: set[str] = set()  # the keys that are no columns
        self._seeks_only_dotted_names = False

    @property
    def marks(self) -> bytes:
        return b',:"[]{}\\'

    @property
    def form(self) -> list[object]:
        return [*super().form, sorted(self._paths)]

    @property
    def is_for_host(self) -> bool:
        return bool(self._paths) or any(key.by_length for key in self.keys)

    def find_keys(self, names: Iterator[Names]) -> None:
        columns: dict[str, None] = {}
        paths: dict[str, None] = {}
        has_records = False
        for own in names:
            columns |= dict.fromkeys(own.columns)
            paths |= dict.fromkeys(own.paths)
            has_records = True
            if not self.spec.sorts_by_every_column:
                missing = {key.column for key in self.spec.named_keys if key.column not in columns}
                if not missing:
                    break  # no later name could suit a key better
                # A later record may still have a column that is called like one of the paths.
                self._seeks_only_dotted_names = missing <= paths.keys()
        found = self.spec.find_keys(list(columns), self.name, list(paths)) if has_records else []
        self.keys = [key for _, key in found]
        self._paths = {key.column for index, key in found if index >= len(columns)}

    def names_in(self, text: Excerpt) -> Names | None:
        if self._seeks_only_dotted_names:
            whole = from_parts(np.array([0, text.data.size]), text.data)
            if not pc.match_substring_regex(whole, _MAY_BE_DOTTED_NAME).true_count:
                return None
        members, starts, _ = self._find_members(text)
        if not starts.size:
            return None
        return Names(
            members.names, members.paths_near([key.column for key in self.spec.named_keys])
        )

    def parse(self, text: Excerpt) -> Parsed:
        members, starts, stops = self._find_members(text)

        def cells(number: int) -> pa.Array:
            key = self.keys[number]
            values = members.find(key.column, is_path=key.column in self._paths)
            tokens = members.tokens(values)
            tokens = pc.if_else(pc.equal(tokens, pa.scalar(b"null", tokens.type)), None, tokens)
            return _lengths(tokens, members.array_lengths(values)) if key.by_length else tokens

        return Parsed(starts, stops, cells, members.names)

    @abstractmethod
    def _find_members(self, text: Excerpt) -> tuple[Members, Array, Array]:
        """And where the records start and stop."""

    def key_type(self, key: SortKey) -> TextType | None:
        return "number" if key.by_length else wanted_type(key)

    def needs_whole_column(self, key: SortKey) -> bool:
        return True

    def reading(self, cells: Cells, key: SortKey) -> Reading:
        """JSON has types of its own: a string is text, unless the key or date_format says."""
        if (nested := cells.misfits(r"[^\[{].*")).rows:
            complaint = (
                "begins a nested value, which has no order. Name flat keys in by, such as "
                "user.town for an object's member, or tags:length for an array's length."
            )
            raise cells.fault(nested.first, complaint)
        spec, kind = self.spec, self.key_type(key)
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


class JsonLines(Json):
    def __init__(self, text: Text, spec: SortSpec) -> None:
        super().__init__(text, spec)
        self.bodies = [text.after_lines(file, spec.skip_rows or 0) for file in text.files]
        self.frame = Frame(text.top(self.bodies))

    def _find_members(self, text: Excerpt) -> tuple[Members, Array, Array]:
        members = _members(text, text.data, 0)
        return members, members.line_starts, members.line_stops


class JsonArray(Json):
    """An excerpt is an array of its own. Whoever cuts the file into them completes the frame."""

    def __init__(self, text: Text, spec: SortSpec) -> None:
        super().__init__(text, spec)
        self.bodies = [file.start for file in text.files]
        self.frame = Frame(text.top(self.bodies), b",")

    def _find_members(self, text: Excerpt) -> tuple[Members, Array, Array]:
        elements = json_array.find_elements(text)
        members = _members(text, elements.as_lines(text), elements.opening + 1)
        if members.starts.size < elements.ends.size:
            raise stray_comma(text, np.setdiff1d(elements.ends, members.line_stops - 1)[0])
        return members, members.starts, members.stops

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


def _lengths(tokens: pa.Array, of_arrays: pa.Array) -> pa.Array:
    """As tokens. An object has none, and stays as it is, to be refused with its place."""
    lengths = pc.coalesce(of_arrays, pc.binary_length(unquoted(tokens)))
    digits = lengths.cast(pa.large_string()).view(tokens.type)
    return pc.if_else(pc.starts_with(tokens, "{"), tokens, digits)


def _values(tokens: pa.Array, mark: str | None) -> pa.Array:
    if mark:
        # Strings may have a decimal comma. That must not make a thousand of JSON's own 1.500.
        tokens = pc.replace_substring_regex(tokens, _DECIMAL, rf"\1{mark}\20")
    return unquoted(tokens)
