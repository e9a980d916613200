"""A Delta table stands for its current rows."""

import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from delta_tables import MAPPED, PARTITION_VALUES, Table, with_days
from deltalake import Field
from processes import detail_of

from gpusort import InputError, OptionError
from gpusort.pipeline.files import sort_files
from gpusort.spec import parse_spec

pytestmark = pytest.mark.usefixtures("own_s3_client")


@pytest.fixture
def table(on_disk):
    return Table(on_disk)


@pytest.fixture
def exported(lone, tmp_path):
    def exported(table, by="id"):
        sort_files([table.url], tmp_path / "out.parquet", parse_spec({"by": by}), lone)
        return pq.read_table(tmp_path / "out.parquet")

    return exported


def added(path):
    file = {"size": 1, "partitionValues": {}, "modificationTime": 1, "dataChange": True}
    return {"add": {"path": path, **file}}


def test_only_its_current_rows_are_read(folder, s3, exported):
    table = with_days(Table(folder, s3, "a table"))
    table.open().create_checkpoint()
    assert exported(table).to_pylist() == table.rows()
    assert table.ids() == [1, 2, 3, 4, 5, 6, 8]


def test_partition_columns_keep_their_types_and_places(table, exported):
    rows = pa.table({**PARTITION_VALUES, "id": [1, 2, 3]})
    assert exported(table.append(rows, partition_by=list(PARTITION_VALUES))) == rows
    assert exported(table, by="day")["id"].to_pylist() == [3, 1, 2]


def test_a_schema_that_has_grown(table, exported):
    table.append({"id": [2], "user": [{"name": "b"}]})
    table.append({"id": [1], "user": [{"name": "a", "age": 3}], "new": [[1]]}, schema_mode="merge")
    table.open().alter.add_columns(Field("unwritten", "double"))
    assert exported(table).to_pylist() == table.rows()
    assert exported(table).column_names == ["id", "user", "new", "unwritten"]


@pytest.mark.parametrize("mode", ["name", "id"])
def test_columns_that_were_renamed_and_dropped(table, exported, mode):
    rows = {"id": [2, 1], "a": ["x", "y"], "b": ["p", "q"], "old": [0, 0], "s": [[{"f": 1}], None]}
    table.append(rows, partition_by="b", configuration={"delta.columnMapping.mode": mode})

    def change(fields):
        fields[0]["name"], fields[1]["name"] = "a", "id"
        fields[4]["type"]["elementType"]["fields"][0]["name"] = "g"
        del fields[3]

    table.change_columns(change)
    assert exported(table, by="a").to_pylist() == [
        {"a": 1, "id": "y", "b": "q", "s": None},
        {"a": 2, "id": "x", "b": "p", "s": [{"g": 1}]},
    ]


def test_a_file_whose_ids_belie_its_names_is_refused(table, exported):
    table.append({"id": [1], "a": [2]}, configuration={"delta.columnMapping.mode": "id"})
    renamed = {"delta.columnMapping.physicalName": "other"}
    table.change_columns(lambda fields: fields[1]["metadata"].update(renamed))
    with pytest.raises(InputError, match="column mapping by id"):
        exported(table)


def test_a_name_in_another_case_is_not_taken_for_a_missing_column(table, exported):
    table.append({"id": [1], "user": [{"age": 2}]})
    table.change_columns(lambda fields: fields[1]["type"]["fields"][0].update(name="Age"))
    with pytest.raises(InputError, match="there it is called 'Age'"):
        exported(table)


def test_an_empty_table_gives_its_columns(table, exported):
    table.append({"id": [1], "day": ["x"]}, partition_by="day", configuration=MAPPED)
    table.open().delete()
    assert exported(table).to_pydict() == {"id": [], "day": []}


@pytest.mark.parametrize("feature", ["typeWidening", "notYetInvented"])
def test_an_unknown_feature_is_refused_by_name(table, exported, feature):
    features = {"readerFeatures": [feature], "writerFeatures": [feature]}
    protocol = {"minReaderVersion": 3, "minWriterVersion": 7, **features}
    table.append({"id": [1]}).commit({"protocol": protocol})
    with pytest.raises(InputError, match=feature):
        exported(table)


def test_deletion_vectors_are_refused_once_a_file_has_one(table, exported):
    table.append({"id": [1, 2]}, configuration={"delta.enableDeletionVectors": "true"})
    assert len(exported(table)) == 2
    (add,) = table.actions("add")
    vector = {"storageType": "u", "pathOrInlineDv": "ab^-aqEH.-t@S}K{vb[*k^", "offset": 4}
    vector |= {"sizeInBytes": 40, "cardinality": 1}
    removal = {"path": add["path"], "dataChange": True}
    table.commit({"remove": removal}, {"add": add | {"deletionVector": vector}})
    with pytest.raises(InputError, match="deletion vectors"):
        exported(table)


def test_a_missing_file_is_named(table, exported):
    table.append({"id": [1]}).commit(added("gone.parquet"))
    with pytest.raises(InputError, match=r"table/gone\.parquet', which is missing"):
        exported(table)


