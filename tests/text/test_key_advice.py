"""Every option that a refusal suggests works, and none that is given is ignored."""

import re

import pytest
from texts import Sorter, one_key


@pytest.fixture
def sort(lone, tmp_path):
    return Sorter(lone, tmp_path)


def advice_in(message):
    """Each option that it suggests, with its value."""
    found = re.findall(r"\b(by|per|cluster|decimal|first_year)=([.,]|\S*\w)", message)
    formats = re.findall(r"%\w(?:\W%\w)+", message)
    return [*found, *(("date_format", own) for own in formats)]


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["9", "10", "-"], {}, ["k:text"]),
        (["9 zł", "10 zł", "?"], {"by": "k:desc,x"}, ["k:text:desc,x"]),
        (["900K", "10M", "big"], {}, ["k:text"]),
        (["12", "14", "12B"], {}, ["k:number", "k:size", "k:text"]),
        (["2022", "2023", "(2024)"], {}, ["k:number", "k:text"]),
        (["12", "14", "(2)"], {}, ["k:number", "k:text"]),
        (["3", "2G"], {"by": "k:number"}, ["k:size", "k:text"]),
        (["1.5", "10.25"], {"decimal": ","}, [".", "k:text"]),
        (["5", "1,234"], {}, [".", ","]),
        (["1010K", "1M"], {}, ["k:size", "k:number"]),
        (["900K", "2B"], {}, ["k:size", "k:number"]),
        (["9 USD", "10 EUR"], {}, ["k:number", "k:text"]),
        (["042", "42"], {"unique": True}, ["k:text", "k:number"]),
        (["2024-01-01", "2024-01-02", "soon"], {}, ["k:text"]),
        (["11/2023", "03/2024", "13/2024"], {}, ["k:text"]),
        (["01/02/24", "02/01/24"], {}, ["%d/%m/%y", "%m/%d/%y", "%y/%m/%d"]),
        (["Mon 01-02-2024 9:00", "2/1/24", "2024-05-01"], {}, ["%d/%m/%y", "%m/%d/%y"]),
        (["13/01/2024", "01/14/2024"], {}, ["k:text"]),
        (["00.00.0000", "00.00.0000", "01.02.2024"], {}, ["k:text"]),
        (["15/04/24", "16/04/24", "31/04/24"], {}, ["k:text", "%y/%m/%d"]),
        (["1.3.24", "9.3.24", "15.3.24", "2.11.24", "soon"], {}, ["k:text"]),
        (["Dez-23", "Jan-24"], {}, ["%b-%y", "%b-%d"]),
        (["11/23", "03/24"], {}, ["%m/%y", "%m/%d"]),
        (["Dec 31 10:00:00", "Jan  1 09:00:00"], {}, ["%b %d"]),
        (["1 May 59", "1 May 85"], {}, ["1959"]),
        (["2024-03-01 9:00 IST", "2024-03-01 9:00 UTC"], {}, ["k:text"]),
    ],
    ids=str,
)
def test_advice_works(sort, cells, options, expected):
    text, options = one_key(cells), {"by": "k"} | options
    advice = advice_in(sort.refusal("csv", text, **options))
    assert [value for _, value in advice] == expected
    for option, value in advice:
        assert sort.order("csv", text, **options | {option: value})


@pytest.mark.parametrize(
    ("header", "by", "expected"),
    [
        ("v,", "1", "1:text"),
        ("v,v", "1:desc", "1:text:desc"),
        ("v,a:b", None, "v,1:text"),
        ("1,", None, "1,01:text"),
    ],
)
def test_advice_names_the_column_as_by_can(sort, header, by, expected):
    text = f"{header}\na,10\na,9\na,?\n"
    assert advice_in(sort.refusal("csv", text, by=by, header=True)) == [("by", expected)]
    assert len(sort.order("csv", text, by=expected, header=True)) == 3


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"per": "v", "by": "k:desc"}, ("by", "k:text:desc")),
        ({"per": "v"}, ("by", "v,k:text")),
        ({"per": "v,k", "shuffle": 1}, ("per", "v,k:text")),
        ({"per": "v", "cluster": "v,k"}, ("cluster", "v,k:text")),
    ],
    ids=str,
)
def test_advice_names_the_option_that_has_the_key(sort, options, expected):
    text = "v,k\na,10\na,9\na,?\n"
    assert advice_in(sort.refusal("csv", text, **options)) == [expected]
    assert len(sort.order("csv", text, **options | dict([expected]))) == 3


def test_a_name_that_by_cannot_spell_gets_advice_in_words(sort):
    message = sort.refusal("csv", "a:b,v\n10,x\n9,x\n?,x\n", by=[{"column": "a:b"}])
    assert "by=" not in message
    assert "the modifier text" in message


@pytest.mark.parametrize(("value", "expected"), [("9", 2), ("nine", 1)])
def test_mixed_json_is_told_of_numbers_only_if_all_are(sort, value, expected):
    text = f'{{"k": 10}}\n{{"k": 8}}\n{{"k": "{value}"}}\n'
    advice = advice_in(sort.refusal("jsonl", text, by="k"))
    assert len(advice) == expected
    assert all(sort.order("jsonl", text, by=by) for _, by in advice)


@pytest.mark.parametrize(
    ("suffix", "text", "option", "value"),
    [
        ("csv", "k\n2024.W10\n2023.W50\n", "date_format", "%d/%m/%Y"),
        ("csv", "k,empty\n2024.W10,\n2023.W50,\n", "date_format", "%d/%m/%Y"),
        ("csv", "k\n2024-01-02\n2024-01-01\n", "date_format", "%d/%m/%Y"),
        ("csv", "k\n01/13/2024\n01/14/2024\n", "date_format", "%d/%m/%Y"),
        ("csv", "k\n10\n9\n", "first_year", 1930),
        ("csv", "k\nb\na\n", "decimal", ","),
        ("txt", "10,5\n9,5\n", "decimal", ","),
        ("jsonl", '{"k": "10,5"}\n{"k": "9,5"}\n', "decimal", ","),
    ],
)
def test_an_option_that_fits_no_key_is_refused(sort, suffix, text, option, value):
    assert f"{option}={value!r} fits no key" in sort.refusal(suffix, text, **{option: value})
    assert len(sort.order(suffix, text)) == 2


@pytest.mark.parametrize("rows", ["", "b,\na,NA\n"])
def test_an_option_may_be_meant_for_an_empty_column(sort, rows):
    options = {"by": "name,due", "date_format": "%d/%m/%Y", "decimal": ",", "first_year": 1930}
    assert len(sort.order("csv", f"name,due\n{rows}", **options)) == rows.count("\n")
