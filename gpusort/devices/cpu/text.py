"""The CPU device reads text with the host's own parsers."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusort.batches import Batch, Lane
from gpusort.batches.columns import as_batch
from gpusort.batches.lane import fixed_lane, ragged_lane
from gpusort.devices.buffers import Buffer
from gpusort.devices.cpu.device import CpuDevice
from gpusort.devices.text import TextPrimitives
from gpusort.errors import InputError
from gpusort.keys import Array
from gpusort.keys.columns import from_parts, string_parts
from gpusort.text.dialect import Dialect
from gpusort.text.json_strings import unquoted
from gpusort.text.plain import Evidence, Token, read_plain
from gpusort.text.plain_dates import DateRules
from gpusort.text.search import count_bytes
from gpusort.text.source import Excerpt
from gpusort.text.templates import Template, fit, read_columns

_TOKENS = {b'"': Token.STRING} | dict.fromkeys((b"t", b"f"), Token.BOOLEAN)
_TOKENS |= dict.fromkeys((b"[", b"{"), Token.NESTED)


class CpuText(TextPrimitives):
    def __init__(self, device: CpuDevice) -> None:
        self._device = device

    def count_bytes(self, text: Buffer, borders: Array, wanted: bytes) -> Array:
        data = self._device.view(text)
        found = (count_bytes(data[start:stop], wanted) for start, stop in pairwise(borders))
        return np.array([[own[byte] for byte in wanted] for own in found])

    def parse(self, text: Buffer, dialect: Dialect) -> Batch[Buffer] | None:
        excerpt = Excerpt(self._device.view(text), "", bytes([dialect.newline]), 1)
        self._device.ledger.moved(text.nbytes)
        try:
            return self._device.rows.upload(dialect.to_batch(excerpt))
        except InputError:  # the reader knows the file and the line
            return None

    def unquote(self, tokens: Lane[Buffer], rows: int) -> tuple[Lane[Buffer], int]:
        written, kinds = self._strings(tokens), 0
        for first in pc.unique(pc.binary_slice(written, 0, 1)).to_pylist():
            if first:
                kinds |= _TOKENS.get(first, Token.NUMBER)
        values = Batch(rows, [ragged_lane(*string_parts(unquoted(written)))])
        (lane,) = self._device.rows.upload(values).lanes
        assert lane is not None
        return lane, int(kinds)

    def read_plain(
        self, cells: Lane[Buffer], rows: int, rules: DateRules
    ) -> tuple[Batch[Buffer], Evidence]:
        nulls, (wholes, fractions), evidence = read_plain(self._strings(cells), rules)
        lanes = [fixed_lane(values) for values in (nulls, wholes, fractions)]
        return self._device.rows.upload(Batch(rows, lanes)), evidence

    def read_lines(
        self,
        lines: Lane[Buffer],
        template: Template,
        wanted: Sequence[int],
        *,
        have_fitted: bool = False,
    ) -> Batch[Buffer] | None:
        data = self._device.view(lines.data)
        if not (have_fitted or fit(data, template)):
            return None
        columns = read_columns(data, template, wanted)
        return None if columns is None else self._device.rows.upload(as_batch(columns))

    def _strings(self, lane: Lane[Buffer]) -> pa.Array:
        assert lane.offsets is not None
        offsets = self._device.view(lane.offsets)
        return from_parts(offsets - np.int64(lane.base), self._device.view(lane.data))
