"""Size changes the speed and nothing else."""

import numpy as np
import pyarrow.parquet as pq
import pytest
from samples import content, sort, write

import gpusort
from gpusort import words
from gpusort.limits import Limits

ROWS = 3_000
TABLE = {"by": "day:desc:nulls-first,word:nocase:natural,price"}
FORMATS = {
    **dict.fromkeys(["csv", "tsv", "jsonl", "json", "csv.gz", "parquet", "arrows"], TABLE),
    "arrow": {"by": "name:desc,price:desc"},
    "txt": {"descending": True},
    "flat.npy": {"descending": True},
    "flat.npy.gz": {},
    "matrix.npy": {},
    "fields.npy": {"by": "word,day"},
    "bin": {"format": "records"},
}


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")

    def sample(suffix):
        if not (path := folder / f"in.{suffix}").exists():
            write(path, ROWS)
        return path

    return sample


def both_ways(group, sources, folder, limits, **options):
    free = sort(group, sources, folder / "free", **options)
    held = sort(group, sources, folder / "held", **limits, **options)
    assert content(folder / "held") == content(folder / "free")
    assert (held["input"], held["result_rows"]) == (free["input"], free["result_rows"])
    assert sorted(path.name for path in folder.iterdir()) == ["free", "held"]
    assert free["metrics"]["spilled_bytes"] == 0
    return held["metrics"]


@pytest.mark.parametrize("suffix", FORMATS)
def test_beyond_the_hosts_memory(group, sample, suffix, tmp_path):
    limits = {"host": 400_000, "device": 400_000 // len(group.devices)}
    metrics = both_ways(group, [sample(suffix)], tmp_path, limits, **FORMATS[suffix])
    assert metrics["spilled_bytes"] > 0
    assert metrics["device_count"] == len(group.devices)
    assert sum(device["rows"] for device in metrics["devices"]) >= ROWS


@pytest.mark.parametrize("suffix", FORMATS)
def test_beyond_the_devices_memory(group, sample, suffix, tmp_path):
    limits = {"device": 100_000 // len(group.devices)}
    metrics = both_ways(group, [sample(suffix)], tmp_path, limits, **FORMATS[suffix])
    assert metrics["spilled_bytes"] == 0


@pytest.mark.parametrize(
    "options",
    [
        {"unique": True},
        {"output": "indices"},
        {"limit": 0},
        {"limit": 7},
        {"limit": 7, "unique": True, "output": "indices"},
        {"limit": 2_500},
    ],
    ids=str,
)
@pytest.mark.parametrize("suffix", ["json", "parquet", "txt", "flat.npy"])
def test_unique_limit_and_indices_of_two_inputs(lone, sample, suffix, options, tmp_path):
    both_ways(lone, [sample(suffix)] * 2, tmp_path, {"host": 600_000}, **FORMATS[suffix], **options)


def test_parquet_claims_no_order_that_a_late_nan_breaks(lone, sample, tmp_path):
    sort(lone, [sample("parquet")], tmp_path / "out", host=400_000, by="day,price")
    assert pq.read_metadata(tmp_path / "out").row_group(0).sorting_columns == (pq.SortingColumn(0),)


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("dtype", ["u8", ">i2", "f4", "M8[s]", "?"])
@pytest.mark.parametrize("shape", ["random", "equal", "sorted", "missing"])
def test_flat_keys_in_runs(lone, dtype, shape, descending):
    numbers = np.random.default_rng(0).integers(-2, 999, 5_000)
    keys = {"equal": numbers * 0, "sorted": np.sort(numbers)}.get(shape, numbers).astype(dtype)
    if shape == "missing" and keys.dtype.kind in "fM":
        keys[numbers % 2 == 0] = "nat" if keys.dtype.kind == "M" else "nan"
    order = gpusort.argsort(keys, descending=descending, devices="cpu")
    for indices, expected in ((True, order), (False, keys[order])):
        request = words.Request(descending, indices)
        with lone.within(Limits(host=2**25, device=12_000)):
            found = gpusort.api.sort_array(keys, request, lone)
        assert (found.dtype, found.tobytes()) == (expected.dtype, expected.tobytes())


@pytest.mark.parametrize("shape", ["equal", "sorted", "reversed", "long"])
def test_skewed_lines_are_spilled_once(lone, shape, tmp_path):
    lines = [b"%09d\n" % (number * (shape != "equal")) for number in range(20_000)]
    if shape == "long":
        lines[::2_000] = [b"0" * 30_000 + own for own in lines[::2_000]]
    data = b"".join(lines[::-1] if shape != "sorted" else lines)
    (tmp_path / "in.txt").write_bytes(data)
    report = sort(lone, [tmp_path / "in.txt"], tmp_path / "out", host=1_000_000, output="indices")
    rows = data.splitlines()
    assert np.load(tmp_path / "out").tolist() == sorted(range(len(rows)), key=rows.__getitem__)
    assert 0 < report["metrics"]["spilled_bytes"] < 2 * len(data) + 20 * len(rows)


@pytest.mark.parametrize("descending", [False, True])
def test_keys_that_differ_only_far_in(lone, descending, tmp_path):
    ends = np.random.default_rng(0).integers(0, 50, 300)
    rows = [b"k" * (4_090 + end % 10) + b"%d,%d\n" % (end, -row) for row, end in enumerate(ends)]
    (source := tmp_path / "in.csv").write_bytes(b"a,b\n" + b"".join(rows))
    (folder := tmp_path / "out").mkdir()
    assert both_ways(lone, [source], folder, {"host": 200_000}, descending=descending)[
        "spilled_bytes"
    ]


def test_far_beyond_the_limit_runs_are_merged_in_passes(lone, sample, tmp_path):
    once = sort(lone, [sample("txt")], tmp_path / "held", host=400_000)["metrics"]
    passes = both_ways(lone, [sample("txt")], tmp_path, {"host": 40_000})
    assert passes["spilled_bytes"] > 1.9 * once["spilled_bytes"]


@pytest.mark.parametrize("host", [None, 400_000])
@pytest.mark.parametrize("suffix", ["csv", "json", "parquet", "arrow", "flat.npy"])
def test_parts_make_up_the_result(lone, sample, suffix, host, tmp_path):
    options = FORMATS[suffix] | {"limit": 2_500}
    report = sort(lone, [sample(suffix)], tmp_path / "parts", host, part_rows=1_000, **options)
    parts = sorted((tmp_path / "parts").iterdir())
    extension = suffix.removeprefix("flat.")
    assert [part.name for part in parts] == [f"part-0000{i}.{extension}" for i in range(3)]
    assert report["result_bytes"] == sum(part.stat().st_size for part in parts)

    for count, rows in enumerate([1_000, 2_000, 2_500], 1):
        sort(lone, parts[:count], tmp_path / "joined", **FORMATS[suffix])
        sort(lone, [sample(suffix)], tmp_path / "whole", **options | {"limit": rows})
        assert content(tmp_path / "joined") == content(tmp_path / "whole")
