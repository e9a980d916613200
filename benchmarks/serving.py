"""A `gpusort serve` of a benchmark's own."""

import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
from measuring import TMPFS

from gpusort.jobs.periodic import every


@contextmanager
def service(*more_flags: object, until: str = "/readyz") -> Iterator[str]:
    """Yields its URL, once that route answers."""
    port = unused_port()
    url = f"http://127.0.0.1:{port}"
    with tempfile.TemporaryDirectory(dir=TMPFS) as folder, Path(folder, "log").open("w+") as log:
        flags = "--port", str(port), "--data-dir", f"{folder}/data", *map(str, more_flags)
        process = subprocess.Popen(
            [sys.executable, "-m", "gpusort_app", "serve", *flags], stderr=log
        )
        try:
            while not answers(url + until):
                assert process.poll() is None, Path(log.name).read_text()
                time.sleep(0.1)
            yield url
        finally:
            process.terminate()
            process.wait()


@dataclass
class Peaks:
    """Bytes above the idle worker's."""

    host: int = 0
    gpu: int = 0

    def __str__(self) -> str:
        return f"peaks {self.host / 2**30:.2f} GiB on the host, {self.gpu / 2**30:.2f} on the GPU"


@contextmanager
def peaks(url: str) -> Iterator[Peaks]:
    """The host's by the kernel's high-water mark. GPU 0's by asking its driver every 10 ms."""
    worker, found = httpx.get(f"{url}/workers").json()["workers"][0], Peaks()
    process = Path(f"/proc/{worker['pid']}")

    def resident(field: str) -> int:
        return 1024 * int(re.findall(rf"{field}:\s*(\d+)", (process / "status").read_text())[0])

    def free_on_gpu() -> int:
        if worker["devices"][0]["kind"] == "cpu":
            return 0
        import cupy

        return cupy.cuda.Device(0).mem_info[0]

    def sample() -> None:
        found.gpu = max(found.gpu, idle_free - free_on_gpu())

    idle, idle_free = resident("VmRSS"), free_on_gpu()
    (process / "clear_refs").write_text("5")
    with every(0.01, sample):
        yield found
    found.host = resident("VmHWM") - idle


def unused_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def answers(url: str) -> bool:
    try:
        return httpx.get(url).is_success
    except httpx.TransportError:
        return False
