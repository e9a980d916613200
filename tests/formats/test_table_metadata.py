"""A table's metadata is kept, and what it says of the rows stays true."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gpusort
from gpusort.limits import Limits
from gpusort.pipeline.files import sort_files
from gpusort.spec import parse_spec

SPARK = b"org.apache.spark.sql.parquet.row.metadata"
UNNAMED = "__index_level_0__"


def write(path, table):
    if path.suffix == ".parquet":
        pq.write_table(table, path, row_group_size=2_000)
    else:
        with pa.ipc.new_file(path, table.schema) as writer:
            writer.write_table(table, max_chunksize=2_000)


def read(path):
    return pq.read_table(path) if path.suffix == ".parquet" else pa.ipc.open_file(path).read_all()


@pytest.fixture(params=[".parquet", ".arrow"])
def sort(request, opened, tmp_path):
    def sort(*tables, by="k", **options):
        sources = [tmp_path / f"{number}{request.param}" for number in range(len(tables))]
        for path, table in zip(sources, tables, strict=True):
            write(path, table)
        result, group = tmp_path / f"out{request.param}", opened("cpu:2")
        with group.within(Limits(2**21, 2**17, tmp_path)):
            sort_files(sources, result, parse_spec({"by": by, **options}), group)
        return read(result)

    return sort


def frame(index, *, name=None, dtype="int64", **columns):
    """As pandas writes it. The `index` is a range, or the name of a column."""
    if isinstance(index, range):
        index = {"kind": "range", "name": name} | {
            part: getattr(index, part) for part in ("start", "stop", "step")
        }
    entries = [{"name": own, "field_name": own, "numpy_type": dtype} for own in columns]
    described = json.dumps({"index_columns": [index], "columns": entries})
    return pa.table(columns, metadata={"pandas": described})


def described(table, key=b"pandas"):
    return json.loads(table.schema.metadata[key])


@pytest.mark.parametrize(
    ("index", "name", "column"),
    [(range(100, 103), None, UNNAMED), (range(3), "id", "id"), (range(9, 0, -3), "k", UNNAMED)],
)
def test_rows_keep_their_labels(sort, index, name, column):
    result = sort(frame(index, name=name, k=[30, 10, 20]))
    assert result.to_pydict() == {"k": [10, 20, 30], column: [index[1], index[2], index[0]]}
    assert described(result)["index_columns"] == [column]
    assert described(result)["columns"][-1]["name"] == name
    assert not result.field(column).metadata


def test_labels_of_several_inputs_in_many_batches(sort):
    first, second = range(30_000), range(30_000, 40_000)
    result = sort(*(frame(own, k=[-label for label in own]) for own in (first, second)))
    assert result[UNNAMED].to_pylist() == list(range(40_000))[::-1]


def test_a_range_joins_an_index_that_is_a_column(sort):
    result = sort(frame(range(2), k=[3, 1]), frame(UNNAMED, k=[2], **{UNNAMED: [77]}))
    assert result[UNNAMED].to_pylist() == [1, 77, 0]
    assert described(result)["index_columns"] == [UNNAMED]


def test_labels_are_a_key_only_by_name(sort):
    table = frame(range(5, 8), name="id", k=[2, 1, 2])
    assert sort(table, by=None, unique=True).to_pydict() == {"k": [1, 2], "id": [6, 5]}
    assert sort(table, by="id:desc")["id"].to_pylist() == [7, 6, 5]


def test_the_rows_own_numbers_need_no_column(sort):
    table = frame(range(3), k=[3, 1, 2])
    assert sort(table).equals(table.sort_by("k"), check_metadata=True)
    for result in (sort(table, limit=2), sort(table, table)):
        assert (result.column_names, described(result)["index_columns"]) == (["k"], [])


def test_a_range_of_other_rows_labels_nothing(sort):
    assert sort(frame(range(100, 200), k=[2, 1])).column_names == ["k"]


def test_pandas_hears_of_no_column_that_is_gone(sort):
    result = sort(frame(range(5, 7), k=[2, 1], v=[3, 4]), columns="v")
    assert described(result)["index_columns"] == []
    assert [entry["name"] for entry in described(result)["columns"]] == result.column_names == ["v"]


def test_pandas_hears_the_wider_type(sort):
    narrow = frame(range(1), dtype="Int8", k=pa.array([1], pa.int8()))
    (entry,) = described(sort(narrow, frame(range(1), dtype="Int64", k=[300])))["columns"]
    assert entry["numpy_type"] == "Int64"


def places(**column):
    column = {"encoding": "WKB", "geometry_types": ["Point"], "bbox": [1, 2, 3, 4]} | column
    columns = {"place": column, "other": {"encoding": "WKB", "geometry_types": []}}
    geo = json.dumps({"version": "1.1.0", "primary_column": "place", "columns": columns})
    values = {"k": [2, 1], "place": [b""] * 2, "other": [b""] * 2, "box": [{"xmin": 1}] * 2}
    return pa.table(values, metadata={"geo": geo})


@pytest.mark.parametrize(
    ("other", "bounds", "types"),
    [
        ({"bbox": [0, 3, 2, 9], "geometry_types": ["Polygon"]}, [0, 2, 3, 9], ["Point", "Polygon"]),
        ({"bbox": [170, 0, -170, 1], "geometry_types": []}, None, []),
        ({"bbox": [0, 0, 0, 9, 9, 9]}, None, ["Point"]),
        ({"crs": {"id": {"authority": "OGC", "code": "CRS84"}}}, [1, 2, 3, 4], ["Point"]),
    ],
)
def test_bounds_cover_every_input_or_are_left_out(sort, other, bounds, types):
    result = sort(places(orientation="counterclockwise"), places(**other))
    column = described(result, b"geo")["columns"]["place"]
    assert (column.get("bbox"), column["geometry_types"]) == (bounds, types)
    assert "orientation" not in column


def test_geometry_of_some_rows_or_columns(sort):
    table = places(
        geometry_types=["Point", "Polygon"], covering={"bbox": {"xmin": ["box", "xmin"]}}
    )
    assert sort(table).schema.metadata == table.schema.metadata
    some = described(sort(table, limit=1, columns="place"), b"geo")["columns"]
    assert some == {"place": {"encoding": "WKB", "geometry_types": []}}
    assert described(sort(table, columns="other"), b"geo")["primary_column"] == "other"
    assert not sort(table, columns="k").schema.metadata


@pytest.mark.parametrize("other", [{"crs": None}, {"edges": "spherical"}, {"encoding": "point"}])
def test_geometry_of_another_meaning_is_refused(sort, other):
    with pytest.raises(gpusort.InputError, match=r"'place' has another .* in '.*1\.\w+' than in"):
        sort(places(), places(**other))


def test_a_copy_of_the_schema_goes_with_any_change_of_the_columns(sort):
    table = pa.table({"k": [2, 1], "v": [3, 4]}, metadata={SPARK: "{}", "owner": "x"})
    assert sort(table, table, limit=1).schema.metadata == table.schema.metadata
    for result in (sort(table, columns="v,k"), sort(table, table.append_column("w", [[5, 6]]))):
        assert result.schema.metadata == {b"owner": b"x"}


@pytest.mark.parametrize("text", ["[", "[]", '{"columns": [1], "index_columns": 2}', b"\xff"])
def test_metadata_that_is_not_understood_is_carried_along(sort, text):
    table = pa.table({"k": [2, 1]}, metadata={"pandas": text, "geo": text})
    assert sort(table, table, limit=1).schema.metadata == table.schema.metadata


@pytest.mark.parametrize("store_schema", [False, True])
def test_a_footers_own_keys(tmp_path, store_schema):
    source, result, table = tmp_path / "in", tmp_path / "out", pa.table({"k": [2, 1]})
    with pq.ParquetWriter(source, table.schema, store_schema=store_schema) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({"licence": "CC0"})
    gpusort.sort_file(source, result, devices="cpu:1")
    assert pq.read_metadata(result).metadata == pq.read_metadata(source).metadata
