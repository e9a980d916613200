"""Each key sees its own jobs, and without keys other web sites see none."""

import hashlib
import time

import pytest
from processes import Processes, detail_of, eventually, to_npy

from gpusort.jobs.api_keys import ApiKey
from gpusort_app.http.access import Keys

KEYS = to_npy([3, 1, 2])
FIRST, SECOND = "first-secret", "second-secret"


def bearing(key, **others):
    return {"Authorization": f"Bearer {key}", **others}


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    with Processes(tmp_path_factory.mktemp("guarded")) as processes:
        yield processes.serve("--devices", "cpu", GPUSORT_API_KEYS=f"{FIRST}, {SECOND}")


@pytest.mark.parametrize(
    "headers", [{}, bearing("first"), bearing(f"{FIRST},{SECOND}"), {"Authorization": FIRST}]
)
def test_all_but_the_page_health_and_metrics_need_a_key(guarded, headers):
    paths = guarded.get("/openapi.json").json()["paths"]
    opened = set()
    for path, methods in paths.items():
        for method in methods:
            answer = guarded.request(method, path, headers=headers)
            if answer.is_success:
                opened.add(path)
                continue
            assert "API key" in detail_of(answer, 401)
            assert answer.headers["WWW-Authenticate"] == "Bearer"
    assert opened == {"/", "/healthz", "/readyz", "/metrics"}


def test_a_key_sees_only_its_own_jobs(guarded):
    def submit(key):
        headers = bearing(key, **{"Idempotency-Key": "shared", "Prefer": "wait=50"})
        return guarded.post("/sort", files={"file": ("private.npy", KEYS)}, headers=headers).json()

    own, other = submit(FIRST), submit(SECOND)
    posts = [("POST", "/cancel"), ("POST", "/ticket")]
    for method, path in [("GET", ""), ("GET", "/result"), *posts, ("DELETE", "")]:
        answer = guarded.request(method, f"/jobs/{other['id']}{path}", headers=bearing(FIRST))
        assert detail_of(answer, 404).startswith("There is no job")
    for key, job in ((FIRST, own), (SECOND, other)):
        (listed,) = guarded.get("/jobs", headers=bearing(key)).json()["jobs"]
        assert listed["id"] == job["id"]
        assert guarded.get(job["result"]["url"], headers=bearing(key)).is_success
    assert "private" not in guarded.get("/metrics").text


def test_a_ticket_opens_one_result_for_a_while(processes):
    service = processes.serve("--devices", "cpu", "--api-keys", f"{FIRST},{SECOND}")
    service.headers.update(bearing(SECOND))
    own, other, failed = (service.run(data)["id"] for data in (KEYS, KEYS, KEYS[:-1]))
    url = service.post(f"/jobs/{own}/ticket").json()["url"]
    assert "truncated" in detail_of(service.post(f"/jobs/{failed}/ticket"), 409)
    del service.headers["Authorization"]

    assert service.get(url).content == to_npy([1, 2, 3])
    expiry, signature = url.partition("ticket=")[2].split("-")
    keys = Keys([ApiKey(name="second", key=SECOND)])
    assert keys.ticket(keys.owner(SECOND), own, int(expiry)) == f"{expiry}-{signature}"
    expired = keys.ticket(keys.owner(SECOND), own, int(time.time()) - 1)
    for refused in (
        url.replace(own, other),
        url.replace("/result", ""),
        url.replace(expiry, str(int(expiry) + 1)),
        f"/jobs/{own}/result?ticket={expired}",
        f"/jobs/{own}/result?ticket=é",
    ):
        assert "API key" in detail_of(service.get(refused), 401)


def test_an_owner_is_spelt_as_stored_records_have_it():
    stored = hashlib.pbkdf2_hmac("sha256", FIRST.encode(), b"gpusort owner", 50_000, 16).hex()
    assert Keys([ApiKey(name="first", key=FIRST)]).owner(FIRST) == stored


