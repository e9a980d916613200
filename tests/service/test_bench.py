"""`gpusort bench`, on CPU threads."""

import json

import pytest
from processes import NAMED_KEYS, eventually, gpusort, to_npy


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bench") / "new folder"
    flags = "--devices cpu:3 --algorithm gpusort,classic --max-keys 1.2e4 --repeats 2"
    outcome = gpusort("bench", *flags.split(), "--out", folder)
    assert outcome.returncode == 0, outcome.stderr
    return outcome.stdout.decode(), folder, json.loads((folder / "bench.json").read_text())


def test_every_output_names_the_hardware(study):
    printed, folder, figures = study
    assert figures["device_kind"] == "cpu"
    assert figures["hardware"] == "3 CPU threads, no GPU"
    assert figures["hardware"] in printed
    for plot in ("bandwidth.png", "scaling.png"):
        assert (folder / plot).read_bytes().startswith(b"\x89PNG")


def test_strong_scaling_holds_the_keys_fixed(study):
    rows = [row for row in study[2]["strong_scaling"] if row["algorithm"] == "gpusort"]
    assert [(row["devices"], row["keys"]) for row in rows] == [(n, 12_000) for n in (1, 2, 3)]
    for row in rows:
        assert row["ideal_seconds"] == pytest.approx(rows[0]["seconds"] / row["devices"])
        assert row["efficiency"] == pytest.approx(row["ideal_seconds"] / row["seconds"])


def test_weak_scaling_holds_each_share_fixed(study):
    rows = [row for row in study[2]["weak_scaling"] if row["algorithm"] == "classic"]
    assert [row["keys"] for row in rows] == [4_000, 8_000, 12_000]
    assert {row["ideal_seconds"] for row in rows} == {rows[0]["seconds"]}


def test_the_classic_sort_moves_more_bytes_for_the_same_keys(study):
    moved = {
        row["algorithm"]: row["bytes_moved"]
        for row in study[2]["points"]
        if (row["devices"], row["keys"]) == (3, 12_000)
    }
    assert moved["classic"] > 4 * moved["gpusort"] > 0


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--device-counts 1,4", "too few for a count of 4"),
        ("--algorithm bogo", "'gpusort' or 'classic'"),
        ("--max-keys many", "max_keys"),
        ("--worker-counts 1,2", "server"),
        ("--max-keys 0", "greater than 0"),
        ("--algorithm classic --no-peer-access", "reach every other"),
    ],
)
def test_a_study_that_cannot_run_says_why(tmp_path, flags, cause):
    outcome = gpusort("bench", "--devices", "cpu:2", "--out", tmp_path, *flags.split())
    (message,) = outcome.stderr.decode().splitlines()
    assert outcome.returncode != 0
    assert cause in message


def test_a_services_workers_are_studied_on_one_job(processes, tmp_path):
    (lake := tmp_path / "lake").mkdir()
    (lake / "in.npy").write_bytes(to_npy(NAMED_KEYS))
    service = processes.serve("--devices", "cpu:2", "--workers", 2, "--allow-path", lake)
    eventually(lambda: len(service.workers()) == 2)
    job = {"source": str(lake / "in.npy"), "destination": str(lake / "out"), "part_rows": 100}
    flags = "--server", service.base_url, "--job", json.dumps(job), "--out", tmp_path
    outcome = gpusort("bench", *flags, "--repeats", 1)
    assert b"2 worker(s) on 1 host(s)" in outcome.stdout, outcome.stderr
    one, two = json.loads((tmp_path / "bench.json").read_text())["worker_scaling"]
    assert two["efficiency"] == pytest.approx(one["seconds"] / (2 * two["seconds"]))
    assert (tmp_path / "workers.png").read_bytes().startswith(b"\x89PNG")
    assert [len(own["metrics"]["workers"]) for own in service.get("/jobs").json()["jobs"]] == [2, 1]
