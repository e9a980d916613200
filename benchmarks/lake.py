"""The jobs of a data lake, file to file, beside DuckDB, delta-rs and shuf.

python benchmarks/lake.py [--scale 1] [--devices auto] [--repeats 3] [latest compact cluster ...]

Needs `pip install '.[delta]' duckdb tpchgen-cli`. Files go to $BENCHMARK_DIR, or /dev/shm. Scale 1
is 30 million events, 2,000 small files, TPC-H's SF3 as a Delta table, and 2 GB each of CSV and JSON
Lines.
"""

import argparse
import filecmp
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import datasets
import deltalake
import duckdb
import numpy as np
import pyarrow.parquet as pq
from measuring import medians, row, run_in_folders, suite_arguments

import gpusort

Writer = Callable[[Path], object]

SUITES = ["latest", "compact", "cluster", "convert", "shuffle"]
CLUSTER_COLUMNS = ["l_shipdate", "l_partkey", "l_suppkey"]
POINT_QUERIES = 1000


def duckdb_copy(query: str, options: str) -> Writer:
    return lambda out: duckdb.sql(f"COPY ({query}) TO '{out}' (FORMAT parquet, {options})")


def digest(files: object, columns: str = "*") -> tuple[int, int]:
    """The same for the same rows of Parquet, in any order."""
    rows = f"SELECT {columns} FROM read_parquet({files!r})"
    return duckdb.sql(f"SELECT count(*), sum(hash(own)) FROM ({rows}) AS own").fetchall()[0]


def is_in_order(files: list[Path], column: str) -> bool:
    keys = np.concatenate([pq.read_table(own, columns=[column])[0].to_numpy() for own in files])
    return bool((keys[1:] >= keys[:-1]).all())


def share_read(files: list[str], column: str, values: list[object]) -> float:
    """Of the row groups, by a query for one of these values, on average."""
    bounds = []
    for metadata in map(pq.read_metadata, files):
        leaf = metadata.schema.names.index(column)
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        bounds += [group.column(leaf).statistics for group in groups]
    ranges = [(own.min, own.max) for own in bounds]
    return float(np.mean([low <= value <= high for low, high in ranges for value in values]))


