"""The two ends of the driver, for files of any format."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from operator import attrgetter
from typing import Any

from gpusort.figures.metrics import Costs
from gpusort.figures.progress import Meter
from gpusort.formats.base import Job, Reader, Writer
from gpusort.formats.flat import IndexWriter
from gpusort.formats.input import Input
from gpusort.formats.output import Results
from gpusort.formats.readers import open_reader
from gpusort.pipeline.check import check_rows
from gpusort.pipeline.driver import Sort
from gpusort.pipeline.parts import in_parts
from gpusort.pipeline.pieces import Piece
from gpusort.report import KeyInfo
from gpusort.spec import FormatName


def sort_rows(
    format_name: FormatName, inputs: Sequence[Input], job: Job, results: Results, meter: Meter
) -> tuple[int, list[KeyInfo], Costs]:
    """Returns the input's rows and keys, and what the devices spent."""
    spec = job.spec
    if spec.in_parts:
        return _sort_into_parts(format_name, inputs, job, results, meter)
    with results("") as output:
        if spec.keeps_all and spec.output == "sorted" and not (spec.output_format or spec.columns):
            # Making room in a file is slow, so it goes on from the very start.
            output.expect(sum(source.size for source in inputs))
        reader = open_reader(format_name, inputs, job)
        if spec.output == "check":
            rows, costs = check_rows(job, reader, output, meter)
            return rows, reader.keys, costs
        writer = _writer_for(reader, format_name, job)
        sort = Sort(job, reader, writer)
        with closing(sort.result(meter)) as pieces:
            writer.write(output, _encoded(pieces))
    return sort.rows, reader.keys, sort.costs()


def _sort_into_parts(
    format_name: FormatName, inputs: Sequence[Input], job: Job, results: Results, meter: Meter
) -> tuple[int, list[KeyInfo], Costs]:
    reader = open_reader(format_name, inputs, job)
    writer = _writer_for(reader, format_name, job)
    sort = Sort(job, reader, writer)
    if not write_parts(sort.result(meter), job, writer, results):
        with results(sort.folders.of_nothing) as output:
            writer.write(output, ())
    return sort.rows, reader.keys, sort.costs()


def write_parts(
    pieces: Generator[Piece, None, None], job: Job, writer: Writer, results: Results
) -> int:
    """Returns how many there are."""
    count = 0
    with closing(pieces):
        for folder, part in in_parts(pieces, job.spec, writer):
            with results(folder) as output:
                writer.write(output, _encoded(part))
            count += 1
    return count


def _encoded(pieces: Iterable[Piece]) -> Iterator[tuple[Any, int]]:
    """Unlike a generator, this holds on to no piece while the next is made."""
    return map(attrgetter("data", "rows"), pieces)


def _writer_for(reader: Reader, format_name: FormatName, job: Job) -> Writer:
    if job.spec.output == "indices":
        return IndexWriter(job.group, reader.row_numbers)
    if not (job.spec.output_format or job.spec.columns):
        return reader.writer
    from gpusort.formats.convert.writers import writer_for  # it loads every format

    return writer_for(reader, format_name, job)
