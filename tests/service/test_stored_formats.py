"""What a release has stored opens whole in every later one.

stored/1/data is the data dir of a service that was killed, with its embedded Redis, and
stored/1/jobs.json is what that service showed. Never change a sample: add one for each new format.
"""

import json
import shutil
from pathlib import Path

from processes import from_npy, gpusort, to_npy, unused_port

STORED = Path(__file__).with_name("stored")
STOCK = b"item;price\nnut;10\nbolt;9,5\n"


def holds(shown, stored):
    """Later releases may show more fields."""
    if isinstance(stored, dict):
        return all(holds(shown[name], value) for name, value in stored.items())
    if isinstance(stored, list):
        return len(shown) == len(stored) and all(map(holds, shown, stored))
    return shown == stored


def test_format_1(processes):
    shutil.copytree(STORED / "1/data", processes.data_dir)
    jobs = json.loads((STORED / "1/jobs.json").read_text())
    statuses = ["succeeded", "succeeded", "failed", "running", "canceled", "queued"]
    assert [job["status"] for job in jobs] == statuses
    service = processes.serve("--devices", "cpu", "--api-keys", "sample-key")
    service.headers["Authorization"] = "Bearer sample-key"

    assert [job["id"] for job in service.get("/jobs").json()["jobs"]] == [
        job["id"] for job in jobs[::-1]
    ]
    assert all(holds(service.job(job["id"]), job) for job in jobs if job["finished_at"])
    table, array, running, queued = (
        service.get(service.job(jobs[index]["id"], wait=50)["result"]["url"]).content
        for index in (0, 1, 3, 5)
    )
    assert (table, queued) == (b"item;price\nbolt;9,5\nnut;10\n", b"item;price\nnut;10\n")
    assert (from_npy(array).tolist(), from_npy(running).tolist()) == ([3, 2, 1], [4, 5])

    files, headers = {"file": ("stock.csv", STOCK)}, {"Idempotency-Key": "sample"}
    assert (
        service.post("/sort?by=price", files=files, headers=headers).json()["id"] == jobs[0]["id"]
    )
    assert 'gpusort_jobs_total{status="succeeded"} 4.0' in service.get("/metrics").text


def test_jobs_of_format_1_keep_their_places_among_new_ones(processes):
    shutil.copytree(STORED / "1/data", processes.data_dir)
    succeeded, _, failed, running, canceled, queued = (
        job["id"] for job in json.loads((STORED / "1/jobs.json").read_text())
    )
    keys_file = processes.folder / "keys.toml"
    keys_file.write_text('[[keys]]\nname = "sample"\nkey = "sample-key"\n')
    api = processes.api_only("--keys-file", keys_file)
    api.headers["Authorization"] = "Bearer sample-key"
    normal, high = (api.submit(to_npy([2, 1]), priority=each) for each in ("normal", "high"))
    assert [api.job(each)["queue_position"] for each in (queued, high, normal)] == [0, 1, 2]
    named = [job["id"] for job in api.get("/jobs?name=stock").json()["jobs"]]
    assert named == [queued, canceled, failed, succeeded]
    assert [each["outcome"] for each in api.job(succeeded)["history"]] == ["succeeded"]
    assert api.job(canceled)["history"] == []
    api.process.terminate()
    api.process.wait()

    service = processes.serve("--devices", "cpu:1", "--keys-file", keys_file)
    service.headers["Authorization"] = "Bearer sample-key"
    jobs = [service.job(each, wait=50) for each in (queued, high, normal)]
    assert [job["status"] for job in jobs] == ["succeeded"] * 3
    assert jobs == sorted(jobs, key=lambda job: job["started_at"])
    history = service.job(running, wait=50)["history"]
    assert [each["outcome"] for each in history] == ["lost", "succeeded"]


def test_a_later_format_is_left_alone(tmp_path):
    (tmp_path / "format-version").write_text("2\n")
    outcome = gpusort("serve", "--port", unused_port(), "--data-dir", tmp_path)
    assert b"has format '2'" in outcome.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["format-version"]
