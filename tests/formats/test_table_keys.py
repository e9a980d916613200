"""Keys in structs, ordered dictionaries, lengths and intervals."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tables import TableSorter

LEVELS = ["low", "medium", "high"]


def ordered(values, categories=LEVELS):
    indices = pa.array([own and categories.index(own) for own in values], pa.int8())
    return pa.DictionaryArray.from_arrays(indices, categories, ordered=True)


def test_a_path_into_structs(sort_tables):
    users = pa.array(
        [{"home": {"town": "b"}}, None, {"home": {"town": "A"}}, {"home": None}, {"home": {}}] * 30
    )
    rows = [list(range(first, 150, 5)) for first in range(5)]
    nulls = sorted(rows[1] + rows[3] + rows[4])
    assert sort_tables.order(users, "k.home.town") == rows[2] + rows[0] + nulls
    assert sort_tables.report["input"]["keys"] == [{"column": "k.home.town", "type": "string"}]
    assert sort_tables.order(users, "K.Home.town:desc:nulls-first") == nulls + rows[0] + rows[2]


@pytest.mark.parametrize("where", ["cpu:2"])
def test_a_column_comes_before_a_path(sort_tables):
    table = {"a": [{"b": 1, "cost": [1]}, {"b": 2, "cost": []}], "a.b": [9, 8]}
    assert sort_tables(table, by="a.b")["a.b"].to_pylist() == [8, 9]
    assert "Did you mean 'a.cost'" in sort_tables.refusal(table, by="a.cots")
    assert "A field is named as in 'a.b'" in sort_tables.refusal(table, by="a")
    assert "modifier length" in sort_tables.refusal(table, by="a.cost")


def test_an_ordered_dictionary_sorts_as_declared(sort_tables):
    column = ordered(["high", None, "low", "medium"])
    assert sort_tables.order(column) == [2, 3, 0, 1]
    assert sort_tables.order(column, "k:desc:nulls-first") == [1, 0, 3, 2]
    assert sort_tables.order(column, "k:text") == [0, 2, 3, 1]
    assert sort_tables.order(pa.StructArray.from_arrays([column], ["v"]), "k.v") == [2, 3, 0, 1]


def test_declared_orders_among_several_inputs(sort_tables):
    first, longer = {"k": ordered(["medium"] * 99, LEVELS[:2])}, {"k": ordered(["high", "low"])}
    result = sort_tables(first, longer, unique=True)["k"].combine_chunks()
    assert result.to_pylist() == result.dictionary.to_pylist() == LEVELS
    assert result.type.ordered
    rival = {"k": ordered(["low"], LEVELS[::-1])}
    assert "sort it by value with k:text" in sort_tables.refusal(first, rival)
    result = sort_tables(first, rival, by="k:text", unique=True)["k"]
    assert (result.to_pylist(), result.type.ordered) == (["low", "medium"], False)


def test_lengths(sort_tables):
    strings, lists = pa.array(["abc", None, "é", "z", ""]), [[1, 2, 3], None, [0, None], [9], []]
    maps = [own and [(str(n), n) for n in own] for own in lists]
    for column in (
        strings,
        strings.dictionary_encode(),
        pa.array(lists),
        pa.array(maps, pa.map_(pa.string(), pa.int8())),
    ):
        assert sort_tables.order(column, "k:length") == [4, 3, 2, 0, 1]
    assert sort_tables.order(strings, "k:length:desc") == [0, 2, 3, 4, 1]
    assert "length is for strings and lists" in sort_tables.refusal({"k": [1]}, by="k:length")


def test_parquet_claims_no_order_but_that_of_the_values(opened, tmp_path):
    sort = TableSorter("parquet", opened("cpu:2"), tmp_path)
    table = {"s": ["a"], "box": [{"x": 1, "y": 2}], "level": ordered(["low"])}
    for by, claimed in (("s:length", 0), ("s,box.y", 1), ("level", 0), ("level:text,s", 2)):
        sort(table, by=by)
        assert len(pq.read_metadata(sort.out).row_group(0).sorting_columns) == claimed


def test_intervals_sort_by_length(lone, tmp_path):
    sort, day = TableSorter("arrow", lone, tmp_path), 86_400 * 10**9
    spans = [(2**31 - 1, 0, 0), None, (1, 0, 0), (0, 31, -1), (0, 0, 30 * day), (0, 1, -2 * day)]
    assert sort.order(pa.array(spans, pa.month_day_nano_interval())) == [5, 2, 4, 3, 0, 1]
