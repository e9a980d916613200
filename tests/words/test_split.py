"""Shares are exact, whatever the keys and however many."""

import numpy as np
import pytest
from sorting import SHAPES

from gpusort import words
from gpusort.devices import Buffer, WordRun, open_devices
from gpusort.words.split import cuts_behind, split


@pytest.mark.parametrize("shape", ["uniform", "all equal", "few values", "sorted", "reversed"])
def test_cuts_are_those_of_a_stable_merge(group, shape):
    rng, count, parts = np.random.default_rng(3), len(group.devices), 7
    words = SHAPES[shape](rng, 30_000)
    borders = np.sort(rng.choice([0, 1, 900, 20_000, 29_000], count - 1))  # some runs are empty
    shards = [np.sort(shard) for shard in np.split(words, borders)]
    runs = group.on_each(count, lambda i, device: WordRun(device.from_host(shards[i])))

    homes = np.repeat(np.arange(count), [shard.size for shard in shards])
    merged = homes[np.argsort(np.concatenate(shards), kind="stable")]
    ranks = [words.size * part // parts for part in range(parts + 1)]
    expected = [np.bincount(merged[:rank], minlength=count).tolist() for rank in ranks]
    assert split(group, runs, parts).tolist() == expected


@pytest.mark.parametrize("rows", [2, 5_000])
@pytest.mark.parametrize("shape", ["uniform", "all equal", "few values"])
def test_the_cuts_can_be_told_from_the_shares(group, shape, rows):
    count, words = len(group.devices), SHAPES[shape](np.random.default_rng(4), rows)
    borders = [rows * index // count for index in range(1, count)]

    def spread(parts):
        return group.on_each(count, lambda i, device: WordRun(device.from_host(np.sort(parts[i]))))

    runs, shares = spread(np.split(words, borders)), spread(np.split(np.sort(words), borders))
    assert cuts_behind(group, runs, shares).tolist() == split(group, runs, count).tolist()


@pytest.mark.parametrize(("descending", "rows_that_move"), [(False, 0), (True, 2_000)])
def test_only_rows_that_change_devices_are_exchanged(trio, descending, rows_that_move):
    keys = np.sort(SHAPES["uniform"](np.random.default_rng(5), 3_000))
    request = words.Request(descending, device_count=3)
    metrics = words.measured_sort(trio, words.HostSource.of(keys), words.NullSink(), request)
    assert metrics["exchanged_bytes"] == rows_that_move * keys.itemsize


def test_cuts_past_four_billion_rows():
    size = 2**32 + 6
    with open_devices("cpu:2") as group:
        # Zeros that are never written take no memory.
        zeros = [np.zeros(size, np.uint8) for _ in group.devices]
        zeros[0][-1] = 1
        runs = [
            WordRun(Buffer(device, array, array.dtype, size))
            for device, array in zip(group.devices, zeros, strict=True)
        ]
        cuts = split(group, runs, 4).tolist()
    half = size // 2
    assert cuts == [[0, 0], [half, 0], [size - 1, 1], [size - 1, half + 1], [size, size]]
