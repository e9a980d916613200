"""Whatever is killed, an accepted job ends, and never with a wrong file."""

import os
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest
from dataset_calls import begin, put
from processes import GPUSORT, SABOTAGE, detail_of, eventually, to_npy

RECOVERY_SECONDS = 15  # as promised
SLACK = 5


def is_in(service, job_id, phase):
    return service.job(job_id)["progress"]["phase"] == phase


def test_a_worker_killed_in_any_phase(processes):
    flags = "--devices", "cpu:6", "--workers", 3, "--no-peer-access"
    service = processes.serve(*flags, **SABOTAGE)
    eventually(lambda: len(service.workers()) == 3)
    job_ids = {}
    for phase in ("taken", "read", "encode", "runs", "split", "exchange", "merge", "verify"):
        job_ids[phase] = service.submit_named(f"kill@{phase}")
    job_ids |= {
        phase: service.submit_named(f"kill@{phase}") for phase in ("write", "synced", "ended")
    }

    attempts = {
        phase: service.rightly_sorted(job_id)["attempts"] for phase, job_id in job_ids.items()
    }
    assert attempts == dict.fromkeys(job_ids, 2) | {"taken": 1, "ended": 1}
    eventually(lambda: len(service.workers()) == 3 and len(service.files()) == len(job_ids))


def test_its_job_runs_again_in_time_and_a_slow_one_is_left_alone(processes):
    service = processes.serve("--devices", "cpu:2", "--workers", 2, **SABOTAGE)
    slow, doomed = service.submit_named("hang@runs"), service.submit_named("crawl@runs@2")
    eventually(lambda: is_in(service, slow, "runs") and is_in(service, doomed, "runs"))
    os.kill(service.worker_of(doomed)["pid"], signal.SIGKILL)
    eventually(lambda: service.job(doomed)["attempts"] == 2, RECOVERY_SECONDS + SLACK)
    assert [service.job(own)["status"] for own in (slow, doomed)] == ["running", "running"]
    assert service.job(slow)["attempts"] == 1
    job = service.job(doomed)
    lost, again = job["history"]
    assert (lost["outcome"], lost["cause"]) == ("lost", "its worker died or froze")
    assert (again["outcome"], again["worker"]) == (None, job["worker"])
    assert again["worker"] != lost["worker"]
    for job_id in (slow, doomed):
        service.delete(f"/jobs/{job_id}")


def test_serve_replaces_a_frozen_worker_and_no_other(processes):
    service = processes.serve("--devices", "cpu:2", "--workers", 2, **SABOTAGE)
    slow = service.submit_named("hang@runs")
    eventually(lambda: is_in(service, slow, "runs"))
    assert service.rightly_sorted(service.submit_named("freeze@write"))["attempts"] == 2
    assert (service.job(slow)["status"], service.job(slow)["attempts"]) == ("running", 1)
    service.delete(f"/jobs/{slow}")


def test_workers_that_wake_up_late_change_nothing(stack):
    service, pids = stack.api, [stack.add_worker(**SABOTAGE).pid for _ in range(3)]
    eventually(lambda: len(service.workers()) == 3)
    job_ids = [service.submit_named(f"freeze@{phase}") for phase in ("write", "synced")]
    jobs = [service.rightly_sorted(job_id) for job_id in job_ids]
    assert [job["attempts"] for job in jobs] == [2, 2]
    eventually(lambda: len(service.files()) == 2)
    written = {path: path.stat().st_mtime_ns for path in service.files()}

    for pid in pids:
        os.kill(pid, signal.SIGCONT)
    eventually(lambda: len(service.workers()) == 3)
    time.sleep(1)
    assert [service.rightly_sorted(job_id) for job_id in job_ids] == jobs
    assert {path: path.stat().st_mtime_ns for path in service.files()} == written
    assert 'gpusort_jobs_total{status="succeeded"} 2.0' in service.get("/metrics").text


def test_a_job_that_keeps_killing_its_worker(processes):
    service = processes.serve("--devices", "cpu:2", **SABOTAGE)
    poison, bad = service.submit_named("kill@runs@9"), service.submit(to_npy([1, 2])[:-1])
    assert service.rightly_sorted(service.submit_named("harmless"))["attempts"] == 1
    assert (service.job(bad)["status"], service.job(bad)["attempts"]) == ("failed", 1)
    job = service.job(poison, wait=55)
    assert (job["status"], job["attempts"]) == ("failed", 3)
    assert "lost its worker 3 times" in job["error"]["detail"]
    eventually(lambda: poison not in service.job_folders())


