"""/metrics and the OpenAPI document."""

import errno
import json
import re
import secrets
import shutil
import socket
import subprocess

import numpy as np
import psutil
import pytest
import redis
from processes import eventually, program, to_npy
from prometheus_client.openmetrics.parser import text_string_to_metric_families

from gpusort.errors import InputError
from gpusort.jobs.job import Job, JobInput
from gpusort.jobs.metrics import jobs, totals
from gpusort.jobs.metrics.requests import RequestTally
from gpusort.jobs.problem import Problem
from gpusort.jobs.record import MOST_LOSSES, JobRecord
from gpusort.jobs.store import JobStore
from gpusort.spec import SortSpec
from gpusort.words.verify import failure

KEYS = to_npy(np.arange(1000)[::-1])
FIGURES = {
    "gpusort_job_bandwidth_bytes_per_second": "bandwidth_bytes_per_second",
    "gpusort_job_bandwidth_ratio": "bandwidth_fraction",
    "gpusort_job_rows_per_second": "rows_per_second",
    "gpusort_job_scaling_efficiency": "scaling_efficiency",
}
WHOLE_JOB_FIGURES = {
    "gpusort_whole_job_bytes_per_second": "bytes_per_second",
    "gpusort_whole_job_device_busy_ratio": "device_busy_fraction",
    "gpusort_whole_job_scaling_efficiency": "scaling_efficiency",
}


class Scrape:
    def __init__(self, families):
        self.samples = [sample for family in families for sample in family.samples]

    def find(self, name, **labels):
        return [s for s in self.samples if s.name == name and labels.items() <= s.labels.items()]

    def value(self, name, **labels):
        (sample,) = self.find(name, **labels)
        return sample.value

    def by(self, label, name, **labels):
        return {sample.labels[label]: sample.value for sample in self.find(name, **labels)}

    def series(self):
        return {(sample.name, *sample.labels.items()) for sample in self.samples}


def scrape(service):
    accept = {"Accept": "application/openmetrics-text; version=1.0.0"}
    answer = service.get("/metrics", headers=accept).raise_for_status()
    return Scrape(text_string_to_metric_families(answer.text))


def seconds_of(phases, name=None):
    return sum(phase["seconds"] for phase in phases if name in (None, phase["name"]))


@pytest.mark.parametrize(
    ("devices", "kind"),
    [("cpu:2", "cpu"), pytest.param("cuda:0/2", "slice", marks=pytest.mark.gpu)],
)
def test_each_job_is_counted_once_in_series_that_began_at_zero(processes, devices, kind):
    service = processes.serve("--devices", devices, "--no-peer-access")
    before = scrape(service)
    done = [service.run(KEYS, device_count=2, baseline=True) for _ in range(2)]
    figures = [job["metrics"] for job in done]
    service.run(KEYS[:-1])
    after = scrape(service)

    ended = after.by("status", "gpusort_jobs_total")
    assert ended == {"succeeded": 2, "failed": 1, "canceled": 0}
    assert after.value("gpusort_job_failures_total", cause="input") == 1
    assert after.value("gpusort_submitted_jobs_total") == 3
    assert after.value("gpusort_job_wait_seconds_count") == 3
    assert after.value("gpusort_job_duration_seconds_count") == 2
    assert after.value("gpusort_sorted_rows_total") == 2000
    assert after.value("gpusort_sorted_bytes_total") == 2 * len(KEYS)
    exchanged = sum(own["exchanged_bytes"] for own in figures)
    assert after.value("gpusort_exchanged_bytes_total") == exchanged > 0
    for phase, seconds in after.by("phase", "gpusort_job_phase_duration_seconds_sum").items():
        assert seconds == pytest.approx(sum(seconds_of(own["phases"], phase) for own in figures))
    for shares in zip(*(own["devices"] for own in figures), strict=True):
        busy = after.value("gpusort_device_busy_seconds_total", device=shares[0]["name"])
        assert busy == pytest.approx(sum(seconds_of(share["phases"]) for share in shares))

    observed = {name: [own[figure] for own in figures] for name, figure in FIGURES.items()}
    for name, figure in WHOLE_JOB_FIGURES.items():
        observed[name] = [own["whole_job"][figure] for own in figures]
    for name, values in observed.items():
        labels = {"device_kind": kind, "device_count": "2"}
        labels |= {"basis": "measured"} if name == "gpusort_job_scaling_efficiency" else {}
        assert after.value(f"{name}_sum", **labels) == pytest.approx(sum(values))
        buckets = after.find(f"{name}_bucket", **labels)
        for bucket in buckets:
            assert bucket.value == sum(value <= float(bucket.labels["le"]) for value in values)
        exemplars = {b.exemplar.labels["job_id"]: b.exemplar.value for b in buckets if b.exemplar}
        assert exemplars[done[-1]["id"]] == values[-1]

    service.run(KEYS, device_count=1)
    service.run(KEYS, device_count=2)
    last = scrape(service)
    assert last.series() == before.series()
    assert last.by("device_count", "gpusort_whole_job_bytes_per_second_count") == {"1": 1, "2": 3}
    assert last.by("device_count", "gpusort_whole_job_scaling_efficiency_count") == {"1": 0, "2": 2}


