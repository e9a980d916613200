"""A device reads a text as the host's parsers do, and needs them only for what is unusual."""

import json
import random
from datetime import datetime

import pytest
from texts import Sorter, one_key

from gpusort import GpusortError
from gpusort.formats.text.keys import TextKey
from gpusort.formats.text.parser import Parser
from gpusort.text import keys

CELLS = {
    "integers": ["0", "-0", "+7", "007", " 12 ", "-12", "999999999999999999", "", "N/a"],
    "points": ["1.5", "-1.50", "-0.25", "-1", "0.000000000000000001", "-0.0", "NULL"],
    "commas": ["1,5", "-1,25", "3", "1,500"],
    "thousands": ["1.500", "2", "1,500", "12.000"],
    "long": ["1234567890123456789", "1e3", "0.1234567890123456789", "nan", "-inf", "5."],
    "days": ["2024-02-29", "0000-01-01", "1900-02-28", "2023-12-31", "9999-12-31", "na"],
    "times": ["2024-03-01T00:30+01:00", "2024-02-29 23:30:00Z", "2024-02-29T23:29:59.5-00", ""],
    "bad days": ["2023-02-29", "2024-13-01", "2024-01-01T24:00", "2024-01-01T", "1900-02-29"],
    "other dates": ["Sun, 3rd Sept 2023 4:05 pm UTC", "1stMay2024", "Thu 5 Oct 2023", "12:30"],
    "words": ["apple", "id-7", "e", "Tuesday", "nano", "é", "3 kg", "a0b1"],
}


@pytest.fixture
def both(lone, tmp_path, monkeypatch):
    """Asserts that the device and the host give the same result, or the same refusal."""

    def outcome(suffix, contents, options):
        sort = Sorter(lone, tmp_path)
        try:
            return sort(suffix, *contents, **options), sort.types
        except GpusortError as error:
            return str(error)

    def compare(suffix, *contents, **options):
        by_device = outcome(suffix, contents, options)
        with monkeypatch.context() as patch:
            patch.setattr(lone.devices[0].text, "parse", lambda *_: None)
            patch.setattr(TextKey, "choose", lambda _: False)
            assert by_device == outcome(suffix, contents, options), (contents, options)

    return compare


@pytest.mark.parametrize("seed", range(8))
def test_columns_of_any_spelling(both, seed):
    rng = random.Random(seed)
    for _ in range(10):
        pool = [
            cell for cells in rng.sample([*CELLS.values()], rng.choice([1, 1, 2])) for cell in cells
        ]
        cells = rng.choices(rng.sample(pool, rng.randint(1, len(pool))), k=rng.choice([2, 12]))
        by = "k" + rng.choice(["", "", ":number", ":date", ":text"]) + rng.choice(["", ":desc"])
        options = {"decimal": rng.choice([None, None, ".", ","]), "unique": rng.random() < 0.5}
        both("csv", one_key(cells, rng.choice(",;")), by=by, **options)


@pytest.mark.parametrize("seed", range(2))
def test_dates_in_usual_spellings(both, seed):
    rng = random.Random(seed)
    spellings = ["%m/%d/%Y", "%d/%m/%Y", "%-m/%-d/%y", "%d-%m-%y", "%d.%m.%Y", "%d.%m.%y"]
    spellings += ["%Y/%-m/%-d", "%d-%b-%y", "%b %-d, %Y"]
    for _ in range(12):
        time = rng.choice(["", "", " %H:%M", " %-I:%M:%S %p", "T%H:%M:%S.5+0130"])
        own = rng.sample(spellings, rng.choice([1, 1, 2]))
        days, years = rng.choice([12, 28]), rng.choice([range(1990, 2030), range(1950, 1990)])
        moments = [
            datetime(rng.choice(years), rng.randint(1, 12), rng.randint(1, days), rng.randrange(24))
            for _ in range(6)
        ]
        cells = [moment.strftime(rng.choice(own) + time) for moment in moments]
        options = {
            "date_format": rng.choice([None] * 4 + ["%m/%d/%Y", "%d/%m/%Y", "%d.%m.%Y"]),
            "first_year": rng.choice([None, None, 1930]),
        }
        both("csv", one_key([*cells, "NA"]), by="k", **options)


@pytest.mark.parametrize("seed", range(8))
def test_quotes_anywhere(both, seed):
    rng = random.Random(seed)
    pieces = ['"', '""', " ", "a", "b", ' "', "\r", "\t", '"a\nb"', '"a,""b"', "x" * 250]
    for _ in range(10):
        end, usual = rng.choice(["\n", "\r\n"]), rng.sample(pieces, 4)
        cell = lambda usual=usual: "".join(rng.choices(usual, k=rng.randrange(3)))  # noqa: E731
        rows = [rng.choice([f"{cell()},{cell()}"] * 9 + [cell()]) for _ in range(5)]
        both("csv", end.join(["k,l", *rows]), by=rng.choice(["k", "l,k"]), unique=seed % 2)


