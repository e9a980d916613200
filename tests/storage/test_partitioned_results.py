"""Results in name=value folders, as other programs read them and as later sorts replace them."""

import datetime as dt
from decimal import Decimal

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest
from processes import detail_of

import gpusort
from gpusort import InputError, OptionError
from gpusort.formats.result_names import ResultForm
from gpusort.storage import disk
from gpusort.storage.destinations import Destination
from gpusort.storage.drafts import open_draft, stamp_at
from gpusort.storage.drafts.base import Target
from gpusort.storage.place import Place
from gpusort.storage.sources import files_at

NAMES = ["plain", "a/b", "../up", "50%", "%41", "x=y", "größe", "two words", "a+b", "?*#", None]


def partition(table, folder, **options):
    pq.write_table(table, folder / "in.parquet")
    gpusort.sort_file(folder / "in.parquet", folder / "out", devices="cpu", **options)
    return folder / "out"


def files_in(folder):
    return sorted(str(own.relative_to(folder)) for own in folder.rglob("*") if own.is_file())


def test_duckdb_polars_and_pyarrow_read_the_same_rows(tmp_path):
    rows = [{"n": n, "name": NAMES[n % len(NAMES)], "year": 2020 + n % 2} for n in range(44)]
    out = partition(pa.Table.from_pylist(rows), tmp_path, partition_by="name,year", by="n")
    assert {own.name for own in tmp_path.iterdir()} == {"in.parquet", "out"}
    assert pq.read_schema(out / "name=plain/year=2020/part-00000.parquet").names == ["n"]
    by_duckdb = duckdb.sql(f"FROM read_parquet('{out}/**/*.parquet', hive_partitioning=true)")
    for found in (
        pa.table(by_duckdb).to_pylist(),
        pl.read_parquet(out).to_dicts(),
        pa.dataset.dataset(out, partitioning="hive").to_table().to_pylist(),
    ):
        assert sorted(found, key=lambda row: row["n"]) == rows


@pytest.mark.parametrize(
    ("values", "folder"),
    [
        (pa.array([dt.date(2026, 1, 2)]), "k=2026-01-02"),
        (pa.array([True]), "k=true"),
        (pa.array([-3], pa.int8()), "k=-3"),
        (pa.array([Decimal("1.50")], pa.decimal128(30, 2)), "k=1.50"),
        (
            pa.array([dt.datetime(2026, 1, 2, 3)], pa.timestamp("ms")),
            "k=2026-01-02 03%3A00%3A00.000",
        ),
        (pa.DictionaryArray.from_arrays([1], ["high", "low"], ordered=True), "k=low"),
        (pa.array([""]), "k="),
        (pa.nulls(1), "k=__HIVE_DEFAULT_PARTITION__"),
    ],
    ids=lambda own: own if isinstance(own, str) else "",
)
def test_how_a_value_is_spelled(values, folder, tmp_path):
    out = partition(pa.table({"k": values, "n": [1]}), tmp_path, partition_by="k", by="n")
    assert files_in(out) == [f"{folder}/part-00000.parquet"]


def test_cells_of_text_keep_their_spelling_and_their_column(tmp_path):
    (tmp_path / "in.csv").write_text("zip,n\n01067,2\n1067,3\n01067,1\n")
    gpusort.sort_file(tmp_path / "in.csv", tmp_path / "out", partition_by="zip", devices="cpu")
    assert (tmp_path / "out/zip=01067/part-00000.csv").read_text() == "zip,n\n01067,1\n01067,2\n"
    assert (tmp_path / "out/zip=1067/part-00000.csv").read_text() == "zip,n\n1067,3\n"


def test_a_field_of_a_struct_is_no_column_for_folders(tmp_path):
    with pytest.raises(OptionError, match="no whole column"):
        partition(pa.table({"user": [{"town": "a"}]}), tmp_path, partition_by="user.town")


def test_a_result_without_rows_still_has_its_columns(tmp_path):
    out = partition(pa.table({"k": ["a"], "n": [1]}), tmp_path, partition_by="k", limit=0)
    assert pl.read_parquet(out).shape == (0, 2)


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        (list(range(10_001)), "over 10,000 folders"),
        ([0.5], "holds floats"),
        ([b"\xff"], "not UTF-8"),
        (["x" * 300], "over 255 bytes"),
        ([[1]], "nested"),
    ],
    ids=lambda own: own if isinstance(own, str) else "",
)
def test_what_cannot_be_folders_publishes_nothing(values, complaint, tmp_path):
    with pytest.raises((InputError, OptionError), match=complaint):
        partition(pa.table({"k": values, "n": range(len(values))}), tmp_path, partition_by="k")
    assert [own.name for own in tmp_path.iterdir()] == ["in.parquet"]


