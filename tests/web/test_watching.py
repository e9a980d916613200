"""Jobs and workers, in Chromium."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect
from processes import SABOTAGE, to_npy

KEYS = to_npy(np.random.default_rng(0).random(100_000))


def test_watching_canceling_and_deleting(visit, processes):
    service = processes.serve("--devices", "cpu:2", **SABOTAGE)
    running, queued = service.submit_named("crawl@merge"), service.submit_named("plain")
    visitor = visit(service, f"#/jobs/{queued}")
    visitor.sees("Waiting for a worker")

    visitor.go("#/workers")
    expect(visitor.page.get_by_role("table", name="Devices")).to_contain_text("cpu#1")
    visitor.page.get_by_role("link", name=f"Running {running[:8]}").click()
    visitor.sees("Merging the runs")
    expect(visitor.page.get_by_role("progressbar", name="Sort")).to_be_visible()

    visitor.go("#/jobs")
    visitor.button(f"Cancel Job {running[:8]}").click()
    expect(visitor.button(f"Download Job {queued[:8]}")).to_be_visible()
    assert service.job(running)["status"] == "canceled"

    visitor.button("Canceled").click()
    expect(visitor.page.locator("tbody tr")).to_have_count(1)
    for answer in ("Keep", "Delete"):
        assert service.get(f"/jobs/{running}").is_success
        visitor.button(f"Delete Job {running[:8]}").click()
        visitor.button(answer).click()
    visitor.sees("No canceled jobs")
    visitor.go(f"#/jobs/{running}")
    visitor.sees("There is no such job")

    visitor.go("#/workers")
    service.process.terminate()
    visitor.sees("This page keeps trying")


def test_older_jobs_are_a_page_away(visit, processes):
    api = processes.api_only()
    oldest, *_ = (api.submit(to_npy([1])) for _ in range(26))
    visitor = visit(api, "#/jobs")
    visitor.button("Older").click()
    expect(visitor.page.locator("tbody a")).to_have_text([f"Job {oldest[:8]}"])
    visitor.button("Newer").click()
    expect(visitor.page.locator("tbody a")).to_have_count(25)


def test_every_page_fits_a_narrow_screen(visit, service):
    job = service.run(KEYS, device_count=3)
    visitor = visit(service, viewport={"width": 320, "height": 640})
    visitor.drop(f"{'long' * 30}.csv", f"{'wide' * 30},b\n1,2\n".encode())
    visitor.button("wide" * 30).click()
    visitor.page.get_by_text("More options").click()
    marks = {
        "#/": "Recent",
        "#/jobs": "Canceled",
        f"#/jobs/{job['id']}": "Timeline",
        "#/workers": "cpu#2",
    }
    for address, mark in marks.items():
        visitor.go(address)
        visitor.sees(mark)
        assert visitor.page.evaluate("() => document.documentElement.scrollWidth") <= 320, address


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_theme_is_the_systems_until_it_is_switched(visit, service, scheme):
    visitor = visit(service, color_scheme=scheme)

    def is_dark():
        visitor.sees("Drop a file here")
        ink = visitor.page.evaluate("() => getComputedStyle(document.body).color")
        return int(re.search(r"\d+", ink)[0]) > 128

    assert is_dark() == (scheme == "dark")
    visitor.button("Dark theme").click()
    visitor.page.reload()
    assert is_dark() != (scheme == "dark")


def test_only_the_pages_own_files_are_served(service):
    assert "default-src 'none'" in service.get("/").headers["Content-Security-Policy"]
    for path in ("/assets/%2e%2e/index.html", "/assets/jobs", "/assets/%00", "/assets/none.js"):
        assert service.get(path).status_code == 404, path
