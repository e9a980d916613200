"""Lines of CSV or JSON that follow a template, as most of a file that a program has written do.

A template says what kind of plain value each column has. Lines that fit it teach nothing new about
the columns' types, and can be read by a parser that knows no irregular text: a GPU's, or Arrow's.
kernels/templates.cu takes the same lines as the patterns here.
"""

import enum
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from gpusort.keys import Array
from gpusort.keys.columns import from_parts
from gpusort.text.csv_by_arrow import cells_by_arrow, whole_columns
from gpusort.text.csv_syntax import Syntax
from gpusort.text.number_values import FLOAT_DIGITS
from gpusort.text.source import LF

MOST_COLUMNS = 256  # the pattern for more would outgrow the memory of its automaton
DELIMITERS = b",;|\t"  # which no plain number or date holds


class Kind(enum.IntEnum):
    """A value of any kind may also be null."""

    NULL = 0
    INTEGER = 1  # of at most 15 digits, without a plus or leading zeros
    FLOAT = 2  # likewise, with or without a decimal point
    DAY = 3  # such as 2024-03-15, in CSV; from 1700 to 2199, which nanoseconds reach too
    BOOLEAN = 4  # in JSON
    TEXT = 5  # in UTF-8, on one line

    @property
    def type(self) -> pa.DataType:
        return (pa.string(), pa.int64(), pa.float64(), pa.date32(), pa.bool_(), pa.string())[self]


class Template(NamedTuple):
    """Of CSV if it has a `delimiter`. Else a line is an object of these `names`, in this order, of
    which any but the first may be missing."""

    kinds: tuple[Kind, ...]
    delimiter: int = 0
    names: tuple[bytes, ...] = ()  # which need no escapes


def fit(lines: Array, template: Template) -> bool:
    text = from_parts(np.array([0, lines.size]), lines)
    return bool(pc.match_substring_regex(text, _pattern(template)).true_count)


def read_columns(lines: Array, template: Template, wanted: Sequence[int]) -> list[pa.Array] | None:
    """Of lines that `fit`. None in the rare case that Arrow would misread them."""
    types = {column: template.kinds[column].type for column in wanted}
    if not types:
        return []
    if template.delimiter:
        return cells_by_arrow(lines, Syntax(template.delimiter, LF), len(template.kinds), types)
    schema = pa.schema((template.names[column].decode(), kind) for column, kind in types.items())
    table = pyarrow.json.read_json(
        pa.BufferReader(pa.py_buffer(lines)),
        pyarrow.json.ReadOptions(use_threads=False, block_size=lines.size + 1),
        pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore"),
    )
    return whole_columns(table)


_MORE = r"[\x80-\xBF]"
_BEYOND_ASCII = (
    rf"[\xC2-\xDF]{_MORE}|(?:\xE0[\xA0-\xBF]|[\xE1-\xEC\xEE\xEF]{_MORE}|\xED[\x80-\x9F]){_MORE}"
    rf"|(?:\xF0[\x90-\xBF]|[\xF1-\xF3]{_MORE}|\xF4[\x80-\x8F]){_MORE}{_MORE}"
)
_HEX = "[0-9a-fA-F]"
# Half a surrogate pair is no UTF-8.
_JSON_ESCAPE = (
    rf'\\(?:["\\/bfnrt]|u(?:[0-9a-cA-CeEfF]{_HEX}|[dD][0-7]){_HEX}{{2}}'
    rf"|u[dD][89abAB]{_HEX}{{2}}\\u[dD][c-fC-F]{_HEX}{{2}})"
)
_CENTURY = "(?:1[7-9]|2[01])"
_MONTH_AND_DAY = (
    r"(?:0[1-9]|1[0-2])-(?:0[1-9]|1\d|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31"
)
_LEAP_YEAR = f"{_CENTURY}(?:0[48]|[2468][048]|[13579][26])|2000"


def _digits_after_first(most: int) -> str:
    """Of a number, on either side of its point."""
    return rf"(?:\.\d{{1,{most}}}|\d{_digits_after_first(most - 1)})?" if most else ""


_VALUES = {
    Kind.INTEGER: rf"-?(?:0|[1-9]\d{{0,{FLOAT_DIGITS - 1}}})",
    Kind.FLOAT: rf"-?(?:0(?:\.\d{{1,{FLOAT_DIGITS - 1}}})?"
    rf"|[1-9]{_digits_after_first(FLOAT_DIGITS - 1)})",
    Kind.DAY: rf"{_CENTURY}\d\d-(?:{_MONTH_AND_DAY})|(?:{_LEAP_YEAR})-02-29",
    Kind.BOOLEAN: "true|false",
}


@lru_cache(maxsize=8)
def _pattern(template: Template) -> str:
    if template.delimiter:
        delimiter = rf"\x{template.delimiter:02X}"
        line = delimiter.join(_cell(kind, delimiter) for kind in template.kinds)
    else:
        first, *others = map(_member, template.names, template.kinds)
        line = r"\{" + first + "".join(f"(?:, ?{own})?" for own in others) + r"\}"
    return rf"^(?:{line}\r?\n)*$"


def _cell(kind: Kind, delimiter: str) -> str:
    if kind != Kind.TEXT:
        return f'(?:{_VALUES[kind]}|"(?:{_VALUES[kind]})?")?'
    never = r'\x00\r\n"\x80-\xFF'
    return f'(?:(?:[^{never}{delimiter}]|{_BEYOND_ASCII})*|"(?:[^{never}]|""|{_BEYOND_ASCII})*")'


def _member(name: bytes, kind: Kind) -> str:
    string = rf'"(?:[^\x00-\x1F"\\\x80-\xFF]|{_JSON_ESCAPE}|{_BEYOND_ASCII})*"'
    value = string if kind == Kind.TEXT else _VALUES.get(kind, "null")
    spelled = "".join(rf"\x{byte:02X}" for byte in name)
    return f'"{spelled}": ?(?:null|{value})'
