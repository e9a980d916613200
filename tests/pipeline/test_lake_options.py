"""Grouping, shuffling, clustering, partitions and parts, alone and together, against Python."""

import json
import random
from collections import Counter
from functools import cache
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from row_order import python_order
from samples import limits_for, sort, table, write

from gpusort import OptionError

ROWS = 3_000
SUFFIXES = ["parquet", "csv", "arrow", "jsonl"]


@pytest.fixture(params=["cpu:1", "cpu:3", pytest.param("cuda:0/3", marks=pytest.mark.gpu)])
def few(request, opened):
    return opened(request.param)


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")

    @cache
    def sample(suffix):
        write(path := folder / f"in.{suffix}", ROWS, plain=True)
        return path

    return sample


def random_word(seed, row):
    """A seed's order must never change, so its definition stands here a second time."""

    def splitmix(step):
        word = (step + 1) * 0x9E3779B97F4A7C15 % 2**64
        word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        word = (word ^ word >> 27) * 0x94D049BB133111EB % 2**64
        return word ^ word >> 31

    return splitmix(row + splitmix(seed))


def rows_in(path):
    if path.suffix == ".parquet":
        return pq.ParquetFile(path).read()["row"].to_pylist()
    if path.suffix == ".arrow":
        return pa.ipc.open_file(path).read_all()["row"].to_pylist()
    if path.suffix == ".jsonl":
        return [json.loads(line)["row"] for line in path.read_text().splitlines()]
    parsing = pa.csv.ParseOptions(newlines_in_values=True)
    return pa.csv.read_csv(path, parse_options=parsing)["row"].to_pylist()


def random_options(rng):
    options = rng.choice(
        [
            {"by": ["price:desc"]},
            {"by": ["price"], "unique": True},
            {"shuffle": rng.randrange(-5, 2**64)},
            {"cluster": ["price", "row"]},
        ]
    )
    columns = rng.sample(["day", "word"], 2)
    if rng.random() < 0.5:
        options["partition_by"] = [columns.pop() for _ in range(rng.choice([1, 1, 1, 2]))]
    if columns and rng.random() < 0.7:
        options["per"] = [columns.pop() + rng.choice(["", ":desc"])]
    options |= rng.choice([{}, {"limit": 1}, {"limit": 3}, {"limit": 150}])
    return options | rng.choice([{}, {"part_rows": 130}, {"part_bytes": 2**14}])


def expected_rows(columns, options, inner_order):
    leading = [own.split(":") for own in options.get("partition_by", []) + options.get("per", [])]
    keys = leading + [own.split(":") for own in options.get("by", ["inner"])]
    columns = columns | {"inner": inner_order}
    rows = python_order(
        [columns[name] for name, *_ in keys],
        [modifiers for _, *modifiers in keys],
        unique=options.get("unique", False),
    )
    if "per" not in options:
        return rows[: options.get("limit")]
    seen, kept = Counter(), []
    for row in rows:
        seen[group := tuple(columns[name][row] for name, *_ in leading)] += 1
        if seen[group] <= options.get("limit", ROWS):
            kept.append(row)
    return kept


@pytest.mark.parametrize("seed", range(12))
def test_random_options(few, opened, sample, seed, tmp_path):
    rng = random.Random(f"{seed} {len(few.devices)}")
    suffix, options = SUFFIXES[seed % 4], random_options(rng)
    source, columns, inner_order = sample(suffix), table(ROWS).to_pydict(), None
    if suffix == "csv":  # where an empty cell is null
        columns["word"] = [own or None for own in columns["word"]]
    if "shuffle" in options:
        inner_order = [random_word(options["shuffle"], row) for row in range(ROWS)]
    if "cluster" in options:
        curve = {"cluster": options["cluster"], "output": "indices"}
        sort(opened("cpu:1"), [sample("arrow")], tmp_path / "curve", **curve)
        inner_order = np.load(tmp_path / "curve").argsort().tolist()
    expected = expected_rows(columns, options, inner_order)

    limits = limits_for(["device", "ram", "disk"][seed % 3], few, [source], by="price")
    report = sort(few, [source], out := tmp_path / f"out.{suffix}", **limits, **options)
    assert report["result_rows"] == len(expected)

    def folder_of(row):
        values = ((name, columns[name][row]) for name in options.get("partition_by", []))
        null = "__HIVE_DEFAULT_PARTITION__"
        return tuple(f"{name}={null if value is None else value}" for name, value in values)

    wanted, found = {}, {}
    for row in expected:
        wanted.setdefault(folder_of(row), []).append(row)
    for part in sorted(out.rglob("part-*")) if out.is_dir() else [out]:
        folder = tuple(map(unquote, part.relative_to(out).parts[:-1]))
        found.setdefault(folder, []).append(rows_in(part))
    assert {folder: sum(parts, []) for folder, parts in found.items()} == wanted  # noqa: RUF017
    if "part_rows" in options:
        assert all(len(own) == 130 for parts in found.values() for own in parts[:-1])


