"""Each format's reader. They load Arrow, which the sorter of words does without."""

from collections.abc import Sequence

from gpusort.formats import rows
from gpusort.formats.arrow import ArrowReader
from gpusort.formats.arrow_inputs import ArrowFile
from gpusort.formats.base import Job, Reader
from gpusort.formats.input import Input
from gpusort.formats.parquet.reader import ParquetReader
from gpusort.formats.text.reader import TextReader
from gpusort.spec import TEXT_FORMATS, FormatName


def open_reader(format_name: FormatName, inputs: Sequence[Input], job: Job) -> Reader:
    """Only text may still be compressed."""
    if format_name in TEXT_FORMATS:
        return TextReader(format_name, inputs, job)
    if format_name == "parquet":
        return ParquetReader(inputs, job)
    if format_name == "arrow":
        return ArrowReader([ArrowFile(source, job) for source in inputs], job)
    return rows.read_files(format_name, inputs, job)
