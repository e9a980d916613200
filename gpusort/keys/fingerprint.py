"""A checksum of keys that ignores their order. kernels/fingerprint.cuh computes the same."""

import numpy as np

from gpusort.keys.key_type import Array, KeyType

MODULUS = 2**64
_SEED = 0x243F6A8885A308D3  # so that a key of zero counts too
_MULTIPLIER = 0x9E3779B97F4A7C15


def fingerprint(
    key_type: KeyType, native: Array, rows: Array | None, segments: Array | None = None
) -> int:
    """The sum of a hash of each key's bits or, with `rows`, of each key's value and row.

    With `segments`, it also ties each key to its segment.
    Fingerprints of parts add up, modulo MODULUS, to that of the whole.
    """
    seed = _SEED if segments is None else _SEED * (segments.astype(np.uint64) + 1)
    if rows is None:
        hashes = _stir(native.astype(np.uint64), seed)
    else:
        # An argsort does not keep a zero's sign or a NaN's payload, so they must not count.
        values = key_type.ordinals(native).astype(np.uint64)
        if (missing := key_type.missing(native)) is not None:
            values[missing] = 0
        hashes = _stir(_stir(values, seed), rows.astype(np.uint64))
    linear = int(hashes.sum())
    low = hashes & 0xFFFFFFFF
    hashes >>= 32
    hashes *= low
    return (linear + int(hashes.sum())) % MODULUS


def _stir(state: Array, addend: Array | int) -> Array:
    state += addend
    state *= _MULTIPLIER
    state ^= state >> 32
    return state
