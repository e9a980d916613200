"""A large gzip file is unpacked by a process of its own, and one core has the last word."""

import gzip
import random
import zlib

import psutil
import pytest

from gpusort import InputError
from gpusort.figures.progress import Meter
from gpusort.figures.timeline import Timeline
from gpusort.formats import unpacking
from gpusort.formats.base import Job
from gpusort.formats.input import Input
from gpusort.formats.parallel_gzip import UnfinishedError, gunzipped
from gpusort.memory.store import Store
from gpusort.spec import parse_spec

TEXT = random.Random(0).randbytes(3 * 2**19).hex("\n", 8).encode()
PACKED = gzip.compress(TEXT, 1)


def flushed(level):
    """As a writer leaves it that was killed between two blocks."""
    packer = zlib.compressobj(level, wbits=31)
    return packer.compress(TEXT[:50_000]) + packer.flush(zlib.Z_SYNC_FLUSH)


@pytest.fixture
def source(tmp_path):
    def write(packed):
        (tmp_path / "a.gz").write_bytes(packed)
        return Input(tmp_path / "a.gz", "a.gz")

    return write


@pytest.mark.parametrize(
    ("packed", "text"),
    [
        (PACKED + gzip.compress(b"") + gzip.compress(b"end"), TEXT + b"end"),
        (gzip.compress(TEXT[: 2**20 - 9], 0), TEXT[: 2**20 - 9]),
    ],
    ids=["members", "ends near a block's end"],
)
def test_a_whole_file(source, packed, text):
    assert b"".join(gunzipped(source(packed), 4, 2**30)) == text


FAULTY = {
    "truncated": PACKED[: len(PACKED) * 2 // 3],
    "flushed": flushed(1),
    "cut after a stored block": flushed(0)[:-5],
    "a second member's start": gzip.compress(b"first") + PACKED[:50],
    "checksum": PACKED[:-8] + bytes(4) + PACKED[-4:],
}


@pytest.mark.parametrize("fault", FAULTY)
def test_a_faulty_file_is_not_finished(source, fault):
    with pytest.raises(UnfinishedError):
        list(gunzipped(source(FAULTY[fault]), 4, 2**30))


def test_no_process_outlives_its_memory_or_its_reader(source):
    before = psutil.Process().children()
    with pytest.raises(UnfinishedError):
        list(gunzipped(source(PACKED), 4, 2**20))
    blocks = gunzipped(source(PACKED), 4, 2**30)
    next(filter(None, blocks))
    blocks.close()
    assert psutil.Process().children() == before


@pytest.fixture
def job(opened, monkeypatch):
    """In which any gzip file is large enough, and any machine."""
    monkeypatch.setattr(unpacking, "LEAST_PARALLEL_BYTES", 0)
    monkeypatch.setattr(unpacking, "_LEAST_THREADS", 1)
    with Store(group := opened("cpu:1"), timeline := Timeline()) as store:
        yield Job(parse_spec({}), group, store, timeline, Meter.of(None))


@pytest.mark.parametrize("is_killed", [False, True])
def test_one_core_begins_again_if_the_process_fails(source, job, is_killed):
    known, children = set(psutil.Process().children()), set()

    def watching(blocks):
        for block in filter(None, blocks):
            for child in set(psutil.Process().children()) - known - children:
                children.add(child)
                if is_killed:
                    child.kill()
            yield block

    file = job.store.unpack([b"earlier"])
    unpacking.unpack(source(PACKED), "gzip", job, file, watching)
    assert (file.path.read_bytes(), len(children)) == (b"earlier" + TEXT, 1)


def test_one_core_names_the_fault(source, job):
    with pytest.raises(InputError, match=r"'a\.gz' is truncated or damaged gzip data"):
        unpacking.unpack(source(FAULTY["truncated"]), "gzip", job, job.store.unpack([]))
