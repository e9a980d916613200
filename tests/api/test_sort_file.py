"""What `gpusort.sort_file` makes of good input."""

import numpy as np
import pytest
from numpy.lib import format as numpy_format
from processes import to_npy
from sorting import random_bits, stable_order

import gpusort
from gpusort.devices import open_devices
from gpusort.pipeline.files import sort_files
from gpusort.spec import SortSpec

ON_THREE = {"devices": "cpu:3", "device_count": 3}


@pytest.fixture
def source(tmp_path):
    return tmp_path / "in.npy"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.npy"


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("dtype", ["?", "u8", ">i4", "f2", "m8[s]"])
def test_an_npy_comes_back_as_numpy_would_save_it(source, out, dtype, descending):
    array = random_bits(dtype, 5_000)
    np.save(source, array)
    gpusort.sort_file(str(source), str(out), descending=descending, **ON_THREE)
    assert out.read_bytes() == to_npy(array[stable_order(array, descending)])
    assert source.read_bytes() == to_npy(array)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_every_npy_version_is_known_by_its_first_bytes(tmp_path, out, version):
    with (tmp_path / "no-suffix").open("wb") as file:
        numpy_format.write_array(file, np.array([3, 1, 2]), version)
    gpusort.sort_file(tmp_path / "no-suffix", out, **ON_THREE)
    assert np.load(out).tolist() == [1, 2, 3]


@pytest.mark.parametrize("dtype", ["uint8", ">f8", "datetime64[s]"])
def test_raw_values_come_back_raw(tmp_path, dtype):
    array = random_bits(dtype, 5_000)
    (tmp_path / "in").write_bytes(array.tobytes())
    gpusort.sort_file(tmp_path / "in", tmp_path / "out", dtype=dtype, **ON_THREE)
    assert (tmp_path / "out").read_bytes() == array[stable_order(array)].tobytes()


def test_several_inputs_sort_as_their_concatenation(tmp_path, out):
    parts = [random_bits("i1", size, seed=size) for size in (0, 1_000, 1, 0, 4_321, 0)]
    paths = [tmp_path / f"{index}.npy" for index in range(len(parts))]
    for path, part in zip(paths, parts, strict=True):
        np.save(path, part)
    gpusort.sort_file(paths, out, output="indices", **ON_THREE)
    assert out.read_bytes() == to_npy(stable_order(np.concatenate(parts)))


def test_the_indices_of_raw_values_are_an_npy(tmp_path, out):
    np.array([5, 9, 5, 1], "u2").tofile(tmp_path / "in")
    gpusort.sort_file(tmp_path / "in", out, dtype="u2", output="indices", devices="cpu:3")
    assert out.read_bytes() == to_npy(np.array([3, 0, 2, 1], "i8"))


@pytest.mark.parametrize(
    ("data", "options", "result"),
    [
        (to_npy(np.empty(0, "f4")), {}, to_npy(np.empty(0, "f4"))),
        (b"", {"dtype": "f4"}, b""),
        (b"", {"dtype": "f4", "output": "indices"}, to_npy(np.empty(0, "i8"))),
    ],
    ids=["npy", "raw", "indices"],
)
def test_an_input_of_no_rows(source, out, data, options, result):
    source.write_bytes(data)
    gpusort.sort_file(source, out, **options, **ON_THREE)
    assert out.read_bytes() == result


def test_a_file_sorts_in_place(source):
    array = random_bits("u4", 5_000)
    np.save(source, array)
    gpusort.sort_file(source, source, baseline=True, **ON_THREE)  # the baseline reads it again
    assert np.array_equal(np.load(source), np.sort(array))
    assert list(source.parent.iterdir()) == [source]


def test_a_link_as_output_stays_a_link(source, out, tmp_path):
    np.save(source, [2, 1])
    (tmp_path / "link").symlink_to(out)
    gpusort.sort_file(source, tmp_path / "link", **ON_THREE)
    assert (tmp_path / "link").is_symlink()
    assert np.load(out).tolist() == [1, 2]


def test_the_report_describes_the_input_and_the_result(source, out):
    np.save(source, np.arange(10, dtype=">i2"))
    with open_devices("cpu:2") as group:
        report = sort_files([source, source], out, SortSpec(output="indices"), group)
    assert report["input"] == {
        "format": "npy",
        "bytes": 2 * source.stat().st_size,
        "rows": 20,
        "skipped": 0,
        "keys": [{"column": "0", "type": "int16"}],
    }
    assert (report["result_rows"], report["result_bytes"]) == (20, out.stat().st_size)


def test_a_replaced_file_keeps_its_mode(tmp_path):
    path = tmp_path / "private.npy"
    np.save(path, [3, 1, 2])
    path.chmod(0o600)
    gpusort.sort_file(path, path, devices="cpu:2")
    assert (np.load(path).tolist(), path.stat().st_mode & 0o777) == ([1, 2, 3], 0o600)


def test_writes_that_straddle_reservations(tmp_path, monkeypatch):
    monkeypatch.setattr("gpusort.formats.output._RESERVATION_BYTES", 5_000)
    keys = np.random.default_rng(0).integers(2**62, size=30_001)
    np.save(tmp_path / "in.npy", keys)
    gpusort.sort_file(tmp_path / "in.npy", tmp_path / "out.npy", devices="cpu:3", device_count=3)
    assert np.array_equal(np.load(tmp_path / "out.npy"), np.sort(keys))
