"""Cut sorted runs so that each device merges an equal share, whatever the keys.

Rows are ordered by (word, run, position), so no two tie and every rank has exactly one cut.
"""

from collections.abc import Sequence

import numpy as np

from gpusort.devices import DeviceGroup, WordRun
from gpusort.keys import Array
from gpusort.words.plan import equal_shares
from gpusort.words.verify import failure

_PIVOTS_PER_WINDOW = 15


def split(group: DeviceGroup, runs: Sequence[WordRun], parts: int) -> Array:
    """How many rows of run j come before the i-th of `parts` equal shares, at [i, j].

    Run j lies on device j. A window round each cut narrows, as each run is asked only about itself.
    """
    ranks = np.array(equal_shares(sum(run.size for run in runs), parts))
    sizes = np.array([run.size for run in runs], np.int64)
    low: Array = np.maximum(0, ranks[:, None] - (sizes.sum() - sizes))
    high = np.minimum(ranks[:, None], sizes)
    while (low < high).any():
        # Each pivot is a row from inside a window, so each round narrows every window.
        cut, home = (np.repeat(axis, _PIVOTS_PER_WINDOW) for axis in np.nonzero(low < high))
        steps = np.resize(np.arange(1, _PIVOTS_PER_WINDOW + 1), cut.size)
        position = low[cut, home] + (high - low)[cut, home] * steps // (_PIVOTS_PER_WINDOW + 1)
        before = _rows_before(group, runs, home, position)
        is_left = before.sum(axis=1) < ranks[cut]
        before[is_left, home[is_left]] += 1  # the pivot itself is left of the cut too
        np.maximum.at(low, cut[is_left], before[is_left])
        np.minimum.at(high, cut[~is_left], before[~is_left])
    if (np.diff(low, axis=0) < 0).any() or (low.sum(axis=1) != ranks).any():
        raise failure("a run is out of order")
    return low


def cuts_behind(group: DeviceGroup, runs: Sequence[WordRun], shares: Sequence[WordRun]) -> Array:
    """What `split` would give, in one round, now that each device has merged its share."""
    count = len(runs)
    if not all(share.size for share in shares):
        return split(group, runs, count)
    start = np.zeros(1, np.int64)
    firsts = np.concatenate(
        group.on_each(count, lambda i, own: own.words_at(shares[i].words, start))
    )
    ranked = group.on_each(count, lambda j, own: own.rank(runs[j].words, firsts))
    below, not_above = (np.stack(side, axis=1) for side in zip(*ranked, strict=True))
    # The rows that tie with a share's first go to the share before it, earlier runs first.
    ties = not_above - below
    wanted = np.cumsum([0, *(share.size for share in shares[:-1])]) - below.sum(axis=1)
    taken = np.clip(wanted[:, None] - (ties.cumsum(axis=1) - ties), 0, ties)
    return np.vstack([below + taken, [run.size for run in runs]])


def _rows_before(
    group: DeviceGroup, runs: Sequence[WordRun], home: Array, position: Array
) -> Array:
    """How many rows of run j come before row position[p] of run home[p], at [p, j]."""
    count = len(runs)
    found = group.on_each(count, lambda j, own: own.words_at(runs[j].words, position[home == j]))
    pivots = np.empty(home.size, runs[0].words.dtype)
    for j, words in enumerate(found):
        pivots[home == j] = words
    ranked = group.on_each(count, lambda j, own: own.rank(runs[j].words, pivots))
    columns = [
        np.where(home == j, position, np.where(j < home, not_above, below))
        for j, (below, not_above) in enumerate(ranked)
    ]
    return np.stack(columns, axis=1)
