"""A small `limit` neither sorts nor spills everything."""

import numpy as np
import pytest
from samples import sort, write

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
    sizes = []
    for device in group.devices:
        count = lambda run, width, sort=device.sort: sizes.append(run.size) or sort(run, width)  # noqa: E731
        monkeypatch.setattr(device, "sort", count)
    np.save(tmp_path / "in.npy", keys := SHAPES[shape])
    options = {"limit": 10, "unique": unique, "output": "indices"}
    report = sort(group, [tmp_path / "in.npy"], tmp_path / "out", host, **options)

    expected = np.unique(keys, return_index=True)[1] if unique else keys.argsort(kind="stable")
    assert np.load(tmp_path / "out").tolist() == expected[:10].tolist()
    assert report["metrics"]["spilled_bytes"] == 0
    if expected.size >= 10:
        assert sum(sizes) < keys.size / 5


@pytest.mark.parametrize("limit", [1, 100, 3_000])
@pytest.mark.parametrize("shape", ["random", "falling", "equal", "periodic", "hidden"])
def test_orders_that_defeat_a_sample(lone, shape, limit, tmp_path):
    places = np.arange(NUMBERS.size)
    step = int((places.size // limit) ** 0.5)
    is_sampled = places % step == 0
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
