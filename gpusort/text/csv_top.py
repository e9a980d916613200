"""The top of a delimited file: how it is written, and where its records begin."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gpusort.by import SortKey
from gpusort.errors import InputError
from gpusort.keys import Array
from gpusort.spec import SortSpec
from gpusort.text import source
from gpusort.text.csv_header import (
    JUDGED_ROWS,
    PREAMBLE_ROWS,
    TopRows,
    count_known,
    without_comment_mark,
)
from gpusort.text.csv_line_ends import scan_mixed_lines
from gpusort.text.csv_looks import Row, is_prose
from gpusort.text.csv_scan import Scan
from gpusort.text.csv_syntax import PLAIN, QUOTE, SPACE, TAB, Quoting, Syntax
from gpusort.text.search import holds
from gpusort.text.source import File, Text

DELIMITERS = "\t;,|"  # where two fit equally well, the earlier is less likely to be part of a cell

_SAMPLE_BYTES = 2**18
_SCAN_BYTES = 64  # of memory, for each delimiter, line end and quote
_EXCEL_DELIMITER = re.compile(rb'"?sep=([^"\r\n\x80-\xff])"?[,;\t ]*(?:\r\n?|\n)', re.IGNORECASE)
_CODE_FENCE = re.compile(rb"```[ct]sv[\r\n]")
_MARKED_LINES = re.compile(rb"(?:#[ #!][^\r\n]*+|[\r\n])*+")
_COMMA_NUMBER = re.compile(rb'(?:[^\d",]*[^\w",])?\d[\d. ]*(?:,\d+)+[^,]*')


class Fit(NamedTuple):
    """How well a syntax suits the top. Greater is better, and the earlier fields count first."""

    known_names: int  # of the keys
    divides: bool = False
    agreement: float = 0  # the share of the rows that have the usual width
    first_row_agrees: bool = False


class Top(NamedTuple):
    syntax: Syntax
    header: Row | None
    rows: Sequence[Row]  # the first few below it
    width: int  # that most rows have
    body: int  # where the records begin
    repeatable: Sequence[bytes] = ()  # the lines that come again where `cat` has joined files
    rival: int | None = None  # the start of another row that might be the header
    fit: Fit = Fit(known_names=-1)
    borders: tuple[int, ...] = (0, 0, 0)  # where reading begins, and where the header does and ends

    @property
    def names(self) -> list[str]:
        """Without a header, the columns go by their positions."""
        return self.header or list(map(str, range(max(map(len, self.rows), default=0))))

    @property
    def lacks_one_name(self) -> bool:
        """R's write.table gives the column of row labels none."""
        return self.header is not None and set(map(len, self.rows)) == {len(self.header) + 1}

    @property
    def is_empty(self) -> bool:
        return not self.header and not self.rows


def read_top(text: Text, file: File, spec: SortSpec, delimiters: str, *, is_tsv: bool) -> Top:
    """With whichever of the `delimiters` fits best, unless the file or the options name one."""
    start = text.after_lines(file, spec.skip_rows or 0)
    if _CODE_FENCE.match(text.data.data, start, file.stop):
        raise InputError(f"{text.place(start)} is a code fence. Remove it, and the closing one.")
    if line := _EXCEL_DELIMITER.match(text.data.data, start, file.stop):
        start, delimiters = line.end(), line[1].decode()
    size = _SAMPLE_BYTES
    while True:
        data, stop = _sample(text, file, start, size)
        syntaxes = _syntaxes(data, spec, spec.delimiter or delimiters, text.newline)
        tops = [_read_with(text, data, own, spec, is_tsv=is_tsv) for own in syntaxes]
        # Under some delimiter, the first row may hold a long quoted cell that has not yet ended.
        with_rows = {top.syntax.delimiter for top in tops if not top.is_empty}
        has_all_ended = with_rows == {top.syntax.delimiter for top in tops}
        if has_all_ended or stop == file.stop or size >= source.MAX_RECORD_BYTES:
            top = max(tops, key=lambda top: top.fit)
            return top._replace(
                body=start + top.body,
                rival=top.rival and start + top.rival,
                borders=tuple(start + own for own in top.borders),
            )
        size *= 4


def _sample(text: Text, file: File, start: int, size: int) -> tuple[Array, int]:
    """The comments and so many bytes more, in whole lines; and where those end."""
    comments = _MARKED_LINES.match(text.data.data, start, file.stop)
    assert comments is not None
    stop = text.after_line(min(comments.end() + size, file.stop), file)
    file.check_reaches(stop)
    data = text.data[start:stop]
    if holds(data[: comments.end() - start], b'"'):
        # A quote in a comment opens no cell. The last line may be the header, which keeps its own.
        lines = data[: comments.end() - start].tobytes().rstrip().splitlines(keepends=True)
        if lines[-1].count(b'"') % 2 == 0:
            lines.pop()
        data = data.copy()
        unread = data[: sum(map(len, lines))]
        unread[unread == QUOTE] = PLAIN
    return data, stop


