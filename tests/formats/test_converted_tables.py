"""What Parquet and Arrow results say of themselves, and the options that shape any result."""

import gzip
import io

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from samples import sort

from gpusort import InputError
from gpusort.formats.arrow_messages import codec_of

CSV = "k,zip,v\n2,01067,b\n1,9,a\n3,10115,a\n"
TABLE = pa.table({"k": [2, 1, 3], "zip": ["01067", "9", "10115"], "v": ["b", "a", "a"]})


@pytest.fixture
def convert(lone, tmp_path):
    def convert(given, out, **options):
        if isinstance(given, str):
            (source := tmp_path / "in.csv").write_text(given)
        else:
            with pa.ipc.new_stream(source := tmp_path / "in.arrows", given.schema) as writer:
                writer.write_table(given)
        sort(lone, [source], tmp_path / out, **options)
        return tmp_path / out

    return convert


@pytest.mark.parametrize(
    ("options", "claimed"),
    [
        ({"by": "v,k:desc"}, [("v", False), ("k", True)]),
        ({"by": "v,zip,k"}, [("v", False)]),  # sorted as numbers, but stored as strings
        ({"by": "zip:text"}, [("zip", False)]),
        ({"by": "v:nocase"}, []),
        ({"by": "k,v", "columns": "v"}, []),
        ({"cluster": "k,v"}, []),
    ],
)
def test_parquet_claims_only_the_order_that_its_values_have(convert, options, claimed):
    metadata = pq.read_metadata(convert(CSV, "out.parquet", **options))
    names, columns = metadata.schema.names, metadata.row_group(0).sorting_columns
    assert [(names[own.column_index], own.descending) for own in columns] == claimed


@pytest.mark.parametrize(
    ("out", "options", "codec"),
    [
        ("x.parquet", {}, "ZSTD"),
        ("x.pq", {"compression": "snappy"}, "SNAPPY"),
        ("x.parquet.gzip", {}, "GZIP"),
    ],
)
def test_parquets_codec_and_row_groups(convert, out, options, codec):
    metadata = pq.read_metadata(convert(CSV, out, by="k", row_group_rows=2, **options))
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    assert [(own.num_rows, own.column(0).compression) for own in groups] == [(2, codec), (1, codec)]


@pytest.mark.parametrize(
    ("given", "compression", "codec"),
    [(CSV, None, "zstd"), (CSV, "none", None), (TABLE, None, None), (TABLE, "lz4", "lz4")],
    ids=["converted", "plain", "kept", "changed"],
)
def test_arrows_codec_batches_and_columns(convert, given, compression, codec):
    options = {"by": "k", "columns": "v,zip", "row_group_rows": 2, "compression": compression}
    data = convert(given, "out.arrows", **options).read_bytes()
    assert codec_of(pa.py_buffer(data)) == codec
    batches = [batch.to_pydict() for batch in pa.ipc.open_stream(data)]
    assert batches == [{"v": ["a", "b"], "zip": ["9", "01067"]}, {"v": ["a"], "zip": ["10115"]}]


def test_arrow_is_converted_with_a_codec_that_it_lacks_itself(convert):
    out = convert(TABLE, "out.csv.gz", by="k", columns="k")
    assert gzip.decompress(out.read_bytes()) == b"k\n1\n2\n3\n"


@pytest.mark.parametrize("kind", ["parquet", "arrow"])
def test_all_parts_have_one_schema_without_the_folders_columns(convert, kind):
    out = convert(CSV, "out", by="k", partition_by="v", part_rows=1, output_format=kind)
    parts = [ds.dataset(path, format=kind).to_table() for path in sorted(out.glob(f"*/*.{kind}"))]
    assert pa.concat_tables(parts).to_pydict() == {"k": [1, 3, 2], "zip": ["9", "10115", "01067"]}


def test_text_parts_are_whole_files_and_keep_the_folders_columns(convert):
    out = convert(
        CSV, "out", by="v", partition_by="k", limit=2, output_format="json", compression="gzip"
    )
    assert {
        str(path.relative_to(out)): gzip.decompress(path.read_bytes()) for path in out.glob("*/*")
    } == {
        "k=1/part-00000.json.gz": b'[\n{"k":1,"zip":"9","v":"a"}\n]\n',
        "k=2/part-00000.json.gz": b'[\n{"k":2,"zip":"01067","v":"b"}\n]\n',
    }


def test_dictionaries_that_outgrow_their_indices_together(convert):
    def batch(first):
        words = pa.array([f"w{number}" for number in range(first, first + 100)])
        return pa.record_batch(
            {"w": pa.DictionaryArray.from_arrays(pa.array(range(100), "int8"), words)}
        )

    out = convert(pa.Table.from_batches([batch(100), batch(0)]), "out.parquet", by="w:natural")
    assert pq.read_table(out)["w"].to_pylist() == [f"w{number}" for number in range(200)]


@pytest.mark.parametrize("kind", [pa.string(), pa.string_view()])
@pytest.mark.parametrize(("codes", "values"), [([0, 1, 0], ["x", None]), ([0, None, 0], ["x"])])
def test_dictionaries_that_pyarrow_would_not_write(convert, kind, codes, values):
    coded = pa.DictionaryArray.from_arrays(pa.array(codes), pa.array(values, kind))
    out = convert(TABLE.append_column("w", coded), "out.parquet", by="k")
    assert pq.read_table(out)["w"].to_pylist() == [None, "x", "x"]


def test_a_type_that_parquet_lacks_is_refused_by_its_column(convert):
    table = TABLE.append_column("nothing", pa.array([{}] * 3))
    with pytest.raises(InputError, match="'nothing' is struct<>, which Parquet cannot hold"):
        convert(table, "out.parquet", by="k")
    assert pq.read_table(convert(table, "out.parquet", by="k", columns="k"))["k"].to_pylist() == [
        1,
        2,
        3,
    ]


@pytest.mark.parametrize(("text", "names"), [("k,v\n", ["k", "v"]), ("", [])])
def test_no_rows_make_a_readable_file(convert, text, names):
    table = pq.read_table(io.BytesIO(convert(text, "out.parquet").read_bytes()))
    assert (table.column_names, len(table)) == (names, 0)
