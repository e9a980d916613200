"""How a key's type is found, and how its values are read."""

import pytest
from texts import assert_ascending, one_key

from gpusort import OptionError


@pytest.mark.parametrize(
    "cells",
    [
        ["-5", ".5", "4.", "+5", "007", " 8 ", "1E1", "1.1e+1"],
        ["9007199254740992", "9007199254740993", "9" * 400, "1" + "0" * 400],
        ["-1e-400", "0", "1e-999", "2e-999", "5e-324", "0.1", "0.10000000000000000001"],
        ["-inf", "-2e999", "-1e999", "1e308", "1e999", "1.1e999", "+Infinity"],
        ["999.5", "1,000", "12,345.6", "1,000,000"],
        ["-0,5", "9,75", "10,5", "1.000,25"],
        ["999", "1 000", "2\u00a0000", "3\u202f000", "4'000", "5\u2019000"],
        ["99,999.5", "1,00,000", "12,34,567"],
        ["-$20", "$-10", "$9", "$1,000.00"],
        ["($1,000.00)", "(20.5)", "-5", "3"],
        ["\u22127 €", "9,5 €", "10 €"],
        ["9%", "10%", "10.5 %"],
    ],
)
def test_numbers(sort, cells):
    assert_ascending(sort, cells, "number")


def test_equal_numbers_tie_and_keep_their_spelling(sort):
    cells = ["1.50", "0", "15e-1", "-0.0", "01.5", "1.5" + "0" * 30, "0e999"]
    assert sort.column(cells) == ["0", "-0.0", "0e999", "1.50", "15e-1", "01.5", cells[5]]
    assert sort.column(cells, unique=True) == ["0", "1.50"]


@pytest.mark.parametrize(
    ("by", "expected"),
    [
        ("k", ["1", "2", "nan", "-NaN", "", "n/a", "NULL", "Na"]),
        ("k:desc", ["2", "1", "nan", "-NaN", "", "n/a", "NULL", "Na"]),
        ("k:nulls-first", ["", "n/a", "NULL", "Na", "nan", "-NaN", "1", "2"]),
        ("k:text", ["-NaN", "1", "2", "NULL", "Na", "n/a", "nan", ""]),
    ],
)
def test_values_then_nan_then_nulls(sort, by, expected):
    assert sort.column(["", "nan", "2", "n/a", "-NaN", "NULL", "1", "Na"], by) == expected


@pytest.mark.parametrize("by", ["k", "k:number", "k:date", "k:natural:nocase"])
@pytest.mark.parametrize("cells", [[], ["", ""]])
def test_a_key_without_values(sort, by, cells):
    assert sort.column(cells, by) == cells


def test_a_number_that_reads_two_ways(sort):
    cells = ["5", "1,234"]
    message = sort.refusal("csv", one_key(cells), by="k")
    assert all(part in message for part in ("'a.csv', line 3", "1,234", "decimal"))
    assert sort.column(cells, decimal=".") == ["5", "1,234"]
    assert sort.column(cells, decimal=",") == ["1,234", "5"]
    assert sort.column(["2,000", "1,234"]) == ["1,234", "2,000"]  # the same either way


def test_a_point_is_in_doubt_unless_commas_are_the_delimiter(sort):
    assert sort.column(["5", "1.234"]) == ["1.234", "5"]
    assert "decimal" in sort.refusal("csv", one_key(["5", "1.234"], ";"), by="k")


@pytest.mark.parametrize(
    "cells",
    [
        ["0001-01-01", "1969-12-31", "2024-2-29", "2024/10/01", "9999-12-31"],
        ["31/12/2023", "1/2/2024", "13/02/2024"],
        ["12/31/2023", "2/1/2024", "02/13/2024"],
        ["02.01.2024", "01.02.2024"],
        ["31/12/69", "30/12/99", "29/12/00", "28/12/34"],
        ["9 Dec 2023", "10-JAN-24", "Feb 1, 2024", "Friday, March 1, 2024", "2 Sept. 2024"],
        ["December 1st, 2023", "2nd January 2024", "2024-Feb-03", "04MAR2024"],
        ["Dec 2023", "January 2024", "Feb-2024"],
        ["2024-01-01T12:00+05:30", "2024-01-01 07:00:00Z", "2024-01-01T00:00:00-0800"],
        ["2024-01-01", "2024-01-01 00:00:00.000000001", "2024-01-01 00:00:00,5"],
        ["Mon, 01 Jan 2024 10:00:00 GMT", "Mon, 01 Jan 2024 09:00:00 -0200"],
        ["12:05 AM", "9:30 am", "12:00 PM", "1:00 pm", "23:59:59"],
    ],
)
def test_dates(sort, cells):
    assert_ascending(sort, cells, "date")


