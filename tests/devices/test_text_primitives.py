"""Each step on text. Both kinds of device pass the same tests."""

import datetime
import json
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pytest

from gpusort.batches import Batch
from gpusort.batches.lane import ragged_lane
from gpusort.formats.text.keys import as_cells
from gpusort.keys.columns import string_parts
from gpusort.spec import parse_spec
from gpusort.text.csv import Csv
from gpusort.text.dialect import Names
from gpusort.text.json import JsonArray, JsonLines
from gpusort.text.lines import Lines
from gpusort.text.plain import Evidence, Mark, Token
from gpusort.text.plain_dates import DateMark, DateRules
from gpusort.text.source import Content, Text


@pytest.fixture
def device(lone):
    with lone.devices[0].working(None):
        yield lone.devices[0]


def parse(device, kind, text, by):
    """Without `by` it is a shuffle, which has no keys."""
    data = np.frombuffer(text, np.uint8)
    dialect = kind(Text([Content.of("a", data)]), parse_spec({"by": by} if by else {"shuffle": 1}))
    dialect.find_keys(iter([Names(["k", "n"])]))
    batch = device.text.parse(device.from_host(data[dialect.bodies[0] :]), dialect)
    if batch is None:
        return None
    lanes = [None, *device.rows.download(batch).lanes]
    return [
        as_cells(Batch(batch.rows, lanes[i : i + 2])).to_pylist() for i in range(0, len(lanes), 2)
    ]


@pytest.mark.parametrize("size", [1, 7, 8, 4_099, 2**20 + 5])
def test_bytes_are_counted(device, size):
    random, wanted = np.random.default_rng(size), b"\0,\n\xff#"
    text = random.choice(np.array(list(b"\0,,,a\n\xff"), np.uint8), size)
    borders = np.unique([0, *random.integers(size, size=5), min(size, 2**18), size])
    found = device.text.count_bytes(device.from_host(text), borders, wanted)
    spans = np.split(text, borders[1:-1])
    assert found.tolist() == [[span.tobytes().count(byte) for byte in wanted] for span in spans]


def lane_of(device, cells):
    strings = pa.array(cells, pa.large_binary())
    return device.rows.upload(Batch(len(cells), [ragged_lane(*string_parts(strings))])).lanes[0]


@pytest.mark.parametrize(
    ("kind", "text", "by", "expected"),
    [
        (Lines, b"b\n\na\r\n", "0", [[b"b\n", b"\n", b"a\r\n"]]),
        (Lines, b"10\n\n", "0:number", [[b"10\n", b"\n"], [b"10", b""]]),
        (Csv, b"k,n\n1,a\n2,\n", "n,k", [[b"1,a\n", b"2,\n"], [b"a", None], [b"1", b"2"]]),
        (Csv, b'k;n\r\n\r\n"a\n""b""";1\r\n \r\n', "k", [[b'"a\n""b""";1\r\n'], [b'a\n"b"']]),
        (
            JsonLines,
            b'{"k": "\\n"}\n\n{"n": [{"k": 1}]}\n',
            "k",
            [[b'{"k": "\\n"}\n', b'{"n": [{"k": 1}]}\n'], [b'"\\n"', None]],
        ),
        (JsonLines, b'{"\\u006b": [1]}\n \n{}\n', None, [[b'{"\\u006b": [1]}\n', b"{}\n"]]),
        (
            JsonArray,
            b'[ {"k": 2} ,\n{"k": null}]',
            "k",
            [[b'{"k": 2},', b'{"k": null},'], [b"2", None]],
        ),
    ],
)
def test_parse(device, kind, text, by, expected):
    assert parse(device, kind, text, by) == expected


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        (Csv, b'n,k\n1,"open\n'),
        (Csv, b"n,k\n1\n"),
        (JsonLines, b'{"k": 1,}\n'),
        (JsonArray, b'[{"k": 1},]'),
        (JsonArray, b'[{"k": 1}] [{"k": 2}]'),
    ],
)
def test_a_faulty_text_is_handed_back(device, kind, text):
    assert parse(device, kind, text, "k") is None


def test_json_is_checked_without_keys_too(device):
    assert parse(device, JsonLines, b'{"k": 1}\n{"k": [1}\n', None) is None


@pytest.mark.parametrize(
    ("tokens", "kinds"),
    [
        (['"a\\"\\u00e9\\ud83d\\ude00"', '""', ""], Token.STRING),
        (["-1.5", "NaN", "true"], Token.NUMBER | Token.BOOLEAN),
        (["[", ""], Token.NESTED),
    ],
)
def test_unquote(device, tokens, kinds):
    values, found = device.text.unquote(lane_of(device, tokens), len(tokens))
    cells = as_cells(device.rows.download(Batch(len(tokens), [None, values])))
    expected = [json.loads(own) if own.startswith('"') else own for own in tokens]
    assert (cells.to_pylist(), found) == ([own.encode() for own in expected], kinds)


