"""The Arrow type of a JSON member, from all its values. Where none fits, they stay JSON text."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusort.formats.convert.as_text import bytes_of
from gpusort.formats.convert.json_tree import (
    ABSENT,
    ARRAY,
    BOOLEAN,
    NUMBER,
    OBJECT,
    STRING,
    Members,
    Values,
)
from gpusort.formats.convert.numbers import NumberFacts, facts_of_plain
from gpusort.formats.convert.unfit import (
    LEAVE_OUT,
    NOT_UTF8,
    UnfitError,
    as_strings,
    is_utf8,
    within_lists,
)
from gpusort.text.cells import as_text, shown
from gpusort.text.json_strings import unquoted
from gpusort.text.search import holds
from gpusort.text.templates import Kind

MOST_FIELDS = 1000  # objects with more names than this are rather maps
DEEPEST = 16  # Arrow's and Parquet's readers refuse types that nest much deeper

_HALF_A_PAIR = f"has half a surrogate pair, which UTF-8 cannot hold. Correct it, {LEAVE_OUT}"


@dataclass(frozen=True)
class Shape:
    """What some values are like. The defaults describe none."""

    kinds: int = 0
    numbers: NumberFacts = field(default_factory=NumberFacts)
    fields: dict[bytes, "Shape"] = field(default_factory=dict)
    items: "Shape | None" = None
    is_irregular: bool = False  # too deep, or objects that no struct holds

    @classmethod
    def of(cls, values: Values, depth: int = DEEPEST) -> Self:
        kinds = int(np.bitwise_or.reduce(values.kinds, initial=0)) & ~ABSENT
        if kinds == NUMBER:
            # Without quotes, NaN is no name, so it needs no digits beside it.
            return cls(kinds, numbers=facts_of_plain(values.texts())._replace(has_digits=True))
        if kinds not in (ARRAY, OBJECT):
            return cls(kinds)
        if not depth:
            return cls(kinds, is_irregular=True)
        if kinds == ARRAY:
            return cls(kinds, items=cls.of(values.items()[1], depth - 1))
        members = Members(values)
        if len(members.names) > MOST_FIELDS or not all(
            is_utf8(name) and members.first_repeat(name) is None for name in members.names
        ):
            return cls(kinds, is_irregular=True)
        return cls(
            kinds, fields={own: cls.of(members.column(own), depth - 1) for own in members.names}
        )

    def joined(self, later: "Shape") -> "Shape":
        kinds, fields = self.kinds | later.kinds, joined_fields(self.fields, later.fields)
        if self.is_irregular or later.is_irregular or len(fields) > MOST_FIELDS:
            return Shape(kinds, is_irregular=True)
        items = self.items.joined(later.items) if self.items and later.items else None
        numbers = self.numbers.joined(later.numbers)
        return Shape(kinds, numbers, fields, items or self.items or later.items)

    @property
    def is_string(self) -> bool:
        return self.kinds in (0, STRING)

    @property
    def kind(self) -> Kind | None:
        """That of a template's values which would add nothing to this shape."""
        if self.kinds == NUMBER:
            return self.numbers.kind
        return {0: Kind.NULL, BOOLEAN: Kind.BOOLEAN, STRING: Kind.TEXT}.get(self.kinds)

    @cached_property
    def type(self) -> pa.DataType:
        if self.kinds == BOOLEAN:
            return pa.bool_()
        if self.kinds == NUMBER and self.numbers.type:
            return self.numbers.type
        if self.kinds == ARRAY and self.items:
            return pa.list_(self.items.type)
        if self.kinds == OBJECT and self.fields:
            return pa.struct({name.decode(): own.type for name, own in self.fields.items()})
        return pa.string()

    @property
    def width(self) -> int:
        """How many arrays have an entry for each value, even where that is missing."""
        return 1 + sum(own.width for own in self.fields.values())

    def cells(self, values: Values) -> pa.Array:
        texts = unquoted(values.texts()) if self.is_string else on_one_line(values.texts())
        try:
            return as_strings(texts, NOT_UTF8).view(texts.type)
        except UnfitError as unfit:
            if is_utf8(written := values.texts()[unfit.row].as_py()):  # so an escape is at fault
                raise UnfitError(unfit.row, shown(written), _HALF_A_PAIR) from None
            raise

    def read(self, values: Values) -> pa.Array:
        kind, is_null = self.type, pa.array(values.kinds & ABSENT > 0)
        if kind == pa.string():
            return as_text(self.cells(values)).cast(kind)
        if self.kinds == OBJECT:
            members = Members(values)
            children = [own.read(members.column(name)) for name, own in self.fields.items()]
            return pa.StructArray.from_arrays(children, fields=list(kind), mask=is_null)
        if self.items:
            offsets, items = values.items()
            with within_lists(offsets):
                flat = self.items.read(items)
            return pa.ListArray.from_arrays(offsets.astype(np.int32), flat, kind, mask=is_null)
        return as_text(values.texts()).cast(kind)


def joined_fields(earlier: dict[bytes, Shape], later: dict[bytes, Shape]) -> dict[bytes, Shape]:
    """In the order in which their names first come."""
    return earlier | {
        name: earlier[name].joined(own) if name in earlier else own for name, own in later.items()
    }


def on_one_line(texts: pa.Array) -> pa.Array:
    """A string holds no bare tab or line end, so these are only spacing."""
    if not any(holds(bytes_of(texts), mark) for mark in (b"\t", b"\r", b"\n")):
        return texts
    return pc.replace_substring_regex(texts, r"[\t\r\n]\s*", "")
