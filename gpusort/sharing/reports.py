"""What each task leaves in the shared folder for later ones. Only its own version reads it."""

from typing import NamedTuple

from pydantic import BaseModel

from gpusort.formats.portion import Coverage, Findings
from gpusort.pipeline.merge import Proof
from gpusort.report import KeyInfo, Metrics
from gpusort.sharing.run_places import KeyLayout, RunPlace
from gpusort.sharing.schedule import Stage
from gpusort.spec import FormatName
from gpusort.storage.drafts.base import HandedOver

PLAN = "plan"


def name_of(stage: Stage, serial: int) -> str:
    """Of a try's files, without their suffixes."""
    return f"{stage}-{serial}"


class Work(BaseModel):
    """Who did a task, when by the clock of its host, and how its devices fared."""

    worker: str
    phase: str
    began: float
    ended: float
    metrics: Metrics | None = None


class SharedPlan(BaseModel):
    work: Work
    format: FormatName
    sources: list[tuple[str, str]]  # digests of each one's name and of its version
    input_bytes: int
    skipped_folders: int
    portions: int
    stamp: str  # of its result in S3


class SortedPortion(BaseModel):
    form: str  # a digest of the reader's
    layout: KeyLayout | None  # if it has any runs
    runs: list[RunPlace]
    fingerprint: int
    rows: int  # that were read
    coverage: Coverage


class RunsReport(BaseModel):
    work: Work
    findings: dict[str, str]
    portion: SortedPortion | None  # None if it needs the others' findings first


class Cut(NamedTuple):
    """The ranks, among all runs' rows, that one task merges."""

    lead_in: int
    start: int
    stop: int


class Merges(BaseModel):
    form: str
    layout: KeyLayout
    runs: list[RunPlace]  # in the order of the input
    cuts: list[Cut]
    skipped: list[int]  # for each cut, the rows before the blocks that it is given
    fingerprint: int
    rows: int  # of the input
    keys: list[KeyInfo]


class SplitReport(BaseModel):
    work: Work
    agreed: Findings
    merges: Merges | None  # None if some portions must be sorted again


class MergeReport(BaseModel):
    work: Work
    proof: Proof
    parts: list[HandedOver]
