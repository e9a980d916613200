"""What JSON's strings stand for. Arrow's parser refuses Windows-1252 and half surrogate pairs."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusort.keys import Array
from gpusort.keys.columns import from_parts, string_parts

_MEANING = np.arange(256)  # of the letter after a backslash
_MEANING[list(b"bfnrt")] = list(b"\b\f\n\r\t")
_HEX_DIGIT = np.zeros(256, np.int64)
_HEX_DIGIT[list(b"0123456789abcdefABCDEF")] = *range(16), *range(10, 16)
_HIGH, _LOW = 0xD800, 0xDC00  # the first of each kind of surrogate


def unquoted(tokens: pa.Array) -> pa.Array:
    """For valid tokens. Those that are no strings stay as they are."""
    bare = pc.if_else(pc.starts_with(tokens, '"'), pc.binary_slice(tokens, 1, -1), tokens)
    has_escape = pc.match_substring(tokens, "\\").fill_null(False)
    if not has_escape.true_count:
        return bare
    plain = pc.binary_slice(_unescaped(tokens.filter(has_escape)), 1, -1)
    return pc.replace_with_mask(bare, has_escape, plain)


def _unescaped(strings: pa.Array) -> pa.Array:
    """Writes each escape's UTF-8 over its beginning, and drops the rest of it."""
    offsets, data = string_parts(strings)
    data = data[: offsets[-1]].copy()
    places, widths, points = _escapes(data)
    utf8 = points.astype("<u4").tobytes().decode("utf-32-le", "surrogatepass")
    sizes = 1 + np.searchsorted([0x80, 0x800, 0x10000], points, "right")
    data[_ranges(places, sizes)] = np.frombuffer(utf8.encode("utf-8", "surrogatepass"), np.uint8)
    dropped = _ranges(places + sizes, widths - sizes)
    return from_parts(offsets - dropped.searchsorted(offsets), np.delete(data, dropped))


def _escapes(data: Array) -> tuple[Array, Array, Array]:
    """Each one's place, its width and its code point. A surrogate pair is one escape."""
    slashes = np.flatnonzero(data == ord("\\"))
    run_starts = np.maximum.accumulate(slashes * (np.diff(slashes, prepend=-2) > 1))
    places = slashes[(slashes - run_starts) % 2 == 0]
    is_coded, points = data[places + 1] == ord("u"), _MEANING[data[places + 1]]
    digits = _HEX_DIGIT[data[places[is_coded, None] + np.arange(2, 6)]]
    points[is_coded], widths = digits @ 16 ** np.arange(3, -1, -1), np.where(is_coded, 6, 2)
    is_high, is_low = (points >> 10 == first >> 10 for first in (_HIGH, _LOW))
    pairs = np.flatnonzero(is_high[:-1] & is_low[1:] & (np.diff(places) == 6))
    points[pairs] = 0x10000 + ((points[pairs] - _HIGH) << 10) + points[pairs + 1] - _LOW
    widths[pairs] = 12
    places, widths, points = (np.delete(each, pairs + 1) for each in (places, widths, points))
    return places, widths, points


def _ranges(starts: Array, sizes: Array) -> Array:
    """All of range(start, start + size) for each pair."""
    ranges: Array = np.repeat(starts - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())
    return ranges
