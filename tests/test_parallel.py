import os

import pytest

from gpusort import cgroups, parallel

VERSION_1 = {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("line", "files", "cores"),
    [
        ("0::/", {"cpu.max": "max 100000\n"}, 64),
        ("0::/", {"cpu.max": "250000 100000\n"}, 3),
        ("0::/", {"cpu.max": "10000 100000\n"}, 1),
        ("0::/", {"cpu.max": "9900000 100000\n"}, 64),
        ("0::/pod/box", {"pod/cpu.max": "200000 50000\n", "pod/box/cpu.max": "max 50000\n"}, 4),
        ("3:cpu,cpuacct:/docker/box", VERSION_1, 64),
        ("3:cpu,cpuacct:/docker/box", VERSION_1 | {"cpu/cpu.cfs_quota_us": "200000\n"}, 2),
    ],
)
def test_cores_are_counted_by_the_quota_too(line, files, cores, tmp_path, monkeypatch):
    for name, text in (files | {"own": f"2:cpuset:/\n{line}\n"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(cgroups, "_ROOT", tmp_path)
    monkeypatch.setattr(cgroups, "_OWN", tmp_path / "own")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)))
    monkeypatch.setattr(parallel, "_cores_by_quota", parallel._cores_by_quota.__wrapped__)
    assert parallel.usable_cores() == cores
