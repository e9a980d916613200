"""A small `limit` neither sorts nor spills everything."""

import numpy as np
import pytest
from samples import sort, write

from gpusort import VerificationError, workspace
from gpusort.engine import job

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
@pytest.mark.parametrize("unique", [False, True])
def test_a_gpu_that_drops_one_row_is_caught(opened, unique, tmp_path, monkeypatch):
    from gpusort.resident import arrays
    from gpusort.resident.workspace import GpuWorkspace

    choose = GpuWorkspace._candidates

    def without_the_best(*arguments):
        rows = arrays.received(chosen := choose(*arguments))
        return arrays.sent(chosen.owner, rows[rows != NUMBERS.argmin()])

    monkeypatch.setattr(GpuWorkspace, "_candidates", without_the_best)
    np.save(tmp_path / "in.npy", NUMBERS)
    with pytest.raises(VerificationError, match="was dropped"):
        sort(opened("cuda:0"), [tmp_path / "in.npy"], tmp_path / "out", limit=10, unique=unique)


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
