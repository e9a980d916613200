"""The modifiers `nocase` and `natural`: strings are rewritten so that their bytes compare."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusort.by import SortKey
from gpusort.errors import InputError
from gpusort.keys.columns import from_parts, string_parts

_TAIL = r"[\x80-\xBF]"
_UTF8 = (
    rf"^(?:[\x00-\x7F]|[\xC2-\xDF]{_TAIL}"
    rf"|(?:\xE0[\xA0-\xBF]|\xED[\x80-\x9F]|[\xE1-\xEC\xEE\xEF]{_TAIL}){_TAIL}"
    rf"|(?:\xF0[\x90-\xBF]|\xF4[\x80-\x8F]|[\xF1-\xF3]{_TAIL}){_TAIL}{{2}})*$"
)


def collated(strings: pa.Array, key: SortKey) -> pa.Array:
    """For a large_binary array. Its nulls come back as empty strings."""
    if strings.null_count:
        strings = strings.fill_null(b"")
    if "nocase" in key.modifiers:
        strings = _lowered(strings)
    if "natural" in key.modifiers:
        strings = _with_counted_digits(strings)
    return strings


def collating_cost(key: SortKey) -> int:
    """The most memory that `collated` takes, for each byte of the strings."""
    if "natural" in key.modifiers or "size" in key.modifiers:
        return 48
    return 4 if key.collates else 0


def not_strings(key: SortKey, kind: object) -> InputError:
    if key.by_length:
        return InputError(
            f"The column {key.column!r} is {kind}, but length is for strings and lists. "
            "Leave it out."
        )
    return InputError(
        f"The column {key.column!r} is {kind}, but nocase, natural and size are for strings. "
        "Leave them out."
    )


def _lowered(strings: pa.Array) -> pa.Array:
    """Unicode's lower case for UTF-8. In other strings only the ASCII letters are known."""
    text = strings.view(pa.large_string())
    try:
        lower = pc.utf8_lower(strings.cast(text.type))
    except pa.ArrowInvalid:
        valid = pc.if_else(pc.match_substring_regex(strings, _UTF8), text, None)
        lower = pc.coalesce(pc.utf8_lower(valid), pc.ascii_lower(text))
    return lower.cast(strings.type)


def _with_counted_digits(strings: pa.Array) -> pa.Array:
    """Puts a 0 and then its length before each number, so that bytes compare as numbers do."""
    offsets, data = string_parts(pc.replace_substring_regex(strings, r"0*([0-9]+)", r"\1"))
    is_digit = data[: offsets[-1]] - np.uint8(ord("0")) < 10
    continues = np.zeros(is_digit.size + 1, bool)
    continues[1:-1] = is_digit[1:] & is_digit[:-1]
    continues[offsets] = False
    starts = np.flatnonzero(is_digit & ~continues[:-1])
    lengths = np.flatnonzero(is_digit & ~continues[1:]) + 1 - starts
    marks = np.full((starts.size, 5), ord("0"), np.uint8)
    marks[:, 1:] = lengths.astype(">u4").view(np.uint8).reshape(-1, 4)
    # np.insert would take several times the memory.
    is_mark, places = np.zeros(offsets[-1] + marks.size, bool), starts + 5 * np.arange(starts.size)
    for byte in range(5):
        is_mark[byte:][places] = True
    marked = np.empty(is_mark.size, np.uint8)
    marked[is_mark], marked[~is_mark] = marks.ravel(), data[: offsets[-1]]
    return from_parts(offsets + 5 * np.searchsorted(starts, offsets), marked)
