"""Datasets in a folder: their parts, their jobs and their end."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from dataset_calls import (
    begin,
    dataset_files,
    half_sent,
    missing,
    part_of,
    put,
    send,
    sort,
    upload,
)
from processes import detail_of, eventually

from gpusort.jobs.allowed import AllowedPlaces
from gpusort.jobs.connection import connect
from gpusort.jobs.data_dir import FolderDataDir
from gpusort.jobs.dataset import choose_part_bytes
from gpusort.jobs.housekeeping import Housekeeping
from gpusort.jobs.store import JobStore

KEYS = np.random.default_rng(0).integers(2**62, size=4_500_000)
DATA, SORTED = KEYS.tobytes(), np.sort(KEYS).tobytes()  # three parts
STOCK = b"item,price\nnut,10\nbolt,9.5\n"


@pytest.fixture(autouse=True)
def _leave_no_datasets(service):
    yield
    for dataset in service.get("/datasets").json()["datasets"]:
        service.delete(f"/datasets/{dataset['id']}")
    eventually(lambda: not dataset_files(service))


@pytest.mark.parametrize("size", [2**24 + 1, 2**25, 2**31 + 128, 100 * 2**30 - 1, 2**40])
def test_the_last_part_is_long_and_none_is_too_long(size):
    part_bytes = choose_part_bytes(size)
    assert (size - 1) % part_bytes > 0.7 * part_bytes
    assert part_bytes <= 2**26 or size > 100 * 2**30


def test_parts_come_in_any_order_at_once_and_again(service):
    dataset = begin(service, "keys.bin", len(DATA))
    assert dataset["missing"] == [0, 1, 2]
    assert put(service, dataset, 1, bytes(dataset["part_bytes"])).status_code == 204
    assert "lacks 2 part" in detail_of(sort(service, dataset, dtype="i8"), 409)
    with ThreadPoolExecutor(6) as threads:
        list(threads.map(lambda number: send(service, dataset, DATA, [number]), [2, 2, 1, 0, 1, 0]))
    assert missing(service, dataset) == []
    assert sort(service, dataset, dtype="i8").content == SORTED


def test_datasets_sort_as_their_concatenation_and_as_often_as_is_wanted(service):
    first, empty = upload(service, "stock.csv", STOCK), upload(service, "none.csv", b"")
    assert "Did you mean 'price'" in detail_of(sort(service, first, by="prize"), 422)
    twice = sort(service, first, empty, first, by="price")
    assert twice.content == b"item,price\nbolt,9.5\nbolt,9.5\nnut,10\nnut,10\n"
    job = service.post("/sort", json={"dataset": first["id"]}).json()
    assert (job["spec"]["dataset"], job["input"]["bytes"]) == ([first["id"]], len(STOCK))


@pytest.mark.parametrize("change", [-1, 1])
@pytest.mark.parametrize("framed", [bytes, lambda data: iter([data])], ids=["length", "chunks"])
def test_a_part_of_the_wrong_size_changes_nothing(service, framed, change):
    dataset, wrong = begin(service, "stock.csv", len(STOCK)), bytes(len(STOCK) + change)
    assert "must have 27 bytes" in detail_of(put(service, dataset, 0, framed(wrong)), 422)
    assert missing(service, dataset) == [0]
    assert put(service, dataset, 0, framed(STOCK)).status_code == 204
    detail_of(put(service, dataset, 0, framed(wrong)), 422)
    assert sort(service, dataset).content == b"item,price\nbolt,9.5\nnut,10\n"


def test_a_part_that_breaks_off_changes_nothing(service):
    dataset = begin(service, "keys.bin", len(DATA))
    send(service, dataset, DATA, [0, 2])
    for number in (0, 1):
        with half_sent(service, dataset, number, bytes(dataset["part_bytes"])):
            assert missing(service, dataset) == [1]
    send(service, dataset, DATA, [1])
    assert sort(service, dataset, dtype="i8").content == SORTED


def test_no_part_changes_once_a_job_has_used_it_not_even_by_a_stalled_request(service):
    dataset = begin(service, "keys.bin", len(DATA))
    zeros = bytes(dataset["part_bytes"])
    send(service, dataset, DATA, [0])
    with (
        half_sent(service, dataset, 0, zeros) as finish_again,
        half_sent(service, dataset, 1, zeros) as finish_overtaken,
    ):
        send(service, dataset, DATA, [1, 2])
        assert sort(service, dataset, dtype="i8", limit=1).content == SORTED[:8]
        assert (finish_again(), finish_overtaken()) == (409, 409)
    assert "can no longer change" in detail_of(put(service, dataset, 0, zeros), 409)
    assert dataset_files(service)[0].read_bytes() == DATA


def test_a_connection_serves_further_requests_after_a_part(service):
    dataset = begin(service, "keys.bin", len(DATA))
    answers = [put(service, dataset, own, part_of(dataset, DATA, own)) for own in (0, 1)]
    assert len({id(answer.extensions["network_stream"]) for answer in answers}) == 1


def test_a_repeat_under_an_idempotency_key_gives_the_same_dataset(service):
    key = {"Idempotency-Key": "once"}
    first = begin(service, "stock.csv", len(STOCK), headers=key)
    send(service, first, STOCK, [0])
    again = begin(service, "stock.csv", len(STOCK), headers=key)
    assert (again["id"], again["missing"]) == (first["id"], [])
    assert dataset_files(service)[0].read_bytes() == STOCK
    other = service.post("/datasets", json={"name": "stock.csv", "bytes": 1}, headers=key)
    assert "another dataset" in detail_of(other, 422)


def test_bad_requests_are_refused_with_their_cause(service):
    for body in ({"name": "a"}, {"name": "", "bytes": 1}, {"name": "a", "bytes": -1}, [1]):
        detail_of(service.post("/datasets", json=body), 422)
    assert "as its parts" in detail_of(service.post("/datasets", content=bytes(10**5)), 413)
    huge = service.post("/datasets", json={"name": "a", "bytes": 10**30})
    assert "--max-upload" in detail_of(huge, 413)
    dataset = upload(service, "stock.csv", STOCK)
    assert "no part 1" in detail_of(put(service, dataset, 1, b""), 404)
    assert "no dataset '../x'" in detail_of(sort(service, {"id": "../x"}), 404)
    assert "only one" in detail_of(sort(service, dataset, source="/a.csv"), 422)
    both = service.post("/sort", params={"dataset": dataset["id"]}, content=STOCK)
    assert "only one" in detail_of(both, 422)


def test_parts_survive_a_killed_api(processes):
    url = processes.own_redis()
    api = processes.api_only("--redis-url", url)
    dataset = begin(api, "keys.bin", len(DATA))
    send(api, dataset, DATA, [2])
    with half_sent(api, dataset, 0, bytes(dataset["part_bytes"])):
        api.process.kill()
        api.process.wait()
    api = processes.api_only("--redis-url", url)
    assert missing(api, dataset) == [0, 1]
    send(api, dataset, DATA, [0, 1])
    assert dataset_files(api)[0].read_bytes() == DATA


def test_only_a_file_without_a_record_is_removed_as_an_orphan(processes):
    url = processes.own_redis()
    api = processes.api_only("--redis-url", url)
    upload(api, "stock.csv", STOCK)
    (own,) = dataset_files(api)
    orphan, foreign = own.with_name(f"dataset-{'a' * 32}"), own.with_name("dataset-notes")
    for path in (own, orphan, foreign):
        path.touch()
        os.utime(path, (0, 0))
    with connect(url) as redis:
        data_dir = FolderDataDir(api.data_dir)
        Housekeeping(JobStore(redis), data_dir, AllowedPlaces([], []), 3_600).sweep()
    assert dataset_files(api) == [own, foreign]


def test_a_dataset_lasts_from_its_last_use_and_while_a_job_needs_it(processes):
    url = processes.own_redis()
    api = processes.api_only("--redis-url", url, "--retention", "2s")
    deleted, needed = (upload(api, "stock.csv", STOCK) for _ in range(2))
    job = api.post("/sort", json={"dataset": [deleted["id"], needed["id"]], "limit": 1}).json()
    assert api.delete(f"/datasets/{deleted['id']}").status_code == 204
    detail_of(api.get(f"/datasets/{deleted['id']}"), 404)
    unused = upload(api, "stock.csv", STOCK)
    eventually(lambda: len(dataset_files(api)) == 2)
    assert "expired" in detail_of(api.get(f"/datasets/{unused['id']}"), 404)
    assert api.get(f"/datasets/{needed['id']}").json()["expires_at"] > unused["expires_at"]

    processes.worker("--redis-url", url)
    assert api.job(job["id"], wait=50)["result"]["rows"] == 1
    eventually(lambda: not dataset_files(api))
