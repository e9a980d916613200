"""What all text formats share: empty, packed and encoded inputs, bad options, and the limits."""

import gzip
import random

import pyarrow as pa
import pytest
from texts import Sorter

from gpusort import CapacityError, OptionError
from gpusort.formats import compression
from gpusort.limits import Limits
from gpusort.memory.spill import SpillFile
from gpusort.text import json_scan, source

SAMPLES = {
    "csv": ("k\né\nz\n", "k\nz\né\n"),
    "tsv": ("k\tv\né\t1\nz\t2", "k\tv\nz\t2\né\t1\n"),
    "txt": ("é\nz\n", "z\né\n"),
    "jsonl": ('"é"\n"z"\n', '"z"\n"é"\n'),
    "json": ('["é", "z"]', '["z", "é"]'),
}
PACKERS = {"gz": gzip.compress, "zst": lambda data: pa.compress(data, "zstd", asbytes=True)}


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        *((suffix, text) for suffix in SAMPLES for text in ("", "\ufeff")),
        ("csv", "k,v\n"),
        ("json", "[]"),
        ("json", " [\n]\n"),
    ],
)
def test_no_rows(sort_on_each, suffix, text):
    by = "0" if suffix == "txt" else "k"
    assert sort_on_each(suffix, text, text, by=by, unique=True) == text
    assert sort_on_each.order(suffix, text) == []


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "json"])
def test_blank_lines_are_no_rows(sort, suffix):
    assert sort.order(suffix, "\n\r\n", by="k") == []


@pytest.mark.parametrize("packing", PACKERS)
@pytest.mark.parametrize("suffix", SAMPLES)
def test_packed(sort, packing, suffix):
    given, expected = (text.encode() for text in SAMPLES[suffix])
    pack = PACKERS[packing]
    assert sort(f"{suffix}.{packing}", pack(given)) == expected
    assert sort(suffix, pack(given[:3]) + pack(given[3:])) == expected
    assert sort(suffix, pack(b"")) == b""


def test_packed_and_plain_files_keep_their_order(sort):
    texts = [f"k,n\n1,{number}\n".encode() for number in range(6)]
    packings = [PACKERS["gz"], PACKERS["zst"], bytes, PACKERS["gz"], PACKERS["gz"], bytes]
    files = [pack(text) for pack, text in zip(packings, texts, strict=True)]
    assert sort("csv", *files, by="k") == b"k,n\n" + b"".join(text[4:] for text in texts)


def test_zstd_that_begins_with_a_skippable_frame(sort):
    skippable = b"\x50\x2a\x4d\x18\x04\0\0\0abcd"  # as pzstd writes
    assert sort("txt.zst", skippable + PACKERS["zst"](b"b\na\n")) == b"a\nb\n"


@pytest.mark.parametrize("packing", PACKERS)
@pytest.mark.parametrize("kept", [5, 12, 5_000, -1])
def test_truncated(sort, packing, kept):
    packed = PACKERS[packing](random.Random(0).randbytes(9_000).hex("\n", 4).encode())
    message = sort.refusal(f"txt.{packing}", packed[:kept])
    assert f"'a.txt.{packing}' is truncated" in message


@pytest.mark.parametrize("suffix", SAMPLES)
@pytest.mark.parametrize(
    ("mark", "codec", "encoding"),
    [
        ("", "cp1252", None),
        ("", "cp1252", "windows-1252"),
        ("\ufeff", "utf-8", "utf-8-sig"),
        ("\ufeff", "utf-16-le", "utf-16"),
        ("\ufeff", "utf-16-be", "UTF-16"),
        ("", "utf-16-be", "utf-16-be"),
        ("\ufeff", "utf-32-le", "utf-32"),
    ],
)
def test_encodings(sort, suffix, mark, codec, encoding):
    sort.block_bytes = 3
    given, expected = ((mark + text).encode(codec) for text in SAMPLES[suffix])
    assert sort(suffix, given, encoding=encoding) == expected
    if codec.startswith(("utf-16", "utf-32")) and (mark or len(given) >= 8):
        assert "encoding=utf-16" in sort.refusal(suffix, given)


