"""Some rows with their keys: the unit that is read, sorted, moved and written."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from gpusort.batches.lane import A, Flat, Lane
from gpusort.keys.fields import Field

B = TypeVar("B", bound=Flat)


@dataclass(frozen=True)
class Batch(Generic[A]):
    """All batches of a job have the same lanes and fields.

    The payload's lanes come first. A field reads one of those where it can, and else a lane of its
    own after them. A lane of one width may be None, which stands for zeros.
    """

    rows: int
    lanes: Sequence[Lane[A] | None]
    fields: Sequence[Field] = ()
    has_ids: bool = False  # the last lane holds an int64 for each row, which rises with the input
    key_ends: tuple[int, ...] = ()  # among the fields, of each key

    @property
    def ids(self) -> A:
        lane = self.lanes[-1]
        assert self.has_ids
        assert lane is not None
        return lane.data

    @property
    def arrays(self) -> list[A]:
        return [array for lane in self.lanes if lane is not None for array in lane.arrays]

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.arrays)

    @property
    def ragged(self) -> dict[int, A]:
        """The offsets of each ragged lane, by its number."""
        return {
            number: lane.offsets
            for number, lane in enumerate(self.lanes)
            if lane is not None and lane.offsets is not None
        }

    def stored_fields(self) -> list[tuple[Field, Lane[A]]]:
        """With their lanes. A field of zeros is left out, since it tells no rows apart."""
        pairs = [(field, self.lanes[field.lane]) for field in self.fields]
        return [(field, lane) for field, lane in pairs if lane is not None]

    def with_lanes(self, rows: int, lanes: Sequence[Lane[B] | None]) -> "Batch[B]":
        return Batch(rows, lanes, self.fields, self.has_ids, self.key_ends)

    def with_key(self, key: "Batch[A]") -> "Batch[A]":
        """Add the lanes of a key, whose fields count them from 0."""
        moved = [field._replace(lane=field.lane + len(self.lanes)) for field in key.fields]
        return replace(self, lanes=[*self.lanes, *key.lanes]).with_fields(moved)

    def with_fields(self, fields: Sequence[Field]) -> "Batch[A]":
        """Add a key that lies in the lanes already."""
        joined = [*self.fields, *fields]
        return replace(self, fields=joined, key_ends=(*self.key_ends, len(joined)))

    def by_keys(self, numbers: Iterable[int]) -> "Batch[A]":
        """The same rows, compared by only these of their keys, in this order."""
        borders, batch = (0, *self.key_ends), replace(self, fields=(), key_ends=())
        for number in numbers:
            batch = batch.with_fields(self.fields[borders[number] : borders[number + 1]])
        return batch

    def only_keys(self, numbers: Iterable[int]) -> "Batch[A]":
        """These keys, with no other lanes. Their lanes are numbered anew, whatever the payload."""
        keyed = self.by_keys(numbers)
        used = list(dict.fromkeys(field.lane for field in keyed.fields))
        fields = [field._replace(lane=used.index(field.lane)) for field in keyed.fields]
        lanes = [self.lanes[number] for number in used]
        return Batch(self.rows, lanes, fields, key_ends=keyed.key_ends)

    def with_ids(self, ids: Lane[A]) -> "Batch[A]":
        return replace(self, lanes=[*self.lanes, ids], has_ids=True)

    def without_payload(self) -> "Batch[A]":
        """Only the keys and the ids stay."""
        needed = {field.lane for field in self.fields}
        if self.has_ids:
            needed.add(len(self.lanes) - 1)
        lanes = [lane if number in needed else None for number, lane in enumerate(self.lanes)]
        return replace(self, lanes=lanes)

    def moved(self, move: Callable[[list[A]], Sequence[B]]) -> "Batch[B]":
        """The same rows elsewhere. `move` copies all their arrays."""
        copies = iter(move(self.arrays))

        def copy(lane: Lane[A]) -> Lane[B]:
            data = next(copies)
            return Lane(data, lane.width, None if lane.offsets is None else next(copies), lane.base)

        return self.with_lanes(
            self.rows, [None if lane is None else copy(lane) for lane in self.lanes]
        )

    def slice(self, start: int, stop: int, offsets: Mapping[int, Sequence[int]]) -> "Batch[A]":
        """Nothing is copied. `offsets` are each ragged lane's, at `start` and at `stop`."""
        lanes = [
            lane and lane.slice(start, stop, *offsets.get(number, (0, 0)))
            for number, lane in enumerate(self.lanes)
        ]
        return self.with_lanes(stop - start, lanes)
