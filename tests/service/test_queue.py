"""Jobs that wait for a worker."""

import json
import zlib
from concurrent.futures import ThreadPoolExecutor

import redis
from processes import detail_of, eventually, to_npy

KEYS = to_npy([3, 1, 2])


def test_a_job_waits_as_json_until_a_worker_comes(stack):
    answer = stack.api.post("/sort", content=KEYS, headers={"Prefer": "wait=0.1"})
    job_id = answer.json()["id"]
    assert (answer.status_code, answer.json()["status"]) == (202, "queued")
    assert "queued" in detail_of(stack.api.get(f"/jobs/{job_id}/result"), 409)

    with redis.Redis.from_url(stack.redis_url) as server:
        call = json.loads(zlib.decompress(server.hget(f"rq:job:{job_id}", "data")))
        record = json.loads(server.get(f"gpusort:job:{job_id}"))
    assert [job_id] in call
    assert (record["version"], record["inputs"][0]["path"]) == (1, f"jobs/{job_id}/input-0")

    # Another host would mount the data dir elsewhere.
    stack.add_worker(data_dir=stack.api.data_dir.rename(stack.api.data_dir.with_name("mounted")))
    assert stack.api.job(job_id, wait=50)["status"] == "succeeded"


def test_more_waiters_than_threads(stack):
    def sort(number):
        return stack.api.sort([number, -1])

    with ThreadPoolExecutor(80) as clients:
        results = clients.map(sort, range(80))
        eventually(lambda: len(stack.api.get("/jobs?limit=100").json()["jobs"]) == 80)
        stack.add_worker()
        assert list(results) == [[-1, number] for number in range(80)]


def test_listing(stack):
    def listed(**query):
        page = stack.api.get("/jobs", params=query).json()
        rest = listed(**query | {"cursor": page["next"]}) if page["next"] else []
        return [[job["id"] for job in page["jobs"]], *rest]

    worker = stack.add_worker()
    a, b, c = (stack.api.run(data)["id"] for data in (KEYS, KEYS[:-1], KEYS))
    worker.terminate()
    assert worker.wait(30) == 0
    assert stack.api.workers() == []
    d = stack.api.submit(KEYS)

    assert listed() == [[d, c, b, a]]
    assert listed(limit=2) == [[d, c], [b, a]]
    assert listed(status="succeeded", limit=1) == [[c], [a]]
    assert listed(status="failed") == [[b]]
    assert listed(status="queued") == [[d]]
    assert listed(status="running") == [[]]