def _syntaxes(data: Array, spec: SortSpec, delimiters: str, newline: int) -> Iterator[Syntax]:
    """All that could read these bytes differently, the likeliest first."""
    first, *others = delimiters.encode()
    for delimiter in (first, *(own for own in others if holds(data, bytes([own])))):
        quotings = [Quoting(spec.quote or "double")]
        # Without a header, only the rows tell the table's width, and any escape can hide that.
        hides_width = spec.header is False and Syntax(delimiter, newline).may_have_escapes(data)
        if not spec.quote and (hides_width or holds(data, b'\\"')):
            quotings.append(Quoting.BACKSLASH)
        if not spec.quote and delimiter == TAB and holds(data, b'"') and holds(data, b"\t"):
            quotings.append(Quoting.ENCLOSING)
        for quoting in quotings:
            yield Syntax(delimiter, newline, quoting)
            if delimiter == SPACE:
                yield Syntax(delimiter, newline, quoting, is_aligned=True)


def _read_with(text: Text, data: Array, syntax: Syntax, spec: SortSpec, *, is_tsv: bool) -> Top:
    marks = (syntax.delimiter, syntax.newline, QUOTE)
    text.check_room(_SCAN_BYTES * sum(int(np.count_nonzero(data == mark)) for mark in marks))
    scan = scan_mixed_lines(data, syntax)
    if not scan.widths.size:
        return Top(syntax, None, [], 0, 0)

    rows, top_rows = _top_rows(scan)
    named = [key for key in spec.named_keys if key.position is None]
    comments, place, rival, first = top_rows.layout(named, spec)
    header = None if place is None else rows[place]
    below = rows[first : first + JUDGED_ROWS]
    width = top_rows.usual_width(first) if below else len(header or ())
    if header and syntax.delimiter == SPACE:
        header = without_comment_mark(header, width)
    repeatable = [*range(comments), *range(first if place is None else place, first)]
    body = int(scan.stops[first - 1]) if first else 0
    top = Top(
        syntax,
        header,
        below,
        width,
        body=body,
        borders=(0, body, body) if place is None else (0, scan.starts[place], scan.stops[place]),
        repeatable=list(map(scan.line, repeatable)),
        rival=rival and int(scan.starts[rival]),
    )

    is_padded = place is not None and b"" in scan.line(place).split(b" ")
    if top.is_empty or (syntax.is_aligned and not is_padded):
        return top  # with no fit: below a header without padding, only all rows tell
    lines = map(scan.line, range(first, first + len(below)))
    return top._replace(fit=_fit(top, lines, named, is_tsv=is_tsv))


def _top_rows(scan: Scan) -> tuple[list[Row], TopRows]:
    is_marked = scan.data[scan.starts] == ord("#")
    count = int(np.append(is_marked, False).argmin()) + PREAMBLE_ROWS + JUDGED_ROWS
    rows = [[cell.decode(errors="replace") for cell in row] for row in scan.rows(count)]
    follows_blank = scan.starts[:count] > np.append(0, scan.stops[:-1])[:count]
    return rows, TopRows(rows, follows_blank.tolist())


def _fit(top: Top, lines: Iterable[bytes], named: Sequence[SortKey], *, is_tsv: bool) -> Fit:
    known = count_known(named, top.header or [])
    widths = [len(row) for row in ([top.header, *top.rows] if top.header else top.rows)]
    agreement = widths.count(top.width) / len(widths)
    # Without a name to go by, the first row may be a title, and the usual width says more.
    divides = (top.width if _seems_labeled(top) or not named else widths[0]) > 1
    has_one_name = not top.header or len(top.header) == 1 or is_prose(top.header)
    may_be_one_column = has_one_name and (widths[0] == 1 or is_tsv)
    if top.syntax.delimiter == ord(",") and may_be_one_column and all(map(_commas_are_text, lines)):
        return Fit(known)
    if is_tsv and top.syntax.delimiter != TAB:
        # The name says tabs, so another delimiter must divide all rows alike.
        return Fit(known, divides and agreement == 1)
    return Fit(known, divides, agreement, divides and widths[0] == top.width)


def _seems_labeled(top: Top) -> bool:
    """Below a lone name, a cell such as Action|Drama is rather a list than R's label and value."""
    is_usual = chr(top.syntax.delimiter) not in ";|"
    return top.lacks_one_name and (
        is_usual or top.width > 2 or all(row[0].isdigit() for row in top.rows)
    )


def _commas_are_text(line: bytes) -> bool:
    """Whether they all lie within a number or a sentence."""
    return line.count(b",") == line.count(b", ") or bool(_COMMA_NUMBER.fullmatch(line))
