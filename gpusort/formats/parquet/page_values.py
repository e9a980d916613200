"""Decoding one part of a page: its levels, its dictionary codes or the lengths of its strings.

Python would be too slow, and pyarrow reads only whole files. So the part is wrapped in memory as a
file with one page of one required column.
"""

from collections.abc import Iterator
from typing import TypeAlias

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from gpusort.devices.pages import kinds
from gpusort.formats.parquet import thrift
from gpusort.formats.parquet.thrift import binary, i32, i64, list_of, struct
from gpusort.keys.columns import to_numpy

Integers: TypeAlias = npt.NDArray[np.int64]

STEP_VALUES = 2**14  # that are decoded at a time
_STEP_BYTES = 2**18
_INT32, _BYTE_ARRAY = 1, 6  # physical types of parquet.thrift


class PageValues:
    """Integers in order. A string is read as its length."""

    def __init__(self, file: bytes, step: int = STEP_VALUES) -> None:
        self._reader = pq.ParquetReader()
        self._reader.open(pa.BufferReader(file), pre_buffer=False)
        self._step = step
        self._batches: Iterator[pa.RecordBatch] | None = None

    def read(self, count: int) -> Integers:
        numbers, done = np.empty(count, np.int64), 0
        while done < count:
            size = min(self._step, count - done)
            if self._batches is None:
                self._batches = self._reader.iter_batches(size, [0], use_threads=False)
            self._reader.set_batch_size(size)
            if not (batch := next(self._batches, None)):
                raise pa.ArrowInvalid("a page lacks some of its values")
            values = pc.binary_length(batch[0]) if batch[0].type == pa.binary() else batch[0]
            numbers[done : done + len(values)] = to_numpy(values)
            done += len(values)
        return numbers


def levels(data: memoryview, count: int, max_level: int) -> PageValues:
    """Levels are encoded as dictionary codes are, but without the leading bit width."""
    width = max_level.bit_length()
    return looked_up(memoryview(bytes([width]) + data), count, np.arange(2**width))


def looked_up(codes: memoryview, count: int, dictionary: Integers) -> PageValues:
    return PageValues(_file(_INT32, codes, count, kinds.RLE_DICTIONARY, dictionary))


def string_lengths(data: memoryview, count: int, encoding: int) -> PageValues:
    step = STEP_VALUES
    if encoding == kinds.DELTA_BYTE_ARRAY and data:
        # Strings repeat a prefix of the one before, so they can be far longer than their page.
        step = max(1, min(step, _STEP_BYTES // (1 + _longest_prefix(data, count))))
    return PageValues(_file(_BYTE_ARRAY, data, count, encoding), step)


def _longest_prefix(data: memoryview, most: int) -> int:
    try:
        _, _, count = thrift.decode_varints(bytes(data[:30]), 3)
    except thrift.ThriftError:
        raise pa.ArrowInvalid("a delta-encoded page is not valid") from None
    count = min(count, most)
    prefixes = PageValues(_file(_INT32, data, count, kinds.DELTA_BINARY_PACKED))
    sizes = (min(STEP_VALUES, count - start) for start in range(0, count, STEP_VALUES))
    return max((int(prefixes.read(size).max(initial=0)) for size in sizes), default=0)


def _file(
    kind: int, data: memoryview, count: int, encoding: int, dictionary: Integers | None = None
) -> bytes:
    """The numbers are the fields of parquet.thrift."""

    def header(page_type: int, size: int, field: int, details: thrift.Struct) -> bytes:
        return thrift.encode(
            {1: i32(page_type), 2: i32(size), 3: i32(size), field: struct(details)}
        )

    pages: list[bytes | memoryview] = []
    if dictionary is not None:
        entries = dictionary.astype("<i4").tobytes()
        details = {1: i32(len(dictionary)), 2: i32(kinds.PLAIN)}
        pages += [header(kinds.DICTIONARY_PAGE, len(entries), 7, details), entries]
    details = {1: i32(count), 2: i32(encoding), 3: i32(kinds.RLE), 4: i32(kinds.RLE)}
    pages += [header(kinds.DATA_PAGE, len(data), 5, details), data]

    name, size, rows = binary(b"v"), i64(sum(map(len, pages))), i64(count)
    chunk = {1: i32(kind), 2: list_of([i32(encoding)]), 3: list_of([name]), 4: i32(0)}
    chunk |= {5: rows, 6: size, 7: size, 9: i64(4)}
    group = {1: list_of([struct({2: i64(0), 3: struct(chunk)})]), 2: size, 3: rows}
    schema = [struct({4: name, 5: i32(1)}), struct({1: i32(kind), 3: i32(0), 4: name})]
    footer = thrift.encode({1: i32(1), 2: list_of(schema), 3: rows, 4: list_of([struct(group)])})
    return b"".join([b"PAR1", *pages, footer, len(footer).to_bytes(4, "little"), b"PAR1"])
