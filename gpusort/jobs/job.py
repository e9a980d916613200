"""A job, as clients see it.

It is stored too, and stored records outlive releases. A field added here, or to the report types
within, needs a default, so that older records still load.
"""

from datetime import UTC, datetime
from typing import Literal, Self, TypeAlias

from pydantic import BaseModel, Field

from gpusort.jobs.problem import Problem
from gpusort.report import KeyInfo, Metrics
from gpusort.spec import FormatName, SortSpec

Status: TypeAlias = Literal["queued", "running", "succeeded", "failed", "canceled"]
AttemptOutcome: TypeAlias = Literal["succeeded", "failed", "canceled", "lost", "stopped"]


def now() -> datetime:
    return datetime.now(UTC)


class JobProgress(BaseModel):
    """How far a job has come."""

    phase: str
    fraction: float = Field(description="Of the whole job, from 0 to 1.")


NOT_STARTED = JobProgress(phase="queued", fraction=0)


class JobInput(BaseModel):
    """What it sorts. The rows and keys are known once the job has succeeded."""

    name: str | None = Field(
        default=None, description="That of its first file, without folders, if it has one."
    )
    format: FormatName
    bytes: int
    rows: int | None = None
    keys: list[KeyInfo] = []
    skipped: int = Field(
        default=0, description="The subfolders of its source folders that were left out."
    )


class JobResult(BaseModel):
    """The sorted file."""

    url: str | None = Field(description="To download it. None if it went to a destination.")
    bytes: int
    rows: int
    verified: bool = Field(
        description="The rows handed to the writer were in order, and each was one whole row of "
        "the input. None was lost or repeated."
    )


class JobAttempt(BaseModel):
    """One worker's try at a job."""

    worker: str
    started_at: datetime
    finished_at: datetime | None = Field(
        default=None, description="For a lost attempt, when the loss was noticed."
    )
    outcome: AttemptOutcome | None = Field(
        default=None,
        description="None while it runs. `stopped`: the job was handed back, as when its worker "
        "was told to stop.",
    )
    cause: str | None = Field(
        default=None, description="Why it was lost, or why workers could not share the job."
    )


class Job(BaseModel):
    """One sort, from its upload to its result."""

    id: str
    name: str | None = Field(default=None, description="The option `name`, or else the input's.")
    status: Status = "queued"
    queue_position: int | None = Field(
        default=None,
        description="The jobs that start before it, as things stand. None unless it is queued.",
    )
    attempts: int = Field(default=0, description="How many times a worker has started it.")
    worker: str | None = Field(
        default=None, description="The worker that took it. Others may share it."
    )
    history: list[JobAttempt] = Field(default=[], description="Its attempts, oldest first.")
    spec: SortSpec
    error: Problem | None = None
    progress: JobProgress = NOT_STARTED
    created_at: datetime = Field(default_factory=now)
    started_at: datetime | None = None
    finished_at: datetime | None = None
    expires_at: datetime | None = Field(
        default=None, description="When its result is removed. It is set when the job ends."
    )
    input: JobInput
    result: JobResult | None = None
    metrics: Metrics | None = None

    @property
    def ended(self) -> bool:
        return self.finished_at is not None

    @property
    def is_expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= now()

    @property
    def seconds_in_queue(self) -> float:
        """So far, of a job that is queued. The time of its earlier attempts does not count."""
        waited = now() - self.created_at
        for attempt in self.history:
            if attempt.finished_at:
                waited -= attempt.finished_at - attempt.started_at
        return max(waited.total_seconds(), 0)

    def without_timeline(self) -> Self:
        """For lists, in which hundreds of spans would outweigh all else."""
        if self.metrics is None:
            return self
        metrics = self.metrics.copy()
        metrics.pop("timeline", None)
        return self.model_copy(update={"metrics": metrics})
