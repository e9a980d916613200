"""Redis, the API and the workers, as processes that can be killed and started one by one."""

import os
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

import psutil
import redis

from gpusort.jobs.housekeeping import ABANDONED_SECONDS

RETENTION_SECONDS = 120  # which is also how long the orphans of a killed API stay
KEYS = ("busy", "second", "third", "fourth")
MAX_STORED = 10 << 30  # of each key

_EXPIRING = (b"rq:worker:", b"rq:job:call-", b"rq:queue:gpusort-")


class Levels(NamedTuple):
    memory: float  # resident MB, of all processes
    descriptors: float
    redis_keys: float  # but for RQ's notes on dead workers and the calls to them, which expire
    files: float  # and folders, of uploads, datasets, jobs and drafts


class Part:
    def __init__(self, kind: str, *command: object) -> None:
        self.kind, self.command = kind, list(map(str, command))
        self.process: subprocess.Popen[bytes] | None = None

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()


class Service:
    def __init__(self, folder: Path, workers: int, devices: str) -> None:
        redis_port, api_port = _unused_port(), _unused_port()
        self._folder, self.url = folder, f"http://127.0.0.1:{api_port}"
        self._redis = redis.Redis("127.0.0.1", redis_port)
        durable = "--appendonly", "yes", "--appendfsync", "always", "--save", ""
        gpusort = sys.executable, "-m", "gpusort_app"
        shared = "--redis-url", f"redis://127.0.0.1:{redis_port}", "--data-dir", folder / "data"
        self.lake = folder / "lake"
        self.lake.mkdir()
        shared += "--allow-path", self.lake
        api = "serve", "--workers", 0, "--port", api_port, "--retention", RETENTION_SECONDS
        api += "--keys-file", _write_keys_file(folder)
        self.parts = [
            Part("Redis", "redis-server", "--bind", "127.0.0.1", "--port", redis_port, *durable),
            Part("API", *gpusort, *api, *shared),
            *(
                Part("worker", *gpusort, "worker", "--devices", devices, *shared)
                for _ in range(workers)
            ),
        ]
        self._log = (folder / "log").open("w")

    def start(self, part: Part) -> None:
        part.process = subprocess.Popen(
            part.command, cwd=self._folder, stdout=self._log, stderr=self._log
        )
        while part.kind == "Redis":
            with suppress(redis.ConnectionError):
                self._redis.ping()
                break
            time.sleep(0.02)

    def revive(self) -> None:
        """Start again what found Redis dead as it started."""
        for part in self.parts:
            if part.process and part.process.poll() == 1:
                self.start(part)

    def settled_levels(self) -> Levels:
        """Once housekeeping has had its time."""
        give_up = time.monotonic() + 2 * max(RETENTION_SECONDS, ABANDONED_SECONDS) + 10
        while (
            self._files() or self._redis.exists("gpusort:reviews")
        ) and time.monotonic() < give_up:
            time.sleep(1)
        processes = [psutil.Process(part.process.pid) for part in self.parts if part.process]
        return Levels(
            memory=round(sum(own.memory_info().rss for own in processes) / 1e6),
            descriptors=sum(own.num_fds() for own in processes),
            redis_keys=sum(not key.startswith(_EXPIRING) for key in self._redis.scan_iter()),
            files=self._files(),
        )

    def _files(self) -> int:
        names = "data/jobs", "data/uploads", "lake"
        walked = (own for name in names for own in os.walk(self._folder / name))
        return sum(len(folders) + len(files) for _, folders, files in walked)

    def __enter__(self) -> Self:
        for part in self.parts:
            self.start(part)
        return self

    def __exit__(self, *_: object) -> None:
        for part in self.parts:
            part.kill()
        self._log.close()


def _write_keys_file(folder: Path) -> Path:
    """With quotas, so that their accounts are kept through the kills too."""
    tables = (
        f'[[keys]]\nname = "{key}"\nkey = "{key}"\nmax_stored = {MAX_STORED}\n' for key in KEYS
    )
    path = folder / "keys.toml"
    path.write_text("\n".join(tables))
    return path


def _unused_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])
