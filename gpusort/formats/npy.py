"""NumPy's .npy files. Only the header is parsed; nothing is ever unpickled."""

import io
import math
import re
from tokenize import TokenError
from typing import BinaryIO

from numpy.lib import format as numpy_format

from gpusort.errors import InputError
from gpusort.formats.input import Input
from gpusort.formats.layout import Layout
from gpusort.keys import DType

MAGIC: bytes = numpy_format.MAGIC_PREFIX
_HEADER_LIMIT = 2**16  # NumPy itself accepts 10,000 bytes
_MOST_EMPTY = 2**16  # rows or columns of an array of no values, which still cost memory
_ALIGNMENT = 64
_ROW_DIGITS = 21  # NumPy leaves room for the array to grow


def read_layout(source: Input) -> Layout:
    name = source.name
    head = io.BytesIO(source.read(0, _HEADER_LIMIT))
    shape, is_fortran, dtype = read_header(head, name)
    if dtype.hasobject or not dtype.itemsize:
        raise InputError(
            f"{name!r} holds an array of dtype {dtype}, which cannot be sorted. "
            "Convert the data to numbers, times or fixed-size strings."
        )
    if any(re.search("[\ud800-\udfff]", field) for field in dtype.names or ()):
        raise InputError(f"{name!r} has a field whose name is not valid Unicode. Rename it.")
    if not 1 <= len(shape) <= (2 if dtype.names is None else 1) or min(shape) < 0:
        raise InputError(
            f"{name!r} holds an array of shape {shape}, but only 1-D arrays and the rows of plain "
            "2-D ones can be sorted. Reshape it, or save the column to sort."
        )
    promised, found = math.prod(shape) * dtype.itemsize, source.size - head.tell()
    if found < promised:
        raise InputError(
            f"{name!r} is truncated: its header promises {promised:,} bytes of data, "
            f"but {found:,} follow. Copy or send the whole file again."
        )
    if not promised and max(shape) > _MOST_EMPTY:
        raise InputError(f"{name!r} has the shape {shape}, which holds no values. Save it again.")
    if found > promised:
        raise InputError(
            f"{name!r} has {found - promised:,} more bytes after its array, which a sort would "
            "lose. Save each array in a file of its own."
        )
    return Layout(source, dtype, shape, head.tell(), is_fortran)


def header(dtype: DType, rows: int, row_shape: tuple[int, ...] = ()) -> bytes:
    """As numpy.save writes it, which cannot be asked for a header alone in every version."""
    described = numpy_format.dtype_to_descr(dtype)
    text = f"{{'descr': {described!r}, 'fortran_order': False, 'shape': {(rows, *row_shape)}, }}"
    text += " " * (_ROW_DIGITS - len(str(rows)))
    version, size_bytes = (1, 2) if text.isascii() and len(text) < 60_000 else (3, 4)
    lead, encoded = numpy_format.magic(version, 0), text.encode()
    encoded += (
        b" " * (_ALIGNMENT - (len(lead) + size_bytes + len(encoded) + 1) % _ALIGNMENT) + b"\n"
    )
    return bytes(lead + len(encoded).to_bytes(size_bytes, "little") + encoded)


def read_header(head: BinaryIO, name: str) -> tuple[tuple[int, ...], bool, DType]:
    try:
        version = numpy_format.read_magic(head)
        if version == (1, 0):
            return numpy_format.read_array_header_1_0(head, _HEADER_LIMIT)
        if version == (3, 0):  # version 2 in UTF-8, for which NumPy has no public reader
            text = head.read(int.from_bytes(head.read(4), "little")).decode()
            escaped = text.encode("ascii", "backslashreplace")
            head = io.BytesIO(len(escaped).to_bytes(4, "little") + escaped)
        return numpy_format.read_array_header_2_0(head, _HEADER_LIMIT)
    except (ValueError, TypeError, SyntaxError, TokenError, RecursionError) as error:
        raise InputError(
            f"{name!r} is not a .npy file, or its header is truncated or damaged "
            f"({str(error)[:120]}). Save it with numpy.save or, if it holds bare values, "
            "give their dtype."
        ) from None
