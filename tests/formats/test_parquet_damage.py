"""A damaged Parquet file fails with its name and the column. A sound one is not called damaged."""

import base64
import random

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pyarrow.parquet.encryption as encryption
import pytest
from parquet_files import (
    GROUPS,
    change_column,
    chunk_metadata,
    chunks_of,
    footer_of,
    footer_start,
    put_footer,
    sql,
)

from gpusort import GpusortError, InputError
from gpusort.formats.parquet import thrift
from gpusort.limits import Limits
from gpusort.pipeline.files import sort_files
from gpusort.spec import parse_spec

LZO, NEW_CODEC, NEW_ENCODING = 3, 50, 50


def table_of(rows):
    keys = range(rows, 0, -1)
    words = [f"word {key}" for key in keys]
    return pa.table({"k": keys, "box": [{"in": [word]} for word in words], "words": words})


@pytest.fixture
def source(tmp_path):
    return tmp_path / "in.parquet"


@pytest.fixture
def sort(opened, source, tmp_path):
    def sort(memory=2**28, **options):
        group, spec = opened("cpu:1"), parse_spec({"by": "k", **options})
        with group.within(Limits(memory, None, tmp_path)):
            sort_files([source], tmp_path / "out.parquet", spec, group)
        return tmp_path / "out.parquet"

    return sort


@pytest.mark.parametrize("memory", [2**28, 2**22], ids=["whole", "page by page"])
@pytest.mark.parametrize("leaf", ["words", "box.in.list.element"])
@pytest.mark.parametrize("place", [1, 500], ids=["header", "values"])
def test_a_damaged_page_is_named_by_its_column(sort, source, memory, leaf, place):
    options = {"write_page_checksum": True, "write_statistics": False, "max_rows_per_page": 1_000}
    pq.write_table(table_of(9_000), source, use_dictionary=False, **options)
    data, start = bytearray(source.read_bytes()), chunks_of(source)[leaf].data_page_offset + place
    data[start : start + 8] = b"\xff" * 8
    source.write_bytes(data)
    column = leaf.partition(".")[0]
    with pytest.raises(InputError, match=rf"in\.parquet' .* damaged in the column '{column}'"):
        sort(memory)


@pytest.mark.parametrize("name", [b"outer", b"inner"])
def test_a_name_that_is_not_utf_8(sort, source, name):
    pq.write_table(pa.table({"k": [1], "outer": [{"inner": 2}]}), source, store_schema=False)
    source.write_bytes(source.read_bytes().replace(name, b"\xff" + name[1:]))
    with pytest.raises(InputError, match=r"in\.parquet' .* damaged"):
        sort()


def test_a_footer_that_has_lost_a_row_group(sort, source):
    pq.write_table(table_of(4), source, row_group_size=2)
    footer = footer_of(source)
    footer[GROUPS].content.pop()
    put_footer(source, footer)
    with pytest.raises(InputError, match="lack some of its rows"):
        sort()


class Keys(encryption.KmsClient):
    def wrap_key(self, key, master_key_identifier):
        return base64.b64encode(key)


@pytest.mark.parametrize("plaintext_footer", [False, True])
def test_encrypted_files(sort, source, plaintext_footer):
    wanted = encryption.EncryptionConfiguration(
        "footer", column_keys={"secret": ["words"]}, plaintext_footer=plaintext_footer
    )
    factory = encryption.CryptoFactory(lambda _: Keys())
    properties = factory.file_encryption_properties(encryption.KmsConnectionConfig(), wanted)
    pq.write_table(table_of(3), source, encryption_properties=properties)
    with pytest.raises(InputError, match=r"(?i)encrypted") as refusal:
        sort()
    assert "damaged" not in str(refusal.value).rpartition("'")[2]


def test_a_type_that_pyarrow_lacks(sort, source):
    pl.DataFrame({"k": pl.Series([2, 1], dtype=pl.Int128)}).write_parquet(source)
    with pytest.raises(InputError, match="a type or a feature that pyarrow cannot read"):
        sort()


