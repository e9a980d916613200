"""A Parquet result is stored as its input is, unless the options say otherwise."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from parquet_files import bloom_excludes, check_offset_index, chunks_of, page_index, pages_of, sql

import gpusort
from gpusort.formats.parquet import thrift
from gpusort.pipeline.files import sort_files
from gpusort.spec import parse_spec

KEYS = np.arange(600)[::-1]
TABLE = pa.table(
    {
        "k": KEYS,
        "even": 2 * KEYS,
        "text": [f"text {key}" for key in KEYS],
        "few": pa.array([["a", "b", None][key % 3] for key in KEYS]),
        "real": KEYS / 7,
        "flag": KEYS % 3 == 0,
        "list": [[key, None] for key in KEYS],
    }
)
IN_ORDER = TABLE.sort_by("k")


@pytest.fixture
def source(tmp_path):
    return tmp_path / "in.parquet"


@pytest.fixture
def sort(lone, source, tmp_path):
    def sort(*sources, name="out.parquet", **options):
        spec = parse_spec(
            options if {"cluster", "shuffle"} & {*options} else {"by": "k", **options}
        )
        sort_files(sources or [source], tmp_path / name, spec, lone)
        return tmp_path / name

    return sort


def data_pages(path):
    """The kind and encoding of each leaf's last page, and whether all its pages have checksums."""
    found = {name: pages_of(path, chunk) for name, chunk in chunks_of(path).items()}
    return {
        name: (pages[-1].kind, pages[-1].encoding, {page.has_checksum for page in pages})
        for name, pages in found.items()
    }


def group_rows(path):
    metadata = pq.read_metadata(path)
    return [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize(
    ("encodings", "checksums"),
    [
        ({"k": "DELTA_BINARY_PACKED", "text": "DELTA_BYTE_ARRAY", "flag": "RLE"}, True),
        ({"list.list.element": "DELTA_BINARY_PACKED", "text": "DELTA_LENGTH_BYTE_ARRAY"}, False),
        ({"real": "BYTE_STREAM_SPLIT", "even": "BYTE_STREAM_SPLIT", "flag": "PLAIN"}, True),
    ],
)
def test_encodings_page_versions_and_checksums(sort, source, encodings, checksums, version):
    options = {"data_page_version": version, "write_page_checksum": checksums}
    pq.write_table(TABLE, source, use_dictionary=["few"], column_encoding=encodings, **options)
    result = sort()
    assert data_pages(result) == data_pages(source)
    assert pq.read_table(result, page_checksum_verification=True).equals(IN_ORDER)


@pytest.mark.parametrize("has_index", [False, True])
def test_page_indexes_lead_to_their_pages(sort, source, has_index):
    keys = np.arange(90_000)[::-1]
    pq.write_table(pa.table({"v": keys % 5, "k": keys}), source, write_page_index=has_index)
    result = sort(row_group_rows=45_000)
    for chunk in chunks_of(result, 1).values():
        assert (chunk.has_column_index, chunk.has_offset_index) == (has_index, has_index)
    if has_index:
        assert check_offset_index(result, 0, 1)
        assert check_offset_index(result, 1, 1) > 1
        index, pages = page_index(result, 1, 1)
        least = [int.from_bytes(thrift.content_of(own), "little") for own in index[2].content]
        assert least == [45_000 + first_row for _, _, first_row in pages]


def test_a_first_row_group_of_nulls_does_not_set_the_layout(sort, source):
    rows = "select -i k, case when i >= 2048 then 'a' || i % 5 end word from range(4096) t(i)"
    sql(f"copy ({rows}) to '{source}' (row_group_size 2048)")
    assert not chunks_of(source)["word"].has_dictionary_page
    assert chunks_of(sort())["word"].has_dictionary_page


def test_bloom_filters(sort, source):
    filters = {name: {"ndv": 600, "fpp": 0.001} for name in ("even", "text", "list.list.element")}
    pq.write_table(TABLE, source, bloom_filter_options=filters)
    result = sort(row_group_rows=300)
    assert {name for name, own in chunks_of(result).items() if own.bloom_filter_offset} == {
        *filters
    }
    assert bloom_excludes(result, "even", 700) == [True, False]
    assert bloom_excludes(result, "even", 701) == [True, True]
    assert bloom_excludes(result, "text", "text 7") == [False, True]


def test_duckdb_finds_every_value_through_its_bloom_filters(sort, source):
    columns = """(i % 5 - 2)::tinyint tiny, (i % 5 - 2)::decimal(4, 1) price, 'a' || i % 5 word,
        to_days(30 * (i % 5)::int) span, (i % 5 / 2)::float half, (i % 5)::uinteger whole"""
    sql(f"copy (select -i k, {columns} from range(500) t(i)) to '{source}'")
    result = sort()
    assert bloom_excludes(result, "word", "a15") == [True]
    tests = [
        "tiny = -1",
        "price = -1",
        "word = 'a1'",
        "span = '30 days'",
        "half = 0.5",
        "whole = 1",
    ]
    counts = [f"(select count(*) from '{result}' where {test})" for test in tests]
    assert sql(f"select {', '.join(counts)}") == [(100,) * len(tests)]


@pytest.mark.parametrize(
    ("input_rows", "option", "expected"),
    [
        (20_000, None, [20_000, 20_000, 10_000]),
        (10_000, None, [50_000]),
        (40_000, None, [50_000]),
        (20_000, 30_000, [30_000, 20_000]),
    ],
)
def test_row_groups(sort, source, input_rows, option, expected):
    pq.write_table(pa.table({"k": np.arange(50_000)[::-1]}), source, row_group_size=input_rows)
    assert group_rows(sort(row_group_rows=option)) == expected


@pytest.mark.parametrize("codec", ["none", "snappy", "gzip", "brotli", "lz4", "zstd"])
def test_compression(sort, source, codec):
    pq.write_table(TABLE, source, compression={"k": "gzip", "text": "zstd"})
    result = sort(compression=codec)
    codecs = {chunk.compression for chunk in chunks_of(result).values()}
    assert codecs == {"UNCOMPRESSED" if codec == "none" else codec.upper()}
    assert pq.read_table(result).equals(IN_ORDER)


def test_columns_that_are_neither_keys_nor_written_are_not_decoded(sort, source):
    pq.write_table(TABLE, source, use_dictionary=False)
    data = bytearray(source.read_bytes())
    for name in ("even", "text"):
        start = chunks_of(source)[name].data_page_offset
        data[start : start + 50] = b"\xff" * 50
    source.write_bytes(data)
    result = sort(by="4", columns="list,FEW,0")
    assert pq.read_table(result).equals(IN_ORDER.select(["list", "few", "k"]))
    assert np.load(sort(name="order.npy", output="indices")).tolist() == KEYS.tolist()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"columns": "k,0"}, "columns names 'k' twice"),
        ({"columns": "kk"}, "no column 'kk'"),
        ({"columns": "few", "partition_by": "few"}, "partition_by leaves no column"),
    ],
)
def test_columns_that_cannot_be(sort, source, options, cause):
    pq.write_table(TABLE, source)
    with pytest.raises(gpusort.GpusortError, match=cause):
        sort(name="out", **options)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"by": "b,a,b", "columns": "a,b"}, ["b", "a"]),
        ({"by": "a,b,c", "columns": "c,a"}, ["a"]),
        ({"by": "a,box.x,b"}, ["a"]),
        ({"by": "a,c:length,b"}, ["a"]),
        ({"by": "a,level,b"}, ["a"]),
        ({"by": "level:text,b"}, ["level", "b"]),
        ({"by": "b", "per": "c"}, ["c", "b"]),
        ({"by": "b", "partition_by": "a"}, ["b"]),
        ({"cluster": "a,b", "per": "c"}, ["c"]),
        ({"cluster": "a,b"}, []),
        ({"shuffle": 1}, []),
    ],
)
def test_sorting_columns(sort, source, options, expected):
    level = pa.DictionaryArray.from_arrays([0, 1], ["low", "high"], ordered=True)
    columns = {"box": [{"x": 2, "y": 0}, None], "a": [1, 1], "b": [4, 3], "c": ["x", "yy"]}
    pq.write_table(pa.table({**columns, "level": level}), source)
    result = sort(name="out", **options)
    metadata = pq.read_metadata(next(result.rglob("*.parquet")) if result.is_dir() else result)
    paths = [metadata.schema.column(leaf).path for leaf in range(metadata.num_columns)]
    assert [paths[own.column_index] for own in metadata.row_group(0).sorting_columns] == expected
    assert ("a" in paths) == ("partition_by" not in options)


