"""Random tables come out as a plain Python sort has them, on any devices."""

import datetime
import decimal
import random

import pyarrow as pa
import pytest
from row_order import python_order

from gpusort.devices import open_devices
from gpusort.pipeline.files import sort_files
from gpusort.spec import parse_spec

DEVICES = ["cpu:1", "cpu:3", "cpu:8"]
DEVICES += [pytest.param(f"cuda:0{cut}", marks=pytest.mark.gpu) for cut in ("", "/3", "/8")]
PREFIXES = ["", "a", "shared" * 3, "shared" * 40, "é\0"]


def word(rng):
    return rng.choice(PREFIXES) + "".join(rng.choices("aAb\0É09", k=rng.randrange(5)))


def big_decimal(digits):
    return lambda rng: decimal.Decimal(
        f"{rng.randrange(-(10 ** rng.choice([1, digits])) + 1, 9)}e-2"
    )


MAKERS = {
    pa.bool_(): lambda rng: rng.random() < 0.5,
    pa.int8(): lambda rng: rng.randrange(-128, 128),
    pa.int64(): lambda rng: rng.choice([-(2**63), 2**63 - 1, rng.getrandbits(62)]),
    pa.uint64(): lambda rng: rng.getrandbits(64),
    pa.float64(): lambda rng: rng.choice([0.0, -0.0, float("nan"), float("-inf"), rng.gauss(0, 1)]),
    pa.date32(): lambda rng: datetime.date.fromordinal(rng.randrange(1, 10**6)),
    pa.timestamp("s", "UTC"): lambda rng: rng.randrange(-(10**9), 10**9),
    pa.decimal32(5, 2): big_decimal(5),
    pa.decimal128(38, 2): big_decimal(38),
    pa.decimal256(76, 2): big_decimal(76),
    pa.string(): word,
    pa.string_view(): word,
    pa.dictionary(pa.int16(), pa.string()): word,
    pa.large_binary(): lambda rng: rng.randbytes(rng.randrange(12)),
    pa.binary(9): lambda rng: bytes(7) + rng.randbytes(2),
}


@pytest.fixture(scope="module", params=DEVICES)
def devices(request):
    with open_devices(request.param) as group:
        yield group


def sorted_rows(group, folder, columns, **options):
    names = [*map(str, range(len(columns))), "row"]
    table = pa.table([*columns, pa.array(range(len(columns[0])), pa.int32())], names)
    with pa.ipc.new_file(folder / "in", table.schema) as writer:
        writer.write_table(table, max_chunksize=50)
    spec = parse_spec({"device_count": 16, **options})
    report = sort_files([folder / "in"], folder / "out", spec, group)
    result = pa.ipc.open_file(folder / "out").read_all()
    assert result.schema == table.schema
    assert result.num_rows == report["result_rows"]
    return result["row"].to_pylist()


@pytest.mark.parametrize("seed", range(40))
def test_random_tables(devices, tmp_path, seed):
    rng, columns, keys = random.Random(seed), [], []
    rows, unique = rng.choice([0, 1, 2, 150, 300, 300]), rng.random() < 0.3
    for kind in rng.choices(list(MAKERS), k=rng.randint(1, 4)):
        pool = [MAKERS[kind](rng) for _ in range(rng.choice([1, 4, 200]))]
        columns.append(pa.array(rng.choices(pool + [None] * rng.randrange(3), k=rows), kind))
        modifiers = ["desc", "nulls-first", *["nocase", "natural"] * (MAKERS[kind] is word)]
        keys.append([modifier for modifier in modifiers if rng.random() < 0.4])
    by = [":".join([str(index), *modifiers]) for index, modifiers in enumerate(keys)]
    expected = python_order([column.to_pylist() for column in columns], keys, unique=unique)
    assert sorted_rows(devices, tmp_path, columns, by=by, unique=unique) == expected


@pytest.mark.parametrize("descending", [False, True])
def test_strings_that_differ_at_every_depth(devices, tmp_path, descending):
    base = "x" * 70
    strings = [
        base[:depth] + tail for depth in range(70) for tail in ("", "\0", "y", "a" + base)
    ] * 2
    expected = python_order([strings], [["desc"] * descending], unique=False)
    assert (
        sorted_rows(devices, tmp_path, [pa.array(strings)], by=0, descending=descending) == expected
    )


def test_a_megabyte_of_shared_prefix_takes_few_rounds(tmp_path, monkeypatch):
    with open_devices("cpu:1") as group:
        rounds, sort = [], group.devices[0].sort
        monkeypatch.setattr(group.devices[0], "sort", lambda *run: rounds.append(1) or sort(*run))
        strings = pa.array(["p" * 2**20 + tail for tail in ("b", "", "a", "b")])
        assert sorted_rows(group, tmp_path, [strings], by=0) == [1, 2, 0, 3]
    assert len(rounds) < 25


def test_unique_comes_before_limit(devices, tmp_path):
    columns = [pa.array([3, 1, 1, 2, 2])]
    assert sorted_rows(devices, tmp_path, columns, by=0, unique=True, limit=2) == [1, 3]
    assert sorted_rows(devices, tmp_path, columns, by=0, limit=0) == []
