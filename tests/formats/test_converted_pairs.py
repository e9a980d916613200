"""Any table format becomes any other, and other programs read the same values from it."""

import csv
import json
import random
from datetime import date, datetime, timedelta
from itertools import product

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from row_order import python_order
from samples import limits_for, sort

FORMATS = ["parquet", "arrow", "csv", "tsv", "jsonl", "json"]
TYPES = {
    "id": "BIGINT",
    "count": "BIGINT",
    "price": "DOUBLE",
    "day": "DATE",
    "at": "TIMESTAMP",
    "zip": "VARCHAR",
    "note": "VARCHAR",
}
WAYS = [("cpu:1", "device"), ("cpu:3", "device")] * 2 + [("cpu:3", "disk"), ("cpu:3", "device")]
ROWS = 160


def random_rows(seed, letters):
    pick = random.Random(seed)
    makers = {
        "count": lambda: pick.choice([pick.randint(-9, 9), pick.getrandbits(63)]),
        "price": lambda: pick.choice([pick.randint(0, 999) / 100, pick.gauss(0, 1) ** 21]),
        "day": lambda: date(1960, 1, 1) + timedelta(pick.randrange(400) * 100),
        "at": lambda: datetime(1960, 1, 1) + timedelta(microseconds=pick.getrandbits(51)),
        "zip": lambda: f"{pick.randrange(20_000):05}",
        "note": lambda: pick.choice(["NA", "".join(pick.choices(letters, k=pick.randint(1, 40)))]),
    }
    return [
        {"id": row}
        | {name: make() if pick.random() < 0.9 else None for name, make in makers.items()}
        for row in range(ROWS)
    ]


def write(path, rows):
    kind, table = path.suffix[1:], pa.Table.from_pylist(rows)
    if kind == "parquet":
        pq.write_table(
            table,
            path,
            row_group_size=40,
            data_page_size=1000,
            write_batch_size=20,
            use_dictionary=False,
        )
    elif kind == "arrow":
        with pa.ipc.new_file(path, table.schema) as writer:
            writer.write_table(table, 40)
    elif kind in ("csv", "tsv"):
        with path.open("w", newline="") as file:
            writer = csv.writer(file, delimiter="," if kind == "csv" else "\t")
            writer.writerows([TYPES, *(row.values() for row in rows)])
    elif kind == "json":
        path.write_text(json.dumps(rows, indent=1, default=str))
    else:
        path.write_text("".join(json.dumps(row, default=str) + "\n" for row in rows))


def read(path, names):
    """DuckDB is told the types of text. Parquet's and Arrow's must be right by themselves."""
    kind, types = path.suffix[1:], {name: TYPES[name] for name in names}
    if kind in ("parquet", "arrow"):
        table = pq.read_table(path) if kind == "parquet" else pa.ipc.open_file(path).read_all()
    elif kind in ("csv", "tsv"):
        dialect = {"sep": "," if kind == "csv" else "\t", "quotechar": '"', "escapechar": '"'}
        table = duckdb.read_csv(path, header=True, dtype=types, **dialect).to_arrow_table()
    else:
        layout = "array" if kind == "json" else "newline_delimited"
        table = duckdb.read_json(path, columns=types, format=layout).to_arrow_table()
    assert table.column_names == names
    return table.to_pylist()


@pytest.mark.parametrize(("given", "wanted"), list(product(FORMATS, FORMATS)))
def test_any_format_becomes_any_other(opened, tmp_path, given, wanted):
    pick = random.Random(seed := f"{given} {wanted}")
    rows = random_rows(seed, "ab ,;'\"\\é😀" + ("" if "tsv" in (given, wanted) else "\t\r\n"))
    write(source := tmp_path / f"in.{given}", rows)
    keys, names = pick.sample(["count", "price", "day", "note"], 2), list(TYPES)
    options = {"by": [f"{keys[0]}:desc", keys[1]]}
    if given == wanted or pick.random() < 0.5:
        names = options["columns"] = pick.sample(names, 5)
    order = python_order([[row[key] for row in rows] for key in keys], [["desc"], []])
    if given in ("jsonl", "json") and wanted in ("parquet", "arrow"):  # JSON has no dates
        rows = json.loads(json.dumps(rows, default=str))
    expected = [{name: rows[row][name] for name in names} for row in order]

    # Each format is read, and written, in each of the ways.
    devices, tier = WAYS[(FORMATS.index(given) + FORMATS.index(wanted)) % len(WAYS)]
    group, out = opened(devices), tmp_path / f"out.{wanted}"
    report = sort(group, [source], out, **limits_for(tier, group, [source], **options), **options)
    assert read(out, names) == expected
    assert bool(report["metrics"]["spilled_bytes"]) == (tier == "disk")
