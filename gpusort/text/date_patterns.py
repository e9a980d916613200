"""The spellings of dates, as patterns whose named groups are the parts."""

import re

_MONTH = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_WEEKDAY = "(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*"
_NTH = "(?:st|nd|rd|th)?"
_DATES = "|".join(
    [
        rf"\d{{4}}[-/.](?:\d\d?|{_MONTH})[-/.]\d\d?",
        r"\d\d?[-/.]\d\d?[-/.]\d{4}",
        r"\d\d?[-/]\d\d?[-/]\d\d|\d\d\.\d\d\.\d\d",  # but 1.2.10 is a version
        rf"\d\d?{_NTH}[-/. ]{{0,2}}{_MONTH}[-/., ]{{0,2}}(?:\d\d){{1,2}}",
        rf"{_MONTH}\.?[- ](?:\d\d?{_NTH},?[- ])?\d{{4}}",
    ]
)
_ZONE = "(?:z|utc|gmt)?"
_OFFSET = r"(?:(?P<east>[-+])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?"
_TIME = (
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d{1,9})\d*)?)?"
    rf" ?(?P<half>[ap]m)? ?{_ZONE}{_OFFSET}"
)
USUAL = rf"(?:(?:{_WEEKDAY},? )?(?P<date>{_DATES})(?:$|t|,? +))?(?:{_TIME})?"
THREE_PARTS = rf"(?P<a>\d+|[a-z]+){_NTH}\W*(?P<b>\d+|[a-z]+){_NTH}\W*(?P<c>\d+)"

_SHORTHANDS = {"%F": "%Y-%m-%d", "%T": "%H:%M:%S"}
_CODES = {
    "%Y": r"(?P<year>\d{4})",
    "%y": r"(?P<year>\d\d)",
    "%m": r"(?P<month>1[0-2]|0?\d)",
    **dict.fromkeys(("%b", "%B"), f"(?P<month>{_MONTH})"),
    **dict.fromkeys(("%d", "%e"), r" ?(?P<day>[0-3]?\d)"),
    **dict.fromkeys(("%a", "%A"), _WEEKDAY),
    **dict.fromkeys(("%H", "%I"), r"(?P<hour>[0-2]?\d)"),
    "%M": r"(?P<minute>\d\d?)",
    "%S": r"(?P<second>\d\d?)",
    "%f": r"(?P<fraction>\d{1,9})\d*",
    "%p": "(?P<half>[ap]m)",
    "%z": _ZONE + _OFFSET,
    "%Z": _ZONE,
    "%%": "%",
    " ": " +",
}


def pattern_of(date_format: str) -> str:
    """For strptime's codes. Arrow's own strptime has no %f, and takes 30 February for March."""
    spelt_out = re.sub("%.", lambda code: _SHORTHANDS.get(code[0], code[0]), date_format)
    pattern = "".join(
        _CODES.get(part) or "".join(rf"\x{byte:02X}" for byte in part.encode())
        for part in re.findall("(?s)%?.", spelt_out)
    )
    # A format that only settles the date also fits a time after it.
    return pattern if "<hour>" in pattern else rf"{pattern}(?:(?:t|,? +){_TIME})?"
