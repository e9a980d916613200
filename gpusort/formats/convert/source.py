"""What a converting writer asks of the input's format."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from math import ceil
from typing import Generic, TypeVar

import pyarrow as pa

from gpusort.batches import Batch
from gpusort.batches.lane import INDEX
from gpusort.by import SortKey
from gpusort.devices import Buffer, Device
from gpusort.errors import InputError
from gpusort.formats.base import Job
from gpusort.formats.convert.unfit import UnfitError, about_column
from gpusort.parallel import in_parallel

P = TypeVar("P")
T = TypeVar("T")

_PIECE_COPIES = 256  # a piece's parsers may hold 32 times its size, in an eighth of the memory
_LEAST_PIECE, _LARGEST_PIECE = 2**15, 2**22


class Source(ABC, Generic[P]):
    """The written columns of sorted rows. A batch is converted in pieces, of the type P.

    Cells and JSON texts are large_binary arrays, and null where the value is.
    """

    names: list[str]
    input_groups: Sequence[int] = ()  # the rows in each row group of the first input

    def __init__(self, file_name: str, job: Job) -> None:
        self.file_name, self.job, store = file_name, job, job.store
        fitting = store.host.limit // (_PIECE_COPIES * store.host_threads)
        self._piece_bytes = min(max(_LEAST_PIECE, fitting), _LARGEST_PIECE)

    @abstractmethod
    def schema(self) -> pa.Schema:
        """Once all is read."""

    @abstractmethod
    def record_batches(
        self, batch: Batch[Buffer], device: Device, threads: int
    ) -> list[pa.RecordBatch]:
        """Of that schema."""

    @abstractmethod
    def cells(self, piece: P) -> list[pa.Array]:
        """As a CSV file would hold them, without any quotes."""

    @abstractmethod
    def json_texts(self, piece: P) -> list[pa.Array]: ...

    @abstractmethod
    def sorted_columns(self) -> list[tuple[int, SortKey]]:
        """Once all is read: the leading keys by whose typed values the rows are in order."""

    @abstractmethod
    def growth(self, *, as_text: bool, row_extra: int = 0) -> float:
        """About the most that rows grow from lanes to arrays or text, with `row_extra` bytes."""

    @abstractmethod
    def _pieces(self, batch: Batch[Buffer], device: Device, size: int) -> Sequence[tuple[int, P]]:
        """On the host, of about so many bytes each, with their first rows."""

    @abstractmethod
    def _place(self, row_id: int) -> str:
        """For a message."""

    def convert(
        self, batch: Batch[Buffer], device: Device, threads: int, make: Callable[[P], T]
    ) -> list[T]:
        """What `make` returns for each piece."""

        def made(numbered: tuple[int, P]) -> T:
            first, piece = numbered
            try:
                return make(piece)
            except UnfitError as unfit:
                raise unfit.at(first + unfit.row) from None

        size = min(self._piece_bytes, max(_LEAST_PIECE, batch.nbytes // threads))
        try:
            return in_parallel(made, self._pieces(batch, device, size), threads)
        except UnfitError as unfit:
            with device.working("format"):
                ids = device.to_host(batch.ids.viewed_as(INDEX))
            raise unfit.refusal(self._place(int(ids[unfit.row]))) from None

    def by_column(self, make: Callable[..., T], *columns: Iterable[object]) -> list[T]:
        """`make` of each column's items. A value that it refuses gets its column's name."""
        made = []
        for name, *items in zip(self.names, *columns, strict=True):
            with about_column(name):
                made.append(make(*items))
        return made

    def declared_schema(self) -> pa.Schema:
        """At any time. The final one may differ in its metadata, and its dictionaries' indices."""
        return self.schema()

    def written_names(self) -> list[bytes] | None:
        """For the header of a CSV or TSV result, if it has one."""
        return [name.encode() for name in self.names]

    def copies_as_table(self) -> int:
        """Of a batch, on the host: its lanes, and its columns in pieces, joined and encoded."""
        return ceil(1 + 3 * self.growth(as_text=False))

    def check_names(self, result_format: str) -> None:
        """For a format whose readers go by them."""
        if repeated := [name for name, count in Counter(self.names).items() if count > 1]:
            raise InputError(
                f"{self.file_name!r} has several columns called {repeated[0]!r}, which readers of "
                f"{result_format} cannot tell apart. Rename one, or list those to keep in columns, "
                "by their positions."
            )
