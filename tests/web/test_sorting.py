"""From a dropped file to a saved result, in Chromium."""

import gzip
import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from playwright.sync_api import expect
from processes import from_npy, to_npy

STOCK = b"item,price,shelf\nnut,10,b\nbolt,9.5,a\nwasher,0.25,b\n"
TABLE = pa.table({"place": [{"x": 1, "y": [2]}, {"x": 0, "y": []}], "größe": [2, 1]})


def written(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def as_arrow(open_writer):
    def write(file):
        with open_writer(file, TABLE.schema) as writer:
            writer.write_table(TABLE)

    return written(write)


def test_a_table_by_two_columns(visit, service, tmp_path):
    visitor = visit(service)
    visitor.drop("stock.csv", STOCK)
    for column in ("price", "shelf"):
        visitor.button(column).click()
    visitor.button("Move shelf up").click()
    visitor.field("Direction of shelf").select_option("desc")

    expected = b"item,price,shelf\nwasher,0.25,b\nnut,10,b\nbolt,9.5,a\n"
    (tmp_path / "stock.csv").write_bytes(STOCK)
    assert visitor.run_curl(tmp_path) == expected
    assert visitor.sort() == expected
    visitor.sees("by shelf ↓, price ↑")


def test_the_service_has_the_columns_that_the_page_offers(visit, service):
    fields = np.array([(1, 2.0), (2, 1.0)], np.dtype([("it's", "u1"), ("b", "f8")], align=True))
    files = {
        "semicolons.csv": (b'a;"b;c"\n1;2,5\n2;1,5\n', ["a", "b;c"]),
        "titled.csv": (b"Stock\n\na,b\n1,2\n2,1\n", ["a", "b"]),
        "excel.csv": (b"sep=:\na:b\n1:2\n2:1\n", ["a", "b"]),
        "genes.tsv": (b'## a, "b\n#CHROM\tPOS\n1\t2\n2\t1\n', ["#CHROM", "POS"]),
        "misnamed.tsv": (b"a;b\n1;2\n2;1\n", ["a", "b"]),
        "twins.csv": (b"a,a\n1,2\n2,1\n", ["a (column 0)", "a (column 1)"]),
        "wide.tsv": ("a\tb:c\n1\t2\n2\t1\n".encode("utf-16"), ["a", "b:c"]),
        "packed.csv.gz": (gzip.compress(STOCK), ["item", "price", "shelf"]),
        "objects.json": (b'[{"a": {"c": 1}, "b": 2}, {"b": 1}]', ["a", "b"]),
        "arrays.jsonl": (b"[1, 2]\n[2, 1]\n", ["0", "1"]),
        "t.parquet": (
            written(lambda file: pa.parquet.write_table(TABLE, file)),
            TABLE.column_names,
        ),
        "t.arrow": (as_arrow(pa.ipc.new_file), TABLE.column_names),
        "t.arrows": (as_arrow(pa.ipc.new_stream), TABLE.column_names),
        "fields.npy": (to_npy(fields), ["it's", "b"]),
        "matrix.npy": (to_npy([[1, 2], [2, 1]]), ["0", "1"]),
    }
    for name, (data, columns) in files.items():
        visitor = visit(service)
        visitor.drop(name, data)
        assert visitor.columns() == columns, name
        visitor.button(columns[-1]).click()
        visitor.page.get_by_text("More options").click()
        visitor.page.get_by_label("Result").select_option("indices")
        assert from_npy(visitor.sort()).tolist()[:2] == [1, 0], name
        visitor.page.close()


def test_options_for_the_first_row_and_the_quotes(visit, service):
    visitor = visit(service)
    visitor.drop("bare.csv", b'a,2\n"b,1\n')
    visitor.page.get_by_text("More options").click()
    visitor.page.get_by_role("combobox", name="First row").select_option("false")
    visitor.page.get_by_label("Quotes in cells").select_option("none")
    visitor.button("1").click()
    assert visitor.sort() == b'"b,1\na,2\n'


@pytest.mark.parametrize("name", ["<b>x</b>.csv", '-it\'s "$(id)";type=a,b.csv'])
def test_names_stay_text(visit, service, tmp_path, name):
    column = "<img src=x onerror=alert(1)>'`id`&x=1"
    data = f"k,{column}\n1,2\n2,1\n".encode()
    visitor = visit(service)
    visitor.drop(name, data)
    visitor.button(column).click()
    expected = f"k,{column}\n2,1\n1,2\n".encode()
    if "/" not in name:
        (tmp_path / name).write_bytes(data)
        assert visitor.run_curl(tmp_path) == expected
    assert visitor.sort() == expected
    expect(visitor.page.get_by_role("heading", level=1)).to_have_text(name)
    visitor.go("#/jobs")
    expect(visitor.page.get_by_role("link", name=name, exact=True)).to_be_visible()
    expect(visitor.page.locator("main b, main img")).to_have_count(0)


def test_errors_name_their_cure_and_the_form_keeps_its_choices(visit, service):
    visitor = visit(service)
    visitor.drop("keys.bin", np.array([2, 1], "uint16").tobytes())
    visitor.button("Upload and sort").click()
    visitor.sees("No job was made")

    visitor.drop("stock.csv", STOCK)
    visitor.field("Other column").fill("prize")
    visitor.page.keyboard.press("Enter")
    visitor.button("Upload and sort").click()
    visitor.sees("The job failed")
    visitor.sees("Did you mean 'price'?")

    visitor.page.get_by_role("link", name="Sort", exact=True).click()
    visitor.button("Remove prize").click()
    visitor.button("price").click()
    assert visitor.sort().splitlines()[1] == b"washer,0.25,b"


def test_an_upload_shows_its_progress_and_can_be_canceled(visit, processes):
    api = processes.api_only()
    visitor = visit(api)
    visitor.sees("No worker is ready")
    (processes.folder / "long.txt").write_bytes(b"line\n" * 4_000_000)
    visitor.page.locator("input[type=file]").set_input_files(processes.folder / "long.txt")
    slow = {"offline": False, "latency": 0, "downloadThroughput": -1, "uploadThroughput": 200_000}
    network = visitor.page.context.new_cdp_session(visitor.page)
    network.send("Network.enable")
    network.send("Network.emulateNetworkConditions", slow)

    visitor.button("Upload and sort").click()
    expect(visitor.page.get_by_role("progressbar", name="Upload")).not_to_have_attribute(
        "value", "0"
    )
    visitor.sees("of 20 MB")
    visitor.button("Cancel upload").click()
    expect(visitor.button("Upload and sort")).to_be_visible()
    assert api.get("/jobs").json()["jobs"] == []


def test_by_keyboard_alone(visit, service, tmp_path):
    visitor = visit(service)
    page = visitor.page

    def press(name):
        expect(visitor.button(name)).to_be_visible()
        for _ in range(60):
            if visitor.button(name).evaluate("button => button === document.activeElement"):
                return page.keyboard.press("Enter")
            page.keyboard.press("Tab")
        pytest.fail(f"Tab does not reach {name}")

    (tmp_path / "stock.csv").write_bytes(STOCK)
    with page.expect_file_chooser() as chooser:
        press("Choose files")
    chooser.value.set_files(tmp_path / "stock.csv")
    press("item")
    press("Upload and sort")
    with page.expect_download() as saving:
        press("Download")
    assert saving.value.path().read_bytes().splitlines()[1] == b"bolt,9.5,a"


def test_with_an_api_key(visit, processes):
    service = processes.serve("--devices", "cpu", "--api-keys", "secret")
    visitor = visit(service)
    visitor.field("API key").fill("wrong")
    visitor.button("Continue").click()
    visitor.sees("That API key is not known")
    visitor.field("API key").fill("secret")
    visitor.button("Continue").click()
    visitor.sees("Drop a file here")

    keys = to_npy([3, 1, 2])
    visitor.drop("keys.npy", keys)
    visitor.field("Direction").select_option("desc")
    (processes.folder / "keys.npy").write_bytes(keys)
    assert "secret" not in visitor.page.content()
    assert visitor.run_curl(processes.folder, GPUSORT_API_KEY="secret") == to_npy([3, 2, 1])
    assert visitor.sort() == to_npy([3, 2, 1])

    visitor.page.reload()
    visitor.sees("Succeeded")
    visitor.button("Forget key").click()
    visitor.sees("This service needs a key")
