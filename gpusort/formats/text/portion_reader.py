"""A portion of a shared job's text as batches. A key gets one type for all portions."""

from collections.abc import Sequence

from gpusort.figures.progress import Meter
from gpusort.formats.base import EachShare, Job
from gpusort.formats.input import Input
from gpusort.formats.portion import NotShareableError, UnsettledError
from gpusort.formats.text.files import TextFile
from gpusort.formats.text.keys import KeyFinding
from gpusort.formats.text.portions import open_portion
from gpusort.formats.text.reader import TextReader
from gpusort.keys import Array
from gpusort.report import KeyInfo
from gpusort.spec import FormatName
from gpusort.text.dialect import Dialect


class TextPortionReader(TextReader):
    def __init__(self, format_name: FormatName, inputs: Sequence[Input], job: Job) -> None:
        assert job.portion is not None
        self._portion, self._is_agreed = job.portion, job.portion.agreed is not None
        super().__init__(format_name, inputs, job)

    def guess_keys(self, each_share: EachShare) -> bool:
        return not self._is_agreed and super().guess_keys(each_share)

    def prepare(self, each_share: EachShare, meter: Meter) -> bool:
        portion, is_numbered = self._portion, self._job.spec.has_derived_key
        if self._is_agreed and (portion.is_top or not is_numbered):  # no pass could tell more
            self._choose_types(each_share, meter)
            self._check_options()
            return False
        took_a_pass = super().prepare(each_share, meter)
        if is_numbered and not portion.knows_row_numbers:
            raise UnsettledError
        return took_a_pass

    def row_numbers(self, ids: Array) -> Array:
        return self._portion.row_numbers(super().row_numbers(ids) + self._portion.first_id)

    def place(self, row_id: int) -> str:
        raise NotShareableError("only a worker that reads all lines can tell where one is amiss")

    def form(self) -> list[object]:
        """The step between a key's values may differ, since it changes no lane."""
        types = [(key.type, key.form.date_rules) for key in self._keys]
        return [*self.dialect.form, *types]

    def stand_for(self, rows: int, size: int) -> None:
        self.least_size = self.least_size * size // max(1, self.size)
        super().stand_for(rows, size)

    def _open(
        self, format_name: FormatName, inputs: Sequence[Input]
    ) -> tuple[Dialect, list[TextFile], list[TextFile]]:
        opened = open_portion(format_name, inputs, self._job)
        self.codec, self.coverage = opened.codec, opened.coverage
        return opened.dialect, opened.whole_files, opened.files

    def _choose_types(self, each_share: EachShare, meter: Meter) -> None:
        portion = self._portion
        if not self._is_agreed:
            portion.note_rows(sum(self._rows_from.values()))
        for number, key in enumerate(self._keys):
            if self._is_agreed:
                key.go_by(portion.of_all(f"key {number}", KeyFinding))
            else:
                portion.note(f"key {number}", key.finding(portion.number), KeyFinding)
        for key in self._keys:
            if key.choose():
                continue
            if not self._is_agreed:
                raise UnsettledError
            raise NotShareableError(
                f"only the whole column {key.key.column[:60]!r} can tell how to read its cells"
            )
        if self._keys:
            self.keys = [KeyInfo(column=own.key.column, type=own.type) for own in self._keys]

    def _check_options(self) -> None:
        if self._is_agreed:  # or another portion may yet have a use for one
            super()._check_options()
