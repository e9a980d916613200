"""The oracle and the data that the engine's tests share."""

import numpy as np

from gpusort import words

DTYPES = [
    *("?", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8", "M8[ms]", "m8[s]"),
    *(">u2", ">i4", ">u8", ">i8", ">f2", ">f4", ">f8", ">M8[D]"),
]


def stable_order(array, descending=False):
    """NumPy's stable argsort. Descending keeps ties in their order, and NaN and NaT last."""
    array = array.astype(array.dtype.newbyteorder("="))
    if not descending:
        return np.argsort(array, kind="stable")
    present = np.flatnonzero(array == array)[::-1]
    largest_first = present[np.argsort(array[present], kind="stable")[::-1]]
    return np.concatenate([largest_first, np.flatnonzero(array != array)])


def sort_on(group, array, *, descending=False, indices=False, **request):
    """Sort on all the group's devices, however small the array."""
    sink = words.ArraySink(array.size, np.dtype(np.int64) if indices else array.dtype)
    request = words.Request(descending, indices, **request)
    words.sort(group, len(group.devices), words.HostSource.of(array), sink, request)
    return sink.array


def check(group, array, descending=False):
    order = stable_order(array, descending)
    result = sort_on(group, array, descending=descending)
    assert result.dtype == array.dtype
    bits = f"u{array.itemsize}"
    assert np.array_equal(result.view(bits), array.view(bits)[order])
    assert np.array_equal(sort_on(group, array, descending=descending, indices=True), order)


def random_bits(dtype, size, seed=0):
    dtype, rng = np.dtype(dtype), np.random.default_rng(seed)
    if dtype.kind == "b":
        return rng.random(size) < 0.5
    return np.frombuffer(rng.bytes(size * dtype.itemsize), dtype)


def _uniform(rng, size):
    return rng.integers(2**64, size=size, dtype=np.uint64)


def _tie_groups(group_size):
    def make(rng, size):
        prefixes = _uniform(rng, size // group_size + 1) >> 24 << 24
        return rng.choice(prefixes, size) | _uniform(rng, size) >> 40

    return make


def _sprinkled(array, values, rng, count):
    array[rng.integers(array.size, size=count)] = rng.choice(np.array(values, array.dtype), count)
    return array


SHAPES = {
    "uniform": _uniform,
    "uniform uint32": lambda rng, n: rng.integers(2**32, size=n, dtype=np.uint32),
    "sorted": lambda rng, n: np.sort(_uniform(rng, n)),
    "reversed": lambda rng, n: np.sort(_uniform(rng, n))[::-1],
    "all equal": lambda rng, n: np.full(n, 2**63 + 1, np.uint64),
    "few values": lambda rng, n: rng.choice(_uniform(rng, 5), n),
    "duplicates": lambda rng, n: rng.choice(_uniform(rng, n // 100), n),
    "dense": lambda rng, n: rng.integers(-n // 8, n // 8, n),
    "zipf": lambda rng, n: rng.zipf(1.2, n),
    "low entropy": lambda rng, n: _uniform(rng, n) & _uniform(rng, n) & _uniform(rng, n),
    "one heavy value": lambda rng, n: _sprinkled(_uniform(rng, n), [2**62], rng, n // 8),
    "outliers": lambda rng, n: _sprinkled(rng.integers(2**30, size=n), [2**62, -(2**62)], rng, 3),
    "small tie groups": _tie_groups(20),
    "tie groups": _tie_groups(700),
    "tie groups round a tile's size": _tie_groups(5_600),
    "normal": lambda rng, n: rng.standard_normal(n),
    "heavy tails": lambda rng, n: rng.standard_cauchy(n).astype("f4"),
    "whole floats": lambda rng, n: rng.integers(-1000, 1000, n).astype("f8"),
    "one NaN and one zero": lambda rng, n: _sprinkled(rng.random(n), [-np.nan, -0.0], rng, 99),
    "both zeros": lambda rng, n: _sprinkled(rng.random(n) - 0.5, [0.0, -0.0, np.inf], rng, n // 9),
    "timestamps": lambda rng, n: _sprinkled(
        np.datetime64("2026-01-01", "ms") + rng.integers(30 * 86_400_000, size=n), ["NaT"], rng, 50
    ),
}
