"""Binary files are refused as text, and text that only begins like one is sorted."""

import bz2
import gzip
import io
import lzma
import zipfile

import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet
import pytest
from texts import Sorter

TABLE = pa.table({"k": [3, 10, 2] * 50, "v": [str(number) for number in range(150)]})


@pytest.fixture
def sort(opened, tmp_path):
    return Sorter(opened("cpu:1"), tmp_path)


def written(write, **options):
    file = io.BytesIO()
    write(TABLE, file, **options)
    return file.getvalue()


def write_zip(_, file):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("a.csv", "k\n2\n1\n")


@pytest.mark.parametrize(
    ("kind", "data"),
    [
        ("ORC", written(pa.orc.write_table)),
        ("ORC", written(pa.orc.write_table, compression="zlib")),
        ("ORC", written(pa.orc.write_table, compression="zstd")),
        ("Avro", b'Obj\x01\x02\x16avro.schema\x0c"long"\0'),
        ("encrypted Parquet", b"PARE\x2e\0\0\0" + bytes(range(200, 0, -1))),
        ("LZ4", pa.compress(b"k\n2\n1\n", "lz4", asbytes=True)),
        ("xz", lzma.compress(b"k\n2\n1\n")),
        ("bzip2", bz2.compress(b"k\n2\n1\n", 1)),
        ("bzip2", bz2.compress(b"")),
        ("zip", written(write_zip)),
        ("parquet", written(pa.parquet.write_table)),
    ],
    ids=lambda own: own if isinstance(own, str) else "",
)
def test_a_known_format_is_refused_by_name(sort, kind, data):
    assert f"'a.csv' is {kind}" in sort.refusal("csv", data, format="csv", by="0")
    assert f"'a.gz' is {kind}" in sort.refusal("gz", gzip.compress(data), format="lines")
    assert f"'b.txt' is {kind}" in sort.refusal("txt", b"a\n", data)


@pytest.mark.parametrize("first", ["ORCID", "ORC", "ORC\0\0\0\0", "PARENT", "Obj", "BZh9", "PK"])
def test_text_may_begin_alike_and_hold_nul(sort, first):
    sort.restores("csv", [f"{first},k"], ["b\0\0,1", "a\0\0,2"], by="k")
