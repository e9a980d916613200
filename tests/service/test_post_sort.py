import json
import os

import numpy as np
import pytest
from processes import detail_of, eventually, from_npy, to_npy

KEYS = to_npy([3, 1, 2])
DOWNLOAD = {"download": True}


def test_a_job_from_upload_to_result(service):
    answer = service.post("/sort", content=KEYS)
    assert answer.status_code == 202
    assert answer.json()["status"] == "queued"

    job = service.get(answer.headers["Location"], headers={"Prefer": "wait=50"}).json()
    assert (job["status"], job["attempts"], job["error"]) == ("succeeded", 1, None)
    assert (job["input"]["format"], job["input"]["bytes"]) == ("npy", len(KEYS))
    assert (job["input"]["rows"], job["result"]["rows"], job["result"]["verified"]) == (3, 3, True)
    assert job["progress"]["fraction"] == 1
    result = service.get(job["result"]["url"]).content
    assert len(result) == job["result"]["bytes"]
    assert from_npy(result).tolist() == [1, 2, 3]


def test_what_only_the_service_needs_stays_private(service):
    job = service.post("/sort", content=KEYS, headers={"Prefer": "wait=50"}).json()
    for shown in (job, service.job(job["id"]), service.get("/jobs").json()["jobs"][0]):
        assert not {"inputs", "result_path", "version"} & shown.keys()


def test_a_job_names_its_worker_and_only_the_list_leaves_out_its_timeline(service):
    job = service.run(KEYS, limit=2)
    assert job["metrics"]["workers"] == [{"name": job["worker"], "rows": 2}]
    assert job["metrics"].pop("timeline")
    assert service.get("/jobs").json()["jobs"][0] == job
    assert service.job(job["id"])["metrics"]["timeline"]


@pytest.mark.parametrize("prefer", ["wait=50", "respond-async, WAIT = 50", 'wait="50"; x=y'])
def test_prefer_wait(service, prefer):
    answer = service.post("/sort", content=KEYS, headers={"Prefer": prefer})
    assert (answer.status_code, answer.json()["status"]) == (200, "succeeded")


@pytest.mark.parametrize("prefer", ["wait=soon", "wait=-1", "await=50"])
def test_a_preference_that_is_not_understood_is_ignored(service, prefer):
    assert service.post("/sort", content=KEYS, headers={"Prefer": prefer}).status_code == 202


@pytest.mark.parametrize("rows", [0, 1, 3_000_001])
def test_raw_keys_in_a_chunked_body(service, rows):
    keys = np.random.default_rng(rows).integers(0, 2**63, rows)
    chunks = (chunk.tobytes() for chunk in np.array_split(keys, 7))
    answer = service.post("/sort", params={"dtype": "int64", **DOWNLOAD}, content=chunks)
    assert answer.content == np.sort(keys).tobytes()
    assert answer.headers["Content-Disposition"].endswith('.bin"')
    assert service.job(answer.headers["Gpusort-Job"])["result"]["rows"] == rows


@pytest.mark.parametrize("spec_at", [0, 1, 2])
def test_parts_sort_as_their_concatenation(service, spec_at):
    parts = [("file", ("a.npy", to_npy([5, 1]))), ("file", ("b.npy", to_npy([9, 3])))]
    parts.insert(spec_at, ("spec", (None, json.dumps({"descending": True}))))
    answer = service.post("/sort", params={"output": "indices", **DOWNLOAD}, files=parts)
    assert from_npy(answer.content).tolist() == [2, 0, 3, 1]


def test_data_that_looks_like_the_boundary(service):
    data = b"\r\n--edg\r\n-\r\n--edgE--" * 300_000
    answer = service.post(
        "/sort",
        params={"dtype": "uint8", **DOWNLOAD},
        headers={"Content-Type": "multipart/form-data; boundary=edge"},
        files={"file": ("a.bin", data)},
    )
    assert answer.content == np.sort(np.frombuffer(data, "u1")).tobytes()


def test_a_file_name_is_shown_but_never_used_as_a_path(service):
    name = "../../größe <b>.npy"
    answer = service.post("/sort", params=DOWNLOAD, files={"file": (name, KEYS[:-1])})
    assert name in detail_of(answer, 422)
    # Unlike rglob, this does not mind that the job's folder goes meanwhile.
    assert "größe" not in str(list(os.walk(service.data_dir.parent)))


def test_bad_data_fails_the_job_and_spares_the_worker(service):
    answer = service.post("/sort", params={"dtype": "int32", **DOWNLOAD}, content=b"12345")
    detail = detail_of(answer, 422)
    assert "multiple" in detail
    assert str(service.data_dir) not in detail

    job = service.job(answer.headers["Gpusort-Job"])
    assert (job["status"], job["error"], job["result"]) == ("failed", answer.json(), None)
    assert detail in detail_of(service.get(f"/jobs/{job['id']}/result"), 409)
    assert service.sort([2, 1]) == [1, 2]
    assert job["id"] not in service.job_folders()


def test_only_the_result_is_kept(service):
    folder = service.data_dir / "jobs" / service.run(KEYS)["id"]
    eventually(lambda: [path.name for path in folder.rglob("*")] == ["attempt-1", "result.npy"])


def test_progress_is_live(service):
    keys = np.random.default_rng(0).integers(0, 2**63, 2**24)
    job_id = service.submit(to_npy(keys), device_count=3, baseline=True)
    fractions = []
    while not (job := service.job(job_id, wait=0.02))["finished_at"]:
        fractions.append(job["progress"]["fraction"])
    assert fractions == sorted(fractions)
    assert any(0 < fraction < 1 for fraction in fractions)


@pytest.mark.parametrize("rows", [3, 2**19])
@pytest.mark.parametrize("is_chunked", [False, True])
def test_an_offer_of_http_2_is_passed_over(service, rows, is_chunked):
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": ""}
    data = to_npy(np.arange(rows)[::-1])
    body = iter([data]) if is_chunked else data
    answer = service.post("/sort?download=true", content=body, headers=offer)
    assert answer.content == to_npy(np.arange(rows))
    assert service.get("/jobs", headers=offer).is_success


def test_names_that_are_not_unicode(service):
    files = {"file": ("a.csv", b"k\n"), "spec": (None, rb'{"date_format": "%d\ud800"}')}
    array = to_npy(np.zeros(1, [("abcdef", "i1")])).replace(b"abcdef", rb"\ud800")
    for request in ({"files": files}, {"content": array}):
        assert "Unicode" in service.post("/sort?download=true", **request).json()["detail"]
