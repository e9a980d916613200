"""What is refused at once gets a problem that names its cause, and leaves nothing behind."""

import socket

import pytest
from processes import Processes, detail_of, eventually, to_npy

KEYS = to_npy([3, 1, 2])
FILE = ("file", ("a.npy", KEYS))


def spec(text):
    return ("spec", (None, text))


def multipart(body, content_type="multipart/form-data; boundary=b"):
    return {"content": body, "headers": {"Content-Type": content_type}}


PART_HEAD = b'--b\r\nContent-Disposition: form-data; name="file"\r\n\r\n'
REFUSALS = {
    "unknown option": ({"content": KEYS, "params": "decending=1"}, 422, "mean 'descending'"),
    "bad value": ({"content": KEYS, "params": "device_count=0"}, 422, "device_count"),
    "bad download": ({"content": KEYS, "params": "download=maybe"}, 422, "download"),
    "option repeated": ({"content": KEYS, "params": "dtype=i4&dtype=i8"}, 422, "twice"),
    "no format": ({"content": b"12345678"}, 422, "dtype"),
    "no format, large": ({"content": bytes(20 << 20)}, 422, "dtype"),
    "no body": ({}, 422, "dtype"),
    "no file part": ({"files": [spec("{}")]}, 422, "'file'"),
    "unknown part": ({"files": [FILE, ("data", KEYS)]}, 422, "'data'"),
    "spec is no JSON": ({"files": [FILE, spec("{")]}, 422, "not JSON"),
    "spec is no object": ({"files": [FILE, spec("[]")]}, 422, "object"),
    "spec is too deep": ({"files": [FILE, spec("[" * 50_000)]}, 422, "not JSON"),
    "spec is too large": ({"files": [FILE, spec(" " * 70_000)]}, 413, "spec"),
    "unknown option in spec": ({"files": [FILE, spec('{"x": 1}')]}, 422, "'x'"),
    "option in query and spec": (
        {"files": [FILE, spec('{"baseline": true}')], "params": "baseline=false"},
        422,
        "twice",
    ),
    "a piece": ({"content": KEYS, "headers": {"Content-Range": "bytes 0-151/999"}}, 400, "pieces"),
    "no boundary": (multipart(KEYS, "multipart/form-data"), 400, "boundary"),
    "not multipart": (multipart(b"--b\r\n\x00\x01"), 400, "malformed"),
    "cut short": (multipart(PART_HEAD + KEYS), 400, "closing boundary"),
}


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with Processes(tmp_path_factory.mktemp("api")) as processes:
        yield processes.api_only()


@pytest.mark.parametrize("case", REFUSALS)
def test_bad_request(api, case):
    request, status, cause = REFUSALS[case]
    assert cause in detail_of(api.post("/sort", **request), status)
    assert api.job_folders() == set()
    assert api.get("/jobs").json() == {"jobs": [], "next": None}


@pytest.mark.parametrize(
    ("method", "url", "status", "cause"),
    [
        ("GET", "/nowhere", 404, "/docs"),
        ("GET", "/sort", 405, "GET /sort"),
        ("GET", "/jobs/nothing", 404, "'nothing'"),
        ("GET", "/jobs/nothing/result", 404, "'nothing'"),
        ("GET", "/jobs?status=sleeping", 422, "'queued'"),
        ("GET", "/jobs?limit=0", 422, "limit"),
        ("GET", "/jobs?cursor=x", 422, "cursor"),
        ("GET", "/jobs?staus=failed", 422, "Unknown filter 'staus'"),
        ("GET", "/jobs?status=failed&status=queued", 422, "twice"),
        ("GET", "/readyz", 503, "No worker"),
    ],
)
def test_other_routes(api, method, url, status, cause):
    assert cause in detail_of(api.request(method, url), status)


def begin_upload(api, target, content_type="application/octet-stream"):
    connection = socket.create_connection((api.base_url.host, api.base_url.port), timeout=30)
    head = f"POST {target} HTTP/1.1\r\nHost: localhost\r\nContent-Type: {content_type}\r\n"
    connection.sendall(f"{head}Content-Length: {2**32}\r\n\r\n".encode())
    return connection


def test_bad_options_are_refused_before_the_body(api):
    with begin_upload(api, "/sort?dtype=int33") as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 422")


def test_an_unknown_format_is_refused_before_the_end_of_the_body(api):
    with begin_upload(api, "/sort") as connection:
        connection.sendall(bytes(32 << 20))
        assert connection.recv(100).startswith(b"HTTP/1.1 422")


@pytest.mark.parametrize("content_type", ["text/plain", "multipart/form-data; boundary=b"])
def test_a_broken_off_upload_leaves_nothing(api, content_type):
    with begin_upload(api, "/sort?dtype=uint8", content_type) as connection:
        connection.sendall(PART_HEAD + bytes(32 << 20))
        eventually(api.job_folders)
    eventually(lambda: not api.job_folders())
    assert api.get("/jobs").json()["jobs"] == []
