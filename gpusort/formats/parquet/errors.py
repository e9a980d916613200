"""What is said of a Parquet file that cannot be read. Not every such file is damaged."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow.parquet as pq

from gpusort.errors import InputError
from gpusort.formats import table_errors
from gpusort.formats.input import Input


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
        if "compression" in str(error):
            raise _unreadable(source, column, "LZO or another codec") from None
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
