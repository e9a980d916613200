"""A result's name never lies."""

import gzip
import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from processes import to_npy

from gpusort import OptionError
from gpusort.pipeline.files import sort_files
from gpusort.spec import parse_spec

CSV, SORTED = b"k,v\n2,b\n1,a\n", b"k,v\n1,a\n2,b\n"


@pytest.fixture
def sort(opened, tmp_path):
    def sort(name, data, out, **options):
        (tmp_path / name).write_bytes(data)
        report = sort_files([tmp_path / name], tmp_path / out, parse_spec(options), opened("cpu:2"))
        files = [tmp_path / out] if "part_rows" not in options else (tmp_path / out).iterdir()
        assert report["result_bytes"] == sum(file.stat().st_size for file in files)
        return tmp_path / out

    return sort


def unzstd(data):
    return pa.input_stream(pa.py_buffer(data), "zstd").read()


@pytest.mark.parametrize(
    ("suffix", "unpack"), [("gz", gzip.decompress), ("GZ", gzip.decompress), ("zst", unzstd)]
)
def test_a_name_that_says_compressed(sort, monkeypatch, suffix, unpack):
    monkeypatch.setattr("gpusort.formats.compression._FRAME_BYTES", 1_000)
    keys = np.arange(1_000)
    for name, data, expected in (
        ("csv", CSV, SORTED),
        ("npy", to_npy(keys[::-1]), to_npy(keys)),
        ("txt", b"", b""),
    ):
        packed = sort(f"in.{name}", data, f"out.{name}.{suffix}").read_bytes()
        assert packed
        assert unpack(packed) == expected


def test_compression_follows_the_results_name_and_not_the_inputs(sort):
    packed = gzip.compress(CSV)
    assert gzip.decompress(sort("x.csv.gz", packed, "x.csv.gz").read_bytes()) == SORTED
    assert sort("x.csv.gz", packed, "x.csv").read_bytes() == SORTED


def test_the_parts_of_a_compressed_name_are_compressed_and_can_be_replaced(sort):
    sort("in.csv", CSV, "out.csv.gz", part_rows=1)
    (part,) = sort("in.csv", CSV, "out.csv.gz", part_rows=2).iterdir()
    assert (part.name, gzip.decompress(part.read_bytes())) == ("part-00000.csv.gz", SORTED)


def test_parquet_by_the_name_that_pandas_gives_it_stays_readable(sort):
    pq.write_table(pa.table({"k": [2, 1]}), file := io.BytesIO(), compression="gzip")
    out = sort("x.parquet.gzip", file.getvalue(), "x.parquet.gzip")
    assert pq.read_table(out)["k"].to_pylist() == [1, 2]


@pytest.mark.parametrize(
    ("name", "out", "options", "cure"),
    [
        ("in.csv", "out.parquet", {"output_format": "csv"}, r"says parquet.* in \.csv, or"),
        ("in.csv", "out.csv", {"output_format": "jsonl", "part_rows": 1}, "says csv"),
        ("in.csv", "out.csv.gz", {"compression": "zstd"}, "says gzip"),
        ("in.csv", "out.csv.zst", {"compression": "none"}, "says zstd"),
        ("in.csv", "out.csv", {"compression": "snappy"}, "none, gzip, zstd"),
        ("in.csv", "out.arrow", {"compression": "gzip"}, "none, lz4, zstd"),
        ("in.csv", "out.jsonl", {"row_group_rows": 5}, "for parquet and arrow"),
        ("in.txt", "out.feather", {}, "says arrow"),
        ("in.csv", "out.csv", {"output": "indices"}, r"in \.npy"),
        ("in.csv", "out.csv.xz", {}, r"leave \.xz out"),
    ],
)
def test_a_name_that_says_something_else_is_refused(sort, tmp_path, name, out, options, cure):
    with pytest.raises(OptionError, match=cure):
        sort(name, CSV, out, **options)
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize(
    ("name", "out", "options"),
    [
        ("in.csv", "out.txt", {}),
        ("in.csv", "out.csv.sorted", {}),
        ("in.json", "out.json", {"format": "csv"}),
        ("in.txt", "out.csv", {"header": True}),
    ],
)
def test_the_inputs_own_suffix_and_others_keep_its_format(sort, name, out, options):
    assert sort(name, CSV, out, **options).read_bytes() == SORTED
