"""Our configuration, alerts and dashboards' queries, in a real Prometheus."""

import json
import math
import re
import shutil
import subprocess
import time
from pathlib import Path
from string import Template

import httpx
import numpy as np
import pytest
import yaml
from processes import ROOT, Processes, Stack, eventually, program, to_npy, unused_port

DEPLOY = ROOT / "deploy"
ALERT_TESTS = Path(__file__).with_name("alerts_test.yml")
KEYS = to_npy(np.random.default_rng(0).permutation(10_000))
PANELS = {
    panel["title"]: panel
    for path in sorted((DEPLOY / "grafana/dashboards").iterdir())
    for panel in json.loads(path.read_text())["panels"]
    if panel["type"] != "row"
}
TARGETS = [(title, target) for title, panel in PANELS.items() for target in panel["targets"]]
AT_ZERO = {"Alerts", "Queued", "Retries per minute"}  # after the work of `watched`


class Prometheus(httpx.Client):
    def __init__(self, processes, *apis):
        config = yaml.safe_load((DEPLOY / "prometheus.yml").read_text())
        config["global"] |= {"scrape_interval": "500ms", "evaluation_interval": "500ms"}
        (scraped,) = config["scrape_configs"]
        scraped["static_configs"] = [{"targets": [api.base_url.netloc.decode() for api in apis]}]
        (processes.folder / "prometheus.yml").write_text(yaml.safe_dump(config))
        shutil.copy(DEPLOY / "alerts.yml", processes.folder)
        compose = yaml.safe_load((ROOT / "docker-compose.yml").read_text())
        flags = compose["services"]["prometheus"]["command"]
        address = f"127.0.0.1:{unused_port()}"
        processes.start(
            program("prometheus"),
            *(re.sub("=/.*/|=/", "=", flag) for flag in flags),  # its paths, in our folder
            f"--web.listen-address={address}",
            "--log.level=warn",
        )
        super().__init__(base_url=f"http://{address}", trust_env=False)
        self._now = time.time()

    def ask(self, route, query):
        """As Grafana would, at the moment when the last wait ended."""
        query = Template(query).substitute(__range="1h", __range_s=3600, __rate_interval="1m")
        span = {"time": self._now, "start": self._now - 120, "end": self._now, "step": 0.25}
        answer = self.get(f"/api/v1/{route}", params={"query": query, **span})
        assert answer.is_success, answer.text
        return answer.json()["data"]

    def wait_for(self, condition):
        def holds():
            self._now = round(time.time() * 4 - 1) / 4  # on a step, and past
            return self.ask("query", condition)["result"]

        eventually(holds)

    def shown(self, target):
        """A target's numbers, by their name in the legend."""
        series = self.ask("query" if target["instant"] else "query_range", target["expr"])["result"]
        legend = re.sub("{{(.+?)}}", r"{\1}", target["legendFormat"])
        shown = {
            legend.format(**own["metric"]): [
                float(value) for _, value in own.get("values") or [own["value"]]
            ]
            for own in series
        }
        assert len(shown) == len(series), "two series have one name"
        return shown


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    """A Prometheus that has scraped two API processes through a little of everything, and the
    succeeded jobs. Each of those is the only one of its kind."""
    with Processes(tmp_path_factory.mktemp("watched")) as processes:
        stack = Stack(processes)
        (lake := processes.folder / "lake").mkdir()
        allowed = "--allow-path", lake
        api, second = stack.api, processes.api_only("--redis-url", stack.redis_url, *allowed)
        prometheus = processes.enter_context(Prometheus(processes, api, second))
        stack.add_worker(*allowed)
        eventually(lambda: prometheus.get("/-/ready").is_success)
        prometheus.wait_for("count(gpusort_workers == 1) == 2")

        with api.stalled_jobs(KEYS[:-1]):
            waiting = second.submit(KEYS, device_count=1)
            prometheus.wait_for("gpusort_queued_jobs == 1 and gpusort_running_jobs == 1")
        jobs = {
            "single-device": second.job(waiting, wait=50),
            "measured": api.run(KEYS, device_count=2, baseline=True),
            "estimated": second.run(
                KEYS, device_count=2, destination=lake / "out", part_rows=5_000
            ),
        }
        api.get("/no-such-route")
        prometheus.wait_for('count(gpusort_http_requests_total{route="other"} == 1) == 2')
        yield prometheus, jobs


