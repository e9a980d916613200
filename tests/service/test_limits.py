"""Every limit is refused quickly, clearly, and with no more memory than an idle service has."""

import asyncio
import http.client
import io
import json
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from fastapi import HTTPException
from processes import Processes, detail_of, to_npy

from gpusort_app.http import upload

KEYS = to_npy([3, 1, 2])
MIB = 1 << 20
CAP_BYTES, CAP_SECONDS = 300_000_000, 10


@pytest.fixture(scope="module")
def _limited(tmp_path_factory):
    with Processes(tmp_path_factory.mktemp("limited")) as processes:
        yield processes.serve("--devices", "cpu", "--max-upload", "8MiB")


@pytest.fixture
def limited(_limited):
    _limited.timeout = CAP_SECONDS
    files = _limited.files()
    yield _limited
    assert _limited.get("/readyz").is_success
    assert len(_limited.files()) <= len(files) + 1
    for pid in (_limited.process.pid, _limited.workers()[0]["pid"]):
        peak = re.search(r"VmHWM:\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text())
        assert int(peak[1]) * 1024 < CAP_BYTES


def answer_to(service, head, filler=b"", most=0):
    """The status and the message, for a request that goes on until it is answered."""
    with socket.create_connection(("127.0.0.1", service.base_url.port), CAP_SECONDS) as connection:
        connection.sendall(head)
        with suppress(ConnectionError):
            for _ in range(most):
                connection.sendall(filler)
        answer = http.client.HTTPResponse(connection)
        answer.begin()
        return answer.status, json.loads(answer.read())["detail"]


POST = b"POST /sort?dtype=uint8 HTTP/1.1\r\nHost: localhost\r\n"


def test_an_upload_that_says_it_is_too_large_is_not_awaited(limited):
    status, detail = answer_to(limited, POST + b"Content-Length: 999999999999\r\n\r\n")
    assert (status, "--max-upload" in detail) == (413, True)


def test_a_chunked_upload_that_never_ends(limited):
    chunk = b"100000\r\n" + bytes(MIB) + b"\r\n"
    status, detail = answer_to(limited, POST + b"Transfer-Encoding: chunked\r\n\r\n", chunk, 400)
    assert (status, "8,388,608 bytes" in detail) == (413, True)


def test_an_upload_of_just_the_limit(limited):
    assert limited.post(
        "/sort?dtype=uint64&limit=1&download=true", content=bytes(8 * MIB)
    ).is_success
    assert limited.post("/sort?dtype=uint8", content=bytes(8 * MIB + 1)).status_code == 413


def test_a_header_that_never_ends(limited):
    assert answer_to(limited, POST + b"Filler: ", b"x" * 2**10, 65)[0] == 431


def test_too_many_parts(limited):
    files = [("file", ("a.txt", b"a\n"))] * (upload.MAX_FILES + 1)
    assert "over 1000 files" in detail_of(limited.post("/sort", files=files), 413)
    specs = [("spec", (None, b"{}"))] * 2
    assert "two parts" in detail_of(limited.post("/sort", files=specs), 422)


@pytest.mark.parametrize(
    ("spec", "status", "cause"),
    [(b" " * 7 * MIB, 413, "65536 bytes"), (b"[" * 60_000, 422, "JSON")],
    ids=["long", "deep"],
)
def test_a_spec_that_is_too_much(limited, spec, status, cause):
    assert cause in detail_of(
        limited.post("/sort", files={"spec": (None, spec), "file": KEYS}), status
    )


@pytest.mark.parametrize("shape", [(2**40,), (2**62, 2**62), (2**100,), (2**40, 0), (0, 2**40)])
def test_an_npy_header_that_claims_more_than_the_file_holds(limited, shape):
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        file, {"descr": "<u8", "fortran_order": False, "shape": shape}
    )
    answer = limited.post("/sort?download=true", content=file.getvalue() + bytes(8 * all(shape)))
    assert "the upload" in detail_of(answer, 422)


def test_a_full_queue_stops_only_its_own_key(processes):
    api = processes.api_only("--max-queued", 5, "--api-keys", "a,b")

    def submit(number, key="a", body=KEYS):
        headers = {"Authorization": f"Bearer {key}", "Idempotency-Key": str(number)}
        return api.post("/sort", content=body, headers=headers)

    with ThreadPoolExecutor(12) as clients:
        answers = list(clients.map(submit, range(12)))
    accepted = [number for number, answer in enumerate(answers) if answer.is_success]
    assert len(accepted) == len(api.job_folders()) == 5
    refused = submit(99, body=iter([KEYS]))
    assert ("--max-queued" in detail_of(refused, 429), refused.headers["Retry-After"]) == (
        True,
        "5",
    )
    assert submit(accepted[0]).json()["id"] == answers[accepted[0]].json()["id"]
    assert submit(99, key="b").is_success
    api.post(
        answers[accepted[0]].headers["Location"] + "/cancel", headers={"Authorization": "Bearer a"}
    )
    assert submit(99).is_success


def test_an_upload_that_stalls(monkeypatch):
    async def stalling():
        yield b"some"
        await asyncio.Event().wait()

    monkeypatch.setattr(upload, "STALL_SECONDS", 0.01)
    with pytest.raises(HTTPException, match="408: Nothing of the upload arrived"):
        asyncio.run(upload.pump(stalling(), print, MIB))
