"""A key's `max_stored`, and what else keeps one key's datasets from another."""

import gzip
import time

import pytest
import redis
from dataset_calls import begin, put, sort, upload
from processes import Processes, detail_of, eventually

from gpusort import ServiceError
from gpusort.jobs.quota import Quotas

KEYS_FILE = """
[[keys]]
name = "small"
key = "small"
max_stored = "10MB"

[[keys]]
name = "other"
key = "other"
"""
MB, RAW = 10**6, {"dtype": "i8"}
OTHER = {"Authorization": "Bearer other"}


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    with Processes(tmp_path_factory.mktemp("team")) as processes:
        (keys := processes.folder / "keys.toml").write_text(KEYS_FILE)
        keys.chmod(0o600)
        yield processes.serve("--keys-file", keys, "--devices", "cpu", "--max-upload", "15MB")


@pytest.fixture
def small(team):
    """It begins with nothing stored."""
    team.headers["Authorization"] = "Bearer small"
    for kind in ("jobs", "datasets"):
        for own in team.get(f"/{kind}").json()[kind]:
            team.delete(f"/{kind}/{own['id']}")
    return team


def has_room(service, size):
    answer = service.post("/datasets", json={"name": "probe", "bytes": size})
    if answer.is_success:
        return service.delete(answer.headers["Location"]).is_success
    assert "max_stored" in detail_of(answer, 413)
    return False


def has_just(service, size):
    return has_room(service, size) and not has_room(service, size + 1)


def test_a_key_sees_only_its_own_datasets(small):
    path = f"/datasets/{upload(small, 'a.txt', b'a')['id']}"
    for method, rest in (("GET", ""), ("GET", "/preview"), ("PUT", "/parts/0"), ("DELETE", "")):
        detail_of(small.request(method, path + rest, content=b"b", headers=OTHER), 404)
    detail_of(small.post("/sort", json={"dataset": path[-32:]}, headers=OTHER), 404)
    assert small.get("/datasets", headers=OTHER).json() == {"datasets": []}
    assert sort(small, {"id": path[-32:]}).content == b"a\n"


def test_a_dataset_counts_whole_from_its_start_until_it_is_deleted(small):
    dataset = begin(small, "a", 6 * MB)
    assert has_just(small, 4 * MB)
    assert small.post("/sort", content=bytes(12 * MB), params=RAW, headers=OTHER).is_success
    assert put(small, dataset, 0, bytes(6 * MB)).is_success
    assert has_just(small, 4 * MB)
    small.delete(f"/datasets/{dataset['id']}")
    assert has_just(small, 10 * MB)


def test_a_jobs_datasets_count_against_max_upload_together(small):
    dataset = upload(small, "a", bytes(8 * MB))
    assert "--max-upload" in detail_of(sort(small, dataset, dataset, **RAW), 413)


@pytest.mark.parametrize("framed", [bytes, lambda data: iter([data])], ids=["length", "chunks"])
def test_an_upload_counts_until_its_result_does(small, framed):
    job = small.run(framed(bytes(10 * MB)), limit=MB // 8, **RAW)
    assert has_just(small, 9 * MB)
    refused = small.post("/sort", content=framed(bytes(9 * MB + 8)), params=RAW)
    assert "stores 1,000,000 bytes" in detail_of(refused, 413)
    assert has_just(small, 9 * MB)
    small.delete(f"/jobs/{job['id']}")
    assert has_just(small, 10 * MB)


def test_a_repeat_needs_no_room(small):
    request = {"content": bytes(8 * MB), "params": RAW, "headers": {"Idempotency-Key": "once"}}
    first, second = (small.post("/sort", **request).raise_for_status().json() for _ in range(2))
    assert first["id"] == second["id"]


def test_results_cannot_fill_the_disk(small):
    dataset = upload(small, "a", bytes(6 * MB))
    answers = [small.post("/sort", json={"dataset": dataset["id"], **RAW}) for _ in range(3)]
    first, *others = (small.job(answer.json()["id"], wait=50) for answer in answers)
    assert first["status"] == "succeeded"
    assert all("no room for another result" in job["error"]["detail"] for job in others)


def test_a_result_that_is_too_large_by_itself_is_not_kept(small):
    files = {"file": ("a.gz", gzip.compress(bytes(12 * MB)))}
    answer = small.post("/sort", files=files, params=RAW | {"download": True})
    assert "12,000,000 bytes is over this key's max_stored" in detail_of(answer, 413)
    eventually(lambda: answer.headers["Gpusort-Job"] not in small.job_folders())


def test_a_result_that_is_compressed_is_not_judged_by_its_input(small):
    dataset = upload(small, "a", bytes(6 * MB))
    options = {"dataset": [dataset["id"]] * 2, "compression": "zstd", **RAW}
    job = small.job(small.post("/sort", json=options).json()["id"], wait=50)
    assert job["result"]["bytes"] < MB


def test_the_room_of_a_killed_apis_upload_comes_back(processes, monkeypatch):
    with redis.Redis.from_url(processes.own_redis()) as client:
        killed, living = Quotas(client), Quotas(client)
        assert killed.lease("key", "first", 100, least=1, most=60) == 60
        assert living.lease("key", "second", 100, least=1, most=60) == 40
        with pytest.raises(ServiceError, match="stores 100 bytes"):
            living.lease("key", "third", 100, least=1, most=1)
        later = time.time() + 61
        monkeypatch.setattr("gpusort.jobs.quota.time.time", lambda: later)
        living.renew_leases()
        assert living.lease("key", "third", 100, least=1, most=100) == 60