def test_a_bug_fails_the_job_and_shows_no_internals(capfd, processes):
    service = processes.serve("--devices", "cpu:2", **SABOTAGE)
    workers = service.workers()
    job = service.job(service.submit_named("bug@runs"), wait=50)
    assert (job["error"]["status"], job["attempts"]) == (500, 1)
    assert "KeyError" in job["error"]["detail"]
    assert "an internal name" not in job["error"]["detail"]
    assert "an internal name" in capfd.readouterr().err
    assert service.rightly_sorted(service.submit_named("harmless"))["worker"] == workers[0]["name"]


@pytest.mark.parametrize(
    ("devices", "spoil", "hang", "limit"),
    [
        ("cpu:2", "spoil", "hang", 3),
        pytest.param("cuda:0/2", "trap", "spin", 10, marks=pytest.mark.gpu),
    ],
)
def test_devices_that_fail_or_hang(stack, devices, spoil, hang, limit):
    worker = stack.add_worker("--devices", devices, "--job-timeout", limit, **SABOTAGE)
    api = stack.api.wait_for("/readyz")
    first = api.workers()[0]["name"]
    retried = api.rightly_sorted(api.submit_named(f"{spoil}@runs"))
    assert [each["cause"] for each in retried["history"]] == ["a device failed", None]

    hung, next_up = api.submit_named(f"{hang}@merge"), api.submit_named("harmless")
    error = api.job(hung, wait=limit + SLACK)["error"]
    assert f"time limit of {limit} s, in the phase 'merge'" in error["detail"]
    assert len({first, retried["worker"], api.rightly_sorted(next_up)["worker"]}) == 3
    assert worker.poll() is None


@pytest.mark.gpu
def test_running_out_of_gpu_memory_is_explained_and_spares_the_worker(processes):
    service = processes.serve("--devices", "cuda:0/2", **SABOTAGE)
    for phase in ("encode", "runs", "merge"):
        job = service.job(service.submit_named(f"exhaust@{phase}"), wait=50)
        assert "Stop other programs" in job["error"]["detail"]
        assert job["attempts"] == 1
        assert service.rightly_sorted(service.submit_named("harmless"))["worker"] == job["worker"]


@pytest.mark.parametrize("fate", ["crawl", "hang"])
def test_sigterm_hands_a_long_job_back(stack, fate):
    worker, api = stack.add_worker(**SABOTAGE), stack.api
    job_id = api.submit_named(f"{fate}@runs")
    eventually(lambda: is_in(api, job_id, "runs"))
    worker.terminate()
    assert worker.wait(7 + SLACK) == 0
    assert (api.job(job_id)["status"], api.workers()) == ("queued", [])
    stack.add_worker()
    assert api.rightly_sorted(job_id)["attempts"] == 2


def test_serve_killed_with_jobs_in_every_state(processes):
    service = processes.serve("--devices", "cpu:2", **SABOTAGE)
    job_ids = [service.submit_named(name) for name in ("done", "hang@write", "waiting")]
    eventually(lambda: is_in(service, job_ids[1], "write"))
    service.process.kill()
    service.process.wait()
    again = processes.serve("--devices", "cpu:2")
    assert [again.rightly_sorted(job_id)["attempts"] for job_id in job_ids] == [1, 2, 1]
    eventually(lambda: len(again.files()) == 3)


def test_redis_killed_while_jobs_run_and_wait(stack):
    stack.add_worker()
    api = stack.api.wait_for("/readyz")
    with ThreadPoolExecutor() as clients:
        with api.stalled_jobs(to_npy([2, 1])) as (running,):
            queued, waiting = api.submit_named("queued"), clients.submit(api.sort, [9, 8])
            eventually(lambda: len(api.get("/jobs").json()["jobs"]) == 3)
            stack.redis_process.kill()
            stack.redis_process.wait()
        for answer in (
            api.get("/readyz"),
            api.get("/jobs"),
            api.post("/sort", content=to_npy([1])),
        ):
            assert "Redis" in detail_of(answer, 503)
            assert answer.headers["Retry-After"]
        assert api.get("/healthz").is_success
        assert len(api.job_folders()) == 3
        time.sleep(10)  # for longer than a worker may be silent

        stack.start_redis()
        assert waiting.result() == [8, 9]
    assert (api.job(running)["status"], api.job(running)["attempts"]) == ("succeeded", 1)
    api.rightly_sorted(queued)


