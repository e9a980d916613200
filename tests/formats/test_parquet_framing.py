"""The host's half of a GPU's chunks: pages, checksums, page indexes and bloom filters.

The values are encoded here in Python, in the form in which a GPU hands them over.
"""

import random
from itertools import pairwise

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from parquet_files import bloom_excludes, check_offset_index, page_index, sql

from gpusort.devices.pages import Page, Values, code_bits
from gpusort.formats.input import Input
from gpusort.formats.output import new_file
from gpusort.formats.parquet import file_parts, thrift
from gpusort.formats.parquet.by_pyarrow import usual_schema
from gpusort.formats.parquet.chunks import GREATEST, STATISTICS
from gpusort.formats.parquet.dataset import Dataset
from gpusort.formats.parquet.encoder import ParquetEncoder
from gpusort.formats.parquet.layout import Layout
from gpusort.formats.parquet.pages import leaf_of, write_chunk
from gpusort.formats.parquet.result_schema import describe
from gpusort.formats.parquet.writer import device_leaves
from gpusort.spec import parse_spec

ROWS, PAGE_ROWS = 43, 16


def plain(values):
    def encoded(value):
        if isinstance(value, str):
            return len(value).to_bytes(4, "little") + value.encode()
        if isinstance(value, float):
            return np.float64(value).tobytes()
        return value.to_bytes(8, "little", signed=True)

    return np.frombuffer(b"".join(encoded(own) for own in values if own is not None), np.uint8)


def as_from_a_gpu(column, *, coded):
    present = [value for value in column if value is not None]
    levels = np.packbits([value is not None for value in column], bitorder="little")
    common = len(present), levels if None in column else None
    bounds = [plain([min(present)]), plain([max(present)])] if present else []
    if not (coded and present):
        spans = pairwise([*range(0, ROWS, PAGE_ROWS), ROWS])
        return Values(*common, [Page(range(a, b), plain(column[a:b])) for a, b in spans], bounds)
    distinct = list(dict.fromkeys(present))
    codes = np.array([*map(distinct.index, present), *[0] * (-len(present) % 8)])
    bits = codes[:, None] >> np.arange(code_bits(len(distinct))) & 1
    page = Page(range(ROWS), np.packbits(bits, bitorder="little"))
    return Values(*common, [page], bounds, plain(distinct), len(distinct))


@pytest.mark.parametrize("has_v2_pages", [False, True])
@pytest.mark.parametrize("coded", [False, True])
@pytest.mark.parametrize("codec", ["none", "snappy", "lz4"])
def test_every_reader_understands_the_chunks(tmp_path, has_v2_pages, coded, codec):
    rng, path = random.Random(0), tmp_path / "out.parquet"
    numbers = [2 * rng.randrange(-3, 4) for _ in range(ROWS)]
    columns = {
        "required": numbers,
        "optional": numbers,
        "words": [rng.choice(["", "a", "ccc", None]) for _ in range(ROWS)],
        "gap": [None] * PAGE_ROWS + numbers[PAGE_ROWS:],
        "nothing": [None] * ROWS,
    }
    kinds = {name: pa.string() if name in ("words", "nothing") else pa.int64() for name in columns}
    schema = pa.schema(pa.field(name, kind, name != "required") for name, kind in kinds.items())
    layout = Layout(codec, has_v2_pages=has_v2_pages, has_checksums=True, has_page_index=True)
    encoder = ParquetEncoder(usual_schema(schema), [layout._replace(bloom_error=0.001)] * 5)
    chunks = [
        write_chunk(leaf_of(kinds[name], leaf), leaf, as_from_a_gpu(column, coded=coded), ROWS)
        for (name, column), (leaf,) in zip(columns.items(), encoder.leaves, strict=True)
    ]
    with new_file(path, path) as output:
        encoder.finish(output, file_parts.write_groups(output, [(chunks, ROWS)] * 2), {})

    twice = {name: column * 2 for name, column in columns.items()}
    assert pq.read_table(path, page_checksum_verification=True).to_pydict() == twice
    assert pl.read_parquet(path).to_dict(as_series=False) == twice
    assert sql(f"from '{path}'") == list(zip(*twice.values(), strict=True))
    assert [check_offset_index(path, leaf, 1) for leaf in (2, 4)] == [1 if coded else 3, 3]
    index, _ = page_index(path, 3, 1)
    assert [count.content for count in index[5].content] == ([16] if coded else [16, 0, 0])
    assert (index[1].content[0].content == b"\1") is not coded  # whether the page is all null
    assert thrift.content_of(index[2].content[-1]) == plain([-6]).tobytes()
    for name, value, is_absent in [("gap", -6, False), ("gap", 1, True), ("words", "b", True)]:
        assert bloom_excludes(path, name, value) == [is_absent] * 2
    assert bloom_excludes(path, "words", "ccc") == [False] * 2


@pytest.mark.parametrize("coded", [False, True])
@pytest.mark.parametrize("last", [2.0, float("nan")])
def test_a_chunk_with_nan_has_no_bounds(coded, last):
    root = usual_schema(pa.schema({"real": pa.float64()}))
    ((leaf,),) = ParquetEncoder(root, [Layout("none", has_page_index=True)]).leaves
    values = as_from_a_gpu(
        [None] * PAGE_ROWS + [1.0] * (ROWS - PAGE_ROWS - 1) + [last], coded=coded
    )
    chunk = write_chunk(leaf_of(pa.float64(), leaf), leaf, values, ROWS)
    has_bounds = GREATEST in chunk.metadata[STATISTICS].content
    assert has_bounds is bool(chunk.column_index) is (last == 2.0)


def by_duckdb(table, path):
    pq.write_table(table, other := path.with_name("other.parquet"))
    sql(f"copy (from '{other}') to '{path}'")


def in_deltas(table, path):
    pq.write_table(table, path, use_dictionary=False, column_encoding={"s": "DELTA_BYTE_ARRAY"})


@pytest.mark.parametrize(
    ("write", "expected"),
    [
        (pq.write_table, "kfsd"),
        (by_duckdb, "kfsd"),
        (lambda table, path: pl.from_arrow(table).write_parquet(path), "fsd"),
        (in_deltas, "kfd"),
    ],
)
def test_which_columns_a_gpu_encodes(tmp_path, write, expected):
    prices = pa.array([1, 2] * 50, pa.int16()).cast(pa.decimal128(15, 2))
    table = pa.table({"k": range(100), "f": [0.5] * 100, "s": ["a", "b"] * 50, "d": prices})
    write(table.append_column("list", pa.array([[1]] * 100)), path := tmp_path / "in.parquet")
    dataset = Dataset([Input(path, "in")], parse_spec({"by": "k"}), 1)
    encoder = ParquetEncoder(*describe(dataset.schema, range(5), dataset.files, None))
    chosen = device_leaves(dataset.schema.types, encoder.leaves, {0})
    assert "".join(dataset.schema.names[column] for column in chosen) == expected
