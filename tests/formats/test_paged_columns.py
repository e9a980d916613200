"""Parquet's columns as a GPU decodes and encodes them, held against the CPU device and pyarrow."""

import random
from decimal import Decimal
from weakref import WeakValueDictionary

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from parquet_files import (
    bloom_excludes,
    check_offset_index,
    chunk_metadata,
    chunks_of,
    footer_of,
    page_index,
    pages_of,
    put_footer,
    sql,
)
from simulated_gpu import SimulatedGpu, open_simulated

from gpusort import CapacityError, InputError
from gpusort.formats.input import Input
from gpusort.formats.parquet import thrift
from gpusort.formats.parquet.dataset import Dataset
from gpusort.formats.parquet.decoder import Decoder
from gpusort.formats.parquet.footer import Footer
from gpusort.limits import Limits
from gpusort.pipeline.files import sort_files
from gpusort.spec import parse_spec
from gpusort.tuning import Tuning

MIB = 2**20


@pytest.fixture(params=["simulated:3", pytest.param("cuda:0/3", marks=pytest.mark.gpu)])
def devices(request):
    return request.param


@pytest.fixture
def source(tmp_path):
    return tmp_path / "in.parquet"


@pytest.fixture
def sort(opened, devices, source, tmp_path):
    def sort(*sources, on=devices, limits=None, tuning=None, name="out.parquet", **options):
        group = opened(on, tuning=tuning) if tuning else opened(on)
        with group.within(limits or group.limits):
            spec = parse_spec({"by": "k", "overwrite": True} | options)
            sort.report = sort_files(sources or [source], tmp_path / name, spec, group)
        return tmp_path / name

    return sort


@pytest.fixture
def without_pyarrow(monkeypatch):
    """So that a fault of the device's decoder cannot hide behind the host's."""
    monkeypatch.delattr(Decoder, "read")
    monkeypatch.delattr(Decoder, "batches")


@pytest.fixture
def most_held(monkeypatch):
    """Tells the peak of the simulated GPUs' memory. A real one fails the job at its limit."""
    held, totals, adopt = WeakValueDictionary(), [0], SimulatedGpu.adopt

    def counted(device, array):
        whole = array.base if isinstance(array.base, np.ndarray) else array
        held[id(whole)] = whole
        totals.append(sum(getattr(own(), "nbytes", 0) for own in held.valuerefs()))
        return adopt(device, array)

    monkeypatch.setattr(SimulatedGpu, "adopt", counted)
    return lambda: max(totals)


def test_pyarrow_decodes_the_footers_of_only_one_file(sort, tmp_path, monkeypatch):
    """Three leaves make each chunk's list of encodings begin like a row group."""
    table = pa.table({"k": range(900, 0, -1), "a": ["x"] * 900, "b": [0.5] * 900})
    paths = [tmp_path / f"{number}.parquet" for number in range(3)]
    for number, path in enumerate(paths):
        pq.write_table(table[300 * number :][:300], path, row_group_size=[300, 7, 100][number])
    decoded, honest = set(), Footer.metadata.fget

    def noted(footer):
        decoded.add(footer.source.name)
        return honest(footer)

    monkeypatch.setattr(Footer, "metadata", property(noted))
    assert pq.read_table(sort(*paths)).equals(table.sort_by("k"))
    assert decoded == {str(paths[0])}


