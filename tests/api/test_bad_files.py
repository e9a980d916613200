"""A sort that cannot succeed says why, and its output appears whole or not at all."""

import os
import resource
import subprocess

import numpy as np
import pytest
from processes import GPUSORT, environment, to_npy
from sorting import random_bits

import gpusort
from gpusort import CapacityError, InputError, OptionError
from gpusort.devices import open_devices
from gpusort.pipeline.files import sort_files
from gpusort.spec import SortSpec

KEYS = to_npy(random_bits("u8", 1_000))
OLD = b"an earlier result"


@pytest.fixture
def source(tmp_path):
    (tmp_path / "in.npy").write_bytes(KEYS)
    return tmp_path / "in.npy"


@pytest.fixture
def out(tmp_path):
    """An output that exists already, in a folder of its own."""
    (tmp_path / "results").mkdir()
    (tmp_path / "results/out.npy").write_bytes(OLD)
    return tmp_path / "results/out.npy"


@pytest.fixture
def group():
    with open_devices("cpu:3") as group:
        yield group


def is_untouched(out):
    return out.read_bytes() == OLD and list(out.parent.iterdir()) == [out]


BAD_DATA = {
    "truncated": (KEYS[:-3], {}, "truncated: .* 8,000 bytes .* 7,997"),
    "truncated in its header": (KEYS[:20], {}, "header is truncated or damaged"),
    "empty": (b"", {}, "not a .npy file"),
    "text": (b"3\n1\n2\n", {}, "not a .npy file"),
    "two arrays": (KEYS + KEYS, {}, "8,128 more bytes"),
    "objects": (to_npy(np.array([1, "a"], object)), {}, "dtype object"),
    "3-D": (to_npy(np.zeros((2, 3, 4))), {}, r"shape \(2, 3, 4\)"),
    "0-D": (to_npy(1.5), {}, r"shape \(\)"),
    "no multiple of the dtype": (bytes(10), {"dtype": "i4"}, "10 bytes, .* 4 bytes of int32"),
}


@pytest.mark.parametrize("case", BAD_DATA)
def test_bad_data(source, out, case):
    data, options, cause = BAD_DATA[case]
    source.write_bytes(data)
    with pytest.raises(InputError, match=f"in.npy.*{cause}"):
        gpusort.sort_file(source, out, devices="cpu:3", **options)
    assert is_untouched(out)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"decending": True}, "Did you mean 'descending'"),
        ({"colour": "red"}, "The options are .*descending"),
        ({"dtype": "int33"}, "'int33' is not a NumPy dtype"),
        ({"dtype": "object"}, "dtype object cannot be sorted"),
        ({"format": "raw"}, "needs a dtype"),
        ({"format": "npy", "dtype": "u8"}, "leave dtype out"),
        ({"output": "both"}, "'sorted', 'indices' or 'check'"),
    ],
)
def test_bad_options(source, out, options, cause):
    with pytest.raises(OptionError, match=cause):
        gpusort.sort_file(source, out, devices="cpu:3", **options)
    assert is_untouched(out)


@pytest.mark.parametrize("dtype", ["i8", ">u8"])
def test_inputs_of_mixed_dtypes(source, out, tmp_path, dtype):
    np.save(tmp_path / "other.npy", np.zeros(3, dtype))
    with pytest.raises(InputError, match=r"other\.npy' holds .*, but .*in\.npy' holds uint64"):
        gpusort.sort_file([source, tmp_path / "other.npy"], out, devices="cpu:3")
    assert is_untouched(out)


def test_inputs_that_cannot_be_read(out, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "unknown").write_bytes(bytes(16))
    for sources, error, cause in [
        ([], OptionError, "no input"),
        (tmp_path / "missing.npy", FileNotFoundError, "missing.npy"),
        (tmp_path / "pipe", InputError, "not a regular file"),
        (tmp_path / "unknown", OptionError, "Cannot tell the format .* dtype"),
    ]:
        with pytest.raises(error, match=cause):
            gpusort.sort_file(sources, out, devices="cpu:3")
    assert is_untouched(out)


@pytest.mark.parametrize(("name", "cause"), [(".", "not a regular file"), ("no/out", "no folder")])
def test_an_output_that_cannot_be_a_file(source, tmp_path, name, cause):
    with pytest.raises(OptionError, match=cause):
        gpusort.sort_file(source, tmp_path / name, devices="cpu:3")
    assert list(tmp_path.iterdir()) == [source]


def test_an_input_that_shrinks_while_it_is_read(source, out, group):
    with pytest.raises(InputError, match="truncated while it was being read"):
        sort_files([source], out, SortSpec(), group, progress=lambda *_: os.truncate(source, 999))
    assert is_untouched(out)


def test_memory_that_runs_out_midway(source, out, group, monkeypatch):
    def exhausted(*_):
        raise MemoryError

    with monkeypatch.context() as patch:
        patch.setattr(group.devices[1], "merge", exhausted)
        with pytest.raises(CapacityError, match="ran out of memory"):
            sort_files([source], out, SortSpec(device_count=3), group)
    assert is_untouched(out)
    assert sort_files([source], out, SortSpec(device_count=3), group)["result_rows"] == 1_000


def test_the_output_is_replaced_only_at_the_end(source, out, group):
    seen = set()

    def look(phase, _):
        seen.add((phase, out.read_bytes()))

    sort_files([source], out, SortSpec(device_count=3), group, progress=look)
    assert ("write", OLD) in seen
    assert {content for _, content in seen} == {OLD}
    assert out.read_bytes() == to_npy(np.sort(np.load(source)))
    assert list(out.parent.iterdir()) == [out]


def test_an_interrupt_while_writing(source, out, group):
    def interrupt(phase, _):
        if phase == "write":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sort_files([source], out, SortSpec(device_count=3), group, progress=interrupt)
    assert is_untouched(out)


def test_a_disk_that_takes_only_half_the_output(source, out):
    # A limit on file sizes fails a write as a full disk does, and needs no root.
    np.save(source, random_bits("u8", 2**18))
    outcome = subprocess.run(
        [*GPUSORT, "sort", source, "-o", out, "--devices", "cpu:3", "--device-count", "3"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20)),
        env=environment(),
        capture_output=True,
        text=True,
    )
    (message,) = outcome.stderr.splitlines()
    assert (outcome.returncode, message) == (1, f"gpusort: {out}: File too large.")
    assert is_untouched(out)
