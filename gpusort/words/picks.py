"""The first few keys of an array, or the first row of each key, found on one device.

For the first k of n rows, a sample of about the square root of n * k rows is sorted. Its k-th row
is a bound: at least k rows come no later, and usually about as many as the sample has. Only those
are sorted. Rows are ordered by (word, row), so that ties cost nothing.
"""

import dataclasses
import math

from gpusort.devices import Buffer, Device, Numbering, WordRun
from gpusort.devices.picks import Picks
from gpusort.keys import Codec
from gpusort.keys.codec import widest_codec
from gpusort.words.ends import Source, no_tick
from gpusort.words.plan import Request
from gpusort.words.verify import failure

_ROWS_PER_PICK = 64


def pays_to_pick(rows: int, limit: int) -> bool:
    """With too few rows for each that is kept, it is quicker to sort them all."""
    return rows >= _ROWS_PER_PICK * limit


def sample_step(rows: int, limit: int) -> int:
    return max(1, math.isqrt(rows // limit))


def picked(
    device: Device, source: Source, request: Request, *, unique: bool, limit: int | None
) -> Buffer:
    """The verified keys or indices. There must be a row to pick, and `unique` or a `limit`."""
    bits = source.load(device, 0, source.rows, no_tick)
    bits = dataclasses.replace(bits, borrowed=True)  # the picks are held against them at the end
    key_type, descending = source.key_type, request.descending
    if unique:
        survey = device.survey(bits, key_type, 0)()
        codec = Codec.fit(key_type, survey, bits.size, descending=descending, indices=True)
        run = _first_of_each_key(device, bits, codec)
    else:
        assert limit
        codec = widest_codec(key_type, bits.size, descending=descending, indices=True)
        run = _first_rows(device, bits, codec, limit)

    is_cut = limit is not None and run.size >= limit
    picks = Picks(run.part(0, limit or run.size), unique, is_cut)
    result = device.picks.gather(bits, codec, picks, indices=request.indices) if run.size else None
    if result is None:
        raise failure("its rows are not the first of the input")
    return result


def _first_of_each_key(device: Device, bits: Buffer, codec: Codec) -> WordRun:
    run = device.sort(device.encode(bits, codec), codec.width, Numbering.of(codec))
    return device.picks.distinct(run, codec)


def _first_rows(device: Device, bits: Buffer, codec: Codec, limit: int) -> WordRun:
    """A sorted run that begins with the first `limit` rows."""
    step = sample_step(bits.size, limit)
    sample = device.sort(device.picks.sample(bits, codec, step), codec.width)
    return device.sort(device.picks.until(bits, codec, sample.part(0, limit)), codec.width)
