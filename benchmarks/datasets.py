"""The inputs of the benchmarks. Each is made once, in a folder or else in $BENCHMARK_INPUTS."""

import os
import subprocess
from collections.abc import Callable
from pathlib import Path

import numpy as np

TWO_KEYS = "l_shipdate,l_extendedprice:desc"


def uniform_keys(size: int) -> np.ndarray:
    return np.random.default_rng(0).integers(2**64, size=size, dtype=np.uint64)


def npy(folder: Path, size: int) -> Path:
    return _once(folder, f"{size}/keys.npy", lambda path: np.save(path, uniform_keys(size)))


def records(folder: Path, rows: int) -> Path:
    """Of 100 random bytes each. The rows must be an even number."""
    return _once(
        folder, f"{rows}/records.dat", lambda path: uniform_keys(rows * 25 // 2).tofile(path)
    )


def lineitem(folder: Path, kind: str, scale: float) -> Path:
    """TPC-H's table, as csv or parquet."""

    def generate(path: Path) -> None:
        flags = ["-s", f"{scale:g}", "--tables", "lineitem", "--output-dir", path.parent]
        subprocess.run(["tpchgen-cli", kind, *flags], check=True, capture_output=True)

    return _once(folder, f"{scale:g}/lineitem.{kind}", generate)


def lines(folder: Path, scale: float) -> Path:
    """The CSV's rows, shuffled, since they come nearly in order."""

    def shuffle(path: Path) -> None:
        subprocess.run(["shuf", lineitem(folder, "csv", scale), "-o", path], check=True)

    return _once(folder, f"{scale:g}/lines.txt", shuffle)


def events(folder: Path, rows: int, users: int) -> Path:
    """With nested structs, a list and a map, in zstd. No two have the same time."""
    import duckdb

    query = f"""
        SELECT (hash(i) % {users})::BIGINT AS user_id,
            make_timestamp(1767225600000000 + (hash(i, 1) % 1000)::BIGINT * {rows} + i) AS time,
            {{'kind': 'k' || hash(i, 2) % 12, 'place': {{'x': i % 640, 'y': i % 480}}}} AS action,
            [i % 7, i % 11] AS tags,
            MAP {{'page': '/items/' || hash(i, 3) % 5000}} AS properties
        FROM range({rows}) AS numbers(i)"""
    return _once(
        folder,
        f"{rows}/events.parquet",
        lambda path: duckdb.sql(query).write_parquet(str(path), compression="zstd"),
    )


def small_files(folder: Path, count: int) -> Path:
    """A folder of Parquet files, each with 6,000 rows of lineitem."""
    import pyarrow.parquet as pq

    def split(path: Path) -> None:
        path.mkdir()
        whole = pq.read_table(lineitem(folder, "parquet", count / 1000))
        for number in range(count):
            pq.write_table(whole.slice(6000 * number, 6000), path / f"{number:05}.parquet")

    return _once(folder, f"{count}/small-files", split)


def json_lines(folder: Path, scale: float) -> Path:
    """Of lineitem."""
    import duckdb

    def convert(path: Path) -> None:
        duckdb.sql(f"COPY (FROM '{lineitem(folder, 'parquet', scale)}') TO '{path}' (FORMAT json)")

    return _once(folder, f"{scale:g}/lineitem.jsonl", convert)


def _once(folder: Path, name: str, write: Callable[[Path], object]) -> Path:
    path = Path(os.environ.get("BENCHMARK_INPUTS", folder), name)
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        write(path)
    return path