def test_a_worker_starts_afresh_while_redis_is_away(stack):
    worker, api = stack.add_worker("--job-timeout", "2s", **SABOTAGE), stack.api
    job_id = api.submit_named("hang@runs")
    eventually(lambda: is_in(api, job_id, "runs"))
    stack.redis_process.kill()
    eventually(lambda: "_GPUSORT_RESTARTED" in psutil.Process(worker.pid).environ())
    time.sleep(3)
    stack.start_redis()
    assert api.rightly_sorted(job_id)["attempts"] == 2


def test_a_frozen_redis_holds_no_request_up(stack):
    def is_refused_at_once():
        return stack.api.get("/jobs", timeout=1).status_code == 503

    stack.redis_process.send_signal(signal.SIGSTOP)
    try:
        eventually(is_refused_at_once, 10)
    finally:
        stack.redis_process.send_signal(signal.SIGCONT)
    eventually(lambda: stack.api.get("/jobs").is_success)


def test_those_who_wait_learn_of_their_jobs_when_serve_stops(processes):
    api, body = processes.api_only(), to_npy([1])
    with ThreadPoolExecutor() as clients:
        download = clients.submit(api.post, "/sort?download=true", content=body)
        patient = clients.submit(api.post, "/sort", content=body, headers={"Prefer": "wait=50"})
        eventually(lambda: len(api.get("/jobs").json()["jobs"]) == 2)
        api.process.terminate()
        assert download.result().headers["Gpusort-Job"] in detail_of(download.result(), 503)
        assert (patient.result().status_code, patient.result().json()["status"]) == (202, "queued")


def test_a_redis_that_may_forget_is_warned_of(capfd, processes):
    processes.api_only()
    assert "may lose" not in capfd.readouterr().err
    processes.api_only("--redis-url", processes.own_redis())
    assert "--appendfsync always" in capfd.readouterr().err


@pytest.mark.mounts
def test_a_full_disk(processes):
    processes.data_dir.mkdir()
    script = f'mount -t tmpfs -o size=64m small {processes.data_dir} && exec "$@"'
    on_small_disk = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"]
    if subprocess.run([*on_small_disk, "true"]).returncode:
        pytest.skip("needs user namespaces")
    service = processes.serve("--devices", "cpu", command=(*on_small_disk, *GPUSORT))

    megabyte = bytes(2**20)
    for body in (megabyte * 60, (megabyte for _ in range(70))):
        assert "full" in detail_of(service.post("/sort?dtype=uint8", content=body), 507)
    dataset = begin(service, "zeros", 2**26)
    answers = [put(service, dataset, number, megabyte * 16) for number in dataset["missing"]]
    assert (answers[0].status_code, "full" in detail_of(answers[-1], 507)) == (204, True)
    service.delete(f"/datasets/{dataset['id']}")
    for options in ({"dtype": "uint64"}, {"format": "records", "record_size": 1024}):
        job_id = service.submit(megabyte * 40, **options)
        error = eventually(lambda own=job_id: service.job(own).get("error"))
        assert (error["status"], "full" in error["detail"]) == (507, True)
        eventually(lambda: service.post("/sort?dtype=uint8&limit=0", content=b"1").is_success)
    keys = np.arange(2**21)
    assert service.wait_for("/readyz").sort(keys[::-1]) == keys.tolist()

    # Another program takes all that is left, and a job must go to make room.
    (job,) = service.get("/jobs?limit=1").json()["jobs"]
    filler = Path(f"/proc/{service.process.pid}/root{processes.data_dir}/filler")
    with filler.open("wb", buffering=0) as file:
        file.write(bytes(2**26))
    assert "full" in detail_of(service.post("/sort", content=to_npy([1])), 507)
    time.sleep(3)
    eventually(lambda: service.delete(f"/jobs/{job['id']}").is_success)
