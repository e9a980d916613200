"""`gpusort.sort` and `gpusort.argsort`, as their callers see them."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sorting import random_bits, stable_order

import gpusort
from gpusort.devices import kept_open
from gpusort.limits import Limits

ON_THREE = {"devices": "cpu:3", "device_count": 3}
FUNCTIONS = [gpusort.sort, gpusort.argsort]


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("dtype", ["?", "i2", "u8", ">f4", "M8[ms]"])
def test_sort_and_argsort_agree_with_numpy(dtype, descending):
    array = random_bits(dtype, 5_000)
    order = gpusort.argsort(array, descending=descending, **ON_THREE)
    assert order.dtype == np.int64
    assert np.array_equal(order, stable_order(array, descending))
    result = gpusort.sort(array, descending=descending, **ON_THREE)
    assert (result.dtype, result.tobytes()) == (array.dtype, array[order].tobytes())


@pytest.mark.parametrize("device_count", [1, 3])
@pytest.mark.parametrize("function", FUNCTIONS)
def test_the_input_is_never_changed(function, device_count):
    array = random_bits("u8", 5_000).copy()  # writable, and sorted as it is, with no encoding
    before = array.copy()
    result = function(array, devices="cpu:3", device_count=device_count)
    assert np.array_equal(array, before)
    assert result.flags.writeable
    assert not np.shares_memory(result, array)


VIEWS = {
    "every third": lambda array: array[::3],
    "backwards": lambda array: array[::-1],
    "a column": lambda array: array.reshape(-1, 4)[:, 1],
    "broadcast": lambda array: np.broadcast_to(array[0], 100),
    "an unaligned field": lambda array: array.view("u1,i4,V3")["f1"],
}


@pytest.mark.parametrize("view", VIEWS)
def test_a_strided_view(view):
    array = VIEWS[view](random_bits("i8", 4_000))
    assert np.array_equal(gpusort.sort(array, **ON_THREE), np.sort(array))
    assert np.array_equal(gpusort.argsort(array, **ON_THREE), stable_order(array))


@pytest.mark.parametrize("values", [[3, 1, 2], (2.5, -1.0), range(4, 0, -1), [7], []])
def test_a_sequence_comes_back_as_an_array(values):
    assert gpusort.sort(values, **ON_THREE).tolist() == sorted(values)


def test_more_devices_than_there_are_means_all():
    assert gpusort.sort([2, 1], devices="cpu:3", device_count=99).tolist() == [1, 2]


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.ma.array([2, 1], mask=[True, False]), "mask"),
        (np.zeros((2, 3)), r"shape \(2, 3\)"),
        (np.float64(1), r"shape \(\)"),
        (np.array([1, "a"], object), "dtype object"),
        (np.array(["b", "a"]), "dtype <U1"),
        (np.zeros(2, "c8"), "dtype complex64"),
        (np.zeros(2, "i4,i4"), "cannot be sorted"),
    ],
)
def test_an_array_that_cannot_be_sorted(function, array, cause):
    with pytest.raises(gpusort.InputError, match=cause):
        function(array, devices="cpu:3")


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize(
    ("option", "value"),
    [("device_count", 0), ("device_count", 1.5), ("descending", "maybe"), ("devices", "abacus")],
)
def test_a_bad_option_is_named(function, option, value):
    with pytest.raises(gpusort.OptionError, match=option):
        function([2, 1], **{"devices": "cpu:3", option: value})


@pytest.mark.parametrize("shape", [(7, 5, 3), (1, 9, 1), (4, 0, 2)])
@pytest.mark.parametrize("axis", [0, 1, 2, -1, np.int64(-3)])
def test_along_an_axis(shape, axis):
    array = random_bits(">i2", np.prod(shape)).reshape(shape)
    for view in (array, array.T):
        result = gpusort.sort(view, axis=axis, **ON_THREE)
        assert (result.dtype, result.flags.c_contiguous) == (array.dtype, True)
        assert np.array_equal(result, np.sort(view, axis))
        first_two = np.argsort(view, axis, stable=True).swapaxes(0, axis)[:2].swapaxes(0, axis)
        assert np.array_equal(gpusort.argsort(view, axis=axis, limit=2, **ON_THREE), first_two)


def test_rows_that_do_not_fit_at_once_are_sorted_some_at_a_time():
    array = random_bits("u8", 5 * 200_000).reshape(5, -1)
    for mebibytes in (8, 48):
        with kept_open.for_host_data("cpu:2", 0).within(Limits(host=mebibytes * 2**20)):
            order = gpusort.argsort(array, axis=1, devices="cpu:2")
        assert np.array_equal(order, np.argsort(array, 1, stable=True))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"axis": 2}, "no axis 2"),
        ({"axis": "rows"}, "whole number"),
        ({"axis": True}, "whole number"),
        ({"axis": 1, "unique": True}, "one dimension"),
        ({"axis": 1, "by": "0"}, "one dimension"),
    ],
)
def test_an_axis_that_does_not_fit(options, cause):
    with pytest.raises(gpusort.OptionError, match=cause):
        gpusort.sort(np.zeros((2, 3)), **options)


def test_threads_that_call_at_once_get_their_own_results():
    arrays = [random_bits("i4", 20_000 + seed, seed) for seed in range(24)]

    def sort(array):
        return gpusort.sort(array, devices="cpu:5", device_count=1 + array.size % 5)

    with ThreadPoolExecutor(8) as callers:
        for array, result in zip(arrays, callers.map(sort, arrays), strict=True):
            assert np.array_equal(result, np.sort(array))


def test_a_forked_child_sorts_after_its_parent_has():
    script = """if True:
        import os, signal, gpusort

        def sort():
            return gpusort.sort([3, 1, 2], devices="cpu:2", device_count=2).tolist()

        sort()
        if os.fork() == 0:
            signal.alarm(30)  # a child that hangs must not outlive the test
            print(sort(), flush=True)
            os._exit(0)
        os.wait()
    """
    assert subprocess.check_output([sys.executable, "-c", script]) == b"[1, 2, 3]\n"
