"""What only a GPU has: its fast paths and their fallbacks, streams, and CuPy arrays."""

import random
from collections import Counter

import numpy as np
import pytest
from sorting import SHAPES, check, random_bits, sort_on, stable_order

import gpusort
from gpusort.devices import Buffer, WordRun, open_devices
from gpusort.tuning import Tuning

pytestmark = pytest.mark.gpu


@pytest.fixture
def cupy():
    import cupy

    return cupy


@pytest.fixture
def launched(monkeypatch):
    """How often each kernel is launched."""
    from gpusort.devices.cuda.context import CudaContext

    names, launch = Counter(), CudaContext.launch

    def recording(device, program, name, blocks, *arguments):
        if blocks:
            names[name] += 1
        launch(device, program, name, blocks, *arguments)

    monkeypatch.setattr(CudaContext, "launch", recording)
    return names


def clump(size, bits, at):
    """Words that differ only in their low `bits`, and the two that widen the run's bounds."""
    words = random_bits("u8", size) >> 64 - bits | np.uint64(at)
    return np.concatenate([words, np.array([0, 2**64 - 1], "u8")])


@pytest.mark.parametrize(
    ("make", "passes"),
    [
        (lambda: random_bits("u8", 200_000), 1),
        (lambda: random_bits("u4", 3_200_000), 2),  # buckets that outgrow a tile
        (lambda: random_bits("u8", 2)[random_bits("?", 60_000) * 1], 2),  # equal words go home
        (lambda: clump(100_000, 20, 2**63), 2),  # even buckets would take 6
        (lambda: clump(100_000, 12, 2**64 - 2**12), 2),
        (lambda: random_bits("u2", 100_000), 0),  # too narrow to gain
    ],
)
def test_a_run_gets_the_passes_that_it_needs(lone, launched, make, passes):
    array = make()
    assert np.array_equal(sort_on(lone, array), np.sort(array))
    assert launched["scatter"] == passes
    check(lone, array)


def test_a_sample_that_misleads_costs_only_passes(lone, launched):
    # Each clump has under half the rows of the one round it, so buckets stay even.
    array = np.concatenate([clump(3**level * 7_000, 4 + 20 * level, 2**62) for level in range(4)])
    check(lone, np.random.default_rng(5).permutation(array))
    assert launched["scatter"] >= 2 * 3


@pytest.mark.parametrize("shape", SHAPES)
def test_short_runs_are_merge_sorted(opened, launched, shape):
    for size in (1, 2, 700, 150_001):
        check(opened("cuda:0"), SHAPES[shape](np.random.default_rng(4), 150_001)[:size])
    assert "merge_neighbours" in launched
    assert "scatter" not in launched


@pytest.mark.parametrize("shape", SHAPES)
def test_runs_of_middling_length_are_radix_sorted(opened, launched, shape):
    group = opened("cuda:0", tuning=Tuning(merge_sorted_rows_per_sm=0))
    check(group, SHAPES[shape](np.random.default_rng(4), 50_001))
    assert not launched.keys() & {"scatter", "sort_stretches"}


def test_the_split_asks_each_run_only_without_peer_access(slices, launched):
    check(slices, random_bits("u8", 50_000))
    assert ("rank_pivots" in launched) == (not all(slices.reach()[0]))


@pytest.mark.parametrize("extra", [-129, -128, -127, -1, 0, 1])
def test_a_bucket_or_a_share_round_the_size_of_a_tile(slices, extra):
    device = slices.devices[0]
    capacity = device.tile_shape(WordRun(Buffer(device, None, np.dtype("u8"), 0))).capacity
    rows = (capacity + extra) * len(slices.devices)
    check(slices, random_bits("u8", rows))
    check(slices, np.concatenate([clump(capacity + extra, 40, 2**63), clump(9_000, 62, 0)]))


def test_streams_that_lag_change_nothing(slices, monkeypatch, cupy):
    from gpusort.devices.cuda.context import CudaContext

    source = """extern "C" __global__ void dawdle(long long cycles) {
        for (long long began = clock64(); clock64() - began < cycles;);
    }"""
    dawdle, launch, rng = cupy.RawKernel(source, "dawdle"), CudaContext.launch, random.Random(6)

    def lagging(*arguments):
        dawdle((1,), (1,), (rng.choice([0, 0, 5_000_000]),))
        launch(*arguments)

    monkeypatch.setattr(CudaContext, "launch", lagging)
    for seed in range(5):
        check(slices, random_bits("f8", 200_000, seed))


