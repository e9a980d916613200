"""Jobs and workers, in Chromium."""

import re
import shutil
import signal
from datetime import datetime, timedelta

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
    expect(visitor.page.locator(".progress span")).to_have_text("next")

    visitor.go("#/workers")
    expect(visitor.page.get_by_role("table", name="Devices")).to_contain_text("cpu#1")
    visitor.page.get_by_role("link", name=f"Running {running[:8]}").click()
    visitor.sees("Merging the runs")
    expect(visitor.page.get_by_role("progressbar", name="Sort")).to_be_visible()

    visitor.go("#/jobs")
    visitor.button("Cancel crawl@merge.npy").click()
    expect(visitor.button("Download plain.npy")).to_be_visible()
    assert service.job(running)["status"] == "canceled"

    visitor.button("Canceled").click()
    expect(visitor.page.locator("tbody tr")).to_have_count(1)
    for answer in ("Keep", "Delete"):
        assert service.get(f"/jobs/{running}").is_success
        visitor.button("Delete crawl@merge.npy").click()
        visitor.button(answer).click()
    visitor.sees("No canceled jobs")
    visitor.go(f"#/jobs/{running}")
    visitor.sees("There is no such job")

    visitor.go("#/workers")
    service.process.terminate()
    visitor.sees("This page keeps trying")


def test_finding_a_job_and_coming_back_to_the_same_place(visit, processes):
    api = processes.api_only()
    for number in range(50):
        api.submit(to_npy([1]), name=f"Day {number}")
    api.submit(to_npy([1]), name="Other")
    visitor = visit(api, "#/jobs")
    page, names = visitor.page, visitor.page.locator("tbody a")
    expect(page.get_by_role("row").filter(has_text="Day 49")).to_contain_text("49 jobs ahead")

    page.set_viewport_size({"width": 320, "height": 500})
    assert page.evaluate("() => document.documentElement.scrollWidth") <= 320

    visitor.field("Search").fill("nothing")
    visitor.sees("No job has “nothing” in its name")
    visitor.field("Search").fill("dAY")
    visitor.button("Queued").click()
    expect(names.first).to_have_text("Day 49")
    visitor.button("Older").click()
    older = [f"Day {number}" for number in reversed(range(25))]
    expect(names).to_have_text(older)
    names.last.click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Day 0")

    page.go_back()
    expect(names).to_have_text(older)
    expect(names.last).to_be_in_viewport()
    expect(visitor.field("Search")).to_have_value("dAY")
    expect(visitor.button("Queued")).to_have_attribute("aria-pressed", "true")
    visitor.button("Newer").click()
    expect(names.first).to_have_text("Day 49")


def test_a_result_whose_file_is_missing(visit, service):
    early, late = (service.run(KEYS, name=name) for name in ("lost early", "lost late"))
    shutil.rmtree(service.data_dir / "jobs" / early["id"])
    visitor = visit(service, "#/jobs?name=lost")
    badges = visitor.page.locator(".badge")
    expect(badges).to_have_text(["Succeeded", "Result missing"])

    shutil.rmtree(service.data_dir / "jobs" / late["id"])
    visitor.button("Download lost late").click()
    visitor.sees("The result is no longer in the service's data dir")
    expect(badges).to_have_text(["Result missing"] * 2)
    expect(visitor.button("Download lost late")).to_have_count(0)


def test_a_result_expires_by_the_services_clock(visit, service, processes):
    fresh = service.run(KEYS)
    visitor = visit(service)
    visitor.page.clock.set_system_time(datetime.now() + timedelta(days=30))
    visitor.go(f"#/jobs/{fresh['id']}")
    expect(visitor.button("Download")).to_be_visible()

    brief = processes.serve("--devices", "cpu", "--retention", "1s")
    visitor = visit(brief, "#/jobs")
    visitor.page.clock.set_system_time(datetime.now() - timedelta(days=30))
    brief.run(KEYS, name="brief")
    expect(visitor.page.locator(".badge")).to_have_text("Result expired")
    expect(visitor.button("Download brief")).to_have_count(0)


def test_a_worker_that_is_killed_and_a_service_that_hangs(visit, processes):
    service = processes.serve("--devices", "cpu:2", **SABOTAGE)
    (worker,) = service.workers()
    visitor = visit(service, "#/workers")
    visitor.sees(worker["name"])
    job_id = service.submit_named("kill@merge")
    visitor.sees(f"The worker {worker['name']} has gone")

    visitor.go(f"#/jobs/{job_id}")
    visitor.sees(f"An attempt on {worker['name']} was lost")
    history = visitor.page.get_by_role("table", name="History").locator("tbody tr")
    expect(history).to_contain_text(["Lost: its worker died", "Succeeded"])
    visitor.go("#/jobs")
    visitor.sees("1 attempt lost")

    service.process.send_signal(signal.SIGSTOP)
    try:
        visitor.go("#/workers")
        visitor.sees("The service has not answered for a while")
    finally:
        service.process.send_signal(signal.SIGCONT)
    expect(visitor.page.locator("#outage")).to_be_empty()


def test_every_page_fits_a_narrow_screen(visit, service):
    job = service.run(KEYS, device_count=3)
    visitor = visit(service, viewport={"width": 320, "height": 640})
    visitor.drop(f"{'long' * 30}.csv", f"{'wide' * 30},b\n1,2\n".encode())
    visitor.button("wide" * 30).click()
    visitor.toggle_options()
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
