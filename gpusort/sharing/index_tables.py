"""A run's index in its file: a table with an entry for each block, and one for their end.

Entries have one size, so that a task can read just those of its own stretch. The split needs the
indexes of all runs at once, and reads coarse ones.
"""

from collections.abc import Sequence

import numpy as np

from gpusort.batches import Batch
from gpusort.batches.lane import BYTE, INDEX, offsets_of
from gpusort.keys import Array, DType, unsigned
from gpusort.keys.columns import from_parts, string_parts
from gpusort.keys.fields import NumberField
from gpusort.memory.spill import Extent
from gpusort.pipeline.run import SAMPLE_BYTES, Index, StringSamples


def sample_widths(index: Index) -> list[int]:
    return [
        int(_lengths(own.starts, own.stops).max()) if isinstance(own, StringSamples) else 0
        for own in index.samples
    ]


def entry_type(run: Batch[Extent], widths: Sequence[int], *, is_coarse: bool = False) -> DType:
    """A coarse index only tells where to cut, and needs no offsets."""
    members: list[tuple[str, DType]] = [("border", INDEX), ("size", INDEX)]
    if not is_coarse:
        members += [(f"offset {lane}", INDEX) for lane in run.ragged]
    for number, (field, width) in enumerate(zip(run.fields, widths, strict=True)):
        if isinstance(field, NumberField):
            members.append((f"sample {number}", unsigned(field.dtype.itemsize)))
        else:
            members.append((f"sample {number}", np.dtype((BYTE, (width,)))))
            members += (f"start {number}", INDEX), (f"stop {number}", INDEX)
    return np.dtype(members)


def as_table(index: Index, dtype: DType) -> Array:
    table = np.zeros(index.borders.size, dtype)
    table["border"], table["size"] = index.borders, index.sizes
    for lane, offsets in index.offsets.items():
        table[f"offset {lane}"] = offsets
    blocks = table[:-1]
    for number, own in enumerate(index.samples):
        if not isinstance(own, StringSamples):
            blocks[f"sample {number}"] = own
            continue
        blocks[f"start {number}"], blocks[f"stop {number}"] = own.starts, own.stops
        samples, (offsets, data) = blocks[f"sample {number}"], string_parts(own.beginnings)
        samples[_is_used(samples, own.starts, own.stops)] = data[offsets[0] : offsets[-1]]
    return table


def as_index(table: Array, run: Batch[Extent]) -> Index:
    """Of any consecutive entries, the last of which only ends the others."""
    names, blocks = table.dtype.names or (), table[:-1]
    offsets = {
        lane: table[name].copy() for lane in run.ragged if (name := f"offset {lane}") in names
    }
    index = Index(table["border"].copy(), table["size"].copy(), offsets)
    for number, field in enumerate(run.fields):
        samples = blocks[f"sample {number}"]
        if isinstance(field, NumberField):
            index.samples.append(samples.copy())
            continue
        starts, stops = blocks[f"start {number}"].copy(), blocks[f"stop {number}"].copy()
        data = samples[_is_used(samples, starts, stops)]
        beginnings = from_parts(offsets_of(_lengths(starts, stops)), data)
        index.samples.append(StringSamples(starts, stops, beginnings))
    return index


def coarse_entries(blocks: int, step: int) -> Array:
    """Those of a table that its coarse one has. The last block is one row, in both."""
    return np.union1d(np.arange(0, blocks, step), [blocks - 1, blocks])


def coarse_table(table: Array, step: int, dtype: DType) -> Array:
    return table[coarse_entries(table.size - 1, step)][list(dtype.names or ())].astype(dtype)


def _lengths(starts: Array, stops: Array) -> Array:
    lengths: Array = np.minimum(stops - starts, SAMPLE_BYTES)
    return lengths


def _is_used(samples: Array, starts: Array, stops: Array) -> Array:
    is_used: Array = np.arange(samples.shape[1]) < _lengths(starts, stops)[:, None]
    return is_used