def test_no_bounds_hide_a_nan(sort, source):
    reals = np.where(KEYS == 7, np.nan, KEYS)
    columns = {
        "k": KEYS,
        "real": reals,
        "half": reals.astype("f2"),
        "box": [{"in": r} for r in reals],
    }
    pq.write_table(pa.table(columns), source, write_page_index=True)
    out = sort(row_group_rows=300)
    for name in ("real", "half", "box.in"):
        with_nan, without = (chunks_of(out, group)[name] for group in (0, 1))
        assert (with_nan.statistics.has_min_max, with_nan.has_column_index) == (False, False)
        assert (with_nan.statistics.null_count, without.statistics.has_min_max) == (0, True)
    assert sql(f"select k from '{out}' where real > 1000") == [(7,)]


def test_views_in_a_list_of_structs(sort, tmp_path):
    """As Polars has them."""
    lists = [[{"s": str(key)}, None] if key % 3 else None for key in KEYS]
    kind = pa.list_(pa.struct({"s": pa.string_view()}))
    table = pa.table({"k": KEYS, "v": pa.array(lists, kind)})
    with pa.ipc.new_file(tmp_path / "in.arrow", table.schema) as writer:
        writer.write_table(table)
    assert pq.read_table(sort(tmp_path / "in.arrow"))["v"].to_pylist() == lists[::-1]


def test_codes_below_null_structs_join_plain_strings(sort, source, tmp_path):
    coded = pa.struct([pa.field("s", pa.dictionary(pa.int32(), pa.string()), nullable=False)])
    pq.write_table(pa.table({"k": [2], "v": pa.array([None], coded)}), source)
    pq.write_table(pa.table({"k": [1], "v": [{"s": "a"}]}), other := tmp_path / "other.parquet")
    assert pq.read_table(sort(source, other))["v"].to_pylist() == [{"s": "a"}, None]
