"""Numbers as people write them, compared exactly."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusort.by import SortKey
from gpusort.formats.text.ambiguity import disagreement
from gpusort.formats.text.cells import Cells, as_text, groups_of, integers, lengths, misfitting
from gpusort.keys import Array
from gpusort.keys.columns import as_strings, to_numpy
from gpusort.keys.fields import Field, number_fields

# Patterns see bytes: these are in UTF-8, and in Windows-1252.
_SPACE = r" |\xC2?\xA0|\xE2\x80\xAF"
_CURRENCY = r"\$|\xE2\x82\xAC|\x80|\xC2?[\xA3\xA5]"
_APOSTROPHE = r"'|\xE2\x80\x99|\x92"
_MINUS = r"\xE2\x88\x92"
_PLAIN = r"-?\d+(?:\.\d+)?"
_PARTS = r"(?P<minus>-?)(?P<whole>\d*)\.?(?P<fraction>\d*)(?:e(?P<exponent>-?\d+))?"
_FLOAT_DIGITS = 15  # a float64 tells all numbers of this many digits apart
_OTHER_MARK = {".": ",", ",": "."}


def _pattern(mark: str) -> str:
    group = rf"(?:\{_OTHER_MARK[mark]}|{_APOSTROPHE}|{_SPACE})"
    grouped = rf"[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}}"
    whole = rf"(?:\d+|{grouped})"
    digits = rf"(?:{whole}(?:\{mark}\d*)?|\{mark}\d+)(?:e[-+]?\d{{1,9}})?"
    sign, currency = f"(?:[-+]|{_MINUS})?", f"(?:{_CURRENCY})(?:{_SPACE})?"
    unit = f"(?:(?:{_SPACE})?(?:%|{_CURRENCY}))?"
    signed = f"(?:{sign}(?:{currency})?|{currency}{sign}){digits}{unit}"
    # An accountant's (7.25) is negative, but a bare (7) is as likely to be a label.
    bracketed = rf"\((?:{currency})?(?:{whole}\{mark}\d+|{grouped}){unit}\)"
    return f"{sign}(?:inf|infinity|nan)|{signed}|{bracketed}"


class Numbers:
    """A column read as numbers, with whichever decimal mark fits it best."""

    def __init__(self, cells: Cells, marks: str, *, trusts_point: bool) -> None:
        """`trusts_point` takes 1.234 for a decimal, even if it could be a thousand."""
        self._cells = cells
        misfits = {marks[0]: cells.misfits(_pattern(marks[0]))}
        beyond_doubt = "[^,]*" if trusts_point else "[^,.]*"
        if len(marks) > 1 and (misfits["."].rows or cells.misfits(beyond_doubt).rows):
            misfits[","] = cells.misfits(_pattern(","))
        self.misfits = min(misfits.values(), key=lambda tally: tally.rows)
        self._fitting = [mark for mark, tally in misfits.items() if not tally.rows]

    def reader(self, key: SortKey) -> Callable[[Cells], list[Field]]:
        """For any part of the column, if it has no misfits."""
        cells, (mark, *other) = self._cells, self._fitting
        if other and (row := disagreement(cells, _both_floats)) is not None:
            raise cells.fault(
                row,
                "reads two ways, which sort differently. Say which the decimal mark is, "
                "with decimal=. or decimal=,",
            )
        is_exact = cells.changed(_plain, mark).tally(_outgrows_a_float).rows > 0
        return partial(_fields, key=key, mark=mark, is_exact=is_exact)


def _fields(cells: Cells, key: SortKey, mark: str, is_exact: bool) -> list[Field]:
    plain = cells.changed(_plain, mark)
    floats = plain.collect(_floats)
    fields = number_fields(floats, key, cells.nulls())
    return fields + _exact_fields(plain, floats, key) if is_exact else fields


def _plain(chunk: pa.Array, mark: str) -> pa.Array:
    if mark == "." and pc.all(pc.match_substring_regex(chunk, f"^{_PLAIN}$")).as_py():
        return chunk
    chunk = pc.replace_substring_regex(chunk, rf"{_MINUS}|\(", "-")
    chunk = pc.replace_substring_regex(chunk, rf"[^-0-9a-zA-Z\{mark}]", "")
    return pc.replace_substring(chunk, mark, ".")


def _outgrows_a_float(plain: pa.Array) -> Array:
    return (lengths(plain) > _FLOAT_DIGITS) | misfitting(plain, r"[^e]*|.*e[-+]?\d\d?")


def _both_floats(chunk: pa.Array) -> tuple[Array, Array]:
    return _floats(_plain(chunk, ".")), _floats(_plain(chunk, ","))


def _floats(chunk: pa.Array) -> Array:
    """Nulls become NaN."""
    return to_numpy(as_text(chunk).cast(pa.float64()))


def _exact_fields(plain: Cells, floats: Array, key: SortKey) -> list[Field]:
    """What tells numbers apart that round to one float: sign, power of ten, and digits."""
    read = list(plain.each(_scientific))
    signs, powers = np.concatenate([numbers for numbers, _ in read], axis=1)
    digits = pa.concat_arrays([digits for _, digits in read])
    # A written infinity has no digits, and lies beyond any number that overflows to one.
    is_infinity = np.isinf(floats) & (signs == 0)
    signs[is_infinity] = 2 * np.sign(floats[is_infinity])
    by_digits = as_strings(digits, (signs < 0) != key.descending)
    return [*number_fields(signs, key), *number_fields(powers, key), by_digits]


def _scientific(chunk: pa.Array) -> tuple[Array, pa.Array]:
    parts, nothing = groups_of(chunk, _PARTS), pa.scalar("", pa.large_string())
    written = pc.binary_join_element_wise(parts["whole"], parts["fraction"], nothing)
    digits = pc.ascii_ltrim(written, "0")
    power = integers(parts["exponent"]) + lengths(digits) - lengths(parts["fraction"])
    sign = np.where(lengths(parts["minus"]), -1, 1) * (lengths(digits) > 0)
    return np.stack([sign, sign * power]), pc.ascii_rtrim(digits, "0").view(pa.large_binary())
