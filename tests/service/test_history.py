"""What a job tells of its attempts. test_faults.py loses real workers."""

from datetime import UTC, datetime, timedelta

import pytest

from gpusort.jobs.job import JobInput
from gpusort.jobs.problem import Problem
from gpusort.jobs.record import JobRecord
from gpusort.spec import SortSpec

MIDNIGHT = datetime(2026, 1, 1, tzinfo=UTC)


@pytest.fixture
def job():
    return JobRecord(
        id="a",
        owner="mine",
        spec=SortSpec(),
        created_at=MIDNIGHT,
        input=JobInput(format="npy", bytes=0),
        inputs=[],
        retention_seconds=60,
    )


def told(job):
    stored = JobRecord.model_validate_json(job.model_dump_json())
    return [(each.worker, each.outcome, each.cause) for each in stored.history]


def test_each_attempt_keeps_its_own_outcome(job):
    job = job.started("a").lost("a device failed").started("b").handed_back()
    earlier = [("a", "lost", "a device failed"), ("b", "stopped", None)]
    assert told(job) == told(job.canceled()) == told(job.handed_back()) == earlier

    job = job.started("c")
    assert told(job) == [*earlier, ("c", None, None)]
    assert told(job.canceled()) == [*earlier, ("c", "canceled", None)]
    assert told(job.failed(Problem.of(422, "Bad."))) == [*earlier, ("c", "failed", None)]


def test_the_loss_that_fails_a_job_is_a_loss_too(job):
    for worker in "abc":
        job = job.started(worker).lost("it died")
    assert (job.status, told(job)) == ("failed", [(worker, "lost", "it died") for worker in "abc"])


def test_a_lost_attempt_is_not_time_in_the_queue(job, monkeypatch):
    def at(seconds):
        for name in ("gpusort.jobs.job.now", "gpusort.jobs.record.now"):
            monkeypatch.setattr(name, lambda: MIDNIGHT + timedelta(seconds=seconds))

    at(2)
    job = job.started("a")
    at(500)
    job = job.lost("it died")
    at(503)
    assert job.seconds_in_queue == 5
