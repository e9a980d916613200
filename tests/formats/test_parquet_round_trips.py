"""Random tables by three writers. To each of three readers, the result is the input in order."""

import datetime
import random
from decimal import Decimal

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from parquet_files import root_of

from gpusort.formats.parquet.nesting import leaf_types
from gpusort.limits import Limits
from gpusort.pipeline.files import sort_files
from gpusort.spec import parse_spec


def integer(bits, *, signed=True):
    return lambda rng: rng.getrandbits(bits) - signed * 2 ** (bits - 1)


def decimal(digits):
    return lambda rng: Decimal(f"{rng.randrange(1 - 10**digits, 10**digits)}e-2")


def real(rng):
    return rng.choice([-0.0, float("nan"), float("-inf"), 0.5, rng.randrange(99) / 4])


def text(rng):
    return "".join(rng.choices("aé\n", k=rng.choice([0, 1, 2, 40])))


CATEGORY = pa.dictionary(pa.int32(), pa.string())
LEAVES = {
    pa.bool_(): lambda rng: rng.random() < 0.5,
    **{pa.type_for_alias(f"int{bits}"): integer(bits) for bits in (8, 64)},
    **{pa.type_for_alias(f"uint{bits}"): integer(bits, signed=False) for bits in (16, 64)},
    # Larger ones overflow in DuckDB's deltas, which pyarrow then cannot read.
    **{kind: integer(30, signed=kind == pa.int32()) for kind in (pa.int32(), pa.uint32())},
    **{pa.decimal128(digits, 2): decimal(digits) for digits in (4, 12, 30)},
    pa.float32(): real,
    pa.float64(): real,
    pa.string(): text,
    pa.large_string(): text,
    CATEGORY: text,
    pa.binary(): lambda rng: rng.randbytes(rng.randrange(5)),
    pa.binary(3): lambda rng: rng.randbytes(3),
    pa.date32(): integer(16),
    pa.time64("us"): lambda rng: datetime.time(rng.randrange(24), 1, 2, 3),
    pa.timestamp("ms"): integer(40),
    pa.timestamp("us"): integer(50),
}
ENCODINGS = {
    "BOOLEAN": ["PLAIN", "RLE"],
    "INT32": ["PLAIN", "DELTA_BINARY_PACKED"],
    "INT64": ["PLAIN", "DELTA_BINARY_PACKED"],
    "FLOAT": ["PLAIN", "BYTE_STREAM_SPLIT"],
    "DOUBLE": ["PLAIN", "BYTE_STREAM_SPLIT"],
    "BYTE_ARRAY": ["PLAIN", "DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"],
}


def random_field(rng, name, depth):
    shape = rng.choice(["leaf", "leaf", "list", "struct", "map"]) if depth else "leaf"
    if shape == "leaf":
        kind = rng.choice([*LEAVES])
    elif shape == "list":
        kind = rng.choice([pa.list_, pa.large_list])(random_field(rng, "element", depth - 1))
    elif shape == "map":
        kind = pa.map_(pa.string(), random_field(rng, "value", depth - 1))
    else:
        kind = pa.struct(random_field(rng, own, depth - 1) for own in "abc"[: rng.randint(1, 3)])
    return pa.field(name, kind, nullable=kind == CATEGORY or rng.random() < 0.8)


def random_value(rng, field, null_rate):
    kind, count = field.type, rng.choice([0, 1, 3])
    if field.nullable and rng.random() < null_rate:
        return None
    if pa.types.is_struct(kind):
        return {own.name: random_value(rng, own, null_rate) for own in kind}
    if pa.types.is_map(kind):
        return [(str(key), random_value(rng, kind.item_field, null_rate)) for key in range(count)]
    if pa.types.is_nested(kind):
        return [random_value(rng, kind.value_field, null_rate) for _ in range(count)]
    return LEAVES[kind](rng)


