"""An Arrow table whose rows can be taken in any order: what Parquet and Arrow files share."""

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from gpusort.by import find_columns
from gpusort.errors import InputError
from gpusort.formats.columns import NewColumn, as_type, wide_field
from gpusort.formats.dataset import Input, Order
from gpusort.keys.columns import joined_chunks
from gpusort.keys.fields import Key
from gpusort.parallel import in_parallel, spans, streamed, usual_lead
from gpusort.spec import SortSpec

T = TypeVar("T")

BATCH_ROWS = 2**20  # in a row group or a record batch of the result
BATCH_BYTES = 2**27
BATCH_COPIES = 3  # that a thread may hold of what it decodes or encodes


class Part(NamedTuple):
    """Some rows of an input, whose columns can be read one by one, on any thread."""

    rows: int
    read: Callable[[int], pa.ChunkedArray]


class Table:
    def __init__(self, name: str, schema: pa.Schema, spec: SortSpec) -> None:
        self.schema = schema
        self.sort_keys = find_columns(spec.by, schema.names, spec.descending, name)
        self.keys_with_nan: set[int] = set()

    def load(self, parts: Sequence[Part], stored: pa.Schema, new_column: NewColumn) -> None:
        """The `stored` types hold the schema's values, maybe as dictionaries."""
        self._wide_schema = pa.schema(map(wide_field, stored))
        types, key_indices = self._wide_schema.types, {index for index, _ in self.sort_keys}
        chunks, self.rows = [], 0
        for part in parts:
            chunks += [(part, self.rows, index) for index in range(len(types)) if part.rows]
            self.rows += part.rows
        self.columns = [new_column(kind, self.rows) for kind in types]

        def put(task: tuple[Part, int, int]) -> int:
            part, row, index = task
            pieces = [as_type(piece, types[index]) for piece in part.read(index).chunks]
            with joining(self.schema[index]):
                chunk = joined_chunks(pieces)
            if index in key_indices and has_nan(chunk):
                self.keys_with_nan.add(index)
            self.columns[index].put(row, chunk)
            # A dictionary counts for nothing, since a batch of any size has all of it.
            return int(getattr(chunk, "indices", chunk).nbytes)

        def seal(index: int) -> None:
            with joining(self.schema[index]):
                self.columns[index].seal()

        self._row_bytes = sum(in_parallel(put, chunks)) // max(1, self.rows)
        in_parallel(seal, range(len(types)))
        self.keys = [
            Key(key.column, str(self.schema[index].type), self.columns[index].fields(key))
            for index, key in self.sort_keys
        ]

    def in_batches(
        self, order: Order, work: Callable[[slice], T], room: int | None = None
    ) -> Iterator[tuple[T, int]]:
        """What `work` makes of each span of the result, and the span's size. It runs on all cores,
        or on as many as have `room` in the host's memory."""
        batches = spans(order.size, batch_rows(self._row_bytes))
        lead = room and min(usual_lead(), max(1, room // (BATCH_COPIES * BATCH_BYTES)))
        return streamed(lambda span: (work(span), span.stop - span.start), batches, lead)

    def batch(self, order: Order, span: slice, indices: Sequence[int]) -> pa.RecordBatch:
        """Some columns of these rows of the result, in their wide types."""
        columns = [self.columns[index].take(order, span) for index in indices]
        schema = pa.schema([self._wide_schema[index] for index in indices])
        return pa.RecordBatch.from_arrays(columns, schema=schema)


def batch_rows(row_bytes: int) -> int:
    return max(1, min(BATCH_ROWS, BATCH_BYTES // max(1, row_bytes)))


def has_nan(chunk: pa.Array) -> bool:
    return bool(pa.types.is_floating(chunk.type) and pc.any(pc.is_nan(chunk)).as_py())


@contextmanager
def joining(field: pa.Field) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise InputError(
            f"The parts of the column {field.name!r} cannot be joined as {field.type} "
            f"({str(error)[:200]}). Save it with a wider type, or without a dictionary."
        ) from None


@contextmanager
def reading(source: Input, kind: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except (pa.ArrowException, OSError, UnicodeError, struct.error) as error:
        if getattr(error, "errno", None):  # the disk's fault, not the file's
            raise
        raise InputError(
            f"{source.name!r} is not {kind} file, or is truncated or damaged "
            f"({str(error).strip()[:200]}). Write or send the whole file again."
        ) from None


def common_schema(inputs: Sequence[Input], schemas: Sequence[pa.Schema]) -> pa.Schema:
    first, wanted = inputs[0], schemas[0]
    for source, schema in zip(inputs, schemas, strict=True):
        if schema.equals(wanted):
            continue
        pairs = zip([*schema, None], [*wanted, None], strict=False)
        index, fields = next((i, pair) for i, pair in enumerate(pairs) if pair[0] != pair[1])
        own, other = (
            f"{field.name!r} ({field.type}{' not null' * (not field.nullable)})"
            if field
            else "absent"
            for field in fields
        )
        raise InputError(
            f"The inputs' schemas differ: column {index} is {own} in {source.name!r}, "
            f"but {other} in {first.name!r}. Convert all inputs to one schema."
        )
    return wanted
