"""Forget key, before the next person takes the browser."""

import re

from playwright.sync_api import expect
from processes import eventually
from visitor import Visitor

SALARIES = b"employee,salary\nb,2\na,1\n"


def enter_key(visitor, key):
    visitor.field("API key").fill(key)
    visitor.button("Continue").click()
    expect(visitor.button("Forget key")).to_be_visible()


def test_no_tab_keeps_anything(visit, processes):
    service = processes.api_only("--api-keys", "mine,yours")
    first = visit(service)
    idle, uploading, away = (Visitor(first.page.context, str(service.base_url), "") for _ in "123")
    tabs = first, idle, uploading, away
    for tab in tabs:
        enter_key(tab, "mine")
        tab.drop("salaries.csv", SALARIES)
    first.button("Sort").click()
    first.page.wait_for_url("**/#/jobs/*")
    uploading.page.route("**/parts/*", lambda _: None)  # which is never answered
    (processes.folder / "salaries.csv").write_bytes(SALARIES)
    with uploading.page.expect_request("**/parts/0"):
        uploading.choose(processes.folder / "salaries.csv")
    uploading.sees("Cancel upload")
    first.go("#/jobs?name=salaries")
    mine = {"Authorization": "Bearer mine"}
    assert len(service.get("/datasets", headers=mine).json()["datasets"]) == 4
    away.go("healthz")

    first.button("Forget key").click()
    away.page.go_back()
    for tab in tabs:
        tab.sees("This service needs a key")
        stored = tab.page.evaluate("JSON.stringify([localStorage, sessionStorage])")
        assert not re.search("mine|salaries|datasets", stored + tab.page.url)
        enter_key(tab, "yours")
        tab.go("#/")
        tab.sees("Drop a file here")
        assert "salar" not in tab.page.content()
        assert not tab.faults

    eventually(lambda: not service.get("/datasets", headers=mine).json()["datasets"])
    assert len(service.get("/jobs", headers=mine).json()["jobs"]) == 1
    first.page.reload()
    first.sees("Drop a file here")
