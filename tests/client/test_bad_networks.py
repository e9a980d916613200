import re

import numpy as np
import pytest
from cutting_proxy import Fault
from processes import unused_port

import gpusort
from gpusort import ServiceError

KEYS = np.random.default_rng(0).permutation(400_000)
SUBMIT, POLL, RESULT = rb"POST /sort", rb"GET /jobs/\w+ ", rb"GET /jobs/\w+/result"


def canned(status, body=b"<html>", headers=b""):
    return b"HTTP/1.1 %s\r\n%sConnection: close\r\n\r\n%s" % (status, headers, body)


@pytest.fixture
def far_client(proxy):
    with gpusort.Client(proxy.url) as client:
        yield client
    assert proxy.faults == [], "not every fault was met"


def test_broken_uploads_and_lost_answers_make_one_job(far_client, proxy):
    before = len(list(far_client.list()))
    proxy.faults = [Fault(SUBMIT, up=1_000_000), Fault(SUBMIT, down=0), Fault(POLL, down=40)]
    np.testing.assert_array_equal(far_client.sort(KEYS), np.sort(KEYS))
    assert len(list(far_client.list())) == before + 1


def test_a_download_resumes_for_as_long_as_it_gains(proxy, tmp_path):
    proxy.faults = [Fault(RESULT, down=500_000) for _ in range(6)]
    with gpusort.Client(proxy.url, retry_seconds=0.01) as client:
        client.sort(KEYS, tmp_path / "out.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), np.sort(KEYS))
    starts = [int(start) for start in re.findall(r"Range: bytes=(\d+)-", "".join(proxy.heads))]
    assert len(set(starts)) == 7
    assert proxy.bytes_down < 1.05 * KEYS.nbytes


def test_a_download_survives_a_proxy_that_ignores_ranges(far_client, proxy):
    cuts = [1_000_000, 300_000, 2_000_000, np.inf]
    proxy.faults = [Fault(RESULT, down=cut, drops_range=True) for cut in cuts]
    np.testing.assert_array_equal(far_client.sort(KEYS), np.sort(KEYS))


def test_a_download_that_never_ends_leaves_the_old_file(proxy, tmp_path):
    proxy.faults = [Fault(RESULT, down=100_000), *(Fault(RESULT, down=0) for _ in range(99))]
    (out := tmp_path / "out.npy").write_bytes(b"old")
    client = gpusort.Client(proxy.url, retry_seconds=0.2)
    with client, pytest.raises(ServiceError, match="No answer from") as raised:
        client.sort(KEYS, out)
    assert raised.value.status is None
    assert (list(tmp_path.iterdir()), out.read_bytes()) == ([out], b"old")


def test_a_delete_whose_answer_was_lost_has_succeeded(far_client, proxy, service):
    job = far_client.submit(KEYS[:3])
    proxy.faults = [Fault(b"DELETE", down=0)]
    far_client.delete(job)
    assert service.get(f"/jobs/{job['id']}").status_code == 404


def test_a_busy_service_is_waited_for(far_client, proxy, monkeypatch):
    pauses = []
    monkeypatch.setattr("gpusort.client.session.time.sleep", pauses.append)
    busy = canned(b"503 Busy", b'{"detail": "Later."}', b"Retry-After: 7\r\n")
    answers = [canned(b"502 Bad Gateway"), busy]
    proxy.faults = [Fault(b"GET", canned_answer=answer) for answer in answers]
    list(far_client.list())
    assert [int(pause) for pause in pauses] == [0, 7]


@pytest.mark.parametrize("status", [b"200 OK", b"404 Not Found", b"301 Moved"])
def test_another_kind_of_server_is_named_as_such(far_client, proxy, status):
    proxy.faults = [Fault(b"GET", canned_answer=canned(status))]
    with pytest.raises(ServiceError, match=f"answered {status.decode()}, but not as gpusort"):
        far_client.job("1")


def test_a_service_that_is_not_there_is_given_up_early(monkeypatch):
    monkeypatch.setattr("gpusort.client.session._FIRST_CONTACT_SECONDS", 0.1)
    address = f"127.0.0.1:{unused_port()}"
    client = gpusort.Client(f"me:secret@{address}", retry_seconds=3600)
    with client, pytest.raises(ServiceError, match=f"No answer from http://{address} .*refused"):
        client.submit(KEYS)
