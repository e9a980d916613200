"""Where rows and cells end. No rows fuse, tear or vanish, wherever the blocks are cut."""

import csv
import io
import random

import pytest

FILLER = [f"{number}\tplain" for number in range(5, 260)]  # more than the top's sample


@pytest.fixture(params=[5, 2**20], autouse=True)
def block_bytes(sort, request):
    sort.block_bytes = request.param


def far_down(sort, rows):
    """Puts the ordinary rows first, once these are reversed."""
    sort.block_bytes = max(sort.block_bytes, 400)
    return rows + FILLER


def test_a_quote_spans_nothing_in_an_even_tsv(sort):
    rows = ["1\tOverture", '2\tSingle 12"', "3\tBallad", '4\t"Untitled']
    sort.restores("tsv", ["id\ttitle"], rows, by="id")
    sort.restores("tsv", ["id\ttitle"], rows[2:], by="id")
    sort.restores("tsv", ["id\ttitle"], far_down(sort, rows), by="id")


def test_quotes_that_enclose_a_cell_of_an_even_tsv_are_no_part_of_it(sort):
    rows = ['"Hi" there\t1', '"Untitled\t2', "a\t3", '"b ""c"""\t4', "c\t5"]
    sort.restores("tsv", ["title\tn"], rows, by="title")
    sort.restores("tsv", ['"t"\t"n"'], [r'"a \"b\""' + "\t1", '"a #"\t2', "b\t3"], by="t")


def test_quotes_span_tabs_and_lines_in_an_uneven_tsv(sort):
    sort.restores("tsv", ["id\ttext"], ['1\t"a\tb"', '2\t"c\td"'], by="id")
    sort.restores("tsv", ["id\tcode"], ['1\t"if a {\n\tb\n}"', '2\t"a\tb\nc"'], by="id")
    sort.restores("tsv", ["id\ttext\tn"], ['1\t"one\ntwo"\t5', "2\tshort"], by="id")
    rows = ['1\t"one\n0\ttwo"', '2\t"one\ntwo"']
    sort.restores("tsv", ["id\ttext"], far_down(sort, rows), by="id")


@pytest.mark.parametrize(
    "rows",
    [
        ['1\tSingle 12"\tx', "2\tBallad", '3\t"Untitled\ty'],
        ['1\tSingle 12"', '2\t"Untitled\ty', "3\tBallad"],
        ['1\ta\tSingle 12"', "2", "3\tb\tBallad", '4\tc\t"Untitled'],
    ],
)
def test_stray_quotes_fuse_no_rows_of_an_uneven_tsv(sort, rows):
    message = sort.refusal("tsv", "\n".join(["id\tv\tw", *rows[::-1]]), by="id")
    assert all(part in message for part in ("line ", "quote=none", "quote=double"))
    sort.restores("tsv", ["id\tv\tw"], rows, by="id", quote="none")


@pytest.mark.parametrize(
    "rows",
    [
        ['a,b,6"', 'b,"5 nail,c'],
        ['1,6",a', "2,b,c", '3,d,"big'],
    ],
)
def test_stray_quotes_fuse_no_rows_of_a_csv(sort, rows):
    text = "\n".join(["id,v,w", '0,"quoted",x', *rows[::-1]])
    for output in ("sorted", "check"):
        message = sort.refusal("csv", text, by="id:text", output=output)
        assert all(part in message for part in ("line 3: ", "quote=none", "quote=double"))
    assert len(sort.order("csv", text, by="id:text", quote="none")) == 1 + len(rows)
    assert sort.order("csv", text, by="id:text", quote="double") == [0, 1]


@pytest.mark.parametrize(
    "rows",
    [
        ['1,"12 Main St, Apt 4\nSpringfield, IL",62701'],
        ['a,"b,c\nd,e",f'],
        ['1,"a,b\n2,c",d'],
        ['1,"a,b\n2,6",d'],
        ['1,"Ann Lee, MD\n12 Main St, Apt 4, rear\nSalem, MA, 01970\nUSA, Earth",x'],
        ['1,"2,3\n4,5,6\n7,8",9'],
        ['1,",b\nDear Sir,",c'],
        ['1,"a,b\n2,c,6"', '3,"a real\ncell",e'],
    ],
)
def test_cells_of_several_lines_may_look_like_rows(sort, rows):
    sort.restores("csv", ["id,v,w"], ["0,x,y", *rows], by="id:text")


@pytest.mark.parametrize(
    "cells",
    [
        [r'"{\"a\":1,\"b\":9}"', r'"{\"a\":1,\"b\":5}"'],
        [r'"5\""', r'"plain"'],
        ['"say \\"hi\\",\nthen go"', r'"C:\\"'],
        [r"Smith\, Al", "one\\\ntwo"],
    ],
)
def test_backslash_escapes(sort, cells):
    rows = [f"{cell},{number}" for number, cell in enumerate(cells)]
    sort.restores("csv", ["body,size"], rows, by="size")
    sort.block_bytes = max(sort.block_bytes, 400)
    rows += [f"plain,{number}" for number in range(2, 260)]
    sort.restores("csv", ["body,size"], rows, by="size")


