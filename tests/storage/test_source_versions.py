"""A job reads one version of each local source, or fails."""

import os
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from interfering import sort_and_meanwhile

from gpusort import InputError, OptionError, sort_file
from gpusort.formats.input import SourceChangedError
from gpusort.jobs.allowed import AllowedPlaces
from gpusort.limits import Limits
from gpusort.pipeline.files import sort_files
from gpusort.pipeline.places import sort_places
from gpusort.spec import parse_spec
from gpusort.storage.place import Place
from gpusort.storage.sources import files_at

CSV = "k\n2\n1\n"


@pytest.fixture
def cpu(opened):
    return opened("cpu:2")


def write(path, keys):
    table = pa.table({"k": keys})
    if path.suffix == ".npy":
        np.save(path, keys)
    elif path.suffix == ".parquet":
        pq.write_table(table, path)
    elif path.suffix == ".arrow":
        with pa.ipc.new_file(path, table.schema) as writer:
            writer.write_table(table)
    else:
        with pa.output_stream(path) as file:  # which compresses by the name
            file.write("".join(f"{key}\n" for key in ["k", *keys]).encode())
    return path


def replace(path):
    write(path.with_name(f"new-{path.name}"), [7, 8, 9]).replace(path)


def append(path):
    with path.open("ab") as file:
        file.write(b"0\n")


def truncate(path):
    os.truncate(path, path.stat().st_size // 2)


def rewrite_under_the_old_time(path):
    status = path.stat()
    while path.stat().st_ctime_ns == status.st_ctime_ns:  # the clock may be coarse
        os.utime(path)
    write(path, [7, 8, 9])
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize("name", ["in.npy", "in.csv", "in.csv.gz", "in.parquet", "in.arrow"])
@pytest.mark.parametrize("phase", ["read", "write"])
@pytest.mark.parametrize(
    ("change", "said"),
    [
        (replace, "replaced"),
        (append, "changed"),
        (truncate, "truncated"),
        (rewrite_under_the_old_time, "changed|truncated"),
        (os.unlink, "removed"),
    ],
)
def test_a_source_that_changes_fails_the_job(cpu, tmp_path, name, phase, change, said):
    source = write(tmp_path / name, [3, 1, 2])
    (out := tmp_path / "out").mkdir()
    with pytest.raises(SourceChangedError, match=f"{name}' was ({said}) while"):
        sort_and_meanwhile(cpu, [source], out / "sorted", phase, partial(change, source))
    assert not list(out.iterdir())


def test_a_large_arrow_file_that_is_truncated_kills_no_process(cpu, tmp_path, monkeypatch):
    """It is cut at the worst moment: between any check of it and the use of its pages."""
    source, concat = write(tmp_path / "in.arrow", np.arange(100_000)), pa.concat_batches
    monkeypatch.setattr(pa, "concat_batches", lambda own: os.truncate(source, 0) or concat(own))
    with cpu.within(Limits(2**20, None, tmp_path)), pytest.raises(SourceChangedError):
        sort_files([source], tmp_path / "out", parse_spec({}), cpu)


def test_rows_that_arrive_at_the_last_moment_of_a_sort_in_place_stay(cpu, tmp_path):
    log, spec = write(tmp_path / "log.csv", [2, 1]), parse_spec({})
    allowed = AllowedPlaces([str(tmp_path)], [])
    destination = allowed.destination(parse_spec({"destination": str(log), "overwrite": True}))
    with pytest.raises(SourceChangedError):
        sort_places(
            files_at(Place.of(log), log.name), destination, spec, cpu, claim=lambda _: append(log)
        )
    assert log.read_text() == "k\n2\n1\n0\n"


def test_a_part_that_arrives_during_a_sort_in_place_stays(cpu, tmp_path):
    write(tmp_path / "part-00000.csv", [2, 1])
    arrive = partial(write, tmp_path / "part-00001.csv", [0])
    with pytest.raises(InputError, match=r"'part-00001\.csv' in it was not read"):
        sort_and_meanwhile(cpu, [tmp_path], tmp_path, "write", arrive, part_rows=9)
    assert [part.read_text() for part in sorted(tmp_path.iterdir())] == [CSV, "k\n0\n"]


def test_parts_that_are_replaced_while_they_are_listed(tmp_path):
    (parts := tmp_path / "parts").mkdir()
    source = write(parts / "part-00000.csv", [3, 2, 1])

    def sort_first(place, _):
        sort_file(source, parts, part_rows=1, devices="cpu")
        return place

    with pytest.raises(SourceChangedError):
        files_at(Place.of(parts), "parts", sort_first)


def test_a_destination_among_its_source_folders_files(tmp_path):
    (days := tmp_path / "days").mkdir()
    write(days / "monday.csv", [2, 1])
    (days / "tuesday.csv").symlink_to(write(tmp_path / "elsewhere.csv", [4, 3]))
    (tmp_path / "alias").symlink_to(days)
    for name in ("days/all.csv", "days/monday.csv", "alias/all.csv", "elsewhere.csv"):
        with pytest.raises(OptionError, match=f"{name}' is among the sources"):
            sort_file(days, tmp_path / name, devices="cpu")
    # A second run reads none of these.
    for _ in range(2):
        sort_file(days, days / "_all.csv", devices="cpu")
        sort_file(days, days / "sorted", part_rows=9, devices="cpu")
    for name in ("_all.csv", "sorted/part-00000.csv"):
        assert (days / name).read_text() == "k\n1\n2\n3\n4\n"


@pytest.mark.parametrize("swapped", ["in/data.csv", "in"])
@pytest.mark.parametrize("moment", ["checked", "listed"])
def test_a_link_that_replaces_an_allowed_source_is_not_followed(cpu, tmp_path, swapped, moment):
    lake, outside = tmp_path / "lake", tmp_path / "outside"
    for root, text in ((lake, CSV), (outside, "secret\n")):
        (root / "in").mkdir(parents=True)
        (root / "in/data.csv").write_text(text)
    spec = parse_spec({"source": str(lake / "in"), "destination": str(lake / "out"), "by": "none"})
    allowed = AllowedPlaces([str(lake)], [])

    def swap():
        (lake / swapped).rename(tmp_path / "old")
        (lake / swapped).symlink_to(outside / swapped)

    if moment == "checked":
        with pytest.raises((InputError, NotADirectoryError)):
            files_at(Place.of(lake / "in"), "in", lambda place, _: swap() or place)
    else:
        sources = allowed.sources(spec)
        swap()
        with pytest.raises(SourceChangedError):  # and not an error that lists the secret's columns
            sort_places(sources, allowed.destination(spec), spec, cpu)


@pytest.mark.parametrize("moment", ["checked", "write"])
def test_a_link_that_replaces_a_destinations_folder_is_not_followed(cpu, tmp_path, moment):
    lake, outside = tmp_path / "lake", tmp_path / "outside"
    (lake / "results").mkdir(parents=True)
    outside.mkdir()
    source, allowed = write(lake / "in.csv", [2, 1]), AllowedPlaces([str(lake)], [])
    spec = parse_spec({"source": str(source), "destination": str(lake / "results/out.csv")})
    sources, destination = allowed.sources(spec), allowed.destination(spec)

    def swap_at(phase, *_):
        if phase == moment and not (lake / "old").exists():
            (lake / "results").rename(lake / "old")
            (lake / "results").symlink_to(outside)

    swap_at("checked")
    with pytest.raises(NotADirectoryError, match="results"):
        sort_places(sources, destination, spec, cpu, progress=swap_at)
    assert list(outside.iterdir()) == list((lake / "old").iterdir()) == []
