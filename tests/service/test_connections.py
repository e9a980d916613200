"""Clients that say nothing, or hang up."""

import http.client
import re
import resource
import socket
from contextlib import ExitStack

import httpx
import pytest
from processes import Processes, eventually, to_npy

from gpusort_app.http.silence import SILENT_SECONDS

KEYS = to_npy([3, 1, 2])
SLACK = 10


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with Processes(tmp_path_factory.mktemp("api")) as processes:
        yield processes.api_only()


def connected(api, sent=b""):
    connection = socket.create_connection(("127.0.0.1", api.base_url.port), SILENT_SECONDS + SLACK)
    connection.sendall(sent)
    return connection


def head(line, *headers):
    return "\r\n".join([f"{line} HTTP/1.1", "Host: localhost", *headers, "", ""]).encode()


def status_from(connection):
    with http.client.HTTPResponse(connection) as answer:
        answer.begin()
        answer.read()
        return answer.status


def test_silent_connections_are_closed_and_busy_ones_are_not(api):
    job_id = api.submit(KEYS)
    with (
        connected(api, head(f"GET /jobs/{job_id}", "Prefer: wait=60")) as waiting,
        connected(api, head("POST /sort", f"Content-Length: {len(KEYS)}")) as uploading,
        connected(api) as mute,
        connected(api, b"GET /healthz HTTP/1.1\r\nHo") as halfway,
        connected(api, head("GET /healthz")) as answered,
        connected(api, head("POST /nowhere", "Content-Length: 9")) as refused,
    ):
        assert (status_from(answered), status_from(refused)) == (200, 404)
        answered.sendall(b"G")
        refused.sendall(b"some")
        assert [own.recv(1) for own in (mute, halfway, answered, refused)] == [b""] * 4

        uploading.sendall(KEYS)
        api.post(f"/jobs/{job_id}/cancel")
        assert (status_from(uploading), status_from(waiting)) == (202, 200)


def test_silent_connections_make_room_for_others(api):
    resource.prlimit(api.process.pid, resource.RLIMIT_NOFILE, (200, 200))
    with ExitStack() as held:
        for number in range(250):
            held.enter_context(connected(api))
            if number % 25 == 0:
                with connected(api, head("GET /jobs")) as other:
                    assert status_from(other) == 200
        assert httpx.post(api.base_url.join("/sort"), content=KEYS, trust_env=False).is_success


def test_waiters_that_hang_up_are_forgotten(api):
    def ended_requests():
        counts = re.findall(r'requests_total{code="4xx".*} (.*)', api.get("/metrics").text)
        return sum(map(float, counts))

    def jobs():
        return len(api.get("/jobs?status=queued").json()["jobs"])

    job_id, length = api.submit(KEYS), f"Content-Length: {len(KEYS)}"
    jobs_before, ended_before = jobs(), ended_requests()
    with (
        connected(api, head(f"GET /jobs/{job_id}", "Prefer: wait=3600")),
        connected(api, head("POST /sort", length, "Prefer: wait=3600") + KEYS),
        connected(api, head("POST /sort?download=true", length) + KEYS),
    ):
        eventually(lambda: jobs() == jobs_before + 2)
    eventually(lambda: ended_requests() >= ended_before + 3)
    assert jobs() == jobs_before + 2