def test_an_encoding_compares_as_utf8(sort):
    data = "€\né\n".encode("cp1252")
    assert sort.order("txt", data) == [0, 1]
    assert sort.order("txt", data, encoding="cp1252") == [1, 0]


def test_the_wrong_encoding(sort):
    message = sort.refusal("txt", b"a\nb\xff\n", encoding="utf-8")
    assert "'a.txt', line 2" in message
    assert "encoding" in message


@pytest.mark.parametrize(
    ("options", "word"),
    [
        ({"by": ""}, "names no column"),
        ({"by": []}, "by"),
        ({"by": "a,,b"}, "names no column"),
        ({"by": "a:dsc"}, "'dsc'"),
        ({"by": "a:asc:desc"}, "contradict"),
        ({"by": "a:number:nocase"}, "contradict"),
        ({"by": {"column": "a", "desc": True}}, "modifiers"),
        ({"by": [None]}, "by"),
        ({"delimiter": "||"}, "one ASCII character"),
        ({"encoding": "klingon"}, "klingon"),
        ({"encoding": "hex"}, "hex"),
        ({"encoding": ""}, "encoding"),
        ({"limit": -1}, "limit"),
        ({"format": "json", "delimiter": ";"}, "leave delimiter out"),
    ],
)
def test_bad_options_get_one_complaint(sort, options, word):
    message = sort.refusal("csv", "a\n1\n", error=OptionError, **options)
    assert word in message
    assert message.count("Bad option") <= 1


@pytest.mark.parametrize("batch_bytes", [16, 2**20])
@pytest.mark.parametrize(
    ("suffix", "template", "filler"),
    [
        ("txt", "a\n%s\nb\n", "xx"),
        ("csv", "k\n%s\nb\n", "xx"),
        ("csv", 'k\n"%s"\nb\n', "x\n"),
        ("jsonl", '"a"\n"%s"\n"b"\n', "xx"),
        ("json", '["a",\n"%s",\n"b"]', "\\\\"),
    ],
)
def test_the_longest_record(sort, monkeypatch, batch_bytes, suffix, template, filler):
    monkeypatch.setattr(source, "MAX_RECORD_BYTES", 1_000)
    sort.block_bytes = batch_bytes
    assert sort.order(suffix, template % (filler * 495))
    for count in (501, 5_000):
        message = sort.refusal(suffix, template % (filler * count))
        assert f"'a.{suffix}', line 2: a record is longer than" in message


@pytest.mark.parametrize(("suffix", "template"), [("jsonl", "%s\n"), ("json", "[%s]")])
def test_the_deepest_json(sort, suffix, template):
    def nested(depth):
        return template % ('{"k":1,"v":' + "[" * (depth - 1) + "]" * (depth - 1) + "}")

    assert sort.order(suffix, nested(json_scan.MAX_DEPTH), by="k") == [0]
    for depth in (json_scan.MAX_DEPTH + 1, 100_000):
        assert "line 1: invalid JSON" in (message := sort.refusal(suffix, nested(depth), by="k"))
        assert "10,000 deep" in message


@pytest.mark.parametrize("packing", PACKERS)
@pytest.mark.parametrize("suffix", ["txt", "bin"])
@pytest.mark.parametrize("host", [None, 2**21])
def test_the_largest_unpacked_size(opened, tmp_path, monkeypatch, packing, suffix, host):
    sort, layout = (
        Sorter(opened("cpu:1"), tmp_path),
        {"record_size": 128} if suffix == "bin" else {},
    )
    pack, row = PACKERS[packing], b" " * 127 + b"\n"
    ordinary = b"".join(b"%127d\n" % number for number in range(2**13))
    monkeypatch.setattr(compression, "ALWAYS_UNPACKED", 2**19)
    with opened("cpu:1").within(Limits(host)):
        for data in (row * 2**12, ordinary):
            assert sort(f"{suffix}.{packing}", pack(data), **layout) == data
        monkeypatch.delattr(SpillFile, "write")  # it is refused before any is kept
        bomb = pack(b"\n" * 2**24)
        message = sort.refusal(f"{suffix}.{packing}", bomb, error=CapacityError, **layout)
    assert "over 500 times its size. Send it unpacked" in message
