"""Sorts under memory limits, top-k, and a queue on more than one worker.

python benchmarks/beyond_memory.py [--devices auto] [--scale 1] [arrays files ram top ...]

`ram` needs `pip install duckdb tpchgen-cli`, `upload` curl, and `workers` only two cores. Inputs
and results go to $BENCHMARK_DIR, or /dev/shm, and spill files to $TMPDIR. The scale multiplies all
sizes and limits. A note begins with the peer.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import TypeVar

import httpx
import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
from measuring import medians, row, run_in_folders, suite_arguments, to_new_file
from serving import peaks, service

import gpusort
from gpusort.arrays import sort_array
from gpusort.devices import DeviceGroup, open_devices
from gpusort.limits import Limits
from gpusort.parallel import in_parallel, spans
from gpusort.pipeline.files import sort_files
from gpusort.spec import SortSpec
from gpusort.words import Request

T = TypeVar("T")

SUITES = ["arrays", "files", "ram", "top", "workers", "upload"]
GIB = 2**30
PIECE = 2**24  # keys


def write_keys(path: Path, size: int) -> int:
    """Returns their sum."""

    def write(span: slice) -> int:
        rng = np.random.default_rng(span.start)
        keys = rng.integers(2**64, size=span.stop - span.start, dtype=np.uint64)
        os.pwrite(file.fileno(), keys.data, 8 * span.start)
        return int(keys.sum())

    with path.open("wb") as file:
        return sum(in_parallel(write, spans(size // 8, PIECE))) % 2**64


def mapped(path: str | Path) -> np.ndarray:
    return np.memmap(path, np.uint64, "r")


def check_keys(keys: np.ndarray, total: int) -> None:
    def checked_sum(span: slice) -> int:
        own = keys[span.start : span.stop + 1]
        assert (own[:-1] <= own[1:]).all()
        return int(keys[span].sum())

    assert sum(in_parallel(checked_sum, spans(keys.size, PIECE))) % 2**64 == total


class Suites:
    def __init__(self, folder: Path, options: argparse.Namespace) -> None:
        self.folder, self.options = folder, options
        self.sort = partial(gpusort.sort_file, devices=options.devices)

    def arrays(self) -> None:
        total = write_keys(source := self.folder / "keys", self._bytes(16))
        keys = np.fromfile(source, np.uint64)
        source.unlink()
        check_keys(self._beside_no_limit("arrays", partial(sort_array, keys, Request())), total)

    def files(self) -> None:
        total = write_keys(source := self.folder / "keys", self._bytes(16))

        def sort(group: DeviceGroup) -> object:
            spec = SortSpec(dtype="uint64")
            return to_new_file(lambda out: sort_files([source], Path(out), spec, group))()

        with self._beside_no_limit("files", sort) as output:
            check_keys(mapped(output.name), total)

    def ram(self) -> None:
        import duckdb

        scale, limit = 10 * self.options.scale, self._bytes(4)
        flags = ["-s", str(scale), "--tables", "lineitem", "--output-dir", self.folder]
        subprocess.run(["tpchgen-cli", "parquet", *flags], check=True, capture_output=True)
        source = self.folder / "lineitem.parquet"

        def peer_sort(out: str) -> None:
            with tempfile.TemporaryDirectory() as spill:
                config = {"memory_limit": f"{limit}B", "temp_directory": spill}
                with duckdb.connect(config=config) as database:
                    database.sql(
                        f"COPY (FROM '{source}' ORDER BY l_shipdate) TO '{out}' (FORMAT parquet)"
                    )

        def compare(work: str, *limits: object) -> None:
            jobs, outs = [], []

            def sort() -> None:
                outs.append(out := self.folder / f"{len(outs)}.parquet")
                jobs.append(
                    client.wait(client.submit(source=source, destination=out, by="l_shipdate"))
                )

            with self._service(*limits) as url, gpusort.Client(url) as client, peaks(url) as peak:
                times = medians(
                    sort, to_new_file(peer_sort), repeats=self.options.repeats, warm_ups=0
                )
            before, after = (
                pq.read_table(own, columns=["l_shipdate", "l_partkey"])
                for own in (source, outs[-1])
            )
            assert pc.all(pc.less_equal(after[0][:-1], after[0][1:])).as_py()
            assert pc.sum(before[1]) == pc.sum(after[1])
            for out in outs:
                out.unlink()
            phases = (
                f"{own['name']} {own['seconds']:.1f} s" for own in jobs[-1]["metrics"]["phases"]
            )
            row(work, *times, f"DuckDB; {peak}; {', '.join(phases)}")

        work, on_host = f"SF{scale:g} Parquet by date in {self._size(4)}", ("--memory-limit", limit)
        compare(work, *on_host)
        if not self.options.devices.startswith("cpu"):
            compare(f"{work}, GPU {self._size(2)}", *on_host, "--gpu-memory-limit", self._bytes(2))

    def top(self) -> None:
        write_keys(source := self.folder / "keys", self._bytes(2))
        runs = {100: [], None: []}
        for _ in range(1 + self.options.repeats):
            for limit, found in runs.items():
                found.append(
                    self.sort(source, self.folder / str(limit), dtype="uint64", limit=limit)
                )
        best, whole = (np.fromfile(self.folder / str(own), np.uint64, 100) for own in runs)
        assert np.array_equal(best, whole)
        for figure in ("sort_seconds", "total_seconds"):
            ours, peer = (
                statistics.median(run[figure] for run in own[1:]) for own in runs.values()
            )
            row(f"limit=100 of {self._size(2)}, {figure}", ours, peer, "the full sort")

    def workers(self) -> None:
        total = write_keys(source := self.folder / "keys", 2**25)
        times = {2: [], 1: []}
        for _ in range(self.options.repeats):
            for count, seconds in times.items():
                seconds.append(self._queue(source, total, count))
        ours, peer = map(statistics.median, times.values())
        row("40 jobs of 2^22 keys on two one-core workers", ours, peer, "one such worker")

    def upload(self) -> None:
        total, out = write_keys(source := self.folder / "keys", self._bytes(8)), self.folder / "out"
        limits = "--gpu-memory-limit", self._bytes(1), "--memory-limit", self._bytes(2)
        with self._service(*limits) as url, peaks(url) as peak:
            url, began = f"{url}/sort?dtype=uint64&download=true", time.perf_counter()
            subprocess.run(["curl", "-sSf", "-X", "POST", "-T", source, url, "-o", out], check=True)
            seconds = time.perf_counter() - began
        check_keys(mapped(out), total)
        row(f"{self._size(8)} by POST /sort in {self._size(2)}", seconds, note=str(peak))

    def _beside_no_limit(self, kind: str, sort: Callable[[DeviceGroup], T]) -> T:
        """Each has devices of its own, so that neither empties the other's memory pool."""
        with open_devices(self.options.devices) as held, open_devices(self.options.devices) as free:
            held.limits, contenders = (
                Limits(device=self._bytes(2)),
                (partial(sort, held), partial(sort, free)),
            )
            times = medians(*contenders, repeats=self.options.repeats, warm_ups=1)
            row(f"{self._size(16)} with {self._size(2)} on the device, {kind}", *times, "no limit")
            return sort(held)

    def _service(self, *limits: object) -> AbstractContextManager[str]:
        places = "--spill-dir", tempfile.gettempdir(), "--allow-path", self.folder
        return service("--devices", self.options.devices, *places, *limits)

    def _queue(self, source: Path, total: int, count: int) -> float:
        flags = "--devices", f"cpu:{count}", "--workers", count, "--allow-path", self.folder
        with service(*flags) as url, gpusort.Client(url) as client:
            while len(workers := httpx.get(f"{url}/workers").json()["workers"]) < count:
                time.sleep(0.1)
            for worker, core in zip(workers, os.sched_getaffinity(0), strict=False):
                for thread in Path(f"/proc/{worker['pid']}/task").iterdir():
                    os.sched_setaffinity(int(thread.name), {core})
            began = time.perf_counter()
            jobs = [client.submit(source=source, dtype="uint64") for _ in range(40)]
            for job in jobs:
                client.wait(job)
            seconds = time.perf_counter() - began
            client.download(jobs[-1], out := self.folder / "out")
        check_keys(mapped(out), total)
        return seconds

    def _bytes(self, gibibytes: int) -> int:
        return int(gibibytes * GIB * self.options.scale) // 8 * 8

    def _size(self, gibibytes: int) -> str:
        return f"{gibibytes * self.options.scale:g} GiB"


if __name__ == "__main__":
    arguments = suite_arguments(SUITES)
    run_in_folders(Suites, arguments)
