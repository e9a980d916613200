"""A `gpusort serve` of a benchmark's own."""

import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
from measuring import TMPFS


@contextmanager
def service(*more_flags: object) -> Iterator[str]:
    """Yields its URL."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    with tempfile.TemporaryDirectory(dir=TMPFS) as folder, Path(folder, "log").open("w+") as log:
        flags = "--port", str(port), "--data-dir", f"{folder}/data", *map(str, more_flags)
        process = subprocess.Popen(
            [sys.executable, "-m", "gpusort_app", "serve", *flags], stderr=log
        )
        try:
            while not is_ready(url):
                assert process.poll() is None, Path(log.name).read_text()
                time.sleep(0.1)
            yield url
        finally:
            process.terminate()
            process.wait()


def is_ready(url: str) -> bool:
    try:
        return httpx.get(f"{url}/readyz").is_success
    except httpx.TransportError:
        return False
