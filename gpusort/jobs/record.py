"""A job as it is stored, and the steps of its life.

Stored records outlive releases. A field added here needs a default, so that older ones still load.
"""

import re
from datetime import datetime, timedelta
from pathlib import PurePosixPath
from typing import Literal, Self

from pydantic import BaseModel, Field, model_validator
from pydantic_core import to_json

from gpusort.jobs.allowed import PathRules
from gpusort.jobs.job import (
    NOT_STARTED,
    AttemptOutcome,
    Job,
    JobAttempt,
    JobInput,
    JobProgress,
    JobResult,
    now,
)
from gpusort.jobs.problem import Problem, shortened
from gpusort.report import FileReport, KeyInfo, WorkerShare
from gpusort.sharing.schedule import Schedule

JOB_ID = re.compile("[0-9a-f]{32}")
ANONYMOUS = "anonymous"  # the owner of jobs where there are no API keys
UNNAMED_UPLOAD = "the upload"  # what messages call a raw body
MOST_LOSSES = 3

_LONGEST_NAME = 1000
_MOST_KEY_BYTES = 16_000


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
    max_stored: int | None = None  # of its key
    inputs: list[StoredInput]
    path_rules: PathRules | None = None  # of its key, where keys have their own
    result_path: str | None = None
    has_claimed_destination: bool = False  # so it may have changed that, and cannot be canceled
    # Of the results that its attempts set out to publish there.
    result_stamps: list[str] = Field(default_factory=list)
    heartbeats: int = 0
    losses: int = 0  # attempts that ended with their worker
    schedule: Schedule | None = None  # while workers share it
    needs_one_worker: bool = False  # as an attempt to share it has found

    @model_validator(mode="after")
    def _fill_in(self) -> Self:
        """Sets `name`. A record from before inputs had names, or jobs had histories, gets what its
        other fields tell of them."""
        if "name" not in self.input.model_fields_set:
            names = self.spec.source or [stored.name for stored in self.inputs]
            self.input.name = input_name(names[0]) if names else None
        self.name = self.spec.name or self.input.name
        if self.worker and self.started_at and not self.history:
            self.history = [JobAttempt(worker=self.worker, started_at=self.started_at)]
            if self.finished_at and self.status in ("succeeded", "failed", "canceled"):
                self.history = self._history_after(self.status, self.finished_at)
        return self

    @property
    def index_entry(self) -> str:
        """What stands for it in Redis's sorted sets. It sorts by age and is unique, so it serves
        as a cursor too."""
        return f"{self.created_at:%Y%m%d%H%M%S%f}-{self.id}"

    @property
    def busy_workers(self) -> list[str]:
        """Those that are at work on it now."""
        if self.schedule:
            return list(self.schedule.running)
        return [self.worker] if self.worker and self.status == "running" else []

    def started(self, worker: str) -> Self:
        time = now()
        return self._with(
            status="running",
            attempts=self.attempts + 1,
            worker=worker,
            history=[*self.history, JobAttempt(worker=worker, started_at=time)],
            progress=JobProgress(phase="read", fraction=0),
            started_at=time,
        )

    def progressed(self, phase: str, fraction: float) -> Self:
        progress = JobProgress(phase=phase, fraction=fraction)
        return self._with(progress=progress, heartbeats=self.heartbeats + 1)

    def scheduled(self, schedule: Schedule, phase: str | None = None) -> Self:
        """Its progress does not fall when a task must be done again."""
        fraction = max(self.progress.fraction, schedule.fraction)
        return self.progressed(phase or self.progress.phase, fraction)._with(schedule=schedule)

    def unshared(self, reason: str) -> Self:
        """If its tasks have begun, it starts again."""
        *earlier, last = self.history
        last = last.model_copy(update={"cause": f"it needs one worker, since {reason}"})
        alone = self._with(needs_one_worker=True, history=[*earlier, last])
        return alone.handed_back() if self.schedule else alone

    def without_member(self, worker: str, cause: str | None = None) -> Self:
        """With a `cause`, the worker was lost. That costs only its task, unless the task may itself
        be what ends its workers."""
        assert self.schedule is not None
        schedule = self.schedule.without(worker, is_lost=cause is not None)
        if cause and MOST_LOSSES in schedule.losses.values():
            return self._with(losses=MOST_LOSSES - 1).lost(cause)
        return self.scheduled(schedule)

    def claiming_destination(self, stamp: str) -> Self:
        return self._with(has_claimed_destination=True, result_stamps=[*self.result_stamps, stamp])

    def is_own_result(self, stamp: str | None) -> bool:
        """Of what lies at a destination that it has claimed. Older records have no stamps."""
        return stamp in self.result_stamps or not self.result_stamps

    def draft_owner(self, attempt: int) -> str:
        return f"{self.id}-{attempt}"

    def handed_back(self) -> Self:
        history = self._history_after("stopped", now())
        return self._with(
            status="queued",
            worker=None,
            started_at=None,
            progress=NOT_STARTED,
            history=history,
            schedule=None,
        )

    def lost(self, cause: str) -> Self:
        """It is tried again, unless it may itself be what ends its workers."""
        history = self._history_after("lost", now(), cause)
        counted = self._with(losses=self.losses + 1, history=history)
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
        if self.schedule is None:  # the library knows only the host, which may have several workers
            metrics["workers"] = [WorkerShare(name=self.worker, rows=report["result_rows"])]
        keys = _keys_to_store(report["input"]["keys"])
        return self._ended(
            "succeeded",
            progress=JobProgress(phase="done", fraction=1),
            result_path=result_path,
            input=JobInput.model_validate(
                {**report["input"], "name": self.input.name, "keys": keys}
            ),
            result=result,
            metrics=metrics,
        )

    def failed(self, problem: Problem) -> Self:
        return self._ended("failed", error=problem)

    def canceled(self) -> Self:
        return self._ended("canceled")

    def _ended(self, status: Literal["succeeded", "failed", "canceled"], **changes: object) -> Self:
        time = now()
        expiry = time + timedelta(seconds=self.retention_seconds)
        changes.update(history=self._history_after(status, time), path_rules=None, schedule=None)
        # The uploads are removed now, and there may be a thousand names of them.
        return self._with(status=status, finished_at=time, expires_at=expiry, inputs=[], **changes)

    def _history_after(
        self, outcome: AttemptOutcome, time: datetime, cause: str | None = None
    ) -> list[JobAttempt]:
        """The history, with the attempt that is under way ended so, if there is one."""
        ending = {"finished_at": time, "outcome": outcome} | ({"cause": cause} if cause else {})
        return [each if each.outcome else each.model_copy(update=ending) for each in self.history]

    def _with(self, **changes: object) -> Self:
        return self.model_copy(update=changes)


def id_in(index_entry: bytes) -> str:
    return index_entry.decode().partition("-")[2]


def input_name(path: str) -> str | None:
    """The last step of a file's name, path or URL. None for an upload that came without one."""
    if path == UNNAMED_UPLOAD:
        return None
    # A name on a disk need not be UTF-8, but a record is JSON.
    return PurePosixPath(path).name.encode(errors="replace").decode() or None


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
