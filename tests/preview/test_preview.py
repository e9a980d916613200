"""What the preview makes of each format. It runs in this process, without its cap on memory."""

import datetime
import decimal
import gzip
import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from parquet_files import sql
from processes import to_npy

from gpusort import InputError
from gpusort.preview import ROWS, PreviewRequest
from gpusort.preview.__main__ import preview
from gpusort.preview.peek import MOST_READ_BYTES
from gpusort.spec import parse_spec
from gpusort.storage.place import Place
from gpusort.storage.sources import Source

MANY = 150_000  # rows, which are more than the preview reads


@pytest.fixture
def look(tmp_path):
    def look(name, data, gaps=(), **options):
        (path := tmp_path / "dataset").write_bytes(data)
        source, spec = Source(Place.of(path), name, len(data)), parse_spec(options)
        return preview(source.format(spec), PreviewRequest(source, gaps, spec))

    return look


def types(found):
    return {column.name: column.type for column in found.columns}


def as_parquet(table, **options):
    pq.write_table(table, file := io.BytesIO(), **options)
    return file.getvalue()


def as_arrow(table, new=pa.ipc.new_file, rows=None):
    with new(file := io.BytesIO(), table.schema) as writer:
        writer.write_table(table, rows)
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "data", "options", "columns", "rows"),
    [
        (
            "a.csv",
            b"Stock\n\n# note\na;b\n[m];[kg]\n1,5;2\n",
            {},
            "a:number b:number",
            [["1,5", "2"]],
        ),
        (
            "a.csv",
            b'a,b\r\n"x\r\n""y",\r\nz\r\n',
            {},
            "a:text b:text",
            [['x\r\n"y', None], ["z", None]],
        ),
        ("a.csv", b"x,2024-01-31\n", {"header": False}, "0:text 1:date", [["x", "2024-01-31"]]),
        ("a.csv", b"x\ny\nk,v\na,b\n", {"by": "v"}, "k:text v:text", [["a", "b"]]),
        ("a.csv", b'"v"\n"r1",5\n"r2",6\n', {}, ":text v:number", [["r1", "5"], ["r2", "6"]]),
        ("a.csv", b"a,b\n", {}, "a:text b:text", []),
        ("a.csv", b"", {}, "", []),
        (
            "a.tsv",
            b"k\tv\n\xe4\t2 GiB\n",
            {"encoding": "cp1252"},
            "k:text v:size",
            [["ä", "2 GiB"]],
        ),
        ("a.txt", b"\n", {}, "0:text", [[""]]),
        ("a.txt", b"10\r\n9", {}, "0:text", [["10"], ["9"]]),
        (
            "a.jsonl",
            b'{"a":1}\n{"b":"\\u00e4"}\n',
            {},
            "a:number b:text",
            [["1", None], [None, "ä"]],
        ),
        (
            "a.json",
            b' [{"d":"2024-01-31","n":[1]}] ',
            {},
            "d:text n:nested",
            [["2024-01-31", "[…]"]],
        ),
        ("a.json", b"[]", {}, "", []),
        ("a.bin", b"\1\0\0\2", {"dtype": ">u2"}, "0:uint16", [["256"], ["2"]]),
        ("a.bin", b"ab\0\1", {"record_size": 2, "key_size": 2}, "0:bytes", [["ab"], ["0x0001"]]),
        (
            "a",
            to_npy(np.array([(2**63, "é")], "u8,U2")),
            {},
            "f0:uint64 f1:str64",
            [[str(2**63), "é"]],
        ),
        (
            "a",
            to_npy(np.array([[1, 2], [3, 4]], "i1").T),
            {},
            "0:int8 1:int8",
            [["1", "3"], ["2", "4"]],
        ),
    ],
)
def test_small_files(look, name, data, options, columns, rows):
    found = look(name, data, **options)
    assert " ".join(f"{own.name}:{own.type}" for own in found.columns) == columns
    assert (found.rows, found.is_partial) == (rows, False)


def test_every_column_of_a_wide_table_has_its_type(look):
    header = ",".join(f"c{index}" for index in range(1000))
    found = look("a.csv", f"{header}\n{'1.5,' * 999}x\n".encode())
    assert [own.type for own in found.columns] == ["number"] * 999 + ["text"]


def test_a_column_that_a_job_would_refuse_has_its_likely_type_and_the_reason(look):
    day, price = look("a.csv", b"day,price\n01/02/2024,1\n03/01/2024,2\n04/05/2024,x\n").columns
    assert (day.type, day.sortable, price.type) == ("date", True, "number")
    assert "date_format" in day.problem
    assert "line 4" in price.problem


