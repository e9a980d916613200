"""Codes such as 042 and 42, which are one number. No row may be dropped for that unasked."""

import zlib
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusort.keys import Array
from gpusort.keys.columns import string_parts, to_numpy
from gpusort.text.cells import Cells, matching, shown

_PADDED = r"[^0-9.,]*0\d.*"
_ZEROS = r"^([^0-9.,]*)0+(\d)"


def has_leading_zeros(cells: pa.Array) -> bool:
    """Of plain numbers. Most begin with a digit from 1 to 9, which is quick to see."""
    offsets, data = string_parts(cells)
    filled = np.flatnonzero(np.diff(offsets))
    suspects = filled[data[offsets[filled]] < ord("1")]
    return bool(suspects.size) and bool(matching(cells.take(suspects), _PADDED).any())


def check_leading_zeros(cells: Cells) -> None:
    """Refuse a column in which two cells differ in nothing else."""
    if not cells.matches(_PADDED).rows:
        return
    parts = -(-cells.count_present() // cells.most_held)
    if clashes := [own for part in range(parts) if (own := _least_clash(cells, part, parts))]:
        other, padded = sorted(min(clashes), key=len)
        row = cells.tally(partial(_are, padded)).first
        advised_by = cells.column.advised_by
        raise cells.fault(
            row,
            f"differs from {shown(other)} only in leading zeros. To keep them apart, sort "
            f"with {advised_by('text')}. To take them for one, sort with {advised_by('number')}.",
        )


def _least_clash(cells: Cells, part: int, parts: int) -> tuple[bytes, bytes] | None:
    """Among one part of the values, which is as much as may be held."""
    spellings = pc.unique(pa.chunked_array(cells.each(partial(_distinct, part, parts))))
    table = pa.table({"bare": _without_zeros(spellings), "cell": spellings})
    groups = table.group_by("bare").aggregate([("cell", "min"), ("cell", "max")])
    clashes = groups.filter(pc.field("cell_min") != pc.field("cell_max")).sort_by("cell_min")
    return (clashes["cell_min"][0].as_py(), clashes["cell_max"][0].as_py()) if clashes else None


def _distinct(part: int, parts: int, chunk: pa.Array) -> pa.Array:
    spellings = pc.unique(chunk.drop_null())
    if parts == 1:
        return spellings
    hashes = map(zlib.crc32, _without_zeros(spellings).to_pylist())
    return spellings.filter(pa.array([own % parts == part for own in hashes], pa.bool_()))


def _without_zeros(chunk: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(chunk, _ZEROS, r"\1\2")


def _are(cell: bytes, chunk: pa.Array) -> Array:
    return to_numpy(pc.equal(chunk, pa.scalar(cell, chunk.type)).fill_null(False))
