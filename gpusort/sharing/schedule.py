"""Which tasks of a shared job wait, run and are done. It is part of the job's stored record.

Stored records outlive releases, so a field that is added here needs a default.
"""

from typing import Literal, NamedTuple, Self, TypeAlias

from pydantic import BaseModel

Stage: TypeAlias = Literal["runs", "split", "merge", "commit"]

# Where each stage begins and ends in the job's progress.
_PROGRESS: dict[Stage, tuple[float, float]] = {
    "runs": (0, 0.48),
    "split": (0.48, 0.5),
    "merge": (0.5, 0.98),
    "commit": (0.98, 1),
}


class Task(NamedTuple):
    """One try at a task."""

    stage: Stage
    number: int  # in its stage
    serial: int  # of all the job's tries; it names the files, so that no two write the same


class Next(NamedTuple):
    """What a split has decided: the merges, or the portions that must be sorted again."""

    stage: Literal["runs", "merge"]
    numbers: list[int]


class Running(BaseModel):
    number: int
    serial: int
    fraction: float = 0


class Schedule(BaseModel):
    """Its methods return a changed copy."""

    crew: str  # only workers that have this one can use each other's runs
    worker_count: int  # that it should have
    members: dict[str, float]  # the workers that it has, with the seconds that each has spent
    stage: Stage = "runs"
    waiting: list[int]
    running: dict[str, Running] = {}  # by the worker
    done: dict[Stage, list[int]]  # for each task, the serial of the try that counts, or 0
    losses: dict[int, int] = {}  # of workers, by the task of this stage that they ran
    last_serial: int = 0

    @classmethod
    def of(cls, portions: int, crew: str, members: list[str], worker_count: int) -> Self:
        return cls(
            crew=crew,
            worker_count=worker_count,
            members=dict.fromkeys(members, 0),
            waiting=list(range(portions)),
            done={"runs": [0] * portions, "split": []},
        )

    @property
    def fraction(self) -> float:
        start, end = _PROGRESS[self.stage]
        tasks = len(self.done[self.stage]) if self.stage in ("runs", "merge") else 1
        left = len(self.waiting) + sum(1 - own.fraction for own in self.running.values())
        return end - (end - start) * left / tasks

    @property
    def wanted_now(self) -> list[str]:
        """The members for which a task waits."""
        return [name for name in self.members if name not in self.running] if self.waiting else []

    def task_of(self, worker: str) -> Task | None:
        own = self.running.get(worker)
        return Task(self.stage, own.number, own.serial) if own else None

    def taken_by(self, worker: str) -> Self:
        own = Running(number=self.waiting[0], serial=self.last_serial + 1)
        running = self.running | {worker: own}
        return self._with(waiting=self.waiting[1:], running=running, last_serial=own.serial)

    def progressed(self, worker: str, fraction: float) -> Self:
        own = self.running[worker].model_copy(update={"fraction": fraction})
        return self._with(running=self.running | {worker: own})

    def finished(self, worker: str, seconds: float, decided: Next | None = None) -> Self:
        """For any task but the commit. The last of a stage opens the next."""
        own, serials = self.running[worker], list(self.done[self.stage])
        if decided:
            serials.append(own.serial)  # a job may be split several times
        else:
            serials[own.number] = own.serial
        after = self._with(
            members=self.members | {worker: self.members[worker] + seconds},
            running=self._running_without(worker),
            done=self.done | {self.stage: serials},
        )
        if after.waiting or after.running:
            return after
        if decided is None:
            return after._with(
                stage="split" if self.stage == "runs" else "commit", waiting=[0], losses={}
            )
        if decided.stage == "merge":
            after = after._with(done=after.done | {"merge": [0] * len(decided.numbers)})
        return after._with(stage=decided.stage, waiting=decided.numbers, losses={})

    def without(self, worker: str, *, is_lost: bool) -> Self:
        """Its task, if it has one, is the next to be taken."""
        members = {name: seconds for name, seconds in self.members.items() if name != worker}
        if (own := self.running.get(worker)) is None:
            return self._with(members=members)
        return self._with(
            members=members,
            running=self._running_without(worker),
            waiting=[own.number, *self.waiting],
            losses=self.losses | {own.number: self.losses.get(own.number, 0) + is_lost},
        )

    def filled_from(self, workers: list[str]) -> Self:
        others = [name for name in workers if name not in self.members]
        added = others[: self.worker_count - len(self.members)]
        return self._with(members=self.members | dict.fromkeys(added, 0))

    def _running_without(self, worker: str) -> dict[str, Running]:
        return {name: own for name, own in self.running.items() if name != worker}

    def _with(self, **changes: object) -> Self:
        return self.model_copy(update=changes)
