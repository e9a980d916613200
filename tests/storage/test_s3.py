"""What other writers, bad networks and narrow roles do to a sort in a real S3 server."""

from functools import partial

import numpy as np
import pytest
from cutting_proxy import CuttingProxy, Fault
from interfering import sort_and_meanwhile
from object_store import UNLISTING, use_in_this_process
from processes import eventually

from gpusort import OptionError, sort_file
from gpusort.formats.input import SourceChangedError
from gpusort.formats.result_names import ResultForm
from gpusort.limits import Limits
from gpusort.storage import uploads
from gpusort.storage.destinations import Destination, DestinationExistsError
from gpusort.storage.drafts import open_draft, stamp_at
from gpusort.storage.drafts.base import Target
from gpusort.storage.place import Place
from gpusort.storage.scratch import remove_abandoned
from gpusort.storage.sources import files_at

pytestmark = pytest.mark.usefixtures("own_s3_client")

LINES, SORTED = b"c\nb\na\n", b"a\nb\nc\n"
LARGE = np.random.default_rng(0).bytes(2 * uploads.CHUNK_BYTES + 1)
SIZES = pytest.mark.parametrize("data", [b"small", LARGE], ids=["one request", "multipart"])


@pytest.fixture
def proxy(s3, monkeypatch):
    proxy = CuttingProxy(int(s3.endpoint.rpartition(":")[2]))
    use_in_this_process(monkeypatch, proxy.url)
    yield proxy
    proxy.close()


def publish(url, data, sources=(), claim=None, **how):
    destination = Destination(Place.of(url), url, **how)
    with open_draft(Target(destination, ResultForm("lines"), sources)) as draft:
        for own in data if how.get("in_parts") else [data]:
            with draft.next_file() as output:
                output.append(own)
        draft.publish(claim)


def unfinished_uploads(s3, folder):
    prefix = folder.url.removeprefix("s3://lake/")
    found = s3.files.call_s3("list_multipart_uploads", Bucket="lake").get("Uploads", [])
    return [own for own in found if prefix in own["Key"]]


def test_an_object_that_is_replaced_between_two_ranges(in_s3):
    (source,) = files_at(Place.of(in_s3.put("in", b"11111111")), "in")
    assert source.read(0, 4) == b"1111"
    in_s3.put("in", b"22222222")
    with pytest.raises(SourceChangedError, match="'in' was replaced"):
        source.read(4, 8)


def test_bodies_that_break_off_are_read_again(in_s3, proxy):
    in_s3.put("large", LARGE)
    (source,) = files_at(Place.of(in_s3.url), "folder")
    proxy.faults = [Fault(b"GET", down=100_000) for _ in range(4)]
    assert source.read(0, source.size) == LARGE
    assert not proxy.faults


@SIZES
def test_an_object_that_changes_at_the_end_of_a_sort_in_place_stays(s3, in_s3, data):
    url = in_s3.put("log", b"old")
    sources = files_at(Place.of(url), "log")
    with pytest.raises(SourceChangedError):
        publish(url, data, sources, claim=lambda _: in_s3.put("log", b"old and new"))
    assert (in_s3.contents(), unfinished_uploads(s3, in_s3)) == ({"log": b"old and new"}, [])
    publish(url, data, files_at(Place.of(url), "log"))
    assert in_s3.contents() == {"log": data}


@SIZES
def test_without_overwrite_an_object_that_came_first_stays(in_s3, data):
    with pytest.raises(DestinationExistsError):
        publish(in_s3 / "out", data, claim=lambda _: in_s3.put("out", b"first"), overwrite=False)
    assert in_s3.contents() == {"out": b"first"}


def test_an_upload_whose_answer_was_lost_is_not_its_own_rival(in_s3, proxy):
    stamps = []

    def claim(stamp):
        stamps.append(stamp)
        proxy.faults.append(Fault(b"POST", down=0))

    publish(url := in_s3 / "out", LARGE, claim=claim, overwrite=False)
    assert (in_s3.contents(), proxy.faults) == ({"out": LARGE}, [])
    assert [stamp_at(Destination(Place.of(url), url))] == stamps


def test_a_server_that_knows_no_conditions(in_s3, proxy):
    body = b"<Error><Code>NotImplemented</Code><Message>No.</Message></Error>"
    head = b"HTTP/1.1 501 No\r\nConnection: close\r\nContent-Length: %d\r\n\r\n" % len(body)
    proxy.faults = [Fault(rb"(?s)PUT .*If-None-Match", canned_answer=head + body)]
    publish(in_s3 / "out", b"rows", overwrite=False)
    assert (in_s3.contents(), proxy.faults) == ({"out": b"rows"}, [])