@pytest.mark.gpu
def test_what_a_worker_tells_of_its_gpu(processes):
    import cupy

    service = processes.serve("--devices", "cuda:0/2")
    metrics = service.run(KEYS, device_count=2)["metrics"]
    assert metrics["exchanged_bytes"] == 1000 * 2  # every word, of two bytes, changes sides
    for device in metrics["devices"]:
        assert all(seconds_of(device["phases"], name) > 0 for name in ("runs", "merge", "verify"))
        size, free = (
            scrape(service).value(f"gpusort_device_memory_{name}_bytes", device=device["name"])
            for name in ("size", "free")
        )
        assert 0 < free < size == cupy.cuda.Device(0).mem_info[1]


def test_the_gauges_follow_the_queue_and_the_workers(stack):
    def gauges():
        names = "workers", "queued_jobs", "running_jobs"
        return [scrape(stack.api).value(f"gpusort_{name}") for name in names]

    assert gauges() == [0, 0, 0]
    job_id = stack.api.submit(KEYS)
    assert gauges() == [0, 1, 0]
    assert scrape(stack.api).value("gpusort_queue_age_seconds") > 0

    worker = stack.add_worker()
    assert stack.api.job(job_id, wait=50)["status"] == "succeeded"
    with stack.api.stalled_jobs(KEYS):
        assert gauges() == [1, 0, 1]
        busy = scrape(stack.api)
    assert busy.value("gpusort_queue_age_seconds") == 0
    for device in ("cpu#0", "cpu#1"):
        labels = {"host": socket.gethostname(), "device": device}
        size = busy.value("gpusort_device_memory_size_bytes", **labels)
        assert size == psutil.virtual_memory().total
        assert 0 < busy.value("gpusort_device_memory_free_bytes", **labels) < size
    size = busy.value("gpusort_data_dir_size_bytes")
    assert size == shutil.disk_usage(stack.api.data_dir).total
    assert 0 < busy.value("gpusort_data_dir_free_bytes") < size

    worker.terminate()
    worker.wait()
    assert gauges() == [0, 0, 0]
    assert not scrape(stack.api).find("gpusort_device_memory_size_bytes")

    stack.add_worker()
    busy_seconds = "device", "gpusort_device_busy_seconds_total"
    restarted = eventually(lambda: scrape(stack.api).by(*busy_seconds))
    assert restarted["cpu#0"] >= busy.by(*busy_seconds)["cpu#0"] > 0


def test_requests_of_all_api_processes_add_up_by_route(processes, stack):
    second = processes.api_only("--redis-url", stack.redis_url)
    before = scrape(stack.api)
    for api in (stack.api, second):
        for number in range(3):
            api.get(f"/jobs/{number}")
            api.get(f"/no-such-route-{number}")
        api.request("PROPFIND", "/jobs")
        api.get("/jobs")
    second.process.terminate()  # which sends what it has not yet sent
    second.process.wait()

    def answers(method, route):
        return scrape(stack.api).by(
            "code", "gpusort_http_requests_total", method=method, route=route
        )

    eventually(lambda: answers("GET", "/jobs")["2xx"] == 2)
    assert answers("GET", "/jobs/{job_id}") == {"2xx": 0, "3xx": 0, "4xx": 6, "5xx": 0}
    assert answers("other", "other") == {"2xx": 0, "3xx": 0, "4xx": 8, "5xx": 0}
    after = scrape(stack.api)
    assert after.value("gpusort_http_request_duration_seconds_count", route="other") == 8
    assert after.series() == before.series()


