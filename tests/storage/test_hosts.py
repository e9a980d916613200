"""Processes that share a Redis and a storage, and nothing else."""

import os
import signal

import numpy as np
import psutil
import pytest
from processes import NAMED_KEYS, SABOTAGE, Processes, detail_of, eventually, gpusort, to_npy

from gpusort.jobs.data_dir import S3DataDir
from gpusort.storage import place
from gpusort.storage.scratch import remove_abandoned, scratch_folder


@pytest.fixture
def host(processes, s3):
    """Gives a new host: its processes, and the flags and variables that they need."""
    url = processes.own_redis()

    def host(name, data_dir):
        (home := processes.folder / name).mkdir()
        own = processes.enter_context(Processes(home))
        own.data_dir = data_dir
        local = dict.fromkeys(("HOME", "TMPDIR", "XDG_DATA_HOME", "GPUSORT_SPILL_DIR"), home)
        return own, local | s3.variables | SABOTAGE | {"GPUSORT_REDIS_URL": url}

    return host


def local_files(processes):
    return [name for _, _, names in os.walk(processes.folder) for name in names]


def test_two_apis_and_two_workers_of_which_one_is_killed(host, folder):
    hosts = [host(name, folder / "data") for name in ("api-1", "api-2", "gpu-1", "gpu-2")]
    workers = {own.worker(**variables).pid: (own, variables) for own, variables in hosts[2:]}
    one, other = (own.serve("--workers", 0, **variables) for own, variables in hosts[:2])
    eventually(lambda: len(one.workers()) == 2)

    doomed = one.submit_named("crawl@runs")
    eventually(lambda: other.job(doomed)["progress"]["phase"] == "runs")
    os.kill(pid := other.worker_of(doomed)["pid"], signal.SIGKILL)
    assert other.rightly_sorted(doomed)["attempts"] == 2
    (killed, variables) = workers[pid]
    assert bool(local_files(killed)) == folder.url.startswith("s3:")
    killed.worker(**variables)

    keys = np.random.default_rng(0).integers(0, 2**63, 1_200_000)  # over a download's window
    job = other.run(to_npy(keys))
    assert one.get(job["result"]["url"]).content == (expected := to_npy(np.sort(keys)))
    assert one.get(job["result"]["url"], headers={"Range": "bytes=9-99"}).content == expected[9:100]
    assert one.job(other.submit(to_npy(keys[:9])[:-1]), wait=50)["status"] == "failed"
    assert "gpusort_jobs_total" in one.get("/metrics").text
    one.delete(f"/jobs/{job['id']}")
    (own_id,) = (own.rpartition("/")[2] for own in folder.files.find(folder / "data/ids"))
    left = {"data/format-version", f"data/ids/{own_id}", f"data/jobs/{doomed}/attempt-2/result.npy"}
    eventually(
        lambda: (
            {own.partition(folder.url[5:] + "/")[2] for own in folder.files.find(folder.url)}
            == left
        )
    )
    eventually(lambda: not any(local_files(own) for own, _ in hosts))

    folder.files.rm_file(folder / max(left))
    assert "no longer" in detail_of(one.get(f"/jobs/{doomed}/result"), 410)


def test_a_destination_is_whole_whenever_its_worker_dies(processes, s3, allowed, on_disk, in_s3):
    flags = "--devices", "cpu:6", "--workers", 3, "--allow-path", allowed, "--allow-path", in_s3.url
    service = processes.serve(*flags, **s3.variables, **SABOTAGE)

    def submit(fate, destination, **options):
        options |= {"destination": destination, "part_rows": 600}
        files = {"file": (f"{fate}.npy", to_npy(NAMED_KEYS))}
        return service.post("/sort", params=options, files=files).raise_for_status().json()["id"]

    job_ids = [
        submit("kill@write", on_disk / "a"),
        submit("kill@synced", on_disk / "b"),
        submit("kill@uploading", in_s3 / "a"),
    ]
    eventually(lambda: "a/_UNFINISHED" in in_s3.contents())
    assert [service.job(job_id, wait=55)["attempts"] for job_id in job_ids] == [2, 2, 2]
    parts = {f"part-0000{i}.npy": to_npy(np.arange(1_000)[600 * i :][:600]) for i in range(2)}
    assert in_s3.contents() == {f"a/{name}": own for name, own in parts.items()}
    whole = {f"{folder}/{name}": own for folder in "ab" for name, own in parts.items()}
    assert on_disk.contents() == whole

    # A job that is canceled at the last moment writes nothing.
    job_id = submit("freeze@store", on_disk / "late")
    pid = eventually(
        lambda: service.job(job_id)["status"] == "running" and service.worker_of(job_id)
    )["pid"]
    eventually(lambda: psutil.Process(pid).status() == psutil.STATUS_STOPPED)
    service.post(f"/jobs/{job_id}/cancel").raise_for_status()
    os.kill(pid, signal.SIGCONT)
    eventually(lambda: len(os.listdir(on_disk.url)) == 2)  # noqa: PTH208
    assert on_disk.contents() == whole


@pytest.mark.usefixtures("own_s3_client")
def test_orphans_in_s3_are_those_untouched(in_s3, tmp_path):
    data_dir = S3DataDir(place.Place.of(in_s3.url), tmp_path)
    for name in ("a" * 32, "notes"):
        in_s3.put(f"jobs/{name}/input-0", b"1")
    assert list(data_dir.untouched_jobs(600)) == []
    assert list(data_dir.untouched_jobs(-9)) == ["a" * 32]


def test_a_data_dir_in_s3_that_cannot_be_used(s3, in_s3, tmp_path):
    in_s3.put("format-version", b"2\n")
    with Processes(tmp_path) as processes:
        worker = "worker", "--redis-url", processes.own_redis(), "--data-dir"
        for words, cause in (
            (("serve", "--data-dir", in_s3.url), b"--redis-url"),
            ((*worker, in_s3.url), b"has format '2'"),
            ((*worker, "s3://lake//data"), b"Bad --data-dir"),
        ):
            assert cause in gpusort(*words, "--spill-dir", tmp_path, **s3.variables).stderr


def test_a_scratch_folder_in_use_is_left_alone(tmp_path):
    with scratch_folder(tmp_path) as folder:
        remove_abandoned(tmp_path)
        assert folder.is_dir()
    assert not list(tmp_path.iterdir())
