"""The inputs of the benchmarks. Each is made once, in a folder or else in $BENCHMARK_INPUTS."""

import os
import struct
import subprocess
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from gpusort.parallel import in_parallel, spans

TWO_KEYS = "l_shipdate,l_extendedprice:desc"
AMERICAN_DATES = "DATEFORMAT '%m/%d/%Y'"  # for DuckDB


def uniform_keys(size: int) -> np.ndarray:
    return np.random.default_rng(0).integers(2**64, size=size, dtype=np.uint64)


def npy(folder: Path, size: int) -> Path:
    return _once(folder, f"{size}/keys.npy", lambda path: np.save(path, uniform_keys(size)))


def records(folder: Path, rows: int) -> Path:
    """Of 100 random bytes each. The rows must be an even number."""

    def write(path: Path) -> None:
        path.touch()
        os.truncate(path, rows * 100)
        words = np.memmap(path, np.uint64)

        def fill(span: slice) -> None:
            words[span] = np.random.default_rng(span.start).bit_generator.random_raw(
                len(words[span])
            )

        in_parallel(fill, spans(words.size, 2**22))

    return _once(folder, f"{rows}/records.dat", write)


def lineitem(folder: Path, kind: str, scale: float) -> Path:
    """TPC-H's table, as csv or parquet."""

    return _once(folder, f"{scale:g}/lineitem.{kind}", partial(_generate_lineitem, scale, [kind]))


def lines(folder: Path, scale: float) -> Path:
    """The CSV's rows, shuffled, since they come nearly in order."""

    def shuffle(path: Path) -> None:
        subprocess.run(["shuf", lineitem(folder, "csv", scale), "-o", path], check=True)

    return _once(folder, f"{scale:g}/lines.txt", shuffle)


def events(folder: Path, rows: int, users: int) -> Path:
    """With nested structs, a list and a map, in zstd. No two have the same time."""
    import pyarrow as pa

    kinds = pa.array([f"k{number}" for number in range(12)])
    pages = pa.array([f"/items/{number}" for number in range(5_000)])

    def some(span: slice, rng: np.random.Generator) -> dict[str, object]:
        numbers = np.arange(span.start, span.stop)
        count, offsets = numbers.size, np.arange(numbers.size + 1, dtype="i4")
        times = 1_767_225_600_000_000 + rng.integers(1_000, size=count) * rows + numbers
        place = pa.StructArray.from_arrays([numbers % 640, numbers % 480], ["x", "y"])
        action = [kinds.take(rng.integers(len(kinds), size=count)), place]
        tags = np.stack([numbers % 7, numbers % 11], axis=1).ravel()
        visited = pages.take(rng.integers(len(pages), size=count))
        return {
            "user_id": rng.integers(users, size=count),
            "time": pa.array(times, pa.timestamp("us")),
            "action": pa.StructArray.from_arrays(action, ["kind", "place"]),
            "tags": pa.ListArray.from_arrays(2 * offsets, tags),
            "properties": pa.MapArray.from_arrays(offsets, pa.repeat("page", count), visited),
        }

    return _by_duckdb(folder, f"{rows}/events.parquet", some, rows, "zstd")


def lineitem_in_zstd(folder: Path, scale: float) -> Path:
    generate = partial(_generate_lineitem, scale, ["parquet", "-c", "ZSTD(3)"])
    return _once(folder, f"{scale:g}/zstd/lineitem.parquet", generate)


def documents(folder: Path, rows: int) -> Path:
    """Texts of 3 kB with their URLs, in zstd. Their words follow Zipf's law."""
    import pyarrow as pa
    import pyarrow.compute as pc

    rng, words_each = np.random.default_rng(0), 480
    letters = rng.integers(ord("a"), ord("z") + 1, (20_000, 9), np.uint8)
    lengths = rng.integers(2, 10, len(letters))
    vocabulary = pa.array(
        [own[:n].tobytes().decode() for own, n in zip(letters, lengths, strict=True)]
    )
    by_frequency = np.minimum(rng.zipf(1.3, 2**20), len(vocabulary)).astype(np.int32) - 1

    def some(span: slice, rng: np.random.Generator) -> dict[str, object]:
        count = span.stop - span.start
        words = vocabulary.take(
            by_frequency[rng.integers(2**20, size=count * words_each, dtype="i4")]
        )
        texts = pa.ListArray.from_arrays(np.arange(count + 1, dtype="i4") * words_each, words)
        sites, pages = rng.integers(50_000, size=count), rng.integers(2**60, size=count)
        urls = [
            f"https://site{a}.example/{b:x}"
            for a, b in zip(sites.tolist(), pages.tolist(), strict=True)
        ]
        return {"url": urls, "score": rng.random(count), "text": pc.binary_join(texts, " ")}

    return _by_duckdb(folder, f"{rows}/documents.parquet", some, rows, "zstd", group_rows=8_192)


def embeddings(folder: Path, rows: int) -> Path:
    """Lists of 256 floats with an id and a cluster, in Snappy."""
    import pyarrow as pa

    def some(span: slice, rng: np.random.Generator) -> dict[str, object]:
        count = span.stop - span.start
        floats = rng.random(256 * count, np.float32)
        vectors = pa.ListArray.from_arrays(np.arange(count + 1, dtype="i4") * 256, floats)
        ids = np.arange(span.start, span.stop)
        return {"id": ids, "cluster": rng.integers(4_096, size=count), "vector": vectors}

    return _by_duckdb(folder, f"{rows}/embeddings.parquet", some, rows, "snappy")


