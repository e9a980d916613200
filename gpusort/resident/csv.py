"""CSV and TSV on a GPU."""

from functools import partial

from gpusort.devices.cuda.programs import CSV
from gpusort.formats.text.csv import read_heading
from gpusort.formats.text.csv_top import DELIMITERS
from gpusort.formats.text.keys import wanted_type
from gpusort.resident import arrays
from gpusort.resident.automaton import Automaton
from gpusort.resident.cells import ResidentCells, read_key
from gpusort.resident.records import ResidentRecords
from gpusort.resident.text import ResidentText
from gpusort.spec import SortSpec

# As in csv.cu.
_RECORD_START, _CELL_START, _SPACED, _BARE, _QUOTED, _AFTER_QUOTE = _STATES = range(6)
_QUOTE, _SPACE = b'" '


def _step(delimiter: int, newline: int, state: int, byte: int) -> int:
    """A quote opens a cell only as its first byte or after one space, and two stand for one."""
    if state == _QUOTED:
        return _AFTER_QUOTE if byte == _QUOTE else _QUOTED
    if byte in (newline, delimiter):
        return _RECORD_START if byte == newline else _CELL_START
    if byte == _QUOTE and state != _BARE:
        return _QUOTED
    return _SPACED if byte == _SPACE and state <= _CELL_START else _BARE


def read_csv(text: ResidentText, spec: SortSpec, delimiters: str = DELIMITERS) -> ResidentRecords:
    gpu, heading = text.gpu, read_heading(text.host, spec, delimiters)
    marks = heading.delimiter, text.host.newline
    automaton = Automaton(gpu, len(_STATES), partial(_step, *marks))
    dialect = arrays.described(gpu, automaton.steps, *marks)

    lines = text.split(automaton, heading.bodies)
    is_record = arrays.new_counts(gpu, lines.size)
    text.check(CSV, "check_records", lines.size, lines.described, dialect, is_record)
    records = lines.take(arrays.ones_in(is_record))

    # As the host does, find every fault in the rows before any in a key.
    found = [text.find_cells(CSV, records, dialect, index) for index, _ in heading.columns]
    keys = []
    for (_, key), (values, nulls, _) in zip(heading.columns, found, strict=True):
        cells = ResidentCells(values, nulls, text.placer(records))
        keys.append(read_key(cells, key, wanted_type(key), spec, trusts_point=heading.trusts_point))
    return ResidentRecords(records, keys, heading.frame)
