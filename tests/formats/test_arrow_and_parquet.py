"""What a Parquet or Arrow result keeps, and which files are refused."""

import datetime
import decimal
import resource
import uuid

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gpusort
from gpusort.formats import table as tables
from gpusort.formats.input import Input
from gpusort.formats.parquet.footer import FooterReader
from gpusort.formats.parquet.input import ParquetInput
from gpusort.limits import Limits
from gpusort.pipeline.files import sort_files
from gpusort.spec import parse_spec

ORDER = [2, 0, 1]
PAYLOAD = {
    "list": pa.array([["a"], None, []]),
    "view": pa.array(["long enough not to be inline", "", None], pa.string_view()),
    "structs": pa.array([[{"s": "a"}], [], None]),
    "map": pa.array([[("k", 1)], None, []], pa.map_(pa.string(), pa.int8())),
    "pairs": pa.array([["a", "b"], ["c", None], ["e", "f"]], pa.list_(pa.string(), 2)),
    "coded": pa.array(["x", None, "y"]).dictionary_encode(),
    "id": pa.array([uuid.UUID(int=n).bytes for n in range(3)], pa.uuid()),
    "nothing": pa.nulls(3),
}
TABLE = pa.table({**PAYLOAD, "k": [5, 9, 1]}, metadata={"owner": "x"})
IN_MEMORY = ["cpu:2", pytest.param("cuda:0/2", marks=pytest.mark.gpu)]
in_memory = pytest.mark.parametrize("sort", IN_MEMORY, indirect=True)


@pytest.fixture
def paths(tmp_path):
    return tmp_path / "in", tmp_path / "out"


@pytest.fixture(params=[*IN_MEMORY, "spilling"])
def sort(request, opened):
    def spilling(paths, **options):
        sources = paths[0] if isinstance(paths[0], list) else [paths[0]]
        group = opened("cpu:2")
        with group.within(Limits(2**20, 2**13, paths[1].parent)):
            return sort_files(sources, paths[1], parse_spec(options), group)["metrics"]

    if request.param == "spilling":
        return spilling
    return lambda paths, **options: gpusort.sort_file(*paths, devices=request.param, **options)


