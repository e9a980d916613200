"""The service's preview in the form, and what becomes of the user's choices, in Chromium."""

import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet
from playwright.sync_api import expect
from processes import from_npy

STOCK = b"item,price\nnut,10\nbolt,9.5\nwasher,0.25\n"


def comparison(visitor, column):
    return visitor.field(f"Comparison of {column}").locator("option:checked")


def test_the_job_reads_the_columns_that_the_preview_shows(visit, service):
    visitor = visit(service)
    visitor.drop("titled.csv", b"Stock of 1 March\n\nitem;price\nnut;10\nbolt;9,5\n")
    table = visitor.page.get_by_role("table", name="Preview")
    expect(table.locator("th")).to_have_text(["itemtext", "pricenumber"])
    expect(table.locator("td")).to_have_text(["nut", "10", "bolt", "9,5"])
    assert visitor.sort() == b"Stock of 1 March\n\nitem;price\nbolt;9,5\nnut;10\n"


def test_columns_that_a_name_does_not_tell(visit, service, tmp_path):
    visitor = visit(service)
    data = b"a,a,b:c\n1,2,1\n1,1,1\n2,2,0\n"
    visitor.drop("twins.csv", data)
    expect(visitor.columns()).to_have_text(["a (column 0)", "a (column 1)", "b:c"])
    visitor.button("b:c").click()
    visitor.button("a (column 1)").click()
    (tmp_path / "twins.csv").write_bytes(data)
    assert visitor.result_of_curl(tmp_path) == visitor.sort() == b"a,a,b:c\n2,2,0\n1,1,1\n1,2,1\n"


def test_a_tables_own_types(visit, service):
    file = io.BytesIO()
    pa.parquet.write_table(pa.table({"tags": [[1], []], "größe": [2, 1]}), file)
    visitor = visit(service)
    visitor.drop("t.parquet", file.getvalue())
    expect(visitor.button("tags")).to_be_disabled()
    visitor.button("größe").click()
    expect(comparison(visitor, "größe")).to_have_text("Automatic: as int64")
    visitor.toggle_options()
    expect(visitor.field("Encoding")).to_be_hidden()
    visitor.field("Result").select_option("indices")
    assert from_npy(visitor.sort()).tolist() == [1, 0]


def test_the_label_says_how_a_column_will_sort(visit, service):
    visitor = visit(service)
    visitor.drop("visits.json", b'[{"at": "2 Feb 2024"}, {"at": "9 Jan 2024"}]')
    visitor.button("at").click()
    expect(comparison(visitor, "at")).to_have_text("Automatic: as text")

    visitor.drop("numbers.txt", b"10\n9\n")
    visitor.sees("All values, as text")
    visitor.button("0").click()
    expect(comparison(visitor, "0")).to_have_text("Automatic: as text")
    visitor.field("Comparison of 0").select_option(label="As numbers")
    assert visitor.sort() == b"9\n10\n"


def test_picks_stay_while_an_encoding_is_typed(visit, service):
    visitor = visit(service)
    visitor.drop("old.csv", "k,größe,n\n1,2,0\n2,1,0\n".encode("cp1252"))
    visitor.button("n").click()
    visitor.columns().nth(1).click()
    visitor.toggle_options()
    visitor.field("Encoding").press_sequentially("cp12")
    expect(visitor.message_beside("Encoding")).to_contain_text("'cp12' is unknown")
    visitor.field("Encoding").press_sequentially("52")
    expect(visitor.columns()).to_have_text(["k", "größe", "n"])
    expect(visitor.page.get_by_role("alert").filter(has_text="unknown")).to_have_count(0)
    assert visitor.sort().decode("cp1252") == "k,größe,n\n2,1,0\n1,2,0\n"
    visitor.sees("by n ↑, größe ↑")


def test_a_file_of_no_known_format(visit, service):
    visitor = visit(service)
    visitor.drop("keys.bin", np.array([2, 1], "uint16").tobytes())
    expect(visitor.message_beside("Format")).to_contain_text("Cannot tell the format")
    visitor.field("Format").select_option("raw")
    expect(visitor.message_beside("Type of the values")).to_be_visible()
    visitor.field("Type of the values").fill("uint16")
    assert visitor.sort() == np.array([1, 2], "uint16").tobytes()


def test_choices_stay_for_the_same_columns_and_visibly_go_for_others(visit, service):
    visitor = visit(service)
    visitor.drop("march.csv", b"item,price\nnut,1\n")
    visitor.button("price").click()
    visitor.toggle_options()
    visitor.field("Rows to keep").fill("1")
    visitor.field("Delimiter").fill(",")
    visitor.toggle_options()

    visitor.drop("april.csv", STOCK)
    visitor.sees("The keys and options of march.csv stay")
    expect(visitor.page.locator("summary")).to_contain_text("Rows to keep: 1")
    assert visitor.sort() == b"item,price\nwasher,0.25\n"

    visitor.drop("towns.csv", b"town;size\nb;1\na;2\n")
    visitor.sees("The keys and options of april.csv were cleared")
    expect(visitor.page.locator("summary")).to_have_text("More options")
    expect(visitor.columns()).to_have_text(["town", "size"])
    assert visitor.sort() == b"town;size\na;2\nb;1\n"