@pytest.mark.parametrize("seed", range(8))
def test_json_with_a_byte_changed(both, seed):
    rng = random.Random(seed)
    strings = ["", 'a"\\/\n', "é\u20ac\U0001f600", "\ud83d", "\ud83d\ud83d\ude00", "]},"]
    others = [[], {}, [1, [{"k": -0.5e-9}], None], {"k": [True, ""]}, float("-inf")]
    for _ in range(10):
        pool = [*rng.choice([strings, [0, -3, 2.5, 10], [1e99, 7], [True, False]]), None]
        rows = [{"o": rng.choice(others), rng.choice("kkkK"): rng.choice(pool)} for _ in range(4)]
        suffix, array = (
            rng.choice(["json", "jsonl"]),
            json.dumps(rows, indent=rng.choice([None, 1])),
        )
        text = array if suffix == "json" else "\n \n".join(map(json.dumps, rows))
        both(suffix, text, text, by=rng.choice(["k", "k:desc:nulls-first", "k:text"]))
        place, byte = rng.randrange(len(text)), rng.choice(["", *'[]{},:"\\0e.\n'])
        both(suffix, text[:place] + byte + text[place + rng.randrange(2) :], by="k")


@pytest.mark.parametrize(
    ("suffix", "text", "by", "order"),
    [
        ("csv", 'd,p,n\r\n2024-01-02,1.5,"a ""b"""\r\n\r\n2024-01-01,NA,c', None, [1, 0]),
        ("csv", "p;t\n1,5;2024-01-01 10:00\n-2;2024-01-01T09:00:00Z\n", "p,t", [1, 0]),
        (
            "csv",
            "d,e\n04/03/1995,1.2.1995\n3/15/1995 1:00 PM,1.2.1995\n3/5/95,2.1.1995\n",
            "d,e",
            [2, 1, 0],
        ),
        ("txt", "10\n9\n", "0:number", [1, 0]),
        ("jsonl", '{"k": "\\u00e9", "n": 1}\n{"n": 2.5, "o": [{}]}\n', "k:desc,n", [0, 1]),
        ("json", '[\n {"k": 2},\n {"k": 1}\n]\n', "k", [1, 0]),
    ],
)
def test_usual_texts_need_no_host(lone, tmp_path, monkeypatch, suffix, text, by, order):
    monkeypatch.delattr(Parser, "_on_host")
    monkeypatch.delattr(keys, "_Choice")
    assert Sorter(lone, tmp_path).order(suffix, text, by=by) == order


def test_an_order_of_days_and_months_needs_no_host(sort_on_one, monkeypatch):
    monkeypatch.delattr(keys, "_Choice")
    text = "d,n\n02/01/1995,1\n01/02/1995,10\n01/02/1995,9\n"
    assert sort_on_one.order("csv", text, by="d,n", date_format="%m/%d/%Y") == [2, 1, 0]
    assert sort_on_one.order("csv", text, by="d,n", date_format="%d/%m/%Y") == [0, 2, 1]


def test_a_shuffle_of_json_needs_no_host(sort_on_one, monkeypatch):
    monkeypatch.delattr(Parser, "_on_host")
    assert sorted(sort_on_one.order("jsonl", '{"k": 1}\n\n{"o": [{}]}\n', shuffle=1)) == [0, 1]


@pytest.mark.parametrize(
    ("odd", "kept"),
    [
        ('5,"two\nlines"\n', True),
        ('5,"a \\" within"\n', True),
        ("5,ends in a bare CR\r", False),
        ("key_number,remark\n", False),
    ],
    ids=["line end", "escape", "mixed line ends", "repeated header"],
)
def test_one_odd_row_among_stretches_that_a_device_counts(lone, tmp_path, odd, kept):
    sort, header = Sorter(lone, tmp_path), "key_number,remark\n"
    sort.block_bytes, sort.device_bytes = 2**20, 2**28
    rows = [f'{number},"{"x" * 500}"\n' for number in range(9_000, 10, -1)]
    result = sort("csv", header + "".join([*rows[:7_000], odd, *rows[7_000:]]), by="key_number")
    expected = odd if kept else odd.replace("\r", "\n").removeprefix(header)
    assert result.replace("\r", "\n") == header + expected + "".join(rows[::-1])
