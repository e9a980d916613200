"""Parquet and Arrow inputs whose columns differ, or lie in the names of their folders."""

import random
from datetime import datetime

import polars as pl
import pyarrow as pa
import pytest

from gpusort import InputError
from gpusort.formats.conforming import conformed, conformed_pieces, conformed_size
from gpusort.formats.input import Constant, Input
from gpusort.formats.joining import joined_schema

NOON = datetime(2026, 1, 15, 12)
# The types that a column may have had, the widest last, and a value that all of them hold.
HISTORIES = [
    ([pa.int8(), pa.uint16(), pa.int32()], 7),
    ([pa.string(), pa.dictionary(pa.int32(), pa.string()), pa.large_string()], "é"),
    ([pa.timestamp("ms"), pa.timestamp("ns")], NOON),
    ([pa.time32("ms"), pa.time64("us")], NOON.time()),
    ([pa.list_(pa.int8()), pa.large_list(pa.int64())], [1, None]),
    ([pa.map_(pa.string(), pa.int8()), pa.map_(pa.string(), pa.int16())], [("a", 1)]),
]


def random_column(rng, depth):
    """A function that gives the column's type and a value, as of one file."""
    if depth == 0 or rng.random() < 0.5:
        kinds, value = rng.choice(HISTORIES)
        return lambda: (rng.choice(kinds), value) if rng.random() < 0.9 else (pa.null(), None)
    members, is_list = {name: random_column(rng, depth - 1) for name in "abc"}, rng.random() < 0.3

    def version():
        chosen = {name: members[name]() for name in rng.sample("abc", rng.randint(1, 3))}
        kind = pa.struct({name: kind for name, (kind, _) in chosen.items()})
        value = {name: value for name, (_, value) in chosen.items()}
        return (pa.list_(kind), [value, None]) if is_list else (kind, value)

    return version


def without_nulls(value):
    if isinstance(value, dict):
        return {name: without_nulls(own) for name, own in value.items() if own is not None}
    return list(map(without_nulls, value)) if isinstance(value, list) else value


@pytest.mark.parametrize("seed", range(3))
def test_columns_that_come_go_and_widen_keep_their_values(sort_tables, seed):
    rng = random.Random(seed)
    columns, tables = {name: random_column(rng, 2) for name in "vwxyz"}, []
    for rows in (70, 0, 5, 60):
        table = {"k": pa.array(rng.choices(range(99), k=rows), rng.choice(["int8", "int64"]))}
        for name in rng.sample(list(columns), 4):
            kind, value = columns[name]()
            table[name] = pa.array(rng.choices([value, None], k=rows), kind)
        tables.append(pa.table(table))
    expected = sorted((row for own in tables for row in own.to_pylist()), key=lambda row: row["k"])
    assert without_nulls(sort_tables(*tables, by="k").to_pylist()) == without_nulls(expected)


def test_maps_whose_writers_name_their_keys_differently(sort_tables):
    other = pa.map_(pa.field("keys", pa.string(), nullable=False), pa.field("values", pa.int16()))
    kinds = [pa.map_(pa.string(), pa.int8()), other]
    tables = [{"k": [1], "v": pa.array([[("a", 1)]], kind)} for kind in kinds]
    assert sort_tables(*tables, by="k")["v"].to_pylist() == [[("a", 1)]] * 2


def test_a_required_column_that_is_missing_becomes_nullable(sort_tables):
    box = pa.struct([pa.field("x", pa.int8(), nullable=False)])
    schema = pa.schema([("k", pa.int8(), False), ("box", box, False)])
    later = pa.table({"k": [1], "box": [{"x": 5}]}, schema)
    result = sort_tables(later.select(["k"]), later, by="box.x")
    assert result["box"].to_pylist() == [{"x": 5}, None]
    assert [field.nullable for field in result.schema] == [False, True]


@pytest.mark.parametrize("where", ["cpu:2"])
@pytest.mark.parametrize(
    ("one", "other"),
    [
        (pa.int64(), pa.string()),
        (pa.int32(), pa.float64()),
        (pa.uint64(), pa.int8()),
        (pa.string(), pa.binary()),
        (pa.timestamp("ms"), pa.timestamp("ms", "UTC")),
        (pa.decimal128(9, 2), pa.decimal128(9, 3)),
    ],
)
def test_any_other_difference_is_refused_with_both_files(sort_tables, one, other):
    boxes = [{"k": [1], "box": pa.nulls(1, pa.struct({"v": kind}))} for kind in (one, other)]
    message = sort_tables.refusal({"k": [1]}, *boxes, by="k")
    assert f"the column 'box.v' is {other} in '2', but {one} in '1'" in message


