"""What a sort says of itself: plain dictionaries that turn into JSON as they are."""

from collections.abc import Callable
from typing import Literal, NotRequired, TypeAlias

from typing_extensions import TypedDict  # pydantic refuses typing's before Python 3.12

DeviceKind: TypeAlias = Literal["gpu", "slice", "cpu"]
ScalingBasis: TypeAlias = Literal["measured", "estimated", "single-device"]
Stage: TypeAlias = Literal["read", "devices", "spill", "write"]

SORT_PHASES = ("encode", "runs", "split", "exchange", "merge")
DEVICE_PHASES = ("parse", *SORT_PHASES, "verify", "format")  # in which a device computes
PHASES = ("fetch", "read", "parse", *SORT_PHASES, "verify", "spill", "format", "write", "store")

# Called with the current phase and the fraction of the whole job that is done.
# Calls come from any thread, one at a time, and may be frequent.
Progress: TypeAlias = Callable[[str, float], None]


class DeviceInfo(TypedDict):
    """A device, apart from any job."""

    name: str
    kind: DeviceKind
    uuid: str | None
    model: str
    memory_bytes: int


class Phase(TypedDict):
    """The time spent in a phase, and the bytes moved in it. For several devices, the time is the
    busiest one's and the bytes are those of all."""

    name: str
    seconds: float
    bytes: int


class DeviceShare(TypedDict):
    """The rows of the result that one device produced, and where its time went."""

    name: str
    uuid: str | None
    rows: int
    phases: NotRequired[list[Phase]]
    worker: NotRequired[str]  # if several have shared the job


class WholeJob(TypedDict):
    """The job by the wall clock, from its first byte read to its last byte written."""

    seconds: float
    rows_per_second: float
    bytes_per_second: float
    device_busy_fraction: float
    bound_by: Stage
    scaling_efficiency: float | None
    baseline_seconds: float | None


class Span(TypedDict):
    """When a device, or else the host, was in a phase: in seconds from the job's start. If several
    workers have shared the job, it is when one of them was at its tasks."""

    phase: str
    device: str | None
    start: float
    end: float
    worker: NotRequired[str]


class WorkerShare(TypedDict):
    """The rows of the result that one worker produced."""

    name: str
    rows: int


class Clustering(TypedDict):
    """The share of row groups that a query for one of a column's values must read, by their
    statistics. It is null where there are no Parquet files with that column."""

    column: str
    before: float | None
    after: float | None


class Metrics(TypedDict):
    """How fast a sort was, and how well it used its devices."""

    device_kind: DeviceKind
    device_count: int
    devices: list[DeviceShare]
    total_seconds: float
    sort_seconds: float
    rows_per_second: float
    bandwidth_bytes_per_second: float
    bandwidth_fraction: float
    scaling_efficiency: float
    scaling_basis: ScalingBasis
    baseline_device_count: int
    exchanged_bytes: NotRequired[int]
    spilled_bytes: NotRequired[int]
    phases: list[Phase]
    whole_job: NotRequired[WholeJob]
    timeline: NotRequired[list[Span]]
    workers: NotRequired[list[WorkerShare]]
    clustering: NotRequired[list[Clustering]]


class KeyInfo(TypedDict):
    """How a key was read. An array's elements are its column "0"."""

    column: str
    type: str


class InputInfo(TypedDict):
    """What the input turned out to hold."""

    format: str
    bytes: int
    rows: int
    keys: list[KeyInfo]
    skipped: NotRequired[int]  # subfolders of its folders that were left out


class FileReport(TypedDict):
    """A finished, verified sort of files."""

    input: InputInfo
    result_bytes: int
    result_rows: int
    metrics: Metrics
