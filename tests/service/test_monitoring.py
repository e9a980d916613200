"""/metrics and the OpenAPI document."""

import json
import re
import subprocess

import numpy as np
import pytest
from processes import program, to_npy
from prometheus_client.openmetrics.parser import text_string_to_metric_families

from gpusort.jobs.record import Job
from gpusort.spec import SortSpec

KEYS = to_npy(np.arange(1000))
FIGURES = {
    "gpusort_job_bandwidth_bytes_per_second": "bandwidth_bytes_per_second",
    "gpusort_job_scaling_efficiency": "scaling_efficiency",
}


def samples(service, name, **labels):
    accept = {"Accept": "application/openmetrics-text; version=1.0.0"}
    families = text_string_to_metric_families(service.get("/metrics", headers=accept).text)
    return [
        sample
        for family in families
        for sample in family.samples
        if sample.name == name and labels.items() <= sample.labels.items()
    ]


def test_each_job_is_counted_once(processes):
    service = processes.serve("--devices", "cpu:2")
    assert [sample.value for sample in samples(service, "gpusort_jobs_total")] == [0, 0, 0]
    jobs = [service.run(KEYS, device_count=2, baseline=True) for _ in range(2)]
    service.run(KEYS[:-1])

    totals = samples(service, "gpusort_jobs_total")
    assert {total.labels["status"]: total.value for total in totals} == {
        "succeeded": 2,
        "failed": 1,
        "canceled": 0,
    }
    assert samples(service, "gpusort_job_scaling_efficiency_count", basis="measured")
    for name, figure in FIGURES.items():
        values = [job["metrics"][figure] for job in jobs]
        (total,) = samples(service, f"{name}_sum", device_kind="cpu", device_count="2")
        assert total.value == pytest.approx(sum(values))
        buckets = samples(service, f"{name}_bucket")
        for bucket in buckets:
            assert bucket.value == sum(value <= float(bucket.labels["le"]) for value in values)
        exemplars = {b.exemplar.labels["job_id"]: b.exemplar.value for b in buckets if b.exemplar}
        assert exemplars[jobs[-1]["id"]] == values[-1]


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
