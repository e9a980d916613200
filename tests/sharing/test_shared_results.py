"""However a job's tasks divide it, they give the rows of one worker, in the same order."""

import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from samples import limits_for, rich_table, table

TABLE = {"by": "day:desc:nulls-first,word:nocase:natural,price"}
FORMATS = {
    **dict.fromkeys(["csv", "jsonl", "json", "csv.gz", "parquet", "arrows"], TABLE),
    "tsv": TABLE | {"quote": "double"},
    "arrow": {"by": "name:desc,price:desc"},
    "txt": {"descending": True},
    "flat.npy": {"descending": True, "part_rows": 4_000},
    "matrix.npy": {},
    "fields.npy": {"by": "word,day"},
    "bin": {"format": "records"},
}
SHORT_RUNS = {"least_piece_bytes": 1}  # are shared as they are


@pytest.mark.parametrize("suffix", FORMATS)
def test_every_format(like_one_worker, sample, suffix):
    shared = like_one_worker([sample(suffix)] * 2, **FORMATS[suffix])
    assert all(worker["rows"] for worker in shared.report["metrics"]["workers"])


@pytest.mark.parametrize(
    ("suffix", "runs"),
    [
        *((suffix, "merged first") for suffix in ("csv", "parquet", "flat.npy")),
        *((suffix, "shared as they are") for suffix in ("json", "arrows", "bin")),
    ],
)
def test_portions_beyond_the_memory(like_one_worker, lone, sample, suffix, runs):
    options, tuning = FORMATS[suffix], {} if runs == "merged first" else SHORT_RUNS
    limits = limits_for("disk", lone, [sample(suffix)], **options)
    like_one_worker([sample(suffix)] * 4, workers=2, limits=limits, tuning=tuning, **options)


@pytest.mark.parametrize("devices", ["cpu:3", pytest.param("cuda:0/3", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("suffix", ["csv", "parquet", "bin"])
def test_workers_with_several_devices(like_one_worker, opened, devices, sample, suffix):
    shared = like_one_worker([sample(suffix)] * 2, group=opened(devices), **FORMATS[suffix])
    assert shared.report["metrics"]["device_count"] == 9


@pytest.mark.parametrize("seed", range(8))
def test_random_options(like_one_worker, lone, sample, seed):
    rng = random.Random(seed)
    source = sample(["csv", "parquet", "jsonl", "arrow"][seed % 4])
    order = rng.choice([{"by": "price:desc"}, {"by": "word,day"}, {"shuffle": seed}])
    kept = [
        {"unique": "by" in order},
        {"limit": rng.choice([1, 777, 10**6])},
        {"per": "word", "limit": rng.choice([1, 150, 400])},
        {"per": "day"},
    ][seed // 2 % 4]
    parts = rng.choice([{"part_rows": 333}, {"part_bytes": 2**14}, {"partition_by": "day"}])
    limits = limits_for(rng.choice(["device", "disk"]), lone, [source], **order)
    like_one_worker([source] * 2, limits=limits, tuning=SHORT_RUNS, **order, **kept, **parts)


@pytest.mark.parametrize("shape", ["equal", "sorted", "reversed", "one heavy", "long", "far in"])
def test_skew_leaves_the_merges_equal(like_one_worker, shape, tmp_path):
    numbers = np.arange(12_000)
    keys = {
        "equal": numbers * 0,
        "reversed": numbers[::-1],
        "one heavy": np.where(numbers % 10, 5_000, numbers),
        "far in": numbers % 7,
    }.get(shape, numbers)
    prefix = b"k" * 100 if shape == "far in" else b""
    lines = [prefix + b"k%06d,%d\n" % (key, -row) for row, key in enumerate(keys)]
    if shape == "long":
        lines[::1_000] = [b"k5" * 20_000 + own for own in lines[::1_000]]
    (source := tmp_path / "in.csv").write_bytes(b"key,row\n" + b"".join(lines))
    limits = {"host": 2_000_000, "device": 2_000_000}
    shared = like_one_worker([source], by="key", limits=limits, tuning=SHORT_RUNS)
    assert [worker["rows"] for worker in shared.report["metrics"]["workers"]] == [4_000] * 3


@pytest.mark.parametrize(
    ("suffix", "result"),
    [
        ("csv", "parquet"),
        ("jsonl", "arrow"),
        ("json", "csv"),
        ("parquet", "csv"),
        ("csv", "json"),
    ],
)
def test_conversions(like_one_worker, sample, suffix, result):
    like_one_worker([sample(suffix)], output_format=result, **TABLE)


def test_more_tasks_than_rows(like_one_worker, tmp_path):
    (source := tmp_path / "in.csv").write_text("a,b\n2,x\n1,y\n")
    like_one_worker([source], by="a", part_rows=1)


def test_one_arrow_file_is_divided_by_its_batches(like_one_worker, tmp_path):
    rows, options = rich_table(3_000).combine_chunks(), pa.ipc.IpcWriteOptions(compression="zstd")
    with pa.ipc.new_file(source := tmp_path / "in.arrow", rows.schema, options=options) as writer:
        writer.write_table(rows, 100)
    shared = like_one_worker([source], by="name,row:desc")
    assert len(list((tmp_path / "tasks").glob("runs-*.runs"))) == 6
    assert all(run.stat().st_size for run in (tmp_path / "tasks").glob("runs-*.runs"))
    assert shared.splits == 1


def test_dictionaries_that_differ_get_one_meaning(like_one_worker, tmp_path):
    with pq.ParquetWriter(source := tmp_path / "in.parquet", rich_table(500).schema) as writer:
        for batch in rich_table(3_000).to_batches():
            writer.write_batch(batch)
    assert like_one_worker([source], by="word,row").splits == 2


def test_a_late_nan_and_a_late_year_hold_for_all_parts(like_one_worker, tmp_path):
    times = np.full(3_000, np.datetime64("2024-01-01", "us"))
    times[-1] = "9999-12-31"
    rows = rich_table(3_000).select(["price"]).append_column("time", pa.array(times))
    source = tmp_path / "in.parquet"
    pq.write_table(rows, source, 300, use_deprecated_int96_timestamps=True, store_schema=False)
    like_one_worker([source], by="price,time")
    for part in (tmp_path / "together").iterdir():
        assert not pq.read_metadata(part).row_group(0).sorting_columns


def test_files_of_a_lake_with_schemas_that_have_grown(like_one_worker, tmp_path):
    for number in range(8):
        (folder := tmp_path / "lake" / f"year={2020 + number // 2}").mkdir(
            parents=True, exist_ok=True
        )
        rows = table(300, number).select(["word", "row", "price"][: 2 + (number > 5)])
        pq.write_table(rows, folder / f"{number}.parquet")
    like_one_worker([tmp_path / "lake"], by="word,year:desc")