def instant(text):
    moment = datetime.datetime.fromisoformat(text)
    since = moment.replace(tzinfo=moment.tzinfo or datetime.UTC) - datetime.datetime.fromtimestamp(
        0, datetime.UTC
    )
    return Fraction(since // datetime.timedelta(microseconds=1), 10**6)


NUMBERS = ["0", "-0", "+7", " 007 ", "-1.25", "-0,5", "999999999999999999.000000000000000001"]
DATES = [
    "2024-02-29",
    "0001-01-01",
    "2024-03-01T00:30+01:00",
    "1969-12-31 23:59:59.25Z",
    "2024-01-01T10:00-0230",
]


@pytest.mark.parametrize(
    ("cells", "value", "evidence"),
    [
        (
            NUMBERS,
            lambda own: Fraction(own.replace(",", ".")),
            Evidence(numbers=7, marks=7, places=18),
        ),
        (["1.500"], Fraction, Evidence(numbers=1, marks=Mark.POINT, places=3)),
        (DATES, instant, Evidence(dates=5, places=2, date_marks=DateMark.TIME)),
        (["", " NA", "n/a", "Null"], lambda _: 0, Evidence(nulls=4)),
        (["apple", "3 kg", "a0b1", "e x"], lambda _: 0, Evidence(others=4)),
        (
            [
                "1e3",
                "5.",
                "2023-02-29",
                "2024-01-01T24:00",
                "2024-01-01t10:00",
                "1 May",
                "é",
                "1" * 19,
            ],
            lambda _: 0,
            Evidence(others=8),
        ),
    ],
)
def test_read_plain(device, cells, value, evidence):
    batch, found = device.text.read_plain(lane_of(device, cells), len(cells), DateRules())
    nulls, wholes, fractions = (lane.data for lane in device.rows.download(batch).lanes)
    pairs = zip(wholes.view("i8").tolist(), fractions.view("i8").tolist(), strict=True)
    assert [whole + Fraction(fraction, 10**18) for whole, fraction in pairs] == list(
        map(value, cells)
    )
    assert (found, nulls.sum()) == (evidence, evidence.nulls)
    assert (fractions.view("i8") >= 0).all()


SLASHES, TIME = DateMark.SLASHES, DateMark.TIME


@pytest.mark.parametrize(
    ("cell", "rules", "iso", "marks"),
    [
        ("03/15/1995", DateRules(), "1995-03-15", SLASHES | DateMark.MONTH_FIRST),
        ("15-3-1995", DateRules(True), "1995-03-15", SLASHES | DateMark.DAY_FIRST),
        ("3/4/1995", DateRules(), "1995-04-03", SLASHES | DateMark.TWO_WAYS),
        ("3/4/1995", DateRules(True), "1995-03-04", SLASHES | DateMark.TWO_WAYS),
        ("4/4/68 12:05 AM", DateRules(), "2068-04-04 00:05", SLASHES | TIME),
        ("4/4/68 1:05:09pm", DateRules(False, 1930), "1968-04-04 13:05:09", SLASHES | TIME),
        ("03.04.1995 7:00 +0100", DateRules(True), "1995-04-03 06:00", DateMark.DOTS | TIME),
        ("29.02.00", DateRules(), "2000-02-29", DateMark.DOTS),
        ("1995/3/4 23:59:59 UTC", DateRules(), "1995-03-04 23:59:59", TIME),
        ("15-MAR-95", DateRules(), "1995-03-15", 0),
        ("Dec 1, 1995", DateRules(), "1995-12-01", 0),
    ],
)
def test_plain_dates(device, cell, rules, iso, marks):
    batch, found = device.text.read_plain(lane_of(device, [cell]), 1, rules)
    assert device.rows.download(batch).lanes[1].data.view("i8").tolist() == [instant(iso)]
    short_years = 0 if "1995" in cell else 1 << int(iso[2:4])
    assert found == Evidence(dates=1, date_marks=marks, short_years=short_years)


def test_what_is_no_plain_date(device):
    cells = ["13/13/1995", "2/30/1995", "0/1/1995", "1/2/995", "1.2.95", "12.31.1995", "Mar 1 95"]
    cells += ["1/2/1995 13:00 pm", "1/2/1995 10", "1/2/1995 1:00 CET", "15 03 1995", "29.02.00"]
    _, found = device.text.read_plain(lane_of(device, cells), len(cells), DateRules(False, 1900))
    assert found == Evidence(others=len(cells))