def test_a_peer_that_is_misread_is_copied_from(monkeypatch, caplog):
    from gpusort.devices.cuda.context import CudaContext

    copy = CudaContext.copy

    def lossy(device, source, target):
        copy(device, source, target)
        if (device.name, source.owner.name) == ("cuda:0/3#2", "cuda:0/3#0"):
            device.view(target)[7] = 0

    with monkeypatch.context() as patch:
        patch.setattr(CudaContext, "copy", lossy)
        group = open_devices("cuda:0/3")
    with group:
        assert group.reach() == [[True] * 3, [True] * 3, [False, True, True]]
        assert "cuda:0/3#2 misreads cuda:0/3#0" in caplog.text
        check(group, random_bits("u8", 50_000))


@pytest.mark.parametrize("devices", ["cuda:0", "cuda:0/3", "cpu:2"])
@pytest.mark.parametrize("dtype", ["?", "u1", "i2", "f2", "u4", "f4", "u8", "i8", "f8"])
@pytest.mark.parametrize("size", [0, 1, 70_001])
def test_cupy_in_cupy_out(cupy, devices, dtype, size):
    host = random_bits(dtype, size)
    array, order = cupy.asarray(host), stable_order(host)
    result = gpusort.sort(array, devices=devices, device_count=3)
    indices = gpusort.argsort(array, devices=devices, device_count=3)
    assert (result.dtype, indices.dtype) == (host.dtype, np.int64)
    assert result.get().tobytes() == host[order].tobytes()
    assert np.array_equal(indices.get(), order)
    assert array.get().tobytes() == host.tobytes()
    assert not cupy.shares_memory(result, array)


def test_a_strided_cupy_array_that_another_stream_still_fills(cupy):
    with cupy.cuda.Stream(non_blocking=True):
        array = cupy.random.default_rng(0).integers(2**62, size=2**24)[1::2]
        assert (gpusort.sort(array) == cupy.sort(array)).all()


def test_the_callers_allocator_is_passed_over(cupy):
    host, sizes = random_bits("u8", 70_001), []

    def allocate(size):
        sizes.append(size)
        return cupy.cuda.malloc_async(size)

    with cupy.cuda.using_allocator(allocate):
        array = cupy.asarray(host)
        result = gpusort.sort(array, devices="cuda:0/3", device_count=3)
    assert np.array_equal(result.get(), np.sort(host))
    # These are the caller's input and result. Compiling a sorter takes a few bytes besides.
    assert [size for size in sizes if size > 16] == [host.nbytes] * 2


def test_a_gpu_that_is_not_there():
    with pytest.raises(gpusort.DeviceError, match="no GPU 99"):
        open_devices("cuda:99")


def test_running_out_of_gpu_memory_is_survived(slices, cupy):
    array, pool = random_bits("u8", 2**22), cupy.get_default_memory_pool()
    pool.free_all_blocks()
    pool.set_limit(size=pool.total_bytes() + array.nbytes * 3 // 2)
    try:
        with pytest.raises(gpusort.CapacityError, match="ran out of memory"):
            check(slices, array)
    finally:
        pool.set_limit(size=0)
    check(slices, array[:50_000])


@pytest.mark.huge
@pytest.mark.parametrize("devices", ["cuda:0", "cuda:0/3"])
def test_argsort_past_four_billion_rows(cupy, devices):
    size, step = 2**32 + 5, 2**28
    if cupy.cuda.Device(0).mem_info[1] < 130 * 2**30:
        pytest.skip("needs a GPU with 130 GiB of memory")
    cupy.get_default_memory_pool().free_all_blocks()
    keys = cupy.empty(size, cupy.uint8)
    for start in range(0, size, step):
        part = keys[start : start + step]
        part[:] = cupy.random.default_rng(start).integers(256, size=part.size, dtype=cupy.uint8)

    order = gpusort.argsort(keys, devices=devices, device_count=3)

    # Rows in range whose (key, row) pairs rise strictly are the stable permutation.
    assert order.size == size
    for start in range(0, size - 1, step):
        rows = order[start : start + step + 1]
        assert 0 <= rows.min() <= rows.max() < size
        pairs = keys[rows].astype(cupy.int64) << 40 | rows
        assert (pairs[1:] > pairs[:-1]).all()
