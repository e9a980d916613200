"""Whole jobs, from the host's memory, files and HTTP, beside what one would do without gpusort.

python benchmarks/end_to_end.py [arrays] [files] [http] [cpu] [limits]

Files go to $BENCHMARK_DIR, or /dev/shm, which needs 32 GiB. `http` needs curl; `cpu` needs no GPU.
"""

import os
import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import httpx
import numpy as np
from measuring import heading, medians, row, run_suites, to_new_file
from serving import service

import gpusort
from gpusort.parallel import usable_cores


@cache
def keys(size: int = 2**28) -> np.ndarray:
    return np.random.default_rng(0).integers(2**64, size=size, dtype=np.uint64)


@cache
def expected() -> np.ndarray:
    return np.sort(keys())


def check_file(contender: Callable[[], object]) -> None:
    with contender() as output:
        assert np.array_equal(np.load(output.name, mmap_mode="r"), expected())


def arrays() -> None:
    import cupy

    ours, peer = medians(
        lambda: gpusort.sort(keys(), devices="cuda:0"),
        lambda: cupy.sort(cupy.asarray(keys())).get(),
        repeats=5,
    )
    assert np.array_equal(gpusort.sort(keys(), devices="cuda:0"), expected())
    row("2 GiB, NumPy array to NumPy array", ours, peer, "peer: CuPy")


def files() -> None:
    with to_new_file(lambda path: np.save(path, keys()))() as source:
        sort = to_new_file(lambda path: gpusort.sort_file(source.name, path, devices="cuda:0"))
        copy = to_new_file(lambda path: subprocess.run(["cp", source.name, path], check=True))
        ours, peer = medians(sort, copy, repeats=5, warm_ups=1)
        check_file(sort)
    row("2 GiB, .npy to .npy on tmpfs", ours, peer, "peer: cp")


def http() -> None:
    with service() as url, to_new_file(lambda path: np.save(path, keys()))() as source:
        curl = ["curl", "-sSf", "-X", "POST", "-T", source.name, f"{url}/sort?download=true"]
        sort = to_new_file(lambda path: subprocess.run([*curl, "-o", path], check=True))
        numpy = to_new_file(lambda path: np.save(path, np.sort(np.load(source.name))))
        ours, peer = medians(sort, numpy, repeats=3, warm_ups=1)
        check_file(sort)
        row("2 GiB up, sorted and down over HTTP", ours, peer, "peer: NumPy, file to file")

        with httpx.Client(base_url=url, params={"download": True, "dtype": "u8"}) as client:
            few = keys(1000)
            (latency,) = medians(lambda: client.post("/sort", content=few.tobytes()), repeats=101)
            assert client.post("/sort", content=few.tobytes()).content == np.sort(few).tobytes()
        row("1,000 keys over HTTP", latency)


def cpu() -> None:
    array = keys(2**26)
    ours, peer = medians(lambda: gpusort.sort(array, devices="cpu"), lambda: np.sort(array))
    assert np.array_equal(gpusort.sort(array, devices="cpu"), np.sort(array))
    row("2^26 uint64 on the CPU device", ours, peer, "peer: np.sort")


def limits() -> None:
    """What this machine takes for the steps that a job cannot do without."""
    import cupy
    import cupyx

    def wait(_: object) -> None:
        cupy.cuda.Device().synchronize()

    def touch_new_memory() -> object:
        array = np.empty_like(keys())
        with ThreadPoolExecutor(usable_cores()) as pool:
            list(pool.map(lambda part: part[::512].fill(0), np.array_split(array, 64)))
        return array

    def reserve(path: str) -> None:
        with Path(path).open("wb") as file:
            os.posix_fallocate(file.fileno(), 0, keys().nbytes)

    pinned, here = cupyx.empty_like_pinned(keys()), cupy.asarray(keys())
    there = cupy.empty_like(here)
    steps = {
        "2 GiB copied within the GPU": lambda: wait(cupy.copyto(there, here)),
        "2 GiB from pinned memory to the GPU": lambda: wait(here.set(pinned)),
        "2 GiB from the GPU to pinned memory": lambda: wait(here.get(out=pinned)),
        "2 GiB of new memory touched, on all cores": touch_new_memory,
        "2 GiB reserved on tmpfs": to_new_file(reserve),
        "2 GiB written to tmpfs": to_new_file(lambda path: Path(path).write_bytes(keys().data)),
    }
    for name, step in steps.items():
        row(name, *medians(step, repeats=3, warm_ups=1))


if __name__ == "__main__":
    heading(f"{usable_cores()} cores")
    run_suites(arrays, files, http, cpu, limits)
