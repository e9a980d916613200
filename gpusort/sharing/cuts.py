"""Which rows each task merges, and which blocks of the runs can hold those.

The split finds exact ranks, and from the coarse indexes some blocks round each stretch. The task
reads only those blocks' entries, and narrows them down in the same way.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from gpusort.keys import Array
from gpusort.pipeline.merge import Stretch
from gpusort.pipeline.run import Run
from gpusort.pipeline.split import Split
from gpusort.sharing.index_tables import coarse_entries
from gpusort.sharing.reports import Cut
from gpusort.sharing.run_places import RunPlace
from gpusort.spec import SortSpec
from gpusort.words.plan import equal_shares

BLOCK_NUMBER = np.dtype(np.int64)


def rows_in_each_part(spec: SortSpec) -> int | None:
    """If a row's rank tells its part. Then the parts are those of a single worker."""
    return None if spec.unique or spec.group_limit or spec.partition_by else spec.part_rows


def find_cuts(rows: int, tasks: int, spec: SortSpec) -> list[Cut]:
    """At most so many. With a `limit` for each group, no more rows than that of a group that began
    earlier can matter."""
    unit = rows_in_each_part(spec) or 1
    borders = sorted({min(rows, unit * own) for own in equal_shares(-(-rows // unit), tasks)})
    lead_in = spec.group_limit or 0
    return [Cut(max(0, start - lead_in), start, stop) for start, stop in pairwise(borders)]


def find_blocks(
    coarse_runs: Sequence[Run], places: Sequence[RunPlace], cuts: Sequence[Cut], room: int
) -> tuple[Array, list[int]]:
    """For each cut and each run: the first block, and the one after the last. And for each cut, the
    rows in all earlier blocks."""
    split = Split(coarse_runs, room)
    blocks = np.empty((len(cuts), len(places), 2), BLOCK_NUMBER)
    for number, cut in enumerate(cuts):
        blocks[number].T[:] = split.blocks_for(range(cut.lead_in, cut.stop))
    skipped = np.zeros(len(cuts), np.int64)
    for number, (run, place) in enumerate(zip(coarse_runs, places, strict=True)):
        skipped += run.index.borders[blocks[:, number, 0]]
        blocks[:, number] = coarse_entries(place.blocks, place.coarse_step)[blocks[:, number]]
    return blocks, skipped.tolist()


def narrowed(runs: Sequence[Run], cut: Cut, skipped: int, room: int) -> tuple[list[Run], Stretch]:
    """Only the blocks that the cut needs. So many rows come before the runs' first blocks."""
    starts, stops = Split(runs, room).blocks_for(range(cut.lead_in - skipped, cut.stop - skipped))
    kept = []
    for run, start, stop in zip(runs, starts.tolist(), stops.tolist(), strict=True):
        skipped += int(run.index.borders[start] - run.index.borders[0])
        if start < stop:
            kept.append(replace(run, index=run.index.of_blocks(start, stop)))
    lead_in, start, stop = (rank - skipped for rank in cut)
    return kept, Stretch(range(start, stop), range(lead_in, start), cut.start)
