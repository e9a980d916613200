"""What is said of Parquet and Arrow files that cannot be read or joined."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from gpusort.errors import InputError
from gpusort.formats.input import Input


@contextmanager
def joining(field: pa.Field) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise InputError(
            f"The parts of the column {field.name!r} cannot be joined as {field.type} "
            f"({str(error)[:200]}). Save it with a wider type, or without a dictionary."
        ) from None


@contextmanager
def reading(source: Input, kind: str, column: str | None = None) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except (pa.ArrowException, OSError, UnicodeError, struct.error) as error:
        if getattr(error, "errno", None):  # the disk's fault, not the file's
            raise
        what, cause = repr(source.name), str(error).strip()[:200]
        # The reader of Parquet says so in an OSError.
        if isinstance(error, pa.ArrowNotImplementedError) or "Not yet implemented" in cause:
            what = what if column is None else f"The column {column!r} of {what}"
            raise InputError(
                f"{what} has a type or a feature that pyarrow cannot read ({cause}). "
                "Write the file again without it."
            ) from None
        where = "" if column is None else f" in the column {column!r}"
        raise InputError(
            f"{what} is not {kind} file, or is truncated or damaged{where} ({cause}). "
            "Write or send the whole file again."
        ) from None
