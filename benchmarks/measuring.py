"""What the benchmarks share: timing peers in turns, and printing the comparison."""

import argparse
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from gpusort.parallel import usable_cores

TMPFS = os.environ.get("BENCHMARK_DIR", "/dev/shm")
# A peer that takes longer than this is timed only once, which saves most of a benchmark's time.
SLOW_SECONDS = float(os.environ.get("BENCHMARK_SLOW_SECONDS", "inf"))


def medians(*contenders: Callable[[], object], repeats: int = 7, warm_ups: int = 2) -> list[float]:
    """Each contender's median seconds. They take turns, so that they meet the same machine.

    The first is ours. Each returns once its work is done, and freeing what it returns is not timed.
    """
    times: list[list[float]] = [[] for _ in contenders]
    for _ in range(warm_ups + repeats):
        for seconds, contender in zip(times, contenders, strict=True):
            if seconds is not times[0] and seconds and seconds[0] > SLOW_SECONDS:
                seconds.append(seconds[0])
                continue
            began = time.perf_counter()
            result = contender()
            seconds.append(time.perf_counter() - began)
            del result
    return [statistics.median(seconds[warm_ups:]) for seconds in times]


def to_new_file(write: Callable[[str], object]) -> Callable[[], object]:
    """A contender whose output is removed after the clock has stopped."""

    def contender() -> object:
        output = tempfile.NamedTemporaryFile(dir=TMPFS, suffix=".npy")  # noqa: SIM115
        write(output.name)
        return output

    return contender


@cache
def cudf() -> Any:
    """pylibcudf at its quickest: with its memory set aside, and with threads for its files."""
    os.environ.update(KVIKIO_NTHREADS=str(os.cpu_count()), KVIKIO_COMPAT_MODE="ON")
    import pylibcudf
    import rmm

    pool = rmm.mr.PoolMemoryResource(rmm.mr.CudaMemoryResource(), initial_pool_size=32 * 2**30)
    rmm.mr.set_current_device_resource(pool)
    return pylibcudf


def heading(hardware: str) -> None:
    print(f"{hardware}\n{'work':44} {'gpusort ms':>11} {'peer ms':>10} {'ratio':>6}  note")


def row(work: str, ours: float, peer: float | None = None, note: str = "") -> None:
    comparison = "" if peer is None else f"{peer * 1e3:10.3f} {peer / ours:6.2f}"
    print(f"{work:44} {ours * 1e3:11.3f} {comparison}  {note}", flush=True)


def suite_arguments(suites: list[str], scale: float = 1) -> argparse.Namespace:
    """The command line of a benchmark that works on files of some scale."""
    parser = argparse.ArgumentParser()
    parser.add_argument("suites", nargs="*", default=suites)
    parser.add_argument("--scale", type=float, default=scale)
    parser.add_argument("--devices", default="auto")
    parser.add_argument("--repeats", type=int, default=3)
    return parser.parse_args()


def run_in_folders(
    suites_in: Callable[[Path, argparse.Namespace], object], arguments: argparse.Namespace
) -> None:
    """Each chosen suite is a method, and gets an empty folder that is removed after it."""
    heading(f"{arguments.devices}, {usable_cores()} cores")
    for suite in arguments.suites:
        with tempfile.TemporaryDirectory(dir=TMPFS) as scratch:
            getattr(suites_in(Path(scratch), arguments), suite)()


def run_suites(*suites: Callable[[], None]) -> None:
    """Those that the command line names, or else all."""
    by_name = {suite.__name__: suite for suite in suites}
    for name in sys.argv[1:] or by_name:
        by_name[name]()
