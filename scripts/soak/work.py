"""The jobs of the soak, each with the result that plain Python or NumPy gives it."""

import io
import json
import random
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq


class Case(NamedTuple):
    name: str
    data: bytes
    options: dict[str, str]
    is_right: Callable[[bytes], bool] | None  # None for bad input
    cancels: bool = False
    is_dataset: bool = False
    is_shared: bool = False  # then its result is in parts, which `is_right` gets end to end


def make_case(rng: random.Random) -> Case:
    weights = {_array: 6, _csv: 3, _lines: 3, _json_lines: 2, _parquet: 3, _latest: 2, _bad: 2}
    maker = rng.choices(list(weights), list(weights.values()))[0]
    case = maker(rng, rng.choice([0, 10, 1_000, 5_000]))
    if (is_dataset := rng.random() < 0.25) and rng.random() < 0.1:
        case = _array(rng, 25_000)  # which takes two parts
    if rng.random() < 0.06:
        case = _shared(rng)
    options = case.options | {"priority": rng.choice(["low", "normal", "high"])}
    return case._replace(options=options, cancels=rng.random() < 0.05, is_dataset=is_dataset)


def _array(rng: random.Random, rows: int) -> Case:
    keys = np.random.default_rng(rng.getrandbits(32)).integers(2**40, size=rows * 100)
    return Case("a.bin", keys.tobytes(), {"dtype": "int64"}, np.sort(keys).tobytes().__eq__)


def _shared(rng: random.Random) -> Case:
    """Of a format whose parts add up to the whole."""
    case = rng.choice([_array, _lines, _json_lines])(rng, rng.choice([10, 3_000]))
    parts = rng.choice([{"part_rows": "50000"}, {"part_bytes": "256KiB"}])
    return case._replace(options=case.options | parts | {"worker_count": "3"}, is_shared=True)


def _rows(rng: random.Random, count: int) -> tuple[list[dict[str, int]], list[dict[str, int]]]:
    rows = [{"k": rng.randrange(-99, 99), "row": row} for row in range(count + 1)]
    return rows, sorted(rows, key=lambda row: -row["k"])


def _csv(rng: random.Random, count: int) -> Case:
    before, after = (
        "".join(["k,row\n", *(f'{row["k"]},"{row["row"]}\n"\n' for row in rows)]).encode()
        for rows in _rows(rng, count)
    )
    return Case("a.csv", before, {"by": "k:desc"}, after.__eq__)


def _json_lines(rng: random.Random, count: int) -> Case:
    before, after = (
        "".join(json.dumps(row) + "\n" for row in rows).encode() for rows in _rows(rng, count)
    )
    return Case("a.jsonl", before, {"by": "k:desc"}, after.__eq__)


def _lines(rng: random.Random, count: int) -> Case:
    lines = [rng.randbytes(9).hex().encode() + b"\n" for _ in range(count)]
    return Case("a.txt", b"".join(lines), {}, b"".join(sorted(lines)).__eq__)


def _parquet(rng: random.Random, count: int) -> Case:
    (before, after), file = _rows(rng, count), io.BytesIO()
    pq.write_table(pa.Table.from_pylist(before), file)
    return Case("a.parquet", file.getvalue(), {"by": "k:desc"}, partial(_is_parquet_of, after))


def _latest(rng: random.Random, count: int) -> Case:
    """The last row of each key, from CSV into Parquet."""
    rows, _ = _rows(rng, count)
    text = "".join(["k,row\n", *(f"{row['k']},{row['row']}\n" for row in rows)])
    last = {row["k"]: row for row in rows}
    expected = [last[key] for key in sorted(last)]
    options = {"per": "k", "by": "row:desc", "limit": "1", "output_format": "parquet"}
    return Case("a.csv", text.encode(), options, partial(_is_parquet_of, expected))


def _is_parquet_of(rows: list[dict[str, int]], result: bytes) -> bool:
    return bool(pq.read_table(pa.BufferReader(result)).to_pylist() == rows)


def _bad(rng: random.Random, count: int) -> Case:
    case = rng.choice([_parquet, _csv, _json_lines])(rng, count)
    return case._replace(data=case.data[:-2], is_right=None)
