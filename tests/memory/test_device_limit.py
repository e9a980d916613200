"""Rounds that overlap, and a GPU's memory limit as a cap."""

import threading
import time

import numpy as np
import pytest
from samples import content, sort, write
from sorting import SHAPES, random_bits, stable_order

from gpusort import words
from gpusort.api import sort_array
from gpusort.devices import open_devices
from gpusort.devices.cpu import CpuDevice
from gpusort.limits import LEAST_DEVICE_BYTES, Limits
from gpusort.tuning import Tuning
from gpusort.words import job


@pytest.fixture(params=["cpu:3", pytest.param("cuda:0/3", marks=pytest.mark.gpu)])
def twinned(request, monkeypatch):
    monkeypatch.setattr(CpuDevice, "twin", lambda _: CpuDevice(0, Tuning()))
    with open_devices(request.param) as group, group.within(Limits(device=100_000)):
        yield group


@pytest.mark.parametrize("indices", [False, True])
def test_two_rounds_are_under_way_at_once(twinned, indices, monkeypatch):
    keys, meeting, sort_round = random_bits("u8", 50_000), threading.Barrier(2), job.sort
    first_two = iter([meeting.wait] * 2)

    def meeting_first(*arguments):
        next(first_two, float)(20)
        return sort_round(*arguments)

    monkeypatch.setattr(job, "sort", meeting_first)
    found = sort_array(keys, words.Request(indices=indices), twinned)
    assert np.array_equal(found, stable_order(keys) if indices else np.sort(keys))


@pytest.mark.parametrize("fault", ["progress", "write"])
def test_no_round_outlives_a_failure(twinned, fault):
    writing = []

    def write(start, chunk):
        writing.append(start)
        time.sleep(0.02)
        writing.remove(start)
        if fault == "write" and start == 0:
            raise InterruptedError

    def progress(phase, fraction):
        if fault == "progress" and fraction > 0.75:
            raise InterruptedError

    source = words.HostSource.of(random_bits("u8", 50_000))
    with pytest.raises(InterruptedError):
        words.SortInRuns(twinned, source, words.Request(), progress=progress).run(write)
    assert writing == []


@pytest.fixture
def peak():
    """The most that all pools have held at once, cached blocks included."""
    import cupy

    from gpusort.devices.cuda.memory import Memory

    cupy.get_default_memory_pool().free_all_blocks()
    pools, totals, allocate = set(), [0], Memory.allocate

    def watched(memory, size):
        block = allocate(memory, size)
        pools.update([memory._shared, memory._capped])
        totals.append(sum(pool.total_bytes() for pool in list(pools)))
        return block

    before = cupy.get_default_memory_pool().total_bytes()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Memory, "allocate", watched)
        yield lambda: max(totals) - before


@pytest.mark.gpu
@pytest.mark.parametrize("limit", [LEAST_DEVICE_BYTES, 2**27])
@pytest.mark.parametrize("indices", [False, True])
@pytest.mark.parametrize(
    "shape", ["uniform", "uniform uint32", "dense", "low entropy", "both zeros", "timestamps"]
)
def test_keys_keep_to_the_limit(opened, peak, shape, indices, limit):
    group, request = opened("cuda:0"), words.Request(indices=indices)
    keys = SHAPES[shape](np.random.default_rng(0), limit // 6)
    with group.within(Limits(device=limit)):
        found = sort_array(keys, request, group)
    assert limit / 4 < peak() <= limit + 2**12  # each device's report lies beside it
    assert found.tobytes() == sort_array(keys, request, group).tobytes()


@pytest.mark.gpu
@pytest.mark.parametrize("limit", [2**20, 2**22, 2**24])
@pytest.mark.parametrize("suffix", ["csv", "parquet", "txt", "fields.npy"])
def test_rows_keep_to_the_limit(opened, peak, suffix, limit, tmp_path):
    write(path := tmp_path / f"in.{suffix}", 30_000)
    by = "0" if suffix == "txt" else "day,word"
    sort(opened("cuda:0"), [path], tmp_path / "held", device=limit, by=by)
    assert 0 < peak() <= limit + 2**12
    sort(opened("cpu:1"), [path], tmp_path / "free", by=by)
    assert content(tmp_path / "held") == content(tmp_path / "free")
