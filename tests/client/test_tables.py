"""The tables of pyarrow, pandas and Polars, sent to a service."""

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gpusort

COLUMNS = {"item": ["nut", "bolt10", "bolt9", "nut"], "price": [None, 4.5, 12.0, 1.0]}
KINDS = {
    "table": pa.table,
    "batch": pa.record_batch,
    "pandas": lambda columns: pd.DataFrame(columns, index=list("wxyz")),
    "polars": pl.DataFrame,
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "options", [{}, {"by": "price:desc", "limit": 0}, {"by": "item:natural", "unique": True}]
)
def test_it_comes_back_as_from_a_sort_here(client, kind, options):
    frame = KINDS[kind](COLUMNS)
    result = client.sort(frame, **options)
    assert type(result) is type(frame)
    assert result.equals(gpusort.sort(frame, devices="cpu", **options))


@pytest.mark.parametrize("kind", KINDS)
def test_options_that_only_jobs_have(client, kind, tmp_path):
    frame = KINDS[kind](COLUMNS)
    cheapest = client.sort(frame, per="item", by="price", limit=1)
    assert pa.table(cheapest)["price"].to_pylist() == [4.5, 12.0, 1.0]
    assert client.sort(frame, by="price", output="indices").tolist() == [3, 1, 2, 0]
    client.sort(frame, tmp_path / "out.parquet", by="price")
    assert pq.read_table(tmp_path / "out.parquet")["item"].to_pylist()[1:3] == ["bolt10", "bolt9"]


def test_a_column_of_objects_stays_here(client, tmp_path):
    things = [object(), object()]
    for frame in (
        pd.DataFrame({"k": [2, 1], "v": things}),
        pl.DataFrame({"k": [2, 1], "v": pl.Series(things, dtype=pl.Object)}),
    ):
        assert list(client.sort(frame, by="k")["v"]) == things[::-1]
        with pytest.raises(gpusort.InputError, match="one type"):
            client.sort(frame, tmp_path / "out.arrow", by="k")


@pytest.mark.parametrize(
    ("options", "cure"),
    [({"output_format": "csv"}, "Name a file"), ({"columns": "item"}, "Select its columns")],
)
def test_a_result_that_could_not_be_the_frame(client, options, cure):
    with pytest.raises(gpusort.OptionError, match=cure):
        client.sort(pl.DataFrame(COLUMNS), **options)
