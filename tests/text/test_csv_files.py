"""CSV as people save it."""

import pytest

ROWS = ["b,10", "a,9"]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "top",
    [
        ["name,n"],
        ["\ufeffname,n"],
        ['\ufeff"name","n"'],
        [" Name , N "],
        ["Sales; all of them", "", "Made by,me,today", "name,n"],
        ["sep=,", "name,n"],
        [*["title"] * 19, "name,n"],
    ],
)
def test_the_top_stays_and_the_last_record_gets_the_line_end(sort, top, end):
    result = sort("csv", end.join([*top, ROWS[0], "", ROWS[1]]), by="n")
    assert result == end.join([*top, *ROWS[::-1], ""])
    assert sort.report["input"]["rows"] == 2


@pytest.mark.parametrize("by", ["n", "1", "n,0"])
@pytest.mark.parametrize("delimiter", ";\t|")
def test_the_delimiter_is_found_despite_decimal_commas(sort, delimiter, by):
    text = "name;n\nb, c;10,5\na, d;9,25\n".replace(";", delimiter)
    assert sort.order("csv", text, by=by) == [1, 0]


def test_one_column_of_decimal_commas(sort):
    assert sort("csv", "n\n1,5\n1,25\n", by="n") == "n\n1,25\n1,5\n"


def test_options_for_the_top(sort):
    assert sort("csv", "b:1\na:2\n", delimiter=":", header=False) == "a:2\nb:1\n"
    assert sort("csv", 'say "\nk\n2\n1\n', skip_rows=1, by="0") == 'say "\nk\n1\n2\n'
    assert sort("csv", "k\n2\n1\n", skip_rows=99) == "k\n2\n1\n"


def test_a_name_comes_before_a_position_and_an_exact_name_before_a_loose_one(sort):
    assert sort.order("csv", "1,0\n1,2\n2,1\n", by="0") == [1, 0]
    assert sort.order("csv", "K,k\n1,2\n2,1\n", by="k") == [1, 0]
    assert sort.order("csv", 'x,"a:b,c"\n1,2\n2,1\n', by={"column": "a:b,c"}) == [1, 0]


def test_every_column_is_a_key_by_default_and_descending_is_only_a_default(sort):
    text = "a,b\n1,x\n2,x\n1,y\n"
    assert sort.order("csv", text) == [0, 2, 1]
    assert sort.order("csv", text, descending=True) == [1, 2, 0]
    assert sort.order("csv", text, descending=True, by="a:asc,b") == [2, 0, 1]


def test_unique_comes_before_limit(sort):
    text = "k,v\n2,a\n1,b\n,c\n1,d\n,e\n3,f\n"
    assert sort.order("csv", text, by="k", unique=True) == [1, 0, 5, 2]
    assert sort("csv", text, by="k", unique=True, limit=2) == "k,v\n1,b\n2,a\n"
    assert (sort.report["input"]["rows"], sort.report["result_rows"]) == (6, 2)
    assert sort("csv", text, by="k", limit=0) == "k,v\n"
    assert len(sort.order("csv", text, by="k", limit=10**30)) == 6


def test_rows_need_only_their_keys(sort):
    assert sort("csv", "a,b\n2\n,\n1,x,y\n", by="a") == "a,b\n1,x,y\n2\n,\n"


def test_a_line_of_spaces_is_blank(sort):
    assert sort("csv", "a,b\nx,2\n  \n\t\r\ny,1\n", by="b") == "a,b\ny,1\nx,2\n"


def test_a_space_may_come_before_a_quoted_cell(sort):
    text = 'a, "b", c\n1, "Smith, Al", "10"\n2, Zed, 9\n3, "O""Neil, B", 8\n'
    assert sort.order("csv", text, by="b") == [2, 0, 1]
    assert sort.order("csv", text, by="c") == [2, 1, 0]


def test_a_cell_may_hold_the_other_line_end(sort):
    assert sort("csv", 'k,v\rb,"1\n2"\ra,3', by="k") == 'k,v\ra,3\rb,"1\n2"\r'
    assert sort("csv", 'k,v\nb,"\r\r\r\r"\na,3', by="k") == 'k,v\na,3\nb,"\r\r\r\r"\n'


def test_a_quote_within_a_cell_is_a_character(sort):
    assert sort.order("csv", 'a,b\n5" nail,2\n"Hi" there,3\n3" nail,1\n', by="b") == [2, 0, 1]


@pytest.mark.parametrize(
    "top", ["\n" * 300_000 + "k,v\n", 'k,"' + "v\n" * 200_000 + '"\n'], ids=len
)
def test_a_header_beyond_the_first_bytes(sort, top):
    assert sort.order("csv", top + "2,a\n1,b\n", by="k") == [1, 0]


def test_several_inputs_share_the_first_header(sort):
    parts = "", "Title\nk,v\n3,a", "k,v\n", "\ufeffK, V\r\n2,b\r\n1,c"
    assert sort("csv", *parts, by="k") == "Title\nk,v\n1,c\r\n2,b\r\n3,a\n"
    assert sort.order("csv", *parts, by="k") == [2, 1, 0]


@pytest.mark.parametrize(
    ("parts", "by", "words"),
    [
        (["a,b\n1,2\n3\n"], "b", ["'a.csv', line 3", "'b'", "Complete"]),
        (['a,b\n"1\n1",2\n3\n'], "b", ["line 4"]),
        (['a,b\n1,2\n3,"x\n4,y\n'], "a", ["'a.csv', line 3", "never closed", "Close it"]),
        (['a,b\n1,"x\n2,y\n3,"z"\n'], "a", ["'a.csv', line 2", "never closed"]),
        (["price,b\n1,2\n"], "prise", ["'a.csv'", "Did you mean 'price'?"]),
        (["a,b\n1,2\n"], "2", ["no column '2'", "'a', 'b'"]),
        (["```csv\na\nx\n```\n"], "a", ["line 1", "code fence"]),
        (["a,a\n1,2\n"], "a", ["several columns", "0 or 1"]),
        ([b"Gr\xf6\xdfe\n1\n"], "Größe", ["no column", "encoding"]),
        (["a,b\n1,2\n", "b,a\n1,2\n"], "a", ["'b.csv'", "'a.csv'", "same columns"]),
        (["a\n1\n", "a\r2\r"], "a", ["'b.csv'", "same line ends"]),
        (["a\n1\n2\n", "a\n3\nx\n"], "a", ["'b.csv', line 3"]),
        (["t\n" * 30 + "a\nb\n"], "a", ["no column 'a'"]),
    ],
)
@pytest.mark.parametrize("batch_bytes", [2, 2**20])
def test_refusals(sort, batch_bytes, parts, by, words):
    sort.block_bytes = batch_bytes
    message = sort.refusal("csv", *parts, by=by)
    assert all(word in message for word in words), message
