"""4 GB of CSV on slices of one GPU, and with too little memory for it, file to file.

python benchmarks/whole_rows.py [slices] [scaling] [gpu_limit] [both_limits]

Needs `pip install duckdb tpchgen-cli`. Files go to $BENCHMARK_DIR, or /dev/shm, and spill files to
$TMPDIR. Each result is compared, byte for byte, with that of the whole GPU.
"""

import filecmp
import os
import statistics
import tempfile
from collections.abc import Callable
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import datasets
import pyarrow as pa
import pyarrow.csv
from measuring import TMPFS, heading, medians, row, run_suites, to_new_file

import gpusort
from gpusort.devices import DeviceGroup, open_devices
from gpusort.limits import Limits
from gpusort.parallel import usable_cores
from gpusort.pipeline.files import sort_files
from gpusort.report import DEVICE_PHASES
from gpusort.spec import parse_spec

GIB, SCALE, REPEATS = 2**30, 5.2, int(os.environ.get("BENCHMARK_REPEATS", "3"))
SCRATCH = tempfile.TemporaryDirectory(dir=TMPFS)


def source() -> Path:
    return datasets.lineitem(Path(SCRATCH.name), "csv", SCALE)


@cache
def expected() -> Path:
    path = Path(SCRATCH.name, "expected.csv")
    gpusort.sort_file(source(), path, by=datasets.TWO_KEYS, devices="cuda:0")
    return path


class Sorter:
    """A contender, which keeps the metrics of its runs."""

    def __init__(self, group: DeviceGroup, count: int | None = None) -> None:
        self._group = group
        self._spec = parse_spec({"by": datasets.TWO_KEYS, "device_count": count})
        self.runs: list[Any] = []
        with self() as first:
            assert filecmp.cmp(first.name, expected(), shallow=False)
        self.runs.clear()

    def __call__(self) -> Any:
        return to_new_file(self._sort)()

    def _sort(self, out: str) -> None:
        self.runs.append(sort_files([source()], Path(out), self._spec, self._group)["metrics"])

    def devices_seconds(self) -> float:
        return statistics.median(
            sum(own["seconds"] for own in metrics["phases"] if own["name"] in DEVICE_PHASES)
            for metrics in self.runs
        )

    def phases(self) -> str:
        return ", ".join(f"{own['name']} {own['seconds']:.3f}" for own in self.runs[-1]["phases"])


def duckdb_sort(**config: str) -> Callable[[], Any]:
    import duckdb

    def sort(out: str) -> None:
        order = datasets.TWO_KEYS.replace(":", " ")
        with (
            tempfile.TemporaryDirectory() as spill,
            duckdb.connect(config={"temp_directory": spill, **config}) as database,
        ):
            database.sql(f"COPY (FROM '{source()}' ORDER BY {order}) TO '{out}' (FORMAT csv)")

    return to_new_file(sort)


@lru_cache(2)
def keys_of(path: str | Path) -> pa.Table:
    keys = pa.csv.ConvertOptions(include_columns=["l_shipdate", "l_extendedprice"])
    return pa.csv.read_csv(path, convert_options=keys)


def slices() -> None:
    with open_devices("cuda:0/8") as eight, open_devices("cuda:0") as whole:
        eight.limits = Limits(device=2 * GIB)
        ours, peer = Sorter(eight, 8), Sorter(whole)
        times = medians(ours, peer, repeats=REPEATS, warm_ups=0)
    assert "spill" not in ours.phases()
    row("8 slices of 2 GiB", *times, f"{ours.phases()}; the whole GPU: {peer.phases()}")


def scaling() -> None:
    with open_devices("cuda:0/16") as group:
        many, few = Sorter(group, 16), Sorter(group, 4)
        medians(many, few, repeats=REPEATS, warm_ups=0)
    note = f"ideal; 16: {many.phases()}; 4: {few.phases()}"
    row(
        "The devices' time, 4 to 16 slices", many.devices_seconds(), few.devices_seconds() / 4, note
    )


def gpu_limit() -> None:
    _beside_duckdb("1 GiB on the GPU", Limits(device=GIB), duckdb_sort())


def both_limits() -> None:
    peer = duckdb_sort(memory_limit="1GiB")
    _beside_duckdb("1 GiB on the GPU and 1 GiB of RAM", Limits(GIB, GIB), peer)


def _beside_duckdb(work: str, limits: Limits, peer: Callable[[], Any]) -> None:
    with open_devices("cuda:0") as group:
        group.limits = limits
        ours = Sorter(group)
        results: list[Any] = []
        times = medians(ours, lambda: results.append(peer()), repeats=REPEATS, warm_ups=0)
    # DuckDB's sort is not stable, so only the keys compare.
    assert keys_of(results[0].name).equals(keys_of(expected()))
    row(work, *times, f"DuckDB; {ours.phases()}")


if __name__ == "__main__":
    heading(f"{usable_cores()} cores")
    with SCRATCH:
        run_suites(slices, scaling, gpu_limit, both_limits)
