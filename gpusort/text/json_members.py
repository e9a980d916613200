"""The columns of JSON records: an object's members, an array's elements, or a lone value."""

import numpy as np
import pyarrow as pa

from gpusort.keys import Array
from gpusort.keys.columns import stretches, to_numpy
from gpusort.text.json_scan import ARRAY, COLON, COMMA, LINE_END, STRING, Tokens
from gpusort.text.json_strings import unquoted


class Members:
    """The first token of every value directly within some records, by its column's name."""

    def __init__(self, data: Array, tokens: Tokens, offset: int) -> None:
        kinds, starts, stops, depths = tokens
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
        names = unquoted(stretches(data, starts[members - 2], stops[members - 2]))
        positions = np.arange(others.size) - rows[others].searchsorted(rows[others])
        numbered = pa.array(positions).cast(pa.large_string()).view(names.type)
        coded = pa.concat_arrays([names, numbered]).dictionary_encode()
        self.names = [name.decode(errors="replace") for name in coded.dictionary.to_pylist()]
        self._data, self._codes = data, to_numpy(coded.indices)
        values = np.append(members, others)
        self._rows, self._starts, self._stops = rows[values], starts[values], stops[values]

    def column(self, name: str) -> pa.Array:
        """Each record's token. It is null where the record has none, and the last of several."""
        own = np.flatnonzero(self._codes == (self.names.index(name) if name in self.names else -1))
        tokens = stretches(self._data, self._starts[own], self._stops[own])
        indices = np.full(self.starts.size, -1)
        np.maximum.at(indices, self._rows[own], np.arange(own.size))
        return tokens.take(pa.array(indices, mask=indices < 0))
