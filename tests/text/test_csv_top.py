"""What stands above a table's rows stays there, and what only looks like it is sorted."""

import pytest

PEOPLE = ["Abel,Ulm", "Meier,Kiel", "Zorn,Bonn"]
TREES = ["ash,12", "elm,9", "yew,100"]
SHOPS = ["Aarau,4,90", "Basel,7,120", "Chur,2,35"]
VCF = ["##fileformat=VCFv4.2", '##INFO=<ID=DP,Description="Depth, raw">', "#CHROM\tPOS\tID"]
VARIANTS = ["chr1\t20\t.", "chr1\t100\t.", "chr2\t5\t."]


@pytest.mark.parametrize("by", ["name", "0"])
@pytest.mark.parametrize(
    ("top", "rows"),
    [
        (["# station 4", "#heights", "name,height"], TREES),
        (['# in metres, "about', "", "# name, and town", "name,town"], PEOPLE),
        (["# name,height", "name,height"], TREES),
        (["# station 4,", "name,town"], PEOPLE),
        (["# one column", "name"], ["#b", "a", "c"]),
        (["sep=;", "name;a,b"], ["Abel;c,d", "Zorn;a,b"]),
        (["\ufeffsep=:", "name:town"], ["Abel:Ulm", "Zorn:Bonn"]),
        ([*(f"Note {number}" for number in range(300)), "name,height"], TREES),
        (["People by town", "name,town"], PEOPLE),
        (["People", "name,town,state"], [f"{row},DE" for row in PEOPLE]),
        (["#made,by,hand", "name,town"], PEOPLE),
        (["Sales", "", "name,2023,2024"], SHOPS),
        (["People,", ",", "name,town"], PEOPLE),
        (["name,all", "", "name,staff,sales"], SHOPS),
        (["name,all,", "year,2024,", ",,", "name,staff,sales"], SHOPS),
        (["name,all", "", "name,height"], TREES),
        (["Shop,Figures,", "name,staff,sales"], SHOPS),
        (["name,height", ",[m]"], TREES),
        (["name,staff,sales", ",-,EUR"], SHOPS),
        (["Shops of 2024", "name,staff,sales", "[-],(people),(EUR/day)"], SHOPS),
    ],
)
def test_the_top_stays(sort, top, rows, by):
    sort.restores("csv", top, rows, by=by)


@pytest.mark.parametrize(
    ("top", "rows", "options"),
    [
        (VCF, VARIANTS, {"by": "0,1"}),
        (VCF, VARIANTS, {"by": "#CHROM,POS"}),
        (VCF, VARIANTS, {"by": "0,1", "header": False}),
        (VCF, [], {"by": "0,1"}),
        (["#Fields:\ta\tb\tc"], VARIANTS, {"by": "0,1", "header": False}),
        (
            ["##gff-version 3", "#!build 7"],
            VARIANTS[::-1],
            {"by": "0:desc,1:desc", "header": False},
        ),
    ],
)
def test_comments_of_genome_files(sort, top, rows, options):
    sort.restores("tsv", top, rows, **options)


def test_megabytes_of_comments(sort_on_each):
    contigs = [f"##contig=<ID=scaffold{number},length={'9' * 200}>" for number in range(6_000)]
    sort_on_each.restores("tsv", contigs + VCF, VARIANTS, by="#CHROM,POS")


@pytest.mark.parametrize(
    ("top", "rows", "options"),
    [
        (["#,name"], ["#1,b", "#2,a", "3,c"], {"by": "0:text"}),
        (["#,name"], ["3,c", "#2,a", "#1,b"], {"by": "0:text:desc"}),
        (["# of trees,name"], ["9,elm", "12,ash"], {"by": "0"}),
        (["# name, height"], TREES, {"by": "0"}),
        ([], ["#000,black", "#fff,white"], {"by": "0", "header": False}),
        (["tag,n"], ["# a,1", "## b,2"], {"by": "n"}),
        (["name,note"], ["(b),(none)", "[a],[deleted]"], {"by": "name"}),
        (["name,n"], ["a,1", "b,2", ",NaN"], {"by": "name"}),
        (["name,n"], ["a,1", "b,2", ",TBD"], {"by": "name"}),
        (["name,n"], ["#a,1", "#b,2", "(blank),(blank)"], {"by": "name"}),
        (["name,,"], ["a,x,1", "b,x,2", "c,x,soon"], {"by": "0", "skip_rows": 0}),
        (["genres"], ["Action|Western", "Drama|Crime"], {"by": "genres"}),
        (["name,sum"], ["b,5", ",(7.25)"], {"by": "sum:desc"}),
        (["name,n"], ["a,1,x", "b,2,y", "name,3,z,z"], {"by": "name"}),
        ([",height"], ["ash,12", "elm,9", "yew,unknown"], {"by": "0"}),
        (["code"], ["1", "2", "x", ""], {"by": "0:text"}),
        (["name"], ["Al", "Doe, Jo", "Smith, Al"], {"by": "0"}),
        (["full name"], ["Doe, Jo", "Roe, Al", "Smith, Al"], {"by": "0"}),
        (["price"], ["$900", "$1,200.50", "$10,000.00"], {"by": "price"}),
    ],
)
def test_rows_that_only_look_like_the_top(sort, top, rows, options):
    sort.restores("csv", top, rows, **options)


