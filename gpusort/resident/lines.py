"""Plain lines on a GPU."""

from gpusort.by import find_columns
from gpusort.formats.text.lines import line_bodies, line_type
from gpusort.formats.text.records import Frame
from gpusort.resident.cells import ResidentCells, read_key
from gpusort.resident.records import ResidentRecords
from gpusort.resident.text import ResidentText
from gpusort.spec import SortSpec


def read_lines(text: ResidentText, spec: SortSpec) -> ResidentRecords:
    bodies = line_bodies(text.host, spec)
    lines = text.lines(bodies)
    cells = ResidentCells(lines.shortened(1), None, text.placer(lines))
    keys = [
        read_key(cells, key, line_type(key, spec), spec, trusts_point=True)
        for _, key in find_columns(spec.by, ["0"], spec.descending, text.host.files[0].name)
    ]
    return ResidentRecords(lines, keys, Frame(text.host.top(bodies)))
