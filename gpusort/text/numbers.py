"""Numbers as people write them, compared exactly."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusort.batches import Batch
from gpusort.batches.lane import INDEX, fixed_lane, flag_lane, ragged_lane
from gpusort.by import SortKey
from gpusort.keys import Array
from gpusort.keys.columns import null_mask, string_parts, to_numpy
from gpusort.keys.fields import BytesField, null_field, number_field
from gpusort.text.ambiguity import disagreement
from gpusort.text.cells import Cells, as_text, groups_of, integers, lengths, misfitting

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

    def reader(self, key: SortKey) -> Callable[[pa.Array], Batch[Array]]:
        """For any part of the column, if it has no misfits."""
        cells, (mark, *other) = self._cells, self._fitting
        if other and (row := disagreement(cells, _both_floats)) is not None:
            raise cells.fault(
                row,
                "reads two ways, which sort differently. Say which the decimal mark is, "
                "with decimal=. or decimal=,",
            )
        is_exact = cells.changed(_plain, mark).tally(_outgrows_a_float).rows > 0
        return partial(_as_key, key=key, mark=mark, is_exact=is_exact)


def _as_key(chunk: pa.Array, key: SortKey, mark: str, is_exact: bool) -> Batch[Array]:
    plain = _plain(chunk, mark)
    floats = _floats(plain)
    lanes = [flag_lane(null_mask(chunk)), fixed_lane(floats)]
    rounded = Batch(len(chunk), lanes, [null_field(0, key), number_field(1, floats.dtype, key)])
    return rounded.with_key(_exact_key(plain, floats, key)) if is_exact else rounded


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


def _exact_key(plain: pa.Array, floats: Array, key: SortKey) -> Batch[Array]:
    """What tells numbers apart that round to one float: sign, power of ten, and digits."""
    (signs, powers), digits = _scientific(plain)
    # A written infinity has no digits, and lies beyond any number that overflows to one.
    is_infinity = np.isinf(floats) & (signs == 0)
    signs[is_infinity] = 2 * np.sign(floats[is_infinity])
    # Among negative numbers the digits run the other way, so all their bits are inverted. A last
    # byte below any digit makes that hold for a prefix too.
    end, nothing = (pa.scalar(own, digits.type) for own in (b"\0", b""))
    offsets, data = string_parts(pc.binary_join_element_wise(digits, end, nothing))
    data = data[: offsets[-1]] ^ np.repeat((signs < 0) * np.uint8(255), np.diff(offsets))
    lanes = [fixed_lane(signs), fixed_lane(powers), ragged_lane(offsets, data)]
    fields = number_field(0, INDEX, key), number_field(1, INDEX, key), BytesField(2, key.descending)
    return Batch(len(plain), lanes, fields)


def _scientific(chunk: pa.Array) -> tuple[Array, pa.Array]:
    parts, nothing = groups_of(chunk, _PARTS), pa.scalar("", pa.large_string())
    written = pc.binary_join_element_wise(parts["whole"], parts["fraction"], nothing)
    digits = pc.ascii_ltrim(written, "0")
    power = integers(parts["exponent"]) + lengths(digits) - lengths(parts["fraction"])
    sign = np.where(lengths(parts["minus"]), -1, 1) * (lengths(digits) > 0)
    return np.stack([sign, sign * power]), pc.ascii_rtrim(digits, "0").view(pa.large_binary())
