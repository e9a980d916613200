"""The columns of JSON records: an object's members, an array's elements, or a lone value."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gpusort.by import loosely
from gpusort.keys import Array
from gpusort.keys.columns import stretches, to_numpy
from gpusort.text.json_scan import ARRAY, ARRAY_END, COLON, COMMA, LINE_END, OBJECT, STRING, Tokens
from gpusort.text.json_strings import unquoted


class _Named(NamedTuple):
    """Some values, each as the number of its first token."""

    values: Array
    codes: Array  # of each one's name
    names: list[str]

    @classmethod
    def of(cls, values: Array, names: pa.Array, prefix: str = "") -> "_Named":
        coded = names.dictionary_encode()
        known = [prefix + name.decode(errors="replace") for name in coded.dictionary.to_pylist()]
        return cls(values, to_numpy(coded.indices), known)

    def called(self, name: str) -> Array:
        chosen: Array = self.values[
            self.codes == (self.names.index(name) if name in self.names else -1)
        ]
        return chosen


class Members:
    """The values within some records, by their column's name or by a path such as user.town."""

    def __init__(self, data: Array, tokens: Tokens, offset: int) -> None:
        kinds, starts, stops, depths = self._tokens = tokens
        previous, outer_depths = np.append(LINE_END, kinds[:-1]), np.append(0, depths[:-1])
        firsts = np.flatnonzero((previous == LINE_END) & (kinds != LINE_END))
        ends = np.flatnonzero((previous != LINE_END) & (kinds == LINE_END))
        # Without the spaces round them, and then where their lines end.
        self.starts, self.stops = starts[firsts] + offset, stops[ends - 1] + offset
        self.line_starts = np.append(0, stops)[firsts] + offset
        self.line_stops = stops[ends] + offset

        rows = np.maximum(0, firsts.searchsorted(np.arange(kinds.size), "right") - 1)
        container = kinds[firsts][rows] if firsts.size else kinds
        is_member = (outer_depths == 1) & (previous == COLON)
        is_element = (container == ARRAY) & (depths > 0) & np.isin(previous, (ARRAY, COMMA))
        is_lone = (previous == LINE_END) & (kinds >= STRING)
        members = np.flatnonzero(is_member)
        others = np.flatnonzero((is_element & (outer_depths == 1)) | is_lone)
        self._data, self._firsts = data, firsts
        names = self._names_of(members)
        positions = np.arange(others.size) - rows[others].searchsorted(rows[others])
        numbered = pa.array(positions).cast(pa.large_string()).view(names.type)
        self._columns = _Named.of(np.append(members, others), pa.concat_arrays([names, numbered]))
        self.names = self._columns.names

    def paths_near(self, wanted: Collection[str]) -> list[str]:
        """Those of the members of every object that lies on the way to one of these."""
        return [path for named in self._below(self._columns, wanted) for path in named.names]

    def find(self, name: str, *, is_path: bool = False) -> Array:
        """Each record's value. It is -1 where the record has none, and the last of several."""
        groups = self._below(self._columns, [name]) if is_path else [self._columns]
        return self._last_in_each_record(*(named.called(name) for named in groups))

    def tokens(self, values: Array) -> pa.Array:
        """The first token of each value that was found, as it is written."""
        is_found, (_, starts, stops, _) = values >= 0, self._tokens
        tokens = stretches(self._data, starts[values[is_found]], stops[values[is_found]])
        return tokens.take(pa.array(np.cumsum(is_found) - 1, mask=~is_found))

    def array_lengths(self, values: Array) -> pa.Array:
        """Null for each value that is no array."""
        kinds, _, _, depths = self._tokens
        is_array = (values >= 0) & (kinds[values] == ARRAY)
        lengths = np.zeros(values.size, np.int64)
        for depth in np.unique(depths[values[is_array]]):
            is_at_depth = is_array & (depths[values] == depth)
            arrays, (_, owners) = values[is_at_depth], self._marks(COMMA, depth)
            commas = owners.searchsorted(arrays, "right") - owners.searchsorted(arrays)
            lengths[is_at_depth] = commas + (kinds[arrays + 1] != ARRAY_END)
        return pa.array(lengths, mask=~is_array)

    def _below(self, parents: _Named, wanted: Collection[str]) -> Iterator[_Named]:
        """The members of the objects on the way to these paths. A name may itself hold dots."""
        kinds, _, _, depths = self._tokens
        for name in parents.names:
            if not any(loosely(path).startswith(loosely(f"{name}.")) for path in wanted):
                continue
            values = self._last_in_each_record(parents.called(name))
            objects = values[(values >= 0) & (kinds[values] == OBJECT)]
            if objects.size:
                colons, owners = self._marks(COLON, depths[objects[0]])
                members = colons[np.isin(owners, objects)] + 1
                children = _Named.of(members, self._names_of(members), f"{name}.")
                yield children
                yield from self._below(children, wanted)

    def _marks(self, kind: int, depth: int) -> tuple[Array, Array]:
        """The colons or commas at this depth, and the bracket within which each stands."""
        kinds, _, _, depths = self._tokens
        is_at_depth = depths == depth
        marks = np.flatnonzero(is_at_depth & (kinds == kind))
        brackets = np.flatnonzero(is_at_depth & ((kinds == OBJECT) | (kinds == ARRAY)))
        return marks, brackets[brackets.searchsorted(marks) - 1]

    def _names_of(self, members: Array) -> pa.Array:
        _, starts, stops, _ = self._tokens
        return unquoted(stretches(self._data, starts[members - 2], stops[members - 2]))

    def _last_in_each_record(self, *groups: Array) -> Array:
        last = np.full(self._firsts.size, -1)
        for values in groups:
            np.maximum.at(last, self._firsts.searchsorted(values, "right") - 1, values)
        return last
