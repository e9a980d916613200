"""The memory limit holds, and spill files go away however a job ends."""

import json
import os
import re
import shutil
import signal
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from processes import SABOTAGE, Processes, eventually, gpusort, to_npy
from samples import sort, write

from gpusort import CapacityError, cgroups, limits
from gpusort.memory import spill

LIMIT = 32 * 2**20
PEAK, SLACK = 1.25, 0.1  # the promise, in limits


@pytest.fixture(scope="module")
def tight(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tight")
    with Processes(folder) as processes:
        flags = "--devices", "cpu:2", "--memory-limit", LIMIT, "--allow-path", folder
        service = processes.serve(*flags)
        service.pid = service.workers()[0]["pid"]
        service.idle = resident(service.pid, "VmRSS")
        yield service
    shutil.rmtree(folder)


def resident(pid, field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def lines(count, width):
    rows = np.random.default_rng(width).integers(ord("a"), ord("z"), (count, width), np.uint8)
    rows[:, -1] = ord("\n")
    return rows


def write_parquet(path, width=200, **options):
    rows = lines(10 * LIMIT // width, width)
    texts = pa.Array.from_buffers(pa.binary(width), len(rows), [None, pa.py_buffer(rows)])
    pq.write_table(pa.table({"k": rows[:, 0], "text": texts.cast(pa.binary())}), path, **options)


def write_short_then_long(path):
    """The file is tiny, since its one long value is in a dictionary."""
    rows = 10 * LIMIT // 20_000
    texts = pa.DictionaryArray.from_arrays([0] * 500 + [1] * rows, ["", "long" * 5_000])
    pq.write_table(pa.table({"k": texts, "n": range(len(texts))}), path, store_schema=False)


# Each is ten times the limit: how it is made, its options, and the share of its bytes in keys.
TENFOLD = {
    "keys.bin": (lambda path: lines(LIMIT // 8, 80).tofile(path), {"dtype": "uint64"}, 0),
    "equal.bin": (
        lambda path: lines(1, 200).repeat(LIMIT // 20, 0).tofile(path),
        {"record_size": 200},
        0.1,
    ),
    "long.txt": (lambda path: lines(80, LIMIT // 8).tofile(path), {}, 0),
    "short_then_long.parquet": (write_short_then_long, {"by": "k"}, 0.05),
    "skewed.parquet": (write_parquet, {"by": "k"}, 0.05),
    "long.parquet": (
        lambda path: write_parquet(path, LIMIT // 32, write_batch_size=1),  # a page for each row
        {"by": "k"},
        0,
    ),
}


@pytest.mark.parametrize("name", TENFOLD)
def test_ten_times_the_limit(tight, name):
    make, options, keys = TENFOLD[name]
    make(path := tight.data_dir.with_name(name))
    Path(f"/proc/{tight.pid}/clear_refs").write_text("5")  # forgets the peak so far
    job = tight.run(b"", source=str(path), **options)
    assert job["status"] == "succeeded", job["error"]
    assert resident(tight.pid, "VmHWM") - tight.idle <= (PEAK + SLACK) * LIMIT
    assert 0.95 < job["metrics"]["spilled_bytes"] / (10 * LIMIT) < 1.1 + keys
    path.unlink()
    tight.delete(f"/jobs/{job['id']}")


@pytest.mark.parametrize(
    ("name", "start", "filler", "end"),
    [
        ("tokens.jsonl", b'{"k": 1}\n{"k": 2, "v": [', b"0,", b"0]}\n"),
        ("quotes.csv", b'k\n"', b'"",', b'"\n'),
        ("line.txt", b"a\n", b"x" * 30, b"\n"),
    ],
)
def test_a_record_that_cannot_fit_is_refused_before_it_is_parsed(tight, name, start, filler, end):
    (path := tight.data_dir.with_name(name)).write_bytes(start + filler * (LIMIT // 24) + end)
    Path(f"/proc/{tight.pid}/clear_refs").write_text("5")
    job = tight.run(b"", source=str(path))
    assert re.search("needs .* of memory at once, but the memory limit", job["error"]["detail"])
    assert resident(tight.pid, "VmHWM") - tight.idle <= (PEAK + SLACK) * LIMIT


def test_spill_files_go_however_a_job_ends(processes, tmp_path):
    folder = tmp_path / "spill"
    flags = "--devices", "cpu:2", "--memory-limit", LIMIT, "--spill-dir", folder
    service = processes.serve(*flags, **SABOTAGE)
    pid, keys = service.workers()[0]["pid"], to_npy(np.arange(LIMIT // 8)[::-1])

    def is_spilling():
        links = []
        for descriptor in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(FileNotFoundError):
                links.append(descriptor.readlink())
        return any(own.parent == folder for own in links)

    def submit(fate):
        return service.post("/sort", files={"file": (f"{fate}.npy", keys)}).json()["id"]

    for fate, status in (("harmless", "succeeded"), ("bug@merge", "failed")):
        assert service.job(submit(fate), wait=50)["status"] == status
        eventually(lambda: not is_spilling())
    job_id = submit("crawl@merge")
    eventually(is_spilling)
    service.post(f"/jobs/{job_id}/cancel")
    eventually(lambda: not is_spilling())
    submit("crawl@merge")
    eventually(is_spilling)
    os.kill(pid, signal.SIGKILL)
    assert list(folder.iterdir()) == []


@pytest.mark.parametrize("suffix", ["csv", "parquet", "arrow", "flat.npy", "fields.npy"])
def test_too_little_disk_is_said_at_the_start(lone, suffix, tmp_path, monkeypatch):
    write(path := tmp_path / f"in.{suffix}", 30_000, plain=True)
    usage, fractions = shutil.disk_usage(tmp_path)._replace(free=9_000), [0]
    monkeypatch.setattr(spill.shutil, "disk_usage", lambda _: usage)
    with pytest.raises(CapacityError, match=r"needs at least .* which has 8.8 KiB free"):
        sort(lone, [path], tmp_path / "out", 50_000, 50_000, lambda _, own: fractions.append(own))
    assert max(fractions) <= 0.05
    assert list(tmp_path.iterdir()) == [path]


def test_the_command_takes_limits_and_refuses_bad_ones(tmp_path):
    np.save(path := tmp_path / "in.npy", np.arange(LIMIT // 8)[::-1])
    sorting = "sort", path, "-o", path, "--devices", "cpu:2"
    outcome = gpusort(*sorting, "--memory-limit", "32MiB", "--spill-dir", tmp_path, "--json")
    assert 0.8 * LIMIT < json.loads(outcome.stdout)["spilled_bytes"] <= LIMIT
    assert (np.diff(np.load(path)) == 1).all()
    for words, cause in (
        ((*sorting, "--memory-limit", "1MiB"), b"Give at least 32.0 MiB"),
        ((*sorting, "--gpu-memory-limit", "lots"), b"such as 512MiB"),
        ((*sorting, "--spill-dir", tmp_path / "none"), b"no folder"),
        ((*sorting, "--memory-limit", "1GiB", "--server", "127.0.0.1:1"), b"do not go with"),
        (("serve", "--data-dir", tmp_path, "--gpu-memory-limit", "1KiB"), b"too small"),
    ):
        outcome = gpusort(*words)
        assert (outcome.returncode, cause in outcome.stderr) == (2, True)


@pytest.mark.parametrize(
    ("line", "file"),
    [("0::/a/b", "a/memory.max"), ("4:memory:/a/b", "memory/a/b/memory.limit_in_bytes")],
)
def test_the_default_is_a_share_of_what_the_cgroup_allows(line, file, tmp_path, monkeypatch):
    (tmp_path / "own").write_text(f"1:cpu:/\n{line}\n")
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / "memory.max").write_text("max\n")
    (tmp_path / file).write_text(f"{psutil.Process().memory_info().rss + 10**9}\n")
    monkeypatch.setattr(cgroups, "_ROOT", tmp_path)
    monkeypatch.setattr(cgroups, "_OWN", tmp_path / "own")
    assert limits.Limits(sharers=2).host_bytes() == pytest.approx(0.3e9, rel=0.05)
