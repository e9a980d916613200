"""What the formats of text differ in."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from gpusort.batches import Batch, Lane
from gpusort.batches.lane import flag_lane, ragged_lane
from gpusort.by import SortKey, TextType
from gpusort.keys import Array
from gpusort.keys.columns import null_mask, stretches, string_parts
from gpusort.spec import SortSpec
from gpusort.text import source
from gpusort.text.cells import Cells
from gpusort.text.keys import Reading, choose_reading, wanted_type
from gpusort.text.source import Excerpt, Text


class Frame(NamedTuple):
    """What a file has besides its records."""

    top: bytes
    between: bytes = b""  # where records do not hold their own ends
    bottom: bytes = b""


class State(NamedTuple):
    """All that must be known of the bytes before a place, to tell where records end after it."""

    is_quoted: bool = False
    depth: int = 0  # of JSON's brackets


class Parsed(NamedTuple):
    starts: Array
    stops: Array
    cells: Callable[[int], pa.Array]  # of a key, by its number; a large_binary array
    names: Sequence[str] = ()  # of the columns, where only the records tell
    surplus: Array | None = None  # a digest of each row's cells beyond the last column


class Names(NamedTuple):
    """What keys can be called in some records."""

    columns: Sequence[str]
    paths: Sequence[str] = ()  # to nested values: at least those that the job's keys may mean


Step: TypeAlias = Callable[[State], State]

TAIL_BYTES = 2**12  # of a stretch, which mostly tell the state at its end


class Dialect(ABC):
    """Made from a text that has at least the top of each file, or raises ShortTopError."""

    bodies: list[int]  # where each file's records begin
    frame: Frame
    keys: list[SortKey]
    trusts_point = True

    def __init__(self, text: Text, spec: SortSpec) -> None:
        self.spec, self.name, self.newline = spec, text.files[0].name, text.newline

    @property
    def marks(self) -> bytes:
        """The bytes that cost the parser most memory, besides the line ends."""
        return b""

    @property
    def form(self) -> list[object]:
        """Once the keys are found: what must be alike for two texts' records to be merged."""
        return [self.frame.between, self.keys]

    @abstractmethod
    def parse(self, text: Excerpt) -> Parsed: ...

    @abstractmethod
    def find_keys(self, names: Iterator[Names]) -> None:
        """Set the `keys`. It may ask for the `names_in` each excerpt."""

    def follows_same_top(self, data: bytes) -> bool:
        """Whether these bytes are surely records, below the same top as the first file's."""
        return False

    def names_in(self, text: Excerpt) -> Names | None:
        """None if its records can tell nothing new."""
        return None

    @property
    def is_for_host(self) -> bool:
        """Whether the keys need more than a device's own parser can do."""
        return False

    def to_batch(self, text: Excerpt) -> Batch[Array]:
        """A lane of records, each followed by `frame.between`; then each key's nulls and cells;
        and then the surplus, if there is one."""
        parsed = self.parse(text)
        starts, stops = parsed.starts, parsed.stops
        if (is_too_long := stops - starts > source.MAX_RECORD_BYTES).any():
            raise text.too_long(starts[is_too_long.argmax()])
        lanes: list[Lane[Array] | None] = [self._records(text.data, starts, stops)]
        for number in range(len(self.keys) if self.has_cells else 0):
            cells = parsed.cells(number)
            filled = cells.fill_null(b"") if cells.null_count else cells
            lanes += flag_lane(null_mask(cells)), ragged_lane(*string_parts(filled))
        if parsed.surplus is not None:
            lanes.append(Lane(parsed.surplus.ravel(), parsed.surplus.shape[1]))
        return Batch(starts.size, lanes)

    def _records(self, data: Array, starts: Array, stops: Array) -> Lane[Array]:
        if starts.size and np.array_equal(starts[1:], stops[:-1]):
            return ragged_lane(np.append(starts, stops[-1]), data)
        return ragged_lane(*string_parts(stretches(data, starts, stops)))

    # Cutting a file between its records, with many threads at once

    def next_break(self, window: bytes) -> int:
        """The first place after its start where a scan may begin, or else 0."""
        return window.find(self.newline) + 1

    @property
    def suspects(self) -> bytes:
        """Without one of these, `find_clues`, `count_other_ends` and `needs_host` find nothing."""
        return b""

    def scan(self, data: Array) -> Step:
        """What the bytes between two breaks make of any state."""
        return lambda state: state

    def scan_tail(self, tail: Array, counts: Mapping[int, int]) -> Step | None:
        """The same for bytes without suspects, if their tail and the counts of marks tell it."""
        return lambda state: state

    def find_clues(self, data: Array) -> int:
        """Flags for whatever suggests, between two breaks, that the top has misled us."""
        return 0

    def count_other_ends(self, data: Array) -> int:
        """The bytes besides the usual line ends that may end a record."""
        return 0

    def needs_host(self, data: Array) -> bool:
        """Whether a device's own parser would misread the bytes between two breaks, unawares."""
        return False

    def is_between_records(self, state: State) -> bool:
        """At a break."""
        return not state.is_quoted

    def record_ends(self, data: Array, state: State) -> Array:
        """Where the records end in bytes that begin at a break, in this state."""
        return np.flatnonzero(data == self.newline) + 1

    # The types of the keys

    @property
    def has_cells(self) -> bool:
        """If not, each key is the record itself, without its line end."""
        return True

    @property
    def compares_spellings(self) -> bool:
        """Whether rows are equal only if all their cells are spelled alike."""
        return self.spec.unique and self.spec.sorts_by_every_column

    def key_type(self, key: SortKey) -> TextType | None:
        return wanted_type(key)

    def needs_whole_column(self, key: SortKey) -> bool:
        return self.key_type(key) != "text"

    def reading(self, cells: Cells, key: SortKey) -> Reading:
        kind = self.key_type(key)
        return choose_reading(cells, key, kind, self.spec, trusts_point=self.trusts_point)
