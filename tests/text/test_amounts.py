"""Amounts and sizes sort by value, and the labels that look like them stay text."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from texts import Sorter, assert_ascending, one_key

import gpusort


@pytest.fixture
def sort(lone, tmp_path):
    return Sorter(lone, tmp_path)


@pytest.mark.parametrize(
    "cells",
    [
        ["9,00 zł", "12,50 zł", "1 000,00 zł"],
        ["C$85.00", "C$900", "C$1,200.00"],
        ["-R$ 10,00", "R$ 9,50", "R$ 1.200,00"],
        ["Rs.90", "Rs. 500", "Rs 1,000/-", "Rs.1,00,000"],
        ["₹90", "₹500", "₹1,00,000"],
        ["kr 9,-", "kr. 12,50", "100,- Kr"],
        ["Fr. 9.\u2013", "Fr. 12.50", "Fr. 1'000.-"],
        ["-EUR 5", "EUR -3", "EUR2", "10 EUR", "11 euros", "€12"],
        ["$9 USD", "USD $10"],
        ["R9.50", "R12.50", "R100"],
        ["90円", "100円"],
        ["1.234,50-", "20,00 €-", "5,00- €", "3-", "2,00+", "10"],
        ["$(1,234.00)", "($7)", " $ -  ", "50¢", "$5"],
        ["(1,200.50)", "(20)", "(9)", "5"],
        ["- 20.00", "- 9.00", "+ 5.00"],
        ["100.00 DR", "20.00Dr", "9.00 CR", "20.00 Cr"],
        ["USD 20.00 DR", "USD 9.00 DR", "USD 5.00"],
        ["100.00 CR", "20.00 CR", "0.00", "9.00"],
        ["0.00", "9.00 CR", "20.00 CR"],
        ["9:-", "12:-", "1 200:-"],
        ["US $9.00", "US $12.50"],
        ["$9MM", "$12 Million", "$1.2 Billion"],
        ["$500K", "$900M", "$1.2B"],
        ["£5k", "£5m", "£3bn"],
        ["900 k€", "5 Mio. €", "7 M€", "2,5 Mrd. €"],
        ["900K", "10M", "1.2B"],
        ["$0", "$9/mo", "$19.50 / mo", "$1,200/MO"],
        ["9 € pro Monat", "12,50 € pro Monat"],
        ["USD 90k/yr", "USD 120k/yr"],
        ["£900 pcm", "£1200 pcm"],
        ["PHP 8", "PHP 50", "PHP 250"],
        ["PHP 9.50", "PHP 12"],
        [f"{10**20} CHF", f"{10**20 + 1} CHF"],
    ],
    ids=lambda cells: cells[0],
)
def test_amounts(sort, cells):
    assert_ascending(sort, cells, "number")


@pytest.mark.parametrize(("currency", "encoding"), [("zł", "cp1250"), ("грн", "cp1251")])
def test_a_currency_in_a_windows_code_page(sort, currency, encoding):
    text = f"k;v\n12,50 {currency};a\n9,00 {currency};b\n"
    assert sort.order("csv", text.encode(encoding), by="k") == [1, 0]


@pytest.mark.parametrize(
    "cells",
    [
        ["900K", "10M", "2G"],
        ["512", "4.0K", "1.2M"],
        ["1023 bytes", "900 kB", "1.5 MB", "2 GiB"],
        ["1,5G", "10G"],
        ["1,024 KB", "20,480 KB", "100 MB"],
        ["512Mi", "1Gi"],
        ["512.0 B", "9.0 KiB"],
    ],
    ids=lambda cells: cells[0],
)
def test_sizes(sort, cells):
    assert_ascending(sort, cells, "size")


@pytest.mark.parametrize(
    "cells",
    [
        ["9", "10"],
        ["0B", "512b", "1000K", "1m", "1025 KiB", "2 GiB", "1E"],
        [str(2**60 - 1), "1E", str(2**60 + 1), "1.000000000000000001E"],
    ],
)
def test_the_size_modifier(sort, cells):
    assert_ascending(sort, cells, "size", "k:size")


def test_equal_sizes_tie(sort):
    assert sort.column(["1.5K", "1536", "0.1K", "102.4"], "k:size", unique=True) == ["0.1K", "1.5K"]


def test_sizes_in_lines_and_json(sort):
    assert sort.order("txt", "10M\r\n900K\r\n", by="0:size") == [1, 0]
    assert sort.order("jsonl", '{"k":"2K"}\n{"k":2047}\n{"k":"1K"}\n', by="k:size") == [2, 1, 0]


def test_sizes_in_tables_and_arrays(tmp_path):
    sizes, source, out = ["2 GiB", None, "900K", "10M"], tmp_path / "a.parquet", tmp_path / "out"
    columns = {"k": sizes, "coded": pa.array(sizes).dictionary_encode(), "n": [1, 2, 3, 4]}
    pq.write_table(pa.table(columns | {"words": ["1K", "big", "", ""]}), source)
    for by in ("k:size", "coded:size"):
        gpusort.sort_file(source, out, by=by, devices="cpu:2")
        assert pq.read_table(out)["k"].to_pylist() == ["900K", "10M", "2 GiB", None]
        assert not pq.read_metadata(out).row_group(0).sorting_columns
    for by, cause in [("n:size", "for strings"), ("words:size", "'big'")]:
        with pytest.raises(gpusort.InputError, match=cause):
            gpusort.sort_file(source, out, by=by, devices="cpu:2")
    np.save(tmp_path / "a.npy", np.array(["10M", "900K"]))
    gpusort.sort_file(tmp_path / "a.npy", out, by="0:size", devices="cpu:2")
    assert np.load(out).tolist() == ["900K", "10M"]


@pytest.mark.parametrize(
    "cells",
    [
        ["SKU 10", "SKU 9"],
        ["chr10", "chr9"],
        ["rs10", "rs9"],
        ["R1", "R10", "R2"],
        ["CAD-10", "CAD-9"],
        ["AUD010", "AUD9"],
        ["TOP 10", "TOP 9"],
        ["10B", "9B"],
        ["10A", "10K", "9G", "9K"],
        ["1M", "1Y", "3M", "6M"],
        ["3G", "4G", "5G", "LTE"],
        ["12 CR", "3 CR"],
        ["(10)", "(9)"],
        ["10 ft", "9 ft"],
        ["10m", "9m"],
        ["18-24", "25-34", "65+"],
        ["#1", "#10", "#2"],
        ["$", "$$", "$$$"],
    ],
    ids=lambda cells: cells[0],
)
def test_labels_stay_text(sort, cells):
    assert_ascending(sort, cells, "text")


@pytest.mark.parametrize("values", [["9", "10"], ["9 kr", "10 kr"], ["9 May 2024", "1 Jun 2024"]])
def test_markers_of_dumps_and_spreadsheets_are_nulls(sort, values):
    nulls = [r"\N", "#N/A", "#DIV/0!", "#NAME?", "#NV", "#¡VALOR!", "Err:502"]
    assert sort.column([*nulls, *values[::-1]]) == [*values, *nulls]


def test_markers_are_no_nulls_among_words(sort):
    assert sort.column(["b", r"\N", "#N/A", "a"]) == ["#N/A", r"\N", "a", "b"]


def test_a_point_in_an_amount_is_in_doubt_as_in_a_number(sort):
    assert "decimal" in sort.refusal("csv", one_key(["5 zł", "1.234 zł"], ";"), by="k")


@pytest.mark.parametrize(
    "cells",
    [["Java 17", "PHP 7.4", "PHP 8"], ["COP 28", "COP 9"], ["12/A", "9/B"], ["CAD10/a", "CAD2/a"]],
)
def test_names_that_look_like_amounts_or_rates_stay_text(sort, cells):
    assert_ascending(sort, cells, "text")


def test_rates_for_different_units_need_a_type(sort):
    cells = ["$9/mo", "$80/yr"]
    assert "has another unit" in sort.refusal("csv", one_key(cells), by="k")
    assert_ascending(sort, cells, "number", "k:number")
