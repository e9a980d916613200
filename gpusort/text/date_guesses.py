"""Formats for the dates that lack a part or are in a rare order, guessed from one cell."""

import re

import pyarrow as pa

from gpusort.text.cells import any_of, groups_of, matching
from gpusort.text.date_patterns import ANY_MONTH, NTH, SURE_MONTH, DateSpelling

_YEAR = r"(?:19|20)\d\d"
MONTH_DOT_YEAR = rf"(?:0[1-9]|1[0-2])\.{_YEAR}"
_FISCAL_YEAR = rf"fy ?(?:{_YEAR}|\d\d)"
_WEEK_AND_YEAR = rf" ?\d\d?(?:[-/ ]|, ){_YEAR}"

_SURE = "|".join(
    [
        rf"{SURE_MONTH}\.?(?:[-/']| +'?)\d\d?{NTH}",  # Jan-24, Jan  8
        rf"\d\d?{NTH}(?:[-/ ]|\. ?){SURE_MONTH}\.?",  # 9-Jan
        rf"{SURE_MONTH}\.?(?:[-/ ]|, | de )?{_YEAR}",  # Jan/2024
        rf"{_YEAR}[-/ ]{SURE_MONTH}(?: \d\d?)?",  # 2024-Jan
        rf"\d\d?[-/]{_YEAR}",  # 03/2024
        rf"q[1-4](?:[-/ ]{_YEAR}|-\d\d)",  # Q1 2024
        rf"(?:q[1-4]|h[12])(?: ?'\d\d|[- ]?{_FISCAL_YEAR})",  # Q1 '24, H1 FY24
        rf"(?:[1-4]q|[12]h)[- ]?(?:{_YEAR}|{_FISCAL_YEAR})",  # 1H 2024
        rf"(?:wk|week|kw){_WEEK_AND_YEAR}",  # Week 9 2024
        rf"{_YEAR}[- ]?w\d\d?",  # 2024-W9
        rf"{_YEAR}{any_of('年년')} ?\d\d?{any_of('月월')}(?: ?\d\d?{any_of('日일')})?",
        rf"{_YEAR}\. \d\d?\. \d\d?\.?",
    ]
)
# These are dates only where the whole column is.
_DOUBTFUL = "|".join(
    [
        rf"{SURE_MONTH}\d\d|\d\d{SURE_MONTH}",  # JAN24, but SEPT10 is a gene
        rf"{_YEAR}[-/]\d\d?",  # 2024-03, but 2012-13 is a season
        rf"(?:[hs][12]|t[1-4])[-/ ]{_YEAR}",  # H1 2024, but H7-2001 is a product
        rf"c?w{_WEEK_AND_YEAR}",  # W9 2024, but W70-2022 is one too
        r"[1-4](?-i:Q)\d\d",  # 1Q24, but 1q21 is a band of a chromosome
        r"\d\d/\d\d",  # 03/24, but 10/10 is a score
        r"\d\d?[-/]\d\d?[-/]\d\d|\d\d\.\d\d\.\d\d",  # 99/12/31, but 40-47-84 is a code
        r"\d\d?[-/.]\d\d?[-/.]\d{4}",  # 12.31.2024
        MONTH_DOT_YEAR,
    ]
)
_ANY = DateSpelling((f"(?P<date>{_SURE}|{_DOUBTFUL})",))

GUESSABLE = _ANY.pattern
SURELY_A_DATE = DateSpelling((_SURE,)).pattern
# A format that was guessed from Jan-24 also reads Okt-24.
READ_BY_A_GUESS = GUESSABLE.replace(SURE_MONTH, ANY_MONTH)

# The orders in which people write days, weeks, months, quarters and years.
_ORDERS = ("dmy", "mdy", "ymd", "my", "dm", "md", "ym", "qy", "wy", "yw")
_UNHEARD_OF = ("%y %b", "%y. %b", "%y%b", "%b'%d", "%b '%d")
_TOKEN = re.compile(rf"(\d+){NTH}|(?!week)([a-zà-ÿ]{{3,}})\.?|( +|week|.)", re.IGNORECASE)


def guess_formats(cell: bytes) -> list[str]:
    """The values for date_format that the cell's digits and words allow, the likeliest first."""
    cells = pa.array([cell], pa.large_binary())
    pattern = next((own for own in _ANY.patterns if matching(cells, own)[0]), None)
    if pattern is None:
        return []
    parts = groups_of(cells, pattern)
    date = parts["date"].view(cells.type)[0].as_py().decode(errors="replace")
    template, codes = "", list[dict[str, str]]()
    for digits, name, literal in _TOKEN.findall(date.replace("\ufffd", "é")):
        template += " " if literal.isspace() else literal or "{}"
        if not literal:
            codes.append({"m": "%b"} if name else _codes_for(digits))
    has_time, letters = bool(parts["hour"][0].as_py()), set(template.lower())
    is_week, is_quarter = "w" in letters, not letters.isdisjoint("qhst")
    formats = [
        template.format(*(own[part] for own, part in zip(codes, order, strict=True)))
        for order in _ORDERS
        if len(order) == len(codes)
        and all(part in own for own, part in zip(codes, order, strict=True))
        and ("q" in order) == is_quarter
        and ("w" in order) == is_week
        and ("d" in order or not has_time)
    ]
    return [own for own in formats if own not in _UNHEARD_OF]


def _codes_for(digits: str) -> dict[str, str]:
    """For each part of a date that these digits can be."""
    if len(digits) == 4:
        return {"y": "%Y"}
    codes = {"d": "%d", "m": "%m", "q": "%q", "w": "%V"}
    return codes | {"y": "%y"} if len(digits) == 2 else codes