def test_every_query_of_every_panel_gets_data(watched):
    prometheus, _ = watched
    for title, target in TARGETS:
        values = [value for own in prometheus.shown(target).values() for value in own]
        assert any(map(math.isfinite, values)), (title, target)
        assert any(value > 0 for value in values) != (title in AT_ZERO), (title, target)


def test_panels_count_each_job_once_and_the_first_of_its_kind_too(watched):
    prometheus, jobs = watched

    def shown(title):
        (target,) = PANELS[title]["targets"]
        return {name: value for name, (value,) in prometheus.shown(target).items()}

    totals = {"Workers": 1, "Succeeded": 3, "Failed": 1, "Jobs sorted": 3, "Rows sorted": 30_000}
    assert {title: shown(title)[title] for title in totals} == totals

    figures = [job["metrics"] for job in jobs.values()]
    wholes = [metrics["whole_job"] for metrics in figures]
    for title, (one, *two) in {
        "Whole-job speed": [whole["bytes_per_second"] for whole in wholes],
        "Devices' busy share": [whole["device_busy_fraction"] for whole in wholes],
        "Rows per second": [metrics["rows_per_second"] for metrics in figures],
        "Bandwidth": [metrics["bandwidth_bytes_per_second"] for metrics in figures],
        "Bandwidth against the copy rate": [metrics["bandwidth_fraction"] for metrics in figures],
    }.items():
        means = {"1 × cpu": one, "2 × cpu": np.mean(two)}  # noqa: RUF001
        assert shown(title) == pytest.approx(means)
    for title, source in {
        "Whole-job scaling efficiency": jobs["measured"]["metrics"]["whole_job"],
        "Measured scaling efficiency": jobs["measured"]["metrics"],
        "Estimated scaling efficiency": jobs["estimated"]["metrics"],
    }.items():
        assert list(shown(title).values()) == [pytest.approx(source["scaling_efficiency"])]


def test_exemplars_name_the_jobs(watched):
    prometheus, jobs = watched
    named = {
        title: {
            exemplar["labels"]["job_id"]
            for series in prometheus.ask("query_exemplars", target["expr"])
            for exemplar in series["exemplars"]
        }
        for title, target in TARGETS
        if target.get("exemplar")
    }
    assert named.pop("Whole-job scaling efficiency over time") == {jobs["measured"]["id"]}
    assert named.pop("Measured scaling efficiency over time") == {jobs["measured"]["id"]}
    assert named.pop("Estimated scaling efficiency over time") == {jobs["estimated"]["id"]}
    assert all(jobs["estimated"]["id"] in ids for ids in named.values())


def test_the_alerts_and_the_manual_name_the_metrics_that_exist(watched):
    prometheus, _ = watched
    (group,) = prometheus.get("/api/v1/rules").json()["data"]["groups"]
    assert {rule["health"] for rule in group["rules"]} == {"ok"}
    selectors = re.findall(r"gpusort_\w+(?:{.*?})?", (DEPLOY / "alerts.yml").read_text())
    assert all(prometheus.ask("query", selector)["result"] for selector in selectors)

    manual = (ROOT / "docs/monitoring.md").read_text()
    scraped = prometheus.get("/api/v1/metadata").json()["data"]
    listed = re.findall(r"^\| `(gpusort_\w+?)(?:_total)?` \| (\w+)", manual, re.MULTILINE)
    assert dict(listed) == {name: own[0]["type"].title() for name, own in scraped.items()}
    assert all(f"`{rule['name']}`" in manual for rule in group["rules"])


@pytest.mark.parametrize(
    "command",
    [("check", "config", DEPLOY / "prometheus.yml"), ("test", "rules", ALERT_TESTS)],
    ids=["configuration", "alerts"],
)
def test_promtool_passes(command):
    outcome = subprocess.run([program("promtool"), *command], capture_output=True, text=True)
    assert outcome.returncode == 0, outcome.stdout + outcome.stderr
