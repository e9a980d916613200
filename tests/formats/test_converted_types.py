"""A column of text gets a type only if that changes none of its values."""

import json
from datetime import UTC, date, datetime, timedelta, timezone
from itertools import cycle, islice

import pyarrow as pa
import pytest

INT, FLOAT, TEXT, DATE, TIME = (
    pa.int64(),
    pa.float64(),
    pa.string(),
    pa.date32(),
    pa.timestamp("us"),
)
MARCH_1, MARCH_15 = date(2024, 3, 1), date(2024, 3, 15)
MORNING = datetime(2024, 3, 1, 9, 30)
INDIA = timezone(timedelta(hours=5, minutes=30))

TYPED = [
    (["0", "-12", ""], INT, [0, -12, None]),
    ([" 7 ", "NA", "\\N", "#DIV/0!"], INT, [7, None, None, None]),
    (["9223372036854775807", "-9223372036854775808"], INT, [2**63 - 1, -(2**63)]),
    (["1", "2.50", "-1e3", "+.5", "inf"], FLOAT, [1, 2.5, -1000, 0.5, float("inf")]),
    (["0.30000000000000004", "5e-324", "1.5000000000000000"], FLOAT, [0.1 + 0.2, 5e-324, 1.5]),
    (["\u22121.5", "1,000.50-", "(7.25)"], FLOAT, [-1.5, -1000.5, -7.25]),
    (["1.234", "5"], FLOAT, [1.234, 5]),
    (["1,234", "1,234,567"], INT, [1234, 1234567]),
    (["1.234", "7", "9,5"], FLOAT, [1234, 7, 9.5]),
    (["2024-03-01", "", "n/a"], DATE, [MARCH_1, None, None]),
    (["03/01/2024", "3/15/2024"], DATE, [MARCH_1, MARCH_15]),
    (["01/03/2024", "15/3/2024", "1 Mar 2024"], DATE, [MARCH_1, MARCH_15, MARCH_1]),
    (["2024-03-01 09:30", "2024-03-01"], TIME, [MORNING, datetime(2024, 3, 1)]),
    (["1969-12-31T23:59:59.5"], TIME, [datetime(1969, 12, 31, 23, 59, 59, 500_000)]),
    (["01.03.2024 9:30 am", "NULL"], TIME, [MORNING, None]),
    (
        ["2024-03-01T09:30:00Z", "2024-03-01 09:30:00+00:00", "2024-03-01 09:30 UTC"],
        pa.timestamp("us", "UTC"),
        [MORNING.replace(tzinfo=UTC)] * 3,
    ),
    (
        ["2024-03-01T09:30+05:30", ""],
        pa.timestamp("us", "+05:30"),
        [MORNING.replace(tzinfo=INDIA), None],
    ),
    (["1970-01-01 00:00:00.000000001", "1970-01-01"], pa.timestamp("ns"), [1, 0]),
]
STRINGS = [
    ["10115", "01067"],
    ["1.5", "01.5"],
    ["0", "-01"],
    ["1", "0x10"],
    ["4930123", "+4930123"],
    ["1", "9223372036854775808"],
    ["1", "10000000000000000000000"],
    ["0.5", "9007199254740993"],
    ["1", "0.1234567890123456789"],
    ["1", "1e999"],
    ["1", "1e-999"],
    ["1", "2", "3", "four", "NA"],
    ["5", "1,234"],
    ["192.168.100.200", "127.100.100.100"],
    ["$5", "$7"],
    ["5%", "7%"],
    ["900K", "2M"],
    ["true", "false"],
    ["Nan", "NA"],
    ["NA", "null"],
    ["01/02/2024", "02/01/2024"],
    ["25/11/85", "21/03/59"],
    ["March 2024", "April 2024"],
    ["09:30:00"],
    ["2024-03-01", "2024-02-30"],
    ["2024-03-01", "5"],
    ["2024-03-01T09:30Z", "2024-03-01T09:30"],
    ["2024-03-01T09:30+01:00", "2024-07-01T09:30+02:00"],
    ["2024-03-01 09:30 CET"],
    ["2024-03-01T09:30+01:00[Europe/Paris]"],
    ["2016-12-31 23:59:60"],
    ["2024-03-01 09:30:00.1234567891"],
    ["2024-03-01 09:30:00.123456789", "1500-03-01"],
]


def as_table(sort, suffix, text, **options):
    data = sort(suffix, text.encode(), output_format="arrow", **options)
    return pa.ipc.open_file(data).read_all()


