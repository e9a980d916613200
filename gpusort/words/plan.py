"""How many devices a sort gets, and whether it fits on them."""

from dataclasses import dataclass
from itertools import pairwise

from gpusort.devices import DeviceGroup
from gpusort.errors import CapacityError
from gpusort.keys import KeyType
from gpusort.keys.codec import row_dtype
from gpusort.words.ends import Source

_SCRATCH = 1.15  # histograms, cuts and the like, on top of the keys' buffers
_SURELY_FITS = 64 * 2**20  # not worth asking the driver about
_UNFRAGMENTED = 0.9  # of the free memory
_WIDEST_ROW = 128  # bytes, whatever the keys and the devices
_CHUNK_BYTES = 48  # for each row of the chunk that a CPU device works on


@dataclass(frozen=True)
class Request:
    descending: bool = False
    indices: bool = False
    device_count: int | None = None
    classic: bool = False  # the baseline of `gpusort bench`
    segment_rows: int | None = None  # each stretch of so many rows is sorted on its own


@dataclass(frozen=True)
class Plan:
    count: int  # the devices to use
    fewest: int  # the fewest that would hold the data

    def shares(self, rows: int) -> list[int]:
        return [stop - start for start, stop in pairwise(equal_shares(rows, self.count))]


def equal_shares(rows: int, count: int) -> list[int]:
    """The count + 1 borders of shares that are equal to within one row."""
    return [rows * index // count for index in range(count + 1)]


def make_plan(group: DeviceGroup, source: Source, request: Request) -> Plan:
    available, needed = len(group.devices), source.rows * _row_bytes(group, source, request)
    # Floats may have to carry their bits, which only the survey will tell.
    safe, fewest = needed * (2 if source.key_type.is_float and not request.indices else 1), 1
    if safe > _surely_fits(group):
        allowed = min(request.device_count or available, available)
        if needed > (most := _capacity(group, allowed)):
            fits_on_all = needed <= _capacity(group, available)
            cure = "Ask for more devices" if fits_on_all else "Sort it in parts"
            raise CapacityError(
                f"The data is too large for the devices: {source.rows:,} rows need about "
                f"{needed / 2**30:,.1f} GiB, and {most / 2**30:,.1f} GiB are "
                f"free on {allowed} device(s). {cure}, or use devices with more free memory."
            )
        enough = (own for own in range(1, allowed) if _capacity(group, own) >= min(safe, most))
        fewest = next(enough, allowed)
    return Plan(max(fewest, count_that_pays(group, source.rows, request)), fewest)


def count_that_pays(group: DeviceGroup, rows: int, request: Request) -> int:
    """The devices to use if memory is no concern."""
    count = min(request.device_count or rows // _rows_per_device(group), len(group.devices))
    if request.segment_rows:  # a device takes whole segments
        count = min(count, rows // request.segment_rows)
    return max(1, count)


def out_of_memory(rows: int) -> CapacityError:
    return CapacityError(
        f"The devices ran out of memory on {rows:,} rows. Stop other programs that use them, "
        "sort the data in parts, or use devices with more free memory."
    )


def most_rows(group: DeviceGroup, count: int, key_type: KeyType) -> int:
    """The largest plain sort that fits on `count` devices, with room for the memory to fragment."""
    return int(_UNFRAGMENTED * _capacity(group, count) / (2 * key_type.bits.itemsize * _SCRATCH))


def fits_at_once(group: DeviceGroup, source: Source, request: Request) -> bool:
    if _WIDEST_ROW * source.rows <= min(group.limits.host or _SURELY_FITS, _surely_fits(group)):
        return True
    allowed = min(request.device_count or len(group.devices), len(group.devices))
    # Floats may have to carry their bits, which only the survey will tell.
    carries = source.key_type.is_float and not request.indices
    row = _row_bytes(group, source, request) * (1 + carries * (3 if group.kind == "cpu" else 1))
    size = source.rows * row
    if size > _surely_fits(group) and size > _UNFRAGMENTED * _capacity(group, allowed):
        return False
    if group.kind != "cpu":
        return True
    chunks = _CHUNK_BYTES * min(source.rows, allowed * group.tuning.cpu_chunk_rows)
    return size + chunks <= group.limits.host_bytes()


def _surely_fits(group: DeviceGroup) -> int:
    return min(_SURELY_FITS, group.limits.device or _SURELY_FITS)


def _rows_per_device(group: DeviceGroup) -> int:
    tuning = group.tuning
    by_kind = {"gpu": tuning.rows_per_gpu, "slice": tuning.rows_per_slice}
    return by_kind.get(group.kind, tuning.rows_per_cpu)


def _row_bytes(group: DeviceGroup, source: Source, request: Request) -> float:
    """At the fullest moment: while sorting between two buffers, or widening row numbers."""
    key = source.key_type.bits.itemsize
    row = row_dtype(source.rows).itemsize if request.indices else 0
    widening = key + row + 8 if row == 4 else 0
    # Two 64-bit words that hold the rows are more than that only for the narrow keys of segments.
    is_long = (request.segment_rows or 0) >= group.tuning.least_segment_rows_in_words
    rows_in_words = 2 * 8 if request.indices and is_long else 0
    numpy_order = 16 if row and group.kind == "cpu" else 0
    return max(2 * (key + row), widening, rows_in_words) * _SCRATCH + numpy_order


def _capacity(group: DeviceGroup, count: int) -> float:
    """The bytes that the first `count` devices hold, when each takes an equal share."""
    return count * group.room_each(count)
