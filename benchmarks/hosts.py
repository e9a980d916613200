"""Sort Benchmark records into parts, by workers that share the job. All run on this host.

python benchmarks/hosts.py [cpu gpu links in_s3] [--scale 1] [--devices auto] [--repeats 3]

It needs redis-server and s3fs. `links` and `in_s3` need an S3 server in the AWS_ variables, and a
folder there in $BENCHMARK_S3. `in_s3` compares with another checkout, in $BENCHMARK_CHECKOUT. Files
go to $BENCHMARK_DIR, or /dev/shm.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import datasets
import fsspec
import numpy as np
from measuring import row, run_in_folders, suite_arguments
from serving import answers, unused_port
from throttle import throttled

import gpusort
from gpusort.parallel import in_parallel

GPUSORT = sys.executable, "-m", "gpusort_app"
LINK_RATE = 50e6


class Worker(NamedTuple):
    flags: Sequence[str]
    variables: dict[str, str] | None = None
    core: int | None = None


@contextmanager
def cluster(
    folder: Path, data_dir: str, allowed: str, workers: Sequence[Worker], checkout: str = ""
) -> Iterator[gpusort.Client]:
    """Each worker has a spill folder of its own."""
    folder.mkdir()
    redis_port, url = unused_port(), f"http://127.0.0.1:{(port := unused_port())}"
    shared = f"--redis-url=redis://127.0.0.1:{redis_port}", f"--data-dir={data_dir}"
    shared += (f"--allow-path={allowed}",)
    path = {"PYTHONPATH": f"{checkout}:{checkout}/app:{checkout}/worker:{':'.join(sys.path)}"}
    with ExitStack() as stack:
        log = stack.enter_context((folder / "log").open("w"))

        def start(*command: object, variables: dict[str, str] | None = None) -> None:
            environment = os.environ | (path if checkout else {}) | (variables or {})
            words = list(map(str, command))
            process = subprocess.Popen(words, cwd=folder, env=environment, stdout=log, stderr=log)
            stack.callback(process.wait)
            stack.callback(process.kill)

        start("redis-server", "--bind", "127.0.0.1", "--port", redis_port, "--save", "")
        time.sleep(0.3)
        for number, (flags, variables, core) in enumerate(workers):
            (spill := folder / f"spill-{number}").mkdir()
            pinned = () if core is None else ("taskset", "-c", core)
            start(
                *pinned,
                *GPUSORT,
                "worker",
                *shared,
                f"--spill-dir={spill}",
                *flags,
                variables=variables,
            )
        start(*GPUSORT, "serve", "--workers=0", f"--port={port}", f"--spill-dir={folder}", *shared)
        give_up = time.monotonic() + 120
        client = stack.enter_context(gpusort.Client(url))
        while not answers(f"{url}/readyz") or len(client.workers()) < len(workers):
            assert time.monotonic() < give_up, (folder / "log").read_text()
            time.sleep(0.1)
        yield client


class Suites:
    def __init__(self, folder: Path, arguments: argparse.Namespace) -> None:
        self.folder, self.arguments = folder, arguments

    def cpu(self) -> None:
        limit = int(2**27 * self.arguments.scale)
        flags = "--devices=cpu:1", f"--memory-limit={limit}"
        cores = sorted(os.sched_getaffinity(0))[:2]
        self._on_disk(
            "2 CPU workers, 10 times their memory",
            10 * limit,
            [Worker(flags, core=own) for own in cores],
        )

    def gpu(self) -> None:
        flags = "--devices=cuda:0", "--memory-limit=2GiB", "--gpu-memory-limit=2GiB"
        self._on_disk("4 workers on one GPU", int(16e9 * self.arguments.scale), [Worker(flags)] * 4)

    def links(self) -> None:
        server, size = urlsplit(os.environ["AWS_ENDPOINT_URL"]), int(1e9 * self.arguments.scale)
        assert server.hostname
        flags = f"--devices={self.arguments.devices}", f"--memory-limit={size // 2}"
        flags += (f"--gpu-memory-limit={size // 2}",)
        ports = [throttled(server.hostname, server.port or 80, LINK_RATE) for _ in range(4)]
        workers = [Worker(flags, {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{own}"}) for own in ports]
        with (
            self._in_s3(size) as root,
            cluster(self.folder / "a", f"{root}/data", f"{root}/files", workers) as client,
        ):
            contenders = (client, {"worker_count": 4}), (client, {"worker_count": 1})
            self._compare("4 workers at 50 MB/s to S3", f"{root}/files", size, *contenders)

    def in_s3(self) -> None:
        size, workers = (
            int(4e9 * self.arguments.scale),
            [Worker([f"--devices={self.arguments.devices}"])],
        )
        with self._in_s3(size) as root, ExitStack() as stack:
            clients = [
                stack.enter_context(
                    cluster(
                        self.folder / name,
                        str(self.folder / name / "data"),
                        f"{root}/files",
                        workers,
                        checkout,
                    )
                )
                for name, checkout in (("a", ""), ("b", os.environ["BENCHMARK_CHECKOUT"]))
            ]
            self._compare(
                "One worker, S3 to S3", f"{root}/files", size, *((own, {}) for own in clients)
            )

    def _on_disk(self, work: str, size: int, workers: list[Worker]) -> None:
        (files := self.folder / "files").mkdir()
        self._records(size).rename(files / "records")
        with cluster(self.folder / "a", str(self.folder / "data"), str(files), workers) as client:
            contenders = (client, {"worker_count": len(workers)}), (client, {"worker_count": 1})
            self._compare(work, str(files), size, *contenders)

    def _records(self, size: int) -> Path:
        return datasets.records(self.folder, size // 200 * 2)

    @contextmanager
    def _in_s3(self, size: int) -> Iterator[str]:
        root, files = f"{os.environ['BENCHMARK_S3']}/{self.folder.name}", fsspec.filesystem("s3")
        files.put_file(self._records(size), f"{root}/files/records")
        try:
            yield root
        finally:
            files.invalidate_cache()
            files.rm(root, recursive=True)

    def _compare(
        self, work: str, folder: str, size: int, *contenders: tuple[gpusort.Client, dict[str, int]]
    ) -> None:
        """They take turns. A job's time runs from its submission to the news of its end."""
        files, _ = fsspec.url_to_fs(folder, use_listings_cache=False)
        options = {"source": f"{folder}/records", "format": "records", "part_rows": size // 6400}
        times: list[list[float]] = [[] for _ in contenders]
        checksums, phases = set(), ""
        for repeat in range(self.arguments.repeats):
            for seconds, (client, own) in zip(times, contenders, strict=True):
                began = time.perf_counter()
                job = client.sort(destination=f"{folder}/out", **options, **own)
                seconds.append(time.perf_counter() - began)
                if seconds is times[0]:
                    phases = ", ".join(
                        f"{p['name']} {p['seconds']:.2f}" for p in job["metrics"]["phases"]
                    )
                if not repeat:
                    checksums.add(checksums_of(files, f"{folder}/out"))
                files.rm(f"{folder}/out", recursive=True)
        assert len(checksums) == 1
        note = f"{size / 1e9:.2f} GB; {phases}"
        row(work, *map(statistics.median, times), note=note)


def checksums_of(files: fsspec.AbstractFileSystem, folder: str) -> tuple[int, ...]:
    """Of each part. It also checks the order, by the keys' first eight bytes."""

    def look_at(name: str) -> tuple[int, int, int]:
        part = files.cat_file(name)
        keys = np.ndarray(len(part) // 100, ">u8", part, strides=100).astype(np.uint64)
        assert (keys[:-1] <= keys[1:]).all()
        return int(keys[0]), int(keys[-1]), zlib.crc32(part)

    firsts, lasts, checksums = zip(*in_parallel(look_at, sorted(files.find(folder))), strict=True)
    assert all(last <= first for last, first in zip(lasts, firsts[1:], strict=False))
    return checksums


if __name__ == "__main__":
    run_in_folders(Suites, suite_arguments(["cpu"]))
