"""The compose stack, as far as it can be tested without a Docker engine."""

import json
import subprocess
import sys

import httpx
import numpy as np
import pytest
import yaml
from processes import GPUSORT, ROOT, eventually, program, to_npy, unused_port

WITH_GPU = ["docker-compose.yml"]
WITHOUT_GPU = [*WITH_GPU, "docker-compose.cpu.yml"]
GRAFANA = ROOT / "deploy/grafana"


def services(files):
    command = [program("docker-compose"), *(f"--file={name}" for name in files)]
    config = subprocess.check_output([*command, "config", "--format=json"], cwd=ROOT)
    return json.loads(config)["services"]


@pytest.mark.parametrize("files", [WITH_GPU, WITHOUT_GPU])
def test_the_stack_is_pinned_checked_and_private(files):
    stack = services(files)
    assert stack.keys() == {"api", "worker", "redis", "prometheus", "grafana"}
    for service in stack.values():
        assert "build" in service or service["image"].partition(":")[2].count(".") == 2
        assert service["healthcheck"]["test"]
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
        for volume in service["volumes"]:
            assert volume["type"] == "volume" or (ROOT / volume["source"]).exists()


def test_only_the_override_runs_without_gpus():
    worker = services(WITH_GPU)["worker"]
    assert worker["command"][-2:] == ["--devices", "cuda"]
    assert worker["deploy"]["resources"]["reservations"]["devices"][0]["capabilities"] == ["gpu"]
    assert "deploy" not in services(WITHOUT_GPU)["worker"]


def test_the_commands_sort_a_file_and_pass_their_health_checks(processes, tmp_path):
    stack = services(WITHOUT_GPU)
    redis_port, api_port = unused_port(), unused_port()
    on_this_host = {
        "redis:6379": f"127.0.0.1:{redis_port}",
        "127.0.0.1:8000": f"127.0.0.1:{api_port}",
        "api:8000": f"127.0.0.1:{api_port}",
        "/data": str(processes.data_dir),
        "/cache": str(tmp_path / "cache"),
    }

    def localized(text):
        for inside, outside in on_this_host.items():
            text = text.replace(inside, outside)
        return text

    def start(name, **variables):
        variables |= {key: localized(value) for key, value in stack[name]["environment"].items()}
        return processes.start(*GPUSORT, *stack[name]["command"], **variables)

    def is_healthy(name):
        kind, python, *arguments = stack[name]["healthcheck"]["test"]
        assert (kind, python) == ("CMD", "python")
        settings = {key: localized(value) for key, value in stack[name]["environment"].items()}
        check = [sys.executable, *map(localized, arguments)]
        return subprocess.run(check, env=settings, capture_output=True).returncode == 0

    processes.redis(redis_port, *stack["redis"]["command"][1:])
    api = processes.client(start("api", GPUSORT_HTTP_PORT=api_port), api_port).wait_for("/healthz")
    assert is_healthy("api")
    assert not is_healthy("worker")
    start("worker")
    api.wait_for("/readyz")
    assert is_healthy("worker")
    assert api.sort([3, 1, 2]) == [1, 2, 3]


def test_promtool_accepts_the_configuration():
    check = [program("promtool"), "check", "config", ROOT / "deploy/prometheus.yml"]
    outcome = subprocess.run(check, capture_output=True)
    assert outcome.returncode == 0, outcome.stderr


def test_every_panel_gets_data_from_prometheus(processes, service, tmp_path):
    config = yaml.safe_load((ROOT / "deploy/prometheus.yml").read_text())
    config["global"]["scrape_interval"] = "200ms"
    config["scrape_configs"][0]["static_configs"][0]["targets"] = [service.base_url.netloc.decode()]
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{unused_port()}"
    processes.start(
        program("prometheus"),
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=tsdb",
        f"--web.listen-address={address}",
    )

    def has_data(query):
        service.run(to_npy(np.arange(1000)), device_count=2)
        url = f"http://{address}/api/v1/query"
        answer = httpx.get(url, params={"query": query}, trust_env=False)
        assert answer.status_code in (200, 503), answer.text
        series = answer.json()["data"]["result"] if answer.is_success else []
        return any(float(one["value"][1]) > 0 for one in series)

    source = yaml.safe_load((GRAFANA / "provisioning/datasources/prometheus.yml").read_text())
    panels = json.loads((GRAFANA / "dashboards/sorting.json").read_text())["panels"]
    assert panels
    for panel in panels:
        assert panel["datasource"]["uid"] == source["datasources"][0]["uid"]
        for target in panel["targets"]:
            eventually(lambda query=target["expr"]: has_data(query))
