"""Tables, text and records, file to file, beside DuckDB, Polars, GNU sort and cp.

python benchmarks/tables.py [--scale 10] [--devices auto] [--repeats 3] [date comment csv ...]

Needs `pip install duckdb polars tpchgen-cli`; a peer that is not installed is left out. Files go to
$BENCHMARK_DIR, or /dev/shm. Scale 10 is TPC-H's SF10, 2 GB of text and 4 GB of records.
"""

import argparse
import filecmp
import multiprocessing
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet as pq
from measuring import TMPFS, heading, medians, row, suite_arguments, to_new_file

import gpusort
from gpusort.parallel import usable_cores

Writer = Callable[[str], object]

SUITES = ["date", "comment", "csv", "jsonl", "lines", "records", "growth"]


def duckdb_sort(source: Path, order: str) -> Writer:
    import duckdb

    formats = {".parquet": "parquet, COMPRESSION snappy", ".csv": "csv", ".jsonl": "json"}
    options = f"FORMAT {formats[source.suffix]}"
    return lambda out: duckdb.sql(f"COPY (FROM '{source}' ORDER BY {order}) TO '{out}' ({options})")


def polars_sort(source: Path, order: str) -> Writer:
    import polars

    keys = [key.split() for key in order.split(",")]
    how = {"by": [key[0] for key in keys], "descending": [len(key) > 1 for key in keys]}
    if source.suffix == ".csv":
        return polars.scan_csv(source).sort(**how, maintain_order=True).sink_csv
    if source.suffix == ".jsonl":
        return polars.scan_ndjson(source).sort(**how, maintain_order=True).sink_ndjson
    frame = polars.scan_parquet(source).sort(**how, maintain_order=True)
    return lambda out: frame.sink_parquet(out, compression="snappy")


def cost_of_sort(source: Path, devices: str) -> tuple[float, float, float]:
    """Warm seconds, and the peaks in GB of the process's resident memory and of the GPU's pool."""
    sort = to_new_file(lambda out: gpusort.sort_file(source, out, by="l_shipdate", devices=devices))
    (seconds,) = medians(sort, repeats=1, warm_ups=1)
    # Unlike getrusage, this starts afresh in a child.
    peak_kib = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    cupy = sys.modules.get("cupy") if not devices.startswith("cpu") else None
    pool_bytes = cupy.get_default_memory_pool().total_bytes() if cupy else 0
    return seconds, peak_kib * 1024 / 1e9, pool_bytes / 1e9


