"""How values are written as text, and what is refused because the target cannot hold it."""

import json
import uuid
from datetime import date, time
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

POINT = pa.struct({"x": pa.int8(), "tags": pa.list_(pa.string())})
UNION = pa.UnionArray.from_sparse(pa.array([0] * 3, pa.int8()), [pa.array([None, 1, None])])
ID = uuid.UUID(int=2**100 + 15)
AS_TEXT = [  # a value, its cell, and its JSON if that is no string of the cell
    (pa.array([2.0]), "2.0", "2.0"),
    (pa.array([0.1], pa.float32()), "0.1", "0.1"),
    (pa.array([2**64 - 1], pa.uint64()), str(2**64 - 1), str(2**64 - 1)),
    (pa.array([Decimal(0)], pa.decimal128(12, 9)), "0.000000000", "0.000000000"),
    (pa.array([True]), "true", "true"),
    (pa.array([date(2024, 3, 1)]), "2024-03-01", None),
    (pa.array([time(9, 30)]), "09:30:00", None),
    (pa.array([10**9 + 10], pa.timestamp("ns")), "1970-01-01T00:00:01.00000001", None),
    (pa.array([60], pa.timestamp("s", "Asia/Tokyo")), "1970-01-01T00:01:00Z", None),
    (pa.array([-90_500], pa.duration("ms")), "-PT90.5S", None),
    (pa.array([(1, -2, 5 * 10**8)], pa.month_day_nano_interval()), "P1M-2DT0.5S", None),
    (pa.array([b"bytes"]), "bytes", None),
    (pa.array([ID.bytes], pa.uuid()), str(ID), None),
    (pa.array(["coded"]).dictionary_encode(), "coded", None),
    (pa.array(["view"], pa.string_view()), "view", None),
    (pa.array(['a,"b"\\\n\0']), '"a,""b""\\\n\0"', r'"a,\"b\"\\\n\u0000"'),
    (pa.array([""]), '""', '""'),
    (pa.array([[1, None]]), '"[1,null]"', "[1,null]"),
    (pa.array([[1]], pa.list_(pa.int8(), 1)), "[1]", "[1]"),
    (pa.array([{"tags": []}], POINT), '"{""x"":null,""tags"":[]}"', '{"x":null,"tags":[]}'),
    (pa.array([[(1, 2)]], pa.map_(pa.int8(), pa.int8())), '"{""1"":2}"', '{"1":2}'),
]


def arrow_file(**columns):
    table, sink = pa.table(columns), pa.BufferOutputStream()
    with pa.ipc.new_file(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def test_each_type_has_its_text(sort_on_one):
    names = [f"c{index}" for index in range(len(AS_TEXT))]
    columns = (pa.concat_arrays([pa.nulls(1, own.type), own]) for own, _, _ in AS_TEXT)
    data = arrow_file(k=[2, 1], **dict(zip(names, columns, strict=True)))

    def converted(to):
        return sort_on_one("arrow", data, by="k", columns=names, output_format=to).decode()

    cells = [cell for _, cell, _ in AS_TEXT]
    assert converted("csv") == "".join(
        ",".join(row) + "\n" for row in (names, cells, [""] * len(names))
    )
    members = (
        f'"{name}":{text or json.dumps(cell)}'
        for name, (_, cell, text) in zip(names, AS_TEXT, strict=True)
    )
    first, second = converted("jsonl").splitlines()
    assert (first, json.loads(second)) == (f"{{{','.join(members)}}}", dict.fromkeys(names))


@pytest.mark.parametrize(
    ("values", "to", "complaint"),
    [
        ([1.0, float("nan"), 1.0], "jsonl", "'nan' in column 'v' is a number that JSON lacks"),
        ([[1.0, 2.0], [3.0, float("inf")], []], "csv", "'inf' in column 'v'"),
        ([b"a", b"\xff", b"b"], "csv", "is not UTF-8"),
        (["a", "b\tc", "d"], "tsv", r"'b\tc' in column 'v' holds a tab"),
        (pa.array([0, 2**62, 0], pa.timestamp("s")), "json", "is no time"),
        (UNION, "csv", "has no text"),
    ],
)
def test_a_tables_value_is_refused_with_its_row(sort_on_one, values, to, complaint):
    message = sort_on_one.refusal(
        "arrow", arrow_file(k=[2, 3, 1], v=values), by="k", output_format=to
    )
    assert message.startswith("Row 1 of the input")
    assert complaint in message


@pytest.mark.parametrize(
    ("suffix", "text", "to", "complaint", "cure"),
    [
        ("csv", b"k,v\n2,a\n\n1\n", "arrow", "line 4: the row has 1 cell", {"columns": "k"}),
        ("csv", b"k,v\n2,a\n1,b,c\n", "tsv", "line 3: the row has 3 cell", {"columns": "k,v"}),
        ("csv", b'k,v\n2,a\n1,"b\nc"\n', "tsv", "line 3: 'b\\nc' in column 'v'", {"columns": "k"}),
        ("csv", b"k,v\n2,a\n1,\xe9\n", "jsonl", "line 3: '\ufffd' in", {"encoding": "cp1252"}),
        ("csv", b"k,\xe9\n2,a\n", "arrow", "the name '\ufffd'", {"encoding": "cp1252"}),
        ("csv", b"k,v,v\n2,a,b\n", "json", "several columns called 'v'", {"columns": "k,2"}),
        ("csv", b"\n# a\n# b\nk,v\n2,a\n", "arrow", "line 2: a comment", {"skip_rows": 3}),
        (
            "csv",
            b"k,v\n[m],[s]\n2,5\n",
            "arrow",
            "line 2: a row of units",
            {"skip_rows": 2, "header": False, "by": "0"},
        ),
        (
            "jsonl",
            b'{"k":1}\n{"k":2,"v":1,"v":2}',
            "csv",
            "line 2: the record has two",
            {"columns": "k"},
        ),
        (
            "json",
            b'[{"k":2},\n{"k":1,"v":["\\ud800"]}]',
            "arrow",
            r"""line 2: '"\\ud800"' in column 'v' has half a surrogate pair""",
            {"columns": "k"},
        ),
    ],
)
def test_a_texts_fault_is_refused_with_its_line_and_a_cure_that_works(
    sort_on_one, suffix, text, to, complaint, cure
):
    options = {"by": "k", "output_format": to}
    message = sort_on_one.refusal(suffix, text, **options)
    assert complaint in message
    assert next(iter(cure)) in message
    assert sort_on_one(suffix, text, **options | cure)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ('k,v\r\n2,"x""y"\r\n1,\r\n', {}),
        ('\ufeffsep=;\nk;v\n2;x"y\n \n1;\n', {}),
        ('k,v\r2,"x""y"\r1,', {}),
        ('k,v\n2,"x""y"\r1,\n', {}),
        ('k,v\n2,"x\\"y"\n1,\n', {}),
        ('k,v\n2,x"y\nk,v\n1,""\n', {}),
        ('k,v\n2,x"y,,\n1,\n', {}),
        ('k     v\n2   x"y\n1    ""\n', {"delimiter": " "}),
    ],
)
def test_every_dialect_converts_as_it_sorts(sort, text, options):
    converted = sort("csv", text, by="k", output_format="jsonl", **options)
    assert converted == '{"k":1,"v":null}\n{"k":2,"v":"x\\"y"}\n'


