"""Who shares a job, whose turn it is, and what a lost worker costs."""

from datetime import UTC, datetime

import pytest

from gpusort.jobs import teams
from gpusort.jobs.connection import connect
from gpusort.jobs.job import JobInput
from gpusort.jobs.record import JobRecord
from gpusort.jobs.recovery import STILL_LOOKS, Recovery
from gpusort.jobs.store import JobStore
from gpusort.jobs.workers import Lease
from gpusort.sharing.schedule import Schedule
from gpusort.spec import SortSpec
from gpusort.tuning import Tuning


def new_job(job_id, size=0, **options):
    spec, given = SortSpec(**{"part_rows": 1} | options), JobInput(format="npy", bytes=size)
    return JobRecord(
        id=job_id, owner=job_id[0], spec=spec, input=given, inputs=[], retention_seconds=60
    )


def shared(job, members="ab"):
    return job.started(members[0]).scheduled(Schedule.of(4, "crew", list(members), len(members)))


def taken(job, worker):
    return job.scheduled(job.schedule.taken_by(worker))


def lease(name, crew="crew"):
    return Lease(name=name, host="h", pid=1, ready_at=datetime.now(UTC), devices=[], crew=crew)


@pytest.mark.parametrize(
    ("size", "options", "team"),
    [
        (2**32, {}, "a"),
        (2**33, {}, "ab"),
        (2**40, {}, "abc"),
        (2**40, {"part_rows": None}, "a"),
        (2**40, {"worker_count": 1}, "a"),
        (0, {"worker_count": 4}, "abcd"),
        (0, {"worker_count": 99}, "abcdef"),
    ],
)
def test_a_job_gets_idle_workers_unless_it_asks_for_more(size, options, team):
    job = new_job("k1", size, **options).started("a")
    running = [job, new_job("k2").started("d"), shared(new_job("k3"), "ef")]
    alive = [*map(lease, "abcdef"), lease("g", "another")]
    wanted = teams.wanted_workers(job, Tuning())
    assert teams.choose_team(job, wanted, *teams.crew_members("crew", alive, running)) == list(team)


def test_keys_take_turns_and_each_has_its_own_order():
    running = [shared(new_job(own)) for own in ("k1", "k2", "m1")]
    running += shared(new_job("k3", priority="high")), shared(new_job("n1"), "bc")
    assert teams.next_job("a", running, {"m": 1}).id == "k3"
    assert teams.next_job("a", running[:3], {"m": 1}).id == "k1"
    assert teams.next_job("a", running, {"m": 1, "k": 2}).id == "m1"
    assert teams.next_job("d", running, {}) is None


def test_only_a_task_that_ends_three_workers_fails_its_job():
    job = shared(new_job("k1"), "abcdefg")
    for worker in "abcd":
        job = taken(job, worker)
    for worker in "abcd":
        job = job.without_member(worker, "it died")
    job = taken(job, "e").without_member("e", "it died")
    job = taken(job, "f").without_member("f")  # which was only told to stop
    assert (job.status, sorted(job.schedule.waiting)) == ("running", [0, 1, 2, 3])
    job = taken(job, "g").without_member("g", "it died")
    assert (job.status, job.schedule) == ("failed", None)
    assert "lost its worker 3 times" in job.error.detail


def test_a_job_waits_for_its_crew_and_starts_again_for_another(processes):
    with connect(processes.own_redis()) as redis:
        store = JobStore(redis)
        recovery = Recovery(store)

        def after_looks(*leases):
            for _ in range(STILL_LOOKS + 1):
                for own in leases:
                    store.workers.renew(own)
                recovery.look()
            for own in leases:
                store.workers.leave(own)
            return store.get("k1")

        store.submit(new_job("k1"), 9)
        store.change("k1", lambda job: job.started("a"))
        store.change("k1", lambda job: taken(job.scheduled(Schedule.of(4, "crew", ["a"], 2)), "a"))
        job = after_looks()
        assert (job.status, job.schedule.members, job.schedule.waiting) == (
            "running",
            {},
            [0, 1, 2, 3],
        )
        assert list(after_looks(*map(lease, "bcd")).schedule.members) == ["b", "c"]
        assert redis.llen("rq:queue:gpusort-b") == 1
        assert after_looks(lease("e", "another")).status == "queued"
