import numpy as np
import pytest
from processes import detail_of, to_npy

SIZE = 20_000_000  # several of the windows in which a result is sent


@pytest.fixture(scope="module")
def result(service):
    keys = np.arange(SIZE // 4, dtype="u4")
    return service.run(keys[::-1].tobytes(), dtype="uint32")["result"]["url"], keys.tobytes()


@pytest.mark.parametrize(
    ("wanted", "start", "stop"),
    [
        ("0-0", 0, 1),
        ("4097-17000000", 4097, 17_000_001),
        ("12345-", 12345, SIZE),
        ("-5", SIZE - 5, SIZE),
        ("-99999999", 0, SIZE),
        ("19999999-99999999", SIZE - 1, SIZE),
    ],
)
def test_range(service, result, wanted, start, stop):
    url, data = result
    answer = service.get(url, headers={"Range": f"bytes={wanted}"})
    assert answer.status_code == 206
    assert answer.headers["Content-Range"] == f"bytes {start}-{stop - 1}/{SIZE}"
    assert answer.content == data[start:stop]


@pytest.mark.parametrize("wanted", [f"{SIZE}-", "-0"])
def test_range_outside_the_result(service, result, wanted):
    answer = service.get(result[0], headers={"Range": f"bytes={wanted}"})
    assert str(SIZE) in detail_of(answer, 416)
    assert answer.headers["Content-Range"] == f"bytes */{SIZE}"


@pytest.mark.parametrize("header", ["bytes=0-1,5-6", "bytes=9-3", "bytes=-", "rows=0-1"])
def test_other_ranges_get_the_whole_result(service, result, header):
    answer = service.get(result[0], headers={"Range": header})
    assert answer.status_code == 200
    assert answer.content == result[1]


def test_head_and_if_range(service, result):
    url, _ = result
    head = service.head(url)
    assert (head.headers["Content-Length"], head.content) == (str(SIZE), b"")
    for tag, status in ((head.headers["ETag"], 206), ('"another"', 200)):
        answer = service.get(url, headers={"Range": "bytes=0-9", "If-Range": tag})
        assert answer.status_code == status


def test_a_result_that_was_removed(service):
    job = service.run(to_npy([1]))
    (service.data_dir / "jobs" / job["id"] / "attempt-1/result.npy").unlink()
    assert "again" in detail_of(service.get(job["result"]["url"]), 410)
