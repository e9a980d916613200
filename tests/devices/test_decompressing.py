"""Our decompressors accept nothing that the host's refuse, and give the same bytes."""

import numpy as np
import pyarrow as pa
import pytest

from gpusort.devices.pages import decompressing
from gpusort.formats.parquet.thrift import varint

NOISE = np.random.default_rng(0).bytes(2**17)


@pytest.fixture(params=["simulated:1", pytest.param("cuda:0", marks=pytest.mark.gpu)])
def decompress(request, opened):
    """Gives None for a stream that is refused. Other bytes lie before its target."""
    (device,) = opened(request.param).devices

    def decompress(codec, stream, size):
        with device.working(None):
            source = device.from_host(np.frombuffer(stream, np.uint8))
            room = device.from_host(np.full(2**18 + size + 16, 0xEE, np.uint8))
            sources = device.pages.spans_in(source, np.array([len(stream)]))
            targets = device.pages.spans_in(room[2**18 :], np.array([size]))
            is_sound = decompressing.decompress(device.pages, codec, sources, targets)
            before, found, after = np.split(device.to_host(room), [2**18, 2**18 + size])
        assert (np.append(before, after) == 0xEE).all()
        return found.tobytes() if is_sound else None

    return decompress


def samples(size):
    rng = np.random.default_rng(size)
    words = [rng.integers(97, 123, own, np.uint8).tobytes() for own in rng.integers(1, 12, 900)]
    yield b" ".join(words[own % 900] for own in rng.zipf(1.3, size // 4 + 1))[:size]
    yield rng.integers(9_999, size=size // 8 + 1).tobytes()
    yield np.arange(size // 4 + 1, dtype="i4").tobytes()
    yield rng.geometric(0.3, size).astype("u1").tobytes()
    yield rng.integers(3, size=size // 99 + 1, dtype="u1").repeat(99).tobytes()
    yield b"".join(NOISE[at : at + 300] + b"\0" for at in rng.integers(9_000, size=size // 300 + 1))
    yield bytes(size)
    yield rng.bytes(size)


@pytest.mark.parametrize("size", [1, 40, 300, 5_000, 400_000])
@pytest.mark.parametrize(
    ("codec", "level"), [("snappy", None), ("zstd", -5), ("zstd", 1), ("zstd", 3), ("zstd", 13)]
)
def test_sound_streams(decompress, codec, level, size):
    for data in samples(size):
        stream = pa.Codec(codec, level).compress(data, asbytes=True)
        assert decompress(codec, stream, len(data)) == data
        assert decompress(codec, stream, len(data) + 1) is None
        assert decompress(codec, stream[:-1], len(data)) is None


@pytest.mark.parametrize("codec", ["snappy", "zstd"])
def test_damaged_streams(decompress, codec):
    rng, accepted = np.random.default_rng(0), 0
    for data in samples(3_000):
        for _ in range(60):
            stream = bytearray(pa.compress(data, codec, asbytes=True))
            stream[rng.integers(min(len(stream), rng.choice([60, 9_999])))] ^= 1 << rng.integers(8)
            if (found := decompress(codec, stream, len(data))) is not None:
                assert found == pa.decompress(stream, len(data), codec, asbytes=True)
                accepted += 1
    assert 20 < accepted < 400


def literal(data):
    return bytes([62 << 2]) + (len(data) - 1).to_bytes(3, "little") + data


def copy(size, distance):
    return bytes([size - 1 << 2 | 3]) + distance.to_bytes(4, "little")


def test_snappy_copies_only_its_own_bytes(decompress):
    far = literal(NOISE) * 2 + copy(9, 2**18) + literal(NOISE)
    assert (
        decompress("snappy", varint(3 * 2**17 + 9) + far, 3 * 2**17 + 9)
        == 2 * NOISE + NOISE[:9] + NOISE
    )
    found = [decompress("snappy", b"\7" + literal(b"abc") + copy(4, own), 7) for own in (3, 4, 0)]
    assert found == [b"abcabca", None, None]


def test_zstd_copies_only_its_own_bytes(decompress):
    """The second block repeats the first, which is then cut to one byte."""
    stream = pa.Codec("zstd", 5).compress(NOISE + NOISE[:60_000], asbytes=True)
    top, second = stream[:5] + (60_001).to_bytes(4, "little"), stream.partition(NOISE)[2]
    assert second
    assert decompress("zstd", top + b"\x08\0\0x" + second, 60_001) is None


def test_zstd_in_several_frames_and_with_a_checksum(decompress):
    checked = bytes.fromhex("28b52ffd2403190000") + b"abc" + bytes.fromhex("990977ad")
    assert (
        decompress("zstd", checked + pa.compress(NOISE, "zstd", asbytes=True), 2**17 + 3)
        == b"abc" + NOISE
    )
    assert decompress("zstd", checked.replace(b"abc", b"abd"), 3) is None
