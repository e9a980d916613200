"""The first pass over a job's text, which settles its dialect and cuts it into blocks."""

from collections.abc import Callable, Sequence
from functools import cache, partial, reduce
from operator import or_

from gpusort.errors import CapacityError, InputError
from gpusort.formats.base import Job
from gpusort.formats.portion import NotShareableError
from gpusort.formats.text.blocks import Block, Cutter
from gpusort.formats.text.files import TextFile
from gpusort.formats.text.parser import excerpt_of
from gpusort.formats.text.stretches import Scanner
from gpusort.parallel import Task, within
from gpusort.text.csv import Csv
from gpusort.text.csv_survey import Clue, Survey
from gpusort.text.csv_syntax import Syntax
from gpusort.text.dialect import Dialect


def cut_texts(
    dialect: Dialect, files: Sequence[TextFile], job: Job, scanner: Callable[[Dialect], Scanner]
) -> tuple[Dialect, list[Block]]:
    """Only a delimited text that might be read in two ways takes further passes."""

    def check_in(phase: str, size: float) -> None:
        job.meter.report(phase, 0)  # which is also how a job is stopped

    def cut(own: Dialect) -> list[Block]:
        found = stretches if own is dialect else scanner(own).scan(files, check_in)
        return Cutter(scanner(own)).blocks(found)

    size = sum(file.size for file in files)
    stretches = scanner(dialect).scan(files, job.meter.counter(size))
    if not isinstance(dialect, Csv):
        return dialect, cut(dialect)

    @cache
    def survey(syntax: Syntax) -> Survey | None:
        other = dialect.with_syntax(syntax)
        try:
            blocks = cut(other)
        except (CapacityError, InputError):  # the last cut raises it again, if this syntax is taken
            return None
        return _survey(other, blocks, job)

    def survey_of_portion(syntax: Syntax) -> Survey:
        """A backslash is plainly no escape if each portion's rows are whole without that."""
        found = survey(syntax) if clues == Clue.ESCAPE and syntax == dialect.syntax else None
        if found is None or not found.has_only(len(dialect.names)):
            raise NotShareableError("only its whole text can tell how to read its quotes and cells")
        return found

    clues = Clue(reduce(or_, (stretch.clues for stretch in stretches), 0))
    settled = dialect.settled(clues, survey_of_portion if job.portion else survey)
    return settled, cut(settled)


def _survey(dialect: Csv, blocks: Sequence[Block], job: Job) -> Survey:
    def survey_block(block: Block) -> Survey:
        job.meter.report("read", 0)
        with job.timeline.span("read"):
            text = excerpt_of(block, dialect)
            return Survey.of(dialect.find_records(text.data), text)

    tasks = (Task(block.parsing_bytes, partial(survey_block, block)) for block in blocks)
    surveys = within(job.store.host.for_tasks, tasks, job.store.host_threads)
    return reduce(Survey.joined, surveys, Survey.of_nothing())