@pytest.mark.parametrize("columns", ["0", "k,1"])
def test_each_level_needs_a_name_of_its_own(columns, tmp_path):
    with pytest.raises(InputError, match="a name of its own"):
        partition(pa.table({"": [1], "k": [2], "n": [3]}), tmp_path, partition_by=columns)


def test_a_partitioned_folder_is_sorted_in_place(tmp_path):
    rows = pa.table({"n": [1, 2, 3], "k": ["a", "b", "a"], "year": [7, 7, 8]})
    out = partition(rows, tmp_path, partition_by="k")
    gpusort.sort_file(out, out, partition_by="year", overwrite=True, devices="cpu")
    assert files_in(out) == ["year=7/part-00000.parquet", "year=8/part-00000.parquet"]
    assert pl.read_parquet(out).to_dicts() == rows.to_pylist()


def test_a_service_writes_replaces_and_reads_partitions(lake, folder):
    def run(**options):
        answer = lake.post("/sort", json={"by": "n", **options}, headers={"Prefer": "wait=50"})
        assert answer.json()["status"] == "succeeded", answer.text
        return answer.json()

    def write(text, **options):
        source = folder.put("in.csv", text)
        run(source=source, **into_folders, **options)
        return sorted(set(folder.contents()) - {"in.csv"})

    into_folders = {"destination": folder / "out", "partition_by": "k", "output_format": "parquet"}
    assert write(b"n,k\n1,a/b\n2,c d\n3,c d\n", part_rows=1) == [
        "out/k=a%2Fb/part-00000.parquet",
        "out/k=c d/part-00000.parquet",
        "out/k=c d/part-00001.parquet",
    ]
    refused = lake.post("/sort", json={"source": folder / "in.csv", **into_folders})
    assert "replaces all its partitions" in detail_of(refused, 409)

    # The second time, the server may still list the folder that the first has emptied.
    for _ in range(2):
        assert write(later := b"n,k\n4,c d\n5,50%\n", overwrite=True) == [
            "out/k=50%25/part-00000.parquet",
            "out/k=c d/part-00000.parquet",
        ]
    job = run(source=folder / "out", output_format="csv")
    assert lake.get(job["result"]["url"]).content == later


def test_partitions_in_s3_are_not_read_once_a_sort_replaces_them(in_s3, own_s3_client):
    in_s3.put("k=a/part-00000.csv", b"k\na\n")
    (source,) = files_at(Place.of(in_s3.url), in_s3.url)
    in_s3.put("_UNFINISHED", b"")
    with pytest.raises(InputError, match="replaced"):
        source.search.check_parts_unchanged()


@pytest.mark.parametrize("can_exchange", [True, False])
def test_only_overwrite_replaces_partitions(can_exchange, tmp_path, monkeypatch):
    if not can_exchange:  # as on NFS
        monkeypatch.setattr(disk, "exchange", lambda *_: False)
    out = partition(pa.table({"k": ["a", "b"], "n": [1, 2]}), tmp_path, partition_by="k")
    (out / "k=b").chmod(0o700)
    later = pa.table({"k": ["b", "c"], "n": [3, 4]})
    with pytest.raises(OptionError, match="replaces all its partitions"):
        partition(later, tmp_path, partition_by="k")
    with pytest.raises(OptionError, match="no part of an earlier result"):
        partition(later, tmp_path, part_rows=1)
    partition(later, tmp_path, partition_by="k", overwrite=True)
    assert files_in(out) == ["k=b/part-00000.parquet", "k=c/part-00000.parquet"]
    assert (out / "k=b").stat().st_mode & 0o777 == 0o700

    (out / "k=c/notes.txt").write_text("mine")
    with pytest.raises(OptionError, match=r"holds 'k=c/notes\.txt'"):
        partition(later, tmp_path, partition_by="k", overwrite=True)


def test_a_later_attempt_knows_the_result_by_its_stamp(tmp_path):
    destination, stamps = Destination(Place.of(tmp_path / "out"), "out", True, False, True), []
    with open_draft(Target(destination, ResultForm("csv"))) as draft:
        for folder in ("k=9", "k=10"):
            with draft.next_file(folder) as output:
                output.append(b"n\n")
        draft.publish(stamps.append)
    assert stamps == [stamp_at(destination)]


def test_text_is_not_repartitioned_in_place_at_the_cost_of_its_folders(tmp_path):
    (part := tmp_path / "lake/year=2020/part-00000.csv").parent.mkdir(parents=True)
    part.write_text("k,n\na,1\n")
    with pytest.raises(OptionError, match="would remove its folders year="):
        gpusort.sort_file(tmp_path / "lake", tmp_path / "lake", partition_by="k", overwrite=True)
    assert files_in(tmp_path) == ["lake/year=2020/part-00000.csv"]
