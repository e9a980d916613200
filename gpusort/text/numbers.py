"""Whether a column holds numbers, amounts or sizes, and in which spelling."""

from collections.abc import Callable
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from gpusort.batches import Batch
from gpusort.by import SortKey, TextType
from gpusort.keys import Array
from gpusort.keys.columns import to_numpy
from gpusort.text.ambiguity import disagreement
from gpusort.text.cells import Cells, Tally, groups_of, lengths
from gpusort.text.currencies import CURRENCY
from gpusort.text.labels import are_amounts_not_labels
from gpusort.text.number_patterns import CREDIT, DEBIT, NumberSpelling, Units
from gpusort.text.number_values import (
    as_floats,
    number_key,
    outgrows_a_float,
    with_cr_and_dr,
    with_dollars,
)
from gpusort.text.rates import units_of, without_units


class Numbers:
    """A column read as numbers, in whichever spellings fit it best."""

    def __init__(
        self, cells: Cells, kind: TextType | None, decimal: str | None, *, trusts_point: bool
    ) -> None:
        """Without a `kind`, they may be amounts or sizes, but no labels that look like those.

        `trusts_point` takes 1.234 for a decimal, even if it could be a thousand.
        """
        self._cells, self._decimal, self._trusts_point = cells, decimal, trusts_point
        misfits = self._misfits(Units.SIZES if kind == "size" else Units.SYMBOLS)
        if kind != "size" and all(tally.rows for tally in misfits.values()):
            if kind == "number":
                misfits |= self._misfits(Units.AMOUNTS)
            elif are_amounts_not_labels(cells):
                misfits |= self._misfits(Units.USUAL_SIZES) | self._misfits(Units.AMOUNTS)
        best = min(misfits, key=lambda spelling: misfits[spelling].rows)
        self.type = "size" if best.is_size else "number"
        self.misfits = misfits[best]
        self._is_inferred = kind is None
        self._fitting = [spelling for spelling, tally in misfits.items() if not tally.rows]

    def reader(self, key: SortKey) -> Callable[[pa.Array], Batch[Array]]:
        """For any part of the column, if it has no misfits."""
        cells, fitting = self._cells, self._fitting
        if fitting[0].units is Units.AMOUNTS and _credits_are_negative(cells):
            fitting = [own._replace(has_negative_credits=True) for own in fitting]
        spelling, *others = fitting
        for other in others:
            self._check_agreement(spelling, other)
        if self._is_inferred and spelling.units is Units.AMOUNTS:
            _check_only_one(cells, _currencies, "currency")
            _check_only_one(cells, units_of, "unit")
        is_exact = cells.tally(partial(outgrows_a_float, spelling=spelling)).rows > 0
        return partial(number_key, key=key, spelling=spelling, is_exact=is_exact)

    def _misfits(self, units: Units) -> dict[NumberSpelling, Tally]:
        """With each decimal mark that the column may have."""
        cells = self._cells.changed(with_dollars) if units is Units.AMOUNTS else self._cells
        first, second = NumberSpelling(units, self._decimal or "."), NumberSpelling(units, ",")
        misfits = {first: cells.misfits(first.pattern)}
        beyond_doubt = "[^,]*" if self._trusts_point else "[^,.]*"
        if not self._decimal and (misfits[first].rows or cells.misfits(beyond_doubt).rows):
            misfits[second] = cells.misfits(second.pattern)
        return misfits

    def _check_agreement(self, one: NumberSpelling, other: NumberSpelling) -> None:
        cells = self._cells
        row = disagreement(cells, lambda chunk: (as_floats(chunk, one), as_floats(chunk, other)))
        if row is None:
            return
        cure = "Say which the decimal mark is, with decimal=. or decimal=,"
        if one.units is not other.units:
            advised_by = cells.column.advised_by
            cure = (
                f"For bytes, where K is 1024, sort with {advised_by('size')}. "
                f"For thousands, millions and billions, sort with {advised_by('number')}."
            )
        raise cells.fault(row, f"reads two ways, which sort differently. {cure}")


def _credits_are_negative(cells: Cells) -> bool:
    """A card's statement marks only its refunds, with CR. An account's marks its debits too."""
    if not cells.matches(f".*{CREDIT}").rows or cells.matches(f".*{DEBIT}").rows:
        return False
    return cells.misfits(f".*{CREDIT}|[^1-9]*").rows > 0


def _check_only_one(cells: Cells, names_in: Callable[[pa.Array], pa.Array], what: str) -> None:
    named = cells.changed(names_in)
    if not (found := named.tally(lambda names: lengths(names) > 0)).rows:
        return
    first = pa.scalar(named.at(found.first), pa.large_binary())
    if (others := named.tally(partial(_are_other_than, first))).rows:
        advised_by = cells.column.advised_by
        raise cells.fault(
            others.first,
            f"has another {what} than those above. To compare the bare numbers, sort with "
            f"{advised_by('number')}. For the order of text, sort with {advised_by('text')}.",
        )


def _currencies(chunk: pa.Array) -> pa.Array:
    """One name for kr and Kr., and for EUR and euros. It is empty where a cell names none."""
    shapes = pc.replace_substring_regex(
        with_cr_and_dr(without_units(chunk)), r"\d+", "0"
    ).dictionary_encode()  # which are few
    names = pc.ascii_lower(groups_of(shapes.dictionary, f".*?(?P<name>{CURRENCY}).*")["name"])
    stems = pc.replace_substring_regex(names.view(chunk.type), r"^(eur|dollar)o?s?$|\.$", r"\1")
    return stems.take(shapes.indices).fill_null(b"")


def _are_other_than(name: pa.Scalar, names: pa.Array) -> Array:
    are_other: Array = (lengths(names) > 0) & to_numpy(pc.not_equal(names, name))
    return are_other