def test_without_overwrite_parts_that_came_first_stay(in_s3):
    first = partial(publish, in_s3 / "out", [b"first"], in_parts=True, overwrite=False)
    with pytest.raises(DestinationExistsError):
        publish(in_s3 / "out", [b"1", b"2"], claim=lambda _: first(), **first.keywords)
    assert in_s3.contents() == {"out/part-00000.txt": b"first"}


@pytest.mark.parametrize("is_under_way", [False, True])
def test_the_parts_of_two_sorts_are_never_mixed_unmarked(in_s3, monkeypatch, is_under_way):
    """A second sort runs from start to end just before the first one's last part."""
    monkeypatch.setattr("gpusort.storage.drafts.in_s3._REQUESTS_AT_ONCE", 1)
    name = "_call" if is_under_way else "commit"
    original = getattr(uploads.Upload, name)

    def after_a_rival(upload, *given, **named):
        is_commit = not is_under_way or given[0] == "complete_multipart_upload"
        if is_commit and upload.url.endswith("part-00001.txt"):
            publish(in_s3.url, [b"rival"], in_parts=True)
        return original(upload, *given, **named)

    monkeypatch.setattr(uploads.Upload, name, after_a_rival)
    with pytest.raises(DestinationExistsError, match="Another sort"):
        publish(in_s3.url, [b"1", b"2"], in_parts=True)
    spoiled = {"part-00001.txt": b"2", "_UNFINISHED": b""} if is_under_way else {}
    assert in_s3.contents() == {"part-00000.txt": b"rival"} | spoiled


def test_parts_in_s3_are_not_sorted_in_place(in_s3):
    in_s3.put("part-00000.txt", LINES)
    with pytest.raises(OptionError, match="would lose rows"):
        sort_file(in_s3.url, in_s3.url, part_rows=1, devices="cpu")


def test_an_object_that_changes_after_it_was_fetched_gives_the_first_version(opened, in_s3):
    source, change = in_s3.put("in.txt", LINES), partial(in_s3.put, "in.txt", b"new\n")
    sort_and_meanwhile(opened("cpu:2"), [source], in_s3 / "out.txt", "write", change)
    assert in_s3.contents() == {"in.txt": b"new\n", "out.txt": SORTED}


def test_an_upload_has_no_more_parts_than_s3_takes():
    position = count = 0
    while position < 5 * 2**40:
        number, span = uploads.chunk_at(position)
        assert (number, span.start) == (count, position)
        assert uploads.chunk_at(span.stop - 1) == (number, span)
        assert 5 * 2**20 <= len(span) <= 5 * 2**30
        position, count = span.stop, count + 1
    assert count <= 10_000


def test_a_result_goes_up_while_it_is_written_and_leaves_no_copy(s3, in_s3, proxy, tmp_path):
    destination = Destination(Place.of(in_s3 / "out"), "out")
    limits, chunk = Limits(spill_dir=tmp_path), bytes(uploads.CHUNK_BYTES)
    with open_draft(Target(destination, ResultForm("lines"), limits=limits)) as draft:
        with draft.next_file() as output:
            output.append(chunk + chunk)
            eventually(lambda: any("partNumber=2" in head for head in proxy.heads))
            output.append(b"end")
        assert in_s3.contents() == {}
        draft.publish()
    assert in_s3.contents() == {"out": chunk + chunk + b"end"}
    assert not list(tmp_path.iterdir())


def test_the_upload_of_a_killed_process_is_aborted_by_the_next(s3, in_s3, tmp_path):
    (folder := tmp_path / "gpusort-scratch-1").mkdir()
    (folder / "lock").touch()
    upload = uploads.Upload(in_s3 / "out", "1", notes=Place.of(folder))
    upload.begin(uploads.Staged(upload.url))
    assert len(unfinished_uploads(s3, in_s3)) == 1
    remove_abandoned(tmp_path)
    assert not unfinished_uploads(s3, in_s3)
    assert (in_s3.contents(), list(tmp_path.iterdir())) == ({}, [])


def test_a_role_without_list_bucket_is_told_so(s3, in_s3, tmp_path, monkeypatch):
    source = in_s3.put("in/a.txt", LINES)
    use_in_this_process(monkeypatch, s3.endpoint, UNLISTING)
    sort_file(source, tmp_path / "out.txt", devices="cpu")
    for ends in ((in_s3 / "in", tmp_path / "out.txt"), (source, in_s3 / "new.txt")):
        with pytest.raises(PermissionError, match="s3:ListBucket"):
            sort_file(*ends, devices="cpu")
