"""A small `limit` neither sorts nor spills everything."""

import numpy as np
import pytest
from samples import sort

from gpusort import VerificationError, engine, workspace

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
def test_only_candidates_are_sorted(opened, shape, unique, host, tmp_path, monkeypatch):
    sizes, sort_words = [], engine.sort_within_limits

    def counted(group, source, *arguments, **options):
        sizes.append(source.rows)
        return sort_words(group, source, *arguments, **options)

    monkeypatch.setattr(engine, "sort_within_limits", counted)
    np.save(tmp_path / "in.npy", keys := SHAPES[shape])
    options = {"limit": 10, "unique": unique, "output": "indices"}
    report = sort(opened("cpu:3"), [tmp_path / "in.npy"], tmp_path / "out", host, **options)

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