@pytest.mark.parametrize("suffix", ["txt", "json", "flat.npy", "bin"])
def test_a_shuffle_depends_on_nothing_but_the_rows_numbers(few, sample, suffix, tmp_path):
    options = {"format": "records"} if suffix == "bin" else {}
    sources = [sample(suffix)] * 2
    limits = limits_for("disk", few, sources, **options)
    report = sort(
        few, sources, tmp_path / "order", **limits, shuffle=7, output="indices", **options
    )
    rows = range(report["input"]["rows"])
    assert np.load(tmp_path / "order").tolist() == sorted(rows, key=lambda row: random_word(7, row))


def test_blank_lines_do_not_count_in_a_shuffle(sort):
    lines = [f"{row},x\n" for row in range(50)]
    sort.block_bytes = 40
    expected = "a,b\n" + "".join(sorted(lines, key=lambda own: random_word(1, lines.index(own))))
    assert sort("csv", "a,b\n" + "\n\n".join(lines), shuffle=1) == expected


def test_a_shuffled_array_keeps_its_values(lone, tmp_path):
    np.save(tmp_path / "in.npy", np.arange(99))
    sort(lone, [tmp_path / "in.npy"], tmp_path / "out.npy", shuffle=0)
    assert np.load(tmp_path / "out.npy").tolist() == sorted(
        range(99), key=lambda row: random_word(0, row)
    )


def test_per_without_by_sorts_each_group_by_every_column(sort):
    assert sort("csv", "a,g\n3,y\n2,x\n10,y\n1,x\n", per="g", limit=1) == "a,g\n1,x\n3,y\n"


def test_per_drops_no_row_for_a_code_that_only_looks_alike(sort_on_one):
    text, options = "id,n\n042,07\n42,7\n", {"by": "n", "limit": 1}
    assert "only in leading zeros" in sort_on_one.refusal("csv", text, per="id", **options)
    assert sort_on_one("csv", text, per="id:text", **options) == text


def test_a_shuffle_takes_no_row_for_the_header(sort_on_one):
    assert "may have no header" in sort_on_one.refusal("csv", "a,1\nb,2\nc,3\n", shuffle=1)


@pytest.mark.parametrize("suffix", ["parquet", "arrow", "csv", "npy", "csv.gz"])
def test_parts_are_within_15_percent_of_part_bytes(few, suffix, tmp_path):
    """The first rows of the result compress far better than the last."""
    rng, rows = np.random.default_rng(0), 30_000
    keys = rng.permutation(rows)
    values = np.where(keys < rows // 2, 7, rng.integers(2**62, size=rows))
    source, own = tmp_path / f"in.{suffix.removesuffix('.gz')}", pa.table({"0": keys, "1": values})
    if suffix == "parquet":
        pq.write_table(own, source, compression="zstd")
    elif suffix == "arrow":
        options = pa.ipc.IpcWriteOptions(compression="zstd")
        with pa.ipc.new_file(source, own.schema, options=options) as writer:
            writer.write_table(own)
    elif suffix.startswith("csv"):
        pa.csv.write_csv(own, source)
    else:
        np.save(source, np.stack([keys, values], axis=1))
    sort(few, [source], out := tmp_path / f"out.{suffix}", by="0", part_bytes=40_000)
    *full, last = (part.stat().st_size for part in sorted(out.iterdir()))
    assert len(full) >= 3
    assert all(34_000 <= size <= 46_000 for size in full), full
    assert last <= 46_000


@pytest.mark.parametrize("ordered", [False, True])
def test_an_arrow_parts_dictionary_counts_once(lone, ordered, tmp_path):
    rows = np.arange(12_000)
    words = pa.DictionaryArray.from_arrays(
        rows % 100, [f"{n:080}" for n in range(100)], ordered=ordered
    )
    own = pa.table({"n": rows, "word": words})
    with pa.ipc.new_file(source := tmp_path / "in.arrow", own.schema) as writer:
        writer.write_table(own)
    sort(lone, [source], out := tmp_path / "out", by="n", part_bytes=60_000)
    *full, _ = (part.stat().st_size for part in sorted(out.iterdir()))
    assert full
    assert all(51_000 <= size <= 69_000 for size in full), full


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"by": "a", "shuffle": 1}, "by and shuffle contradict"),
        ({"by": "a", "cluster": "a,b"}, "by and cluster contradict"),
        ({"part_rows": 1, "part_bytes": "1MB"}, "part_rows and part_bytes contradict"),
        ({"cluster": "a"}, "two to eight"),
        ({"cluster": "a,a"}, "'a' twice"),
        ({"cluster": "a,b", "descending": True}, "no direction"),
        ({"shuffle": 0, "unique": True}, "unique needs keys"),
        ({"output": "check", "limit": 0}, "limit does not go with output=check"),
        ({"output": "indices", "partition_by": "a"}, "partition_by does not go with"),
        ({"partition_by": "a:nocase"}, "modifiers belong in by"),
        ({"partition_by": "0", "format": "lines"}, "partition_by is for parquet"),
        ({"part_bytes": 256}, "at least 16KiB"),
        ({"where": "a > 1"}, "Unknown option 'where'. The options are"),
    ],
)
def test_contradictions_are_refused_before_anything_is_read(opened, options, complaint, tmp_path):
    with pytest.raises(OptionError, match=complaint):
        sort(opened("cpu:1"), [tmp_path / "missing.csv"], tmp_path / "out", **options)
