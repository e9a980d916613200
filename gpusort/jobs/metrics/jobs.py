"""What is counted of jobs, in the transactions that change their status, and so exactly once."""

from collections.abc import Iterator
from datetime import datetime

from prometheus_client.core import Metric
from redis import Redis
from redis.client import Pipeline

from gpusort.jobs.metrics import devices
from gpusort.jobs.metrics.totals import Counter, Histogram, Totals, decades
from gpusort.jobs.record import MOST_LOSSES, JobRecord
from gpusort.report import PHASES, DeviceKind, Metrics

_DEVICES = ("device_kind", "device_count")
_JOB_SECONDS = decades(-3, 4, (1, 2, 5))
_RATIOS = (0.001, 0.003, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)
_EFFICIENCIES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95, 1.0, 1.1, 1.5)

_SUBMITTED = Counter("gpusort_submitted_jobs", "Jobs that were accepted.")
_ENDED = Counter("gpusort_jobs", "Jobs that have ended.", ("status",))
_FAILURES = Counter("gpusort_job_failures", "Jobs that have failed.", ("cause",))
_RETRIES = Counter("gpusort_job_retries", "Running jobs that were queued again.", ("cause",))
_ROWS = Counter("gpusort_sorted_rows", "Input rows of succeeded jobs.")
_BYTES = Counter("gpusort_sorted_bytes", "Input bytes of succeeded jobs.")
_EXCHANGED = Counter("gpusort_exchanged_bytes", "Bytes that devices took from other devices.")
_SPILLED = Counter("gpusort_spilled_bytes", "Bytes that succeeded jobs wrote to spill files.")
_WAIT = Histogram(
    "gpusort_job_wait_seconds", "From a job's acceptance to its first start.", (), _JOB_SECONDS
)
_DURATION = Histogram(
    "gpusort_job_duration_seconds", "From a succeeded job's start to its end.", (), _JOB_SECONDS
)
_PHASE = Histogram(
    "gpusort_job_phase_duration_seconds",
    "The busiest device's time in a phase, for each succeeded job.",
    ("phase",),
    decades(-5, 4, (1, 3)),
)
_WHOLE_SPEED = Histogram(
    "gpusort_whole_job_bytes_per_second",
    "Input bytes per second of the wall clock, for each succeeded job.",
    _DEVICES,
    decades(3, 12, (1, 2, 3, 5, 7)),
)
_WHOLE_BUSY = Histogram(
    "gpusort_whole_job_device_busy_ratio",
    "The share of the wall clock's time in which the devices computed, for each succeeded job.",
    _DEVICES,
    _RATIOS,
)
_WHOLE_EFFICIENCY = Histogram(
    "gpusort_whole_job_scaling_efficiency",
    "Speed-up by the wall clock per added device, for each job with a baseline. 1 is ideal.",
    _DEVICES,
    _EFFICIENCIES,
)
_WHOLE_JOB = _WHOLE_SPEED, _WHOLE_BUSY, _WHOLE_EFFICIENCY
_WORKERS_SPEED = Histogram(
    "gpusort_parts_job_bytes_per_second",
    "The same speed for each job into parts, by the number of workers that shared it.",
    ("worker_count",),
    _WHOLE_SPEED.bounds,
)
_SPEED = Histogram(
    "gpusort_job_rows_per_second",
    "Rows per second of sorting, for each succeeded job.",
    _DEVICES,
    decades(4, 12, (1, 2, 3, 5, 7)),
)
_BANDWIDTH = Histogram(
    "gpusort_job_bandwidth_bytes_per_second",
    "Device memory read and written per second of sorting, for each succeeded job.",
    _DEVICES,
    decades(7, 14, (1, 2, 3, 5, 7)),
)
_FRACTION = Histogram(
    "gpusort_job_bandwidth_ratio",
    "Bandwidth over the devices' copy rate, for each succeeded job.",
    _DEVICES,
    (*_RATIOS, 1.5),
)
_EFFICIENCY = Histogram(
    "gpusort_job_scaling_efficiency",
    "Speed-up over the baseline per added device, for each succeeded job. 1 is ideal.",
    (*_DEVICES, "basis"),
    _EFFICIENCIES,
)

_EXPECTED: dict[Counter | Histogram, tuple[str, ...]] = {
    _ENDED: ("succeeded", "failed", "canceled"),
    _FAILURES: ("input", "verification", "disk", "lost", "other"),
    _RETRIES: ("lost", "stopped"),
    _PHASE: PHASES,
}


