"""What decoding Parquet will take is known before it is allocated, whatever the rows look like."""

import contextlib
import datetime
import decimal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gpusort.errors import InputError
from gpusort.formats.input import Input
from gpusort.formats.parquet.dataset import Dataset
from gpusort.formats.parquet.decoder import Decoder
from gpusort.formats.parquet.projection import Projection
from gpusort.formats.parquet.size_statistics import SizeStatistics
from gpusort.spec import parse_spec

KIB, MIB = 2**10, 2**20
ROWS = 600
WAYS = {
    "dictionary": {},
    "dictionary that overflows": {"dictionary_pagesize_limit": 99, "write_batch_size": 50},
    "plain": {"use_dictionary": False, "compression": "zstd"},
    "small pages": {"data_page_size": 999, "write_batch_size": 7, "compression": "lz4"},
    "prefixes": {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"},
    "lengths": {
        "use_dictionary": False,
        "column_encoding": "DELTA_LENGTH_BYTE_ARRAY",
        "compression": "none",
    },
}
TEXTS = [None if row % 7 == 0 else "x" * 4000 * (row > 200) + str(row % 3) for row in range(ROWS)]
SHAPES = {
    "strings": pa.array(TEXTS),
    "one string repeated": pa.array([""] * 100 + ["x" * 4000] * 500),
    "lists": pa.array([[text, None, "y"] if text else [] for text in TEXTS]),
    "structs": pa.array([{"a": text, "b": [[text], []]} if text else None for text in TEXTS]),
    "maps": pa.array([[("k", text)] for text in TEXTS], pa.map_(pa.string(), pa.string())),
}


def decoder_of(path):
    """Of every column, with none as codes."""
    (file,) = Dataset([Input(path, "in")], parse_spec({"shuffle": 1}), 1).files
    return Decoder(file, Projection(file.schema, file.schema.arrow.names))


@pytest.fixture
def written(tmp_path):
    def write(columns, **options):
        pq.write_table(pa.table(columns), path := tmp_path / "in.parquet", **options)
        return decoder_of(path), pq.read_table(path)

    return write


@pytest.fixture(params=["noted sizes", "older writer"])
def any_writer(request, monkeypatch):
    if request.param == "older writer":
        monkeypatch.setattr(SizeStatistics, "text_bytes", lambda *_: None)


@contextlib.contextmanager
def watched_pool():
    """Whatever is allocated meanwhile must be freed before the end."""
    usual = pa.default_memory_pool()
    pool = pa.proxy_memory_pool(usual)
    pa.set_memory_pool(pool)
    try:
        yield pool
    finally:
        pa.set_memory_pool(usual)


def check(decoder, expected, most_bytes=64 * KIB):
    """The batches of the only row group, which are right, small enough and not too many."""
    whole = decoder.read(range(1), threads=False)
    assert whole.equals(expected)
    assert whole.nbytes <= decoder.decoded_bytes(0)
    batches = list(decoder.batches(0, most_bytes, threads=False))
    assert pa.Table.from_batches(batches).equals(expected)
    assert all(batch.nbytes <= most_bytes or len(batch) == 1 for batch in batches)
    assert len(batches) <= 3 + 4 * whole.nbytes / most_bytes
    return batches


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("shape", SHAPES)
def test_short_rows_before_long_ones(written, any_writer, shape, way, version):
    decoder, expected = written({"v": SHAPES[shape]}, data_page_version=version, **WAYS[way])
    check(decoder, expected)
    assert decoder.decoded_bytes(0) < 8 * expected.nbytes


@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_empty_lists_before_long_ones(written, version):
    offsets = np.append(np.zeros(100, int), np.arange(51) * 20_000)
    lists = pa.ListArray.from_arrays(offsets, np.zeros(offsets[-1], int))
    decoder, expected = written({"v": lists}, data_page_version=version)
    check(decoder, expected, MIB)
    assert 20_000 * 8 < decoder.least_room(0) < 3 * MIB


def test_one_long_dictionary_entry_does_not_make_every_batch_tiny(written):
    decoder, expected = written({"v": ["a"] * 30_000 + ["x" * 100_000] + ["b"] * 30_000})
    check(decoder, expected, 128 * KIB)
    assert decoder.decoded_bytes(0) < 2 * expected.nbytes


def test_every_kind_of_column(written, any_writer):
    numbers = np.random.default_rng(0).integers(0, 99, 3000)
    texts = pa.array(numbers).cast(pa.string())
    columns = {
        "int": numbers,
        "bool": numbers > 9,
        "null": pa.nulls(3000),
        "no strings": pa.nulls(3000, pa.string()),
        "view": texts.cast(pa.string_view()),
        "large": texts.cast(pa.large_binary()),
        "decimal": [decimal.Decimal(int(number)) for number in numbers],
        "fixed": pa.array([b"abc"] * 3000, pa.binary(3)),
        "vector": pa.FixedSizeListArray.from_arrays(np.repeat(numbers, 4), 4),
        "uuid": pa.array([bytes(16)] * 3000, pa.uuid()),
    }
    check(*written(columns))


def test_ordinary_file_has_close_bounds(written, any_writer):
    numbers = np.random.default_rng(1).integers(0, 2**40, (6, 150_000))
    columns = {f"n{index}": column for index, column in enumerate(numbers)}
    decoder, expected = written(columns | {"s": pa.array(numbers[0]).cast(pa.string())})
    check(decoder, expected, MIB)
    assert decoder.decoded_bytes(0) < 1.5 * expected.nbytes
    assert decoder.least_room(0) < 28 * MIB


@pytest.mark.parametrize("size", [MIB, 4 * MIB])
def test_long_values_one_to_a_page_fit_in_32_mib(written, size):
    values = [np.random.default_rng(seed).bytes(size) for seed in range(3)]
    decoder, expected = written({"v": values}, write_batch_size=1)
    check(decoder, expected, MIB)
    assert 2 * size < decoder.least_room(0) < 7 * size


@pytest.mark.parametrize("way", ["dictionary", "plain", "prefixes"])
@pytest.mark.parametrize("is_nested", [False, True])
def test_huge_page_is_not_loaded_to_bound_it(written, any_writer, way, is_nested):
    value = "x" * 9 * MIB
    decoder, _ = written({"v": [[value] if is_nested else value]}, **WAYS[way])
    with watched_pool() as pool:
        assert decoder.decoded_bytes(0) > len(value)
        assert decoder.least_room(0) > 2 * len(value)
    assert pool.max_memory() < MIB


def test_peak_memory_of_a_small_file_that_decodes_to_much(written):
    texts = pa.DictionaryArray.from_arrays([0] * 100 + [1] * 1_900, ["", "x" * 30_000])
    decoder, _ = written({"k": np.arange(2_000), "v": texts}, store_schema=False)
    assert decoder.decoded_bytes(0) > 1_900 * 30_000
    room = decoder.least_room(0)
    with watched_pool() as pool:
        assert sum(map(len, decoder.batches(0, MIB, threads=False))) == 2_000
    assert 0 < pool.max_memory() < room + 2 * MIB < 3 * MIB


def test_dictionaries_stay_coded_across_row_groups_and_threads(written):
    names = pa.array(["x" * 500, "y", None] * 400)
    decoder, _ = written({"coded": names, "typed": names.dictionary_encode()}, row_group_size=300)
    decoder = Decoder(decoder.file, Projection(decoder.file.schema, {"coded", "typed"}, {"coded"}))

    def decode(group):
        assert decoder.decoded_bytes(group) < 16 * KIB
        assert decoder.least_room(group) < MIB
        return list(decoder.batches(group, KIB, threads=True))

    with ThreadPoolExecutor(4) as pool:
        table = pa.Table.from_batches(b for some in pool.map(decode, range(4)) for b in some)
    assert table.schema == decoder.schema
    assert table.to_pylist() == decoder.read(range(4), threads=True).to_pylist()
    assert table["coded"].to_pylist() == names.to_pylist()


def test_nested_dictionary_is_read_across_row_groups(tmp_path):
    names = pa.array(list("abcdef")).dictionary_encode()
    table = pa.table({"v": pa.ListArray.from_arrays(np.arange(7), names)})
    pq.write_table(table, path := tmp_path / "in.parquet", row_group_size=2)
    whole = decoder_of(path).read(range(3), threads=False)
    assert whole.to_pylist() == table.to_pylist()


@pytest.mark.parametrize(("year", "unit"), [(2000, "ns"), (9999, "us")])
def test_legacy_timestamps_do_not_wrap_round(written, year, unit):
    times = [[], [datetime.datetime(2000, 1, 1)], [datetime.datetime(year, 1, 1)]]
    decoder, _ = written({"v": times}, use_deprecated_int96_timestamps=True, row_group_size=2)
    assert decoder.schema[0].type.value_type.unit == unit
    assert decoder.read(range(2), threads=False)["v"].to_pylist() == times


def test_no_rows(written):
    decoder, expected = written({"v": pa.array([], pa.list_(pa.string()))})
    assert decoder.read(range(len(decoder.file.groups)), threads=False).equals(expected)
    for group in range(len(decoder.file.groups)):
        assert decoder.decoded_bytes(group) + decoder.least_room(group) < MIB
        assert not list(decoder.batches(group, KIB, threads=False))


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("way", ["dictionary", "prefixes"])
def test_damaged_pages_are_input_errors(written, tmp_path, any_writer, way, version):
    lists = [["ab", None, "abc" * row] for row in range(9)]
    decoder, _ = written({"v": lists}, data_page_version=version, compression="none", **WAYS[way])
    path, random = tmp_path / "in.parquet", np.random.default_rng(2)
    data, refusals = path.read_bytes(), 0
    for place in random.integers(4, decoder.file.groups[0].column(0).total_compressed_size, 40):
        path.write_bytes(data[:place] + random.bytes(2) + data[place + 2 :])
        try:
            decoder.decoded_bytes(0)
            if decoder.least_room(0) < 32 * MIB:
                list(decoder.batches(0, 99, threads=False))
        except InputError:
            refusals += 1
    assert refusals


@pytest.mark.parametrize("is_nested", [False, True])
def test_codes_beside_plain_strings_are_measured_as_strings(tmp_path, is_nested):
    coded, inputs = pa.DictionaryArray.from_arrays([0] * ROWS, ["x" * 4000]), []
    for name, texts in (("coded", coded), ("plain", pa.array(["y"]))):
        column = pa.ListArray.from_arrays(range(len(texts) + 1), texts) if is_nested else texts
        pq.write_table(pa.table({"v": column}), tmp_path / name)
        inputs.append(Input(tmp_path / name, name))
    decoder, _ = Dataset(inputs, parse_spec({"shuffle": 1}), 1).decoders
    assert decoder.decoded_bytes(0) > ROWS * 4000
    assert max(map(len, decoder.batches(0, 10 * 4000, threads=False))) <= 10