class Suites:
    def __init__(self, folder: Path, options: argparse.Namespace) -> None:
        self.folder, self.options, self.scale = folder, options, options.scale
        self._last: dict[str, tempfile.TemporaryDirectory] = {}  # by contender

    def latest(self) -> None:
        users = int(2e6 * self.scale)
        source = datasets.events(self.folder, 15 * users, users)
        newest = "row_number() OVER (PARTITION BY user_id ORDER BY time DESC) = 1"
        queries = {
            "QUALIFY": f"FROM '{source}' QUALIFY {newest}",
            "DISTINCT ON": f"SELECT DISTINCT ON (user_id) * FROM '{source}' "
            "ORDER BY user_id, time DESC",
        }
        peers = {name: duckdb_copy(query, "COMPRESSION zstd") for name, query in queries.items()}
        sort = self._sort(source, by="time:desc", per="user_id", limit=1)
        ours, theirs = self._compare(f"latest row of {users:,} users", "out.parquet", sort, peers)
        assert digest(str(ours)) == digest(str(theirs))

    def compact(self) -> None:
        count = max(1, int(2000 * self.scale))
        source = datasets.small_files(self.folder, count)
        query = f"FROM '{source}/*.parquet' ORDER BY l_shipmode, l_shipdate"
        peers = {"DuckDB": duckdb_copy(query, "PARTITION_BY l_shipmode, COMPRESSION snappy")}
        sort = self._sort(source, by="l_shipdate", partition_by="l_shipmode", part_bytes="64MiB")
        ours, theirs = self._compare(f"{count:,} files into 7 partitions", "out", sort, peers)
        assert digest(f"{ours}/*/*.parquet") == digest(f"{theirs}/*/*.parquet")
        assert all(is_in_order(sorted(own.iterdir()), "l_shipdate") for own in ours.iterdir())

    def cluster(self) -> None:
        """Both write row groups of one size, which is smaller at a smaller scale."""
        source, table = datasets.lineitem(self.folder, "parquet", 3 * self.scale), self.folder / "t"
        deltalake.write_deltalake(table, pq.read_table(source))
        group_rows, file_bytes = max(1024, int(2**17 * min(1, self.scale))), 256 * 2**20

        def z_order(out: Path) -> None:
            layout = deltalake.WriterProperties(max_row_group_size=group_rows, compression="SNAPPY")
            optimizer = deltalake.DeltaTable(out).optimize
            optimizer.z_order(CLUSTER_COLUMNS, target_size=file_bytes, writer_properties=layout)

        def sort(out: Path) -> None:
            layout = {"part_bytes": file_bytes, "row_group_rows": group_rows}
            self._sort(out, cluster=CLUSTER_COLUMNS, overwrite=True, **layout)(out)

        def copy_table(out: Path) -> None:
            shutil.copytree(table, out, copy_function=os.link)

        work = f"Delta SF{3 * self.scale:g}, clustered on 3 columns"
        results = self._compare(work, "table", sort, {"z_order": z_order}, copy_table)
        ours, theirs = (deltalake.DeltaTable(own).file_uris() for own in results)
        assert digest(ours) == digest(theirs) == digest(str(source))
        for column in CLUSTER_COLUMNS:
            values = pq.read_table(source, columns=[column])[0]
            drawn = values.take(np.random.default_rng(0).integers(len(values), size=POINT_QUERIES))
            own, other = (share_read(files, column, drawn.to_pylist()) for files in (ours, theirs))
            print(f"row groups read for one {column}: {own:.1%}, z_order {other:.1%}")

    def convert(self) -> None:
        source = datasets.lineitem(self.folder, "csv", 2.6 * self.scale)
        peers = {"DuckDB": duckdb_copy(f"FROM '{source}' ORDER BY l_shipdate", "COMPRESSION zstd")}
        work = f"{source.stat().st_size / 1e9:.2f} GB of CSV into Parquet"
        sort = self._sort(source, by="l_shipdate")
        ours, theirs = self._compare(work, "out.parquet", sort, peers)
        # Each chooses the types of the numbers itself.
        columns = "l_orderkey::BIGINT, l_extendedprice::DECIMAL(15, 2), l_shipdate, l_comment"
        assert digest(str(ours), columns) == digest(str(theirs), columns)
        assert is_in_order([ours], "l_shipdate")

    def shuffle(self) -> None:
        source = datasets.json_lines(self.folder, 0.9 * self.scale)
        peers = {"shuf": lambda out: subprocess.run(["shuf", source, "-o", out], check=True)}
        work = f"shuffle {source.stat().st_size / 1e9:.2f} GB of JSON Lines"
        ours, _ = self._compare(work, "out.jsonl", self._sort(source, shuffle=1), peers)
        with ours.open("rb") as shuffled, source.open("rb") as lines:
            assert sum(map(hash, shuffled)) == sum(map(hash, lines))
        assert not filecmp.cmp(ours, source, shallow=False)

    def _sort(self, source: Path, **options: object) -> Writer:
        return lambda out: gpusort.sort_file(source, out, devices=self.options.devices, **options)

    def _compare(
        self,
        work: str,
        result_name: str,
        sort: Writer,
        peers: dict[str, Writer],
        prepare: Writer = lambda out: None,
    ) -> tuple[Path, Path]:
        """Returns our last result, and the fastest peer's. All places for results are prepared
        before the clock starts, and earlier results are removed after it has stopped."""
        repeats, warm_ups = self.options.repeats, int(self.options.repeats > 1)

        def contender(name: str, write: Writer) -> Callable[[], object]:
            folders = [
                tempfile.TemporaryDirectory(dir=self.folder) for _ in range(warm_ups + repeats)
            ]
            for folder in folders:
                prepare(Path(folder.name, result_name))

            def run() -> object:
                earlier, self._last[name] = self._last.get(name), folders.pop()
                write(Path(self._last[name].name, result_name))
                return earlier

            return run

        contenders = [contender(*pair) for pair in ({"gpusort": sort} | peers).items()]
        ours, *others = medians(*contenders, repeats=repeats, warm_ups=warm_ups)
        fastest, peer = min(zip(others, peers, strict=True))
        times = (f"{name} {own:.2f} s" for name, own in zip(peers, others, strict=True))
        row(work, ours, fastest, ", ".join(times))
        return tuple(Path(self._last[name].name, result_name) for name in ("gpusort", peer))


if __name__ == "__main__":
    arguments = suite_arguments(SUITES)
    gpusort.argsort(np.random.default_rng(0).integers(2**63, size=2**22), devices=arguments.devices)
    run_in_folders(Suites, arguments)
