"""Plain lines: each is a record, and its own column 0."""

from collections.abc import Iterator

import numpy as np

from gpusort.by import SortKey, TextType
from gpusort.keys.columns import stretches
from gpusort.spec import SortSpec
from gpusort.text.dialect import Dialect, Frame, Names, Parsed
from gpusort.text.keys import wanted_type
from gpusort.text.source import Excerpt, Text


class Lines(Dialect):
    def __init__(self, text: Text, spec: SortSpec) -> None:
        super().__init__(text, spec)
        skipped = (spec.skip_rows or 0) + bool(spec.header)
        self.bodies = [text.after_lines(file, skipped) for file in text.files]
        self.frame = Frame(text.top(self.bodies))

    def parse(self, text: Excerpt) -> Parsed:
        stops = np.flatnonzero(text.data == self.newline) + 1
        starts = np.append(0, stops[:-1])
        return Parsed(starts, stops, lambda _: stretches(text.data, starts, stops - 1))

    def find_keys(self, names: Iterator[Names]) -> None:
        found = self.spec.find_keys(["0"], self.name)
        self.keys = [key for _, key in found]

    @property
    def has_cells(self) -> bool:
        return any(self.key_type(key) != "text" or key.collates for key in self.keys)

    def key_type(self, key: SortKey) -> TextType:
        return wanted_type(key) or ("date" if self.spec.date_format else "text")