def repeated(cells, rows=5):
    return list(islice(cycle(cells), rows))


@pytest.mark.parametrize("block_bytes", [None, 1], ids=["whole", "row by row"])
def test_each_column_gets_the_type_that_holds_it(sort_on_one, block_bytes):
    cases = TYPED + [(cells, TEXT, cells) for cells in STRINGS]
    columns = [[f"c{index}", *repeated(own[0])] for index, own in enumerate(cases)]
    rows = zip(["k", *"abcde"], *columns, strict=True)
    text = "".join(",".join(f'"{cell}"' for cell in row) + "\n" for row in rows)
    sort_on_one.block_bytes = block_bytes
    table = as_table(sort_on_one, "csv", text, by="k")
    for (cells, kind, values), column in zip(cases, table.columns[1:], strict=True):
        assert column.combine_chunks().equals(pa.array(repeated(values), kind)), cells


@pytest.mark.parametrize(
    ("cell", "options", "expected"),
    [
        ("1.234", {}, "1.234"),
        ("1.234", {"decimal": "."}, 1.234),
        ("1.234", {"decimal": ","}, 1234),
        ("01/03/2024", {"date_format": "%d/%m/%Y"}, MARCH_1),
        ("20240301", {"date_format": "%Y%m%d"}, MARCH_1),
        ("21/03/59", {"first_year": 1930}, date(1959, 3, 21)),
        ("5", {"by": "v:text"}, "5"),
    ],
)
def test_the_options_for_keys_settle_other_columns_too(sort_on_one, cell, options, expected):
    table = as_table(sort_on_one, "csv", f"k;v\na;{cell}\n", **{"by": "k"} | options)
    assert table["v"].to_pylist() == [expected]


def test_a_date_format_that_no_column_follows_is_still_refused(sort_on_one):
    options = {"by": "k", "date_format": "%d/%m/%Y", "output_format": "arrow"}
    assert "fits no key" in sort_on_one.refusal("csv", "k,v\na,5\n", **options)


def test_json_members_get_nested_types_or_stay_json_text(sort):
    records = [
        {"k": 2, "tags": ["a", None], "user": {"id": 1, "x": 1}, "any": 1, "at": "2024-03-01"},
        {"k": 1, "tags": [], "user": {"x": "1", "pets": [{"age": 1.5}]}, "any": "1", "big": 2**70},
        {"k": 3, "user": None, "any": {"a": [1]}, "none": None, "empty": {}, "ok": True},
    ]
    sort.block_bytes = 1
    table = as_table(sort, "jsonl", "".join(json.dumps(own) + "\n" for own in records), by="k")
    pets = pa.list_(pa.struct({"age": FLOAT}))
    assert table.schema.field("user").type == pa.struct({"id": INT, "x": TEXT, "pets": pets})
    assert table.to_pydict() == {
        "k": [1, 2, 3],
        "tags": [[], ["a", None], None],
        "user": [
            {"id": None, "x": '"1"', "pets": [{"age": 1.5}]},
            {"id": 1, "x": "1", "pets": None},
            None,
        ],
        "any": ['"1"', "1", '{"a": [1]}'],
        "at": [None, "2024-03-01", None],
        "big": [str(2**70), None, None],
        "none": [None] * 3,
        "empty": [None, None, "{}"],
        "ok": [None, None, True],
    }


def test_json_that_no_type_follows_stays_text(sort_on_one):
    deep, wide = "[" * 40 + "]" * 40, json.dumps(dict.fromkeys(range(1001), 1))
    text = f'{{"k":1,"deep":{deep},"wide":{wide},"twice":{{"a":1,"a":2}}}}'
    (row,) = as_table(sort_on_one, "jsonl", text, by="k").to_pylist()
    assert (row["wide"], row["twice"]) == (wide, '{"a":1,"a":2}')
    assert json.dumps(row["deep"]).replace('"', "") == deep


def test_a_json_member_of_only_nan_and_infinities_is_a_float(sort_on_one):
    table = as_table(sort_on_one, "jsonl", '{"k":1,"v":NaN}\n{"k":2,"v":-Infinity}', by="k")
    assert str(table["v"].to_pylist()) == "[nan, -inf]"


def test_records_that_are_no_objects_have_positions_for_columns(sort_on_one):
    table = as_table(sort_on_one, "jsonl", '[2, "b"]\n1\nnull\n', by="0")
    assert table.to_pydict() == {"0": [1, 2, None], "1": [None, "b", None]}
