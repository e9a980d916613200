"""A small `limit` neither sorts nor spills everything."""

import numpy as np
import pytest
from samples import sort, write

from gpusort import VerificationError, workspace
from gpusort.words import job

NUMBERS = np.random.default_rng(0).integers(0, 2**40, 200_000)
SHAPES = {
    "random": NUMBERS,
    "falling": np.sort(NUMBERS)[::-1],
    "equal": NUMBERS * 0,
    "few": NUMBERS % 1_000,
}


@pytest.mark.parametrize("host", [None, 8_000_000])
@pytest.mark.parametrize("unique", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
def test_only_candidates_are_sorted(group, shape, unique, host, tmp_path, monkeypatch):
    sizes, sort_words = [], job.sort

    def counted(group, count, source, *arguments):
        sizes.append(source.rows)
        return sort_words(group, count, source, *arguments)

    monkeypatch.setattr(job, "sort", counted)
    np.save(tmp_path / "in.npy", keys := SHAPES[shape])
    options = {"limit": 10, "unique": unique, "output": "indices"}
    report = sort(group, [tmp_path / "in.npy"], tmp_path / "out", host, **options)

    expected = np.unique(keys, return_index=True)[1] if unique else keys.argsort(kind="stable")
    assert np.load(tmp_path / "out").tolist() == expected[:10].tolist()
    assert report["metrics"]["spilled_bytes"] == 0
    if expected.size >= 10:
        assert sum(sizes) < keys.size / 10


def test_a_choice_that_drops_too_much_is_caught(opened, tmp_path, monkeypatch):
    def choosing_none(columns, pivot):
        return np.zeros((2, len(columns[0])), bool)

    monkeypatch.setattr(workspace, "compare", choosing_none)
    np.save(tmp_path / "in.npy", NUMBERS)
    with pytest.raises(VerificationError, match="was dropped"):
        sort(opened("cpu:1"), [tmp_path / "in.npy"], tmp_path / "out", limit=10)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("method", "spoil", "fault"),
    [
        ("rows_up_to", lambda rows: rows[rows != NUMBERS.argmin()], "was dropped"),
        ("first_rows", lambda rows: NUMBERS.argsort()[1:11], "was dropped"),
        ("first_rows", lambda rows: rows[[1, 0, *range(2, 10)]], "out of order"),
    ],
)
def test_a_gpu_that_errs_is_caught(opened, method, spoil, fault, tmp_path, monkeypatch):
    from gpusort.resident import arrays
    from gpusort.resident.candidates import Comparer

    honest, unique = getattr(Comparer, method), method == "rows_up_to"

    def spoilt(*arguments):
        rows = honest(*arguments)
        return arrays.sent(rows.owner, spoil(arrays.received(rows)))

    monkeypatch.setattr(Comparer, method, spoilt)
    np.save(tmp_path / "in.npy", NUMBERS)
    with pytest.raises(VerificationError, match=fault):
        sort(opened("cuda:0"), [tmp_path / "in.npy"], tmp_path / "out", limit=10, unique=unique)


@pytest.mark.parametrize("limit", [1, 100, 1_000, 1_001, 3_000])
@pytest.mark.parametrize("shape", ["random", "falling", "equal", "periodic", "hidden"])
def test_orders_that_defeat_a_sample(lone, shape, limit, tmp_path):
    places = np.arange(NUMBERS.size)
    step = int((places.size // limit) ** 0.5)
    is_sampled = (places % step == 0) | (places % -(-step // 4) == 0)
    keys = (SHAPES | {"periodic": places % 100, "hidden": NUMBERS + (is_sampled << 41)})[shape]
    np.save(path := tmp_path / "in.npy", keys)
    report = sort(lone, [path], tmp_path / "out", limit=limit, output="indices")
    assert np.load(tmp_path / "out").tolist() == keys.argsort(kind="stable")[:limit].tolist()
    assert report["metrics"]["devices"][0]["rows"] >= limit


@pytest.mark.parametrize("options", [{}, {"descending": True}, {"unique": True}], ids=str)
@pytest.mark.parametrize(
    ("suffix", "by"),
    [
        ("parquet", "day:nulls-first,word:nocase:natural,price"),
        ("parquet", "name,price"),
        ("csv", "price,word"),
        ("jsonl", "word,day"),
        ("txt", "0"),
        ("flat.npy", "0:nulls-first"),
        ("fields.npy", "day,word"),
        ("bin", "0"),
    ],
)
def test_the_first_rows_are_those_of_the_full_sort(lone, suffix, by, options, tmp_path):
    write(path := tmp_path / f"in.{suffix}", 3_000)
    options = {"by": by, "output": "indices", **options} | (
        {"format": "records"} if suffix == "bin" else {}
    )
    sort(lone, [path], tmp_path / "all", **options)
    for limit in (1, 30):
        sort(lone, [path], tmp_path / "first", limit=limit, **options)
        assert np.load(tmp_path / "first").tolist() == np.load(tmp_path / "all")[:limit].tolist()