def test_a_running_job_is_hidden_and_safe_from_other_keys(processes):
    service = processes.serve("--devices", "cpu", "--api-keys", f"{FIRST},{SECOND}")
    service.headers.update(bearing(FIRST))
    with service.stalled_jobs(KEYS) as (job_id,):
        seen = service.get("/workers", headers=bearing(SECOND)).json()["workers"]
        assert [worker["job"] for worker in seen + service.workers()] == [None, job_id]
        assert service.delete(f"/jobs/{job_id}", headers=bearing(SECOND)).status_code == 404
    assert service.job(job_id, wait=50)["status"] == "succeeded"


def test_no_key_is_logged_or_stored(capfd, processes):
    service = processes.serve("--devices", "cpu", GPUSORT_API_KEYS=FIRST)
    refusal = service.get("/jobs", headers=bearing(SECOND)).text
    service.headers.update(bearing(FIRST))
    jobs = [service.run(KEYS), service.run(KEYS[:-1])]
    eventually(lambda: service.job_folders() == {jobs[0]["id"]})  # inputs go after a job ends
    stored = [path.read_bytes() for path in service.data_dir.rglob("*") if path.is_file()]
    assert any(jobs[0]["id"].encode() in data for data in stored)
    with open(f"/proc/{service.workers()[0]['pid']}/environ", "rb") as environment:  # noqa: PTH123
        stored.append(environment.read())
    assert "secret" not in f"{refusal} {jobs} {stored} {capfd.readouterr()}".replace("SECRET", "")


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "script"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "rebound.example", "Origin": "http://rebound.example"},
        {"Host": "localhost.rebound.example:8000"},
    ],
)
def test_other_sites_can_neither_submit_nor_read(service, headers):
    job = service.run(KEYS)
    answers = [service.get(path, headers=headers) for path in ("/jobs", job["result"]["url"])]
    for answer in (*answers, service.post("/sort", content=KEYS, headers=headers)):
        assert "no API keys" in detail_of(answer, 403)
        assert "Access-Control-Allow-Origin" not in answer.headers
    assert service.get("/jobs").json()["jobs"][0]["id"] == job["id"]


def test_our_own_pages_and_links_to_them_are_let_in(service):
    link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    own = {"Origin": str(service.base_url).rstrip("/")}, {"Sec-Fetch-Site": "same-origin"}
    hosts = [{"Host": host} for host in ("localhost:8000", "[::1]:8000", "10.1.2.3", "api:8000")]
    for headers in (link, *own, *hosts):
        assert service.get("/jobs", headers=headers).is_success, headers
    assert service.post("/sort", content=KEYS, headers=link).status_code == 403


def test_names_that_the_operator_allows(processes):
    api = processes.api_only("--allow-hosts", "a.example,Sort.Example:8000")
    assert api.get("/jobs", headers={"Host": "sort.example:8000"}).is_success
    assert "--allow-hosts" in detail_of(api.get("/jobs", headers={"Host": "b.example"}), 403)


def test_names_stay_text(capfd, processes):
    service, column = processes.serve("--devices", "cpu"), "x\r\nForged: \x1b[2J"
    files = {"file": ("../../<b>%s$(id).csv", b"k\n2\n1\n")}
    good = service.post("/sort?download=true", files=files)
    bad = service.post(
        "/sort", params={"download": True, "by": column.replace(":", "")}, files=files
    )
    assert (good.content, "<b>" in str(good.headers)) == (b"k\n1\n2\n", False)
    assert "<b>%s$(id).csv" in detail_of(bad, 422)
    eventually(lambda: [path.name for path in service.files()] == ["result.csv"])
    assert [path.name for path in processes.folder.iterdir()] == ["data"]
    log = capfd.readouterr().err
    assert ("Forged" in log, "\nForged" in log, "\x1b" in log) == (True, False, False)
