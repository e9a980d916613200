"""Random tables of pyarrow, pandas and Polars, held against those libraries' own stable sorts."""

import datetime as dt
import math
import random

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import gpusort

ROWS = 400
# There are few of each, so that most rows tie.
VALUES = {
    "number": [0.0, -0.0, 1.5, -2.0, math.inf, -math.inf, math.nan],
    "count": [-(2**63), -1, 0, 2**53, 2**53 + 1],
    "word": ["", "B", "a", "ab", "é"],
    "flag": [False, True],
    "time": [dt.datetime(1969, 12, 31), dt.datetime(2026, 1, 1), dt.datetime(2026, 1, 1, 12)],
}

pytestmark = pytest.mark.parametrize("seed", range(10))


def random_case(seed):
    """A table, and whether each of its keys descends. The seeds lead with each column in turn."""
    rng = random.Random(seed)
    columns = {name: rng.choices([*own, None], k=ROWS) for name, own in VALUES.items()}
    lead = list(VALUES)[seed % len(VALUES)]
    others = rng.sample([name for name in VALUES if name != lead], rng.randrange(3))
    keys = {lead: seed >= len(VALUES)} | {name: rng.random() < 0.5 for name in others}
    return pa.table(columns | {"row": range(ROWS)}), keys


def check(frame, keys, expected):
    by = [f"{name}:desc" if descends else name for name, descends in keys.items()]
    options = {"by": by, "devices": "cpu:3", "device_count": 3}
    rows = expected["row"].to_numpy().tolist()
    assert gpusort.argsort(frame, **options).tolist() == rows
    assert gpusort.sort(frame, **options)["row"].to_numpy().tolist() == rows


def test_pyarrow_agrees(seed):
    table, keys = random_case(seed)
    orders = [(name, "descending" if descends else "ascending") for name, descends in keys.items()]
    check(table, keys, table.sort_by(orders))


def test_pandas_agrees(seed):
    table, keys = random_case(seed)
    frame = table.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
    ascending = [not descends for descends in keys.values()]
    check(frame, keys, frame.sort_values(list(keys), ascending=ascending, kind="stable"))


def test_polars_agrees(seed):
    table, keys = random_case(seed)
    frame, columns, descending = pl.DataFrame(table), [], []
    for name, descends in keys.items():
        if name == "number":  # to Polars NaN is the greatest, and so first in a descending order
            columns.append(pl.col(name).is_nan())
            descending.append(False)
        columns.append(pl.col(name))
        descending.append(descends)
    expected = frame.sort(columns, descending=descending, nulls_last=True, maintain_order=True)
    check(frame, keys, expected)
