"""Each format's reader. They load Arrow, which the sorter of words does without.

Those of Parquet and Arrow files load much more of it, so they wait until they are needed.
"""

from collections.abc import Sequence

from gpusort.formats import rows
from gpusort.formats.base import Job, Reader
from gpusort.formats.input import Input
from gpusort.formats.text.portion_reader import TextPortionReader
from gpusort.formats.text.reader import TextReader
from gpusort.spec import TEXT_FORMATS, FormatName

_PARQUET_CODE_BYTES = 3 * 2**20  # the pages of pyarrow that it touches, beyond those of any job


def open_reader(format_name: FormatName, inputs: Sequence[Input], job: Job) -> Reader:
    """Only text may still be compressed."""
    if format_name in TEXT_FORMATS:
        return (TextPortionReader if job.portion else TextReader)(format_name, inputs, job)
    if format_name == "parquet":
        return _parquet_reader(inputs, job)
    if format_name == "arrow":
        return _arrow_reader(inputs, job)
    return rows.read_files(format_name, inputs, job)


def _arrow_reader(inputs: Sequence[Input], job: Job) -> Reader:
    from gpusort.formats.arrow import ArrowReader
    from gpusort.formats.arrow_files import open_arrow_files
    from gpusort.formats.arrow_portions import ArrowPortionReader

    if job.portion:
        return ArrowPortionReader(inputs, job)
    return ArrowReader(open_arrow_files(inputs, job), job)


def _parquet_reader(inputs: Sequence[Input], job: Job) -> Reader:
    from gpusort.formats.parquet.dataset import Dataset
    from gpusort.formats.parquet.paged_reader import PagedReader
    from gpusort.formats.parquet.reader import ParquetReader

    job.store.hold_input(_PARQUET_CODE_BYTES)
    group, pages = job.group, job.group.devices[0].pages
    room = group.room_each(len(group.devices)) if pages else 0
    dataset = Dataset(inputs, job.spec, job.store.host_threads, pages, room, job.portion)
    return (
        PagedReader(dataset, dataset.paged, job) if dataset.paged else ParquetReader(dataset, job)
    )