def test_double_spacing_sets_no_title_apart(sort):
    assert sort.order("csv", "name,n\n\nc,absent\n\nb,5\n\na,6\n", by="0") == [2, 1, 0]


def test_a_table_is_no_title_of_a_wider_one(sort):
    text = "name,x,y\nd,1,2\nc,3,4\n\nb,min,max,n\na,1,4,2\n"
    assert sort.order("csv", text, by="0") == [3, 2, 1, 0]


def test_two_rows_that_could_be_the_header(sort):
    top = ["name,all", "year,2024", "", "name,height"]
    text = "\n".join(top + TREES)
    assert "skip_rows=3" in sort.refusal("csv", text, by="name")
    sort.restores("csv", top, TREES, by="name", skip_rows=3)
    assert sort.order("csv", text, by="name", header=True) == [2, 3, 1, 0, 4]


@pytest.mark.parametrize(
    ("rows", "by"),
    [
        (["fig,-12.5", "plum,3.25", "pear,40.75"], "1"),
        (["2024-01-31,b", "2024-02-01,a"], "0"),
        (["7", "80"], None),
        (["9.3.24,b", "1.11.24,a"], "0"),
    ],
)
def test_a_first_row_like_the_others_needs_header(sort, rows, by):
    assert "header=false" in sort.refusal("csv", "\n".join(rows[::-1]), by=by)
    sort.restores("csv", [], rows, by=by, header=False)
    sort.restores("csv", rows[-1:], rows[:-1], by=by, header=True)


@pytest.mark.parametrize(
    ("header", "by"),
    [("name,2024", "2024"), ("name,2024", "name,1"), ("name,2024-03", "0"), ("name,PM2.5", "1")],
)
def test_a_header_may_hold_numbers(sort, header, by):
    sort.restores("csv", [header], ["ash,1", "elm,2"], by=by)


@pytest.mark.parametrize(("suffix", "delimiter"), [("tsv", "\t"), ("csv", ",")])
def test_row_labels_have_no_name(sort, suffix, delimiter):
    def check(header, rows, by):
        top, rows = ([own.replace(",", delimiter) for own in lines] for lines in ([header], rows))
        sort.restores(suffix, top, rows, by=by)

    check("height,age", ["yew,9,300", "ash,20,100"], "height")
    check("height,age", ["yew,9,300", "ash,20,100"], "1")
    check('"height"', ['"2",9', '"1",20'], "height")
    check("height,age", ["9,300,", "20,100,"], "height")


@pytest.mark.parametrize(
    ("usual", "last", "order"), [("1,2,", "3,0,x", [250, 0]), ("1,2,x", "3,0", [0, 1])]
)
def test_the_last_row_counts_for_row_labels(sort, usual, last, order):
    sort.block_bytes = 300
    assert sort.order("csv", "\n".join(["a,b", *[usual] * 250, last]), by="a", limit=2) == order


@pytest.mark.parametrize("block_bytes", [3, 2**20])
@pytest.mark.parametrize(
    ("top", "again"),
    [
        ("name,n\n", "name,n\n"),
        ("name,n\n", '\ufeff"name","n"\r\n'),
        ('"first\nname",n\n', '"first\nname",n\n'),
        ("# logger 4\nname,n\n,[kg]\n", "# logger 4\nname,n\n,[kg]\n"),
    ],
)
def test_a_repeated_header_is_kept_once(sort, block_bytes, top, again):
    sort.block_bytes = block_bytes
    text = f"{top}zinc,3\n{again}iron,1\ntin,2\n{again}"
    assert sort("csv", text, by="n") == f"{top}iron,1\ntin,2\nzinc,3\n"
    assert sort.order("csv", text, by="n") == [1, 2, 0]


def test_rows_that_only_look_like_the_header(sort):
    sort.block_bytes = 3
    sort.restores("csv", ["name"], ["a", "name", "z"], by="name")
    sort.restores("csv", ["0,1"], ["0,0", "0,1", "1,0"], by="0,1")
    sort.restores("csv", ["name,n"], ['a,"\nname,n\n"', "name,m"], by="name")
    sort.restores("csv", [], ["a,b", "c,d", "c,d"], by="0", header=False)


@pytest.mark.parametrize("by", ["n", "0"])
@pytest.mark.parametrize("delimiter", ";,|")
def test_a_tsv_with_another_delimiter(sort, delimiter, by):
    sort.restores("tsv", [f"n{delimiter}name"], [f"9{delimiter}b", f"10{delimiter}a"], by=by)


def test_a_tsv_whose_cells_hold_other_delimiters(sort):
    sort.restores("tsv", [], ["1,25", "1,5"], by="0", header=False)
    sort.restores("tsv", ["Name, first"], ["Doe, Al", "Doe, Jo"], by="0")
    sort.restores("tsv", ["a;b\tn"], ["x;y\t1", "x;z\t2\tmore"], by="0")
    sort.restores("tsv", ["tags"], ["a;b", "a;c"], by="tags")


def test_later_files_that_begin_like_the_first(sort):
    top = "# made today\r\nk,v\r\n"
    files = [top + rows for rows in ("3,1\r\n", "-1,2", "[m],[s]\r\n2,3\r\n", "")]
    assert sort("csv", *files, by="k") == top + "-1,2\r\n2,3\r\n3,1\r\n"
    assert "'b.csv', line 4" in sort.refusal("csv", files[0], top + "1,1\r\n2\r\n", by="v")
