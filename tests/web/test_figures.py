"""A finished job's figures and timeline, in Chromium."""

import json
import re
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect
from processes import ROOT, to_npy

KEYS = to_npy(np.random.default_rng(0).random(100_000))
STORED = ROOT / "tests/service/stored/1"


def figure(page, group, title):
    return page.get_by_role("region", name=group).get_by_role("region", name=title)


def listed_phases(page):
    return page.get_by_role("table", name="Phases").locator(".swatch").all_text_contents()


@pytest.mark.parametrize(
    ("options", "explanation"),
    [
        ({"device_count": 3, "baseline": True}, "Measured by sorting again on 1 device"),
        ({"device_count": 2}, "Estimated from"),
        ({"device_count": 1}, "100% by definition"),
    ],
)
def test_a_jobs_figures_and_timeline(visit, service, options, explanation):
    job = service.run(KEYS, **options)
    metrics, page = job["metrics"], visit(service, f"#/jobs/{job['id']}").page
    whole = metrics["whole_job"]

    expect(page.locator("main h2")).to_have_text(
        ["Whole job", "While sorting", "Timeline", "History"]
    )
    expect(figure(page, "Whole job", "Speed")).to_contain_text(re.compile("bound by.*B/s.*rows/s"))
    busy = round(100 * whole["device_busy_fraction"])
    expect(figure(page, "Whole job", "Devices busy")).to_contain_text(f"{busy or '<1'}% of")
    expect(figure(page, "Whole job", "Scaling efficiency")).to_contain_text(
        "The same job took" if "baseline" in options else "Not measured"
    )
    scaling = figure(page, "While sorting", "Scaling efficiency")
    expect(scaling).to_contain_text(explanation)
    expect(scaling).to_contain_text(f"{round(100 * metrics['scaling_efficiency']) or '<1'}% on")
    expect(figure(page, "While sorting", "Bandwidth")).to_contain_text(
        re.compile(r"[\d.]+ [kMG]B/s of [\d.]+ [MG]B/s")
    )

    for device in [None, *(share["name"] for share in metrics["devices"])]:
        drawn = page.get_by_role("img", name=f"{device or 'Host'}: ").locator(".span")
        spans = [span["phase"] for span in metrics["timeline"] if span["device"] == device]
        assert sorted(drawn.all_text_contents()) == sorted(spans)
    assert listed_phases(page) == [phase["name"] for phase in metrics["phases"]]


def test_spans_lie_at_their_times_and_those_that_overlap_all_show(visit, service):
    """A real job's times are never the same, so the page gets a timeline that is made up."""
    job = service.run(KEYS, device_count=1)
    spans = {
        "read": (None, 0, 4),
        "spill": (None, 2, 6),
        "write": (None, 5, 7),
        "baseline": (None, 7, 10),
        "runs": ("cpu#0", 1, 6),
    }
    job["metrics"]["total_seconds"] = 10
    job["metrics"]["timeline"] = [
        {"phase": phase, "device": device, "start": start, "end": end}
        for phase, (device, start, end) in spans.items()
    ]
    visitor = visit(service)
    page = visitor.page
    page.route(f"**/jobs/{job['id']}", lambda route: route.fulfill(json=job))
    visitor.go(f"#/jobs/{job['id']}")

    def box(phase):
        return page.get_by_title(re.compile(f"^{phase}: ")).bounding_box()

    def extent(phase):
        """In shares of the chart's width."""
        lane, span = page.get_by_role("img", name="Host: ").bounding_box(), box(phase)
        left = span["x"] - lane["x"]
        return pytest.approx(
            (left / lane["width"], (left + span["width"]) / lane["width"]), abs=0.01
        )

    for phase, (_, start, end) in spans.items():
        assert extent(phase) == (start / 10, end / 10)
    assert box("spill")["y"] >= box("read")["y"] + box("read")["height"]
    assert box("write")["y"] == box("read")["y"]

    page.get_by_label("Zoom in on the devices").check()
    assert (extent("runs"), extent("read"), extent("write")) == ((0, 1), (0, 0.6), (0.8, 1))
    expect(page.get_by_title(re.compile("^baseline: "))).to_have_count(0)


def test_a_job_that_an_earlier_version_stored(visit, processes):
    shutil.copytree(STORED / "data", processes.data_dir)
    job = json.loads((STORED / "jobs.json").read_text())[1]
    api = processes.api_only("--api-keys", "sample-key")
    key = {"Authorization": "Bearer sample-key"}
    page = visit(api, f"#/jobs/{job['id']}", extra_http_headers=key).page

    expect(page.locator("main h2")).to_have_text(["While sorting", "Timeline", "History"])
    expect(figure(page, "While sorting", "Scaling efficiency")).to_contain_text("5% on 2 devices")
    assert listed_phases(page) == [phase["name"] for phase in job["metrics"]["phases"]]