def test_a_damaged_log_is_refused(table, exported, on_disk):
    on_disk.put("table/_delta_log/00000000000000000000.json", b"{ no JSON")
    with pytest.raises(InputError, match="Cannot read the log of the Delta table"):
        exported(table)


@pytest.mark.parametrize("name", ["%41", "B\\..\\A"])
def test_a_path_that_would_lead_to_another_table_is_refused(on_disk, exported, name):
    Table(on_disk, name="A").append({"id": [1]})
    Path(Table(on_disk).append({"id": [2]}).url).rename(on_disk / name)
    with pytest.raises(InputError, match="in its path"):
        exported(Table(on_disk, name=name))


def test_without_the_extra_it_is_refused(table, exported, monkeypatch):
    table.append({"id": [1]})
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(InputError, match=r"gpusort\[delta\]"):
        exported(table)


@pytest.mark.parametrize("name", ["", "/out.csv", "/day=1/out.csv"])
def test_no_plain_result_goes_into_a_table(folder, s3, lone, tmp_path, name):
    table = with_days(Table(folder, s3))
    (source := tmp_path / "in.csv").write_text("id\n1\n")
    with pytest.raises(OptionError, match="Delta table"):
        sort_files([source], table.url + name, parse_spec({"overwrite": True}), lone)
    assert not table.strays()


def test_a_service_reads_files_outside_the_table_only_where_it_may(lake, table, on_disk, tmp_path):
    table.append({"id": [2]})
    for folder in (Path(on_disk.url), tmp_path):
        pq.write_table(pa.table({"id": [1]}), folder / "a clone's.parquet")
    options = {"source": table.url, "download": True}
    table.commit(added(Path(on_disk / "a clone's.parquet").as_uri()))
    answer = lake.post("/sort", params=options)
    assert pq.read_table(pa.BufferReader(answer.content))["id"].to_pylist() == [1, 2]

    for path in (tmp_path.as_uri(), f"../../../{tmp_path.name}", "s3://lake/closed"):
        table.commit(added(path := f"{path}/a%20clone's.parquet"))
        assert "--allow-path" in detail_of(lake.post("/sort", params=options), 403)
        table.commit({"remove": {"path": path, "dataChange": True}})


def test_a_service_follows_no_link_in_a_log(lake, table, tmp_path):
    commit = Path(table.append({"id": [1]}).url, "_delta_log/00000000000000000000.json")
    commit.symlink_to(commit.rename(tmp_path / "closed.json"))
    assert "link" in detail_of(lake.post("/sort", params={"source": table.url}), 422)


def test_names_that_were_swapped_after_mapping_was_turned_on(table, exported):
    """The physical names are then the old names, and say nothing true of the columns."""
    table.append({"id": [2, 1], "a": [7, 8], "b": ["x", "x"], "s": [{"p": 1, "q": 2}] * 2})
    table.commit({"protocol": {"minReaderVersion": 2, "minWriterVersion": 5}})

    def change(fields):
        members = fields[3]["type"]["fields"]
        names = zip([*fields, *members], ["a", "id", "b", "s", "q", "p"], strict=True)
        for number, (field, name) in enumerate(names, 1):
            physical = "col-new" if name == "b" else field["name"]  # it was dropped and added
            mapping = {"physicalName": physical, "id": number}
            metadata = {f"delta.columnMapping.{key}": own for key, own in mapping.items()}
            field.update(name=name, metadata=metadata)

    table.change_columns(change, **MAPPED, **{"delta.columnMapping.maxColumnId": "6"})
    rows = [{"a": a, "id": own, "b": None, "s": {"q": 1, "p": 2}} for a, own in ((2, 7), (1, 8))]
    assert exported(table).to_pylist() == table.rows() == rows


def test_a_column_that_has_the_name_of_dropped_strings(table, exported):
    table.append({"id": range(200), "code": ["7"] * 200, "number": range(200)})
    table.commit({"protocol": {"minReaderVersion": 2, "minWriterVersion": 5}})

    def change(fields):
        for number, field in enumerate(fields, 1):
            mapping = {"physicalName": field["name"], "id": number}
            field["metadata"] = {f"delta.columnMapping.{key}": own for key, own in mapping.items()}
        del fields[1]
        fields[1]["name"] = "code"

    table.change_columns(change, **MAPPED, **{"delta.columnMapping.maxColumnId": "3"})
    assert exported(table) == pa.table({"id": range(200), "code": range(200)})


def test_a_folder_of_its_files_is_refused(table, lone, tmp_path):
    """With column mapping, the files lie in folders of random names."""
    table.append({"id": [1], "day": [1]}, partition_by="day", configuration=MAPPED)
    folder = Path(table.url, table.actions("add")[0]["path"]).parent
    for source in (folder, folder / "*.parquet"):
        with pytest.raises(InputError, match="Name the table's own folder"):
            sort_files([source], tmp_path / "out.parquet", parse_spec({}), lone)
