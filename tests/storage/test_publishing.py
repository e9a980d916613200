"""How a result takes its place on disk."""

import errno
import os
import signal
import struct
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
from interfering import sort_and_meanwhile

from gpusort import InputError, sort_file
from gpusort.formats.result_names import ResultForm
from gpusort.storage import disk
from gpusort.storage.destinations import Destination, DestinationExistsError
from gpusort.storage.drafts import open_draft
from gpusort.storage.drafts.base import Target
from gpusort.storage.drafts.on_disk import remove_drafts
from gpusort.storage.place import Place

ACL = "system.posix_acl_access"

sort = partial(sort_file, devices="cpu:2")


@pytest.fixture
def source(tmp_path):
    (tmp_path / "in.txt").write_text("c\nb\na\n")
    return tmp_path / "in.txt"


@pytest.fixture
def out(tmp_path):
    (tmp_path / "results").mkdir()
    return tmp_path / "results/out"


def parts_in(folder):
    return {part.name: part.read_text() for part in folder.iterdir()}


def acl_for_reader(user):
    """As Linux stores u::rw, u:USER:r, g::-, mask::r and o::-."""
    entries = [(1, 6, -1), (2, 4, user), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)


@pytest.mark.parametrize("kind", ["file", "file without hard links", "parts"])
def test_without_overwrite_the_second_of_two_sorts_fails(out, monkeypatch, kind):
    """Even if the first ends after the second's last look at the destination."""

    def refuse(*_):
        raise OSError(errno.EPERM, "no hard links")

    if kind == "file without hard links":
        monkeypatch.setattr(os, "link", refuse)
    monkeypatch.setattr(Destination, "check", lambda _: [])
    destination = Destination(Place.of(out), "out", in_parts=kind == "parts", overwrite=False)
    with (
        open_draft(Target(destination, ResultForm("lines"))) as first,
        open_draft(Target(destination, ResultForm("lines"))) as second,
    ):
        for draft, text in ((first, b"first"), (second, b"second")):
            with draft.next_file() as output:
                output.append(text)
        first.publish()
        with pytest.raises(DestinationExistsError):
            second.publish()
    assert (out / "part-00000.txt" if kind == "parts" else out).read_text() == "first"
    assert list(out.parent.iterdir()) == [out]


def test_a_file_that_is_put_among_the_parts_meanwhile_stays(opened, source, out):
    sort(source, out, part_rows=9)
    put = (out / "notes.txt").touch
    with pytest.raises(ValueError, match=r"holds 'notes\.txt'"):
        sort_and_meanwhile(opened("cpu:2"), [source], out, "write", put, part_rows=1)
    assert parts_in(out) == {"notes.txt": "", "part-00000.txt": "a\nb\nc\n"}


@pytest.mark.parametrize("can_swap", [True, False])
def test_a_folder_of_parts_is_always_whole_or_marked(source, out, monkeypatch, can_swap):
    sort(source, out, part_rows=1)
    old, new = parts_in(out), {"part-00000.txt": "c\nb\n", "part-00001.txt": "a\n"}
    marked = []

    def watched(call):
        def look_after(*arguments, **options):
            result = call(*arguments, **options)
            if (out / "_UNFINISHED").exists():
                marked.append({part.read_text() for part in out.rglob("part-*")})
                with pytest.raises(InputError, match="_UNFINISHED"):
                    sort(out, out.with_name("other"))
            else:
                assert parts_in(out) in (old, new)
            return result

        return look_after

    with monkeypatch.context() as patch:
        patch.setattr(disk, "exchange", watched(disk.exchange) if can_swap else lambda *_: False)
        for name in ("rename", "unlink"):
            patch.setattr(Path, name, watched(getattr(Path, name)))
        sort(out, out, part_rows=2, descending=True)
    assert (parts_in(out), bool(marked)) == (new, not can_swap)
    assert all(texts >= set(new.values()) for texts in marked)  # so a crash loses no row
    assert list(out.parent.iterdir()) == [out]