def wide(folder: Path, rows: int) -> Path:
    """200 columns of numbers, booleans and labels with nulls, in Snappy."""
    import pyarrow as pa

    labels = pa.array([f"label {number}" for number in range(20)])

    def some(span: slice, rng: np.random.Generator) -> dict[str, object]:
        count, columns = span.stop - span.start, dict[str, object]()
        for number in range(40):
            codes = pa.array(rng.integers(20, size=count), mask=rng.random(count) < 0.2)
            columns[f"count{number}"] = rng.integers(1_000, size=count, dtype=np.int32)
            columns[f"level{number}"] = rng.integers(10, size=count)
            columns[f"value{number}"] = rng.random(count, np.float32)
            columns[f"flag{number}"] = rng.random(count) < 0.3
            columns[f"label{number}"] = labels.take(codes)
        return columns

    return _by_duckdb(folder, f"{rows}/wide.parquet", some, rows, "snappy")


def small_files(folder: Path, count: int) -> Path:
    """A folder of Parquet files, each with 6,000 rows of lineitem."""
    import pyarrow.parquet as pq

    def split(path: Path) -> None:
        path.mkdir()
        whole = pq.read_table(lineitem(folder, "parquet", count / 1000))

        def write(number: int) -> None:
            pq.write_table(whole.slice(6000 * number, 6000), path / f"{number:05}.parquet")

        with ThreadPoolExecutor() as threads:
            list(threads.map(write, range(count)))

    return _once(folder, f"{count}/small-files", split)


def json_lines(folder: Path, scale: float) -> Path:
    """Of lineitem."""
    import duckdb

    def convert(path: Path) -> None:
        duckdb.sql(f"COPY (FROM '{lineitem(folder, 'parquet', scale)}') TO '{path}' (FORMAT json)")

    return _once(folder, f"{scale:g}/lineitem.jsonl", convert)


def with_american_dates(folder: Path, scale: float) -> Path:
    """Lineitem as CSV, with dates like 03/15/1995."""
    import duckdb

    def convert(path: Path) -> None:
        source = lineitem(folder, "csv", scale)
        duckdb.sql(f"COPY (FROM '{source}') TO '{path}' (FORMAT csv, {AMERICAN_DATES})")

    return _once(folder, f"{scale:g}/american.csv", convert)


def gzipped(folder: Path, scale: float) -> Path:
    """Lineitem's CSV in one member, as gzip writes it, though all cores make its blocks."""

    def pack(path: Path) -> None:
        text = memoryview(lineitem(folder, "csv", scale).read_bytes())

        def deflate(span: slice) -> bytes:
            packer = zlib.compressobj(4, wbits=-15)
            ending = zlib.Z_FINISH if span.stop == len(text) else zlib.Z_SYNC_FLUSH
            return packer.compress(text[span]) + packer.flush(ending)

        with path.open("wb") as file:
            file.write(b"\x1f\x8b\x08" + bytes(7))
            file.writelines(in_parallel(deflate, spans(len(text), 2**25)))
            file.write(struct.pack("<II", zlib.crc32(text), len(text) % 2**32))

    return _once(folder, f"{scale:g}/lineitem.csv.gz", pack)


def small_csv_files(folder: Path, scale: float, count: int) -> Path:
    """A folder of them, each with 750 kB of lineitem."""

    def split(path: Path) -> None:
        path.mkdir()
        with lineitem(folder, "csv", scale).open("rb") as whole:
            header = whole.readline()
            for number in range(count):
                rows = whole.read(750_000) + whole.readline()
                (path / f"{number:05}.csv").write_bytes(header + rows)

    return _once(folder, f"{count}/small-csv-files", split)


def _generate_lineitem(scale: float, form: list[str], path: Path) -> None:
    flags = ["-s", f"{scale:g}", "--tables", "lineitem", "--output-dir", path.parent]
    subprocess.run(["tpchgen-cli", *form, *flags], check=True, capture_output=True)


def _by_duckdb(
    folder: Path,
    name: str,
    some: Callable[[slice, np.random.Generator], dict[str, object]],
    rows: int,
    codec: str,
    group_rows: int = 122_880,
) -> Path:
    """`some` makes the columns of some rows. The row groups are DuckDB's usual ones."""
    import duckdb
    import pyarrow as pa

    def batch(start: int) -> pa.RecordBatch:
        span = slice(start, min(start + 2**14, rows))
        return pa.record_batch(some(span, np.random.default_rng(start)))

    def write(path: Path) -> None:
        with ThreadPoolExecutor() as threads, duckdb.connect() as database:
            table = pa.Table.from_batches(threads.map(batch, range(0, rows, 2**14)))
            relation = database.from_arrow(table)
            relation.write_parquet(str(path), compression=codec, row_group_size=group_rows)

    return _once(folder, name, write)


def _once(folder: Path, name: str, write: Callable[[Path], object]) -> Path:
    path = Path(os.environ.get("BENCHMARK_INPUTS", folder), name)
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        write(path)
    return path
