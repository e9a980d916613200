"""The devices and the tier change the speed, and nothing else."""

import random
from functools import cache

import numpy as np
import pyarrow.parquet as pq
import pytest
from row_order import python_order
from samples import content, limits_for, samples_in, sort, table, write

import gpusort
from gpusort import words
from gpusort.arrays import sort_array
from gpusort.limits import Limits

ROWS = 4_500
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
    return samples_in(tmp_path_factory.mktemp("samples"), ROWS)


@pytest.fixture(scope="module")
def unlimited(opened, tmp_path_factory):
    """The report and the result of one CPU device with no limits. Many tests want the same."""
    out = tmp_path_factory.mktemp("unlimited") / "out"

    @cache
    def unlimited(*sources, **options):
        report = sort(opened("cpu:1"), sources, out, **options)
        assert tier_of(report["metrics"]) == "device"
        return report, content(out)

    return unlimited


@pytest.fixture
def both_ways(unlimited, tmp_path):
    def both_ways(group, sources, limits, **options):
        free, expected = unlimited(*sources, **options)
        held = sort(group, sources, tmp_path / "out", **limits, **options)
        assert content(tmp_path / "out") == expected
        assert (held["input"], held["result_rows"]) == (free["input"], free["result_rows"])
        assert list(tmp_path.iterdir()) == [tmp_path / "out"]
        return held["metrics"]

    return both_ways


def tier_of(metrics):
    """The lowest that any run has reached."""
    has_spilled = "spill" in {phase["name"] for phase in metrics["phases"]}
    tiers = {(False, False): "device", (True, False): "ram", (True, True): "disk"}
    return tiers[has_spilled, metrics["spilled_bytes"] > 0]


@pytest.mark.parametrize("tier", ["device", "ram", "disk"])
@pytest.mark.parametrize("suffix", FORMATS)
def test_every_format_in_every_tier(group, sample, both_ways, suffix, tier):
    sources, options = [sample(suffix)] * 2, FORMATS[suffix]
    metrics = both_ways(group, sources, limits_for(tier, group, sources, **options), **options)
    assert (tier_of(metrics), metrics["device_count"]) == (tier, len(group.devices))
    assert all(device["rows"] > 0 for device in metrics["devices"])


