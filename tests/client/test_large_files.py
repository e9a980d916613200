"""Large data goes up as datasets, which the caller never has to know of."""

import re

import numpy as np
import pytest
from cutting_proxy import Fault
from dataset_calls import dataset_files
from processes import eventually, gpusort, to_npy

from gpusort import Client, InputError, OptionError, ServiceError
from gpusort.client.files import file_of

KEYS = np.random.default_rng(0).permutation(4_500_000)  # three parts
PADDED = np.dtype([("a", "u1"), ("b", "u4")], align=True)


def parts_sent(proxy):
    return sorted(map(int, re.findall(r"PUT /datasets/\w+/parts/(\d+)", "".join(proxy.heads))))


@pytest.mark.parametrize(
    "array",
    [
        KEYS[:300_000:2],
        np.asfortranarray(KEYS[:300_000].reshape(-1, 3)),
        np.frombuffer(KEYS[:200_000], PADDED),
        KEYS[:10].astype("M8[s]"),
        KEYS[:0],
    ],
)
def test_any_stretch_of_an_array_is_that_of_its_npy_file(array):
    file, whole = file_of(array), to_npy(np.ascontiguousarray(array))
    cuts = sorted(min(cut, file.size) for cut in (0, 50, 133, 1_100_001, file.size))
    spans = map(range, cuts, cuts[1:])
    assert b"".join(chunk for span in spans for chunk in file.chunks(span)) == whole


def test_only_the_parts_that_broke_off_are_sent_again(proxy, service):
    proxy.faults = [
        Fault(b"POST /datasets", down=0),
        Fault(rb"PUT /datasets/\w+/parts/1", up=5_000_000),
        Fault(b"DELETE", down=0),
    ]
    fractions = []
    with Client(proxy.url) as client:
        job = client.submit(KEYS, progress=lambda _, done: fractions.append(done), limit=3)
        assert client.download(job).tolist() == [0, 1, 2]
    assert (proxy.faults, parts_sent(proxy)) == ([], [0, 1, 1, 2])
    assert (fractions, fractions[-1]) == (sorted(fractions), 1)
    eventually(lambda: not dataset_files(service))


def test_the_command_line_uses_them_too(proxy, service, tmp_path):
    np.save(large := tmp_path / "large.npy", KEYS)
    np.save(small := tmp_path / "small.npy", [-1])
    flags = "-o", tmp_path / "out.npy", "--limit", 2, "--server", proxy.url
    assert gpusort("sort", large, small, *flags).returncode == 0
    assert (np.load(tmp_path / "out.npy").tolist(), parts_sent(proxy)) == ([-1, 0], [0, 0, 1, 2])
    eventually(lambda: not dataset_files(service))


def test_under_the_callers_own_key_a_repeat_gives_the_same_job(idle_client):
    first, second = (idle_client.submit(KEYS, idempotency_key="mine") for _ in range(2))
    assert (first["id"], first["spec"]["dataset"]) == (second["id"], None)


def test_bad_options_are_refused_before_any_part_is_sent(proxy, service):
    with Client(proxy.url) as client:
        with pytest.raises(OptionError, match="Did you mean 'descending'"):
            client.submit(KEYS, decending=True)
        with pytest.raises(ServiceError, match="--allow-path"):
            client.submit(KEYS, destination="/sorted.npy")
    assert parts_sent(proxy) == []
    eventually(lambda: not dataset_files(service))


def test_an_upload_that_fails_or_is_interrupted_leaves_nothing(idle_client, idle_service, tmp_path):
    def interrupt(step, fraction):
        raise KeyboardInterrupt

    np.save(path := tmp_path / "keys.npy", KEYS)
    with pytest.raises(KeyboardInterrupt):
        idle_client.submit(path, progress=interrupt)
    with pytest.raises(InputError, match="changed while it was sent"):
        idle_client.submit(path, progress=lambda *_: path.touch())
    assert list(idle_client.list()) == []
    eventually(lambda: not dataset_files(idle_service))


def test_a_dataset_of_ones_own_is_previewed_and_sorted(client, service, stock, tmp_path):
    dataset = client.upload(stock)
    assert client.preview(dataset, header=False)["rows"][0] == ["item", "price"]
    assert client.sort(dataset=dataset["id"], by="price", output="indices").tolist() == [1, 0]
    flags = "--dataset", dataset["id"], "-o", "-", "--limit", 1
    assert gpusort("sort", *flags, "--server", service.base_url).stdout == b"item,price\nbolt,9.5\n"
    assert b"for a job on a service" in gpusort("sort", *flags).stderr
    client.delete_dataset(dataset)
    with pytest.raises(ServiceError, match="no dataset"):
        client.preview(dataset)
