"""The columns of lines that follow a template, read on a GPU.

All columns share a few buffers, since each transfer costs the host more than a column does.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusort.batches import Batch, Lane
from gpusort.batches.lane import BYTE, INDEX, offsets_of
from gpusort.devices.buffers import Buffer
from gpusort.devices.cuda import arrays
from gpusort.devices.cuda.context import CudaContext, struct
from gpusort.devices.cuda.programs import TEMPLATES
from gpusort.devices.cuda.structs import lane_struct
from gpusort.keys import Array
from gpusort.text.search import holds
from gpusort.text.templates import Kind, Template


def read_columns(
    gpu: CudaContext, lines: Lane[Buffer], template: Template, wanted: Sequence[int]
) -> list[pa.Array] | None:
    """For a ragged lane of at least one line."""
    assert lines.offsets is not None
    rows, kinds = lines.offsets.size - 1, template.kinds
    # The texts get the first slots. A column of nulls needs none.
    stored = [column for column in wanted if kinds[column] != Kind.NULL]
    stored.sort(key=lambda column: kinds[column] != Kind.TEXT)
    with gpu.working("format"):
        if (found := _read(gpu, lines, rows, template, stored)) is None:
            return None
        bits, nulls, texts = gpu.rows.download(Batch(rows, found)).lanes
    assert bits is not None
    assert nulls is not None

    are_null = nulls.data.view(bool).reshape(len(stored), rows)
    validity = ~np.packbits(are_null, axis=1, bitorder="little")
    with_nulls = np.flatnonzero(are_null.any(axis=1)).tolist()
    numbers, columns = iter(bits.data.view(INDEX).reshape(-1, rows)), {}
    for slot, column in enumerate(stored):
        valid = pa.py_buffer(validity[slot]) if slot in with_nulls else None
        if kinds[column] == Kind.TEXT:
            assert texts is not None
            strings = _strings(texts, slot * rows, rows, valid)
            columns[column] = _undoubled(strings) if template.delimiter else strings
        else:
            columns[column] = _values(next(numbers), kinds[column], valid)
    return [columns[own] if own in columns else pa.nulls(rows, Kind.NULL.type) for own in wanted]


def _read(
    gpu: CudaContext, lines: Lane[Buffer], rows: int, template: Template, stored: Sequence[int]
) -> list[Lane[Buffer] | None] | None:
    """The bits of the values that are no texts, all null flags, and the texts."""
    cells = len(stored) * rows
    text_cells = rows * sum(template.kinds[column] == Kind.TEXT for column in stored)
    bits, nulls = gpu.allocate(cells, INDEX), gpu.allocate(cells, BYTE)
    lengths = arrays.new_counts(gpu, text_cells)
    table = gpu.post(_columns(template, stored))
    names = gpu.post(np.frombuffer(b"".join(template.names), BYTE))
    form = arrays.described(gpu, table, len(template.kinds), template.delimiter, names)
    results = arrays.described(gpu, bits, nulls, lengths, rows)
    source = struct(*lane_struct(gpu, lines))
    gpu.spread(TEMPLATES, "read_lines", rows, source, form, results, gpu.new_report())
    gpu.ledger.moved(lines.data.size + bits.nbytes)
    if gpu.read_report(1)[0]:
        return None
    texts = None
    if text_cells:
        texts = Lane(arrays.gather(None, bits, lengths, arrays.add_up(lengths)), 0, lengths)
        if not template.delimiter:
            texts, _ = gpu.text.unquote(texts, text_cells)
    return [Lane(bits[text_cells:].viewed_as(BYTE), INDEX.itemsize), Lane(nulls, 1), texts]


def _columns(template: Template, stored: Sequence[int]) -> Array:
    """The Columns of templates.cu."""
    slots = np.full(len(template.kinds), -1)
    slots[list(stored)] = range(len(stored))
    sizes = np.array([len(name) for name in template.names] or [0] * slots.size)
    return np.stack([np.array(template.kinds), slots, offsets_of(sizes)[:-1], sizes], axis=1)


def _strings(texts: Lane[Array], first: int, rows: int, valid: pa.Buffer | None) -> pa.Array:
    assert texts.offsets is not None
    borders = texts.offsets[first : first + rows + 1]
    offsets = np.subtract(borders, borders[0], dtype=np.int32, casting="unsafe")
    data = texts.data[borders[0] : borders[-1]]
    return pa.Array.from_buffers(pa.string(), rows, [valid, *map(pa.py_buffer, (offsets, data))])


def _undoubled(strings: pa.Array) -> pa.Array:
    has_quotes = holds(np.frombuffer(strings.buffers()[2], BYTE), b'"')
    return pc.replace_substring(strings, '""', '"') if has_quotes else strings


def _values(bits: Array, kind: Kind, valid: pa.Buffer | None) -> pa.Array:
    data = bits
    if kind == Kind.DAY:
        data = bits.astype(np.int32)
    elif kind == Kind.BOOLEAN:
        data = np.packbits(bits, bitorder="little")
    return pa.Array.from_buffers(kind.type, bits.size, [valid, pa.py_buffer(data)])
