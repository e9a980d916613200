"""The values of numbers in a known spelling, as a key that compares them exactly."""

from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusort.batches import Batch
from gpusort.batches.lane import INDEX, fixed_lane, flag_lane, ragged_lane
from gpusort.by import SortKey
from gpusort.keys import Array
from gpusort.keys.columns import null_mask, string_parts, to_numpy
from gpusort.keys.fields import BytesField, null_field, number_field
from gpusort.text.cells import (
    any_of,
    as_text,
    groups_of,
    integers,
    lengths,
    look_up,
    matching,
    misfitting,
)
from gpusort.text.currencies import CURRENCY
from gpusort.text.number_patterns import (
    CREDIT,
    DEBIT,
    MINUS,
    MONEY_SCALES,
    SCALES,
    SIZE_PREFIXES,
    SPACE,
    NumberSpelling,
    Units,
)
from gpusort.text.rates import without_units

_PLAIN = r"-?\d+(?:\.\d+)?"
_PARTS = r"(?P<minus>-?)(?P<whole>\d*)\.?(?P<fraction>\d*)(?:e(?P<exponent>-?\d+))?"
FLOAT_DIGITS = 15  # a float64 tells all numbers of this many digits apart
_EXPONENTS = {word: f"e{power}" for word, power in (SCALES | MONEY_SCALES).items()}
_SCALED = rf"(?-i:(?P<number>.*\d)[.,]?{SPACE}?(?P<scale>{any_of(_EXPONENTS)}))\D*"
_SIZE_POWERS = {prefix: 1 + place for place, prefix in enumerate(SIZE_PREFIXES)}
_EXACTLY = Context(prec=MAX_PREC, Emax=MAX_EMAX, Emin=MIN_EMIN)


def number_key(
    chunk: pa.Array, key: SortKey, spelling: NumberSpelling, is_exact: bool
) -> Batch[Array]:
    """`is_exact` must hold for all of a column or none, and where any of it `outgrows_a_float`."""
    floats = as_floats(chunk, spelling)
    lanes = [flag_lane(null_mask(chunk)), fixed_lane(floats)]
    rounded = Batch(len(chunk), lanes, [null_field(0, key), number_field(1, floats.dtype, key)])
    if not is_exact:
        return rounded
    return rounded.with_key(_exact_key(_exact_digits(chunk, spelling), floats, key))


def as_floats(chunk: pa.Array, spelling: NumberSpelling) -> Array:
    """Nulls become NaN."""
    floats = to_numpy(as_text(as_plain(chunk, spelling)).cast(pa.float64()))
    if not spelling.is_size:
        return floats
    with np.errstate(over="ignore"):
        in_bytes: Array = np.ldexp(floats, 10 * _size_powers(chunk))
    return in_bytes


def outgrows_a_float(chunk: pa.Array, spelling: NumberSpelling) -> Array:
    plain = as_plain(chunk, spelling)
    return (lengths(plain) > FLOAT_DIGITS) | misfitting(plain, r"[^e]*|.*e[-+]?\d\d?")


def with_dollars(chunk: pa.Array) -> pa.Array:
    """With a dollar sign in place of each currency that the patterns do not know, and without
    the unit of a rate."""
    return pc.replace_substring_regex(with_cr_and_dr(without_units(chunk)), CURRENCY, "$")


def with_cr_and_dr(chunk: pa.Array) -> pa.Array:
    """With Cr and Dr for CR and DR, whose R would else pass for the rand."""
    return pc.replace_substring_regex(chunk, "([CD])R$", r"\1r")


def as_plain(chunk: pa.Array, spelling: NumberSpelling) -> pa.Array:
    """As a program would write the numbers. A size is without its unit."""
    mark = spelling.mark
    if mark == "." and not misfitting(chunk, _PLAIN).any():
        return chunk
    if spelling.is_size:
        chunk = pc.replace_substring_regex(chunk, r"(\d)\D+$", r"\1")
    if spelling.units is Units.AMOUNTS:
        chunk = pc.replace_substring_regex(with_dollars(chunk), f"{DEBIT}$", "-")
        credit_sign = "-" if spelling.has_negative_credits else ""
        chunk = _with_exponents(pc.replace_substring_regex(chunk, f"{CREDIT}$", credit_sign))
    chunk = pc.replace_substring_regex(chunk, rf"{MINUS}|\(", "-")
    chunk = pc.replace_substring_regex(chunk, rf"[^-/:0-9a-zA-Z\{mark}]", "")
    chunk = pc.replace_substring(chunk, mark, ".")
    if pc.any(pc.ends_with(chunk, "-")).as_py():
        chunk = pc.replace_substring_regex(chunk, "[./:]-+$", "")  # no cents
        chunk = pc.replace_substring_regex(chunk, "^(.*)-$", r"-0\1")
    return chunk


def _with_exponents(chunk: pa.Array) -> pa.Array:
    """Makes 1.5e6 of 1.5M."""
    if not matching(chunk, _SCALED).any():
        return chunk
    parts = groups_of(chunk, _SCALED)
    exponents = look_up(parts["scale"], _EXPONENTS, pa.large_string())
    nothing = pa.scalar("", pa.large_string())
    scaled = pc.binary_join_element_wise(parts["number"], exponents, nothing)
    return pc.coalesce(scaled.view(chunk.type), chunk)


def _size_powers(chunk: pa.Array) -> Array:
    """Of 1024."""
    prefixes = groups_of(chunk, f"[^a-z]*(?P<prefix>[{SIZE_PREFIXES}])[a-z]*")["prefix"]
    return to_numpy(look_up(pc.ascii_lower(prefixes), _SIZE_POWERS, pa.int32()).fill_null(0))


def _exact_digits(chunk: pa.Array, spelling: NumberSpelling) -> pa.Array:
    plain = as_plain(chunk, spelling)
    if not spelling.is_size:
        return plain
    # Sizes of over 15 digits are so rare that Python may multiply them out.
    sizes = zip(as_text(plain).to_pylist(), _size_powers(chunk).tolist(), strict=True)
    in_bytes = [
        f"{_EXACTLY.multiply(Decimal(digits), 1024**power):f}" if power else digits
        for digits, power in sizes
    ]
    return pa.array(in_bytes, plain.type)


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
