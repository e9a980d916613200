"""However a page or its header is damaged, the decoders stay within their buffers, and end."""

import os
import random
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from parquet_files import chunks_of, pages_of
from simulated_gpu import SANITIZED, compiled

from gpusort.devices.pages import snappy
from gpusort.formats.parquet import thrift

SCRIPT = Path(__file__).with_name("damaged_pages.py")


def outcomes(*arguments, **variables):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)} | variables
    command = [sys.executable, SCRIPT, *arguments]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr[-3000:]
    return list(map(int, done.stdout.split()))


def library(name):
    return subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()


@pytest.mark.parametrize("codec", ["none", "snappy"])
def test_under_the_address_sanitizer(codec):
    for name in ("headers", "snappy", "decode"):  # here, since the compiler must not run under it
        compiled(name, SANITIZED)
    preloaded = f"{library('libasan.so')} {library('libstdc++.so')}"
    found = outcomes("simulated", "100", codec, LD_PRELOAD=preloaded, ASAN_OPTIONS="detect_leaks=0")
    assert min(found) > 100


@pytest.mark.gpu
@pytest.mark.parametrize("codec", ["none", "snappy"])
def test_on_a_gpu(codec):
    assert min(outcomes("cuda:0", "50", codec)) > 0


def literal(data):
    return bytes([62 << 2]) + (len(data) - 1).to_bytes(3, "little") + data


def copy(size, distance):
    return bytes([size - 1 << 2 | 3]) + distance.to_bytes(4, "little")


NOISE = random.Random(0).randbytes(70_000)


@pytest.mark.parametrize("devices", ["simulated:1", pytest.param("cuda:0", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(
    ("elements", "expected"),
    [
        (literal(b"abc") + copy(64, 3), (b"abc" * 23)[:67]),
        (literal(NOISE) * 2 + copy(9, 140_000) + literal(NOISE), 2 * NOISE + NOISE[:9] + NOISE),
        (literal(b"abc") + copy(4, 4), None),
        (literal(b"abc") + copy(4, 0), None),
        (literal(b"abcdef"), None),
        (literal(b"abcdefgh"), None),
        (literal(b"abcdefg")[:-1], None),
    ],
    ids=["repeats", "across blocks", "before its start", "itself", "short", "long", "cut"],
)
def test_snappy_copies_only_its_own_bytes(opened, devices, elements, expected):
    (device,), size = opened(devices).devices, len(expected) if expected else 7
    stream, pages = np.frombuffer(thrift.varint(size) + elements, np.uint8), device.pages
    with device.working(None):
        source, target = device.from_host(stream), pages.reserve(np.array([size]))
        spans = pages.spans_in(source, np.array([stream.size]))
        is_sound = snappy.decompress(pages, spans, target.spans)
        found = device.to_host(pages.joined(target.spans)).tobytes()
    assert (is_sound, found) == (expected is not None, expected or bytes(size))


@pytest.mark.gpu
def test_zstd_that_makes_a_gpu_fault_is_still_named(tmp_path):
    """In a process of its own, since among so many damaged pages nvCOMP faults on some."""
    source, rng = tmp_path / "in.parquet", np.random.default_rng(0)
    table = pa.table({"k": range(20_000), "words": rng.integers(999, size=20_000).astype(str)})
    pq.write_table(table, source, compression="zstd", use_dictionary=False, row_group_size=100)
    data = bytearray(source.read_bytes())
    for group in range(200):
        (page,) = pages_of(source, chunks_of(source, group)["words"])
        for place in rng.integers(5, page.stored_bytes, 6):
            data[page.offset + place] = rng.integers(256)
    source.write_bytes(data)
    command = "sort", source, "-o", tmp_path / "out.parquet", "--by", "k", "--devices", "cuda:0"
    done = subprocess.run(
        [sys.executable, "-m", "gpusort_app", *command], capture_output=True, text=True
    )
    assert done.returncode > 0
    assert re.search(r"in\.parquet' .* damaged in the column 'words'", done.stderr)