@pytest.mark.parametrize(
    ("name", "data", "options", "cause"),
    [
        ("a.csv", b"a,b\n1,2\n", {"by": "c"}, "no column 'c'"),
        ("a.csv", b'a,b\n"1,2\n', {}, "never closed"),
        ("a.json", b'[{"a":1},', {}, "invalid JSON"),
        ("a.csv.gz", gzip.compress(b"a\n1\n" * 99)[:-9], {}, "truncated"),
        ("a.npy", to_npy(np.arange(9))[:-1], {}, "truncated"),
        ("a.parquet", as_parquet(pa.table({"a": [1]}))[:-1], {}, "damaged"),
        ("a.parquet", b"PARE" + bytes(20) + b"PARE", {}, "(?i)encrypted"),
        ("a.arrow", as_arrow(pa.table({"a": [1]}))[:-1], {}, "damaged"),
        ("a.txt", b"x" * 9_000_000, {}, "no row ends"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(look, name, data, options, cause):
    with pytest.raises(InputError, match=cause):
        look(name, data, **options)


@pytest.mark.parametrize(
    "pack", [bytes, lambda data: gzip.compress(data, 1)], ids=["plain", "gzip"]
)
@pytest.mark.parametrize(
    ("name", "text", "encoding"),
    [
        ("a.csv", "n,s\n" + '7,"😀\n,\n"\n' * MANY, "utf-8"),
        ("a.csv", "n,s\n" + '7,"😀\n,\n"\n' * MANY, "utf-16"),
        ("a.json", json.dumps([{"n": 7, "s": "😀\n,\n"}] * MANY), None),
        ("a.jsonl", (json.dumps({"n": 7, "s": "😀\n,\n"}) + "\n") * MANY, None),
    ],
    ids=["csv", "utf-16", "json", "jsonl"],
)
def test_a_long_text_is_cut_between_its_records(look, name, text, encoding, pack):
    found = look(name, pack(text.encode(encoding or "ascii")), encoding=encoding)
    assert (types(found), found.rows) == ({"n": "number", "s": "text"}, [["7", "😀\n,\n"]] * ROWS)


def test_a_long_packed_array_is_read_from_its_top(look):
    found = look("a.npy.gz", gzip.compress(to_npy(np.arange(10**6)), 1))
    assert found.rows == [[str(row)] for row in range(ROWS)]


@pytest.mark.parametrize(
    "write", [as_parquet, as_arrow, lambda table: as_arrow(table, pa.ipc.new_stream)]
)
def test_tables_keep_their_types_and_every_digit(look, write):
    columns = {
        "big": pa.array([2**63 - 1, None]),
        "real": pa.array([0.1, float("nan")], pa.float32()),
        "time": pa.array([1, None], pa.timestamp("ns")),
        "day": pa.array([datetime.date(2024, 1, 31), None]),
        "exact": pa.array([decimal.Decimal("1.10"), None]),
        "home": pa.array([{"x": 1, "y": [2]}, None]),
        "label": pa.array(["b", "a"]).dictionary_encode(),
    }
    found = look("table", write(pa.table(columns)))
    assert types(found) | {"home": None} == {
        name: None if name == "home" else str(own.type) for name, own in columns.items()
    }
    assert [own.name for own in found.columns if not own.sortable] == ["home"]
    time, home = "1970-01-01 00:00:00.000000001", "{'x': 1, 'y': [2]}"
    assert found.rows == [
        [str(2**63 - 1), "0.1", time, "2024-01-31", "1.10", home, "b"],
        [None, "nan", None, None, None, None, "a"],
    ]


def test_parquet_has_the_types_that_a_job_reads(look, tmp_path):
    sql(f"copy (select interval 3 days span) to '{tmp_path}/span.parquet'")
    found = look("table", (tmp_path / "span.parquet").read_bytes())
    assert types(found) == {"span": "month_day_nano_interval"}
    assert "months=0, days=3" in found.rows[0][0]
    far = pa.table({"time": [datetime.datetime(9999, 12, 31)]})
    found = look("table", as_parquet(far, use_deprecated_int96_timestamps=True))
    assert found.rows == [["9999-12-31 00:00:00.000000"]]


def test_rows_come_from_as_many_groups_as_it_takes(look):
    table = pa.table({"a": range(99)})
    for data in (as_parquet(table, row_group_size=3), as_arrow(table, rows=3)):
        assert look("table", data).rows == [[str(row)] for row in range(ROWS)]


def test_bytes_that_have_not_arrived_are_never_shown(look):
    keys = np.arange(1, 10**6)
    data = as_arrow(pa.table({"a": keys}))
    found = look("a.arrow", data, [range(10**6, 2 * 10**6)])
    assert (types(found), found.rows, found.is_partial) == ({"a": "int64"}, [], True)
    found = look("a.npy", to_npy(np.array([keys, keys]).T), [range(7 * 10**6, 9 * 10**6)])
    assert (found.rows[0], found.is_partial) == (["1", None], True)


def test_no_more_than_so_much_is_read(look):
    found = look("a.arrow", as_arrow(pa.table({"a": np.zeros(MOST_READ_BYTES, np.int8)})))
    assert (types(found), found.is_partial) == ({"a": "int8"}, True)
