"""Valid JSON as a tree of arrays, in which a step leads from many values to their parts."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusort.batches.lane import offsets_of
from gpusort.keys import Array
from gpusort.keys.columns import stretches, to_numpy
from gpusort.text import json_scan
from gpusort.text.json_scan import Tokens
from gpusort.text.json_strings import unquoted

# The kinds of values, as flags.
MISSING, NULL, BOOLEAN, NUMBER, STRING, ARRAY, OBJECT = (1 << bit for bit in range(7))
ABSENT = MISSING | NULL

_KIND_OF_FIRST_BYTE = np.full(256, NUMBER, np.uint8)
_KIND_OF_FIRST_BYTE[list(b'ntf"[{')] = NULL, BOOLEAN, BOOLEAN, STRING, ARRAY, OBJECT
_NO_NODE = -1


class Tree:
    """A node for each value, level by level, so that the children of each are neighbours.

    One more node comes last, and stands for a missing value.
    """

    def __init__(self, data: Array, tokens: Tokens) -> None:
        is_kept = tokens.kinds != json_scan.LINE_END
        kinds, starts, stops, depths = (own[is_kept] for own in tokens)
        steps, count = json_scan.DEPTH_STEPS[kinds], kinds.size
        is_name = np.append(kinds[1:] == json_scan.COLON, False)[:count]
        levels = (depths - (steps > 0)).astype(np.uint16)

        def by_level(is_chosen: Array) -> Array:
            chosen = np.flatnonzero(is_chosen)
            ordered: Array = chosen[levels[chosen].argsort(kind="stable")]
            return ordered

        firsts = by_level((steps > 0) | ((kinds >= json_scan.STRING) & ~is_name))
        lasts, containers = firsts.copy(), np.flatnonzero(steps[firsts] > 0)
        lasts[containers] = by_level(steps < 0)
        places = levels[firsts].astype(np.int64) * count + firsts  # which rise
        self.data, self.records = data, int(places.searchsorted(count))
        self.kinds = np.append(_KIND_OF_FIRST_BYTE[data[starts[firsts]]], np.uint8(MISSING))
        self.starts, self.stops = np.append(starts[firsts], 0), np.append(stops[lasts], 0)
        self.name_starts, self.name_stops = (
            own[np.maximum(firsts - 2, 0)] for own in (starts, stops)
        )
        self.first_children, self.child_counts = np.zeros((2, firsts.size + 1), np.int64)
        below = places[containers] + count
        self.first_children[containers] = places.searchsorted(below)
        ends = places.searchsorted(below + (lasts - firsts)[containers])
        self.child_counts[containers] = ends - self.first_children[containers]

    def roots(self) -> "Values":
        return Values(self, np.arange(self.records))


class Values(NamedTuple):
    """A column of a tree's values."""

    tree: Tree
    nodes: Array

    @property
    def kinds(self) -> Array:
        kinds: Array = self.tree.kinds[self.nodes]
        return kinds

    def only(self, kinds: int) -> "Values":
        """The others count as missing."""
        return Values(self.tree, np.where(self.kinds & kinds, self.nodes, _NO_NODE))

    def texts(self, but_for: int = ABSENT) -> pa.Array:
        """As they are written. Values of those kinds are null."""
        tree = self.tree
        texts = stretches(tree.data, tree.starts[self.nodes], tree.stops[self.nodes])
        is_null = self.kinds & but_for > 0
        return pc.if_else(is_null, None, texts) if is_null.any() else texts

    def items(self) -> tuple[Array, "Values"]:
        """The offsets of each one's children, and all of those."""
        counts = self.tree.child_counts[self.nodes]
        offsets = offsets_of(counts)
        shifts = np.repeat(self.tree.first_children[self.nodes] - offsets[:-1], counts)
        return offsets, Values(self.tree, shifts + np.arange(offsets[-1]))


class Members:
    """The members of some objects, by name. With `as_records`, an array's items go by their
    positions, and any other value is the member 0."""

    def __init__(self, parents: Values, *, as_records: bool = False) -> None:
        self._tree, self._count = parents.tree, parents.nodes.size
        found = [_named(parents), *(_numbered(parents) if as_records else ())]
        rows, nodes, names = zip(*found, strict=True)
        self._rows, self._nodes = np.concatenate(rows), np.concatenate(nodes)
        coded = pa.concat_arrays(names).dictionary_encode()
        codes, distinct = to_numpy(coded.indices), coded.dictionary.to_pylist()
        # The narrowest type is the quickest to sort.
        order = codes.astype(np.min_scalar_type(len(distinct))).argsort(kind="stable")
        groups = np.split(order, np.bincount(codes).cumsum())[:-1]
        by_name = dict(zip(distinct, groups, strict=True))
        self.names: list[bytes] = sorted(by_name, key=lambda name: self._first(by_name[name]))
        self._by_name = by_name

    def column(self, name: bytes) -> Values:
        """Of two with one name, the last counts."""
        nodes = np.full(self._count, _NO_NODE)
        if (own := self._by_name.get(name)) is not None:
            np.maximum.at(nodes, self._rows[own], self._nodes[own])
        return Values(self._tree, nodes)

    def first_repeat(self, name: bytes) -> int | None:
        """The first row that has two members of this name."""
        if (own := self._by_name.get(name)) is None:
            return None
        rows = self._rows[own]
        repeats = rows[1:][rows[1:] == rows[:-1]]
        return int(repeats[0]) if repeats.size else None

    def _first(self, members: Array) -> int:
        return int(self._tree.starts[self._nodes[members]].min())


def _named(parents: Values) -> tuple[Array, Array, pa.Array]:
    """Each member's row, node and name."""
    offsets, (tree, nodes) = parents.only(OBJECT).items()
    names = unquoted(stretches(tree.data, tree.name_starts[nodes], tree.name_stops[nodes]))
    return _owners(offsets), nodes, names


def _numbered(records: Values) -> Iterator[tuple[Array, Array, pa.Array]]:
    offsets, items = records.only(ARRAY).items()
    rows = _owners(offsets)
    yield rows, items.nodes, _digits(np.arange(rows.size) - offsets[rows])
    lone = np.flatnonzero(records.kinds & (BOOLEAN | NUMBER | STRING))
    yield lone, records.nodes[lone], _digits(np.zeros_like(lone))


def _owners(offsets: Array) -> Array:
    return np.repeat(np.arange(offsets.size - 1), np.diff(offsets))


def _digits(positions: Array) -> pa.Array:
    return pa.array(positions).cast(pa.large_string()).view(pa.large_binary())
