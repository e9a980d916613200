"""JSON objects on a GPU, on lines or in one array, by members that are named exactly."""

import numpy as np

from gpusort.by import SortKey
from gpusort.devices import Buffer
from gpusort.devices.cuda.programs import JSON
from gpusort.formats.text.json import array_frame
from gpusort.formats.text.json_array import after_spaces
from gpusort.formats.text.keys import wanted_type
from gpusort.formats.text.records import Frame
from gpusort.formats.text.source import File
from gpusort.keys.fields import Key
from gpusort.resident import arrays
from gpusort.resident.arrays import Spans
from gpusort.resident.automaton import Automaton
from gpusort.resident.cells import ResidentCells, read_key
from gpusort.resident.records import ResidentRecords
from gpusort.resident.text import IrregularError, ResidentText
from gpusort.spec import SortSpec

_STRING, _NUMBER, _BOOLEAN = 4, 8, 16  # findings of json.cu
_AFTER_MARK, _OUTSIDE, _IN_STRING, _IN_ESCAPE = _STATES = range(4)
_QUOTE, _BACKSLASH = b'"\\'


def read_json_lines(text: ResidentText, spec: SortSpec) -> ResidentRecords:
    bodies = [text.host.after_lines(file, spec.skip_rows or 0) for file in text.host.files]
    lines = text.lines(bodies)
    records = lines.take(_filled(lines, trims=False))
    return ResidentRecords(records, _keys(text, records, spec), Frame(text.host.top(bodies)))


def read_json(text: ResidentText, spec: SortSpec) -> ResidentRecords:
    automaton = Automaton(text.gpu, len(_STATES), _step)
    parts = [_elements(text, automaton, file) for file in text.host.files]
    records, last = text.joined(parts), parts[0].size - 1
    first, second, final = (arrays.item(records.starts, row) for row in (0, min(1, last), last))
    first_length, final_length = (arrays.item(records.lengths, row) for row in (0, last))
    marks = [first, first + first_length, second, final + final_length]
    frame = array_frame(text.host, text.host.files[0], marks)
    return ResidentRecords(records, _keys(text, records, spec), frame)


def _step(state: int, byte: int) -> int:
    if state == _IN_ESCAPE:
        return _IN_STRING
    if state == _IN_STRING:
        return {_QUOTE: _OUTSIDE, _BACKSLASH: _IN_ESCAPE}.get(byte, _IN_STRING)
    return _IN_STRING if byte == _QUOTE else _AFTER_MARK if byte in b"[]{}," else _OUTSIDE


def _elements(text: ResidentText, automaton: Automaton, file: File) -> Spans:
    """At least one. Whether their own brackets match is seen later."""
    gpu, host = text.gpu, text.host
    opening = after_spaces(host, file.start, file.stop)
    borders = automaton.borders(text.data, opening, file.stop)
    size, end = borders.size - 1, arrays.item(borders, borders.size - 1)
    if not size or host.data[[opening, end - 1]].tobytes() != b"[]":
        raise IrregularError
    marks = borders.part(1, size + 1)
    depths, is_border = arrays.new_counts(gpu, size), arrays.new_counts(gpu, size)
    gpu.spread(JSON, "step_depths", size, text.data, marks, size, depths)
    arrays.add_up(depths)
    text.check(JSON, "mark_borders", size, depths, size, is_border)
    elements = Spans.between(text.data, arrays.take(marks, arrays.ones_in(is_border))).shortened(1)
    is_last = after_spaces(host, end, file.stop) == file.stop
    if not is_last or _filled(elements, trims=True).size < elements.size:
        raise IrregularError
    return elements


def _filled(spans: Spans, *, trims: bool) -> Buffer:
    gpu = arrays.gpu_of(spans.data)
    is_filled = arrays.new_counts(gpu, spans.size)
    gpu.spread(JSON, "check_filled", spans.size, spans.described, int(trims), is_filled)
    return arrays.ones_in(is_filled)


def _keys(text: ResidentText, records: Spans, spec: SortSpec) -> list[Key]:
    if spec.by is None or spec.date_format:
        raise IrregularError
    keys = [key.settled(key.column, spec.descending) for key in spec.by]
    # As the host does, find every fault in the rows before any in a key.
    found = [_find_member(text, records, key.column) for key in keys]
    return [_key(*own, key, spec) for own, key in zip(found, keys, strict=True)]


def _find_member(text: ResidentText, records: Spans, name: str) -> tuple[ResidentCells, bool]:
    """Its values, which are all of one type, and whether they are numbers."""
    wanted = text.gpu.from_host(np.frombuffer(name.encode(errors="replace"), np.uint8))
    values, nulls, findings = text.find_cells(JSON, records, wanted, wanted.size)
    if (tokens := findings & (_STRING | _NUMBER | _BOOLEAN)) not in (_STRING, _NUMBER, _BOOLEAN):
        raise IrregularError
    return ResidentCells(values, nulls, text.placer(records)), tokens == _NUMBER


def _key(cells: ResidentCells, is_numbers: bool, key: SortKey, spec: SortSpec) -> Key:
    if is_numbers:
        spec = spec.model_copy(update={"decimal": "."})
    kind = wanted_type(key) or ("number" if is_numbers else "text")
    return read_key(cells, key, kind, spec, trusts_point=True)
