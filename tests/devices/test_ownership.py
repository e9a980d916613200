"""CPU devices share one memory, but refuse whatever separate GPUs could not do."""

import numpy as np
import pytest

from gpusort.devices import OwnershipError, WordRun, open_devices
from gpusort.keys import Codec, KeyType, Survey

WORDS = np.array([1, 4, 4, 9], np.uint64)
KEY_TYPE = KeyType(WORDS.dtype)
CODEC = Codec.fit(KEY_TYPE, Survey.of(KEY_TYPE, WORDS, None), 4, descending=True, indices=False)


def own(device):
    return device.from_host(WORDS)


# What a device may do with its own buffers only, peer access or not.
LOCAL_STEPS = {
    "download": lambda device, buffer: device.to_host(buffer),
    "download a part": lambda device, buffer: device.to_host(buffer[1:3]),
    "copy into": lambda device, buffer: device.copy(own(device), buffer),
    "survey": lambda device, buffer: device.survey(buffer, KEY_TYPE, None),
    "encode": lambda device, buffer: device.encode(buffer, CODEC),
    "sort": lambda device, buffer: device.sort(WordRun(buffer), 64),
    "sort as values": lambda device, buffer: device.sort(WordRun(own(device), buffer), 64),
    "words at": lambda device, buffer: device.words_at(buffer, np.array([0])),
    "rank": lambda device, buffer: device.rank(buffer, WORDS),
    "merge into": lambda device, buffer: device.merge([WordRun(own(device))], buffer),
}


@pytest.fixture(params=[True, False], ids=["peers", "copying"])
def pair(request):
    with open_devices("cpu:2", peer_access=request.param) as group:
        yield group.devices


@pytest.mark.parametrize("step", LOCAL_STEPS)
def test_a_local_step_refuses_the_buffer_of_another(pair, step):
    device, other = pair
    LOCAL_STEPS[step](device, own(device))
    with pytest.raises(OwnershipError, match="cpu#0 touched a buffer of cpu#1"):
        LOCAL_STEPS[step](device, own(other))


def test_a_merge_reads_the_piece_of_a_peer_where_it_lies():
    with open_devices("cpu:2") as group:
        device, other = group.devices
        merged = device.merge([WordRun(own(device)), WordRun(own(other)[2:4])], None)
        assert device.to_host(merged.words).tolist() == [1, 4, 4, 4, 9, 9]


def test_without_peer_access_nothing_is_read_where_it_lies():
    with open_devices("cpu:2", peer_access=False) as group:
        device, other = group.devices
        with pytest.raises(OwnershipError):
            device.merge([WordRun(own(device)), WordRun(own(other))], None)
        with pytest.raises(OwnershipError):
            device.copy(own(other), own(device))


def test_a_fetch_makes_a_copy_that_is_the_fetchers_own(pair):
    device, other = pair
    original = own(other)
    fetched = device.allocate(3, original.dtype)
    device.fetch(original[1:4], fetched)
    other.copy(other.from_host(np.zeros_like(WORDS)), original)
    assert device.to_host(fetched).tolist() == [4, 4, 9]
    with pytest.raises(OwnershipError):
        other.to_host(fetched)