def test_an_unfinished_folder_is_replaced(source, out, monkeypatch):
    (out / "_UNFINISHED/left").mkdir(parents=True)
    (out / "part-00007.txt").touch()
    monkeypatch.setattr(disk, "exchange", lambda *_: False)
    sort(source, out, part_rows=9)
    assert parts_in(out) == {"part-00000.txt": "a\nb\nc\n"}


def test_replaced_parts_keep_their_modes_and_further_ones_are_as_private(source, out):
    sort(source, out, part_rows=2)
    for path, mode in zip([out, *sorted(out.iterdir())], (0o750, 0o640, 0o600), strict=True):
        path.chmod(mode)
    sort(source, out, part_rows=1)
    modes = [path.stat().st_mode & 0o777 for path in (out, *sorted(out.iterdir()))]
    assert modes == [0o750, 0o640, 0o600, 0o600]


@pytest.mark.parametrize("part_rows", [None, 9])
def test_a_replaced_file_keeps_its_acl_and_gains_none(source, out, part_rows):
    sort(source, out, part_rows=part_rows)
    file = out / "part-00000.txt" if part_rows else out
    os.setxattr(file.parent, "system.posix_acl_default", acl_for_reader(1111))
    sort(source, out, part_rows=part_rows)
    assert ACL not in os.listxattr(file)
    os.setxattr(file, ACL, acl_for_reader(2222))
    sort(source, out, part_rows=part_rows)
    assert (os.getxattr(file, ACL), file.stat().st_mode & 0o777) == (acl_for_reader(2222), 0o640)


def test_a_replaced_part_keeps_the_owner_that_this_process_may_set(source, out):
    is_root = os.geteuid() == 0
    owner = (1234, 5678) if is_root else (os.geteuid(), max(os.getegid(), *os.getgroups(), 0))
    sort(source, out, part_rows=9)
    paths = out, out / "part-00000.txt"
    for path in paths:
        os.chown(path, *owner)
    sort(out, out, part_rows=9)
    assert {(path.stat().st_uid, path.stat().st_gid) for path in paths} == {owner}


def test_the_next_sort_removes_a_killed_ones_draft_but_no_living_ones(source, out):
    killed_midway = """if True:
        import os, signal, sys
        from gpusort.storage.destinations import Destination
        from gpusort.formats.result_names import ResultForm
        from gpusort.storage.drafts import open_draft
        from gpusort.storage.drafts.base import Target
        from gpusort.storage.place import Place

        destination = Destination(Place(sys.argv[1]), "out", in_parts=True)
        with open_draft(Target(destination, ResultForm("lines"))) as draft:
            with draft.next_file():
                os.kill(os.getpid(), signal.SIGKILL)
    """
    other = Destination(Place.of(out.with_name("other")), "other")
    with open_draft(Target(other, ResultForm("lines"))):
        (living,) = out.parent.iterdir()
        outcome = subprocess.run([sys.executable, "-c", killed_midway, out])
        assert (outcome.returncode, len(list(out.parent.iterdir()))) == (-signal.SIGKILL, 2)
        sort(source, out)
        assert set(out.parent.iterdir()) == {living, out}
        assert living.stat().st_mode & 0o077 == 0


def test_a_draft_without_a_lock_is_removed_once_it_is_old(source, out):
    old, recent = (out.with_name(f".gpusort-{number}.partial") for number in (1, 2))
    old.touch()
    os.utime(old, (0, 0))
    recent.mkdir()
    sort(source, out)
    assert set(out.parent.iterdir()) == {recent, out}


def test_a_draft_that_was_taken_from_its_worker_cannot_be_published(out):
    destination = Destination(Place.of(out), "out", in_parts=True)
    with open_draft(Target(destination, ResultForm("lines")), owner="job-1") as draft:
        with draft.next_file() as output:
            output.append(b"late")
        with pytest.raises(FileNotFoundError):
            draft.publish(claim=lambda _: remove_drafts(destination.place, "job-1"))
    assert not list(out.parent.iterdir())
