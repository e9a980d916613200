"""CSV, file to file, beside DuckDB and cuDF.

python benchmarks/text.py [--scale 1] [--devices auto] [--repeats 3] [csv dates gzip small_files]

Needs `pip install duckdb tpchgen-cli`, and for cuDF `pylibcudf`. Files go to $BENCHMARK_DIR, or
/dev/shm. Scale 1 is TPC-H's lineitem: 2 GB of it, 1 GB with dates like 03/15/1995, 500 MB once
gzip has packed it, and 2,000 files of 750 kB.
"""

import argparse
import tempfile
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import datasets
import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.csv
from measuring import cudf, medians, row, run_in_folders, suite_arguments

import gpusort

Writer = Callable[[Path], object]

SUITES = ["csv", "dates", "gzip", "small_files"]


def duckdb_sort(source: object, by: str, *options: str) -> Writer:
    query, written = f"FROM '{source}' ORDER BY {by.replace(':', ' ')}", ["FORMAT csv", *options]
    return lambda out: duckdb.sql(f"COPY ({query}) TO '{out}' ({', '.join(written)})")


def cudf_sort(source: Path) -> Writer:
    """By the two keys."""
    plc = cudf()
    orders = [plc.types.Order.ASCENDING, plc.types.Order.DESCENDING]

    def sort(out: Path) -> None:
        reading = plc.io.csv.CsvReaderOptions.builder(plc.io.SourceInfo([str(source)])).build()
        reading.set_dtypes({"l_shipdate": plc.DataType(plc.TypeId.TIMESTAMP_DAYS)})
        loaded = plc.io.csv.read_csv(reading)
        names, columns = loaded.column_names(False), loaded.tbl.columns()
        keys = plc.Table([columns[names.index(own)] for own in ("l_shipdate", "l_extendedprice")])
        nulls = [plc.types.NullOrder.AFTER] * len(orders)
        table = plc.sorting.stable_sort_by_key(loaded.tbl, keys, orders, nulls)
        writing = plc.io.csv.CsvWriterOptions.builder(plc.io.SinkInfo([str(out)]), table)
        plc.io.csv.write_csv(writing.names(names).rows_per_chunk(2**22).build())

    return sort


def digest(files: object) -> tuple[int, int]:
    """The same for the same lines, in any order."""
    lines = f"read_csv('{files}', columns={{line: VARCHAR}}, delim='\t', quote='', header=true)"
    return duckdb.sql(f"SELECT count(*), sum(hash(line)) FROM {lines}").fetchall()[0]


def keys_of(path: Path, by: str) -> pa.Table:
    names = [key.partition(":")[0] for key in by.split(",")]
    return pa.csv.read_csv(path, convert_options=pa.csv.ConvertOptions(include_columns=names))


class Suites:
    def __init__(self, folder: Path, options: argparse.Namespace) -> None:
        self.folder, self.options, self.scale = folder, options, options.scale

    def csv(self) -> None:
        source, by = datasets.lineitem(self.folder, "csv", 2.6 * self.scale), datasets.TWO_KEYS
        peers = {"DuckDB": duckdb_sort(source, by)}
        if find_spec("pylibcudf"):
            peers["cuDF"] = cudf_sort(source)
        self._compare(f"{_gigabytes(source)} of CSV by two keys", source, by, peers, source)

    def dates(self) -> None:
        source, by = datasets.with_american_dates(self.folder, 1.3 * self.scale), "l_shipdate"
        peers = {"DuckDB": duckdb_sort(source, by, datasets.AMERICAN_DATES)}
        self._compare(f"{_gigabytes(source)} of CSV by 03/15/1995", source, by, peers, source)

    def gzip(self) -> None:
        scale, by = 2.2 * self.scale, "l_shipdate"
        source = datasets.gzipped(self.folder, scale)
        plain = datasets.lineitem(self.folder, "csv", scale)
        peers = {"DuckDB": duckdb_sort(source, by)}
        self._compare(f"{_gigabytes(source)} of gzip CSV, to plain CSV", source, by, peers, plain)

    def small_files(self) -> None:
        count, by = max(1, int(2000 * self.scale)), "l_shipdate"
        source = datasets.small_csv_files(self.folder, 2.6 * self.scale, count)
        peers = {"DuckDB": duckdb_sort(files := f"{source}/*.csv", by)}
        self._compare(f"{count:,} CSV files", source, by, peers, files)

    def _compare(
        self, work: str, source: Path, by: str, peers: dict[str, Writer], plain: object
    ) -> None:
        """Our result must have the lines of the `plain` input, and the keys of each peer's result.
        Earlier results are removed after the clock has stopped."""
        last: dict[str, tempfile.TemporaryDirectory] = {}

        def sort(out: Path) -> None:
            gpusort.sort_file(source, out, by=by, devices=self.options.devices)

        def contender(name: str, write: Writer) -> Callable[[], object]:
            def run() -> object:
                earlier, last[name] = last.get(name), tempfile.TemporaryDirectory(dir=self.folder)
                write(Path(last[name].name, "out.csv"))
                return earlier

            return run

        repeats = self.options.repeats
        contenders = [contender(*pair) for pair in ({"gpusort": sort} | peers).items()]
        ours, *others = medians(*contenders, repeats=repeats, warm_ups=int(repeats > 1))
        times = (f"{name} {own:.2f} s" for name, own in zip(peers, others, strict=True))
        row(work, ours, min(others), ", ".join(times))
        result, *theirs = (Path(folder.name, "out.csv") for folder in last.values())
        assert digest(result) == digest(plain)
        keys = keys_of(result, by)
        assert all(keys.equals(keys_of(own, by)) for own in theirs)


def _gigabytes(path: Path) -> str:
    return f"{path.stat().st_size / 1e9:.2f} GB"


if __name__ == "__main__":
    arguments = suite_arguments(SUITES)
    gpusort.argsort(np.random.default_rng(0).integers(2**63, size=2**22), devices=arguments.devices)
    run_in_folders(Suites, arguments)
