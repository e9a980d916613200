"""One Parquet file, and what its footer says of its chunks."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from operator import attrgetter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gpusort.formats.parquet.errors import knowing_codecs, reading
from gpusort.formats.parquet.file_schema import open_reader
from gpusort.formats.parquet.footer import Footer
from gpusort.formats.parquet.layout import Layout, layout_of
from gpusort.keys.columns import BYTES_TYPES

_SMALL_DICTIONARY_BYTES = 2**11  # each row group of the result gets all of theirs, joined


class ParquetInput:
    """Any thread may call any method."""

    def __init__(self, footer: Footer) -> None:
        self.footer, self.source, self.name = footer, footer.source, footer.source.name
        with reading(self.source):
            self.schema = footer.schema()
            self.group_rows = footer.contents.rows if footer.contents else self._count_rows()
        self.rows = sum(self.group_rows)
        self.wanted: Collection[str] = ()  # the columns whose chunks may be looked at
        self._groups: list[pq.RowGroupMetaData] | None = None
        self._excerpt: ParquetInput | None = None
        self._layouts: dict[int, list[Layout | None]] = {}

    @property
    def writer(self) -> str:
        return str(self.footer.metadata.created_by)

    @property
    def groups(self) -> list[pq.RowGroupMetaData]:
        if self._groups is None:
            with reading(self.source):
                self._check_chunks()
                self._groups = self._unchecked_groups()
        return self._groups

    def unpacked_size(self, group: int, leaves: Sequence[int]) -> int:
        """Of these chunks of a row group, once their pages are decompressed."""
        if contents := self.footer.contents:
            sizes: list[int] = contents.chunks["unpacked_size"][group].tolist()
            return sum(sizes[leaf] for leaf in leaves)
        metadata = self.groups[group]
        if len(leaves) == len(self.schema.leaves):
            return int(metadata.total_byte_size)
        return sum(metadata.column(leaf).total_uncompressed_size for leaf in leaves)

    @contextmanager
    def open(self, coded: Sequence[int], buffer_size: int = 0) -> Iterator[pq.ParquetReader]:
        joins_reads = not (self.source.is_local or buffer_size)
        with self.source.arrow_file() as file:
            yield open_reader(file, self.footer.metadata, coded, buffer_size, joins_reads)

    def _unchecked_groups(self) -> list[pq.RowGroupMetaData]:
        metadata = self.footer.metadata
        return [metadata.row_group(number) for number in range(metadata.num_row_groups)]

    def _count_rows(self) -> list[int]:
        groups = self._unchecked_groups()
        if sum(group.num_rows for group in groups) < self.footer.metadata.num_rows:
            raise pa.ArrowInvalid("its row groups lack some of its rows")
        for group in groups:
            if group.num_rows < 0 or group.num_columns != len(self.schema.leaves):
                raise pa.ArrowInvalid("a row group does not fit the schema")
        return [group.num_rows for group in groups]

    def _check_chunks(self) -> None:
        """Asked for a chunk's damaged metadata, or an unknown codec, pyarrow aborts the process.
        As it prepares a read it only raises. So it gets to prepare some, of a file that is closed.
        """
        with self.open((), buffer_size=1) as reader:
            pass

        def prepare(leaves: Sequence[int]) -> None:
            for group in range(len(self.group_rows)):
                with suppress(pa.ArrowInvalid):  # for the closed file; other faults are OSErrors
                    reader.read_row_group(group, leaves, use_threads=False)

        columns = zip(self.schema.arrow.names, self.schema.leaves_of, strict=True)
        checked = [(name, leaves) for name, leaves in columns if name in self.wanted]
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
        leaves = self.schema.leaves_of[column]
        if not self.rows:
            return [None] * len(leaves)
        groups = self._telling_groups()
        chunks = [
            max((own.column(leaf) for own in groups), key=attrgetter("total_compressed_size"))
            for leaf in leaves
        ]
        with reading(self.source, self.schema.arrow[column].name), self.source.kept_open() as file:
            return [layout_of(file, chunk) for chunk in chunks]

    def _telling_groups(self) -> list[pq.RowGroupMetaData]:
        """Some with rows, among which is each leaf's largest chunk."""
        if (contents := self.footer.contents) is None:
            return [own for own in self.groups if own.num_rows]
        if self._excerpt is None:
            sizes = np.where(np.array(contents.rows)[:, None] > 0, contents.chunks["size"], -1)
            excerpt = ParquetInput(self.footer.with_only(np.unique(sizes.argmax(axis=0)).tolist()))
            excerpt.wanted = self.wanted
            self._excerpt = excerpt
        return self._excerpt.groups
