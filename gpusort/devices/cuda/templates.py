"""The columns of lines that follow a template, read on a GPU.

All columns share a few buffers, so that one launch reads them, and one gathers all their texts.
"""

from collections.abc import Sequence

import numpy as np

from gpusort.batches import Batch, Lane
from gpusort.batches.lane import BYTE, INDEX, offsets_of
from gpusort.devices.buffers import Buffer
from gpusort.devices.cuda import arrays
from gpusort.devices.cuda.arrays import Spans
from gpusort.devices.cuda.context import CudaContext
from gpusort.devices.cuda.launching import struct
from gpusort.devices.cuda.programs import TEMPLATES
from gpusort.devices.cuda.structs import lane_struct
from gpusort.keys import Array
from gpusort.text.templates import Kind, Template

_MISFIT, _ESCAPED = 1, 2  # findings of templates.cu
_WIDTHS = {Kind.INTEGER: 8, Kind.FLOAT: 8, Kind.DAY: 4, Kind.BOOLEAN: 1}  # the others are texts


def read_columns(
    gpu: CudaContext, lines: Lane[Buffer], template: Template, wanted: Sequence[int]
) -> Batch[Buffer] | None:
    """For a ragged lane, while the device is `working`."""
    assert lines.offsets is not None
    rows, kinds = lines.offsets.size - 1, template.kinds
    texts = [column for column in wanted if kinds[column] not in _WIDTHS]
    in_slots = [*texts, *(column for column in wanted if kinds[column] in _WIDTHS)]
    values, nulls = (gpu.allocate(len(wanted) * rows, dtype) for dtype in (INDEX, BYTE))
    lengths = arrays.new_counts(gpu, len(texts) * rows)
    table = gpu.post(_columns(template, in_slots))
    names = gpu.post(np.frombuffer(b"".join(template.names), BYTE))
    form = arrays.described(gpu, table, len(kinds), template.delimiter, names)
    results = arrays.described(gpu, values, nulls, lengths, rows)
    source = struct(*lane_struct(gpu, lines))
    gpu.spread(TEMPLATES, "read_lines", rows, source, form, results, gpu.reports.new())
    gpu.ledger.moved(lines.data.size + values.nbytes)
    if (findings := gpu.reports.read(1)[0]) & _MISFIT:
        return None

    strings: list[Lane[Buffer]] = []
    if texts:
        joined = Lane(arrays.gather(None, values, lengths, arrays.add_up(lengths)), 0, lengths)
        if not template.delimiter:
            joined, _ = gpu.text.unquote(joined, len(texts) * rows)
        elif findings & _ESCAPED:
            cells = Spans.between(joined.data, lengths)
            gpu.spread(TEMPLATES, "halve_quotes", cells.size, cells.described)
            joined = cells.as_lane()
        strings = _divided(gpu, joined, rows)

    lanes: list[Lane[Buffer] | None] = []
    for column in wanted:
        slot = in_slots.index(column)
        own = slice(slot * rows, (slot + 1) * rows)
        lanes.append(Lane(nulls[own], 1))
        if width := _WIDTHS.get(kinds[column]):
            lanes.append(Lane(values[own].viewed_as(BYTE)[: rows * width], width))
        else:
            lanes.append(strings[slot])
    return Batch(rows, lanes)


def _columns(template: Template, in_slots: Sequence[int]) -> Array:
    """The Columns of templates.cu."""
    slots = np.full(len(template.kinds), -1)
    slots[list(in_slots)] = range(len(in_slots))
    sizes = np.array([len(name) for name in template.names] or [0] * slots.size)
    return np.stack([np.array(template.kinds), slots, offsets_of(sizes)[:-1], sizes], axis=1)


def _divided(gpu: CudaContext, joined: Lane[Buffer], rows: int) -> list[Lane[Buffer]]:
    """Into lanes of so many rows."""
    assert joined.offsets is not None
    firsts = np.arange(0, joined.offsets.size, rows)
    borders = gpu.rows.values_at(joined.offsets, firsts).tolist()
    return [
        joined.slice(first, first + rows, start, stop)
        for first, start, stop in zip(firsts.tolist(), borders, borders[1:], strict=False)
    ]
