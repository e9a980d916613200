"""Reading lines by a template, against Python's own parsers. Both kinds of device pass."""

import csv
import datetime
import json
import random

import numpy as np
import pytest

from gpusort.batches import Batch, Lane
from gpusort.batches.lane import offsets_of, ragged_lane
from gpusort.formats.convert.plain_lines import downloaded
from gpusort.text.templates import Kind, Template

CSV = Template((Kind.INTEGER, Kind.TEXT, Kind.FLOAT, Kind.DAY, Kind.TEXT), ord(","))
JSON = Template(
    (Kind.INTEGER, Kind.TEXT, Kind.FLOAT, Kind.BOOLEAN, Kind.NULL, Kind.TEXT),
    names=(b"i", b"s", b"f", b"b", b"n", "sü".encode()),
)
TEXTS = ["a", " x ", 'say "hi"', '"', "a,b", "é€😀", "\\", "\t", "null", "-"]


def number(rng, most_places):
    places = rng.randint(0, most_places)
    whole = rng.randrange(10 ** rng.randint(1, 15 - places))
    fraction = f".{rng.randrange(10**places):0{places}}" if places else ""
    return f"{rng.choice(['', '-'])}{whole}{fraction}"


def read(device, lines, template, wanted):
    """As a lane that is a slice of another, and as a whole text."""
    offsets = offsets_of(np.array([3, *map(len, lines)]))[1:]
    data = np.frombuffer(b"pad" + b"".join(lines), np.uint8)
    with device.working(None):
        (lane,) = device.rows.upload(Batch(len(lines), [ragged_lane(offsets, data)])).lanes
        text = Lane(device.from_host(data[3:]))
    found = [device.text.read_lines(own, template, wanted) for own in (lane, text)]
    if found == [None, None]:
        return None
    kinds = [template.kinds[own].type for own in wanted]
    first, second = (downloaded(own, device, kinds) for own in found)
    assert first == second
    return [repr(column.to_pylist()) for column in first]  # which tells -0.0 from 0.0


@pytest.mark.parametrize("wanted", [[0, 1, 2, 3, 4], [4, 2], [3], [1], []])
def test_csv_lines(lone, wanted):
    rng, lines = random.Random(0), []
    for _ in range(700):
        day = datetime.date(1700, 1, 1) + datetime.timedelta(rng.randrange(182_621))
        cells = [number(rng, 0), rng.choice(TEXTS), number(rng, 14), str(day), rng.choice(TEXTS)]
        cells = [own if rng.random() < 0.9 else "" for own in cells]
        cells = [
            '"' + own.replace('"', '""') + '"' if {*own} & {*'",'} or rng.random() < 0.2 else own
            for own in cells
        ]
        lines.append(",".join(cells) + rng.choice(["\n", "\r\n"]))
    lines.append("-0,,-0.0,2000-02-29,\n")
    rows, parsers = list(csv.reader(lines)), (int, str, float, datetime.date.fromisoformat, str)
    expected = [[parsers[own](row[own]) if row[own] else None for row in rows] for own in wanted]
    found = read(lone.devices[0], [own.encode() for own in lines], CSV, wanted)
    assert found == list(map(repr, expected))


@pytest.mark.parametrize("wanted", [[0, 1, 2, 3, 4, 5], [5, 3], [4], []])
def test_json_lines(lone, wanted):
    rng, lines, names = random.Random(1), [], [name.decode() for name in JSON.names]
    for _ in range(700):
        first, last = (
            json.dumps(rng.choice([*TEXTS, "", "\0\n"]), ensure_ascii=own) for own in (True, False)
        )
        values = [
            number(rng, 0),
            first,
            number(rng, 14),
            rng.choice(["true", "false"]),
            "null",
            last,
        ]
        space = rng.choice(["", " "])
        members = [
            f'"{name}":{space}{value if rng.random() < 0.9 else "null"}'
            for name, value in zip(names, values, strict=True)
            if name == "i" or rng.random() < 0.9
        ]
        lines.append("{" + f",{space}".join(members) + "}" + rng.choice(["\n", "\r\n"]))
    records = [json.loads(line, parse_int=float) for line in lines]
    records = [own | {"i": own["i"] if own["i"] is None else int(own["i"])} for own in records]
    expected = [[record.get(names[own]) for record in records] for own in wanted]
    found = read(lone.devices[0], [own.encode() for own in lines], JSON, wanted)
    assert found == list(map(repr, expected))


def test_other_lines_do_not_fit(lone):
    numbers = [b"01", b"+1", b"-", b" 1", b"1 ", b"1e3", b"NA", b"1" * 16, b'"1', b'1"']
    floats = [*numbers, b".5", b"5.", b"00.5", b"1.234567890123456", b"0." + b"1" * 15]
    days = [b"2023-02-29", b"1900-02-29", b"2024-04-31", b"2024-1-01", b"2024-13-01", b"9999-12-31"]
    not_utf8 = [b"\xe9", b"\xc0\x80", b"\xed\xa0\x80", b"\xf4\x90\x80\x80", b"\xe2\x82"]
    texts = [*not_utf8, b'5"', b' "a"', b'"a"b', b'"a', b"a\rb", b"\0", b"a,b"]
    in_csv = [b"%b,,,," % own for own in (*numbers, b"1.0")] + [b",,%b,," % own for own in floats]
    in_csv += [b",,,%b," % own for own in days] + [b",,,,%b" % own for own in texts] + [b",,,", b""]
    strings = [*not_utf8, rb"\ud83d", rb"\ude00", rb"\ud83d\u0041", rb"\u12", rb"\x", b"\t", b"\\"]
    members = [b'"s":"%b"' % own for own in strings]
    members += [b'"s":1', b'"b":1', b'"n":""', b'"f":"1"', b'"i":1', b'"x":1', b'"f":1,"s":""', b""]
    in_json = [b'{"i":1,%b}' % own for own in members] + [b'{"s":""}', b'{"i":1', b'{"i":1},', b""]
    for template, good, lines in ((CSV, b",,,,\n", in_csv), (JSON, b'{"i":1}\n', in_json)):
        assert read(lone.devices[0], [good], template, []) == []
        for line in lines:
            assert read(lone.devices[0], [good, line + b"\n"], template, []) is None, line
