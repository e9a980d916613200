"""What is said of Parquet and Arrow files that cannot be read or joined."""

import struct
from collections.abc import Iterator, Sequence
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
def reading(source: Input, kind: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except (pa.ArrowException, OSError, UnicodeError, struct.error) as error:
        if getattr(error, "errno", None):  # the disk's fault, not the file's
            raise
        raise InputError(
            f"{source.name!r} is not {kind} file, or is truncated or damaged "
            f"({str(error).strip()[:200]}). Write or send the whole file again."
        ) from None


def common_schema(inputs: Sequence[Input], schemas: Sequence[pa.Schema]) -> pa.Schema:
    first, wanted = inputs[0], schemas[0]
    for source, schema in zip(inputs, schemas, strict=True):
        if schema.equals(wanted):
            continue
        pairs = zip([*schema, None], [*wanted, None], strict=False)
        index, fields = next((i, pair) for i, pair in enumerate(pairs) if pair[0] != pair[1])
        own, other = (
            f"{field.name!r} ({field.type}{' not null' * (not field.nullable)})"
            if field
            else "absent"
            for field in fields
        )
        raise InputError(
            f"The inputs' schemas differ: column {index} is {own} in {source.name!r}, "
            f"but {other} in {first.name!r}. Convert all inputs to one schema."
        )
    return wanted
