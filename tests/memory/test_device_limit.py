"""Tasks that overlap on a device, and a GPU's memory limit as a cap."""

import threading

import numpy as np
import pytest
from samples import content, sort, write
from sorting import SHAPES

from gpusort import words
from gpusort.arrays import sort_array
from gpusort.limits import LEAST_DEVICE_BYTES, Limits


def test_another_thread_has_its_turn_during_a_transfer(lone):
    device, is_working = lone.devices[0], threading.Event()

    def work():
        with device.working(None):
            is_working.set()

    with device.working(None):
        (other := threading.Thread(target=work)).start()
        assert not is_working.wait(0.05)
        device.upload(2**20, np.dtype("u1"), lambda start, chunk: is_working.wait(20))
        assert is_working.is_set()
    other.join()


@pytest.mark.parametrize("phase", ["read", "write"])
def test_no_thread_outlives_a_failure(group, phase, tmp_path):
    def progress(now, fraction):
        if now == phase and fraction % 0.5 > 0.25:
            raise InterruptedError

    write(path := tmp_path / "in.txt", 1_000)
    with pytest.raises(InterruptedError):
        sort(group, [path], tmp_path / "out", device=40_000, progress=progress)
    assert not [own for own in threading.enumerate() if own.name.startswith("host")]
    assert list(tmp_path.iterdir()) == [path]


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


@pytest.mark.gpu
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_rows_are_sorted_in_memory_that_is_free_only_in_gaps(opened, peak, suffix, tmp_path):
    group, limit = opened("cuda:0"), 2**21
    device = group.devices[0]
    write(path := tmp_path / f"in.{suffix}", 30_000)
    with group.within(Limits(device=limit)):
        group.copy_rate(1)  # which is measured after a first job, in one block
        with device.claiming(limit), device.working(None):
            crumbs = [device.allocate(2**12, np.dtype("u1")) for _ in range(limit // 2**12)]
        del crumbs[1::2], crumbs[1::2], crumbs[1::2]  # so that no gap has over 28 KiB
        sort(group, [path], tmp_path / "held", device=limit, by="day,word")
    assert peak() <= limit + 2**12
    sort(opened("cpu:1"), [path], tmp_path / "free", by="day,word")
    assert content(tmp_path / "held") == content(tmp_path / "free")
