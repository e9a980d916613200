"""A Parquet result has its input's own schema, whether pyarrow knows the types or not."""

import datetime
import struct
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from parquet_files import (
    change_column,
    chunk_metadata,
    chunks_of,
    column_of,
    footer_of,
    root_of,
    sql,
)

import gpusort
from gpusort.formats.parquet import thrift
from gpusort.formats.parquet.schema import (
    CONVERTED_TYPE,
    FIELD_ID,
    LOGICAL_TYPE,
    NAME,
    OPTIONAL,
    REPEATED,
    TYPE,
)
from gpusort.formats.parquet.thrift import binary, i32
from gpusort.pipeline.files import sort_files
from gpusort.spec import parse_spec

ENUM, DECIMAL, GEOMETRY, NOT_YET_INVENTED = 4, 5, 17, 99
JULIAN_1970, LAST_DAY_OF_9999 = 2_440_588, 5_373_484


@pytest.fixture
def source(tmp_path):
    return tmp_path / "in.parquet"


@pytest.fixture
def sort(lone, source, tmp_path):
    def sort(*sources, by="k", **options):
        result = tmp_path / "out.parquet"
        sort_files(sources or [source], result, parse_spec({"by": by, **options}), lone)
        return result

    return sort


def write(path, **columns):
    pq.write_table(pa.table(columns), path, store_schema=False)
    return path


def logical(number, fields=None):
    """Gives a node this logical type and no other."""
    union = thrift.struct({number: thrift.struct(fields or {})})
    return lambda node: node.without_fields(CONVERTED_TYPE).with_fields({LOGICAL_TYPE: union})


def named(node, name):
    return node.with_fields({NAME: binary(name.encode())})


def as_duckdb_sees(path):
    return sql(f"select columns(*)::varchar, typeof(columns(*)) from '{path}'")


def test_duckdb_types(sort, source):
    columns = """k, to_days(k) span, [to_hours(k), null] spans, k::variant shredded,
        (case k when 1 then {'a': [k]}::variant else 'x'::variant end) mixed,
        ('10:00:0' || k || '+00')::timetz zoned, ('POINT(1 ' || k || ')')::geometry place,
        uuid() id, ('[' || k || ']')::json json, null nothing, map {k: to_months(k)} pairs,
        -k::decimal(4, 1) small, -k::decimal(15, 1) medium, -k::decimal(25, 1) large"""
    options = (
        "geoparquet_version 'both', field_ids {k: 7, spans: {__duckdb_field_id: 8, element: 9}}"
    )
    sql(f"copy (select {columns} from (values (3), (1), (2)) t(k)) to '{source}' ({options})")
    result = sort()
    assert root_of(result) == root_of(source)
    assert as_duckdb_sees(result) == sorted(as_duckdb_sees(source))
    unordered = {name for name, chunk in chunks_of(result).items() if not chunk.is_stats_set}
    assert unordered == {"span", "spans.list.element", "place", "pairs.key_value.value"}


@pytest.mark.parametrize(("kind", "has_order"), [(ENUM, True), (NOT_YET_INVENTED, False)])
def test_leaf_types_that_arrow_lacks(sort, source, kind, has_order):
    change_column(write(source, k=[b"b", None, b"a"]), "k", logical(kind))
    result = sort()
    assert root_of(result) == root_of(source)
    group = pq.read_metadata(result).row_group(0)
    assert (group.column(0).is_stats_set, bool(group.sorting_columns)) == (has_order, has_order)
    change_column(result, "k", logical(ENUM))
    assert pq.read_table(result)["k"].to_pylist() == [b"a", b"b", None]


