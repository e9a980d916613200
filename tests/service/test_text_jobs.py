"""Tables and text through the service and the command line."""

import gzip
import json

import pytest
from processes import detail_of, gpusort

TABLE = b"a,b:c\nx,9\ny,10\nx,10\n"
DOWNLOAD = {"download": True}


def test_repeated_by_and_how_the_keys_were_read(service):
    job = service.run(TABLE, by=["1:desc", "A"])
    assert service.get(job["result"]["url"]).content == b"a,b:c\nx,10\ny,10\nx,9\n"
    assert job["input"]["keys"] == [
        {"column": "b:c", "type": "number"},
        {"column": "a", "type": "text"},
    ]
    assert (job["input"]["format"], job["input"]["rows"]) == ("csv", 3)


def test_key_objects_in_the_spec(service):
    spec = {"by": [{"column": "b:c", "modifiers": ["desc"]}, "a:desc"], "limit": 1}
    parts = {"spec": (None, json.dumps(spec)), "file": ("t.csv", TABLE)}
    answer = service.post("/sort", params=DOWNLOAD, files=parts)
    assert answer.content == b"a,b:c\ny,10\n"

    # A job's spec can be sent again.
    parts["spec"] = None, json.dumps(service.job(answer.headers["Gpusort-Job"])["spec"])
    assert service.post("/sort", params=DOWNLOAD, files=parts).content == answer.content


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    ("media_type", "data", "expected", "suffix"),
    [
        ("text/csv; charset=utf-8", b"k\n10\n9\n", b"k\n9\n10\n", ".csv"),
        ("text/tab-separated-values", b"k\n10\n9\n", b"k\n9\n10\n", ".tsv"),
        ("Text/Plain", b"k\n9\n10\n", b"10\n9\nk\n", ".txt"),
        ("application/x-ndjson", b"10\n9\n", b"9\n10\n", ".jsonl"),
        ("application/json", b"[10,9]", b"[9,10]", ".json"),
        ("text/csv", b"", b"", ".csv"),
    ],
)
def test_content_type(service, pack, media_type, data, expected, suffix):
    for body in (
        {"content": pack(data), "headers": {"Content-Type": media_type}},
        {"files": {"file": ("data", pack(data), media_type)}},
    ):
        answer = service.post("/sort", params=DOWNLOAD, **body)
        assert answer.content == expected
        assert answer.headers["Content-Disposition"].endswith(f'{suffix}"')


def test_a_name_comes_before_the_content_type(service):
    part = "T.CSV.gz", gzip.compress(TABLE), "text/plain"
    for output, suffix in (("sorted", ".csv"), ("indices", ".npy")):
        answer = service.post("/sort", params={"output": output, **DOWNLOAD}, files={"file": part})
        assert answer.headers["Content-Disposition"].endswith(f'{suffix}"')


@pytest.mark.parametrize(
    ("data", "options", "words"),
    [
        (TABLE, {}, "format=csv"),
        (gzip.compress(TABLE, mtime=0), {}, "format=csv"),
        (gzip.compress(TABLE, mtime=0)[:12], {"by": "a"}, "truncated"),
        (gzip.compress(TABLE, mtime=0)[:-3], {"by": "a"}, "truncated"),
        (b"PK\3\4 a workbook", {"by": "a"}, "save it as CSV"),
        (TABLE, {"by": "a:up"}, "'up'"),
        (TABLE, {"by": "aa"}, "Did you mean 'a'?"),
        (TABLE, {"by": "a", "date_format": "%d\0%"}, "date_format"),
        (TABLE, {"by": "a", "encoding": "utf\0"}, "encoding"),
        (TABLE, {"format": "lines", "delimiter": ";"}, "delimiter"),
        (b'a\n"\xff', {"by": "a"}, "'the upload', line 2"),
        (b"[\xff]", {"format": "json"}, "'the upload', line 1"),
    ],
)
def test_refusals(service, data, options, words):
    answer = service.post("/sort", params=options | DOWNLOAD, content=data)
    assert words in detail_of(answer, 422)


@pytest.mark.parametrize("value", ["\ud800", {"column": "\ud800"}, {"\ud800": 1}, [[]], {}, 1.5])
@pytest.mark.parametrize("option", ["by", "date_format", "encoding", "delimiter"])
def test_odd_values_in_the_spec(service, option, value):
    parts = {"spec": (None, json.dumps({option: value})), "file": ("t.csv", TABLE)}
    detail_of(service.post("/sort", params=DOWNLOAD, files=parts), 422)


@pytest.mark.parametrize(
    ("name", "flags", "expected"),
    [
        ("t.csv", ["--by", "1:desc", "--by", "a", "--limit", "2"], b"a,b:c\nx,10\ny,10\n"),
        ("t.csv", ["--by", "0:desc", "--no-header", "--unique"], b"y,10\nx,9\na,b:c\n"),
        ("t.csv", ["--by", "0:desc", "--header", "false", "--limit", "1"], b"y,10\n"),
        ("t.txt", ["--header", "--descending"], b"a,b:c\ny,10\nx,9\nx,10\n"),
    ],
)
def test_flags(tmp_path, name, flags, expected):
    (tmp_path / name).write_bytes(TABLE)
    outcome = gpusort("sort", tmp_path / name, "-o", "-", "--devices", "cpu:1", *flags)
    assert outcome.stdout == expected


@pytest.mark.parametrize(("by", "status"), [("a:number", 1), ("a:up", 2), ("\udcff", 2)])
def test_a_bad_key_fails_in_one_line(tmp_path, by, status):
    (tmp_path / "t.csv").write_bytes(TABLE)
    outcome = gpusort("sort", tmp_path / "t.csv", "-o", "-", "--devices", "cpu:1", "--by", by)
    assert (outcome.returncode, outcome.stdout, outcome.stderr.count(b"\n")) == (status, b"", 1)