@pytest.mark.parametrize(
    ("date_format", "cells"),
    [
        ("%d/%m/%Y", ["02/01/2024", "1/2/2024", "1/2/2024 9:30"]),
        ("%m/%d/%Y", ["01/02/2024", "02/01/2024"]),
        ("%d%m%Y", ["31122023", "01012024"]),
        ("%y-%m-%d", ["99-12-31", "01-02-03", "02-01-01"]),
        ("%d %B %Y, %I.%M %p", ["1 May 2024, 12.30 am", "1 May 2024, 01.00 PM"]),
        ("%F %T.%f", ["2024-01-01 00:00:00.09", "2024-01-01 00:00:00.1"]),
        ("[%d/%b/%Y:%H:%M:%S %z]", ["[01/May/2024:12:00:00 +0200]", "[01/May/2024:11:00:00 Z]"]),
        ("%a %b %e %T %Z %Y", ["Wed Jan  3 10:00:00 UTC 2024", "Thu Feb  1 09:00:00 UTC 2024"]),
        ("%Y年%m月", ["2024年9月", "2024年10月"]),
        ("%d.%m.", ["29.02.", "01.03."]),
    ],
)
def test_date_format(sort, date_format, cells):
    assert_ascending(sort, cells, "date", date_format=date_format)


@pytest.mark.parametrize("date_format", ["", "dd/mm/yyyy", "%Q", "%Y%"])
def test_a_bad_date_format_is_refused_whatever_the_data(sort, date_format):
    assert "%d/%m/%Y" in sort.refusal("csv", "", date_format=date_format, error=OptionError)


def test_date_format_leaves_other_keys_alone(sort):
    text = "a,b,c\n01/02/2024,2024-01-02,10\n01/02/2024,2024-1-2,9\n"
    assert sort.order("csv", text, date_format="%d/%m/%Y") == [1, 0]
    assert sort.types == ["date", "date", "number"]


def test_date_format_also_makes_dates_of_lines_and_json_strings(sort):
    assert sort.order("txt", "1/2/2024\n2/1/2024\n", date_format="%d/%m/%Y") == [1, 0]
    text = '["10","1/2/2024"]\n["10","2/1/2024"]\n'
    assert sort.order("jsonl", text, date_format="%d/%m/%Y") == [1, 0]
    assert sort.types == ["text", "date"]


def test_a_code_may_come_twice(sort):
    assert_ascending(sort, ["12 Dec 2023", "01 Jan 2024"], "date", date_format="%m %b %Y")


def test_a_date_that_reads_two_ways(sort):
    message = sort.refusal("csv", one_key(["01/02/2024", "02/01/2024"]), by="k")
    assert all(part in message for part in ("'a.csv', line", "/2024", "date_format"))
    assert sort.column(["01/03/2024", "01/02/2024"]) == ["01/02/2024", "01/03/2024"]


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        (["1", "2", "x"], {}),
        (["1.5", "2.5", "3,5"], {}),
        (["2024-01-01", "2024-01-02", "soon"], {}),
        (["2024-01-01", "2024-01-02", "2023-02-29"], {}),
        (["13/01/2024", "14/01/2024", "01/15/2024"], {}),
        (["01/01/2024", "02/01/2024", "30/02/2024"], {"date_format": "%d/%m/%Y"}),
        (["", "", "x"], {"by": "k:number"}),
        (["", "", "x"], {"by": "k:date"}),
    ],
)
def test_a_stray_cell_is_named_with_its_cure(sort, cells, options):
    message = sort.refusal("csv", one_key(cells), **{"by": "k"} | options)
    assert all(part in message for part in ("'a.csv', line 4", repr(cells[2]), "by=k:text"))
    assert sort.column(cells, "k:text", date_format=options.get("date_format"))


@pytest.mark.parametrize(
    "cells",
    [
        ["10", "9", "a", "b"],
        ["(1)", "(2)"],
        ["1.10.0", "1.2.10"],
        ["NA", "Nan", "no"],
        ["z", "é", "😀"],
    ],
)
def test_text(sort, cells):
    assert_ascending(sort, cells, "text")


def test_the_type_comes_from_the_whole_column(sort):
    sort.block_bytes = 20
    assert sort.column(["10", "9", *"abcdefgh"])[:2] == ["10", "9"]
    assert sort.column(["1,234", *["5"] * 20, "0,5"])[:2] == ["0,5", "1,234"]
