"""The spellings of dates, as patterns whose named groups are the parts."""

import re
from typing import NamedTuple

from gpusort.text.cells import any_of
from gpusort.text.date_words import FOREIGN_WEEKDAYS, MONTHS, SURE_MONTHS, VAGUE_ZONES, ZONES
from gpusort.text.month_names import WORD

ANY_MONTH, SURE_MONTH = any_of(MONTHS), any_of(SURE_MONTHS)

_WEEKDAY = f"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|{any_of(FOREIGN_WEEKDAYS)})"
NTH = "(?:st|nd|rd|th)?"
_DAY, _MONTH = r"(?P<day>\d\d?)", r"(?P<month>\d\d?)"
_VALID_MONTH = r"(?P<month>1[0-2]|0?\d)"
_YEAR, _SHORT_YEAR = r"(?P<year>\d{4})", r"(?P<year>\d\d)"
_ANY_YEAR = r"(?P<year>\d{4}|\d\d)"

_MERIDIEM = r"(?:\.(?: |\xC2?\xA0)?)?m\.?"  # the rest of pm, p.m. and p. m.
_HALF = f"(?P<half>[ap]){_MERIDIEM}"
_AFTER_CLOCK = rf"(?: |\xC2?\xA0|\xE2\x80\xAF)?(?:{_HALF})?"
_SECONDS = r"(?P<second>\d\d)(?:[.,:](?P<fraction>\d{1,9})\d*)?"
_CLOCK = rf"(?P<hour>\d\d?):(?P<minute>\d\d)(?::{_SECONDS})?{_AFTER_CLOCK}"
_ZONE_NAME = rf"{any_of([*ZONES, *VAGUE_ZONES])}|(?-i:[A-Z][A-Za-z]+/[A-Z][A-Za-z_/]+)"
_OFFSET = r"(?P<east>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?"
# A name after an offset only repeats it: +0100 CET, +01:00[Europe/Paris], GMT+0100 (CET).
_ZONE = rf"(?P<zone>{_ZONE_NAME})?(?: ?{_OFFSET}(?: (?-i:[A-Z]+)|\[[^\]]+\]| \([^)]+\))?)?"
_TIME = f"{_CLOCK} ?{_ZONE}"
# After a date there is no doubt that 10.15, 10h15 and 3 pm are times.
_LOOSE_MINUTES = rf"[:.h](?P<minute>\d\d)(?:[:.]{_SECONDS})?{_AFTER_CLOCK}"
_LOOSE_TIME = rf"(?P<hour>\d\d?)(?:{_LOOSE_MINUTES}| ?(?P<bare_half>[ap]){_MERIDIEM}) ?{_ZONE}"
_AT = any_of(["at", "@", "-", "à", "um", "om", "às"])


class DateSpelling(NamedTuple):
    """One way to read a column."""

    dates: tuple[str, ...]  # each may have a weekday, a time on either side, and a log's brackets
    whole_cells: tuple[str, ...] = ()

    @property
    def patterns(self) -> list[str]:
        """A cell is read by the first of these that it matches."""
        weekday, between = rf"(?:{_WEEKDAY}\.?,? +)?", f"(?:[-t:_]|,? +(?:{_AT} )?)"
        return [
            *(rf"\[?{weekday}{date}(?:{between}{_LOOSE_TIME}(?: uhr)?)?\]?" for date in self.dates),
            *self.whole_cells,
            *(rf"\[?{_TIME},? +(?:on )?{weekday}{date}\]?" for date in self.dates),
        ]

    @property
    def pattern(self) -> str:
        """For the cells that any of them matches."""
        any_date = (f"(?:{'|'.join(self.dates)})",) if self.dates else ()
        return "|".join(self._replace(dates=any_date).patterns)


