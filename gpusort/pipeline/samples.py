"""The order of all runs' samples, found on the host, one field after another."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusort.batches.lane import offsets_of
from gpusort.keys import Array
from gpusort.keys.columns import from_parts, to_numpy
from gpusort.keys.fields import BytesField
from gpusort.pipeline.run import SAMPLE_BYTES, Run, StringSamples

_FURTHER = 8  # strings that still tie are read so many times as far as they have come


def order_samples(runs: Sequence[Run], room: int) -> Array:
    """They are numbered run after run, and ties keep that order. `room` is for long strings."""
    ranks = np.zeros(sum(run.index.borders.size - 1 for run in runs), np.int64)
    for number, field in enumerate(runs[0].stored.batch.fields if len(runs) > 1 else ()):
        samples = [run.index.samples[number] for run in runs]
        if isinstance(field, BytesField):
            strings = [own for own in samples if isinstance(own, StringSamples)]
            ranks = _by_strings(ranks, runs, field, strings, room)
        else:
            ranks = _refined(ranks, np.unique(np.concatenate(samples), return_inverse=True)[1])
        if not _are_tied(ranks).any():
            break
    return ranks.argsort(kind="stable")


def _by_strings(
    ranks: Array,
    runs: Sequence[Run],
    field: BytesField,
    samples: Sequence[StringSamples],
    room: int,
) -> Array:
    """Only samples that tie in their beginnings are read further, a window at a time."""
    ranks = _refined(ranks, _string_ranks([own.beginnings for own in samples], field))
    starts = np.concatenate([own.starts for own in samples])
    stops = np.concatenate([own.stops for own in samples])
    firsts, depth = offsets_of(np.array([own.starts.size for own in samples])), SAMPLE_BYTES
    while (unsettled := np.flatnonzero(_are_tied(ranks) & (stops - starts >= depth))).size:
        width = max(SAMPLE_BYTES, min(_FURTHER * depth, room // unsettled.size))
        windows = []
        for run, own in zip(
            runs, np.split(unsettled, unsettled.searchsorted(firsts[1:-1])), strict=True
        ):
            if own.size:
                begin, end = (
                    starts[own] + depth,
                    np.minimum(stops[own], starts[own] + depth + width),
                )
                data = run.stored.bytes_between(field.lane, begin, end)
                windows.append(from_parts(offsets_of(end - begin), data))
        finer = np.zeros_like(ranks)
        finer[unsettled] = _string_ranks(windows, field)
        ranks, depth = _refined(ranks, finer), depth + width
    return ranks


def _string_ranks(chunks: Sequence[pa.Array], field: BytesField) -> Array:
    direction = "descending" if field.descending else "ascending"
    return to_numpy(pc.rank(pa.concat_arrays(chunks), direction, tiebreaker="dense")).view(np.int64)


def _refined(ranks: Array, finer: Array) -> Array:
    """Both count from 0 or 1 without gaps, and so does the result."""
    refined: Array = np.unique(ranks * (finer.size + 1) + finer, return_inverse=True)[1]
    return refined


def _are_tied(ranks: Array) -> Array:
    return np.bincount(ranks)[ranks] > 1
