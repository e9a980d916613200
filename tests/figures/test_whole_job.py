"""The figures of a whole job, and its timeline. No test depends on how long anything takes."""

import json
from itertools import pairwise

import pytest
from samples import limits_for, sort, write

from gpusort.devices import open_devices
from gpusort.devices.ledger import Interval
from gpusort.figures.timeline import Timeline, covered
from gpusort.report import DEVICE_PHASES, SORT_PHASES
from gpusort.tuning import Tuning

ROWS = 3_000


@pytest.fixture(params=["cpu:3", pytest.param("cuda:0/3", marks=pytest.mark.gpu)])
def trio(request, opened):
    return opened(request.param)


@pytest.fixture
def run(tmp_path):
    def run(group, suffix="csv", tier="device", **options):
        write(path := tmp_path / f"in.{suffix}", ROWS, plain=True)
        return sort(group, [path], tmp_path / "out", **limits_for(tier, group, [path]), **options)

    return run


@pytest.mark.parametrize("tier", ["device", "disk"])
@pytest.mark.parametrize("suffix", ["csv", "parquet", "flat.npy"])
def test_the_figures_follow_from_the_timeline(trio, run, suffix, tier):
    report = run(trio, suffix, tier)
    metrics = report["metrics"]
    whole, spans, seconds = metrics["whole_job"], metrics["timeline"], metrics["total_seconds"]
    assert json.loads(json.dumps(metrics, allow_nan=False)) == metrics
    assert (whole["seconds"], whole["scaling_efficiency"], whole["baseline_seconds"]) == (
        seconds,
        None,
        None,
    )
    assert whole["rows_per_second"] == pytest.approx(report["input"]["rows"] / seconds)
    assert whole["bytes_per_second"] == pytest.approx(report["input"]["bytes"] / seconds)
    computing = [
        own["seconds"]
        for device in metrics["devices"]
        for own in device["phases"]
        if own["name"] in DEVICE_PHASES
    ]
    assert 0 < whole["device_busy_fraction"] == pytest.approx(sum(computing) / (3 * seconds))
    assert whole["device_busy_fraction"] <= 1

    assert len(spans) < 500
    assert all(0 <= span["start"] <= span["end"] <= seconds for span in spans)
    assert covered((span["start"], span["end"]) for span in spans) >= 0.95 * seconds
    assert {span["device"] for span in spans} == {None, *(device.name for device in trio.devices)}
    on_host = {span["phase"] for span in spans if span["device"] is None}
    assert on_host == {"read", "write", *(["spill"] if tier == "disk" else [])}


def test_the_sorting_phases_cover_whole_rows(trio, run):
    report = run(trio, "bin", format="records")
    metrics, size = report["metrics"], report["input"]["bytes"]
    moved = {phase["name"]: phase["bytes"] for phase in metrics["phases"]}
    assert min(moved["runs"], moved["exchange"], moved["merge"]) >= 2 * size
    assert 0.5 * size < metrics["exchanged_bytes"] < size
    assert [device["rows"] for device in metrics["devices"]] == [ROWS // 3] * 3
    sorting = [phase["seconds"] for phase in metrics["phases"] if phase["name"] in SORT_PHASES]
    assert metrics["sort_seconds"] == pytest.approx(sum(sorting))


@pytest.mark.parametrize("suffix", ["csv", "flat.npy"])
def test_a_baseline_is_the_whole_job_again(trio, run, suffix, tmp_path):
    seen = []
    metrics = run(trio, suffix, baseline=True, progress=lambda *step: seen.append(step))["metrics"]
    whole = metrics["whole_job"]
    (span,) = (span for span in metrics["timeline"] if span["phase"] == "baseline")
    assert whole["seconds"] == pytest.approx(
        metrics["total_seconds"] - (span["end"] - span["start"]), abs=1e-5
    )
    assert 0 < whole["baseline_seconds"] < metrics["total_seconds"] - whole["seconds"]
    assert whole["scaling_efficiency"] == pytest.approx(
        whole["baseline_seconds"] / (3 * whole["seconds"])
    )
    assert len({fraction for phase, fraction in seen if phase == "baseline"}) > 3
    assert len(list(tmp_path.iterdir())) == 2


def test_a_baseline_reads_the_input_that_the_result_replaces(opened, tmp_path):
    (path := tmp_path / "in.txt").write_text("b\na\n")
    seen = set()
    sort(
        opened("cpu:3"), [path], path, baseline=True, progress=lambda *_: seen.add(path.read_text())
    )
    assert (seen, path.read_text()) == ({"b\na\n"}, "a\nb\n")


@pytest.mark.parametrize("suffix", ["csv", "parquet", "txt"])
def test_progress_rises_in_small_steps_from_the_first_batch_on(lone, run, suffix):
    seen = [0]
    limit = 200_000 if suffix == "csv" else 100_000
    run(lone, suffix, device=limit, progress=lambda _, fraction: seen.append(fraction))
    steps = [later - earlier for earlier, later in pairwise(seen)]
    assert 0 <= min(steps) <= max(steps) < 0.1
    assert seen[-1] == pytest.approx(1)


def test_many_spans_are_joined_until_they_are_few():
    timeline = Timeline()
    starts = [timeline.began + second**1.1 for second in range(3_000)]
    devices = {name: [Interval("runs", start, start + 0.5) for start in starts] for name in "ab"}
    spans = timeline.spans(devices, 10.0)
    assert 2 <= len(spans) < 500


@pytest.mark.parametrize(
    ("device_limit", "count"), [(None, 1), (2**22, 1), (500_000, 2), (90_000, 3)]
)
def test_a_further_device_comes_before_a_spill(trio, run, device_limit, count):
    metrics = run(trio, "bin", format="records", device=device_limit, device_count=None)["metrics"]
    assert (metrics["device_count"], metrics["baseline_device_count"]) == (count, count)
    assert ("spill" in {phase["name"] for phase in metrics["phases"]}) == (count == 3)


def test_the_default_count_follows_the_bytes(run):
    with open_devices("cpu:3", tuning=Tuning(bytes_per_cpu=150_000)) as group:
        wide = run(group, "bin", format="records", device_count=None)["metrics"]
        narrow = run(group, "matrix.npy", device_count=None)["metrics"]
    assert (wide["device_count"], narrow["device_count"]) == (2, 1)
