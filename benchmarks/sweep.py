"""Vary each of the word sort's constants in gpusort/tuning.py, on the work that it affects.

python benchmarks/sweep.py [tiles] [partition] [surveys] [staging] [counts] [cpu]

A star marks the value in use.
"""

import dataclasses
from collections.abc import Callable, Iterable
from functools import partial

import cupy
import distributions
import numpy as np
from measuring import medians, run_suites

from gpusort.arrays import sort_array
from gpusort.devices import open_devices
from gpusort.tuning import Tuning
from gpusort.words import Request

Work = dict[str, tuple[object, Request]]


def vary(devices: str, work: Work, variants: Iterable[dict[str, object]]) -> None:
    print(f"\n{'ms on ' + devices:60}", *(f"{name:>14}" for name in work))
    for changes in variants:
        tuning = dataclasses.replace(Tuning(), **changes)
        with open_devices(devices, tuning=tuning) as group:
            times = [
                medians(partial(sort_array, *job, group), repeats=5)[0] for job in work.values()
            ]
        label = " ".join(f"{name}={value}" for name, value in changes.items())
        label += " *" * (tuning == Tuning())
        print(f"{label:60}", *(f"{seconds * 1e3:14.2f}" for seconds in times), flush=True)


def each(name: str, *values: object) -> list[dict[str, object]]:
    return [{name: value} for value in values]


def by_size(make: Callable[[int], object], *powers: int) -> Work:
    return {f"2^{power}": (make(2**power), Request()) for power in powers}


def host_keys(size: int) -> np.ndarray:
    return np.random.default_rng(0).integers(2**64, size=size, dtype=np.uint64)


def usual_work() -> Work:
    keys = distributions.uniform(2**28)
    return {
        "uint64": (keys, Request()),
        "argsort": (keys, Request(indices=True)),
        "uint32": (keys.view(cupy.uint32)[: keys.size], Request()),
        "tie groups": (distributions.HARD["tie groups of 32"](keys.size), Request()),
    }


def tiles() -> None:
    work = usual_work()
    shapes = [(512, 9, 3), (512, 11, 2), (384, 13, 3), (320, 11, 4), (256, 15, 4)]
    names = "tile_threads", "tile_items", "tile_blocks"
    vary("cuda:0", work, [dict(zip(names, shape, strict=True)) for shape in shapes])
    vary("cuda:0", work, each("crowded_bin", 16, 32, 64))
    vary("cuda:0/16", {"uint64": work["uint64"]}, each("cut_slack", 0, 16, 64, 256))


def partition() -> None:
    work = by_size(distributions.uniform, 18, 20, 21, 22, 24)
    vary("cuda:0", work, each("least_rows_to_partition", 0, 2**30))
    vary("cuda:0", work, each("least_stripe_rows", 2**14, 2**15, 2**16))
    short = by_size(distributions.uniform, 14, 17, 18, 19, 20)
    vary("cuda:0", short, each("merge_sorted_rows_per_sm", 0, 3 * 2**10, 2**13))
    vary("cuda:0", short, each("merge_fan_in", 3, 5, 8))
    variants = each("scatter_registers", 40, 48, 64) + each("stripes_per_sm", 4, 16)
    vary("cuda:0", usual_work(), variants)


def surveys() -> None:
    for make in (distributions.uniform, distributions.timestamps):
        vary("cuda:0", by_size(make, 20, 22, 24), each("least_rows_to_narrow", 0, 2**30))
        vary("cuda:0", by_size(make, 23, 25, 27), each("least_rows_to_glance", 0, 2**30))
    keys = distributions.normal(2**26).astype("f4")
    work = {
        f"rows of 2^{power}": (keys, Request(indices=True, segment_rows=2**power))
        for power in (10, 15, 17)
    }
    vary("cuda:0", work, each("least_segment_rows_in_words", 0, 2**30))


def staging() -> None:
    variants = each("staging_lanes", 4, 8, 12, 16) + each("staging_bytes", 2**22, 2**23)
    vary("cuda:0", by_size(host_keys, 24, 28), variants)


def counts() -> None:
    work = by_size(distributions.uniform, 20, 22, 24, 26)
    vary("cuda:0/16", work, each("rows_per_slice", 2**18, 2**20, 2**22, 2**24))


def cpu() -> None:
    vary("cpu", by_size(host_keys, 18, 20, 22, 24), each("rows_per_cpu", 2**16, 2**18, 2**20))
    vary("cpu", by_size(host_keys, 26), each("cpu_chunk_rows", 2**16, 2**18, 2**19, 2**20))


if __name__ == "__main__":
    run_suites(tiles, partition, surveys, staging, counts, cpu)
