"""A Parquet result holds the values and the statistics that pyarrow's own writer would give it."""

import decimal
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gpusort.formats import table as tables
from gpusort.formats.parquet.decoder import Decoder
from gpusort.pipeline.files import sort_files
from gpusort.spec import parse_spec
from gpusort.tuning import Tuning

GROUP_ROWS = 250
SMALL_PAGES = Tuning(page_bytes=100)
GPU = pytest.param("cuda:0", marks=pytest.mark.gpu)


def whole(bits, *, signed=True):
    return lambda rng: rng.getrandbits(bits) - signed * 2 ** (bits - 1)


def digits(count):
    return lambda rng: decimal.Decimal(f"{rng.randrange(1 - 10**count, 10**count)}e-1")


def real(rng):
    return rng.choice([0.0, -0.0, float("nan"), float("inf"), rng.gauss(0, 1), rng.random()])


ENCODED = {
    **{pa.type_for_alias(f"int{bits}"): whole(bits) for bits in (8, 16, 32, 64)},
    **{pa.type_for_alias(f"uint{bits}"): whole(bits, signed=False) for bits in (8, 32, 64)},
    **{pa.decimal128(count, 1): digits(count) for count in (3, 15, 38)},
    pa.decimal256(60, 1): digits(60),
    pa.float32(): real,
    pa.float64(): real,
    pa.date32(): whole(16),
    pa.time32("ms"): whole(20, signed=False),
    pa.time64("ns"): whole(40, signed=False),
    pa.timestamp("us", "UTC"): whole(50),
    pa.duration("ns"): whole(64),
    pa.string(): lambda rng: "".join(rng.choices("aé\0", k=rng.randrange(9))),
    pa.binary(): lambda rng: rng.randbytes(rng.choice([0, 1, 30, 30, 5_000])),
    pa.binary(3): lambda rng: rng.randbytes(3),
    pa.bool_(): lambda rng: rng.random() < 0.5,
    pa.date64(): lambda rng: 86_400_000 * rng.randrange(-9, 9),
    pa.timestamp("s"): whole(30),
    pa.list_(pa.int8()): lambda rng: [1] * rng.randrange(3),
}
OTHERS = {pa.dictionary(pa.int16(), pa.string()): lambda rng: str(rng.random())}


def random_table(rng, makers, rows):
    fields, columns = [pa.field("k", pa.int32())], [rng.sample(range(rows), rows)]
    for kind in rng.sample([*makers], len(makers)):
        pool = [makers[kind](rng) for _ in range(rng.choice([1, 5, 40, rows]))]
        pool = rng.choice([pool, pool, pool + [None] * len(pool), [None]])
        fields.append(pa.field(str(kind), kind, None in pool or rng.random() < 0.5))
        columns.append(rng.choices(pool, k=rows))
    return pa.table(columns, schema=pa.schema(fields))


def has_nan(column):
    return pa.types.is_floating(column.type) and any(own != own for own in column.to_pylist())


def contents(path):
    """As text, so that NaN equals NaN and the zeros differ. Only pyarrow has bounds beside NaN."""
    opened, found = pq.ParquetFile(path), []
    for number in range(opened.num_row_groups):
        group, rows = opened.metadata.row_group(number), opened.read_row_group(number)
        with_nan = {name for name in rows.column_names if has_nan(rows[name])}
        for chunk in map(group.column, range(group.num_columns)):
            own = chunk.statistics
            has_bounds = own.has_min_max and chunk.path_in_schema not in with_nan
            found.append(repr(has_bounds and (own.min_raw, own.max_raw)) + f"{own.null_count}")
    for column in opened.read().columns:
        is_time = pa.types.is_temporal(column.type)
        found.append(
            repr((column.cast(f"i{column.type.byte_width}") if is_time else column).to_pylist())
        )
    return found, opened.schema, opened.schema_arrow


@pytest.fixture
def paths(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "GROUP_ROWS", GROUP_ROWS)
    return tmp_path / "in", tmp_path / "out"


@pytest.mark.parametrize("devices", ["cpu:2", "simulated:2", GPU])
@pytest.mark.parametrize("seed", range(12))
def test_random_tables(paths, tmp_path, opened, devices, seed):
    rng = random.Random(seed)
    options = {
        "compression": ["none", "snappy", "gzip", "brotli", "lz4", "zstd"][seed % 6],
        "store_decimal_as_integer": rng.random() < 0.5,
        "use_dictionary": rng.random() < 0.8,
    }
    table = random_table(rng, ENCODED | OTHERS, rng.choice([1, 9, 603]))
    pq.write_table(table, paths[0], row_group_size=200, **options)
    sort_files(paths[:1], paths[1], parse_spec({"by": "k"}), opened(devices, tuning=SMALL_PAGES))
    pq.write_table(table.sort_by("k"), tmp_path / "own", row_group_size=GROUP_ROWS, **options)
    assert contents(paths[1]) == contents(tmp_path / "own")


@pytest.mark.parametrize("devices", ["simulated:1", GPU])
def test_a_gpu_decodes_and_encodes_the_usual_types_itself(paths, monkeypatch, opened, devices):
    monkeypatch.delattr(Decoder, "read")
    monkeypatch.delattr(Decoder, "batches")
    monkeypatch.delattr(tables.Table, "download")
    table = random_table(random.Random(0), ENCODED, 300)
    pq.write_table(table.append_column("few", pa.array(["a", "b"] * 150)), paths[0])
    sort_files(paths[:1], paths[1], parse_spec({"by": "k"}), opened(devices))
    group = pq.read_metadata(paths[1]).row_group(0)
    coded = [group.column(index).has_dictionary_page for index in (0, group.num_columns - 1)]
    assert coded == [False, True]
