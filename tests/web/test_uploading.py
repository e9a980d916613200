"""Uploads to datasets, and jobs sent over a bad connection, in Chromium."""

import numpy as np
import pytest
from playwright.sync_api import expect
from processes import from_npy

STOCK = b"item,price\nnut,10\nbolt,9.5\n"
VALUES = np.arange(6_500_000)[::-1]


@pytest.fixture
def large_file(tmp_path):
    """Of four parts."""
    np.save(tmp_path / "large.npy", VALUES)
    return tmp_path / "large.npy"


def datasets_named(service, name):
    return [own for own in service.get("/datasets").json()["datasets"] if own["name"] == name]


def jobs_named(service, name):
    return service.get("/jobs", params={"name": name}).json()["jobs"]


def part_numbers(visitor):
    return [int(path.rpartition("/")[2]) for path in visitor.sent("PUT")]


def test_an_upload_resumes_after_a_break_and_after_a_reload(visit, service, large_file):
    visitor = visit(service)
    page = visitor.page
    page.on("dialog", lambda dialog: dialog.accept())
    page.route("**/parts/2", lambda route: route.abort())
    visitor.choose(large_file)
    expect(visitor.columns()).to_have_text(["0"])  # which needs only the ends
    assert sorted(part_numbers(visitor)[:3]) == [0, 1, 3]
    visitor.sees("39 MB of 52 MB · 75%")
    visitor.sees("Waiting to resume")

    page.reload()
    visitor.requests.clear()
    visitor.choose(large_file)
    visitor.toggle_options()
    visitor.field("Rows to keep").fill("3")
    visitor.field("Result").select_option("indices")
    visitor.button("Sort").dblclick()
    visitor.sees("The job is sent when the upload is done")
    visitor.button("Change my choices").click()
    visitor.field("Rows to keep").fill("2")
    visitor.button("Sort").click()
    page.unroute("**/parts/2")
    assert from_npy(visitor.download()).tolist() == [len(VALUES) - n for n in (1, 2)]
    assert set(part_numbers(visitor)) == {2}
    assert len(jobs_named(service, "large.npy")) == 1


def test_datasets_go_when_they_are_no_longer_needed(visit, service, tmp_path):
    visitor = visit(service)
    visitor.drop("unused.csv", STOCK)
    visitor.drop("sorted.csv", STOCK)
    visitor.sort()
    visitor.drop("failed.csv", STOCK)
    visitor.field("Other column").fill("prize")
    visitor.page.keyboard.press("Enter")
    visitor.submit()
    visitor.sees("Did you mean 'price'?")

    visitor.go("#/")
    visitor.page.route("**/parts/0", lambda _: None)  # which is never answered
    (tmp_path / "canceled.csv").write_bytes(STOCK)
    with visitor.page.expect_request("**/parts/0"):
        visitor.choose(tmp_path / "canceled.csv")
    with visitor.page.expect_response(lambda answer: answer.request.method == "DELETE"):
        visitor.button("Cancel upload").click()
    visitor.sees("Drop a file here")
    names = "unused.csv", "sorted.csv", "failed.csv", "canceled.csv"
    assert [name for name in names if datasets_named(service, name)] == ["failed.csv"]


def test_a_dataset_that_has_gone_is_uploaded_again(visit, service):
    visitor = visit(service)
    visitor.drop("expiring.csv", STOCK)
    (dataset,) = datasets_named(service, "expiring.csv")
    service.delete(f"/datasets/{dataset['id']}").raise_for_status()
    assert visitor.sort() == b"item,price\nbolt,9.5\nnut,10\n"


def test_a_file_that_has_changed_is_not_sorted_as_it_was(visit, service, tmp_path):
    visitor = visit(service)
    (path := tmp_path / "edited.csv").write_bytes(b"k\n2\n1\n")
    visitor.choose(path)
    expect(visitor.button("Sort")).to_be_visible()
    path.write_bytes(b"k\n4\n3\n")
    visitor.button("Sort").click()
    visitor.sees("it has changed or moved. Choose the file again.")
    visitor.choose(path)
    expect(visitor.page.get_by_role("table", name="Preview").locator("td")).to_have_text(["4", "3"])
    assert visitor.sort() == b"k\n3\n4\n"


def test_two_quick_clicks_and_a_lost_answer_make_one_job(visit, service):
    visitor = visit(service)
    visitor.drop("once.csv", STOCK)

    def lose_answer(route):
        assert route.fetch().status == 202
        route.abort()

    visitor.page.route("**/sort", lose_answer, times=1)
    visitor.button("Sort").dblclick()
    assert visitor.download() == b"item,price\nbolt,9.5\nnut,10\n"
    (job,) = jobs_named(service, "once.csv")
    assert visitor.page.url.endswith(job["id"])
    assert visitor.sent("POST").count("/sort") == 2


def test_uploads_that_were_left_behind_make_room(visit, processes):
    keys = processes.folder / "keys.toml"
    keys.write_text('[[keys]]\nname = "team"\nkey = "secret"\nmax_stored = "30kB"\n')
    api = processes.api_only("--keys-file", keys)
    visitor = visit(api, extra_http_headers={"Authorization": "Bearer secret"})
    visitor.sees("No worker is ready")
    for name in ("first.txt", "second.txt"):
        (processes.folder / name).write_bytes(b"line\n" * 4000)
    visitor.choose(processes.folder / "first.txt")
    visitor.sees("uploaded")

    visitor.page.reload()
    visitor.choose(processes.folder / "second.txt")
    visitor.sees("The upload has stopped")
    visitor.button("Delete earlier uploads").click()
    visitor.sees("Lines of text · 20 kB · uploaded")
