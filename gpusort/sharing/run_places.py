"""Where a run lies in the file of the task that made it, and how its rows compare."""

from collections.abc import Sequence
from math import gcd
from typing import NamedTuple, Self

import numpy as np

from gpusort.batches import Batch, Lane
from gpusort.batches.lane import BYTE, INDEX
from gpusort.keys.fields import BytesField, Field, NumberField
from gpusort.memory.spill import Extent, ExtentFile
from gpusort.memory.tiers import Stored


class KeyLayout(NamedTuple):
    """The fields of a batch, as JSON can hold them."""

    plain_fields: list[dict[str, bool | int | str]]
    steps: list[int]  # of each, which alone may differ between runs
    key_ends: tuple[int, ...]
    has_ids: bool

    @classmethod
    def of(cls, batch: Batch[Extent]) -> Self:
        plain_fields, steps = [], []
        for field in batch.fields:
            plain_fields.append(plain := field._asdict())
            steps.append(plain.pop("step", 1))
            if isinstance(field, NumberField):
                plain["dtype"] = field.dtype.str
        return cls(plain_fields, steps, batch.key_ends, batch.has_ids)

    @property
    def fields(self) -> list[Field]:
        fields: list[Field] = []
        for plain, step in zip(self.plain_fields, self.steps, strict=True):
            if "dtype" in plain:
                members = {**plain, "dtype": np.dtype(str(plain["dtype"])), "step": step}
                fields.append(NumberField._make(members[name] for name in NumberField._fields))
            else:
                fields.append(BytesField._make(plain[name] for name in BytesField._fields))
        return fields


def joined_layout(layouts: Sequence[KeyLayout]) -> KeyLayout | None:
    """One that is true of all their rows, if there is one."""
    steps = [gcd(*own) for own in zip(*(own.steps for own in layouts), strict=False)]
    joined = layouts[0]._replace(steps=steps)
    return joined if all(own._replace(steps=steps) == joined for own in layouts) else None


class LanePlace(NamedTuple):
    position: int
    size: int
    width: int
    offsets_position: int | None


class RunPlace(NamedTuple):
    file: str
    file_size: int
    rows: int
    size: int  # of its lanes
    lanes: list[LanePlace | None]
    blocks: int
    sample_widths: list[int]  # for each field: the most bytes in a sample
    index_position: int
    coarse_step: int  # a second index has only every so many blocks, and the last
    coarse_position: int

    def stored_in(self, file: ExtentFile, layout: KeyLayout) -> Stored:
        lanes = lanes_at(self.lanes, self.rows, file)
        batch = Batch(self.rows, lanes, layout.fields, layout.has_ids, layout.key_ends)
        return Stored(batch, None, None, self.size)


def lanes_at(
    places: Sequence[LanePlace | None], rows: int, file: ExtentFile
) -> list[Lane[Extent] | None]:
    def lane_at(place: LanePlace) -> Lane[Extent]:
        data = Extent(file, place.position, BYTE, place.size)
        if place.offsets_position is None:
            return Lane(data, place.width)
        return Lane(data, 0, Extent(file, place.offsets_position, INDEX, rows + 1))

    return [place and lane_at(place) for place in places]


def places_of(batch: Batch[Extent]) -> list[LanePlace | None]:
    def place_of(lane: Lane[Extent]) -> LanePlace:
        offsets_position = None if lane.offsets is None else lane.offsets.position
        return LanePlace(lane.data.position, lane.data.size, lane.width, offsets_position)

    return [None if lane is None else place_of(lane) for lane in batch.lanes]
