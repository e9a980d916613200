from processes import detail_of, eventually, from_npy, to_npy

from gpusort.jobs.workers import LEASE_SECONDS

KEYS = to_npy([3, 1, 2])


def serve_with_workers(processes, count):
    service = processes.serve("--devices", f"cpu:{2 * count}", "--workers", count)
    eventually(lambda: len(service.workers()) == count)
    return service


def names(devices):
    return {device["name"] for device in devices}


def test_two_jobs_at_once_on_disjoint_devices(processes):
    service = serve_with_workers(processes, 2)
    with service.stalled_jobs(KEYS, KEYS) as job_ids:
        devices_of = {worker["job"]: names(worker["devices"]) for worker in service.workers()}

    first, second = (devices_of[job_id] for job_id in job_ids)
    assert (len(first), len(second), len(first | second)) == (2, 2, 4)
    for job_id in job_ids:
        job = service.job(job_id, wait=50)
        assert names(job["metrics"]["devices"]) <= devices_of[job_id]
        assert from_npy(service.get(job["result"]["url"]).content).tolist() == [1, 2, 3]
    assert [worker["job"] for worker in service.workers()] == [None, None]


def test_a_dead_worker_drops_out(stack):
    worker, api = stack.add_worker(), stack.api.wait_for("/readyz")
    worker.kill()
    eventually(lambda: not api.workers(), seconds=3 * LEASE_SECONDS)
    assert "No worker" in detail_of(api.get("/readyz"), 503)


def test_a_worker_that_is_told_to_stop_finishes_a_short_job(stack):
    worker, api = stack.add_worker(), stack.api.wait_for("/readyz")
    with api.stalled_jobs(KEYS) as (job_id,):
        worker.terminate()
    assert worker.wait(30) == 0
    assert (api.job(job_id)["status"], api.workers()) == ("succeeded", [])
