"""Seeded random files against a plain Python sort, with batch borders everywhere."""

import contextlib
import csv
import io
import json
import random
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal

import pytest
from row_order import python_order

from gpusort import InputError

SEEDS = range(6)
LETTERS = [*'abAB019 ,;|\t\n"\\/[]{}:\0éÉ€😀', "\r\n", '""', "\\\\", "007"]


def some_text(rng, letters=LETTERS):
    prefix = rng.choice(["x", "x", "X", "x" + "shared/" * 3, "x" + "shared/" * 30])
    text = prefix + "".join(rng.choices(letters, k=rng.randrange(5)))
    return text, text


def some_number(rng):
    sign = rng.choice(["", "-"])
    written = rng.choice(
        [
            f"{sign}{rng.randrange(4)}",
            f"{sign}{rng.randrange(4)}.{rng.choice(['0', '5', '50'])}",
            f"{sign}{10**25 + rng.randrange(3)}",
            f"{sign}0.{'3' * 20}{rng.randrange(3)}",
            f"{sign}{rng.randrange(20)}e{rng.choice([-999, -320, -1, 1, 25, 308, 999])}",
            rng.choice(["NaN", f"{sign}Infinity"]),
        ]
    )
    return written, Decimal(written)


def some_date(rng):
    step = rng.choice([timedelta(microseconds=1), timedelta(hours=1), timedelta(days=9_999)])
    instant = datetime(1970, 1, 1, tzinfo=UTC) + rng.randrange(-9, 9) * step
    zone = timezone(timedelta(minutes=rng.choice([0, 330, -480])))
    return instant.astimezone(zone).isoformat(rng.choice("T ")), instant


KINDS = {"text": some_text, "number": some_number, "date": some_date}


def some_modifiers(rng, kind):
    choices = [["", "asc", "desc", "desc"], ["", "nulls-first", "nulls-last"], ["", kind]]
    if kind == "text":
        choices += [["", "nocase"], ["", "natural"]]
    return [word for word in map(rng.choice, choices) if word]


class Table:
    """Columns of cells as they are written, of which some are keys, and the right order."""

    def __init__(self, rng):
        rows, self.kinds = rng.choice([1, 9, 40, 40]), rng.choices(list(KINDS), k=4)
        self.names = ["k0", "k1", "k2", "k3"]
        columns = []
        for kind in self.kinds:
            pool = [KINDS[kind](rng) for _ in range(rng.choice([2, 5, 40]))]
            columns.append([pool[0], *rng.choices([*pool, (None, None)], k=rows - 1)])
        self.rows = [[written for written, _ in row] for row in zip(*columns, strict=True)]
        self.keys = {
            index: some_modifiers(rng, self.kinds[index])
            for index in rng.sample(range(4), rng.randint(1, 3))
        }
        self.cut = {"unique": rng.random() < 0.3, "limit": rng.choice([None, None, None, 5])}
        values = [[value for _, value in columns[index]] for index in self.keys]
        self.order = python_order(values, self.keys.values(), **self.cut)

    def by(self):
        return [":".join([self.names[index], *own]) for index, own in self.keys.items()]


@pytest.fixture(params=SEEDS)
def rng(request):
    return random.Random(request.node.name)


@pytest.fixture
def sort_on_each(sort_on_each, rng):
    sort_on_each.block_bytes = rng.choice([3, 150, 1_000, 2**20])
    return sort_on_each


def test_csv(sort_on_each, rng):
    table, delimiter, end = Table(rng), rng.choice(",;\t|"), rng.choice(["\n", "\r\n"])

    def record(cells):
        file, quoting = io.StringIO(), rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        csv.writer(file, delimiter=delimiter, quoting=quoting).writerow(cells)
        return file.getvalue().removesuffix("\r\n") + end

    header, records = (
        rng.choice(["", "\ufeff"]) + record(table.names),
        list(map(record, table.rows)),
    )
    text = header + "".join(rng.choice(["", "", "", end]) + each for each in records)
    text = rng.choice([text, text.removesuffix(end)])
    result = sort_on_each("tsv" if delimiter == "\t" else "csv", text, by=table.by(), **table.cut)
    assert result == header + "".join(records[row] for row in table.order)
    assert sort_on_each.types == [table.kinds[index] for index in table.keys]


def test_lines(sort_on_each, rng):
    letters = [letter for letter in LETTERS if "\n" not in letter] + ["\r"]
    lines = rng.choices(["", *(some_text(rng, letters)[0] for _ in range(30))], k=50)
    modifiers, unique = some_modifiers(rng, "text"), rng.random() < 0.3
    text = "".join(line + "\n" for line in lines)
    result = sort_on_each("txt", text, by=":".join(["0", *modifiers]), unique=unique)
    order = python_order([lines], [modifiers], unique=unique)
    assert result == "".join(lines[row] + "\n" for row in order)


