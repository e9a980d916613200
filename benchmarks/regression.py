"""This checkout beside another one of gpusort, through the public functions, on one GPU.

python benchmarks/regression.py OTHER_CHECKOUT [device argsort host file csv lines ...]

Each checkout has a process of its own, and they take turns. Needs `pip install tpchgen-cli`. Files
go to $BENCHMARK_DIR, or /dev/shm.
"""

import argparse
import filecmp
import multiprocessing
import statistics
import sys
import tempfile
import time
import zlib
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import datasets
import pyarrow.parquet as pq
from measuring import TMPFS, heading, row

KEYS = 2**28
FILES: dict[str, tuple[Callable[[Path], Path], dict[str, str]]] = {
    "file": (lambda folder: datasets.npy(folder, KEYS), {}),
    "csv": (lambda folder: datasets.lineitem(folder, "csv", 2.6), {"by": datasets.TWO_KEYS}),
    "lines": (lambda folder: datasets.lines(folder, 2.6), {}),
    "records": (lambda folder: datasets.records(folder, 40_000_000), {"format": "records"}),
    "parquet": (lambda folder: datasets.lineitem(folder, "parquet", 10), {"by": "l_shipdate"}),
}


def use_checkout(checkout: Path) -> None:
    """This script's own imports have already loaded a gpusort, which must make way."""
    for name in [name for name in sys.modules if name.partition(".")[0] == "gpusort"]:
        del sys.modules[name]
    sys.path.insert(0, str(checkout.resolve()))
    import gpusort

    assert Path(gpusort.__file__).is_relative_to(checkout.resolve()), gpusort.__file__


@cache
def keys(where: str) -> Any:
    import cupy

    return datasets.uniform_keys(KEYS) if where == "host" else cupy.asarray(keys("host"))


def time_array(where: str, *, is_checked: bool) -> tuple[float, int | None]:
    """The seconds, and a checksum of the result."""
    import cupy

    import gpusort

    sort = gpusort.argsort if where == "argsort" else gpusort.sort
    array, began = keys(where), time.perf_counter()
    result = sort(array, devices="cuda:0")
    seconds = time.perf_counter() - began
    return seconds, zlib.crc32(cupy.asnumpy(result)) if is_checked else None


def time_file(source: Path, destination: Path, options: dict[str, str]) -> float:
    import gpusort

    destination.unlink(missing_ok=True)
    began = time.perf_counter()
    gpusort.sort_file(source, destination, devices="cuda:0", **options)
    return time.perf_counter() - began


def compare_arrays(where: str, processes: list[ProcessPoolExecutor], repeats: int) -> None:
    first = [own.submit(time_array, where, is_checked=True) for own in processes]
    assert len({own.result()[1] for own in first}) == 1, where
    turns = [
        [own.submit(time_array, where, is_checked=False).result()[0] for own in processes]
        for _ in range(3 * repeats)
    ]
    row(f"2^28 uint64: {where}", *map(statistics.median, zip(*turns, strict=True)))


def compare_files(
    name: str, folder: Path, processes: list[ProcessPoolExecutor], repeats: int
) -> None:
    make, options = FILES[name]
    source, results = make(folder), [folder / "ours", folder / "theirs"]
    turns = [
        [
            process.submit(time_file, source, result, options).result()
            for process, result in zip(processes, results, strict=True)
        ]
        for _ in range(1 + repeats)
    ]
    if name == "parquet":
        assert pq.read_table(results[0]).equals(pq.read_table(results[1]))
    else:
        assert filecmp.cmp(*results, shallow=False), name
    work = f"{source.name}, {source.stat().st_size / 1e9:.2f} GB"
    row(work, *map(statistics.median, zip(*turns[1:], strict=True)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("other", type=Path)
    parser.add_argument("suites", nargs="*", default=["device", "argsort", "host", *FILES])
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    heading(f"The peer is {arguments.other}")
    spawn = multiprocessing.get_context("spawn")
    with (
        ProcessPoolExecutor(1, spawn, use_checkout, (Path(__file__).parents[1],)) as ours,
        ProcessPoolExecutor(1, spawn, use_checkout, (arguments.other,)) as theirs,
        tempfile.TemporaryDirectory(dir=TMPFS) as scratch,
    ):
        for suite in arguments.suites:
            if suite in FILES:
                compare_files(suite, Path(scratch), [ours, theirs], arguments.repeats)
            else:
                compare_arrays(suite, [ours, theirs], arguments.repeats)
