"""A job's Parquet files as one table."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import pyarrow as pa

from gpusort.devices.pages.base import PagePrimitives
from gpusort.formats import pandas_metadata
from gpusort.formats.column_mapping import physical_name
from gpusort.formats.input import Input
from gpusort.formats.joining import joined_schema
from gpusort.formats.parquet import nesting
from gpusort.formats.parquet.contents import read_contents
from gpusort.formats.parquet.decoder import Decoder
from gpusort.formats.parquet.footer import FooterReader
from gpusort.formats.parquet.input import ParquetInput
from gpusort.formats.parquet.int96 import Misfits
from gpusort.formats.parquet.paged import PagedColumns, find_paged
from gpusort.formats.parquet.projection import Projection
from gpusort.formats.portion import Portion, pooled
from gpusort.formats.table_keys import find_table_keys
from gpusort.formats.table_result import needed_columns, needed_names, without_values
from gpusort.keys.columns import BYTES_TYPES
from gpusort.parallel import in_parallel, spans
from gpusort.spec import SortSpec

T = TypeVar("T")
R = TypeVar("R")

_BATCHES_PER_THREAD = 4
_FOOTER_THREADS = 2  # enough to hide a disk's delays; more would only fight for the GIL
# With less memory, a device's tables of pages and chunks would crowd out the rows.
_LEAST_ROOM, _LEAF_ROOM = 2**23, 2**16


class Dataset:
    """Its rows are held in the `stored` types: strings of few values as dictionaries, and columns
    that are neither keys nor written as nulls. The types `on_host` have the paged ones so too."""

    def __init__(
        self,
        inputs: Sequence[Input],
        spec: SortSpec,
        threads: int,
        pages: PagePrimitives | None = None,
        device_room: float = 0,
        portion: Portion | None = None,
    ) -> None:
        """Where the devices can decode `pages`, each has the `device_room`."""
        name, few = inputs[0].name, max(min(threads, _FOOTER_THREADS), inputs[0].reads_at_once)
        footers = in_batches(FooterReader().of, inputs, few)
        least_room = _LEAST_ROOM + _LEAF_ROOM * max(own.start.leaves for own in footers)
        if pages and device_room >= least_room and spec.output_format in (None, "parquet"):
            read_contents(footers, pages, device_room / 2)
        self.files = list(map(ParquetInput, footers))
        self._file_schemas = {file.schema for file in self.files}
        self._labels = pandas_metadata.row_labels(
            [file.schema.arrow for file in self.files], [file.rows for file in self.files]
        )
        self.schema = self._joined_schema()
        needed = needed_columns(self.schema, spec, name)
        wanted = needed_names(self.schema, needed)
        for file in self.files:
            file.wanted = wanted
        self.groups = [  # each with the number of its file, its own there, and its rows
            (number, place, rows)
            for number, file in enumerate(self.files)
            for place, rows in enumerate(file.group_rows)
            if rows
        ]
        self.own_positions = range(len(self.groups))  # of those that this sort reads
        if portion:
            self.own_positions = portion.among([self._about_size(*own) for own in self.groups])
        if any(own.int96_paths for own in self._file_schemas):
            self._settle_int96(wanted, threads, portion)
            self.schema = self._joined_schema()

        self.keys = find_table_keys(self.schema, spec, name)
        self.paged: PagedColumns | None = None
        if self.groups and footers[0].contents:
            folder_keys = len(spec.partition_by or ())
            self.paged = find_paged(self.schema, needed, self.files, self.keys, folder_keys)
        self.host_columns = needed - set(self.paged.columns if self.paged else ())

        # A key is compared by its values, so its codes would only be decoded again.
        others = (needed - self.host_columns) | {own.column for own in self.keys}
        coded = wanted.intersection(_plain_strings(self.schema))
        coded -= {self.schema[column].name for column in others}
        if portion:  # the tasks would have to agree on the codes
            coded = set()
        for file in self.files:
            coded = coded and file.few_valued_columns(coded)
        self.decoders = self.host_decoders = self._decoders(wanted, coded)
        if self.paged:
            self.host_decoders = self._decoders(needed_names(self.schema, self.host_columns), coded)
        self.stored = without_values(self.schema, needed)
        for column in coded:
            index = self.schema.get_field_index(column)
            as_codes = self.decoders[0].schema.field(column).type
            self.stored = self.stored.set(index, self.schema[index].with_type(as_codes))
        self.on_host = without_values(self.stored, self.host_columns)

    def _decoders(self, wanted: set[str], coded: set[str]) -> list[Decoder]:
        with_strings = needed_names(self.schema, _columns_with_strings(self.schema)) - coded
        projections = {
            own: Projection(own, wanted, coded, with_strings) for own in self._file_schemas
        }
        return [
            Decoder(file, projections[file.schema], labels)
            for file, labels in zip(self.files, self._labels, strict=True)
        ]

    def _joined_schema(self) -> pa.Schema:
        schemas = [
            labels.added_to(file.schema.arrow) if labels else file.schema.arrow
            for file, labels in zip(self.files, self._labels, strict=True)
        ]
        return joined_schema([file.source for file in self.files], schemas)

    def _about_size(self, file: int, place: int, rows: int) -> int:
        return 1 + self.files[file].source.size * rows // self.files[file].rows

    def _settle_int96(self, wanted: set[str], threads: int, portion: Portion | None) -> None:
        """Leaves of one path get one type, which holds their values in all files."""
        projections = {own: Projection(own, wanted) for own in self._file_schemas}
        decoders = [Decoder(file, projections[file.schema]) for file in self.files]
        groups = [self.groups[position] for position in self.own_positions]
        surveys = in_batches(lambda own: decoders[own[0]].survey_int96(own[1]), groups, threads)
        found = pooled(portion, "INT96", _joined_misfits(surveys), dict[str, Misfits])
        for file_schema in self._file_schemas:
            file_schema.settle_types(_joined_misfits(found))


def _joined_misfits(surveys: Sequence[dict[str, Misfits]]) -> dict[str, Misfits]:
    misfits: dict[str, Misfits] = {}
    for survey in surveys:
        for path, own in survey.items():
            misfits[path] = own | misfits.get(path, Misfits.NONE)
    return misfits


def _plain_strings(schema: pa.Schema) -> set[str]:
    """Not those that a Delta table has renamed, since its files may have others of their names."""
    return {
        own.name for own in schema if own.type in BYTES_TYPES and own.name == physical_name(own)
    }


def _columns_with_strings(schema: pa.Schema) -> list[int]:
    return [
        column
        for column, kind in enumerate(schema.types)
        if any(leaf in BYTES_TYPES for leaf in nesting.leaf_types(kind))
    ]


def in_batches(work: Callable[[T], R], items: Sequence[T], threads: int) -> list[R]:
    """In parallel, for work that is too slight for a task of its own."""
    batches = spans(len(items), 1 + len(items) // (_BATCHES_PER_THREAD * threads))
    found = in_parallel(lambda span: list(map(work, items[span])), batches, threads)
    return [result for own in found for result in own]
