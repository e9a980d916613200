"""The baseline of `gpusort bench` is a real, stable sort."""

import numpy as np
import pytest
from sorting import SHAPES, sort_on, stable_order

from gpusort import DeviceError, words
from gpusort.devices import open_devices
from gpusort.keys import KeyType


@pytest.mark.parametrize("size", [0, 1, 2, 7, 4_096, 5_003])
@pytest.mark.parametrize("shape", ["uniform uint32", "few values", "all equal", "reversed"])
def test_it_sorts_stably(peers, shape, size):
    array = SHAPES[shape](np.random.default_rng(7), size)
    order = stable_order(array)
    assert np.array_equal(sort_on(peers, array, classic=True), array[order])
    assert np.array_equal(sort_on(peers, array, classic=True, indices=True), order)


def test_it_moves_every_key_once_for_each_doubling(peers):
    source = words.RandomSource(KeyType(np.dtype("u4")), 3_000)
    request = words.Request(device_count=16, classic=True)
    phases = words.measured_sort(peers, source, words.NullSink(), request)["phases"]
    assert {phase["name"]: phase["bytes"] for phase in phases}["merge"] == 12 * 2 * 4 * 3_000


def test_it_needs_peer_access():
    with pytest.raises(DeviceError, match="reach every other"):
        sort_on(open_devices("cpu:3", peer_access=False), np.arange(9), classic=True)


@pytest.mark.parametrize("dtype", ["u4", "u8"])
def test_random_keys_use_every_bit_and_differ_between_devices(trio, dtype):
    source = words.RandomSource(KeyType(np.dtype(dtype)), 9_000)
    shards = trio.on_each(
        3, lambda i, device: device.to_host(source.load(device, 3_000 * i, 3_000 * (i + 1), print))
    )
    keys = np.concatenate(shards)
    assert np.unique(keys).size > 8_990
    assert np.unpackbits(keys.view("u1")).reshape(9_000, -1).mean(0) == pytest.approx(0.5, abs=0.03)
