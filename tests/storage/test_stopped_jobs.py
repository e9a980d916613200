"""What a job that is canceled, or loses its worker, leaves at its destination."""

import os
import signal

import numpy as np
import psutil
import pytest
from delta_tables import Table, with_days
from processes import NAMED_KEYS, SABOTAGE, Processes, detail_of, eventually, to_npy

from gpusort.jobs.connection import connect
from gpusort.jobs.problem import Problem
from gpusort.jobs.store import JobStore


@pytest.fixture(scope="module")
def redis_url(own_processes):
    return own_processes.own_redis()


@pytest.fixture(scope="module")
def own_processes(tmp_path_factory):
    with Processes(tmp_path_factory.mktemp("stopped")) as processes:
        yield processes


@pytest.fixture(scope="module")
def service(own_processes, redis_url, allowed):
    flags = "--devices", "cpu:1", "--redis-url", redis_url, "--allow-path", allowed
    return own_processes.serve(*flags, "--retention", 1, **SABOTAGE)


@pytest.fixture
def out(allowed, on_disk):
    return allowed / on_disk.url / "out.npy"


def frozen_worker(service):
    """One that an earlier test has killed may still be listed."""

    def frozen():
        workers = (
            psutil.Process(own["pid"]) for own in service.workers() if psutil.pid_exists(own["pid"])
        )
        return next((own for own in workers if own.status() == psutil.STATUS_STOPPED), None)

    return eventually(frozen)


@pytest.fixture
def frozen_in(service, out):
    """Gives a job whose worker stands still in this phase, and that worker."""

    def frozen_in(phase):
        files = {"file": (f"freeze@{phase}.npy", to_npy(NAMED_KEYS))}
        answer = service.post("/sort", params={"destination": out}, files=files)
        eventually(lambda: list(out.parent.iterdir()))
        return answer.json()["id"], frozen_worker(service)

    return frozen_in


def test_a_job_that_has_begun_to_publish_cannot_be_stopped(service, frozen_in, out):
    job_id, worker = frozen_in("claimed")
    answers = service.post(f"/jobs/{job_id}/cancel"), service.delete(f"/jobs/{job_id}")
    worker.resume()
    assert all("too late" in detail_of(answer, 409) for answer in answers)
    assert service.job(job_id, wait=50)["status"] == "succeeded"
    assert out.read_bytes() == to_npy(np.sort(NAMED_KEYS))


@pytest.mark.parametrize("end", ["cancel", "delete", "failure"])
def test_a_job_that_ends_without_its_worker_leaves_no_draft(
    service, redis_url, frozen_in, out, end
):
    job_id, worker = frozen_in("store")
    if end == "cancel":
        service.post(f"/jobs/{job_id}/cancel").raise_for_status()
    elif end == "delete":
        service.delete(f"/jobs/{job_id}").raise_for_status()
    else:
        JobStore(connect(redis_url)).change(job_id, lambda job: job.failed(Problem.of(500, "Lost")))
    eventually(lambda: not list(out.parent.iterdir()))
    worker.resume()
    assert (
        service.run(to_npy([2, 1]))["status"] == "succeeded"
    )  # so the worker is done with the first job
    assert not list(out.parent.iterdir())


def test_a_second_attempt_spares_what_another_has_written(service, redis_url, frozen_in, out):
    job_id, worker = frozen_in("claimed")
    os.kill(worker.pid, signal.SIGKILL)
    out.write_bytes(b"mine")
    JobStore(connect(redis_url)).change(job_id, lambda job: job.lost("it was killed"))
    assert service.job(job_id, wait=50)["error"]["status"] == 409
    assert [path.read_bytes() for path in out.parent.iterdir()] == [b"mine"]


@pytest.fixture
def table(on_disk):
    return with_days(Table(on_disk))


@pytest.fixture
def rewrite_frozen_in(service, table):
    def frozen_in(phase):
        places = {"source": table.url, "destination": table.url, "overwrite": True}
        return service.submit(None, name=f"freeze@{phase}", **places), frozen_worker(service)

    return frozen_in


def test_a_canceled_rewrite_leaves_the_table_as_it_was(service, rewrite_frozen_in, table):
    job_id, worker = rewrite_frozen_in("store")
    assert table.strays()
    service.post(f"/jobs/{job_id}/cancel").raise_for_status()
    eventually(lambda: not table.strays())
    worker.resume()
    assert service.sort([2, 1]) == [1, 2]  # so the worker is done with the first job
    assert (table.open().version(), table.strays()) == (2, set())


def test_a_rewrite_whose_worker_dies_at_its_commit_runs_again(
    service, redis_url, rewrite_frozen_in, table
):
    before = table.rows()
    job_id, worker = rewrite_frozen_in("claimed")
    assert "too late" in detail_of(service.post(f"/jobs/{job_id}/cancel"), 409)
    os.kill(worker.pid, signal.SIGKILL)
    JobStore(connect(redis_url)).change(job_id, lambda job: job.lost("it was killed"))
    assert service.job(job_id, wait=50)["status"] == "succeeded"
    assert (table.open().version(), table.rows()) == (3, before)
    table.open().vacuum(0, dry_run=False, enforce_retention_duration=False, full=True)
    assert (table.rows(), table.strays()) == (before, set())
