"""Telling amounts and sizes from the labels that look like them, by the company they keep."""

import pyarrow as pa

from gpusort.keys import Array
from gpusort.text.cells import Cells, matching, matching_any, misfitting
from gpusort.text.currencies import BEST_KNOWN_CURRENCY, CURRENCY_OR_NAME, SURE_CURRENCY
from gpusort.text.number_patterns import NumberSpelling, Units
from gpusort.text.number_values import with_dollars
from gpusort.text.rates import without_units

_MARKS = ".,"
# Labels look like R2, CAD-17, TOP 10, 12B or (7). But USD 9, EUR5 and R12.50 are no labels.
_LABEL = r"[a-z]+[- ]?[\d.]+|\d+[a-z]|\(\d+\)"
_NO_LABEL = rf"{SURE_CURRENCY} -?\d.*|{BEST_KNOWN_CURRENCY}[1-9].*|.*\d\.\d\d"
# PHP 8 and PHP 7.4 tell nothing either way. They are amounts in the company of PHP 250 or PHP 7.40.
_NAME_OR_AMOUNT = rf"{CURRENCY_OR_NAME} \d\d?(?:\.\d)?"
_WITHOUT_LETTERS = "|".join(NumberSpelling(Units.SYMBOLS, mark).pattern for mark in _MARKS)
_WITH_THOUSANDS = r".*\d,\d{3}"
_WITH_SCALE = r"(?-i:\d+[kKMGT])"
_MODEL_NAMES = r"(?-i:\dG)", r"(?-i:\d\d?K)"  # of networks, screens and races
_WITH_OTHER_LETTER = r"(?-i:\d+[AC-FH-JLNOQ-SU-Za-jl-z])"


def may_be_numbers(chunk: pa.Array) -> Array:
    """Which cells some column could hold as a number, an amount or a size."""
    kinds = Units.AMOUNTS, Units.USUAL_SIZES
    patterns = [NumberSpelling(units, mark).pattern for mark in _MARKS for units in kinds]
    return matching_any(with_dollars(chunk), patterns)


def are_amounts_not_labels(cells: Cells) -> bool:
    """For a column that has more than bare numbers. Sizes count as amounts."""
    return _letters_are_units(cells) or _brackets_are_signs(cells)


def _letters_are_units(cells: Cells) -> bool:
    """Whether they are currencies and scales, rather than parts of labels that look alike."""

    def count(chunk: pa.Array) -> tuple[int, int]:
        """The cells that are surely amounts, and those that could be labels such as R2."""
        others = chunk.filter(misfitting(chunk, f"{_WITHOUT_LETTERS}|{_NAME_OR_AMOUNT}"))
        if not len(others):
            return 0, 0
        amounts = without_units(others.filter(may_be_numbers(others)))
        is_label = matching(amounts, _LABEL) & misfitting(amounts, _NO_LABEL)
        return int((~is_label).sum()), int((is_label & matching(amounts, "[a-z].*")).sum())

    sure, doubtful = map(sum, zip(*cells.each(count), strict=True))
    if sure:
        return sure >= doubtful or cells.matches(_WITH_THOUSANDS).rows > 0
    # 900K is a size, unless it has the company of 12A, as a seat would.
    if not (scaled := cells.matches(_WITH_SCALE).rows) or cells.matches(_WITH_OTHER_LETTER).rows:
        return False
    # So are 4G and 5G, unless they have that of LTE.
    has_words = cells.misfits(f"{_WITH_SCALE}|{_WITHOUT_LETTERS}").rows > 0
    return not (has_words and any(cells.matches(own).rows == scaled for own in _MODEL_NAMES))


def _brackets_are_signs(cells: Cells) -> bool:
    """(20) is negative among bare numbers. But (1) may be a footnote, and (2024) a year."""
    negatives = cells.matches(r"\((?:\d{2,3}|[\d.,]+[.,]\d+)\)")
    return negatives.rows > 0 and cells.matches(r"\d[\d.,]*").rows > 0
