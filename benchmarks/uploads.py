"""An array going up to a service: through the client, in parts, against one `curl -T`.

python benchmarks/uploads.py [--gib 2] [--repeats 3]

The service has no worker, so a run ends when its job is accepted. The file and the data dir go to
$BENCHMARK_DIR, or /dev/shm. It needs curl and no GPU.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import psutil
from measuring import TMPFS
from serving import service

import gpusort
from gpusort.parallel import usable_cores


def cpu_seconds(process: psutil.Process) -> float:
    times = process.cpu_times()
    return times.user + times.system + times.children_user + times.children_system


def compare(url: str, keys: np.ndarray, path: Path, repeats: int) -> None:
    client, own = gpusort.Client(url), psutil.Process()
    (api,) = own.children()
    curl = ["curl", "-sSf", "-o", "/dev/null", "-X", "POST", "-T", path, f"{url}/sort"]
    contenders: dict[str, Callable[[], object]] = {
        "curl -T": lambda: subprocess.run(curl, check=True),
        "client, from the file": lambda: client.submit(path),
        "client, from memory": lambda: client.submit(keys),
    }
    runs: dict[str, list[np.ndarray]] = {name: [] for name in contenders}
    for _ in range(repeats):
        for name, contender in contenders.items():
            before = np.array([time.perf_counter(), cpu_seconds(own), cpu_seconds(api)])
            contender()
            runs[name].append([time.perf_counter(), cpu_seconds(own), cpu_seconds(api)] - before)
            print(f"{name}: {runs[name][-1][0]:.3f} s", file=sys.stderr, flush=True)
            (job,) = client.list()
            assert job["input"]["bytes"] == path.stat().st_size
            client.delete(job)
            # Deleting a dataset also frees those that no job needs, which would else happen
            # during the next run.
            client.delete_dataset(client.upload(keys[:1]))

    gib, peer = keys.nbytes / 2**30, statistics.median(run[0] for run in runs["curl -T"])
    print(f"{gib:g} GiB on {usable_cores()} cores, medians of {repeats}; CPU in seconds per GiB")
    print(f"{'sender':24} {'ms':>7} {'GB/s':>6} {'ratio':>6} {'its CPU':>8} {'API CPU':>8}")
    for name, own_runs in runs.items():
        seconds, sender_cpu, api_cpu = np.median(own_runs, axis=0)
        print(
            f"{name:24} {seconds * 1e3:7.0f} {keys.nbytes / seconds / 1e9:6.2f} "
            f"{peer / seconds:6.2f} {sender_cpu / gib:8.2f} {api_cpu / gib:8.2f}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gib", type=float, default=2)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    array = np.arange(int(arguments.gib * 2**27), dtype=np.uint64)
    with (
        tempfile.NamedTemporaryFile(dir=TMPFS, suffix=".npy") as file,
        service("--workers", 0, until="/healthz") as own_url,
    ):
        np.save(file.name, array)
        compare(own_url, array, Path(file.name), arguments.repeats)