@pytest.mark.parametrize("where", ["cpu:2"])
def test_extension_types_that_pyarrow_does_not_know_must_agree(sort_tables):
    def in_unit(unit):
        metadata = {"ARROW:extension:name": "measure", "ARROW:extension:metadata": unit}
        return pa.table({"k": [1]}, pa.schema([pa.field("k", pa.int8(), metadata=metadata)]))

    assert "is measure ft in '1', but measure m" in sort_tables.refusal(in_unit("m"), in_unit("ft"))


def test_a_time_that_the_finer_unit_cannot_hold_is_refused(sort_tables):
    far = pa.array([datetime(9999, 12, 31)], pa.timestamp("ms"))
    message = sort_tables.refusal({"t": pa.array([NOON], pa.timestamp("ns"))}, {"t": far})
    assert "The column 't' of '1' does not fit timestamp[ns]" in message


def test_dictionaries_that_together_outgrow_their_indices(sort_tables):
    kind, labels = pa.dictionary(pa.int8(), pa.string()), [f"{n:03}" for n in range(200)]
    halves = [pa.array(own, kind) for own in (labels[100:], labels[:100])]
    boxed = [{"k": own, "box": pa.StructArray.from_arrays([own], ["v"])} for own in halves]
    result = sort_tables(*boxed, by="k").flatten()
    assert result.schema.types == [pa.dictionary(pa.int16(), pa.string())] * 2
    assert result.to_pydict() == {"k": labels, "box.v": labels}


@pytest.mark.parametrize("where", ["cpu:2"])
def test_polars_enums_join_if_one_continues_the_other(sort_tables):
    def enum(*values):
        return pl.DataFrame({"k": pl.Series(values[::-1], dtype=pl.Enum(values))}).to_arrow()

    result = pl.from_arrow(sort_tables(enum("z", "b"), enum("z", "b", "a")))
    assert result["k"].to_list() == ["z", "z", "b", "b", "a"]
    assert result["k"].dtype == pl.Enum(["z", "b", "a"])
    assert "the column 'k' is an Enum in '1'" in sort_tables.refusal(enum("a"), enum("b"))


def test_folders_become_columns(sort_tables):
    paths = [
        sort_tables.write(f"site=x/t/{folders}/part", {"k": [k]})
        for k, folders in enumerate(
            ("n=10/s=a%2Fb/code=7", "n=-2/s=/code=007", "n=__HIVE_DEFAULT_PARTITION__")
        )
    ]
    expected = {
        "k": [1, 0, 2],
        "n": [-2, 10, None],
        "s": ["", "a/b", None],
        "code": ["007", "7", None],
    }
    root = sort_tables.folder
    for sources in ([root / "site=x/t"], [root / "site=x/t/**/part.*"], paths):
        assert sort_tables.files(*sources, by="n").to_pydict() == expected
    # A folder at or above what was named counts only if the inputs differ in it.
    assert sort_tables.files(root / "site=x/t/n=10").column_names == ["k", "s", "code"]
    assert sort_tables.files(paths[0]).column_names == ["k"]
    assert sort_tables.files(root / "site=*/t/n=10/*/*").column_names[1:3] == ["site", "n"]


def test_a_files_own_column_comes_before_its_folder(sort_tables):
    sort_tables.write("t/n=1/a", {"k": [1], "n": pa.array([5], pa.int8())})
    sort_tables.write("t/n=2/a", {"k": [2]})
    assert sort_tables.files(sort_tables.folder / "t")["n"] == pa.chunked_array([[5, 2]], "int8")
    sort_tables.write("t/n=two/a", {"k": [3]})
    with pytest.raises(InputError, match=r"'n' of '.*n=two/a\..*' does not fit int8"):
        sort_tables.files(sort_tables.folder / "t")


def test_a_folder_whose_name_is_not_unicode(tmp_path):
    with pytest.raises(InputError, match="not UTF-8"):
        joined_schema(
            [Input(tmp_path, "in", constants=(Constant("s", "\udce9"),))], [pa.schema({})]
        )


def test_rows_that_grow_as_they_conform_come_in_small_pieces(tmp_path):
    rows = pa.record_batch({"v": pa.array([[1] * 20] * 500, pa.list_(pa.int8()))})
    source = Input(tmp_path, "in", constants=(Constant("s", "x" * 200),))
    later = pa.schema({"v": pa.list_(pa.int64()), "vector": pa.list_(pa.float32(), 100)})
    schema = joined_schema([source] * 2, [rows.schema, later])
    whole = conformed(rows, source, schema)
    assert whole.nbytes <= conformed_size(rows.nbytes, len(rows), rows.schema, source, schema)
    pieces = list(conformed_pieces(rows, source, schema, 20_000))
    assert max(piece.get_total_buffer_size() for piece in pieces) <= 20_000
    assert pa.concat_batches(pieces) == whole
