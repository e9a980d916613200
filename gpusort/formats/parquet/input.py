"""One Parquet file, and what its footer says of its chunks."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from operator import attrgetter

import pyarrow as pa
import pyarrow.parquet as pq

from gpusort.formats.input import Input
from gpusort.formats.parquet.errors import knowing_codecs, reading
from gpusort.formats.parquet.file_schema import open_reader
from gpusort.formats.parquet.footer import FooterReader
from gpusort.formats.parquet.layout import Layout, layout_of
from gpusort.keys.columns import BYTES_TYPES

_SMALL_DICTIONARY_BYTES = 2**11  # each row group of the result gets all of theirs, joined


class ParquetInput:
    """Any thread may call any method."""

    def __init__(self, source: Input, footers: FooterReader | None = None) -> None:
        self.source, self.name = source, source.name
        with reading(source):
            with source.open() as file:
                footer = (footers or FooterReader()).read(file, source)
            self.footer, self.schema, self._metadata = footer
            count = self._metadata.num_row_groups
            self.groups = [self._metadata.row_group(number) for number in range(count)]
            self.rows = sum(group.num_rows for group in self.groups)
            if self.rows < self._metadata.num_rows:
                raise pa.ArrowInvalid("its row groups lack some of its rows")
            for group in self.groups:
                if group.num_rows < 0 or group.num_columns != len(self.schema.leaves):
                    raise pa.ArrowInvalid("a row group does not fit the schema")
        self._layouts: dict[int, list[Layout | None]] = {}

    @property
    def writer(self) -> str:
        return str(self._metadata.created_by)

    @contextmanager
    def open(self, coded: Sequence[int], buffer_size: int = 0) -> Iterator[pq.ParquetReader]:
        with pa.OSFile(self.source.descriptor()) as file:
            yield open_reader(file, self._metadata, coded, buffer_size)

    def check_chunks(self, wanted: Collection[str]) -> None:
        """Call this before looking at a chunk of these columns.

        Asked for a chunk's damaged metadata, or an unknown codec, pyarrow aborts the whole process.
        As it prepares a read it only raises. So it gets to prepare some, of a file that is closed.
        """
        with self.open((), buffer_size=1) as reader:
            pass

        def prepare(leaves: Sequence[int]) -> None:
            for group in range(len(self.groups)):
                with suppress(pa.ArrowInvalid):  # for the closed file; other faults are OSErrors
                    reader.read_row_group(group, leaves, use_threads=False)

        columns = zip(self.schema.arrow.names, self.schema.leaves_of, strict=True)
        checked = [(name, leaves) for name, leaves in columns if name in wanted]
        with reading(self.source):
            try:
                prepare([leaf for _, leaves in checked for leaf in leaves])
            except OSError:
                for name, leaves in checked:
                    with reading(self.source, name), knowing_codecs(self.source, name):
                        prepare(leaves)
                raise

    def few_valued_columns(self, among: Collection[str]) -> set[str]:
        """Strings that are stored as codes into small dictionaries, and are quickest kept so."""

        def is_coded(chunk: pq.ColumnChunkMetaData) -> bool:
            if not chunk.has_dictionary_page:
                return False
            size = chunk.data_page_offset - chunk.dictionary_page_offset
            # A plain value alone has a length of 4 bytes.
            has_only_codes = chunk.total_uncompressed_size < 2 * chunk.num_values
            return bool(size < _SMALL_DICTIONARY_BYTES and has_only_codes)

        schema, found = self.schema.arrow, set()
        for name in among:
            column = schema.get_field_index(name)  # -1 also for a name that repeats
            if column >= 0 and schema[column].type in BYTES_TYPES:
                (leaf,) = self.schema.leaves_of[column]
                if all(is_coded(group.column(leaf)) for group in self.groups):
                    found.add(name)
        return found

    def layouts(self, column: int) -> list[Layout | None]:
        """Of each leaf's largest chunk, since one of nulls or of a few rows says little. A file of
        no rows does not show them."""
        if column not in self._layouts:
            self._layouts[column] = self._find_layouts(column)
        return self._layouts[column]

    def _find_layouts(self, column: int) -> list[Layout | None]:
        leaves, groups = self.schema.leaves_of[column], [own for own in self.groups if own.num_rows]
        if not groups:
            return [None] * len(leaves)
        chunks = [
            max((own.column(leaf) for own in groups), key=attrgetter("total_compressed_size"))
            for leaf in leaves
        ]
        with reading(self.source, self.schema.arrow[column].name), self.source.open() as file:
            return [layout_of(file.fileno(), chunk) for chunk in chunks]
