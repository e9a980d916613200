"""Bare binary values of one dtype, as `ndarray.tofile` writes them."""

import numpy as np

from gpusort.errors import InputError
from gpusort.formats.input import Input
from gpusort.formats.layout import Layout


def read_layout(source: Input, dtype: str) -> Layout:
    element, size = np.dtype(dtype), source.size
    rows, extra = divmod(size, element.itemsize)
    if extra:
        raise InputError(
            f"{source.name!r} has {size:,} bytes, which is no multiple of the {element.itemsize} "
            f"bytes of {element}. Check the dtype, and that the file is whole."
        )
    return Layout(source, element, (rows,))
