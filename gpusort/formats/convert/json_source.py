"""The columns of JSON records: an object's members, an array's items, or a lone value."""

import re
from collections.abc import Mapping
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusort.by import loosely
from gpusort.errors import InputError
from gpusort.formats.base import Job
from gpusort.formats.convert.as_text import joined, json_name
from gpusort.formats.convert.json_shapes import DEEPEST, Shape, joined_fields
from gpusort.formats.convert.json_tree import ARRAY, MISSING, OBJECT, STRING, Members, Tree, Values
from gpusort.formats.convert.text_source import Records, TextSource
from gpusort.formats.convert.unfit import NOT_UTF8, is_utf8
from gpusort.formats.portion import pooled
from gpusort.formats.text.blocks import Block
from gpusort.formats.text.parser import excerpt_of
from gpusort.formats.text.reader import TextReader
from gpusort.keys.columns import stretches
from gpusort.spec import FormatName
from gpusort.text import json_array, json_scan
from gpusort.text.dialect import Frame
from gpusort.text.json import JsonArray
from gpusort.text.templates import MOST_COLUMNS, Template

_MOST_COLUMNS = 10_000  # with more names than this, the records are rather maps
_ESCAPED = re.compile(rb'["\\\x00-\x1f]')


class JsonSource(TextSource):
    """Only the records tell their columns, so making one takes a pass over the input."""

    def __init__(self, reader: TextReader, job: Job, result_format: FormatName) -> None:
        super().__init__(reader, job)
        self._depth = DEEPEST if result_format in ("parquet", "arrow") else 0
        self._stays_json = result_format in ("jsonl", "json")
        asked = job.spec.columns or ()
        is_by_name = asked and all(key.position is None for key in asked)
        self._wanted = {loosely(key.column) for key in asked} if is_by_name else None
        shapes: dict[bytes, Shape] = {}
        has_records = False
        self._template: Template | None = None  # for the blocks so far
        for is_filled, found in self._survey(self._examine):
            shapes, has_records = joined_fields(shapes, found), has_records or is_filled
            self._check_count(len(shapes))
            if found:
                self._template = self._template_for(shapes)
        if job.portion:
            of_all = pooled(job.portion, "members", shapes, dict[bytes, Shape])
            shapes = reduce(joined_fields, of_all)
            self._check_count(len(shapes))
            self._template = self._template_for(shapes) if shapes else None
        self._plain.settle(self._template)
        if has_records and not shapes:
            raise InputError(
                f"The records of {self.file_name!r} have no members, so they make no table."
            )
        members = list(shapes)
        names = [name.decode(errors="replace") for name in members]
        # A column that is asked for may first appear in another portion.
        may_lack_one = asked and job.portion and job.portion.agreed is None
        written = [] if may_lack_one else self._written(names, result_format)
        self.names, self._members = (
            [names[own] for own in written],
            [members[own] for own in written],
        )
        self._columns = written
        self._shapes = [shapes[member] for member in self._members]
        for name, member in zip(self.names, self._members, strict=True):
            if name.encode() != member:
                raise InputError(f"{self.file_name!r}: the name {name!r} is not UTF-8. {NOT_UTF8}.")

    def schema(self) -> pa.Schema:
        return pa.schema(zip(self.names, (own.type for own in self._shapes), strict=True))

    def values(self, piece: Records) -> list[pa.Array]:
        return self.by_column(Shape.read, self._shapes, self._values_of(_roots(piece)))

    def cells(self, piece: Records) -> list[pa.Array]:
        return self.by_column(Shape.cells, self._shapes, self._values_of(_roots(piece)))

    def json_texts(self, piece: Records) -> list[pa.Array]:
        return [column.texts() for column in self._values_of(_roots(piece))]

    def own_frame(self) -> Frame:
        return self._reader.dialect.frame

    def own_records(self, piece: Records) -> pa.Array:
        roots = _roots(piece)
        after = stretches(piece.data, roots.tree.stops[roots.nodes], piece.offsets[1:])
        return joined(self._cut_down(roots), after)

    def bare_records(self, piece: Records) -> pa.Array:
        """Without anything round them."""
        return self._cut_down(_roots(piece))

    def _cut_down(self, roots: Values) -> pa.Array:
        """An object keeps those of the members that it has. An array stays an array."""
        columns = [column.texts(but_for=MISSING) for column in self._values_of(roots)]
        named = (
            joined(json_name(name), texts, b",").fill_null(b"")
            for name, texts in zip(self.names, columns, strict=True)
        )
        records = joined(b"{", pc.binary_slice(joined(*named), 0, -1), b"}")
        if (is_array := roots.kinds == ARRAY).any():
            items = joined(*(texts.fill_null(b"null") for texts in columns), between=b",")
            records = pc.if_else(is_array, joined(b"[", items, b"]"), records)
        if (is_lone := roots.kinds & (ARRAY | OBJECT) == 0).any():
            records = pc.if_else(is_lone & (b"0" in self._members), roots.texts(MISSING), records)
        return records

    def _values_of(self, roots: Values) -> list[Values]:
        members = Members(roots, as_records=True)
        return list(map(members.column, self._members))

    def _template_for(self, shapes: Mapping[bytes, Shape]) -> Template | None:
        """It needs the shape of every member, and so no survey that passes over some."""
        is_whole_survey = self._wanted is None and not self._stays_json
        if isinstance(self._reader.dialect, JsonArray) or not is_whole_survey:
            return None
        kinds = [kind for shape in shapes.values() if (kind := shape.kind) is not None]
        if not len(shapes) == len(kinds) <= MOST_COLUMNS:
            return None
        if any(_ESCAPED.search(name) or not is_utf8(name) for name in shapes):
            return None
        return Template(tuple(kinds), names=tuple(shapes))

    def _width(self) -> int:
        return sum(shape.width for shape in self._shapes)

    def _column_of_key(self, number: int) -> int | None:
        if (name := self._reader.dialect.keys[number].column) not in self.names:
            return None
        shape = self._shapes[place := self.names.index(name)]
        is_number = shape.type == shape.numbers.type and not shape.numbers.has_nan
        is_plain = shape.kinds == STRING or is_number
        return place if is_plain and self._is_read_like_key(number, shape.type) else None

    def _examine(self, block: Block) -> tuple[bool, dict[bytes, Shape]]:
        """Whether it has records, and the shapes of their members, unless those are known."""
        if self._plain.read_block(block, self._template) is not None:
            return True, {}
        text = excerpt_of(block, self._reader.dialect)
        data, offset = text.data, 0
        if isinstance(self._reader.dialect, JsonArray):
            elements = json_array.find_elements(text)
            data, offset = elements.as_lines(text), elements.opening + 1
        tree = Tree(data, json_scan.tokenise(data, lambda at: text.place(offset + at)))
        members, shapes = Members(tree.roots(), as_records=True), {}
        self._check_count(len(members.names))
        for member in members.names:
            name = member.decode(errors="replace")
            if self._wanted is not None and loosely(name) not in self._wanted:
                shapes[member] = Shape()
                continue
            if (row := members.first_repeat(member)) is not None:
                raise InputError(
                    f"{text.place(offset + tree.starts[row])}: the record has two members called "
                    f"{name!r}. Remove one, or leave the column out with columns."
                )
            shapes[member] = (
                Shape() if self._stays_json else Shape.of(members.column(member), self._depth)
            )
        return tree.records > 0, shapes

    def _check_count(self, names: int) -> None:
        if names > _MOST_COLUMNS and self._wanted is None:
            raise InputError(
                f"The records of {self.file_name!r} have over {_MOST_COLUMNS:,} different members, "
                "which is too many for a table. Name those to keep in columns."
            )


def _roots(piece: Records) -> Values:
    # A scalar must have some byte after it.
    data = np.append(piece.data, np.uint8(ord("\n")))
    return Tree(data, json_scan.find_tokens(data)).roots()