def test_a_group_type_and_a_time_unit_that_are_not_yet_invented(sort, source):
    write(source, k=[2, 1], group=[{"a": 5}, None], time=[20, 10])
    change_column(source, "group", logical(NOT_YET_INVENTED, {1: binary(b"its parameter")}))
    unit = thrift.struct({NOT_YET_INVENTED: thrift.struct({})})
    change_column(source, "time", logical(8, {1: thrift.boolean(True), 2: unit}))
    result = sort()
    assert root_of(result) == root_of(source)
    for name in ("group", "time"):
        change_column(result, name, lambda node: node.without_fields(LOGICAL_TYPE))
    expected = {"k": [1, 2], "group": [None, {"a": 5}], "time": [10, 20]}
    assert pq.read_table(result).to_pydict() == expected


def two_levels(node, name="array"):
    return node.with_children([named(node.children[0].children[0], name).with_repetition(REPEATED)])


def bare(node):
    return named(two_levels(node).children[0], "v")


def optional_keys(node):
    pairs = two_levels(node, "map")
    return pairs.without_fields(LOGICAL_TYPE).with_fields({CONVERTED_TYPE: i32(1)})


def list_of(kind):
    return pa.list_(pa.field("element", kind, nullable=False))


PAIR = pa.struct([("key", pa.string()), ("value", pa.int32())])
LEGACY_LISTS = {
    "two levels": (two_levels, list_of(pa.int32()), [[1, 2], None, []]),
    "of structs": (two_levels, list_of(pa.struct([("a", pa.int32())])), [[{"a": 1}], None, []]),
    "of lists": (
        lambda node: node.with_children([two_levels(two_levels(node).children[0])]),
        list_of(list_of(pa.int32())),
        [[[1], []], None, []],
    ),
    "bare": (bare, list_of(pa.int32()), [[1, 2], [3], []]),
    "map with optional keys": (
        optional_keys,
        list_of(PAIR),
        [[{"key": "a", "value": 1}], None, []],
    ),
}


def write_legacy(path, way, keys):
    change, kind, values = LEGACY_LISTS[way]
    schema = pa.schema([("k", pa.int64()), pa.field("v", kind, nullable=None in values)])
    pq.write_table(pa.table([keys, values], schema=schema), path, store_schema=False)
    change_column(path, "v", change)
    return values


@pytest.mark.parametrize("way", LEGACY_LISTS)
def test_legacy_lists(sort, source, way):
    write_legacy(source, way, [3, 1, 2])
    result = sort()
    assert root_of(result) == root_of(source)
    paths = ([own[3] for own in chunk_metadata(footer_of(path))[0]] for path in (result, source))
    assert next(paths) == next(paths)
    assert as_duckdb_sees(result) == sorted(as_duckdb_sees(source), key=lambda row: row[0])


@pytest.mark.parametrize("way", LEGACY_LISTS)
def test_legacy_lists_beside_other_files(sort, source, tmp_path, way):
    values = write_legacy(source, way, [3, 1, 2])
    modern = write(tmp_path / "modern", k=[4], v=pa.array(values[:1], LEGACY_LISTS[way][1]))
    result = sort(source, modern, write(tmp_path / "without", k=[5]))
    assert pq.read_table(result)["v"].to_pylist() == [*values[1:], values[0], values[0], None]


@pytest.mark.parametrize("length", [None, 3, 16, 20])
def test_decimals_keep_their_bytes(sort, source, length):
    numbers = [128, -129, None, 0, -1, 127, -128, 99_999]

    def stored(number):
        shortest = (number + (number < 0)).bit_length() // 8 + 1
        return number.to_bytes(length or shortest, "big", signed=True)

    def as_bytes(own):
        return pa.array([n if n is None else stored(n) for n in own], pa.binary(length or -1))

    decimal = logical(DECIMAL, {1: i32(2), 2: i32(40 if length == 20 else 5)})
    change_column(write(source, k=as_bytes(numbers)), "k", decimal)
    result = sort()
    assert root_of(result) == root_of(source)
    if length:
        statistics = chunks_of(result)["k"].statistics
        assert (statistics.min, statistics.max) == (Decimal("-1.29"), Decimal("999.99"))
    else:
        assert not chunks_of(result)["k"].is_stats_set
    change_column(result, "k", lambda node: node.without_fields(LOGICAL_TYPE))
    in_order = [*sorted(n for n in numbers if n is not None), None]
    assert pq.read_table(result)["k"].to_pylist() == as_bytes(in_order).to_pylist()


