"""What is said of a Parquet file that cannot be read. Not every such file is damaged."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq

from gpusort.errors import InputError
from gpusort.formats import table_errors
from gpusort.formats.input import Input

_UNKNOWN_CODEC = re.compile("LZO|compression codec")
# What pyarrow says of values that are sound, but stored in more bits than their type has.
_WIDE_DELTA = re.compile(r"InitBlock EOF|delta bit width \d+ larger than integer bit width 32")
_WIDE_DECIMAL = re.compile(r"Decimal\d+::FromBigEndian was [1-9]")


@contextmanager
def reading(source: Input, column: str | None = None) -> Iterator[None]:
    with table_errors.reading(source, "a Parquet", column):
        yield


def encrypted(source: Input) -> InputError:
    return InputError(
        f"{source.name!r} is an encrypted Parquet file, which cannot be read without its keys. "
        "Decrypt it first."
    )


@contextmanager
def knowing_codecs(source: Input, column: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if _UNKNOWN_CODEC.search(str(error)):
            raise _unreadable(source, column, "LZO or another codec") from None
        raise


@contextmanager
def decoding(source: Input, column: str, writer: str) -> Iterator[None]:
    """For one column of a file that was created by this `writer`."""
    with reading(source, column), knowing_codecs(source, column):
        try:
            yield
        except (pa.ArrowInvalid, OSError) as error:
            if writer.startswith("DuckDB") and _WIDE_DELTA.search(str(error)):
                raise _unreadable(source, column, "DuckDB's deltas of over 32 bits") from None
            if _WIDE_DECIMAL.search(str(error)):
                raise _unreadable(source, column, "decimals in so many bytes") from None
            raise


def check_encodings(source: Input, column: str, chunk: pq.ColumnChunkMetaData) -> None:
    """For a chunk that could not be decoded: the footer may show that it is not damaged."""
    if "UNKNOWN" in chunk.encodings:
        raise _unreadable(source, column, "an encoding") from None


def _unreadable(source: Input, column: str, what: str) -> InputError:
    return InputError(
        f"The column {column!r} of {source.name!r} has {what} that pyarrow cannot read. "
        "Write the file again with the usual settings, or leave the column out with `columns`."
    )
