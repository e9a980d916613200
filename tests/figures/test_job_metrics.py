"""A job's figures follow from its phases. No test here depends on how long anything takes."""

import json
from itertools import count, groupby

import numpy as np
import pytest
from sorting import random_bits

from gpusort.devices import open_devices
from gpusort.pipeline.files import sort_files
from gpusort.spec import SortSpec
from gpusort.tuning import Tuning

ROWS = 10_000
NPY_HEADER_BYTES = 128
KEYS = random_bits("u8", ROWS)
SORT_PHASES = {"encode", "runs", "split", "exchange", "merge"}


@pytest.fixture(scope="module")
def group():
    with open_devices("cpu:3", tuning=Tuning(rows_per_cpu=ROWS // 2)) as group:
        yield group


@pytest.fixture
def measure(tmp_path):
    def measure(group, keys=KEYS, progress=None, **options):
        np.save(tmp_path / "in.npy", keys)
        source, out, spec = tmp_path / "in.npy", tmp_path / "out.npy", SortSpec(**options)
        return sort_files([source], out, spec, group, progress=progress)["metrics"]

    return measure


def by_phase(metrics, figure):
    return {phase["name"]: phase[figure] for phase in metrics["phases"]}


def while_sorting(metrics, figure):
    return sum(value for name, value in by_phase(metrics, figure).items() if name in SORT_PHASES)


@pytest.mark.parametrize("rows", [0, ROWS])
def test_the_public_fields_are_plain_json(group, measure, rows):
    metrics = measure(group, KEYS[:rows], device_count=3)
    assert json.loads(json.dumps(metrics, allow_nan=False)) == metrics
    assert metrics.keys() >= {
        *("device_kind", "device_count", "devices", "total_seconds", "sort_seconds", "phases"),
        *("rows_per_second", "bandwidth_bytes_per_second", "bandwidth_fraction"),
        *("scaling_efficiency", "scaling_basis", "baseline_device_count"),
    }
    assert (metrics["device_kind"], metrics["device_count"]) == ("cpu", 3)


def test_shares_are_equal_even_when_all_keys_are(group, measure):
    devices = measure(group, np.zeros(ROWS), device_count=3)["devices"]
    assert [(device["name"], device["uuid"], device["rows"]) for device in devices] == [
        (f"cpu#{index}", None, rows) for index, rows in enumerate([3_333, 3_333, 3_334])
    ]


def test_a_phase_is_as_long_as_on_its_busiest_device(group, measure):
    metrics = measure(group, device_count=3)
    for figure, over_devices in [("seconds", max), ("bytes", sum)]:
        own = [by_phase(device, figure) for device in metrics["devices"]]
        for name, value in by_phase(metrics, figure).items():
            if name not in ("read", "write"):  # which are the host's
                assert value == over_devices(phases.get(name, 0) for phases in own)


def test_the_rounds_of_a_wide_key_add_up_on_each_device(group, measure):
    rows = np.stack([KEYS % 2 * np.uint64(2**64 - 1), KEYS], axis=1)
    metrics = measure(group, rows, device_count=2)
    moved = [by_phase(device, "bytes")["runs"] for device in metrics["devices"]]
    assert sum(moved) == by_phase(metrics, "bytes")["runs"] > 2 * 12 * ROWS


@pytest.mark.parametrize(
    ("rows", "asked", "used"), [(10, None, 1), (ROWS, None, 2), (10, 2, 2), (10, 99, 3)]
)
def test_the_device_count(group, measure, rows, asked, used):
    metrics = measure(group, KEYS[:rows], device_count=asked)
    assert metrics["device_count"] == len(metrics["devices"]) == used


@pytest.mark.parametrize("device_count", [1, 3])
def test_the_rates_follow_from_the_phases(group, measure, device_count):
    metrics = measure(group, device_count=device_count)
    seconds, moved = while_sorting(metrics, "seconds"), while_sorting(metrics, "bytes")
    assert metrics["sort_seconds"] == pytest.approx(seconds)
    assert metrics["rows_per_second"] == pytest.approx(ROWS / seconds)
    assert metrics["bandwidth_bytes_per_second"] == pytest.approx(moved / seconds)
    copy_rate = group.copy_rate(device_count)
    assert metrics["bandwidth_fraction"] == pytest.approx(moved / seconds / copy_rate)


@pytest.mark.parametrize(
    ("device_count", "peer_access", "between"),
    [(1, True, []), (3, True, ["split", "merge"]), (3, False, ["split", "exchange", "merge"])],
)
def test_only_phases_that_ran_are_reported(measure, device_count, peer_access, between):
    with open_devices("cpu:3", peer_access=peer_access) as group:
        moved = by_phase(measure(group, device_count=device_count), "bytes")
    assert list(moved) == ["read", "encode", "runs", *between, "verify", "write"]
    assert moved["read"] == moved["write"] == NPY_HEADER_BYTES + KEYS.nbytes
    for one_pass in moved.keys() & {"runs", "exchange", "merge"}:
        assert moved[one_pass] == 2 * KEYS.nbytes


@pytest.mark.parametrize("baseline", [False, True])
def test_one_device_scales_perfectly(group, measure, baseline):
    metrics = measure(group, device_count=1, baseline=baseline)
    assert (metrics["scaling_efficiency"], metrics["scaling_basis"]) == (1, "single-device")


@pytest.fixture
def steady(monkeypatch):
    """Devices whose clocks advance by one at each reading, so that every run costs the same."""
    with open_devices("cpu:3") as group:
        for device in group.devices:
            monkeypatch.setattr(device.ledger, "_now", count().__next__)
        yield group


def test_the_estimate_sets_local_work_against_all_work(steady, measure):
    metrics = measure(steady, device_count=3)
    seconds = by_phase(metrics, "seconds")
    assert (metrics["scaling_basis"], metrics["baseline_device_count"]) == ("estimated", 1)
    local = seconds["encode"] + seconds["runs"]
    assert metrics["scaling_efficiency"] == pytest.approx(local / metrics["sort_seconds"])


def test_a_baseline_is_a_second_sort_that_leaves_the_other_figures_alone(steady, measure):
    alone, plain = (measure(steady, device_count=used) for used in (1, 3))
    metrics = measure(steady, device_count=3, baseline=True)
    assert (metrics["scaling_basis"], metrics["baseline_device_count"]) == ("measured", 1)
    assert metrics["devices"] == plain["devices"]
    speed_up = alone["sort_seconds"] / plain["sort_seconds"]
    assert metrics["scaling_efficiency"] == pytest.approx(speed_up / 3)


def test_progress_only_rises_and_passes_through_every_phase(group, measure):
    seen = []
    measure(group, progress=lambda *step: seen.append(step), device_count=3, baseline=True)
    phases, fractions = zip(*seen, strict=True)
    assert list(fractions) == sorted(fractions)
    assert 0 <= fractions[0] < fractions[-1] <= 1
    assert [phase for phase, _ in groupby(phases) if phase != "encode"] == [
        *("read", "runs", "split", "merge", "verify", "write", "baseline")
    ]


def test_a_baseline_that_runs_out_of_memory_is_estimated(monkeypatch, measure):
    with open_devices("cpu:2") as group:
        lead = group.devices[0]
        upload = lead.upload

        def only_half(size, *arguments):
            if size > ROWS // 2:
                raise MemoryError
            return upload(size, *arguments)

        monkeypatch.setattr(lead, "upload", only_half)
        metrics = measure(group, device_count=2, baseline=True)
    assert (metrics["scaling_basis"], metrics["whole_job"]["baseline_seconds"]) == (
        "estimated",
        None,
    )
