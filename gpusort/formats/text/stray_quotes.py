"""The search of a delimited text for rows that stray quotes have fused."""

from collections.abc import Iterable, Iterator

import numpy as np

from gpusort.errors import InputError
from gpusort.formats.base import Job
from gpusort.formats.text.blocks import Block
from gpusort.text.csv import Csv
from gpusort.text.csv_fused_rows import first_fused
from gpusort.text.csv_syntax import TAB, Quoting
from gpusort.text.dialect import State
from gpusort.text.search import holds

_FIRST_WINDOW, _USUAL_WINDOW = 2**14, 2**20  # the first such record mostly settles it


def check_no_rows_fused(csv: Csv, blocks: Iterable[Block], job: Job) -> None:
    """The `blocks` are those that may have more lines than rows. Among tabs, where quotes are
    rarely meant, the survey has seen to this."""
    syntax, width = csv.syntax, len(csv.names)
    is_in_doubt = syntax.quoting == Quoting.DOUBLE and not job.spec.quote
    if not is_in_doubt or syntax.delimiter == TAB or syntax.is_aligned or width < 2:
        return
    records = (own for block in blocks for own in _records_of_many_lines(csv, block, job))
    if place := first_fused(records, syntax, width):
        raise InputError(
            f"{place}: a quote joins lines that look like rows of their own. If this file's quotes "
            "are just characters, set quote=none. If only some are, put those cells in quotes and "
            "double their own. If its cells really hold line ends, set quote=double."
        )


def _records_of_many_lines(csv: Csv, block: Block, job: Job) -> Iterator[tuple[str, bytes]]:
    file, start, line, size = block.file, block.start, block.first_line, _FIRST_WINDOW
    while start < block.stop:
        job.meter.report("read", 1)  # which is also how a job is stopped
        data = file.read(start, min(start + size, block.stop))
        if start + size >= block.stop and data[-1] != csv.newline:
            data = np.append(data, np.uint8(csv.newline))
        line_ends = np.flatnonzero(data == csv.newline) + 1
        ends = csv.record_ends(data, State()) if holds(data, b'"') else line_ends
        if not ends.size:
            if start + size >= block.stop:
                return
            size *= 2
            continue
        borders = np.append(0, ends)
        lines_before = line_ends.searchsorted(borders, "right")
        for row in np.flatnonzero(np.diff(lines_before) > 1).tolist():
            place = f"{file.source.name!r}, line {line + lines_before[row]}"
            yield place, data[borders[row] : borders[row + 1]].tobytes()
        start, line = start + int(ends[-1]), line + int(lines_before[-1])
        size = min(2 * size, _USUAL_WINDOW)