def test_deltas_that_are_wider_than_their_integers(sort, source):
    values = "if(i % 2 = 0, 2e9 - i, i - 2e9)"
    sql(f"copy (select ({values})::int k from range(300) t(i)) to '{source}' (parquet_version v2)")
    with pytest.raises(InputError, match="deltas of over 32 bits that pyarrow cannot"):
        sort()


def test_decimals_in_more_bytes_than_their_digits_need(sort, source):
    pq.write_table(
        pa.table({"k": pa.array([bytes(20)], pa.binary(20))}), source, store_schema=False
    )
    as_decimal = {6: thrift.i32(5), 7: thrift.i32(2), 8: thrift.i32(38)}
    change_column(source, "k", lambda node: node.with_fields(as_decimal))
    with pytest.raises(InputError, match="decimals in so many bytes that pyarrow cannot"):
        sort()


@pytest.mark.parametrize("codec", [LZO, NEW_CODEC])
def test_a_codec_that_pyarrow_lacks(sort, source, codec):
    pq.write_table(table_of(3), source, use_dictionary=False, data_page_version="1.0")
    footer = footer_of(source)
    chunk_metadata(footer)[0][2][4] = thrift.i32(codec)
    put_footer(source, footer)
    with pytest.raises(InputError, match=r"column 'words' of .* has LZO or another codec"):
        sort()
    assert pq.read_table(sort(columns="k"))["k"].to_pylist() == [1, 2, 3]


def test_an_encoding_that_pyarrow_lacks(sort, source):
    pq.write_table(table_of(3), source, use_dictionary=False, data_page_version="1.0")
    sound = source.read_bytes()
    start = chunks_of(source)["words"].data_page_offset
    header, end = thrift.decode_from(sound, start)
    header[5].content[2] = thrift.i32(NEW_ENCODING)
    source.write_bytes(sound[:start] + thrift.encode(header) + sound[end:])
    footer = footer_of(source)
    chunk_metadata(footer)[0][2][2] = thrift.list_of([thrift.i32(NEW_ENCODING)])
    put_footer(source, footer)
    with pytest.raises(InputError, match=r"column 'words' of .* an encoding that pyarrow cannot"):
        sort()


def mutated(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 5])):
        place, way = rng.randrange(len(data)), rng.random()
        if way < 0.4:
            data[place] ^= 1 << rng.randrange(8)
        elif way < 0.8:
            data[place] = rng.choice([0, 0x7F, 0x80, 0xFF, 0x19, 0x1C, rng.randrange(256)])
        else:
            data[place : place + rng.randrange(4)] = rng.randbytes(1) * rng.choice([1, 12, 2000])
    return bytes(data)


@pytest.fixture(params=["pyarrow", "duckdb"])
def sound(request, source):
    if request.param == "pyarrow":
        options = {"write_page_index": True, "bloom_filter_options": {"k": {"ndv": 9}}}
        table = table_of(6).append_column("time", pa.array(range(6), pa.timestamp("ns")))
        options |= {"use_deprecated_int96_timestamps": True, "store_schema": False}
        pq.write_table(table, source, row_group_size=3, **options)
    else:
        columns = "-i k, to_days(i::int) span, i::decimal(9, 2) d, map {i: [i::varchar]} m"
        sql(f"copy (select {columns} from range(6) t(i)) to '{source}'")
    return source.read_bytes()


def test_thrift_reads_a_mutated_footer_or_says_that_it_cannot(sound):
    rng, footer, refusals = random.Random(0), sound[footer_start(sound) : -8], 0
    assert thrift.encode(thrift.decode(footer)) == footer
    for _ in range(500):
        try:
            fields = thrift.decode(mutated(footer, rng)[: rng.choice([None, None, 99])])
        except thrift.ThriftError:
            refusals += 1
        else:
            assert thrift.decode(thrift.encode(fields)) == fields
    assert 50 < refusals < 450


def test_a_mutated_footer_gives_a_result_or_a_clear_error(sort, source, sound):
    rng, start, refusals = random.Random(1), footer_start(sound), 0
    for _ in range(60):
        footer = mutated(sound[start:-8], rng)
        source.write_bytes(sound[:start] + footer + len(footer).to_bytes(4, "little") + b"PAR1")
        try:
            sort()
        except GpusortError:
            refusals += 1
    assert 0 < refusals < 60