def write_arrow(path, table, new=pa.ipc.new_file, **options):
    with new(path, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, max_chunksize=max(2, table.num_rows // 3))


def in_order(table, order):
    rows = table.to_pylist()
    return [rows[row] for row in order]


def test_parquet_keeps_its_schema_and_its_nested_columns(sort, paths):
    pq.write_table(TABLE, paths[0], row_group_size=2)
    sort(paths, by="k")
    before, after = map(pq.ParquetFile, paths)
    assert after.schema.equals(before.schema)
    assert after.schema_arrow.equals(before.schema_arrow, check_metadata=True)
    assert after.read().to_pylist() == in_order(TABLE, ORDER)


@pytest.mark.parametrize(
    ("new", "reader"),
    [(pa.ipc.new_file, pa.ipc.open_file), (pa.ipc.new_stream, pa.ipc.open_stream)],
)
def test_arrow_keeps_its_schema_and_its_nested_columns(sort, paths, new, reader):
    union = pa.UnionArray.from_sparse(
        pa.array([0, 1, 0], "int8"), [pa.array([1, 2, 3]), pa.array(list("abc"))]
    )
    runs = pa.RunEndEncodedArray.from_arrays([2, 3], ["r", "s"])
    views = TABLE["structs"].cast(pa.list_(pa.struct([("s", pa.string_view())])))
    table = (
        TABLE.append_column("union", union)
        .append_column("runs", runs)
        .append_column("views", views)
    )
    write_arrow(paths[0], table, new)
    sort(paths, by="k")
    result = reader(paths[1]).read_all()
    assert result.schema.equals(table.schema, check_metadata=True)
    assert result.to_pylist() == in_order(table, ORDER)


@in_memory
def test_row_groups_written_apart_make_one_file(sort, paths, monkeypatch):
    monkeypatch.setattr(tables, "GROUP_ROWS", 50)
    keys = np.random.default_rng(0).permutation(1_000)
    pq.write_table(pa.table({"k": keys, "s": [f"v{key % 7}" for key in keys]}), paths[0])
    sort(paths, by="k")
    file = pq.ParquetFile(paths[1])
    assert (file.num_row_groups, file.metadata.num_rows) == (20, 1_000)
    assert file.metadata.row_group(19).column(0).statistics.min == 950
    assert file.read().to_pydict() == {
        "k": [*range(1_000)],
        "s": [f"v{k % 7}" for k in range(1_000)],
    }


@pytest.mark.parametrize(
    "codec", ["none", "snappy", "gzip", "brotli", "lz4", "zstd", {"a": "gzip", "b": "zstd"}]
)
def test_parquet_keeps_its_codecs(sort, paths, codec):
    pq.write_table(pa.table({"a": [2, 1], "b": [3, 4]}), paths[0], compression=codec)
    sort(paths)
    before, after = (pq.read_metadata(path).row_group(0) for path in paths)
    assert [after.column(i).compression for i in (0, 1)] == [
        before.column(i).compression for i in (0, 1)
    ]


@pytest.mark.parametrize("new", [pa.ipc.new_file, pa.ipc.new_stream])
@pytest.mark.parametrize("codec", [None, "lz4", "zstd"])
def test_arrow_keeps_its_codec(sort, paths, codec, new):
    write_arrow(paths[0], pa.table({"a": np.arange(900) % 3}), new, compression=codec)
    sort(paths)
    frames = {"lz4": b"\x04\x22\x4d\x18", "zstd": b"\x28\xb5\x2f\xfd"}
    found = [name for name, magic in frames.items() if magic in paths[1].read_bytes()]
    assert found == ([codec] if codec else [])


@pytest.mark.parametrize(
    ("by", "expected"),
    [
        ("i:desc:nulls-first,s", [(2, True, True), (3, False, False)]),
        ("i,s:nocase,f", [(2, False, False)]),
        ("nan,i", []),
        ("f", [(4, False, False)]),
    ],
)
def test_sorting_columns_claim_only_what_is_true(sort, paths, by, expected):
    columns = {"pair": [{"x": 1, "y": 2}] * 2, "i": [1, None], "s": ["b", "A"], "f": [1.0, None]}
    pq.write_table(pa.table({**columns, "nan": [float("nan"), 1]}), paths[0])
    sort(paths, by=by)
    claimed = pq.read_metadata(paths[1]).row_group(0).sorting_columns
    assert list(claimed) == [pq.SortingColumn(*column) for column in expected]


@pytest.mark.parametrize("year", [2200, 9999])
def test_legacy_timestamps_stay_whole(sort, paths, year):
    times = [datetime.datetime(year, 12, 31), datetime.datetime(2020, 1, 1, 0, 0, 0, 7)]
    table = pa.table({"t": times, "nested": [[time] for time in times]})
    pq.write_table(table, paths[0], use_deprecated_int96_timestamps=True, store_schema=False)
    sort(paths, by="t")
    file = pq.ParquetFile(paths[1], coerce_int96_timestamp_unit="us")
    assert file.schema.column(0).physical_type == "INT96"
    assert file.read().to_pylist() == in_order(table, [1, 0])


def test_decimals_keep_their_physical_type(sort, paths):
    table = pa.table({"d": [decimal.Decimal("1.5"), decimal.Decimal("-2.5")]})
    pq.write_table(table, paths[0], store_decimal_as_integer=True)
    sort(paths)
    assert pq.ParquetFile(paths[1]).schema.equals(pq.ParquetFile(paths[0]).schema)


def test_dictionaries_that_differ_between_inputs(sort, tmp_path):
    sources = [tmp_path / "a.parquet", tmp_path / "b.parquet"]
    for path, values in zip(sources, (["z", "m"], ["a", "z"]), strict=True):
        pq.write_table(pa.table({"k": pa.array(values).dictionary_encode()}), path)
    sort((sources, tmp_path / "out"))
    assert pq.read_table(tmp_path / "out")["k"].to_pylist() == ["a", "m", "z", "z"]


def test_more_inputs_than_may_be_open(sort, tmp_path):
    sources = [tmp_path / str(number) for number in range(300)]
    for number, path in enumerate(sources):
        pq.write_table(pa.table({"k": [-number], "other": [0]}), path)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (psutil.Process().num_fds() + 200, limits[1]))
    try:
        sort((sources, tmp_path / "out"))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert pq.read_table(tmp_path / "out")["k"].to_pylist() == [*range(-299, 1)]


def test_the_first_input_with_rows_sets_the_codec(sort, tmp_path):
    sources, table = [tmp_path / "a", tmp_path / "b"], pa.table({"k": ["b", "a"] * 9})
    pq.ParquetWriter(sources[0], table.schema).close()
    pq.write_table(table, sources[1], compression="zstd")
    sort((sources, tmp_path / "out"))
    chunk = pq.read_metadata(tmp_path / "out").row_group(0).column(0)
    assert (chunk.compression, chunk.has_dictionary_page) == ("ZSTD", True)


def test_a_code_of_null_and_a_null_code(sort, paths):
    coded = pa.DictionaryArray.from_arrays([0, 1, None, 2], ["b", None, "a"])
    write_arrow(paths[0], pa.table({"k": coded}))
    sort(paths)
    assert pa.ipc.open_file(paths[1]).get_batch(0)["k"].indices.to_pylist() == [2, 0, 1, None]


def test_no_rows(sort, paths):
    pq.write_table(TABLE.slice(0, 0), paths[0])
    sort(paths, by="k")
    assert pq.read_table(paths[1]).equals(pq.read_table(paths[0]))


def test_indices(sort, paths):
    pq.write_table(TABLE, paths[0])
    metrics = sort(paths, by="k", output="indices")
    assert np.load(paths[1]).tolist() == ORDER
    assert sum(device["rows"] for device in metrics["devices"]) == 3


@pytest.mark.parametrize("kind", ["arrow", "parquet"])
@in_memory
def test_a_string_column_of_over_two_gibibytes(sort, paths, kind):
    chunk = pa.array([bytes([letter]) * 2**20 for letter in range(64)], pa.binary())
    table = pa.table({"k": np.arange(33 * 64)[::-1], "s": pa.chunked_array([chunk] * 33)})
    if kind == "parquet":
        pq.write_table(table, paths[0], compression="zstd")
    else:
        with pa.ipc.new_file(
            paths[0], table.schema, options=pa.ipc.IpcWriteOptions(compression="lz4")
        ) as writer:
            writer.write_table(table)
    sort(paths, by="k", limit=64)
    result = pq.read_table(paths[1]) if kind == "parquet" else pa.ipc.open_file(paths[1]).read_all()
    assert (result.schema, result["k"].to_pylist()) == (table.schema, [*range(64)])
    assert result["s"].combine_chunks().equals(chunk[::-1])


@pytest.mark.parametrize(
    ("by", "cause"),
    [
        ("list", "'list' holds nested.* no order"),
        (None, "'list' holds nested.* Name flat columns"),
        ("kk", "no column 'kk'. Did you mean 'k'"),
        ("k:nocase", "are for strings"),
        ("k:number", "for text formats"),
    ],
)
def test_keys_that_cannot_be(sort, paths, by, cause):
    pq.write_table(TABLE, paths[0])
    with pytest.raises(gpusort.GpusortError, match=cause):
        sort(paths, by=by)


@pytest.mark.parametrize("write", [lambda path, table: pq.write_table(table, path), write_arrow])
@pytest.mark.parametrize(
    "damage", [lambda data: data[:-9], lambda data: data[:9] + bytes(200) + data[209:]]
)
def test_damaged_files(sort, paths, write, damage):
    write(paths[0], pa.table({"k": ["a", "b"] * 50}))
    paths[0].write_bytes(damage(paths[0].read_bytes()))
    with pytest.raises(gpusort.InputError, match=r"in' is not an? .* truncated or damaged"):
        sort(paths)
    assert not paths[1].exists()


def test_a_page_that_fails_its_checksum(sort, paths):
    table = pa.table({"k": [2, 1], "amount": ["12 francs", "7 francs"]})
    pq.write_table(table, paths[0], compression="none", write_page_checksum=True)
    paths[0].write_bytes(paths[0].read_bytes().replace(b"12 francs", b"92 francs", 1))
    with pytest.raises(gpusort.InputError, match="CRC checksum"):
        sort(paths, by="k")


@pytest.mark.parametrize("codec", [None, "zstd"])
def test_streams_that_were_appended_to_one_file(sort, paths, codec):
    def append(**columns):
        table, options = pa.table(columns), pa.ipc.IpcWriteOptions(compression=codec)
        with paths[0].open("ab") as file:
            with pa.ipc.new_stream(file, table.schema, options=options) as stream:
                stream.write_table(table)
            file.write(bytes(16))

    for keys in (["d", "a"], ["c"], ["b", "e"]):
        append(k=pa.array(keys).dictionary_encode())
    sort(paths, by="k")
    assert pa.ipc.open_stream(paths[1]).read_all()["k"].to_pylist() == list("abcde")
    append(other=[1])
    with pytest.raises(gpusort.InputError, match="several streams, whose schemas differ"):
        sort(paths, by="k")


@pytest.mark.parametrize("kind", [pa.string(), pa.string_view(), pa.large_binary()])
@pytest.mark.parametrize("by", ["s:desc", "k"])
def test_few_valued_strings_travel_as_codes(sort, paths, monkeypatch, kind, by):
    monkeypatch.setattr(tables, "GROUP_ROWS", 140)
    strings = ["mail", None, "air"] * 100 + ["ship", "air", "rail"] * 100
    table = pa.table({"k": range(600, 0, -1), "s": pa.array(strings, kind)})
    pq.write_table(table, paths[0], row_group_size=300)
    file = ParquetInput(FooterReader().of(Input(paths[0], "in")))
    assert file.few_valued_columns({"k", "s"}) == {"s"}
    sort(paths, by=by)
    by_string = sorted(range(600), key=lambda row: strings[row] or "", reverse=True)
    result = pq.ParquetFile(paths[1])
    assert result.schema_arrow == table.schema
    assert result.read().to_pylist() == in_order(
        table, by_string if "s" in by else range(600)[::-1]
    )
    statistics = result.metadata.row_group(0).column(1).statistics
    assert statistics.max in ("ship", b"ship")


def test_a_table_among_lines(sort, tmp_path):
    sources = [tmp_path / "a.txt", tmp_path / "b"]
    sources[0].write_text("a\n")
    pq.write_table(TABLE, sources[1])
    with pytest.raises(gpusort.InputError, match="is parquet, but the first input is lines"):
        sort((sources, tmp_path / "out"))
