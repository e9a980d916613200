"""Seven kinds of Parquet table, file to file, beside cuDF and DuckDB; also in little memory.

python benchmarks/parquet.py [--scale 1] [--devices auto] [--repeats 3] [lineitem wide ...]

Needs `pip install duckdb tpchgen-cli pylibcudf-cu13`; without the last, cuDF is left out. Files go
to $BENCHMARK_DIR, or /dev/shm, and spill files to $TMPDIR. Every result has its input's codec.
"""

import argparse
import multiprocessing
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import datasets
import duckdb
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


def digest(path: Path) -> tuple[int, int]:
    """The same for the same rows, in any order."""
    query = f"SELECT count(*), sum(hash(own)) FROM read_parquet({files_of(path)}) AS own"
    return duckdb.sql(query).fetchall()[0]


class Outcome(NamedTuple):
    seconds: float
    megabytes: float
    keys: int  # a hash of them, in their order


def measure(
    writers: dict[str, Any], table: Table, repeats: int, source: Path | None = None
) -> dict[str, Outcome]:
    """With a `source`, the first one's result is held against its rows."""
    results: dict[str, Any] = {}

    def run(name: str) -> object:
        earlier, results[name] = results.get(name), to_new_file(writers[name])()
        return earlier

    times = medians(*(partial(run, name) for name in writers), repeats=repeats, warm_ups=1)
    paths = [Path(result.name) for result in results.values()]
    assert source is None or digest(paths[0]) == digest(source)
    return {
        name: Outcome(seconds, path.stat().st_size / 1e6, hash_of_keys(path, table))
        for name, seconds, path in zip(writers, times, paths, strict=True)
    }


def hash_of_keys(path: Path, table: Table) -> int:
    """Writers differ in the types that they give times, so those are hashed as numbers."""
    keys = [f"epoch_us({name})" if name == "time" else name for name in table.by]
    rows = f"read_parquet('{path}', file_row_number = true)"
    query = f"SELECT sum(hash(file_row_number, {', '.join(keys)})) FROM {rows}"
    return duckdb.sql(query).fetchall()[0][0]


def by_cudf(work: str, source: Path, repeats: int) -> Outcome:
    table = TABLES[work]
    return measure({"cuDF": cudf_sort(source, table)}, table, repeats)["cuDF"]


def compare(
    work: str, source: Path, of_cudf: Outcome | None, arguments: argparse.Namespace
) -> None:
    """Our result must have the input's rows, and the keys of each peer's."""
    table, (options, settings) = table_of(work), LIMITED.get(work, ({}, {}))
    options = {"devices": arguments.devices} | options
    writers = {
        "gpusort": lambda out: gpusort.sort_file(source, out, by=table.by, **options),
        "DuckDB": duckdb_sort(source, table, settings),
    }
    found = measure(writers, table, arguments.repeats, source) | (
        {"cuDF": of_cudf} if of_cudf else {}
    )
    assert len({own.keys for own in found.values()}) == 1, work
    ours, *others = (own.seconds for own in found.values())
    notes = (f"{name} {own.seconds:.2f} s, {own.megabytes:.0f} MB" for name, own in found.items())
    row(work, ours, min(others), "; ".join(notes))


def table_of(work: str) -> Table:
    return TABLES.get(work, TABLES["lineitem"])


def main(folder: Path, arguments: argparse.Namespace) -> None:
    sources = {work: table_of(work).make(folder, arguments.scale) for work in arguments.suites}
    # cuDF goes first, in a process of its own, since each of us wants most of the GPU's memory.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        of_cudf = {
            work: process.submit(by_cudf, work, source, arguments.repeats).result()
            for work, source in sources.items()
            if work in TABLES and find_spec("pylibcudf")
        }
    heading(f"{arguments.devices}, {usable_cores()} cores")
    for work, source in sources.items():
        compare(work, source, of_cudf.get(work), arguments)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=TMPFS) as scratch:
        main(Path(scratch), suite_arguments([*TABLES, *LIMITED]))
