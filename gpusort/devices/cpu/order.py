"""Checking the order of words with NumPy."""

from gpusort.keys import Array


def descents(words: Array, rows: Array | None) -> Array:
    """For each row but the first, whether it comes too early. Among equal words, `rows` rise."""
    early: Array = words[1:] < words[:-1]
    if rows is not None:
        early |= (words[1:] == words[:-1]) & (rows[1:] <= rows[:-1])
    return early
