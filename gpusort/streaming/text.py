"""Text, an excerpt at a time. It is read twice if a key's type must come from its whole column."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from gpusort import formats
from gpusort.by import SortKey
from gpusort.errors import CapacityError
from gpusort.formats import readers
from gpusort.formats.dataset import Input, Piece
from gpusort.formats.packing import Blocks
from gpusort.formats.text import source
from gpusort.formats.text.dialect import Dialect, OverlongError, Parsed
from gpusort.formats.text.encoding import as_utf8, exact_codec
from gpusort.formats.text.keys import Reading
from gpusort.formats.text.records import Frame
from gpusort.formats.text.source import Content, Excerpt, File, Text
from gpusort.keys import Array
from gpusort.keys.columns import joined_chunks, stretches
from gpusort.limits import readable
from gpusort.parallel import Task, within
from gpusort.spec import FormatName, SortSpec
from gpusort.streaming.budget import Budget, give_back_memory
from gpusort.streaming.cells import CellShelf
from gpusort.streaming.stream import Batch

T = TypeVar("T")

# The memory that parsing takes: for each byte, for each mark besides, and at worst for each byte.
_FOR_BYTE, _FOR_MARK, _AT_WORST = 12, 100, 96
_MARKS = b'\r\n,;|\t":[{'
_LARGE_ENOUGH = 2**20  # an excerpt whose fixed costs do not matter


class _Source(NamedTuple):
    given: Input
    file: File
    body: int  # the bytes above its records, as UTF-8
    first_line: int


class TextWriter(NamedTuple):
    frame: Frame
    codec: str | None

    def encode(self, rows: pa.RecordBatch) -> Array | bytes:
        return self.frame.joined(rows[0], self.codec)

    def pieces(self, encoded: Iterable[Piece]) -> Iterator[Piece]:
        return self.frame.around(encoded, self.codec)


class TextStream:
    def __init__(
        self, format_name: FormatName, inputs: Sequence[Input], spec: SortSpec, budget: Budget
    ) -> None:
        self._format, self._spec, self._budget = format_name, spec, budget
        self._safe_bytes = max(1, budget.task // _AT_WORST)
        self._chunk_bytes = max(
            self._safe_bytes, min(_LARGE_ENOUGH, budget.task // (2 * _FOR_BYTE))
        )
        self._marks = b"\n" if format_name == "lines" else _MARKS + (spec.delimiter or "").encode()
        self.least_bytes, self.spilled_bytes = sum(own.path.stat().st_size for own in inputs), 0
        self._sources: list[_Source] = []
        self._read_tops(inputs)
        give_back_memory()

    def tasks(self) -> Iterator[Task[Batch]]:
        names = self._results(lambda parsed, _: parsed.names if parsed.starts.size else None)
        keys = self._dialect.sort_keys(own for own in names if own is not None)
        readings = self._choose_readings(keys)

        def batch(parsed: Parsed, fraction: float) -> Batch:
            records = stretches(parsed.text.data, parsed.starts, parsed.stops)
            read = [
                self._dialect.key(parsed, i, key, readings.get(i)) for i, key in enumerate(keys)
            ]
            return Batch(pa.record_batch({"record": records}), read, fraction)

        nothing = np.zeros(0, np.int64)
        text = Excerpt(b"", self._sources[0].file, 1)
        yield Task(0, partial(batch, Parsed(text, nothing, nothing, lambda *_: []), 0))
        yield from self._tasks(batch)

    def writer(self) -> TextWriter:
        return TextWriter(self._dialect.frame, self._codec)

    def _read_tops(self, inputs: Sequence[Input]) -> None:
        """The first files, up to one that has records, set the dialect. Each later one is read
        after those, as it would be in the whole text."""
        leading: list[Content] = []
        is_settled = False
        for count, given in enumerate(inputs, 1):
            top, text, dialect = self._top(leading, given)
            if is_settled:
                self._sources.append(_source(given, text, dialect, len(leading)))
                continue
            leading.append(top)
            self._dialect, self._codec = dialect, text.codec
            self._sources = [_source(inputs[i], text, dialect, i) for i in range(count)]
            file = text.files[-1]
            body = text.data[dialect.bodies[-1] : file.stop - file.added].tobytes()
            is_settled = text.newline in body and not body.isspace()

    def _top(self, leading: Sequence[Content], given: Input) -> tuple[Content, Text, Dialect]:
        size = source.LINE_END_BYTES
        while True:
            codec, chunks, _ = self._open(given, source.HEAD_BYTES)
            held, total = [], 0
            while total <= size and (chunk := next(chunks, None)) is not None:
                held.append(chunk)
                total += len(chunk)
            top = Content.of(given.name, held, codec)
            text = readers.text_of(self._format, [*leading, top])
            dialect = readers.DIALECTS[self._format](text, self._spec)
            if total <= size or size > self._budget.longest_record or dialect.knows_the_top(text):
                return top, text, dialect
            size += size // 2

    def _open(self, given: Input, size: int) -> tuple[str | None, Iterator[bytes], Blocks]:
        spec, (path, name) = self._spec, given
        packing = formats.packing_of(spec, formats.read_head(path), name)
        head = next(iter(Blocks(path, name, packing, source.HEAD_BYTES)), b"")
        codec, blocks = exact_codec(spec.encoding, head, name), Blocks(path, name, packing, size)
        if codec and spec.encoding:
            return codec, as_utf8(blocks, codec, spec.encoding, name), blocks
        return None, iter(blocks), blocks

    def _excerpts(self) -> Iterator[tuple[Excerpt, float]]:
        most, done = min(self._budget.longest_record, source.MAX_RECORD_BYTES), 0
        for given, file, body, line in self._sources:
            _, chunks, blocks = self._open(given, self._chunk_bytes)
            try:
                affordable = chain.from_iterable(map(self._affordable, _after(body, chunks)))
                for data in self._dialect.excerpts(affordable, most):
                    yield Excerpt(data, file, line), (done + blocks.position) / self.least_bytes
                    line += data.count(file.line_end[-1])
            except OverlongError as error:
                line += error.args[0]
                if most == source.MAX_RECORD_BYTES:
                    raise Excerpt(b"", file, line).too_long(0) from None
                raise CapacityError(
                    f"{given.name!r}, line {line}: a record is longer than {readable(most)}, half "
                    "the memory limit. Check the format, the line ends and the quotes, or raise it."
                ) from None
            done += blocks.position

    def _affordable(self, chunk: bytes) -> Iterator[bytes]:
        """Halved until a task can parse it."""
        if (size := len(chunk)) > self._safe_bytes:
            marks = size - len(chunk.translate(None, self._marks))
            if _FOR_BYTE * size + _FOR_MARK * marks > self._budget.task:
                yield from self._affordable(chunk[: size // 2])
                yield from self._affordable(chunk[size // 2 :])
                return
        yield chunk

    def _tasks(self, work: Callable[[Parsed, float], T]) -> Iterator[Task[T]]:
        def run(text: Excerpt, fraction: float) -> T:
            return work(self._dialect.parse(text, [0]).checked(), fraction)

        for text, fraction in self._excerpts():
            cost = max(self._budget.task, _FOR_BYTE * text.data.size)
            yield Task(cost, partial(run, text, fraction))

    def _results(self, work: Callable[[Parsed, float], T]) -> Iterator[T]:
        return within(self._budget.under_way, self._tasks(work), self._budget.lanes)

    def _choose_readings(self, keys: Sequence[SortKey]) -> dict[int, Reading]:
        whole = {i: key for i, key in enumerate(keys) if self._dialect.needs_whole_column(key)}
        if not whole:
            return {}

        def cells(parsed: Parsed, _: float) -> list[pa.Array]:
            return [joined_chunks(parsed.cells(i, key).chunks) for i, key in whole.items()]

        with CellShelf([key.column for key in whole.values()], self._budget, self._place) as shelf:
            for chunks in self._results(cells):
                shelf.add(chunks)
                del chunks
            columns = zip(whole.items(), shelf.columns(), strict=True)
            readings = {i: self._dialect.reading(column, key) for (i, key), column in columns}
            self.spilled_bytes = shelf.spilled_bytes
        return readings

    def _place(self, excerpt: int, row: int) -> str:
        text, _ = next(islice(self._excerpts(), excerpt, None))
        return text.place(self._dialect.parse(text, [0]).starts[row])


def _source(given: Input, text: Text, dialect: Dialect, index: int) -> _Source:
    file, body = text.files[index], dialect.bodies[index]
    begins = text.files[index - 1].stop if index else 0
    lines = int(np.count_nonzero(text.data[file.start : body] == text.newline))
    return _Source(given, file, body - begins, 1 + lines)


def _after(skipped: int, chunks: Iterable[bytes]) -> Iterator[bytes]:
    for chunk in chunks:
        if skipped < len(chunk):
            yield chunk[skipped:]
        skipped = max(0, skipped - len(chunk))
