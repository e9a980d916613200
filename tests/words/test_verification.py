"""A device that damages its data fails the sort, and nothing is written."""

import numpy as np
import pytest
from sorting import check, random_bits, sort_on

from gpusort import VerificationError
from gpusort.devices import WordRun
from gpusort.pipeline.files import sort_files
from gpusort.spec import SortSpec
from gpusort.words import steps


def swap(array):
    array[[10, -10]] = array[[-10, 10]]
    return array


def swap_neighbours(array):
    array[[100, 101]] = array[[101, 100]]
    return array


def drop(array):
    return np.delete(array, 100)


def duplicate(array):
    array[100] = array[99]
    return array


def flip_a_bit(array):
    array[100] ^= 1
    return array


def sabotage(monkeypatch, device, step, damage, *, words=True, values=True):
    """Pass what `step` returns on this device through `damage`."""
    honest = getattr(device, step)

    def damaged(buffer, wanted):
        return device.from_host(damage(device.to_host(buffer))) if buffer and wanted else buffer

    def dishonest(*arguments):
        run = honest(*arguments)
        return WordRun(damaged(run.words, words), damaged(run.values, values))

    monkeypatch.setattr(device, step, dishonest)


@pytest.mark.parametrize(("dtype", "indices"), [("i8", False), ("i8", True), ("i4", True)])
@pytest.mark.parametrize("damage", [swap, swap_neighbours, drop, duplicate, flip_a_bit])
def test_a_damaged_share_fails(trio, monkeypatch, damage, dtype, indices):
    sabotage(monkeypatch, trio.devices[1], "merge", damage)
    with pytest.raises(VerificationError):
        sort_on(trio, random_bits(dtype, 60_000), indices=indices)


@pytest.mark.parametrize("damage", [drop, duplicate, flip_a_bit, np.flip])
def test_a_damaged_run_fails_and_the_devices_work_on(trio, monkeypatch, damage):
    array = random_bits("i8", 60_000)
    with monkeypatch.context() as patch:
        sabotage(patch, trio.devices[2], "sort", damage)
        with pytest.raises(VerificationError):
            sort_on(trio, array)
    check(trio, array)


@pytest.mark.parametrize("damage", [duplicate, flip_a_bit])
def test_a_run_that_surveyed_its_own_keys_is_held_against_them(trio, monkeypatch, damage):
    device = trio.devices[2]
    honest = device.survey_and_sort

    def dishonest(*arguments):
        survey, run = honest(*arguments)
        return survey, WordRun(device.from_host(damage(device.to_host(run.words))))

    monkeypatch.setattr(device, "survey_and_sort", dishonest)
    with pytest.raises(VerificationError, match="not those of the input"):
        sort_on(trio, random_bits("u8", 60_000))


def test_rows_that_part_from_their_keys_fail(trio, monkeypatch):
    sabotage(monkeypatch, trio.devices[0], "merge", swap, words=False)
    with pytest.raises(VerificationError, match="not those of the input"):
        sort_on(trio, random_bits("u8", 9_000), indices=True)


@pytest.mark.parametrize("last_key", [0, 2**31 - 1])  # whose words hold the rows too
def test_an_unstable_argsort_fails(trio, monkeypatch, last_key):
    sabotage(monkeypatch, trio.devices[0], "merge", swap_neighbours)
    with pytest.raises(VerificationError, match="out of order"):
        sort_on(trio, np.array([0] * 9_000 + [last_key], "u4"), indices=True)


@pytest.mark.parametrize(("shift", "indices"), [(0, True), (8, False)])
def test_a_bit_that_decoding_drops_cannot_move_a_row(trio, monkeypatch, shift, indices):
    def to_the_end(words):
        words[100] |= 1 << 8 * words.itemsize - 1
        return np.sort(words)

    sabotage(monkeypatch, trio.devices[2], "merge", to_the_end)
    with pytest.raises(VerificationError, match="out of order"):
        sort_on(trio, random_bits("u4", 9_000) << shift, indices=indices)


def test_carried_bits_that_part_from_their_words_fail(trio, monkeypatch):
    sabotage(monkeypatch, trio.devices[0], "merge", swap, words=False)
    with pytest.raises(VerificationError, match="out of order"):
        sort_on(trio, np.array([0.0, -0.0, *range(9_000)]))


def test_shares_that_overlap_fail(trio, monkeypatch):
    def keep_own_runs(group, runs, parts):
        return np.tril(np.tile([run.size for run in runs], (parts + 1, 1)), -1)

    monkeypatch.setattr(steps, "split", keep_own_runs)
    monkeypatch.setattr(trio.devices[0], "selects_rows", False)
    with pytest.raises(VerificationError, match="shares are out of order"):
        sort_on(trio, random_bits("u8", 9_000))


def test_a_failed_sort_leaves_the_old_output(trio, monkeypatch, tmp_path):
    source, destination = tmp_path / "in.npy", tmp_path / "out.npy"
    np.save(source, random_bits("u8", 9_000))
    destination.write_text("precious")
    sabotage(monkeypatch, trio.devices[2], "merge", duplicate)
    with pytest.raises(VerificationError):
        sort_files([source], destination, SortSpec(device_count=3), trio)
    assert destination.read_text() == "precious"
    assert sorted(tmp_path.iterdir()) == [source, destination]
