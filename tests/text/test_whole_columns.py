"""What depends on a whole column comes out the same, however the column is cut up."""

import pytest
from texts import Sorter, one_key

from gpusort.formats.text import sample
from gpusort.text import keys


def test_unique_without_by_drops_only_rows_that_are_spelled_alike(sort):
    text = 'n,d\n42,1 May 2024\n042,1 May 2024\n42,2024-05-01\n"42",1 May 2024\n9,NA\n9,\n9,\n'
    expected = "n,d\n9,\n9,NA\n042,1 May 2024\n42,1 May 2024\n42,2024-05-01\n"
    assert sort("csv", text, unique=True) == expected
    assert sort("jsonl", '{"n":1.0}\n{"n":1}\n{"n": 1}\n', unique=True) == '{"n":1}\n{"n":1.0}\n'


@pytest.mark.parametrize("block_bytes", [None, 8])
def test_unique_sees_the_cells_of_long_rows(sort, block_bytes):
    sort.block_bytes = block_bytes
    rows = ["1,a", "1,a,x", "1,a,y", "1,a,x", "1,a,", '2,"b\n",x', '2,"b\n",y', *["3,c"] * 7]
    text = "".join(f"{row}\n" for row in ["n,k", *rows])
    assert sorted(sort.order("csv", text, unique=True)) == [0, 1, 2, 5, 6, 7]


def test_spellings_only_break_the_ties_of_all_values(sort):
    assert sort("csv", "a,b\n01,2\n1,1\n", unique=True) == "a,b\n1,1\n01,2\n"


@pytest.mark.parametrize(
    ("padded", "other"), [("042", "42"), ("-0042", "-042"), (" 00", "0"), ("$07.5", "$7.5")]
)
def test_unique_does_not_merge_numbers_that_differ_in_leading_zeros(sort, padded, other):
    sort.block_bytes, cells = 16, [other, "100", "200", "300", padded]
    message = sort.refusal("csv", one_key(cells), by="k", unique=True)
    assert f"line 6: {padded.strip()!r} in column 'k' differs from {other!r}" in message
    assert len(sort.column(cells, "k:text", unique=True)) == 5
    assert len(sort.column(cells, "k:number", unique=True)) == 4


def test_unique_merges_numbers_that_differ_otherwise(sort):
    cells = ["01067", "4.50", "01067", "4.5", "10115", "0.5"]
    assert sort.column(cells, unique=True) == ["0.5", "4.50", "01067", "10115"]


def test_leading_zeros_among_more_codes_than_memory_holds(opened, tmp_path, monkeypatch):
    monkeypatch.setattr(keys.Cells, "most_held", 50)
    sort, cells = Sorter(opened("cpu:1"), tmp_path), [f"{code:04}" for code in range(300)]
    assert sort.column(cells, unique=True) == cells
    assert "'0123'" in sort.refusal("csv", one_key([*cells, "123"]), by="k", unique=True)


@pytest.fixture(
    params=[
        ("cpu:1", None),
        ("cpu:3", 9_000),
        pytest.param(("cuda:0/3", 9_000), marks=pytest.mark.gpu),
    ],
    ids=str,
)
def sampling(request, opened, tmp_path, monkeypatch):
    """For columns of 3,000 rows, of which the sample holds a fifth."""
    monkeypatch.setattr(sample, "SAMPLE_ROWS", 600)
    devices, block_bytes = request.param
    sort = Sorter(opened(devices), tmp_path)
    sort.block_bytes = block_bytes
    return sort


def test_a_large_column_of_labels_needs_no_host(sampling, monkeypatch):
    monkeypatch.delattr(keys, "_Choice")
    cells = [f"SKU {number}" for number in range(3000)]
    assert sampling.column(cells) == sorted(cells)


@pytest.mark.parametrize("filler", ["", r"\N"])
def test_a_few_amounts_below_many_nulls(sampling, filler):
    assert sampling.column([filler] * 2998 + ["CHF 10", "CHF 9"])[:2] == ["CHF 9", "CHF 10"]


def test_the_very_half_of_a_large_column_decides(sampling):
    cells = ["unknown"] * 1500 + [f"CHF {number}" for number in range(1500)]
    assert sampling.column(cells) == sorted(cells)
    assert "line 2: 'unknown'" in sampling.refusal("csv", one_key(cells[1:]), by="k")


def test_one_cell_makes_months_of_a_large_column(sampling):
    assert sampling.column(["11.2023"] * 2999 + ["03.2024"])[-1] == "03.2024"
