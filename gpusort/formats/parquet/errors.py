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


def check_readable(source: Input, column: str, chunk: pq.ColumnChunkMetaData) -> None:
    """For a chunk that could not be decoded: the footer may show that it is not to blame."""
    if chunk.compression == "LZO":
        what = "is compressed with LZO"
    elif "UNKNOWN" in chunk.encodings:
        what = "has an encoding that pyarrow does not know"
    elif chunk.file_path:
        what = f"lies in another file, {chunk.file_path!r}"
    else:
        return
    raise InputError(
        f"The column {column!r} of {source.name!r} {what}, and so cannot be read. "
        "Write the file again with the usual settings, or leave the column out with `columns`."
    ) from None
