"""Canceling, deleting, expiring and repeating a job."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta

import numpy as np
import pytest
from processes import SABOTAGE, detail_of, eventually, from_npy, to_npy

from gpusort.jobs import housekeeping
from gpusort.jobs.allowed import AllowedPlaces
from gpusort.jobs.connection import connect
from gpusort.jobs.data_dir import FolderDataDir
from gpusort.jobs.store import JobStore

KEYS = to_npy([3, 1, 2])
CANCEL_SECONDS = 2  # as promised
SLACK = 2


def test_a_canceled_job_never_starts_and_its_waiters_are_told(stack):
    api = stack.api
    with ThreadPoolExecutor() as clients:
        waiting = clients.submit(api.post, "/sort?download=true", content=KEYS)
        (job,) = eventually(lambda: api.get("/jobs").json()["jobs"])
        canceled = api.post(f"/jobs/{job['id']}/cancel").json()
        assert "canceled" in detail_of(waiting.result(), 409)
    assert (canceled["status"], api.files()) == ("canceled", [])

    stack.add_worker()
    later = api.run(KEYS)["id"]
    assert api.post(f"/jobs/{job['id']}/cancel").json() == api.job(job["id"]) == canceled
    assert api.get("/jobs?status=canceled").json()["jobs"] == [canceled]
    assert "already succeeded" in detail_of(api.post(f"/jobs/{later}/cancel"), 409)
    assert 'gpusort_jobs_total{status="canceled"} 1.0' in api.get("/metrics").text


@pytest.mark.parametrize(("fate", "is_replaced"), [("crawl", False), ("hang", True)])
def test_cancel_stops_a_running_job(processes, fate, is_replaced):
    service = processes.serve("--devices", "cpu:2", **SABOTAGE)
    job_id, next_up = service.submit_named(f"{fate}@write"), service.submit_named("harmless")
    eventually(lambda: service.job(job_id)["progress"]["phase"] == "write")
    canceled = service.post(f"/jobs/{job_id}/cancel").json()

    def has_let_go():
        is_gone = canceled["worker"] not in [worker["name"] for worker in service.workers()]
        return is_gone or service.job(next_up)["status"] != "queued"

    eventually(has_let_go, CANCEL_SECONDS + SLACK)
    assert (service.rightly_sorted(next_up)["worker"] != canceled["worker"]) == is_replaced
    assert (canceled["status"], service.job(job_id)) == ("canceled", canceled)
    assert service.job_folders() == {next_up}


def test_delete_leaves_nothing(stack):
    stack.add_worker(**SABOTAGE)
    api = stack.api
    job_ids = [api.submit_named(name) for name in ("done", "crawl@write", "queued")]
    eventually(lambda: api.job(job_ids[1])["progress"]["phase"] == "write")
    for job_id in reversed(job_ids):
        assert api.delete(f"/jobs/{job_id}").status_code == 204
        for answer in (api.get(f"/jobs/{job_id}/result"), api.delete(f"/jobs/{job_id}")):
            assert "no job" in detail_of(answer, 404)
    assert api.get("/jobs").json()["jobs"] == []
    eventually(lambda: not api.job_folders())
    with connect(stack.redis_url) as redis:
        assert redis.keys("*:job*") == []


def test_a_download_outlasts_its_job(service):
    keys = np.arange(2**23)
    job = service.run(to_npy(keys[::-1]))
    with service.stream("GET", job["result"]["url"]) as answer:
        service.delete(f"/jobs/{job['id']}")
        assert np.array_equal(from_npy(answer.read()), keys)


def test_a_result_expires_and_says_so(processes):
    service = processes.serve("--devices", "cpu", "--retention", "2s")
    job = service.run(KEYS)
    finished, expires = (
        datetime.fromisoformat(job[f"{own}_at"]) for own in ("finished", "expires")
    )
    assert expires - finished == timedelta(seconds=2)
    eventually(lambda: not service.job_folders(), 2 + 10)
    assert "expired at" in detail_of(service.get(job["result"]["url"]), 410)
    assert service.job(job["id"]) == job


def test_housekeeping_takes_only_what_is_old_and_ours(processes, monkeypatch):
    url = processes.own_redis()
    api, data_dir = (
        processes.api_only("--redis-url", url, "--retention", "1ms"),
        FolderDataDir(processes.data_dir),
    )
    queued, ended = api.submit(KEYS), api.submit(KEYS)
    api.post(f"/jobs/{ended}/cancel")
    api.process.terminate()
    api.process.wait()

    jobs, uploads = data_dir.jobs, data_dir.uploads
    kept = {jobs / queued: 9_000, jobs / "notes": 9_000, jobs / ("a" * 32): 900}
    kept |= {uploads / ("b" * 32): 9, (own := uploads / ("c" * 32)): 900}
    for folder, age in (kept | {jobs / ("d" * 32): 9_000, uploads / ("e" * 32): 90}).items():
        folder.mkdir(exist_ok=True)
        (folder / "input-0").touch()
        os.utime(folder, (time.time() - age,) * 2)
    monkeypatch.setattr(housekeeping, "RECORD_AFTERLIFE", timedelta(0))
    with connect(url) as redis:
        store = JobStore(redis)
        store.review_at(ended, datetime.now().astimezone())
        keeper = housekeeping.Housekeeping(
            store, data_dir, AllowedPlaces([], []), retention_seconds=3_600
        )
        keeper.own_uploads.add(own)
        keeper.sweep()
        assert [job.id for job in store.page("anonymous", None, 9).records] == [queued]
    assert {*jobs.iterdir(), *uploads.iterdir()} == set(kept)


def repeat(service, key, body=KEYS, **options):
    return service.post("/sort", content=body, params=options, headers={"Idempotency-Key": key})


def test_repeats_give_one_job(service):
    folders = service.job_folders()
    with ThreadPoolExecutor(8) as clients:
        (job_id,) = {own.json()["id"] for own in clients.map(repeat, [service] * 8, ["once"] * 8)}
    assert from_npy(repeat(service, "once", download=True).content).tolist() == [1, 2, 3]
    as_a_part = service.post("/sort", files={"file": KEYS}, headers={"Idempotency-Key": "once"})
    assert as_a_part.json()["id"] == job_id
    assert service.job_folders() - folders == {job_id}

    service.delete(f"/jobs/{job_id}")
    assert repeat(service, "once").json()["id"] != job_id


def test_a_key_serves_one_request(service):
    job_id, folders = repeat(service, "mine").json()["id"], service.job_folders()
    for other in (repeat(service, "mine", to_npy([3, 1, 4])), repeat(service, "mine", limit=2)):
        assert job_id in detail_of(other, 422)
    assert service.job_folders() <= folders
    assert "at most 255" in detail_of(repeat(service, "k" * 256), 422)
