"""A key from the strings of a table or an array. They are text, unless the key says `size`."""

import pyarrow as pa

from gpusort.batches import Batch
from gpusort.batches.keys import string_key
from gpusort.by import SortKey
from gpusort.errors import InputError
from gpusort.keys import Array
from gpusort.text.cells import misfitting, shown, trimmed
from gpusort.text.number_patterns import NumberSpelling, Units
from gpusort.text.number_values import number_key

_SIZES = NumberSpelling(Units.SIZES, ".")


def read_strings(strings: pa.Array, key: SortKey) -> Batch[Array]:
    """For a large_binary array."""
    if key.text_type != "size":
        return string_key(strings, key)
    values = trimmed(strings)
    if (is_misfit := misfitting(values, _SIZES.pattern)).any():
        raise InputError(
            f"The column {key.column!r} holds {shown(values[is_misfit.argmax()].as_py())}, which "
            "is not a size such as 900K or 1.5 GiB. Correct it, or leave the modifier size out."
        )
    return number_key(values, key, _SIZES, is_exact=False)