def write_int96(path, times):
    """Each is a day and its nanoseconds."""
    stored = [time and struct.pack("<qi", time[1], time[0]) for time in times]
    write(path, k=pa.array(stored, pa.binary(12)))
    change_column(path, "k", lambda node: node.without_fields(2).with_fields({TYPE: i32(3)}))
    return path


def int96_of(path):
    change_column(path, "k", lambda node: node.with_fields({TYPE: i32(7), 2: i32(12)}))
    values = pq.read_table(path)["k"].to_pylist()
    return [value and struct.unpack("<qi", value)[::-1] for value in values]


@pytest.mark.parametrize("far_day", [JULIAN_1970 + 9, LAST_DAY_OF_9999])
@pytest.mark.parametrize("nanoseconds", [1_000, 1])
def test_int96_loses_neither_years_nor_digits(sort, tmp_path, far_day, nanoseconds):
    near = [(JULIAN_1970, nanoseconds), None, (JULIAN_1970 - 1, 86_399 * 10**9 + nanoseconds)]
    far = [(far_day, 5_000), (JULIAN_1970, 0)]
    result = sort(write_int96(tmp_path / "near", near), write_int96(tmp_path / "far", far))
    assert root_of(result) == root_of(tmp_path / "near")
    assert not pq.read_metadata(result).row_group(0).sorting_columns
    assert int96_of(result) == [*sorted(filter(None, near + far)), None]


def test_int96_with_negative_nanoseconds_and_beside_a_timestamp(sort, source):
    write_int96(source, [(JULIAN_1970 - 1, 5), (JULIAN_1970, -(86_400 * 10**9) + 1)])
    other = write(source.with_name("other"), k=pa.array([0], pa.timestamp("us")))
    times = pq.read_table(sort(source, other))["k"].cast(pa.int64()).to_pylist()
    assert times == [-(86_400 * 10**9) + 1, -(86_400 * 10**9) + 5, 0]


def test_intervals_sort_by_length_with_a_month_of_30_days(sort, source):
    spans = ["31 days", "1 month", "256 days", "719 hours", "30 days", "1 millisecond", "1 year"]
    sql(f"copy (select own::interval k, own from unnest({spans}) t(own)) to '{source}'")
    result = sort(by="k:desc")
    assert pq.read_table(result)["own"].to_pylist() == [spans[i] for i in (6, 2, 0, 1, 4, 3, 5)]
    assert not pq.read_metadata(result).row_group(0).sorting_columns


def test_old_format_versions_and_stored_arrow_types(sort, source):
    table = pa.table(
        {
            "k": pa.array([2**32 - 1, 1], pa.uint32()),
            "seconds": pa.array([1, 2], pa.timestamp("s", "Asia/Tokyo")),
            "nanoseconds": pa.array([1000, 2000], pa.timestamp("ns")),
            "day": pa.array([datetime.date(2020, 1, 1), None], pa.date64()),
            "narrow": pa.array([Decimal(-1), None], pa.decimal32(9)),
        }
    )
    pq.write_table(table, source, version="1.0")
    result = sort()
    assert root_of(result) == root_of(source)
    assert pq.read_metadata(result).metadata == pq.read_metadata(source).metadata
    assert pq.read_table(result).equals(pq.read_table(source).take([1, 0]))


def test_a_required_category_that_has_no_values(sort, source):
    kind = pa.struct([pa.field("a", pa.dictionary(pa.int32(), pa.string()), nullable=False)])
    pq.write_table(pa.table({"k": [2, 1], "v": pa.array([None, None], kind)}), source)
    assert pq.read_table(sort()).to_pydict() == {"k": [1, 2], "v": [None, None]}


