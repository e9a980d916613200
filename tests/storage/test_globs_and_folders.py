"""The files that a glob or a folder stands for, and the destinations that they rule out."""

from pathlib import Path

import pytest
from processes import detail_of

from gpusort import InputError, OptionError, sort_file
from gpusort.storage.place import Place
from gpusort.storage.sources import count_skipped, files_at

pytestmark = pytest.mark.usefixtures("own_s3_client")

CSV = b"k\n2\n1\n"
TREE = (
    *("a.csv", "b[1]?.csv", "c.txt", "_SUCCESS", ".a.csv", "_temporary/a.csv"),
    *("day=1/a.csv", "day=1/hour=2/a.csv", "day=1/old/a.csv", "old/b.csv", "old/day=3/a.csv"),
)


def found(source):
    return files_at(Place.of(source), str(source))


def test_what_each_source_stands_for(folder):
    for name in TREE:
        folder.put(name, CSV)
    partitions = "day=1/a.csv day=1/hour=2/a.csv"
    for source, names, skipped in [
        ("", f"a.csv b[1]?.csv c.txt {partitions}", 3),
        ("*.csv", "a.csv b[1]?.csv", 0),
        ("b[1]?*", "b[1]?.csv", 0),
        ("*/a.csv", "day=1/a.csv", 0),
        ("_*/*", "_temporary/a.csv", 0),
        ("day=*", partitions, 1),
        ("o*/", "old/b.csv old/day=3/a.csv", 0),
        ("old/**", "old/b.csv old/day=3/a.csv", 0),
        ("**/**/a.csv", f"a.csv {partitions} day=1/old/a.csv old/day=3/a.csv", 1),
    ]:
        files = found(folder / source)
        assert [own.name for own in files] == [folder / own for own in names.split()], source
        assert count_skipped(files) == skipped, source
    for source in ("*.parquet", "nothing/*", "a.csv/*", "*/../a.csv"):
        with pytest.raises((InputError, OptionError), match=r"No file matches|Bad URL"):
            found(folder / source)
    with pytest.raises(OptionError, match="whole step"):
        found(folder / "**.csv")
    starred = folder.put("*.csv", CSV)
    assert [own.name for own in found(starred)] == [starred]


def test_only_what_the_user_wrote_is_a_glob(tmp_path, monkeypatch):
    for name in ("a*", "ab"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "x.csv").write_bytes(CSV)
    monkeypatch.chdir(tmp_path / "a*")
    assert [(own.name, own.place.parent.name) for own in found("*.csv")] == [("x.csv", "a*")]
    with pytest.raises(FileNotFoundError):
        files_at(Place.of(tmp_path / "a lost upload"), "*.csv")


@pytest.mark.parametrize(
    ("mark", "cause"), [("_delta_log/0.json", "Delta"), ("_UNFINISHED", "has not ended")]
)
def test_a_glob_takes_no_files_from_a_table_or_from_unfinished_parts(on_disk, mark, cause):
    for name in ("a.csv", f"t/{mark}", "t/day=1/a.parquet"):
        on_disk.put(name, CSV)
    for source in ("**/*.parquet", "t/*/*.parquet"):
        with pytest.raises(InputError, match=cause):
            found(on_disk / source)
    assert len(found(on_disk / "**/*.csv")) == 1


def test_links_to_folders(on_disk):
    on_disk.put("t/day=1/a.csv", CSV)
    Path(on_disk / "t/latest").symlink_to("day=1")
    files = found(on_disk / "t/**/*.csv")
    assert (len(files), count_skipped(files)) == (1, 1)
    Path(on_disk / "t/day=1/hour=1").symlink_to("..")
    with pytest.raises(InputError, match="hour=1' is a link to a folder that holds it"):
        found(on_disk / "t")


@pytest.mark.parametrize(
    ("source", "refused", "allowed", "options"),
    [
        ("t", "t/day=1/all.csv", "t/old/all.csv", {}),
        ("t", "t/day=2/all.csv", "t/day=2/_all.csv", {}),
        ("t/**/*.csv", "t/old/all.csv", "t/old/all.txt", {}),
        ("t/*/a.csv", "t/day=1/a.csv", "t/day=1/b.csv", {}),
        ("t", "t/day=2", "t/sorted", {"part_rows": 9}),
        ("t/**", "t/old", "sorted", {"part_rows": 9}),
    ],
)
def test_a_second_run_never_reads_the_first_ones_result(
    tmp_path, source, refused, allowed, options
):
    for name in ("t/day=1", "t/day=2", "t/old"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "t/day=1/a.csv").write_bytes(CSV)
    with pytest.raises(OptionError, match="is among the sources"):
        sort_file(tmp_path / source, tmp_path / refused, devices="cpu", **options)
    sort_file(tmp_path / source, tmp_path / allowed, devices="cpu", **options)
    assert len(found(tmp_path / source)) == 1


def test_a_service_reads_globs_and_counts_what_it_left_out(lake, folder):
    for name in ("t/day=1/a.csv", "t/day=2/a.csv", "t/old/a.csv"):
        folder.put(name, CSV)
    for source, rows, skipped in (("t", 4, 1), ("t/*/*.csv", 6, 0)):
        options = {"source": folder / source}
        job = lake.post("/sort", json=options, headers={"Prefer": "wait=50"}).json()
        assert (job["input"]["rows"], job["input"]["skipped"]) == (rows, skipped)


def test_no_glob_or_subfolder_leads_out_of_the_allowed_places(lake, allowed, on_disk, tmp_path):
    (tmp_path / "secret.csv").write_bytes(CSV)
    on_disk.put("t/a.csv", CSV)
    Path(on_disk / "t/day=1").symlink_to(tmp_path)
    for source in (
        *(on_disk / own for own in ("t", "t/*/*.csv", "t/day=1/*", "*/../../../*")),
        f"{tmp_path}/*/../../{allowed.name}/x",
        f"{allowed}*/*",
        f"{allowed}/{lake.data_dir.name[:2]}*/format-version",
        "s3://lake/open*/*",
    ):
        detail = detail_of(lake.post("/sort", json={"source": source}), 403)
        assert "--allow-path" in detail, source
        assert "secret" not in detail
