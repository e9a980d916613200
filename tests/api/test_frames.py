"""`sort` and `argsort` of other libraries' tables and columns."""

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from row_order import python_order
from samples import rich_table, table

import gpusort

ON_GPU = pytest.param("cuda:0/3", marks=pytest.mark.gpu)
KINDS = {
    "table": lambda own: own,
    "record batch": lambda own: own.combine_chunks().to_batches()[0],
    "stream": pa.Table.to_reader,
    "polars": pl.DataFrame,
}


@pytest.mark.parametrize("devices", ["cpu:3", ON_GPU])
@pytest.mark.parametrize("cut", [{}, {"unique": True, "limit": 50}, {"limit": 0}], ids=str)
@pytest.mark.parametrize("kind", KINDS)
def test_a_table_comes_back_as_the_same_kind(kind, cut, devices):
    own, options = table(600), {"by": "word:nocase,price:desc", "devices": devices, **cut}
    keys = [own[name].to_pylist() for name in ("word", "price")]
    order = python_order(keys, [["nocase"], ["desc"]], **cut)
    assert gpusort.argsort(KINDS[kind](own), device_count=3, **options).tolist() == order
    result = gpusort.sort(given := KINDS[kind](own), device_count=3, **options)
    assert type(result) is type(given)
    assert pa.table(result).to_pylist() == [own.slice(row, 1).to_pylist()[0] for row in order]


def test_types_survive():
    own = rich_table(1_200)
    result = gpusort.sort(own, by="row:desc", devices="cpu")
    assert (result.schema, repr(result.to_pylist())) == (own.schema, repr(own.to_pylist()[::-1]))

    levels = pl.Series(["high", "low", "mid"], dtype=pl.Enum(["low", "mid", "high"]))
    frame = pl.DataFrame({"level": levels, "tags": [[1], [], None]})
    assert gpusort.sort(frame, by="level", devices="cpu").equals(frame.sort("level"))


@pytest.mark.parametrize("limit", [None, 5])
@pytest.mark.parametrize("kind", ["table", "polars"])
def test_a_table_of_many_small_chunks(kind, limit):
    own = pa.Table.from_batches(table(600).to_batches(max_chunksize=7))
    given = own if kind == "table" else pl.from_arrow(own, rechunk=False)
    result = gpusort.sort(given, by="price:desc", limit=limit, devices="cpu:3", device_count=3)
    order = python_order([own["price"].to_pylist()], [["desc"]], limit=limit)
    assert pa.table(result).to_pylist() == [own.slice(row, 1).to_pylist()[0] for row in order]


def test_chunks_whose_dictionaries_would_not_fit_in_one():
    kind = pa.dictionary(pa.int8(), pa.string())
    names = [f"{number:03}" for number in range(300)]
    column = pa.chunked_array([pa.array(names[start::3], kind) for start in range(3)])
    result = gpusort.sort(pa.table({"name": column}), by="name", devices="cpu")
    assert result["name"].to_pylist() == names


def test_polars_keeps_the_types_that_arrow_lacks():
    things = pl.Series([object(), object()], dtype=pl.Object)
    wide = pl.Series([2**100, 1], dtype=pl.Int128)
    frame = pl.DataFrame({"user": [{"age": 2}, {"age": 1}], "things": things, "wide": wide})
    result = gpusort.sort(frame, by="user.age", devices="cpu")
    assert (result.schema, result.rows()) == (frame.schema, frame.rows()[::-1])


def test_any_other_table_comes_back_as_pyarrows():
    relation = duckdb.sql("FROM range(3)")
    assert gpusort.sort(relation, descending=True, devices="cpu")["range"].to_pylist() == [2, 1, 0]


@pytest.mark.parametrize("kind", [pa.array, pl.Series, lambda own: pa.chunked_array([own])])
def test_a_column_is_never_rounded(kind):
    exact = kind([2**53 + 1, None, 2**53, 5])
    assert gpusort.argsort(exact, devices="cpu").tolist() == [3, 2, 0, 1]
    assert gpusort.argsort(kind(["b", None, "a"]), devices="cpu").tolist() == [2, 0, 1]
    for column in (exact, kind(["b", "a"]), kind([np.nan, None])):
        with pytest.raises(gpusort.InputError, match="cannot hold this one exactly"):
            gpusort.sort(column, devices="cpu")
    assert gpusort.sort(kind([3, 1]), devices="cpu").tolist() == [1, 3]
    assert repr(gpusort.sort(kind([None, 2.5]), devices="cpu").tolist()) == "[2.5, nan]"


def test_a_column_sorts_in_its_declared_order():
    column = pa.DictionaryArray.from_arrays([2, 0, 1], [30, 10, 20], ordered=True)
    assert gpusort.sort(column, devices="cpu").tolist() == [30, 10, 20]


def test_unique_and_limit_of_an_array():
    array, options = np.array([3, np.nan, 1, 3, 2], ">f4"), {"unique": True, "devices": "cpu"}
    assert gpusort.argsort(array, **options).tolist() == [2, 4, 0, 1]
    result = gpusort.sort(array, descending=True, limit=2, **options)
    assert (result.dtype, result.tolist()) == (array.dtype, [3, 2])


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (pl.LazyFrame({"a": [1]}), {}, "Collect a lazy frame"),
        (pa.table({"a": [1]}), {"by": "b"}, "no column 'b'"),
        (pa.table({"a": [1]}), {"by": "a:date"}, "is for text formats"),
        (pa.table({}), {}, "no columns"),
        (pa.table({"a": [1]}), {"descending": [True]}, "its own direction"),
        (pl.DataFrame({"a": pl.Series([object()], dtype=pl.Object)}), {}, "Python objects"),
    ],
)
def test_what_is_not_taken(data, options, cause):
    with pytest.raises(gpusort.GpusortError, match=cause):
        gpusort.sort(data, devices="cpu", **options)