def random_table(rng):
    rows = rng.choice([1, 70, 300])
    fields = [random_field(rng, f"c{number}", 3) for number in range(6)]
    columns = []
    for field in fields:
        null_rate = rng.choice([0, 0.2, 0.2, 1])
        pool = [random_value(rng, field, null_rate) for _ in range(rng.choice([3, 50]))]
        columns.append(rng.choices(pool, k=rows))
    schema = pa.schema([("k", pa.int32()), *fields])
    return pa.table([rng.sample(range(rows), rows), *columns], schema=schema)


def by_pyarrow(table, path, rng, _):
    options = {
        "compression": rng.choice(["none", "snappy", "zstd", "lz4"]),
        "data_page_version": rng.choice(["1.0", "2.0"]),
        "max_rows_per_page": rng.choice([16, None]),
        "row_group_size": rng.choice([64, None]),
    }
    for flag in ("store_decimal_as_integer", "use_deprecated_int96_timestamps", "store_schema"):
        options[flag] = rng.random() < 0.5
    for flag in ("write_page_index", "write_page_checksum", "use_compliant_nested_type"):
        options[flag] = rng.random() < 0.5
    pq.write_table(table, path, **options)
    # pyarrow reads a dictionary type only from plain values or codes.
    kinds = [leaf for kind in table.schema.types for leaf in leaf_types(kind)]
    leaves = list(pq.read_metadata(path).schema)
    free = [own for own, kind in zip(leaves, kinds, strict=True) if kind != CATEGORY]
    encodings = {
        leaf.path: rng.choice(ENCODINGS.get(leaf.physical_type, ["PLAIN"]))
        for leaf in rng.sample(free, len(free) // 2)
    }
    coded = [leaf.path for leaf in leaves if leaf.path not in encodings]
    pq.write_table(table, path, use_dictionary=coded, column_encoding=encodings, **options)


def by_duckdb(table, path, rng, connection):
    options = f"parquet_version {rng.choice(['v1', 'v2'])}, field_ids 'auto'"
    pq.write_table(table, plain := path.with_name("plain.parquet"))
    connection.execute(f"copy (from '{plain}') to '{path}' ({options})")


def by_polars(table, path, rng, _):
    pq.write_table(table, plain := path.with_name("plain.parquet"))
    pl.read_parquet(plain).write_parquet(path, row_group_size=rng.choice([64, None]))


def views(path, connection):
    """Each reader's schema and rows, as text so that NaN equals NaN and the zeros differ."""
    table = pq.ParquetFile(path, page_checksum_verification=True)
    batches = [table.read_row_group(group) for group in range(table.num_row_groups)]
    frame, relation = pl.read_parquet(path), connection.sql(f"from '{path}'")
    readers = [
        (table.schema_arrow, [tuple(row.values()) for own in batches for row in own.to_pylist()]),
        (frame.schema, frame.rows()),
        (relation.types, relation.fetchall()),
    ]
    return [(schema, [(row[0], repr(row)) for row in rows]) for schema, rows in readers]


@pytest.fixture(scope="module")
def connection():
    with duckdb.connect(config={"threads": 1}) as connection:
        yield connection


@pytest.mark.parametrize(
    "devices", ["cpu:2", "simulated:2", pytest.param("cuda:0", marks=pytest.mark.gpu)]
)
@pytest.mark.parametrize("write", [by_pyarrow, by_duckdb, by_polars])
@pytest.mark.parametrize("seed", range(8))
def test_only_the_order_changes(tmp_path, opened, connection, devices, write, seed):
    rng = random.Random(f"{write.__name__} {seed}")
    source, result, group = tmp_path / "in.parquet", tmp_path / "out.parquet", opened(devices)
    write(random_table(rng), source, rng, connection)
    spec = parse_spec({"by": "k", "row_group_rows": rng.choice([None, 100])})
    spills = devices == "cpu:2" and seed % 4 == 0
    with group.within(Limits(2**22, 2**16, tmp_path) if spills else group.limits):
        sort_files([source], result, spec, group)
    assert root_of(result) == root_of(source)
    assert pq.read_metadata(result).metadata == pq.read_metadata(source).metadata
    expected = [(schema, sorted(rows)) for schema, rows in views(source, connection)]
    assert views(result, connection) == expected
