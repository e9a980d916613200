import json
import random

import numpy as np
import pytest
from samples import limits_for, sort, write

from gpusort import OptionError


def verdict(group, sources, folder, **options):
    sort(group, sources, folder / "verdict", output="check", **options)
    found = json.loads((folder / "verdict").read_text())
    assert found["sorted"] == (found["row"] is None)
    return found["row"]


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl", "flat.npy"])
def test_a_result_is_in_order_and_its_input_is_not(lone, suffix, tmp_path):
    options = {"descending": True} if suffix == "flat.npy" else {"by": "word:nocase,price:desc"}
    write(source := tmp_path / f"in.{suffix}", 900, plain=True)
    sort(lone, [source], result := tmp_path / f"out.{suffix}", **options)
    limits = limits_for("disk", lone, [result], **options)
    assert verdict(lone, [result], tmp_path, **limits, **options) is None
    assert verdict(lone, [source], tmp_path, **options) < 9
    rows = 9_000 if suffix == "flat.npy" else 900
    assert verdict(lone, [result, result], tmp_path, **limits, **options) == rows


def test_it_finds_the_first_early_row_wherever_batches_end(group, tmp_path):
    for row in [1, 23, *random.Random(0).sample(range(2, 23), 7)]:
        values = np.arange(24)
        values[[row, 23]] = -1
        np.save(tmp_path / "in.npy", values)
        assert verdict(group, [tmp_path / "in.npy"], tmp_path) == row


def test_rows_are_counted_as_indices_count_them(sort):
    sort.block_bytes = 4
    found = sort("csv", "n,x\n9,a\n\n\n10,a\n10,b\n2,a\n", by="n", output="check")
    assert json.loads(found) == {"sorted": False, "row": 3}
    assert json.loads(sort("csv", "n,x\n", output="check")) == {"sorted": True, "row": None}


def test_with_unique_a_tie_is_out_of_place(sort):
    assert json.loads(sort("txt", "a\nb\nb\n", output="check"))["sorted"]
    assert json.loads(sort("txt", "a\nb\nb\n", output="check", unique=True))["row"] == 2


def test_the_verdict_never_replaces_a_source(lone, tmp_path):
    (source := tmp_path / "in.json").write_text("[2, 1]")
    with pytest.raises(OptionError, match="verdict"):
        sort(lone, [source], source, output="check")
    assert source.read_text() == "[2, 1]"