@pytest.mark.parametrize(
    ("suffix", "text", "options", "expected"),
    [
        (
            "csv",
            '# note\r\n"k";v;w\r\n[m];[s];[K]\r\n2;"1,50";7\r\n1;007;"8"\r\n',
            {"columns": "w,v"},
            '# note\r\nw;v\r\n[K];[s]\r\n"8";007\r\n7;"1,50"\r\n',
        ),
        ("csv", 'k,v\n"r1",2,a\n"r2",1,b\n', {"columns": "0,v"}, ',v\n"r2",b\n"r1",a\n'),
        ("csv", "2,a\n1,b\n", {"by": "0", "header": False, "output_format": "tsv"}, "1\tb\n2\ta\n"),
        (
            "csv",
            'k,v\n02,"a,b"\n1,"""q"""\n',
            {"output_format": "tsv"},
            'k\tv\n1\t"""q"""\n02\ta,b\n',
        ),
        ("csv", "k\tv\n2\ta,b\n", {"output_format": "csv"}, 'k,v\n2,"a,b"\n'),
        ("csv", "k,v\n", {"output_format": "json"}, "[\n\n]\n"),
        (
            "csv",
            "k,v\n2,1 Mar 2024\n1,NA\n",
            {"columns": "v", "output_format": "jsonl"},
            '{"v":null}\n{"v":"1 Mar 2024"}\n',
        ),
        (
            "jsonl",
            '{"k": 2, "v": 1.50, "w": [1, 2]}\r\n{"k": 1, "w": null}\r\n',
            {"columns": "w,v"},
            '{"w":null}\r\n{"w":[1, 2],"v":1.50}\r\n',
        ),
        ("jsonl", "[2, 5e0]\n[1]\n", {"by": "0", "columns": "1"}, "[null]\n[5e0]\n"),
        ("jsonl", "", {"columns": "v"}, ""),
        (
            "jsonl",
            '{"k": 2}\n {"k": NaN}',
            {"output_format": "json"},
            '[\n{"k": 2},\n{"k": NaN}\n]\n',
        ),
        ("json", '[{"k":2, "v":1}, {"k":1}]', {"columns": "v"}, '[{}, {"v":1}]'),
        (
            "json",
            '[\n {"k":\n  2},\n {"k": 1}\n]',
            {"output_format": "jsonl"},
            '{"k": 1}\n{"k":2}\n',
        ),
        (
            "jsonl",
            '{"k":2,"v":"a\\u00e9","w":1.50,"x":1}\n{"k":1,"w":{"a":1},"x":"1"}\n',
            {"output_format": "csv"},
            'k,v,w,x\n1,,"{""a"":1}","""1"""\n2,aé,1.50,1\n',
        ),
    ],
)
def test_text_keeps_its_spelling_in_text(sort_on_one, suffix, text, options, expected):
    assert sort_on_one(suffix, text, **{"by": "k"} | options) == expected


def test_a_cell_that_goes_on_after_its_quotes_keeps_them(sort_on_one):
    text = b'v,k\n"Weird Al" Yankovic,1\n"Heroes",2\nAbba,3\n'
    file = pq.ParquetFile(pa.py_buffer(sort_on_one("csv", text, by="v", output_format="parquet")))
    assert file.read()["v"].to_pylist() == ["Abba", "Heroes", '"Weird Al" Yankovic']
    assert not file.metadata.row_group(0).sorting_columns


def test_fewer_columns_come_back_in_the_inputs_encoding(sort_on_one):
    text, options = "k,é\n2,ü\n1,ß\n".encode("utf-16"), {"by": "k", "encoding": "utf-16"}
    assert sort_on_one("csv", text, columns="é", **options) == "é\nß\nü\n".encode("utf-16")
    assert sort_on_one("csv", text, output_format="tsv", **options) == "k\té\n1\tß\n2\tü\n".encode()
