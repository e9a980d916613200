"""A job, as clients see it and as it is stored.

Stored records outlive releases. A field added here, or to the report types within, needs a
default, so that older records still load.
"""

import re
from datetime import UTC, datetime, timedelta
from typing import Literal, Self, TypeAlias

from pydantic import BaseModel, Field
from pydantic_core import to_json

from gpusort.jobs.problem import Problem, shortened
from gpusort.report import FileReport, KeyInfo, Metrics, WorkerShare
from gpusort.spec import FormatName, SortSpec

Status: TypeAlias = Literal["queued", "running", "succeeded", "failed", "canceled"]

JOB_ID = re.compile("[0-9a-f]{32}")
ANONYMOUS = "anonymous"  # the owner of jobs where there are no API keys
MOST_LOSSES = 3

_LONGEST_NAME = 1000
_MOST_KEY_BYTES = 16_000


def now() -> datetime:
    return datetime.now(UTC)


class JobProgress(BaseModel):
    """How far a job has come."""

    phase: str
    fraction: float = Field(description="Of the whole job, from 0 to 1.")


_QUEUED = JobProgress(phase="queued", fraction=0)


class JobInput(BaseModel):
    """The dataset. Its rows and keys are known once the job has succeeded."""

    format: FormatName
    bytes: int
    rows: int | None = None
    keys: list[KeyInfo] = []


class JobResult(BaseModel):
    """The sorted file."""

    url: str | None = Field(description="To download it. None if it went to a destination.")
    bytes: int
    rows: int
    verified: bool = Field(
        description="The rows handed to the writer were in order, and each was one whole row of "
        "the input. None was lost or repeated."
    )


class Job(BaseModel):
    """One sort, from its upload to its result."""

    id: str
    status: Status = "queued"
    attempts: int = Field(default=0, description="How many times a worker has started it.")
    worker: str | None = Field(default=None, description="The worker that took it.")
    spec: SortSpec
    error: Problem | None = None
    progress: JobProgress = _QUEUED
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

    def without_timeline(self) -> Self:
        """For lists, in which hundreds of spans would outweigh all else."""
        if self.metrics is None:
            return self
        metrics = self.metrics.copy()
        metrics.pop("timeline", None)
        return self.model_copy(update={"metrics": metrics})


class StoredInput(BaseModel):
    """An uploaded file. `name` is the user's, and only ever shown."""

    path: str
    name: str


class JobRecord(Job):
    """A job with what only the service needs. Paths are relative to the data dir."""

    version: Literal[1] = 1
    owner: str
    idempotency_key: str | None = None
    request_digest: str | None = None  # what a repeat under that key must match
    retention_seconds: float
    inputs: list[StoredInput]
    result_path: str | None = None
    has_claimed_destination: bool = False  # so it may have changed that, and cannot be canceled
    result_stamps: list[str] = []  # of the results that its attempts set out to publish there
    heartbeats: int = 0
    losses: int = 0  # attempts that ended with their worker

    def started(self, worker: str) -> Self:
        return self._with(
            status="running",
            attempts=self.attempts + 1,
            worker=worker,
            progress=JobProgress(phase="read", fraction=0),
            started_at=now(),
        )

    def progressed(self, phase: str, fraction: float) -> Self:
        progress = JobProgress(phase=phase, fraction=fraction)
        return self._with(progress=progress, heartbeats=self.heartbeats + 1)

    def claiming_destination(self, stamp: str) -> Self:
        return self._with(has_claimed_destination=True, result_stamps=[*self.result_stamps, stamp])

    def is_own_result(self, stamp: str | None) -> bool:
        """Of what lies at a destination that it has claimed. Older records have no stamps."""
        return stamp in self.result_stamps or not self.result_stamps

    def draft_owner(self, attempt: int) -> str:
        return f"{self.id}-{attempt}"

    def handed_back(self) -> Self:
        return self._with(status="queued", worker=None, started_at=None, progress=_QUEUED)

    def lost(self, cause: str) -> Self:
        """It is tried again, unless it may itself be what ends its workers."""
        counted = self._with(losses=self.losses + 1)
        if counted.losses < MOST_LOSSES:
            return counted.handed_back()
        detail = (
            f"The job lost its worker {MOST_LOSSES} times, so it is not tried again. Last, "
            f"{cause} in the phase {self.progress.phase!r}. It may need more memory than the "
            "workers have: check their logs, or sort it in parts."
        )
        return counted.failed(Problem.of(500, detail))

    def succeeded(self, report: FileReport, result_path: str | None) -> Self:
        result = JobResult(
            url=result_path and f"/jobs/{self.id}/result",
            bytes=report["result_bytes"],
            rows=report["result_rows"],
            verified=True,  # there is no report without it
        )
        assert self.worker
        metrics = report["metrics"].copy()
        # The library knows only the host, which may have several workers.
        metrics["workers"] = [WorkerShare(name=self.worker, rows=report["result_rows"])]
        keys = _keys_to_store(report["input"]["keys"])
        return self._ended(
            "succeeded",
            progress=JobProgress(phase="done", fraction=1),
            result_path=result_path,
            input=JobInput.model_validate({**report["input"], "keys": keys}),
            result=result,
            metrics=metrics,
        )

    def failed(self, problem: Problem) -> Self:
        return self._ended("failed", error=problem)

    def canceled(self) -> Self:
        return self._ended("canceled")

    def _ended(self, status: Status, **changes: object) -> Self:
        time = now()
        expiry = time + timedelta(seconds=self.retention_seconds)
        # The uploads are removed now, and there may be a thousand names of them.
        return self._with(status=status, finished_at=time, expires_at=expiry, inputs=[], **changes)

    def _with(self, **changes: object) -> Self:
        return self.model_copy(update=changes)


def _keys_to_store(keys: list[KeyInfo]) -> list[KeyInfo]:
    """The data decides how many there are and how long their names, but a record must be small."""
    kept, size = [], 0
    for key in keys:
        column, kind = (shortened(text, _LONGEST_NAME) for text in (key["column"], key["type"]))
        short = KeyInfo(column=column, type=kind)
        if (size := size + len(to_json(short))) > _MOST_KEY_BYTES:
            break
        kept.append(short)
    return kept