def mixed_table(rows, seed=0):
    """With runs of all lengths, in the levels and in the codes."""
    rng = np.random.default_rng(seed)

    def runs(values, size=rows):
        lengths = rng.choice([1, 1, 1, 2, 7, 9, 40, 700], size)
        return rng.integers(values, size=size).repeat(lengths)[:size]

    def strings(numbers, mask=None):
        return pa.array(numbers, mask=mask).cast(pa.string())

    offsets = np.append(0, np.cumsum(runs(4))).astype(np.int32)
    items = int(offsets[-1])
    words = strings(runs(300, items), runs(5, items) == 0)
    lists = pa.ListArray.from_arrays(
        offsets, words, mask=pa.array(np.diff(offsets) == 0) if seed else None
    )
    columns = {
        "k": np.sort(rng.integers(rows // 50 + 1, size=rows))[::-1],
        "few": pa.array(runs(5_000), mask=runs(3) == 0),
        "many": strings(rng.integers(2**60, size=rows), runs(4) == 0),
        "flag": pa.array(runs(2) > 0, mask=runs(4) == 0),
        "words": lists,
        "reals": pa.ListArray.from_arrays(offsets, rng.random(items, np.float32)),
        "box": pa.StructArray.from_arrays(
            [strings(runs(9), runs(3) == 0)], ["in"], mask=pa.array(runs(3) == 0)
        ),
    }
    return pa.table(columns)


@pytest.mark.usefixtures("without_pyarrow")
@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("codec", ["none", "snappy", "zstd"])
def test_pages_of_many_slices_and_segments(sort, source, version, codec):
    table = mixed_table(60_000, seed=version == "2.0")
    options = {"data_page_version": version, "compression": codec, "write_page_checksum": True}
    pq.write_table(table, source, row_group_size=25_000, max_rows_per_page=25_000, **options)
    result, expected = sort(device_count=1 + (codec == "zstd")), table.sort_by("k")
    assert pq.read_table(result, page_checksum_verification=True).equals(expected)
    assert pl.read_parquet(result).equals(pl.from_arrow(expected))
    assert sql(f"from '{result}' except all from '{source}'") == []


@pytest.mark.usefixtures("without_pyarrow")
@pytest.mark.parametrize("codec", ["snappy", "zstd"])
def test_large_pages_pass_through_the_host(sort, source, codec):
    pq.write_table(table := mixed_table(9_000), source, compression=codec)
    result = sort(tuning=Tuning(largest_decompressed_page=2_000, largest_compressed_page=2_000))
    assert pq.read_table(result).equals(table.sort_by("k"))


@pytest.mark.parametrize("seed", range(4))
def test_keys_order_as_on_the_cpu(sort, source, seed):
    rng = random.Random(seed)

    def column(kind, values):
        return pa.array(rng.choices([*values, None], k=400), kind)

    def prices(digits):
        most = 10**digits - 1
        numbers = [-most, -256, -1, 0, 1, 255, 256, most, rng.randrange(most)]
        return column(pa.decimal128(digits), map(Decimal, numbers))

    inner = column(pa.struct({"x": pa.int8()}), [{"x": -1}, {"x": None}, {"x": 5}])
    keys = {
        **{f"price{digits}": prices(digits) for digits in (3, 6, 16, 30)},
        "small": column(pa.uint8(), [0, 200]),
        "large": column(pa.uint64(), [1, 2**63, 2**64 - 1]),
        "real": column(pa.float32(), [float("nan"), -0.0, 0.0, -1.5, float("inf")]),
        "flag": column(pa.bool_(), [True, False]),
        "day": column(pa.date64(), [-86_400_000, 0, 86_400_000]),
        "text": column(pa.string(), ["", "a", "a\0", "é", "B"]),
        "id": column(pa.binary(2), [b"\xff\0", b"\0\xff"]),
    }
    box = pa.StructArray.from_arrays(
        [[[1]] * 400, inner], ["list", "in"], mask=keys["flag"].is_null()
    )
    table = pa.table({**keys, "box": box, "row": range(400)})
    pq.write_table(table, source, row_group_size=150, store_decimal_as_integer=seed % 2 == 0)
    for name in [*keys, "box.in.x", "text:nocase"]:
        by = name + rng.choice(["", ":desc"]) + rng.choice(["", ":nulls-first"])
        by += f",{rng.choice([*keys])}"
        orders = [pq.read_table(sort(by=by, **own))["row"] for own in ({}, {"on": "cpu:1"})]
        assert orders[0].equals(orders[1]), by


def by_duckdb(table, path):
    pq.write_table(table, other := path.with_name("other.parquet"))
    sql(f"copy (from '{other}') to '{path}'")


def in_deltas(table, path):
    pq.write_table(table, path, use_dictionary=False, column_encoding={"s": "DELTA_BYTE_ARRAY"})


@pytest.mark.parametrize(
    ("write", "options", "expected"),
    [
        (pq.write_table, {}, "ksdl"),
        (by_duckdb, {}, "ksdlc"),
        (lambda table, path: pl.from_arrow(table).write_parquet(path), {}, "ksdl"),
        (in_deltas, {}, "kdl"),
        (lambda table, path: pq.write_table(table, path, compression="gzip"), {}, ""),
        (pq.write_table, {"by": "s:natural,l:length"}, "kd"),
        (pq.write_table, {"partition_by": "s,d"}, "ksl"),
        (pq.write_table, {"output": "indices"}, "k"),
        (pq.write_table, {"output_format": "csv"}, ""),
    ],
)
def test_which_columns_are_paged(source, write, options, expected):
    prices, words = pa.array([1, 2] * 50, pa.int16()).cast(pa.decimal128(15, 2)), ["a", "b"] * 50
    columns = {"k": range(100), "s": words, "d": prices, "l": [[1]] * 100}
    write(pa.table({**columns, "c": pa.array(words).dictionary_encode()}), source)
    spec, pages = parse_spec({"by": "k", **options}), open_simulated(1).devices[0].pages
    dataset = Dataset([Input(source, "in")], spec, 1, pages, 2**30)
    paged = dataset.paged.columns if dataset.paged else []
    assert "".join(dataset.schema.names[column] for column in paged) == expected


def test_files_that_the_device_cannot_decode_are_rewritten(sort, tmp_path):
    table, paths = mixed_table(900), [tmp_path / f"{number}.parquet" for number in range(4)]
    rare = {"use_dictionary": False, "column_encoding": {"few": "DELTA_BINARY_PACKED"}}
    for path, options in zip(paths, [{}, rare, {"compression": "gzip"}, {}], strict=True):
        pq.write_table(table, path, row_group_size=400, **options)
    assert pq.read_table(sort(*paths)).equals(pa.concat_tables([table] * 4).sort_by("k"))


@pytest.mark.parametrize("group_rows", [4_000, 80_000], ids=["by the device", "by the host"])
def test_beyond_the_devices_memory(sort, source, tmp_path, group_rows):
    table = mixed_table(80_000).append_column("pad", pa.array(["x" * 150] * 80_000))
    table = table.append_column("category", table["few"].cast(pa.string()).dictionary_encode())
    pq.write_table(table, source, row_group_size=group_rows)
    result = pq.read_table(sort(limits=Limits(256 * MIB, 12 * MIB, tmp_path), device_count=1))
    assert "spill" in [phase["name"] for phase in sort.report["metrics"]["phases"]]
    plain = table.schema.set(table.num_columns - 1, pa.field("category", pa.string()))
    assert result.cast(plain).equals(table.cast(plain).sort_by("k"))


def test_strings_that_outgrow_the_plan_stay_within_the_limit(sort, source, tmp_path, most_held):
    """The footer does not show what dictionary codes stand for, so runs end before their shares."""
    rng, rows = np.random.default_rng(0), 9_000
    words = pa.DictionaryArray.from_arrays(rng.integers(2, size=rows), ["a" * 3_000, "b" * 3_000])
    table = pa.table({"k": rng.permutation(rows), "words": words})
    pq.write_table(table, source, row_group_size=600, store_schema=False)
    result = sort(limits=Limits(256 * MIB, 16 * MIB, tmp_path), device_count=1)
    assert pq.read_table(result, columns=["k"])["k"].to_pylist() == list(range(rows))
    assert most_held() <= 16 * MIB


@pytest.mark.gpu
def test_a_row_that_the_host_could_not_compress(opened, source, tmp_path):
    """A simulated GPU cannot have more memory than its host."""
    pq.write_table(pa.table({"k": [1], "long": [bytes(40 * MIB)]}), source, compression="none")
    group, spec = opened("cuda:0"), parse_spec({"by": "k", "compression": "snappy"})
    refused = pytest.raises(CapacityError, match=r"A row needs 80\.0 MiB .* the memory limit")
    with group.within(Limits(64 * MIB, 2048 * MIB, tmp_path)), refused:
        sort_files([source], tmp_path / "out.parquet", spec, group)


@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_page_indexes_bound_their_pages(sort, source, version):
    words = [None if 300 <= row < 700 else f"{row:04}" + "é" * (row % 300) for row in range(1_000)]
    table = pa.table({"k": range(1_000), "words": words, "far": ["é" * 200] * 1_000})
    pq.write_table(table, source, write_page_index=True, data_page_version=version)
    result = sort(tuning=Tuning(page_bytes=400), device_count=1)
    assert check_offset_index(result, 1) > 9
    index, pages = page_index(result, 1)
    starts = [first_row for _, _, first_row in pages]
    for number, (start, stop) in enumerate(zip(starts, [*starts[1:], None], strict=True)):
        present = [word for word in words[start:stop] if word is not None]
        least, greatest = (thrift.content_of(index[n].content[number]).decode() for n in (2, 3))
        assert index[5].content[number].content == words[start:stop].count(None)
        assert (index[1].content[number].content == b"\1") == (not present)
        assert all(least <= word <= greatest for word in present)
        assert len(greatest.encode()) <= 256
    assert page_index(result, 2)[0] is None  # no short string is known to follow these
    assert (
        pl.scan_parquet(result).filter(pl.col("words") == words[299]).collect()["k"].item() == 299
    )


def test_wide_fixed_values_stay_out_of_the_page_index(sort, source):
    """Two for each page would outgrow the pages, and wait on the host for the file's end."""
    rng = random.Random(0)
    values = pa.array([rng.randbytes(40_000) for _ in range(9)], pa.binary(40_000))
    table = pa.table({"k": range(9), "wide": values})
    pq.write_table(table, source, write_page_index=True, use_dictionary=False)
    result = sort(device_count=1)
    assert result.stat().st_size < 1.1 * values.nbytes
    assert check_offset_index(result, 1) > 1


def test_bloom_filters_hold_values_of_any_length(sort, source):
    words = ["w" * length for length in range(0, 140, 2)]
    table = pa.table({"k": range(70), "plain": words, "coded": words[::-1]})
    filters = {name: {"ndv": 70, "fpp": 0.0001} for name in table.column_names}
    pq.write_table(
        pa.concat_tables([table] * 4),
        source,
        use_dictionary=["coded"],
        bloom_filter_options=filters,
    )
    result = sort(device_count=1)
    for name in ("plain", "coded"):
        assert chunks_of(result)[name].has_dictionary_page == (name == "coded")
        excluded = [bloom_excludes(result, name, "w" * length)[0] for length in range(0, 140, 7)]
        assert excluded == [False, True] * 10
    assert [bloom_excludes(result, "k", key) for key in (69, 70)] == [[False], [True]]


@pytest.mark.parametrize(
    "options", [{"part_bytes": 200_000}, {"partition_by": "flag", "part_rows": 7_000}]
)
def test_many_row_groups_go_to_their_own_parts(sort, source, options):
    pq.write_table(table := mixed_table(30_000), source)
    folder = sort(name="parts", row_group_rows=1_000, **options)
    parts = sorted(folder.rglob("*.parquet"))
    assert len(parts) > 3
    by = ["flag", "k"] if "partition_by" in options else ["k"]
    expected = table.sort_by([(name, "ascending") for name in by])
    # The folder of nulls comes last in the order, and first by its name.
    parts.sort(key=lambda path: "HIVE" in path.parent.name)
    found = pa.concat_tables(pq.ParquetFile(part).read() for part in parts)
    assert found.equals(expected.select(found.column_names))


@pytest.mark.parametrize("damage", ["header", "values", "checksum", "rows"])
def test_damage_is_named_by_its_file_and_column(sort, source, damage):
    options = {"compression": "none", "write_page_checksum": damage == "checksum"}
    pq.write_table(
        mixed_table(5_000), source, row_group_size=1_000, use_dictionary=False, **options
    )
    data, chunk = bytearray(source.read_bytes()), chunks_of(source, 3)["many"]
    page = pages_of(source, chunk)[0]
    place = {"header": chunk.data_page_offset, "values": page.offset + 500}.get(damage)
    if damage == "checksum":
        data[page.offset + page.size - 1] ^= 1
    elif place:
        data[place : place + 40] = b"\xff" * 40
    source.write_bytes(data)
    if damage == "rows":
        footer = footer_of(source)
        chunk_metadata(footer)[3][2][5] = thrift.i64(0)
        put_footer(source, footer)
    with pytest.raises(InputError, match=r"in\.parquet' .* damaged in the column 'many'"):
        sort()


def test_leaves_that_disagree_on_their_list_are_damage(sort, source):
    """Each leaf alone is sound, but no reader could open a result that was made of them."""

    def written(lists):
        pq.write_table(pa.table({"k": [2, 1], "pairs": lists}), source, compression="none")
        return source.read_bytes(), chunks_of(source)["pairs.list.element.b"].data_page_offset

    pair = {"a": 1, "b": 2}
    (data, start), (other, _) = written([[None], [pair, None]]), written([[], [pair, None]])
    source.write_bytes(data[:start] + other[start:])
    with pytest.raises(InputError, match="damaged in the column 'pairs'"):
        sort()
