"""INT96, the timestamps of Hive, Impala and Spark: a Julian day, and the nanoseconds in it.

No Arrow timestamp holds them all. In nanoseconds the year 9999 would silently wrap round, and in
microseconds digits would be lost. So a leaf's values are surveyed, and get a type that holds them.
"""

from enum import Flag, auto

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusort.keys import Array
from gpusort.keys.columns import TICKS_PER_SECOND, to_numpy, value_bytes, with_values

_INT96 = np.dtype([("nanoseconds", "<i8"), ("day", "<i4")])
_JULIAN_1970, _DAY = 2_440_588, 86_400
_SECOND = TICKS_PER_SECOND["ns"]
_WHOLE_SECONDS, _FRACTION = pa.decimal128(19), pa.decimal128(9, 9)
_EXACT_SECONDS = pa.decimal128(29, 9)  # the type of their sum


class Misfits(Flag):
    """The units that cannot hold some value."""

    NONE = 0
    NANOSECONDS = auto()
    MICROSECONDS = auto()


def survey(stored: pa.Array) -> Misfits:
    seconds, nanoseconds = _since_1970(stored.drop_null())
    farthest, misfits = int(np.abs(seconds).max(initial=0)), Misfits.NONE
    if farthest >= 2**63 // _SECOND:
        misfits |= Misfits.NANOSECONDS
    if farthest >= 2**63 // TICKS_PER_SECOND["us"] or (nanoseconds % 1000).any():
        misfits |= Misfits.MICROSECONDS
    return misfits


def type_for(misfits: Misfits, zone: str | None) -> pa.DataType:
    """Where no timestamp will do, it is the seconds since 1970."""
    if Misfits.NANOSECONDS not in misfits:
        return pa.timestamp("ns", zone)
    return _EXACT_SECONDS if Misfits.MICROSECONDS in misfits else pa.timestamp("us", zone)


def decoded(stored: pa.Array, kind: pa.DataType) -> pa.Array:
    seconds, nanoseconds = _since_1970(stored)
    if pa.types.is_timestamp(kind):
        ticks = TICKS_PER_SECOND[kind.unit]
        return with_values(stored, kind, seconds * ticks + nanoseconds // (_SECOND // ticks))
    whole = with_values(stored, pa.int64(), seconds).cast(_WHOLE_SECONDS)
    return pc.add(whole, pa.array(nanoseconds).cast(_WHOLE_SECONDS).view(_FRACTION))


def encoded(times: pa.Array) -> pa.Array:
    """As 12 bytes each."""
    if pa.types.is_timestamp(times.type):
        ticks = TICKS_PER_SECOND[times.type.unit]
        seconds, rest = np.divmod(value_bytes(times).view(np.int64), ticks)
        nanoseconds = rest * (_SECOND // ticks)
    else:
        whole = pc.floor(times)
        seconds = to_numpy(whole.cast(pa.int64()).fill_null(0))
        nanoseconds = value_bytes(pc.subtract(times, whole)).view(np.int64)[::2]
    stored = np.empty(len(times), _INT96)
    stored["day"] = seconds // _DAY + _JULIAN_1970
    stored["nanoseconds"] = seconds % _DAY * _SECOND + nanoseconds
    return with_values(times, pa.binary(_INT96.itemsize), stored)


def _since_1970(stored: pa.Array) -> tuple[Array, Array]:
    """Seconds, and the nanoseconds beyond them. Some writers give a day negative nanoseconds."""
    parts = value_bytes(stored).view(_INT96)
    seconds, nanoseconds = np.divmod(parts["nanoseconds"], _SECOND)
    return seconds + (parts["day"].astype(np.int64) - _JULIAN_1970) * _DAY, nanoseconds