class Suites:
    def __init__(self, folder: Path, options: argparse.Namespace) -> None:
        self.folder, self.options = folder, options

    @cached_property
    def parquet_file(self) -> Path:
        return datasets.lineitem(self.folder, "parquet", self.options.scale)

    @cached_property
    def csv_file(self) -> Path:
        return datasets.lineitem(self.folder, "csv", self.options.scale * 0.26)

    def date(self) -> None:
        self._table(self.parquet_file, "l_shipdate", pq.read_table)

    def comment(self) -> None:
        self._table(self.parquet_file, "l_comment", pq.read_table)

    def csv(self) -> None:
        def read(path: str, columns: list[str]) -> pa.Table:
            return pa.csv.read_csv(
                path, convert_options=pa.csv.ConvertOptions(include_columns=columns)
            )

        self._table(self.csv_file, datasets.TWO_KEYS, read)

    def jsonl(self) -> None:
        import duckdb

        source = self.folder / "lineitem.jsonl"
        rows = int(5e5 * self.options.scale)
        duckdb.sql(f"COPY (FROM '{self.csv_file}' LIMIT {rows}) TO '{source}' (FORMAT json)")

        def read(path: str, columns: list[str]) -> pa.Table:
            return pa.json.read_json(path).select(columns)

        self._table(source, datasets.TWO_KEYS, read)

    def growth(self) -> None:
        """From a tenth of the scale to all of it, each in a process of its own."""
        tenth = datasets.lineitem(self.folder, "parquet", self.options.scale / 10)
        costs = []
        for source in (tenth, self.parquet_file):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                costs.append(process.submit(cost_of_sort, source, self.options.devices).result())
        for name, small, large in zip(("seconds", "host GB", "GPU GB"), *costs, strict=True):
            print(f"growth of {name}: {small:.2f} to {large:.2f}, {large / (small or 1):.1f} times")

    def lines(self) -> None:
        source = datasets.lines(self.folder, self.options.scale * 0.26)
        sort = ["sort", "-s", f"--parallel={usable_cores()}", "-S", "50%", source, "-o"]
        environment = os.environ | {"LC_ALL": "C"}
        peers = {"GNU sort": lambda out: subprocess.run([*sort, out], env=environment, check=True)}
        self._compare(
            "lines", source, {}, peers, lambda ours, theirs: filecmp.cmp(ours, theirs, False)
        )

    def records(self) -> None:
        source = datasets.records(self.folder, int(4e6 * self.options.scale) // 2 * 2)

        def is_right(ours: str, _: str) -> bool:
            record = [("key", "S10"), ("middle", "V82"), ("tail", "u8")]
            before, after = (np.memmap(path, record, "r") for path in (source, ours))
            same = before["tail"].sum() == after["tail"].sum()
            return same and (after["key"][1:] >= after["key"][:-1]).all()

        peers = {"cp": lambda out: subprocess.run(["cp", source, out], check=True)}
        self._compare("100-byte records", source, {"format": "records"}, peers, is_right)

    def _table(self, source: Path, by: str, read: Callable[..., pa.Table]) -> None:
        keys = [key.partition(":")[0] for key in by.split(",")]

        def is_right(ours: str, theirs: str) -> bool:
            """DuckDB's sort is not stable, so only the keys can be compared row by row."""
            own, other = (read(path, columns=[*keys, "l_partkey"]) for path in (ours, theirs))
            same = [own[key].cast(other[key].type).equals(other[key]) for key in keys]
            return all(same) and pc.sum(own["l_partkey"]) == pc.sum(other["l_partkey"])

        makers = {"duckdb": duckdb_sort, "polars": polars_sort}
        peers = {
            name: make(source, by.replace(":", " "))
            for name, make in makers.items()
            if find_spec(name)
        }
        self._compare(f"{source.suffix[1:]} by {by}", source, {"by": by}, peers, is_right)

    def _compare(
        self,
        work: str,
        source: Path,
        options: dict[str, str],
        peers: dict[str, Writer],
        is_right: Callable[[str, str], bool],
    ) -> None:
        """The first results are checked, and all that come later are removed off the clock."""
        metrics, outputs = [], {}

        def sort(out: str) -> None:
            metrics.append(gpusort.sort_file(source, out, devices=self.options.devices, **options))

        def kept(name: str, write: Writer) -> Callable[[], object]:
            def contender() -> object:
                output = to_new_file(write)()
                outputs.setdefault(name, output)
                return output

            return contender

        contenders = [kept(*pair) for pair in ({"gpusort": sort} | peers).items()]
        repeats = self.options.repeats
        ours, *others = medians(*contenders, repeats=repeats, warm_ups=int(repeats > 1))
        fastest, peer = min(zip(others, peers, strict=True))
        assert is_right(outputs["gpusort"].name, outputs[peer].name), work
        phases = {phase["name"]: phase["seconds"] for phase in metrics[-1]["phases"]}
        times = ", ".join(f"{name} {own:.2f} s" for name, own in zip(peers, others, strict=True))
        note = f"{times}; ours read {phases['read']:.2f} s, write {phases['write']:.2f} s"
        row(f"{work}, {source.stat().st_size / 1e9:.2f} GB"[-44:], ours, fastest, note)


if __name__ == "__main__":
    arguments = suite_arguments(SUITES, scale=10)
    gpusort.argsort(np.random.default_rng(0).integers(2**63, size=2**22), devices=arguments.devices)
    heading(f"{arguments.devices}, {usable_cores()} cores")
    with tempfile.TemporaryDirectory(dir=TMPFS) as scratch:
        suites = Suites(Path(scratch), arguments)
        for suite in arguments.suites:
            getattr(suites, suite)()