_AFTER_YEAR = rf"(?: ?{any_of(['r.', 'г.', 'р.', 'года', 'року', 'roku'])})"  # noqa: RUF001
_ONE_WAY_DATES = (
    rf"{_YEAR}[-/.](?P<month>\d\d?|{SURE_MONTH})[-/.]{_DAY}",
    rf"{_YEAR}\. (?P<month>{SURE_MONTH})\.? {_DAY}\.?",  # as in Hungarian
    rf"{_DAY}{NTH}(?: de | of |[-/. ]{{0,2}})(?P<month>{ANY_MONTH})"
    rf"(?: de |[-/.,' ]{{0,2}}){_ANY_YEAR}{_AFTER_YEAR}?",
    rf"(?P<month>{SURE_MONTH})\.?[-/ ] ?{_DAY}{NTH}(?:,? +|[-/,]){_YEAR}",
    rf"(?P<month>{SURE_MONTH})[-/]{_DAY}[-/]{_SHORT_YEAR}",
    rf"(?P<month>{SURE_MONTH})\.? {_DAY}{NTH},? '?{_SHORT_YEAR}",
    rf"(?P<month>{SURE_MONTH})\.?[- ]{_YEAR}{_AFTER_YEAR}?",
    # 31.12.2024 is not written with the month first. And 1.2.10 is a version.
    rf"{_DAY}\. ?{_MONTH}\. ?{_YEAR}(?:{_AFTER_YEAR}|\.)?",
    r"(?P<day>\d\d)\.(?P<month>\d\d)\.(?P<year>\d\d)",
)
_CTIME = rf"\[?(?:{_WEEKDAY},? +)?(?P<month>{SURE_MONTH}) +{_DAY} +"
_TIMES = (
    _TIME,
    rf"{_CTIME}{_TIME} {_YEAR}\]?",
    rf"{_CTIME}{_CLOCK} {_YEAR} {_ZONE}\]?",
    rf"(?:{_WEEKDAY},? +)?{_DAY} (?P<month>{SURE_MONTH}) {_TIME} {_YEAR}",
    rf"(?P<hour>\d\d?) ?{_HALF}",
    rf"(?P<hour>\d{{3,6}}):(?P<minute>\d\d):{_SECONDS}",
)
DAY_FIRST = DateSpelling((f"{_DAY}[-/]{_VALID_MONTH}[-/]{_ANY_YEAR}", *_ONE_WAY_DATES), _TIMES)
MONTH_FIRST = DateSpelling((f"{_VALID_MONTH}[-/]{_DAY}[-/]{_ANY_YEAR}", *_ONE_WAY_DATES), _TIMES)
EITHER_WAY = DateSpelling((f"{_DAY}[-/]{_MONTH}[-/]{_ANY_YEAR}",)).pattern
DATE_OR_VERSION = DateSpelling((r"\d\d?\.\d\d?\.\d\d",)).pattern
# These are meant as dates, whether or not they exist. Some databases write 00.00.0000 for none.
MEANT_AS_DATE = DateSpelling((r"[0-3]?\d[-/.][0-3]?\d[-/.](?:19|20|00)\d\d",)).pattern
# These are dates in some language, if they have as few different words as a year has months.
DAY_WORD_YEAR = rf"(?:0?[1-9]|[12]\d|3[01])\.?[- ](?P<word>{WORD})\.?,?[- ](?:19|20)\d\d"

_ORDER = re.compile(r"%[dem](?:[-/]%[dem][-/]|\.%[dem]\.)%[Yy]")
_SHORTHANDS = {"%F": "%Y-%m-%d", "%T": "%H:%M:%S"}
_CODES = {
    "%Y": _YEAR,
    "%y": _SHORT_YEAR,
    "%q": "(?P<quarter>[1-4])",
    "%V": r"(?P<week>5[0-3]|[1-4]\d|0?[1-9])",
    "%m": _VALID_MONTH,
    **dict.fromkeys(("%b", "%B"), rf"(?P<month>{ANY_MONTH})\.?"),
    **dict.fromkeys(("%d", "%e"), rf" ?(?P<day>[0-3]?\d){NTH}"),
    **dict.fromkeys(("%a", "%A"), _WEEKDAY),
    **dict.fromkeys(("%H", "%I"), r"(?P<hour>[0-2]?\d)"),
    "%M": r"(?P<minute>\d\d?)",
    "%S": r"(?P<second>\d\d?)",
    "%f": r"(?P<fraction>\d{1,9})\d*",
    "%p": _HALF,
    **dict.fromkeys(("%z", "%Z"), _ZONE),
    "%%": "%",
    " ": " +",
}


def with_any_words(pattern: str) -> str:
    """For cells that are known to match. Without lists of names, groups are found far sooner."""
    for months in (ANY_MONTH, SURE_MONTH):
        pattern = pattern.replace(months, WORD)
    return pattern.replace(_WEEKDAY, r"[-a-z\x80-\xFF]{2,}")


def is_only_an_order(date_format: str) -> bool:
    """Whether it says no more than that the day or the month comes first, as %d/%m/%Y does."""
    return _ORDER.fullmatch(date_format) is not None


def pattern_of(date_format: str) -> str:
    """For the cells that are written in this format."""
    return _own_spelling(date_format).pattern


def spelling_of(date_format: str) -> DateSpelling:
    """A format such as %d/%m/%Y also settles the order for the column's other usual dates."""
    own = _own_spelling(date_format)
    if is_only_an_order(date_format):
        usual = MONTH_FIRST if date_format.startswith("%m") else DAY_FIRST
        return usual._replace(dates=own.dates + usual.dates)
    return own


def _own_spelling(date_format: str) -> DateSpelling:
    """For strptime's codes. Arrow's own strptime has no %f, and takes 30 February for March."""
    if is_only_an_order(date_format):
        first, second = (_MONTH, _DAY) if date_format.startswith("%m") else (_DAY, _MONTH)
        between = r"\. ?" if "." in date_format else "[-/]"
        return DateSpelling((f"{first}{between}{second}{between}{_ANY_YEAR}",))
    spelt_out = re.sub("%.", lambda code: _SHORTHANDS.get(code[0], code[0]), date_format)
    spelt_out = re.sub("%[zZ] ?%[zZ]", "%z", spelt_out)  # either code reads a name and an offset
    parts = re.findall("(?s)%?.", spelt_out)
    pattern = "".join(_CODES.get(part) or any_of([part]) for part in parts)
    return DateSpelling((), (pattern,)) if "<hour>" in pattern else DateSpelling((pattern,))
