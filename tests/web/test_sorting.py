"""From a dropped file to a saved result, in Chromium."""

import pytest
from playwright.sync_api import expect
from processes import to_npy

STOCK = b"item,price,shelf\nnut,10,b\nbolt,9.5,a\nwasher,0.25,b\n"


def test_a_table_by_two_columns(visit, service, tmp_path):
    visitor = visit(service)
    visitor.drop("stock.csv", STOCK)
    for column in ("price", "shelf"):
        visitor.button(column).click()
    visitor.button("Move shelf up").click()
    visitor.field("Direction of shelf").select_option("desc")

    expected = b"item,price,shelf\nwasher,0.25,b\nnut,10,b\nbolt,9.5,a\n"
    (tmp_path / "stock.csv").write_bytes(STOCK)
    assert visitor.result_of_curl(tmp_path) == expected
    assert visitor.sort() == expected
    visitor.sees("by shelf ↓, price ↑")


def test_options_for_the_first_row_and_the_quotes(visit, service):
    visitor = visit(service)
    visitor.drop("bare.csv", b'a,2\n"b,1\n')
    expect(visitor.message_beside("Quotes in cells")).to_contain_text("Ordinary characters")
    visitor.field("First row").select_option("false")
    visitor.page.get_by_label("Quotes in cells").select_option("none")
    visitor.button("1").click()
    assert visitor.sort() == b'"b,1\na,2\n'


@pytest.mark.parametrize("name", ["<b>x<img src=y>.csv", '-it\'s "$(id)";type=a,b.csv'])
def test_names_stay_text(visit, service, tmp_path, name):
    column = "<img src=x onerror=alert(1)>'`id`&x=1"
    data = f"k,{column}\n1,2\n2,1\n".encode()
    visitor = visit(service)
    visitor.drop(name, data)
    visitor.button(column).click()
    expected = f"k,{column}\n2,1\n1,2\n".encode()
    (tmp_path / name).write_bytes(data)
    assert visitor.result_of_curl(tmp_path) == expected
    assert visitor.sort() == expected
    expect(visitor.page.get_by_role("heading", level=1)).to_have_text(name)
    visitor.go("#/jobs")
    expect(visitor.page.get_by_role("link", name=name, exact=True).first).to_be_visible()
    expect(visitor.page.locator("main b, main img")).to_have_count(0)


def test_several_files_under_a_name_and_a_priority(visit, service, tmp_path):
    (tmp_path / "a.csv").write_text("k\n3\n1\n")
    (tmp_path / "b.csv").write_text("k\n2\n")
    visitor = visit(service)
    visitor.choose(tmp_path / "a.csv", tmp_path / "b.csv")
    visitor.sees("a.csv and 1 more file")
    visitor.toggle_options()
    visitor.field("Job name").fill("Both halves")
    visitor.field("Priority among your jobs").select_option("high")
    assert visitor.result_of_curl(tmp_path) == b"k\n1\n2\n3\n"
    assert visitor.sort() == b"k\n1\n2\n3\n"
    expect(visitor.page.get_by_role("heading", level=1)).to_have_text("Both halves")
    visitor.sees("high priority")


def test_a_command_that_fails_says_why_and_leaves_the_result(visit, service, tmp_path):
    visitor = visit(service)
    visitor.drop("stock.csv", STOCK)
    visitor.button("price").click()
    (tmp_path / "stock.csv").write_text("item,cost\nnut,1\n")
    (tmp_path / "stock-sorted.csv").write_text("yesterday's")

    failure = visitor.run_curl(tmp_path)
    assert failure.returncode != 0
    assert "has no column 'price'" in failure.stderr
    assert (tmp_path / "stock-sorted.csv").read_text() == "yesterday's"
    assert {path.name for path in tmp_path.iterdir()} == {"stock.csv", "stock-sorted.csv"}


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
    press("Sort")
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
    assert visitor.result_of_curl(processes.folder, GPUSORT_API_KEY="secret") == to_npy([3, 2, 1])
    assert visitor.sort() == to_npy([3, 2, 1])

    visitor.page.reload()
    visitor.sees("Succeeded")
    visitor.button("Forget key").click()
    visitor.sees("This service needs a key")
