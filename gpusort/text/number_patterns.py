"""The spellings of numbers, amounts and sizes, as patterns."""

import enum
from typing import NamedTuple

from gpusort.text.cells import any_of

# Patterns see bytes: these are in UTF-8, and in Windows-1252.
SPACE = r"(?: |\xC2?\xA0|\xE2\x80[\xAF\x89])"
MINUS = r"(?:-|\xE2\x88\x92|\xE2\x80\x93|\x96)"
SYMBOL = r"(?:\$|\xE2\x82\xAC|\x80|\xC2?[\xA3\xA5])"
_APOSTROPHE = r"'|\xE2\x80\x99|\x92"
_SIGN, _EXPONENT = rf"(?:\+|{MINUS})", r"e[-+]?\d{1,9}"
CREDIT, DEBIT = "(?-i:C[Rr])", "(?-i:D[BRr])"  # after an amount, as banks write its sign
_OTHER_MARK = {".": ",", ",": "."}

# The powers of ten that a word after an amount stands for.
SCALES = {"¢": -2, "k": 3, "K": 3}
SCALES |= dict.fromkeys(("M", "mn", "Mn", "mln", "Mio", "Mio.", "million", "Million"), 6)
SCALES |= dict.fromkeys(("B", "bn", "Bn", "bln", "Mrd", "Mrd.", "billion", "Billion"), 9)
SCALES |= dict.fromkeys(("T", "tn", "trillion", "Trillion"), 12)
MONEY_SCALES = {"m": 6, "MM": 6, "b": 9}  # only after a currency, since 5m is a length
SIZE_PREFIXES = "kmgtpezy"  # the powers of 1024, from the first


class Units(enum.Enum):
    """What may stand beside the digits."""

    SYMBOLS = enum.auto()  # a percent sign, or one of the most usual currency symbols
    AMOUNTS = enum.auto()  # also a scale, CR or DR, and any other currency once it is replaced by $
    USUAL_SIZES = enum.auto()  # as programs print them
    SIZES = enum.auto()  # in any letter case


class NumberSpelling(NamedTuple):
    units: Units
    mark: str  # the decimal one
    has_negative_credits: bool = False

    @property
    def is_size(self) -> bool:
        return self.units in (Units.USUAL_SIZES, Units.SIZES)

    @property
    def pattern(self) -> str:
        forms = self._sizes() if self.is_size else self._amounts()
        return "|".join([f"{_SIGN}?(?:inf|infinity|nan)", *forms])

    def _amounts(self) -> list[str]:
        mark, (grouped, whole, digits) = rf"\{self.mark}", self.digits()
        before = f"(?:{SYMBOL}{SPACE}*){{1,2}}"
        after = f"(?:{SPACE}*(?:%|{SYMBOL})){{0,2}}"
        lead = f"(?:{_SIGN}?(?:{before})?|{_SIGN}{SPACE}{before}|{before}{_SIGN}{SPACE}?)"
        unsigned = rf"(?:{before})?{whole}(?:{mark}\d+)?"
        forms = [
            f"{lead}{digits}(?:{_EXPONENT})?{after}",
            # The dash in 12,- and 12/- stands for no cents.
            f"{lead}{whole}[{mark}/:]{MINUS}{{1,2}}{after}",
            # Ledgers put the sign last. But 65+ is an age group.
            f"{unsigned}(?:{SPACE}?{MINUS}{after}|{after}{MINUS})",
            rf"(?:{before})?{whole}{mark}\d+\+",
            # Some banks set the sign apart. But - 7 is an item of a list.
            rf"{_SIGN}{SPACE}{whole}{mark}\d\d{after}",
            # An accountant's (7.25) is negative, but a bare (7) is as likely to be a label.
            rf"\((?:{whole}{mark}\d+|{grouped}){after}\){after}",
            rf"(?:\({before}|{before}\(){digits}{after}\)",
            # A spreadsheet's accounting format writes zero as $ - or as - €.
            f"{before}{MINUS}|{MINUS}{SPACE}+{SYMBOL}",
        ]
        if self.units is Units.AMOUNTS:
            forms.append(f"{lead}{digits}{SPACE}?(?-i:{any_of(SCALES)}){after}")
            forms.append(f"{_SIGN}?{before}{digits}(?-i:{any_of(MONEY_SCALES)})")
            forms.append(rf"\({whole}\)")
            # Without cents, 9 CR may as well be a course's credits, or nine crore rupees.
            with_cents = rf"(?:{before})?{whole}{mark}\d\d{after}"
            forms.append(f"{with_cents}{SPACE}*(?:{CREDIT}|{DEBIT})")
        return forms

    def _sizes(self) -> list[str]:
        _, whole, digits = self.digits()
        if self.units is Units.SIZES:
            unit = f"[{SIZE_PREFIXES}]i?b?|b|bytes?"
            return [f"{_SIGN}?{digits}(?:{SPACE}*(?:{unit})|{_EXPONENT})?"]
        return [
            f"{_SIGN}?{digits}(?:{SPACE}?(?:(?-i:[kKMGTP]|[KMGTPE]i)|[kmgtpe]i?b))?",
            # There are no halves of bytes, so 1.5B is not a size.
            rf"{_SIGN}?{whole}(?:\{self.mark}0+{SPACE}|{SPACE})?(?:(?-i:B)|bytes?)",
        ]

    def digits(self) -> tuple[str, str, str]:
        """A whole number in groups; any whole number; and any number."""
        mark, group = rf"\{self.mark}", rf"(?:\{_OTHER_MARK[self.mark]}|{_APOSTROPHE}|{SPACE})"
        grouped = rf"[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}}"
        whole = rf"(?:\d+|{grouped})"
        return grouped, whole, rf"(?:{whole}(?:{mark}\d*)?|{mark}\d+)"
