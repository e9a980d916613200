"""Whether it matters which of two ways a column is read."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gpusort.keys import Array
from gpusort.text.cells import Cells

_FAR = 1e300  # beyond it all numbers tie, so that their differences stay finite


def disagreement(cells: Cells, read_both: Callable[[Any], tuple[Array, Array]]) -> int | None:
    """A row that the two readings put in different places, if there is one."""

    def pairs_of(chunk: Any) -> Array:
        """NumPy orders complex numbers by their real parts, and then by the imaginary ones."""
        first, second = (values.astype(float).clip(-_FAR, _FAR) for values in read_both(chunk))
        pairs: Array = first + 1j * second
        return pairs

    def differ(chunk: Any) -> Array:
        pairs = pairs_of(chunk)
        differs: Array = np.abs(pairs.real - pairs.imag) > 0
        return differs

    if not cells.tally(differ).rows:
        return None
    floor = complex(-np.inf)
    while (pairs := _least_from(floor, cells, pairs_of)).size > 1:
        steps = np.diff(pairs)
        if (is_odd := np.sign(steps.real) != np.sign(steps.imag)).any():
            neighbours = pairs[is_odd.argmax() :][:2]
            culprit = neighbours[np.argmax(neighbours.real != neighbours.imag)]
            return cells.tally(partial(lambda own, chunk: pairs_of(chunk) == own, culprit)).first
        if pairs.size < cells.most_held:
            break
        floor = pairs[-1]
    return None


def _least_from(floor: complex, cells: Cells, pairs_of: Callable[[Any], Array]) -> Array:
    """The distinct pairs from `floor` up, as many as may be held. NaN is not among them."""

    def own_pairs(chunk: Any) -> Array:
        pairs = pairs_of(chunk)
        pairs = pairs[pairs == pairs]
        return np.unique(pairs[pairs >= floor])

    held, size = [], 0
    for pairs in cells.each(own_pairs):
        held.append(pairs)
        if (size := size + pairs.size) > cells.most_held:
            held, size = [np.unique(np.concatenate(held))[: cells.most_held]], 0
    return np.unique(np.concatenate(held))[: cells.most_held]
