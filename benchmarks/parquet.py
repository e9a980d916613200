"""Seven kinds of Parquet table, file to file, beside cuDF and DuckDB; also in little memory.

python benchmarks/parquet.py [--scale 1] [--devices auto] [--repeats 3] [lineitem wide ...]

Needs `pip install duckdb tpchgen-cli pylibcudf-cu13`; without the last, cuDF is left out. Files go
to $BENCHMARK_DIR, or /dev/shm, and spill files to $TMPDIR. Every result has its input's codec.
"""

import argparse
import tempfile
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import datasets
import duckdb
import numpy as np
import pyarrow.parquet as pq
from measuring import TMPFS, cudf, heading, medians, row, suite_arguments, to_new_file

import gpusort
from gpusort.parallel import usable_cores


class Table(NamedTuple):
    make: Callable[[Path, float], Path]  # in a folder, at a scale
    by: list[str]
    codec: str


def _lineitem(folder: Path, scale: float) -> Path:
    return datasets.lineitem(folder, "parquet", 10 * scale)


TABLES = {
    "lineitem": Table(_lineitem, ["l_shipdate"], "snappy"),
    "zstd": Table(lambda at, n: datasets.lineitem_in_zstd(at, 10 * n), ["l_shipdate"], "zstd"),
    "documents": Table(lambda at, n: datasets.documents(at, int(6e5 * n)), ["url"], "zstd"),
    "embeddings": Table(lambda at, n: datasets.embeddings(at, int(2e6 * n)), ["cluster"], "snappy"),
    "wide": Table(lambda at, n: datasets.wide(at, int(3e6 * n)), ["count0", "value0"], "snappy"),
    "events": Table(
        lambda at, n: datasets.events(at, int(3e7 * n), int(2e6 * n)), ["user_id", "time"], "zstd"
    ),
    "small_files": Table(
        lambda at, n: datasets.small_files(at, int(2e3 * n)), ["l_shipdate"], "snappy"
    ),
}
# For lineitem: our options, and DuckDB's settings.
LIMITED: dict[str, tuple[dict[str, Any], dict[str, str]]] = {
    "gpu_limit": ({"gpu_memory_limit": "4GiB"}, {}),
    "slices": ({"devices": "cuda:0/4", "gpu_memory_limit": "6GiB"}, {}),
    "both_limits": ({"gpu_memory_limit": "2GiB", "memory_limit": "4GiB"}, {"memory_limit": "4GiB"}),
}


def files_of(source: Path) -> list[str]:
    return sorted(map(str, source.iterdir())) if source.is_dir() else [str(source)]


def duckdb_sort(source: Path, table: Table, settings: dict[str, str]) -> Callable[[str], None]:
    def sort(out: str) -> None:
        query = f"FROM read_parquet({files_of(source)}) ORDER BY {', '.join(table.by)}"
        with (
            tempfile.TemporaryDirectory() as spill,
            duckdb.connect(config={"temp_directory": spill, **settings}) as database,
        ):
            database.sql(f"COPY ({query}) TO '{out}' (FORMAT parquet, COMPRESSION {table.codec})")

    return sort


def cudf_sort(source: Path, table: Table) -> Callable[[str], None]:
    plc = cudf()
    parquet, types = plc.io.parquet, plc.io.types

    def sort(out: str) -> None:
        reading = parquet.ParquetReaderOptions.builder(plc.io.SourceInfo(files_of(source)))
        loaded = parquet.read_parquet(reading.build())
        names, count = loaded.column_names(False), len(table.by)
        keys = plc.Table([loaded.tbl.columns()[names.index(name)] for name in table.by])
        order = [plc.types.Order.ASCENDING] * count, [plc.types.NullOrder.AFTER] * count
        rows = plc.sorting.stable_sort_by_key(loaded.tbl, keys, *order)
        described = types.TableInputMetadata(rows)
        for column, name in zip(described.column_metadata, names, strict=True):
            column.set_name(name)
        writing = parquet.ParquetWriterOptions.builder(plc.io.SinkInfo([out]), rows)
        codec = types.CompressionType[table.codec.upper()]
        parquet.write_parquet(writing.metadata(described).compression(codec).build())

    return sort


@cache
def digest(path: Path) -> tuple[int, int]:
    """The same for the same rows, in any order."""
    query = f"SELECT count(*), sum(hash(own)) FROM read_parquet({files_of(path)}) AS own"
    return duckdb.sql(query).fetchall()[0]


def compare(work: str, folder: Path, arguments: argparse.Namespace) -> None:
    """The last results are checked: ours has the input's rows, and the keys of each peer's."""
    table, (options, settings) = TABLES.get(work, TABLES["lineitem"]), LIMITED.get(work, ({}, {}))
    source, options = table.make(folder, arguments.scale), {"devices": arguments.devices} | options
    writers = {
        "gpusort": lambda out: gpusort.sort_file(source, out, by=table.by, **options),
        "DuckDB": duckdb_sort(source, table, settings),
    }
    if work in TABLES and find_spec("pylibcudf"):
        writers["cuDF"] = cudf_sort(source, table)
    results = {}

    def contender(name: str) -> Callable[[], object]:
        def run() -> object:
            earlier, results[name] = results.get(name), to_new_file(writers[name])()
            return earlier

        return run

    times = medians(*map(contender, writers), repeats=arguments.repeats, warm_ups=1)
    paths = {name: Path(result.name) for name, result in results.items()}
    assert digest(paths["gpusort"]) == digest(source), work
    ours, *theirs = (pq.read_table(path, columns=table.by).columns for path in paths.values())
    assert all(a.equals(b.cast(a.type)) for own in theirs for a, b in zip(ours, own, strict=True))
    sizes = {name: path.stat().st_size / 1e6 for name, path in paths.items()}
    notes = (
        f"{name} {own:.2f} s, {sizes[name]:.0f} MB"
        for name, own in zip(writers, times, strict=True)
    )
    row(work, times[0], min(times[1:]), "; ".join(notes))


if __name__ == "__main__":
    arguments = suite_arguments([*TABLES, *LIMITED])
    gpusort.argsort(np.random.default_rng(0).integers(2**63, size=2**22), devices=arguments.devices)
    heading(f"{arguments.devices}, {usable_cores()} cores")
    with tempfile.TemporaryDirectory(dir=TMPFS) as scratch:
        for suite in arguments.suites:
            compare(suite, Path(scratch), arguments)