@pytest.mark.parametrize("seed", range(12))
def test_random_options_give_pythons_order(group, seed, tmp_path):
    rng = random.Random(f"{seed} {len(group.devices)}")
    suffix, rows = (
        ["csv", "jsonl", "json", "parquet", "arrow", "tsv"][seed % 6],
        rng.choice([3, ROWS]),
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
    by = [":".join([name, *modifiers]) for name, modifiers in keys.items()]
    limits = limits_for(["device", "ram", "disk"][(seed + seed // 6) % 3], group, [path], by=by)
    sort(group, [path], tmp_path / "out", **limits, by=by, output="indices", **cut)
    expected = python_order([columns[name] for name in keys], list(keys.values()), **cut)
    assert np.load(tmp_path / "out").tolist() == expected


@pytest.mark.parametrize("suffix", ["csv", "parquet", "bin"])
@pytest.mark.parametrize("devices", ["cpu:16", pytest.param("cuda:0/16", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("peer_access", [True, False])
def test_sixteen_devices_each_merge_an_equal_share(
    opened, devices, peer_access, sample, both_ways, suffix
):
    group = opened(devices, peer_access=peer_access)
    metrics = both_ways(group, [sample(suffix)], {}, **FORMATS[suffix])
    assert {device["rows"] for device in metrics["devices"]} == {ROWS // 16, ROWS // 16 + 1}
    assert metrics["exchanged_bytes"] > sample(suffix).stat().st_size / 2


@pytest.mark.parametrize(
    "options",
    [{"unique": True}, {"output": "indices"}, {"limit": 0}, {"limit": 7}, {"limit": ROWS + 1_000}],
    ids=str,
)
@pytest.mark.parametrize("suffix", ["json", "parquet", "txt", "flat.npy"])
def test_unique_limit_and_indices_of_two_inputs(lone, sample, both_ways, suffix, options):
    sources = [sample(suffix)] * 2
    limits = limits_for("disk", lone, sources, **FORMATS[suffix])
    both_ways(lone, sources, limits, **FORMATS[suffix], **options)


def test_parquet_claims_no_order_that_a_late_nan_breaks(lone, sample, tmp_path):
    sources = [sample("parquet")] * 2
    limits = limits_for("disk", lone, sources, by="day,price")
    sort(lone, sources, tmp_path / "out", **limits, by="day,price")
    assert pq.read_metadata(tmp_path / "out").num_row_groups > 1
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
            found = sort_array(own, request, lone)
        assert (found.dtype, found.tobytes()) == (expected.dtype, expected.tobytes())


@pytest.mark.parametrize("shape", ["equal", "sorted", "reversed", "long"])
def test_skewed_lines_are_spilled_once(lone, shape, tmp_path):
    lines = [b"%09d\n" % (number * (shape != "equal")) for number in range(200_000)]
    if shape == "long":
        lines[::20_000] = [b"0" * 200_000 + own for own in lines[::20_000]]
    data = b"".join(lines[::-1] if shape != "sorted" else lines)
    (tmp_path / "in.txt").write_bytes(data)
    limits = {"host": 4_000_000, "device": 4_000_000}
    report = sort(lone, [tmp_path / "in.txt"], tmp_path / "out", **limits, output="indices")
    rows = data.splitlines()
    assert np.load(tmp_path / "out").tolist() == sorted(range(len(rows)), key=rows.__getitem__)
    assert 0 < report["metrics"]["spilled_bytes"] < len(data) + 17 * len(rows)


@pytest.mark.parametrize("tier", ["device", "ram", "disk"])
@pytest.mark.parametrize("descending", [False, True])
def test_keys_that_differ_only_far_in(group, descending, tier, tmp_path):
    ends = np.random.default_rng(0).integers(0, 30, 80)
    rows = [b"k" * (2_090 + end % 10) + b"%d,%d\n" % (end, -row) for row, end in enumerate(ends)]
    (source := tmp_path / "in.csv").write_bytes(b"a,b\n" + b"".join(rows))
    limits = limits_for(tier, group, [source])
    sort(group, [source], tmp_path / "out", **limits, descending=descending)
    rows.sort(key=lambda row: (row.split(b",")[0], int(row.split(b",")[1])), reverse=descending)
    assert (tmp_path / "out").read_bytes() == b"a,b\n" + b"".join(rows)


def test_far_beyond_the_limit_runs_are_merged_in_passes(lone, sample, both_ways):
    once, passes = (
        both_ways(lone, [sample("bin")] * 4, {"host": limit, "device": limit}, **FORMATS["bin"])
        for limit in (1_500_000, 300_000)
    )
    assert once["spilled_bytes"] > 0
    assert passes["spilled_bytes"] > 1.9 * once["spilled_bytes"]


@pytest.mark.parametrize("tier", ["device", "disk"])
@pytest.mark.parametrize("suffix", ["csv", "json", "parquet", "arrow", "flat.npy"])
def test_parts_make_up_the_result(lone, sample, suffix, tier, tmp_path):
    sources, options = [sample(suffix)] * 2, FORMATS[suffix] | {"limit": 1_250}
    limits = limits_for(tier, lone, sources, **options)
    report = sort(lone, sources, tmp_path / "parts", **limits, part_rows=500, **options)
    parts = sorted((tmp_path / "parts").iterdir())
    extension = suffix.removeprefix("flat.")
    assert [part.name for part in parts] == [f"part-0000{i}.{extension}" for i in range(3)]
    assert report["result_bytes"] == sum(part.stat().st_size for part in parts)

    for count, rows in enumerate([500, 1_000, 1_250], 1):
        sort(lone, parts[:count], tmp_path / "joined", **FORMATS[suffix])
        sort(lone, sources, tmp_path / "whole", **options | {"limit": rows})
        assert content(tmp_path / "joined") == content(tmp_path / "whole")
