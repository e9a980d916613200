"""A rewritten file's statistics never make a reader skip a row that it should find."""

import json
import math
from datetime import UTC, date, datetime
from decimal import Decimal

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from delta_tables import Table

from gpusort.pipeline.files import sort_files
from gpusort.spec import parse_spec

LONG = "x" * 64
# Each pair of rows makes a file.
AWKWARD = {
    "ratio": [1.0, math.nan, -math.inf, 2.5, None, None, 0.0, -0.0],
    "single": pa.array([0.1, 0.7, None, 1e-40, 3e38, 1, 2, 2], pa.float32()),
    "text": ["", f"{LONG}é", f"{LONG}\U0010ffffz", None, "z" * 9000, "a", '"\\\n', "😀" * 70],
    "time": pa.array([1, 1999, -1, -1500, None, 10**15, 0, 253402300799999999], "timestamp[us]"),
    "price": [
        Decimal(f"{own}1234567890123456789.000000001")
        for own in ["1", "2", "-3", "4", "5", "-6", "7", "8"]
    ],
    "big": [2**63 - 1, 2**63 - 2, -(2**63), 2**53 + 1, None, 0, 1, 2],
    "day": [date(1, 1, 1), date(2026, 1, 15), None, date(9999, 12, 31)] * 2,
    "flag": [True, True, False, None, True, False, None, None],
    "blob": [b"\xff", b"", None, b"a"] * 2,
}
AWKWARD["zoned"] = AWKWARD["time"].cast(pa.timestamp("us", "UTC"))


def rewritten(table, group, **options):
    spec = parse_spec({"by": "id", "overwrite": True, **options})
    sort_files([table.url], table.url, spec, group)
    return [json.loads(add["stats"], parse_float=Decimal) for add in table.actions("add")]


@pytest.mark.xfail(
    pa.__version__.startswith("25."),
    reason="there deltalake passes over any file that has no bounds for a column",
)
def test_readers_find_every_value(on_disk, lone):
    rows = pa.table({"id": range(8), **AWKWARD})
    table = Table(on_disk).append(rows)
    assert len(rewritten(table, lone, part_rows=2)) == 4
    dataset = table.open().to_pyarrow_dataset()
    for name in AWKWARD:
        field = pc.field(name)
        filters = [field.is_null(), field.is_valid()]
        for value in rows[name].drop_null():
            filters += [field == value, field != value]
        for own in filters:
            kept = set(dataset.to_table(["id"], own)["id"].to_pylist())
            assert kept >= set(rows.filter(own)["id"].to_pylist()), own

    log = table.open()
    assert any("part-00000" in own for own in log.file_uris(file_pruning_predicate="ratio > 9"))
    for name in ("text", "time", "price", "zoned"):
        for value in pl.from_arrow(rows)[name].drop_nulls():
            assert len(pl.scan_delta(log).filter(pl.col(name) == value).collect()) == 1, value


def test_their_form(on_disk, lone):
    rows = {
        "id": [1, 2],
        "tags": [[1], None],
        "user": [{"a.b": 1.5, "home": {"town": f"{LONG}yz"}}, None],
        "time": [datetime(2026, 1, 15, 0, 0, 0, own, UTC) for own in (1500, 2001)],
        "price": [Decimal("0.00000001"), Decimal("12345678901234567890.1")],
    }
    assert rewritten(Table(on_disk).append(rows), lone) == [
        {
            "numRecords": 2,
            "minValues": {
                "id": 1,
                "user": {"a.b": 1.5, "home": {"town": LONG}},
                "time": "2026-01-15T00:00:00.001Z",
                "price": rows["price"][0],
            },
            "maxValues": {
                "id": 2,
                "user": {"a.b": 1.5, "home": {"town": f"{LONG}\U0010ffff"}},
                "time": "2026-01-15T00:00:00.003Z",
                "price": rows["price"][1],
            },
            "nullCount": {"id": 0, "user": {"a.b": 1, "home": {"town": 1}}, "time": 0, "price": 0},
        }
    ]


@pytest.mark.parametrize(
    ("setting", "value", "columns"),
    [("NumIndexedCols", "2", ["id", "a"]), ("StatsColumns", "`B`", ["b"])],
)
def test_the_table_chooses_their_columns(on_disk, lone, setting, value, columns):
    table = Table(on_disk).append({"id": [1], "a": [1], "b": [1]})
    table.change_columns(lambda fields: None, **{f"delta.dataSkipping{setting}": value})
    assert list(rewritten(table, lone)[0]["nullCount"]) == columns


def test_sparks_old_timestamps_get_bounds(on_disk, lone):
    times = [datetime(9000, 1, 1, tzinfo=UTC), datetime(1, 1, 1, tzinfo=UTC)]
    rows = pa.table({"id": [2, 1], "time": times})
    table = Table(on_disk).append(rows)
    path = on_disk / "table/spark.parquet"
    pq.write_table(rows, path, use_deprecated_int96_timestamps=True, store_schema=False)
    table.commit({"add": table.actions("add")[0] | {"path": "spark.parquet"}})
    (statistics,) = rewritten(table, lone, by="time")
    assert statistics["maxValues"]["time"] == "9000-01-01T00:00:00.000Z"
    assert [row["time"] for row in table.rows()] == [times[1]] * 2 + [times[0]] * 2
