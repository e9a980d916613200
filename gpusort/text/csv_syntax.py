"""How a delimited file marks its rows and cells."""

import enum
from typing import NamedTuple

import numpy as np

from gpusort.keys import Array
from gpusort.parallel import spans
from gpusort.text.search import escaped_places, holds
from gpusort.text.source import CR, LF

QUOTE, SPACE, TAB, BACKSLASH = b'" \t\\'
PLAIN = ord("x")  # stands in for a byte that must not count as a mark


class Quoting(enum.Enum):
    DOUBLE = "double"  # a quoted cell may hold anything, with "" for a quote
    BACKSLASH = "backslash"  # and a backslash escapes a mark, in any cell
    ENCLOSING = "enclosing"  # quotes may enclose a cell, but hold no delimiter or line end
    NONE = "none"


class Syntax(NamedTuple):
    delimiter: int
    newline: int
    quoting: Quoting = Quoting.DOUBLE
    is_aligned: bool = False  # a run of spaces is one delimiter

    @property
    def quotes_span(self) -> bool:
        """Whether quotes can keep a delimiter or a line end within a cell."""
        return self.quoting in (Quoting.DOUBLE, Quoting.BACKSLASH)

    def may_have_escapes(self, data: Array) -> bool:
        """Whether a backslash stands before a quote, a delimiter or a line end."""
        escapes = (bytes([BACKSLASH, mark]) for mark in (QUOTE, self.delimiter, self.newline))
        return holds(data, b"\\") and any(holds(data, escape) for escape in escapes)

    def without_escapes(self, data: Array) -> Array:
        """The same text, with a plain letter for each byte that a backslash escapes."""
        if self.quoting != Quoting.BACKSLASH:
            return data
        escaped = escaped_places(data)
        plain = data.copy()
        plain[escaped[escaped < data.size]] = PLAIN
        return plain

    def begin_cells(self, data: Array, quotes: Array) -> Array:
        """Which of these quotes in whole lines are a cell's first byte, or follow its one space."""
        before = data[quotes - 1]  # at 0 this is the last byte, a line end too
        if self.delimiter != SPACE:
            before = np.where(before == SPACE, data[quotes - 2], before)
        begins: Array = (before == self.delimiter) | (before == LF) | (before == CR)
        return begins

    def other_line_ends(self, data: Array) -> Array:
        """Where an LF stands among lines that end in CR, or a bare CR among those in LF."""
        if not holds(data, b"\n" if self.newline == CR else b"\r"):
            return np.zeros(0, np.int64)
        if self.newline == CR:
            return np.flatnonzero(data == LF)
        # Span by span, so that the flags stay in the cache: every line from Windows has a CR.
        own, following = data[:-1], data[1:]
        found = (
            span.start + np.flatnonzero((own[span] == CR) & (following[span] != LF))
            for span in spans(own.size)
        )
        places = np.concatenate([np.zeros(0, np.int64), *found])
        bare: Array = places[following[places] != CR]  # Windows programs also write CR CR LF
        return bare
