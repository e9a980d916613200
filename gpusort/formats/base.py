"""What the pipeline asks of a format: a reader and a writer."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, Protocol, TypeVar

from gpusort.batches import Batch
from gpusort.devices import Buffer, Device, DeviceGroup
from gpusort.figures.progress import Meter
from gpusort.figures.timeline import Timeline
from gpusort.formats.output import Output
from gpusort.formats.portion import Coverage, Portion
from gpusort.keys import Array
from gpusort.memory.pools import weight
from gpusort.memory.store import Store
from gpusort.report import KeyInfo
from gpusort.spec import SortSpec

T = TypeVar("T")

ID_BYTES = 8


@dataclass(frozen=True)
class Job:
    """What all parts of one sort share."""

    spec: SortSpec
    group: DeviceGroup
    store: Store
    timeline: Timeline
    meter: Meter
    portion: Portion | None = None  # that this sort is limited to, if workers share the job


class Range(NamedTuple):
    """A stretch of the input that can be read by itself."""

    rows: int  # at most
    size: int  # of its rows in lanes: about the most
    host_bytes: int  # that the host needs to decode it
    source: Any  # for its reader alone
    is_divisible: bool = False  # it comes in as many batches as the allowance calls for
    what: str = "A row"  # begins the message of a refusal


class Allowance(NamedTuple):
    """What one task may use as it reads."""

    host_bytes: int
    threads: int
    batch_weight: int  # on the device


class Share(NamedTuple):
    """Consecutive ranges that one device reads, and sorts into a run."""

    number: int
    device: Device
    ranges: Sequence[Range]
    allowance: Allowance


class EachShare(Protocol):
    def __call__(self, work: Callable[[Share], T], /) -> Iterator[T]:
        """The results of one pass over the input, in order. The shares are the same in each."""


class FileSize:
    """Of one file's batches, as they are added."""

    def add(self, encoded: Any, size: int) -> int:
        """Returns the bytes by which a batch of this `Writer.size_of` makes the file grow."""
        return size


class Writer(ABC):
    group_rows: int | None = None  # the most in a row group, if the format has them
    group_bytes: int | None = None
    bundle_bytes: int | None = None  # that it wants at once, if it encodes many row groups together

    @property
    def host_copies(self) -> int:
        """Of a batch, that `encode` holds on the host. It may grow while the input is read."""
        return 0

    def device_bytes(self, size: int) -> int:
        """That `encode` needs on the device, beside a batch of this size."""
        return size

    @abstractmethod
    def encode(self, batch: Batch[Buffer], device: Device, threads: int) -> Any:
        """On any thread."""

    def encode_between(
        self, batch: Batch[Buffer], cuts: Sequence[int], device: Device, threads: int
    ) -> list[Any]:
        """The rows between each cut and the next, apart."""
        encoded = []
        for start, stop in pairwise(cuts):
            with device.working("format"):
                rows = device.rows.slice(batch, start, stop)
            encoded.append(self.encode(rows, device, threads))
        return encoded

    @abstractmethod
    def size_of(self, encoded: Any) -> int:
        """The bytes that an encoded batch would take in a file of its own, less the file's
        header and footer. On any thread."""

    def file_size(self) -> FileSize:
        return FileSize()

    @abstractmethod
    def write(self, output: Output, encoded: Iterable[tuple[Any, int]]) -> None:
        """A whole file, from what `encode` made of each of its batches, and their rows."""


class Reader(ABC):
    rows: int  # of all ranges; exact once it is prepared, if the job `has_derived_key`
    size: int
    least_size: int  # that the rows are certain to have
    keys: list[KeyInfo]  # known once it is prepared
    writer: Writer  # of the input's own format
    has_ids = True
    coverage: Coverage  # if it reads a portion

    @abstractmethod
    def ranges(self, allowance: Allowance, most_weight: int) -> Iterable[Range]:
        """Of at most this weight, where the format can be cut so finely."""

    def prepare(self, each_share: EachShare, meter: Meter) -> bool:
        """Take any passes that must come before the first batch. Returns whether there were any."""
        return False

    @abstractmethod
    def batches(self, share: Share) -> Iterator[Batch[Buffer]]:
        """On the share's device, with their keys and ids."""

    def key_batches(self, share: Share) -> Iterator[Batch[Buffer]]:
        """The same, for a further pass before the sort's own. They need no payload."""
        return self.batches(share)

    def key_type(self, number: int) -> Any:
        """Arrow's type of the values in the lanes of a key of `partition_by`."""
        raise NotImplementedError  # only tables have such keys

    def has_read_all(self, rows: int) -> bool:
        """Whether the whole input has gone into batches, if they have had so many rows."""
        return rows == self.rows

    def check_whole_input(self) -> None:  # noqa: B027 (most formats have nothing to check)
        """Once all is read: refuse what no batch alone could show to be amiss."""

    def weight(self, rows: int, size: int) -> int:
        return weight(rows, size)

    def row_numbers(self, ids: Array) -> Array:
        """Once all is read or, if the job `has_derived_key`, once it is prepared."""
        return ids

    # For a job that workers share

    def note_findings(self) -> None:  # noqa: B027 (most formats have none)
        """Those that are known only once its whole portion is read."""

    def form(self) -> list[object]:
        """All that decides what its lanes mean. Runs can be merged only if this prints alike."""
        return []

    def stand_for(self, rows: int, size: int) -> None:
        """For one that reads only the top, and whose writer will get these rows of others."""
        self.rows, self.size = rows, size
