import datetime as dt

import numpy as np
import pandas as pd
import pytest

import gpusort


def frame():
    rng = np.random.default_rng(0)
    levels = pd.Categorical.from_codes(rng.integers(-1, 3, 200), ["low", "mid", "high"], True)
    counts = pd.array(rng.integers(2**53, 2**53 + 9, 200), "Int64")
    counts[::7] = None
    columns = {"level": levels, 7: counts, "anything": [object(), 1, "x", None] * 50}
    return pd.DataFrame(columns, index=rng.permutation(200) * 10)


def test_a_frame_keeps_its_labels_its_dtypes_and_any_objects():
    own = frame()
    expected = own.sort_values(["level", 7], ascending=[False, True], kind="stable")
    pd.testing.assert_frame_equal(gpusort.sort(own, by="level:desc,7", devices="cpu"), expected)
    kept = gpusort.sort(own, by="level:desc,7", unique=True, limit=12, devices="cpu")
    pd.testing.assert_frame_equal(kept, expected.drop_duplicates(["level", 7]).head(12))


@pytest.mark.parametrize("name", ["level", 7])
def test_argsort_of_a_column_is_exact(name):
    column = frame()[name].reset_index(drop=True)
    expected = column.sort_values(kind="stable").index
    assert gpusort.argsort(column, devices="cpu").tolist() == expected.tolist()


def test_a_key_of_mixed_objects_is_refused():
    with pytest.raises(gpusort.InputError, match="'anything' has no one type"):
        gpusort.sort(frame(), devices="cpu")
    times = pd.Series([dt.date(2026, 1, 2), dt.datetime(2026, 1, 2, 5)])
    with pytest.raises(gpusort.InputError, match="mixes dates and datetimes"):
        gpusort.argsort(times, devices="cpu")


def test_a_key_may_be_a_path_or_a_lone_columns_name():
    own = pd.DataFrame({"user": [{"age": 2}, {"age": 1}], "n": pd.array([1, 2], object)})
    assert gpusort.sort(own, by="user.age", devices="cpu").index.tolist() == [1, 0]
    assert gpusort.sort(own["n"], by="n:desc", devices="cpu").tolist() == [2, 1]


@pytest.mark.parametrize("suffix", ["parquet", "feather"])
def test_rows_of_a_file_keep_their_labels(suffix, tmp_path):
    own = pd.DataFrame({"k": [3, 1, 2]}, index=pd.RangeIndex(10, 16, 2, name="line"))
    getattr(own, f"to_{suffix}")(path := tmp_path / f"in.{suffix}")
    gpusort.sort_file(path, path, by="k", devices="cpu")
    pd.testing.assert_frame_equal(getattr(pd, f"read_{suffix}")(path), own.sort_values("k"))
