"""The compose stack, as far as it can be tested without a Docker engine."""

import json
import subprocess
import sys
from pathlib import Path
from string import Template

import pytest
import yaml
from processes import GPUSORT, ROOT, program, unused_port

WITH_GPU = ["docker-compose.yml"]
WITHOUT_GPU = [*WITH_GPU, "docker-compose.cpu.yml"]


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


def test_prometheus_and_grafana_get_the_files_that_they_are_told_of():
    stack = services(WITH_GPU)

    def on_this_host(name, path):
        (volume,) = (own for own in stack[name]["volumes"] if path.startswith(own["target"]))
        return ROOT / volume["source"] / Path(path).relative_to(volume["target"])

    config = on_this_host("prometheus", "/etc/prometheus/prometheus.yml")
    (rules,) = yaml.safe_load(config.read_text())["rule_files"]
    assert on_this_host("prometheus", f"/etc/prometheus/{rules}").is_file()

    def provisioned(name):
        path = on_this_host("grafana", f"/etc/grafana/provisioning/{name}")
        return yaml.safe_load(path.read_text())

    (provider,) = provisioned("dashboards/gpusort.yml")["providers"]
    folder = on_this_host("grafana", provider["options"]["path"])
    assert {path.name for path in folder.iterdir()} == {"service.json", "sorting.json"}
    settings = stack["grafana"]["environment"]
    assert on_this_host("grafana", settings["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]).is_file()

    (source,) = provisioned("datasources/prometheus.yml")["datasources"]
    (link,) = source["jsonData"]["exemplarTraceIdDestinations"]
    assert link["name"] == "job_id"
    url = Template(link["url"]).substitute(settings)
    assert url == "http://localhost:8000/#/jobs/${__value.raw}"