def test_requests_are_sent_in_batches_that_count_once(processes):
    client = redis.Redis.from_url(processes.own_redis(), socket_timeout=1)
    tally = RequestTally(client, {("GET", "/")})

    def counted():
        shown = Scrape(tally.families(totals.read(client)))
        return shown.value("gpusort_http_requests_total", route="/", code="2xx")

    for _ in range(100):
        tally.note("GET", "/", 200, 0.01)
    assert client.dbsize() == 0
    tally.send()
    assert counted() == 100

    changes = client.info()["rdb_changes_since_last_save"]
    tally.send()
    assert client.info()["rdb_changes_since_last_save"] == changes

    def lose_the_answer(*arguments):
        del client.transaction
        client.transaction(*arguments)
        raise redis.TimeoutError

    def refuse(*_):
        del client.transaction
        raise redis.ConnectionError

    for fault in (lose_the_answer, refuse):
        client.transaction = fault
        tally.note("GET", "/", 200, 0.01)
        with pytest.raises(redis.RedisError):
            tally.send()
        tally.note("GET", "/", 200, 0.01)
        tally.send()
    assert counted() == 104


def test_failures_and_retries_are_counted_by_cause(processes):
    client = redis.Redis.from_url(processes.own_redis())
    store = JobStore(client)

    def attempts(*outcomes):
        job = JobRecord(
            id=secrets.token_hex(16),
            spec=SortSpec(),
            input=JobInput(format="npy", bytes=0),
            owner="anonymous",
            retention_seconds=60,
            inputs=[],
        )
        store.submit(job, most_queued=10)
        for outcome in outcomes:
            store.change(job.id, lambda job: job.started("host-1"))
            store.change(job.id, outcome)

    full = OSError(errno.ENOSPC, "No space left on device")
    for error in (failure("its keys differ"), InputError("Bad."), full, KeyError()):
        attempts(lambda job, error=error: job.failed(Problem.from_error(error)))
    attempts(*[lambda job: job.lost("its worker died")] * MOST_LOSSES)
    attempts(JobRecord.handed_back, JobRecord.canceled)

    shown = Scrape(jobs.families(totals.read(client)))
    causes = "verification", "input", "disk", "other", "lost"
    assert shown.by("cause", "gpusort_job_failures_total") == dict.fromkeys(causes, 1)
    assert shown.by("cause", "gpusort_job_retries_total") == {"lost": 2, "stopped": 1}
    assert shown.value("gpusort_jobs_total", status="canceled") == 1
    assert shown.value("gpusort_job_wait_seconds_count") == 6


def test_promtool_accepts_the_metrics(service):
    service.run(KEYS)
    check = [program("promtool"), "check", "metrics"]
    outcome = subprocess.run(check, input=service.get("/metrics").content, capture_output=True)
    assert outcome.returncode == 0, outcome.stderr


def test_the_openapi_document(service):
    assert service.get("/docs").is_success
    document = service.get("/openapi.json").json()
    references = set(re.findall(r'"#/components/schemas/([^"]+)"', json.dumps(document)))
    assert references <= document["components"]["schemas"].keys()
    assert "HTTPValidationError" not in references

    sort = document["paths"]["/sort"]["post"]
    parameters = {parameter["name"] for parameter in sort["parameters"]}
    assert parameters == {*SortSpec.model_fields, "download", "prefer", "idempotency-key"}
    for status in ("200", "202"):
        example = sort["responses"][status]["content"]["application/json"]["example"]
        assert Job.model_validate(example).model_fields_set == example.keys()


def test_a_check_is_no_sort_to_the_histograms(service):
    def observed(name):
        return sum(sample.value for sample in scrape(service).find(f"{name}_count"))

    names = "gpusort_job_rows_per_second", "gpusort_whole_job_bytes_per_second"
    sorts, whole_jobs = map(observed, names)
    service.run(KEYS, output="check")
    assert list(map(observed, names)) == [sorts, whole_jobs + 1]