def test_names_that_repeat_or_hold_dots(sort, source):
    arrays = [[2, 1], ["x", "y"], [0.5, 1.5], [{"b": True}, None]]
    table = pa.table(arrays, names=["a.b", "a.b", "", "a"])
    pq.write_table(table, source)
    assert pq.ParquetFile(sort(by="0")).read().equals(table.take([1, 0]))


def with_unknown_group(node):
    span, group, *others = node.children
    return node.with_children([span, logical(NOT_YET_INVENTED)(group), *others])


def test_leaves_keep_their_descriptions_as_a_schema_grows(sort, tmp_path):
    old, new = tmp_path / "day=1" / "old.parquet", tmp_path / "day=2" / "new.parquet"
    ids = "k: 1, s: {__duckdb_field_id: 2, span: 3}"
    both = "'span': to_days(5), 'v': {'a': 7}"
    for path, rows, more_ids in [
        (old, f"2::int k, {{{both}}} s, [{{'d': -1.5::decimal(4, 1)}}] l", ""),
        (
            new,
            f"1::bigint k, {{{both}, 'j': '1'::json}} s, [{{'d': 1.5::decimal(4, 1), 'n': 1}}] l, "
            "'10:00:00+00'::timetz t",
            ", t: 5",
        ),
    ]:
        path.parent.mkdir()
        sql(f"copy (select {rows}) to '{path}' (field_ids {{{ids}{more_ids}}})")
        change_column(path, "s", with_unknown_group)
    result = sort(old, new)

    def descriptions(path):
        nodes = [*root_of(path).leaves(), *column_of(path, "s").children, column_of(path, "s")]
        return {
            n.name: n.without_fields(3, 5).element for n in nodes if n.name not in (b"k", b"day")
        }

    assert descriptions(result) == descriptions(new)
    assert column_of(result, "k").element[FIELD_ID] == i32(1)
    assert column_of(result, "t").repetition == OPTIONAL
    joined = "select k, s::varchar, l::varchar, t::varchar, day from {} order by k"
    by_name = f"read_parquet(['{old}', '{new}'], union_by_name=true)"
    assert sql(joined.format(f"'{result}'")) == sql(joined.format(by_name))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (logical(GEOMETRY), logical(GEOMETRY, {1: binary(b"srid:3857")})),
        (logical(ENUM), lambda node: node),
    ],
)
def test_logical_types_that_differ_are_refused(sort, tmp_path, first, second):
    for name, change in (("a", first), ("b", second)):
        change_column(write(tmp_path / name, k=[1], v=[b"x"]), "v", change)
    with pytest.raises(
        gpusort.InputError, match=r"column 'v' has another logical type.*b' than in"
    ):
        sort(tmp_path / "a", tmp_path / "b")


def test_a_variant_that_some_files_lack_keeps_its_required_fields(sort, source, tmp_path):
    variant = "{'a': k, 'b': {'c': 'x'}, 'l': [1]}::variant"
    sql(f"copy (select k, {variant} v from (values (3::bigint), (1)) t(k)) to '{source}'")
    pq.write_table(pa.table({"k": [2]}), without := tmp_path / "without")
    result = sort(without, source)
    assert column_of(result, "v") == column_of(source, "v").with_repetition(OPTIONAL)
    first, last = sorted(as_duckdb_sees(source))
    assert as_duckdb_sees(result) == [first, ("2", None, "BIGINT", "VARIANT"), last]


def test_variants_that_are_shredded_differently_are_refused(sort, tmp_path):
    for name in "ab":
        sql(
            f"copy (select 1 k, {{'{name}': 1}}::variant v) to '{tmp_path / name}' (format parquet)"
        )
    with pytest.raises(
        gpusort.InputError, match=r"column 'v' is laid out \(shredded\) differently"
    ):
        sort(tmp_path / "a", tmp_path / "b")
