"""What `cluster` buys, and what its figures say of that."""

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from samples import limits_for, sort

from gpusort import CapacityError
from gpusort.limits import LEAST_DEVICE_BYTES

ROWS, GROUP_ROWS = 16_384, 256  # 64 row groups, which make a grid of 8 by 8


def clustered(group, folder, columns, **options):
    source, out = folder / "in.parquet", folder / "out.parquet"
    pq.write_table(pa.table(columns), source, row_group_size=GROUP_ROWS)
    options = {"cluster": list(columns), "row_group_rows": GROUP_ROWS} | options
    return sort(group, [source], out, **options)["metrics"].get("clustering"), out


def share_read(path, column, kind):
    """By DuckDB, for every 37th row's value."""
    return duckdb.sql(f"""
        SELECT avg((value BETWEEN stats_min_value::{kind} AND stats_max_value::{kind})::INT)
        FROM parquet_metadata('{path}'),
            (SELECT {column} AS value FROM read_parquet('{path}') WHERE file_row_number % 37 = 0)
        WHERE path_in_schema = '{column}'
    """).fetchall()[0][0]


def test_skew_and_shared_prefixes_do_not_matter(lone, tmp_path):
    rng = np.random.default_rng(0)
    columns = {
        "price": rng.pareto(0.3, ROWS),
        "url": [f"https://example.org/a/long/path/{own:08}" for own in rng.permutation(ROWS)],
    }
    figures, out = clustered(lone, tmp_path, columns)
    assert pq.read_metadata(out).num_row_groups == 64
    for found, (column, kind) in zip(figures, [("price", "DOUBLE"), ("url", "TEXT")], strict=True):
        assert found["column"] == column
        assert found["before"] > 0.95
        assert share_read(out, column, kind) < 1.6 / 8
        assert found["after"] == pytest.approx(share_read(out, column, kind), rel=0.15)


def test_figures_for_times_decimals_unsigned_numbers_and_paths(opened, tmp_path):
    numbers = np.random.default_rng(0).integers(2**64, size=(4, ROWS // 4), dtype=np.uint64)
    columns = {
        "time": pa.array(numbers[0] >> 2).cast(pa.int64()).cast(pa.timestamp("ns")),
        "amount": pa.array(numbers[1] >> 50).cast(pa.decimal128(30, 2)),
        "id": numbers[2],
        "place": pa.StructArray.from_arrays([pa.array(numbers[3] >> 50, pa.int32())], ["zip"]),
    }
    figures, _ = clustered(opened("cpu:1"), tmp_path, columns, cluster="time,amount,id,place.zip")
    assert [own["column"] for own in figures] == ["time", "amount", "id", "place.zip"]
    assert all(own["before"] > 0.95 and 0.4 < own["after"] < 0.85 for own in figures), figures


def test_the_order_is_the_same_in_any_format_on_any_devices(group, opened, tmp_path):
    rng = np.random.default_rng(0)
    own = pa.table({"a": rng.integers(50, size=6_000), "b": rng.random(6_000), "c": ["x"] * 6_000})
    pq.write_table(own, tmp_path / "in.parquet")
    (tmp_path / "in.csv").write_text(
        "a,b,c\n" + "".join("{a},{b:.17f},{c}\n\n".format(**row) for row in own.to_pylist())
    )
    options = {"cluster": "a,b,c", "output": "indices"}
    sort(opened("cpu:1"), [tmp_path / "in.parquet"], tmp_path / "expected", **options)
    limits = limits_for("disk", group, [tmp_path / "in.csv"])
    if group.kind != "cpu":  # the sample needs some of the least limit that users can give
        limits["device"] = max(limits["device"], LEAST_DEVICE_BYTES)
    report = sort(group, [tmp_path / "in.csv"], tmp_path / "found", **limits, **options)
    assert "clustering" not in report["metrics"]
    assert (tmp_path / "found").read_bytes() == (tmp_path / "expected").read_bytes()


@pytest.mark.parametrize("rows", [0, 1])
def test_next_to_no_rows(lone, rows, tmp_path):
    columns = {"a": pa.array([1] * rows, pa.int8()), "b": pa.nulls(rows, pa.string())}
    _, out = clustered(lone, tmp_path, columns)
    assert pq.read_table(out) == pa.table(columns)


def test_a_sample_that_outgrows_the_memory_is_refused(lone, tmp_path):
    columns = {"a": range(3_000), "b": [f"{row:01000}" for row in range(3_000)]}
    with pytest.raises(CapacityError, match="sample of the columns in cluster"):
        clustered(lone, tmp_path, columns, host=2**25)