def test_backslash_escapes_without_a_header(sort):
    rows = ["1\ta\\\tb\t\\N", "2\tplain\tx", "10\tone\\\ntwo\ty"]
    sort.restores("tsv", [], rows, by="0", header=False)


def test_a_backslash_may_just_end_a_path(sort):
    rows = ['"C:\\a\\",1,D:\\', "C:\\b\\,2,E:\\", r'"say \""hi\"", then",3,x']
    sort.restores("csv", ["from,n,to"], rows, by="n")
    sort.restores("csv", ["from,n,to"], [*rows, "short,4"], by="n")


def test_quote_settles_any_file(sort):
    sort.restores("csv", ["k,v"], ['"b,1', 'a,2"'], by="k", quote="none")
    sort.restores("csv", ["k,v"], ['"b",1', "a,2"], by="k", quote="none")
    sort.restores("tsv", ["k\tv"], ['1\t"a\n0\tb"', "2\tc"], by="k", quote="double")
    sort.restores("csv", ["k,v"], [r"a\",1", "a#,2", r"a\N,3"], by="k", quote="backslash")
    assert "quote=none" in sort.refusal("csv", 'k,v\n"b,1\na,2\n', by="k")
    assert "quote=double" in sort.refusal("csv", "k,v\na,b\\\n", by="k", quote="backslash")


@pytest.mark.parametrize("seed", range(3))
def test_escapes_are_those_of_the_csv_module(sort, seed):
    rng = random.Random(seed)
    rows = [["x" + "".join(rng.choices('a"\\,\n', k=4)) for _ in range(2)] for _ in range(12)]
    file, quoting = io.StringIO(), rng.choice([csv.QUOTE_ALL, csv.QUOTE_NONE])
    options = {"escapechar": "\\", "doublequote": False, "lineterminator": "\n"}
    csv.writer(file, quoting=quoting, **options).writerows([["j", "k"], *rows])
    order = sorted(range(12), key=lambda row: rows[row][1])
    assert sort.order("csv", file.getvalue(), by="k") == order


@pytest.mark.parametrize(
    "text",
    [
        "v,k\rc,3\ra,1\rb,2\r\n",
        "v,k\rc,3\ra,1\rb,2\n",
        "v,k\rc,3\na,1\rb,2\r",
        "v,k\rc,3\r\na,1\rb,2\r",
        "v,k\nc,3\ra,1\nb,2\n",
        "v,k\rc,3\na,1\nb,2\n",
        "v,k\r\nc,3\ra,1\rb,2",
    ],
)
def test_mixed_line_ends(sort, text):
    assert sort("csv", text, by="k").splitlines() == ["v,k", "a,1", "b,2", "c,3"]
    assert sort.order("csv", text, by="k") == [1, 2, 0]


def test_a_bare_cr_may_be_part_of_a_cell(sort):
    sort.restores("csv", ["k,v,w"], ["1,a\rb,c", "2,d,e"], by="k")
    sort.restores("csv", ["k"], ["1", "2"], "\r\r\n", by="k")
    assert "line ends are mixed" in sort.refusal("csv", "k,v\n2,a\rb\r3,c\n1,d\n", by="k")


def test_columns_added_after_the_cr_of_windows_lines(sort):
    sort.restores("csv", ["k,v\r,w"], ["1,a\r,x", "2,b\r,y"], by="k")
    sort.restores("tsv", ["k\r\tv\r\tw"], ["1\r\ta\r\tx", "2\r\tb\r\ty"], "\r\n", by="k")


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        ("name    size  t", ["fig        9  x", "banana    20  y", "apple    100  z"]),
        (" size name ", ['    9 "a  b"', "   20 c ", "  100 d"]),
        ("name size t", ["fig  9 x y z", "banana 20 y"]),
        ("     size t", ["fig     9 x", "banana 20 y"]),
        ("# size t", ["9 2", "20 1"]),
        ("#Fields:  size t", ["  9 2", "20  1"]),
        ("name note size", ["fig  9", "banana ripe 20"]),
        ("name note size t", ["fig  9 x", "banana ripe 20"]),
    ],
)
def test_spaces_between_columns(sort, header, rows):
    sort.restores("csv", [header], rows, "\r\n", delimiter=" ", by="size")


def test_padding_far_down(sort):
    sort.block_bytes = 400
    rows = ["a  9", *(f"b {number}" for number in range(10, 260))]
    sort.restores("csv", ["name size"], rows, delimiter=" ", by="size")


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_blank_line_is_the_null_of_a_lone_column(sort, end):
    def lines(*cells):
        return "".join(cell + end for cell in cells)

    assert sort("csv", lines("k", "", "3", "", "1"), by="k") == lines("k", "1", "3", "", "")
    assert sort.order("csv", lines("k", '"b\nb"', "a", ""), by="k:nulls-first") == [2, 1, 0]
    assert sort("csv", lines("", "b", "a"), header=False) == lines("a", "b", "")
