import tracemalloc

import numpy as np
import pytest

import gpusort
from gpusort import InputError, OptionError, ServiceError

KEYS = np.array([3, 1, 2])


def test_a_file_is_sorted_into_a_file(client, stock, tmp_path):
    job = client.sort(str(stock), tmp_path / "out.csv", by="price")
    assert (tmp_path / "out.csv").read_text() == "item,price\nbolt,9.5\nnut,10\n"
    assert (job["status"], job["result"]["rows"]) == ("succeeded", 2)


def test_several_files_replace_one_of_them(client, stock):
    keys = [{"column": "item", "modifiers": ["desc"]}]
    client.sort([stock, stock], stock, by=keys, limit=np.int64(3))
    assert stock.read_text().split() == ["item,price", "nut,10", "nut,10", "bolt,9.5"]


def test_an_empty_result_is_saved(client, tmp_path):
    (tmp_path / "in.txt").touch()
    client.sort(tmp_path / "in.txt", tmp_path / "out.txt")
    assert (tmp_path / "out.txt").read_bytes() == b""


@pytest.mark.parametrize(
    "array",
    [
        np.random.default_rng(0).random(600_000)[::-2],
        np.array([3, 1, 2], ">i2"),
        np.array(["2024-03-02", "NaT", "2024-03-01"], "datetime64[D]"),
        np.array([(2, b"b"), (1, b"c"), (1, b"a")], [("größe", "u1"), ("name", "S1")]),
        np.array([], "float32"),
    ],
    ids=["strided", "big-endian", "dates", "structured", "empty"],
)
def test_an_array_comes_back_as_an_array(client, array):
    result = client.sort(array)
    np.testing.assert_array_equal(result, np.sort(array), strict=True)
    assert result.flags.writeable


def test_rows_in_fortran_order(client):
    rows = np.asfortranarray([[2, 0], [1, 9], [1, 3]])
    assert client.sort(rows).tolist() == [[1, 3], [1, 9], [2, 0]]


def test_indices_of_a_file_come_back_as_an_array(client, stock):
    assert client.sort(stock, by="price", output="indices").tolist() == [1, 0]


def test_nothing_is_held_whole(client, tmp_path):
    keys = np.arange(2**22)[::-1]
    tracemalloc.start()
    try:
        client.sort(keys, tmp_path / "out.npy")
        assert tracemalloc.get_traced_memory()[1] < keys.nbytes / 2
        result = client.download(client.submit(tmp_path / "out.npy", descending=True))
        assert tracemalloc.get_traced_memory()[1] < keys.nbytes * 1.5
    finally:
        tracemalloc.stop()
    np.testing.assert_array_equal(result, keys)


def test_progress_runs_through_every_step(client):
    reached = {}
    client.sort(KEYS, progress=reached.__setitem__)
    assert [step for step, fraction in reached.items() if fraction == 1][-2:] == [
        "done",
        "download",
    ]
    assert next(iter(reached.items())) == ("upload", 1)


def test_step_by_step(client):
    job = client.submit([KEYS, KEYS], unique=True)
    assert client.wait(job["id"]) == client.job(job)
    assert client.download(job).tolist() == [1, 2, 3]
    with pytest.raises(ServiceError, match="already succeeded"):
        client.cancel(job)
    client.delete(job)
    with pytest.raises(ServiceError, match="There is no job") as raised:
        client.delete(job)
    assert raised.value.status == 404


def test_a_job_outlasts_the_wait_and_is_canceled(idle_client):
    job = idle_client.submit(KEYS)
    with pytest.raises(TimeoutError, match="still queued"):
        idle_client.wait(job, timeout=0.05)
    assert idle_client.cancel(job)["status"] == "canceled"
    with pytest.raises(ServiceError, match="was canceled"):
        idle_client.download(job)


def test_the_list_runs_over_pages(idle_client):
    ids = [idle_client.submit(KEYS)["id"] for _ in range(52)]
    idle_client.cancel(ids[7])
    assert [job["id"] for job in idle_client.list()] == ids[::-1]
    assert [job["id"] for job in idle_client.list("canceled")] == [ids[7]]


def test_a_key_of_ones_own_gives_the_same_job(idle_client):
    first, second = (idle_client.submit(KEYS, idempotency_key="night 1") for _ in range(2))
    assert first["id"] == second["id"]


@pytest.mark.parametrize("name", ["t.csv", 'a"; name="spec".csv', "b\\ü <i>.csv", "c\r\nd.csv"])
def test_bad_data_raises_the_services_message(client, stock, tmp_path, name):
    with pytest.raises(InputError) as raised:
        client.sort(stock.rename(tmp_path / name), tmp_path / "out.csv", by="prise")
    shown = name.replace("\r\n", "  ")
    assert str(raised.value).startswith(f"{shown!r} has no column 'prise'. Did you mean 'price'?")
    assert not (tmp_path / "out.csv").exists()


@pytest.mark.parametrize(
    ("api_key", "options", "size", "error", "cause"),
    [
        ("wrong", {}, 96, ServiceError, "key"),
        ("k", {"decending": True}, 96, OptionError, "Did you mean 'descending'"),
        ("k", {}, 200, ServiceError, "over this service's limit"),
    ],
)
@pytest.mark.parametrize("key", [None, "mine"], ids=["as a dataset", "in one request"])
def test_a_refusal_ends_the_upload(idle_service, key, api_key, options, size, error, cause):
    sent, data = {}, np.broadcast_to(0, size << 17)
    client = gpusort.Client(str(idle_service.base_url), api_key)
    with client, pytest.raises(error, match=cause):
        client.submit(data, idempotency_key=key, progress=sent.__setitem__, **options)
    assert sent.get("upload", 0) < 0.5


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda client, file: client.sort([3, 1, 2], file), InputError, "of the type int"),
        (lambda client, file: client.sort([]), OptionError, "no input"),
        (lambda client, file: client.sort(np.array([{}])), InputError, "dtype object"),
        (lambda client, file: client.sort(np.ma.array([1])), InputError, "mask"),
        (lambda client, file: client.sort(file), OptionError, "Name a file"),
        (lambda client, file: client.sort(file, file.parent), OptionError, "not a regular file"),
        (lambda client, file: client.sort(file, file / "x"), OptionError, "no folder"),
        (lambda client, file: client.submit(file.parent), InputError, "not a regular file"),
        (lambda client, file: client.submit(f"{file}x"), FileNotFoundError, "stock.csvx"),
        (lambda client, file: client.submit(file, by={1}), OptionError, "cannot be {1}"),
        (lambda client, file: client.submit(file, idempotency_key="é"), OptionError, "ASCII"),
        (lambda client, file: client.job("../workers"), OptionError, "not a job's id"),
    ],
)
def test_mistakes_are_told_before_anything_is_sent(proxy, stock, call, error, cause):
    with gpusort.Client(proxy.url) as client, pytest.raises(error, match=cause):
        call(client, stock)
    assert proxy.heads == []


def test_a_file_that_changes_on_its_way_makes_no_job(idle_client, stock):
    with pytest.raises(InputError, match="changed while it was sent"):
        idle_client.submit(stock, progress=lambda *_: stock.write_text("item\n"))
    assert list(idle_client.list()) == []


@pytest.mark.parametrize(
    ("url", "api_key"),
    [("", None), ("127.0.0.1:port", None), ("127.0.0.1:99999", None), ("127.0.0.1", "secret\n")],
)
def test_a_bad_address_or_key(url, api_key):
    with pytest.raises(OptionError, match=r"address|API key") as raised:
        gpusort.Client(url, api_key)
    assert "secret" not in str(raised.value)
