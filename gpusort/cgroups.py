"""What this process's cgroup and those above it allow, in both versions of the interface."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_ROOT = Path("/sys/fs/cgroup")
_OWN = Path("/proc/self/cgroup")


def memory_limits() -> list[int]:
    """In bytes."""
    limits = []
    for folder in _folders("memory"):
        for name in ("memory.max", "memory.limit_in_bytes"):
            with suppress(OSError, ValueError):  # not there, or "max"
                limits.append(int((folder / name).read_text()))
    return limits


def cpu_quotas() -> list[float]:
    """In cores, such as 2.5."""
    quotas = []
    for folder in _folders("cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):  # not there, or "max"
                text = " ".join((folder / name).read_text() for name in names)
                quota, period = map(int, text.split())
                if quota > 0:  # version 1 says -1 for none
                    quotas.append(quota / period)
    return quotas


def _folders(controller: str) -> Iterator[Path]:
    """Version 1 has a tree for each group of controllers, and version 2 one tree for all."""
    with suppress(FileNotFoundError):  # a kernel without cgroups
        for line in _OWN.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                # A tree such as cpu,cpuacct is also linked under each of its names.
                tree = _ROOT / controller if controllers else _ROOT
                own = Path(path.lstrip("/"))
                yield from (tree / folder for folder in (own, *own.parents))
