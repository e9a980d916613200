"""The devices and the tier change the speed, and nothing else."""

import random

import numpy as np
import pyarrow.parquet as pq
import pytest
from row_order import python_order
from samples import content, sort, table, write

import gpusort
from gpusort import words
from gpusort.limits import Limits

ROWS = 1_500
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


def limits_for(tier, count, size):
    """Budgets under which the runs of so many bytes wait on their devices, in RAM or on disk."""
    device = max(size // count, 40_000)
    return {"device": {}, "ram": {"device": device}, "disk": {"host": size, "device": device}}[tier]


def phases(metrics):
    return {phase["name"] for phase in metrics["phases"]}


def both_ways(group, sources, folder, limits, reference=None, **options):
    free = sort(reference or group, sources, folder / "free", **options)
    held = sort(group, sources, folder / "held", **limits, **options)
    assert content(folder / "held") == content(folder / "free")
    assert (held["input"], held["result_rows"]) == (free["input"], free["result_rows"])
    assert sorted(path.name for path in folder.iterdir()) == ["free", "held"]
    assert free["metrics"]["spilled_bytes"] == 0
    return held["metrics"]


@pytest.mark.parametrize("tier", ["device", "ram", "disk"])
@pytest.mark.parametrize("suffix", FORMATS)
def test_every_format_in_every_tier(opened, group, sample, suffix, tier, tmp_path):
    count = len(group.devices)
    limits, reference = limits_for(tier, count, 250_000), opened("cpu:1")
    metrics = both_ways(group, [sample(suffix)] * 2, tmp_path, limits, reference, **FORMATS[suffix])
    assert (metrics["spilled_bytes"] > 0, "spill" in phases(metrics)) == (
        tier == "disk",
        tier != "device",
    )
    assert metrics["device_count"] == count
    assert all(device["rows"] > 0 for device in metrics["devices"])


@pytest.mark.parametrize("seed", range(12))
def test_random_options_give_pythons_order(group, seed, tmp_path):
    rng = random.Random(f"{seed} {len(group.devices)}")
    suffix, rows = (
        ["csv", "jsonl", "json", "parquet", "arrow", "tsv"][seed % 6],
        rng.choice([3, 600]),
    )
    write(path := tmp_path / f"in.{suffix}", rows, plain=True)
    columns = table(rows).to_pydict()
    if suffix in ("csv", "tsv"):  # where an empty cell is null
        columns["word"] = [own or None for own in columns["word"]]
    keys = {
        name: rng.sample(["desc", "nulls-first"], rng.randrange(3))
        for name in rng.sample(["day", "word", "price"], rng.randint(1, 3))
    }
    if "word" in keys:
        keys["word"] += rng.sample(["nocase", "natural"], rng.randrange(3))
    cut = {"unique": rng.random() < 0.4, "limit": rng.choice([None, None, 2, 250])}
    limits = limits_for(
        ["device", "ram", "disk"][(seed + seed // 6) % 3], len(group.devices), 150_000
    )
    by = [":".join([name, *modifiers]) for name, modifiers in keys.items()]
    sort(group, [path], tmp_path / "out", **limits, by=by, output="indices", **cut)
    expected = python_order([columns[name] for name in keys], list(keys.values()), **cut)
    assert np.load(tmp_path / "out").tolist() == expected


@pytest.mark.parametrize("suffix", ["csv", "parquet", "bin"])
@pytest.mark.parametrize("devices", ["cpu:16", pytest.param("cuda:0/16", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("peer_access", [True, False])
def test_sixteen_devices_each_merge_an_equal_share(
    opened, devices, peer_access, sample, suffix, tmp_path
):
    group = opened(devices, peer_access=peer_access)
    metrics = both_ways(group, [sample(suffix)], tmp_path, {}, opened("cpu:1"), **FORMATS[suffix])
    assert {device["rows"] for device in metrics["devices"]} == {ROWS // 16, ROWS // 16 + 1}
    assert metrics["exchanged_bytes"] > sample(suffix).stat().st_size / 2


@pytest.mark.parametrize(
    "options",
    [{"unique": True}, {"output": "indices"}, {"limit": 0}, {"limit": 7}, {"limit": 2_500}],
    ids=str,
)
@pytest.mark.parametrize("suffix", ["json", "parquet", "txt", "flat.npy"])
def test_unique_limit_and_indices_of_two_inputs(lone, sample, suffix, options, tmp_path):
    limits = limits_for("disk", 1, 400_000)
    both_ways(lone, [sample(suffix)] * 2, tmp_path, limits, **FORMATS[suffix], **options)


def test_parquet_claims_no_order_that_a_late_nan_breaks(lone, sample, tmp_path):
    sort(lone, [sample("parquet")], tmp_path / "out", host=400_000, by="day,price")
    assert pq.read_metadata(tmp_path / "out").row_group(0).sorting_columns == (pq.SortingColumn(0),)


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("dtype", ["u8", ">i2", "f4", "M8[s]", "?"])
@pytest.mark.parametrize("shape", ["random", "equal", "sorted", "missing"])
def test_an_array_beyond_the_device(lone, dtype, shape, descending):
    numbers = np.random.default_rng(0).integers(-2, 999, 20_000)
    keys = {"equal": numbers * 0, "sorted": np.sort(numbers)}.get(shape, numbers).astype(dtype)
    if shape == "missing" and keys.dtype.kind in "fM":
        keys[numbers % 2 == 0] = "nat" if keys.dtype.kind == "M" else "nan"
    for indices, own in ((True, keys[::8]), (False, keys)):
        order = gpusort.argsort(own, descending=descending, devices="cpu")
        expected, request = order if indices else own[order], words.Request(descending, indices)
        with lone.within(
            Limits(host=2**25, device=30_000 + 12_000 * keys.itemsize * (not indices))
        ):
            found = gpusort.api.sort_array(own, request, lone)
        assert (found.dtype, found.tobytes()) == (expected.dtype, expected.tobytes())


@pytest.mark.parametrize("shape", ["equal", "sorted", "reversed", "long"])
def test_skewed_lines_are_spilled_once(lone, shape, tmp_path):
    lines = [b"%09d\n" % (number * (shape != "equal")) for number in range(20_000)]
    if shape == "long":
        lines[::2_000] = [b"0" * 30_000 + own for own in lines[::2_000]]
    data = b"".join(lines[::-1] if shape != "sorted" else lines)
    (tmp_path / "in.txt").write_bytes(data)
    report = sort(lone, [tmp_path / "in.txt"], tmp_path / "out", 600_000, 600_000, output="indices")
    rows = data.splitlines()
    assert np.load(tmp_path / "out").tolist() == sorted(range(len(rows)), key=rows.__getitem__)
    assert 0 < report["metrics"]["spilled_bytes"] < len(data) + 17 * len(rows)


@pytest.mark.parametrize("tier", ["device", "ram", "disk"])
@pytest.mark.parametrize("descending", [False, True])
def test_keys_that_differ_only_far_in(group, descending, tier, tmp_path):
    ends = np.random.default_rng(0).integers(0, 50, 200)
    rows = [b"k" * (1_090 + end % 10) + b"%d,%d\n" % (end, -row) for row, end in enumerate(ends)]
    (source := tmp_path / "in.csv").write_bytes(b"a,b\n" + b"".join(rows))
    limits = limits_for(tier, len(group.devices), 300_000)
    sort(group, [source], tmp_path / "out", **limits, descending=descending)
    rows.sort(key=lambda row: (row.split(b",")[0], int(row.split(b",")[1])), reverse=descending)
    assert (tmp_path / "out").read_bytes() == b"a,b\n" + b"".join(rows)


def test_far_beyond_the_limit_runs_are_merged_in_passes(lone, sample, tmp_path):
    once = sort(lone, [sample("txt")], tmp_path / "held", 60_000, 60_000)["metrics"]
    passes = both_ways(lone, [sample("txt")], tmp_path, {"host": 20_000, "device": 20_000})
    assert passes["spilled_bytes"] > 1.9 * once["spilled_bytes"]


@pytest.mark.parametrize("tier", ["device", "disk"])
@pytest.mark.parametrize("suffix", ["csv", "json", "parquet", "arrow", "flat.npy"])
def test_parts_make_up_the_result(lone, sample, suffix, tier, tmp_path):
    options, limits = FORMATS[suffix] | {"limit": 1_250}, limits_for(tier, 1, 250_000)
    report = sort(lone, [sample(suffix)], tmp_path / "parts", **limits, part_rows=500, **options)
    parts = sorted((tmp_path / "parts").iterdir())
    extension = suffix.removeprefix("flat.")
    assert [part.name for part in parts] == [f"part-0000{i}.{extension}" for i in range(3)]
    assert report["result_bytes"] == sum(part.stat().st_size for part in parts)

    for count, rows in enumerate([500, 1_000, 1_250], 1):
        sort(lone, parts[:count], tmp_path / "joined", **FORMATS[suffix])
        sort(lone, [sample(suffix)], tmp_path / "whole", **options | {"limit": rows})
        assert content(tmp_path / "joined") == content(tmp_path / "whole")
