"""A job's Parquet files as one table."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import pyarrow as pa

from gpusort.formats import pandas_metadata
from gpusort.formats.input import Input
from gpusort.formats.joining import joined_schema
from gpusort.formats.parquet.decoder import Decoder
from gpusort.formats.parquet.footer import FooterReader
from gpusort.formats.parquet.input import ParquetInput
from gpusort.formats.parquet.int96 import Misfits
from gpusort.formats.table_keys import find_table_keys
from gpusort.formats.table_result import needed_columns, needed_names, without_values
from gpusort.parallel import in_parallel, spans
from gpusort.spec import SortSpec

T = TypeVar("T")
R = TypeVar("R")


class Dataset:
    """Its rows are held in the `stored` types: strings of few values as dictionaries, and columns
    that are neither keys nor written as nulls."""

    def __init__(self, inputs: Sequence[Input], spec: SortSpec, threads: int) -> None:
        footers, name = FooterReader(), inputs[0].name
        self.files = in_batches(lambda source: ParquetInput(source, footers), inputs, threads)
        self._labels = pandas_metadata.row_labels(
            [file.schema for file in self.files], [file.rows for file in self.files]
        )
        self.schema = self._joined_schema()
        needed = needed_columns(self.schema, spec, name)
        wanted = needed_names(self.schema, needed)
        in_batches(lambda file: file.check_chunks(wanted), self.files, threads)
        if any(file.int96_leaves for file in self.files):
            self._settle_int96(wanted, threads)
            self.schema = self._joined_schema()

        # A key is compared by its values, so its codes would only be decoded again.
        keys = {self.schema[own.column].name for own in find_table_keys(self.schema, spec, name)}
        coded = wanted.intersection(self.schema.names) - keys
        for file in self.files:
            coded = file.few_valued_columns(coded)
        self.decoders = [
            Decoder(file, wanted, coded, labels)
            for file, labels in zip(self.files, self._labels, strict=True)
        ]
        self.stored = without_values(self.schema, needed)
        for column in coded:
            index, kind = (
                self.schema.get_field_index(column),
                self.decoders[0].schema.field(column).type,
            )
            self.stored = self.stored.set(index, self.schema[index].with_type(kind))

    def _joined_schema(self) -> pa.Schema:
        schemas = [
            labels.added_to(file.schema) if labels else file.schema
            for file, labels in zip(self.files, self._labels, strict=True)
        ]
        return joined_schema([file.source for file in self.files], schemas)

    def _settle_int96(self, wanted: set[str], threads: int) -> None:
        """Leaves of one path get one type, which holds their values in all files."""
        files = [file for file in self.files if file.int96_leaves]
        surveys = in_parallel(lambda file: Decoder(file, wanted).survey_int96(), files, threads)
        misfits: dict[str, Misfits] = {}
        for file, survey in zip(files, surveys, strict=True):
            for leaf, own in survey.items():
                misfits[file.path_of(leaf)] = own | misfits.get(file.path_of(leaf), Misfits.NONE)
        for file in files:
            paths = {leaf: file.path_of(leaf) for leaf in file.int96_leaves}
            file.settle_types({leaf: misfits[own] for leaf, own in paths.items() if own in misfits})


def in_batches(work: Callable[[T], R], items: Sequence[T], threads: int) -> list[R]:
    """In parallel, for work that is too slight for a task of its own."""
    batches = spans(len(items), 1 + len(items) // (4 * threads))
    found = in_parallel(lambda span: list(map(work, items[span])), batches, threads)
    return [result for own in found for result in own]