def json_records(rng, table, spaces):
    for index, modifiers in table.keys.items():
        if table.kinds[index] == "date":
            modifiers.append("date")  # a JSON string is text otherwise

    def token(cell, kind):
        return (
            cell if cell and kind == "number" else json.dumps(cell, ensure_ascii=rng.random() < 0.5)
        )

    records = []
    for row in table.rows:
        decoy = json.dumps({"k0": [{"k1": some_text(rng)[0]}, []], "k2": {}})
        members = [f'"nested":{decoy}'] + [
            f'"{name}"{rng.choice(spaces)}:{rng.choice(spaces)}{token(cell, kind)}'
            for name, kind, cell in zip(table.names, table.kinds, row, strict=True)
            if cell or rng.random() < 0.5
        ]
        rng.shuffle(members)
        records.append("{" + f",{rng.choice(spaces)}".join(members) + "}")
    return records


def test_json_lines(sort_on_each, rng):
    table, end = Table(rng), rng.choice(["\n", "\r\n"])
    records = [f" {record}{end}" for record in json_records(rng, table, ["", " ", "\t"])]
    text = "".join(record + rng.choice(["", "", end, f" {end}"]) for record in records)
    result = sort_on_each("jsonl", text, by=table.by(), **table.cut)
    assert result == "".join(records[row] for row in table.order)


def test_json_array(sort_on_each, rng):
    table, gap = Table(rng), rng.choice(["", " ", "\n  ", "\r\n\t"])
    records = json_records(rng, table, ["", " ", "\n"])
    # An array is scanned in pieces within its records too, and a long one would have thousands.
    if len(records) > 9:
        sort_on_each.block_bytes = max(sort_on_each.block_bytes, 150)

    def array(elements):
        return f"[{gap}" + f",{gap}".join(elements) + "]"

    result = sort_on_each("json", array(records), by=table.by(), **table.cut)
    assert result == array(records[row] for row in table.order)


def test_cells_are_those_of_the_csv_module(sort, rng):
    """Quotes in all places, not only where a writer puts them. So some would pass for strays."""
    for _ in range(15):
        body = "".join(rng.choices(['"', '"', '""', ",", "\n", "a", "b"], k=12)) + "\n"
        try:
            rows = [row for row in csv.reader(io.StringIO(body), strict=True) if row]
        except csv.Error:
            continue
        order = python_order([[row[0] or None for row in rows]], [[]])
        found = sort.order("csv", "k,l\n" + body, by="k", delimiter=",", quote="double")
        assert found == order, body


def mutated(rng, text, letters):
    for _ in range(rng.randint(1, 2)):
        at = rng.randrange(len(text) + 1)
        text = text[:at] + rng.choice([*letters, ""]) + text[at + rng.randint(0, 2) :]
    return text


@pytest.mark.parametrize("suffix", ["json", "jsonl"])
def test_json_is_valid_exactly_where_python_says_so(sort, rng, suffix):
    record = r'{"a":[1,-2.5e3,{"b":null}],"c":"x\\\"\u00e9","d":{},"e":[[],true]}'
    letters = [*'{}[]:,"\\ \n\t01-.eu', "null", '"a"', "\x01"]
    for _ in range(25):
        if suffix == "json":
            text = '[{"k":1},' + mutated(rng, f"{record}, {record}]", letters)
            values = [text]
        else:
            text = '{"k":1}\n' + mutated(rng, f"{record}\n{record}", letters)
            values = [line for line in text.split("\n") if line.strip()]
        try:
            parsed = [json.loads(value) for value in values]
        except ValueError:
            assert "invalid JSON" in sort.refusal(suffix, text, by="k"), text
        else:
            rows = len(parsed[0] if suffix == "json" else parsed)
            assert len(sort.order(suffix, text, by="k")) == rows, text


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        ("csv", 'a,b,c\n1.5,2024-01-31 10:00,"x"\n-2e3,1 Feb 2024,y\n'),
        ("csv", "a;b\r\n1.234,5;01/02/24\r\n$5;3:04 pm\r\n"),
        ("txt", "b\n\na\n"),
        ("jsonl", '{"a":1,"b":"\\ud83d\\ude00"}\n[1,"x"]\n2\n'),
        ("json", '[{"a":"\\n"},{"a":"é"},{}]'),
    ],
)
def test_any_bytes_are_sorted_or_refused(sort, rng, suffix, text):
    letters = [*'"\\,;\r\n\0 -+.e:/9[]{}\xff\xa0', "nan", "\xef\xbb\xbf", "9" * 30]
    for _ in range(10):
        data = mutated(rng, text.encode().decode("latin-1"), letters).encode("latin-1")
        by = rng.choice([None, None, "0", "0:number", "1:date", "0:natural:nocase"])
        with contextlib.suppress(InputError):
            sort(suffix, data, by=by, encoding=rng.choice([None, None, "cp1252", "utf-8"]))