def families(totals: Totals) -> Iterator[Metric]:
    counters = _SUBMITTED, _ENDED, _FAILURES, _RETRIES, _ROWS, _BYTES, _EXCHANGED, _SPILLED
    histograms = _WAIT, _DURATION, _PHASE, *_WHOLE_JOB, _SPEED, _BANDWIDTH, _FRACTION, _EFFICIENCY
    for metric in (*counters, *histograms, _WORKERS_SPEED):
        yield metric.family(totals, [(value,) for value in _EXPECTED.get(metric, ())])


def announce(redis: Redis, kind: DeviceKind, device_count: int, workers: int) -> None:
    """Create the series that a worker with so many devices, among so many workers, may add to."""
    with redis.pipeline() as transaction:
        for count in range(1, workers + 1):
            _WORKERS_SPEED.announce(transaction, (str(count),))
        for count in range(1, device_count + 1):
            for histogram in (*_WHOLE_JOB, _SPEED, _BANDWIDTH, _FRACTION):
                histogram.announce(transaction, (kind, str(count)))
            for basis in ("measured", "estimated") if count > 1 else ("single-device",):
                _EFFICIENCY.announce(transaction, (kind, str(count), basis))
        transaction.execute()


def count_submission(transaction: Pipeline) -> None:
    _SUBMITTED.increase(transaction)


def count_change(transaction: Pipeline, old: JobRecord, new: JobRecord) -> None:
    if new.ended:
        _ENDED.increase(transaction, (new.status,))
    if new.status == "running" and new.attempts == 1:
        _WAIT.observe(transaction, (), _seconds(new.created_at, new.started_at), new.id)
    elif new.status == "queued" and old.status == "running":
        _RETRIES.increase(transaction, ("lost" if new.losses > old.losses else "stopped",))
    elif new.status == "failed":
        _FAILURES.increase(transaction, (_cause_of_failure(new),))
    elif new.metrics:
        _count_success(transaction, new, new.metrics)


def _count_success(transaction: Pipeline, job: JobRecord, figures: Metrics) -> None:
    _ROWS.increase(transaction, amount=job.input.rows or 0)
    _BYTES.increase(transaction, amount=job.input.bytes)
    _EXCHANGED.increase(transaction, amount=figures.get("exchanged_bytes", 0))
    _SPILLED.increase(transaction, amount=figures.get("spilled_bytes", 0))
    _DURATION.observe(transaction, (), _seconds(job.started_at, job.finished_at), job.id)
    for phase in figures["phases"]:
        _PHASE.observe(transaction, (phase["name"],), phase["seconds"], job.id)
    used = figures["device_kind"], str(figures["device_count"])
    whole = figures["whole_job"]
    _WHOLE_SPEED.observe(transaction, used, whole["bytes_per_second"], job.id)
    _WHOLE_BUSY.observe(transaction, used, whole["device_busy_fraction"], job.id)
    if job.spec.in_parts:
        workers = (str(len(figures["workers"])),)
        _WORKERS_SPEED.observe(transaction, workers, whole["bytes_per_second"], job.id)
    if whole["scaling_efficiency"] is not None:
        _WHOLE_EFFICIENCY.observe(transaction, used, whole["scaling_efficiency"], job.id)
    if job.spec.output != "check":  # which spends no time on sorting
        _SPEED.observe(transaction, used, figures["rows_per_second"], job.id)
        _BANDWIDTH.observe(transaction, used, figures["bandwidth_bytes_per_second"], job.id)
        _FRACTION.observe(transaction, used, figures["bandwidth_fraction"], job.id)
        basis = figures["scaling_basis"]
        _EFFICIENCY.observe(transaction, (*used, basis), figures["scaling_efficiency"], job.id)
    assert job.worker
    devices.count_work(transaction, job.worker, figures["devices"])


def _cause_of_failure(job: JobRecord) -> str:
    assert job.error
    if job.losses >= MOST_LOSSES:
        return "lost"
    if cause := {403: "input", 409: "input", 422: "input", 507: "disk"}.get(job.error.status):
        return cause
    # A problem has no code, and its message is all that tells the two apart.
    return "verification" if "failed its verification" in job.error.detail else "other"


def _seconds(start: datetime | None, end: datetime | None) -> float:
    """Never negative, though the two may come from different hosts' clocks."""
    assert start
    assert end
    return max((end - start).total_seconds(), 0)
