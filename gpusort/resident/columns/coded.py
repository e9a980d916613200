"""Dictionary columns. The codes lie on the GPU, and the dictionary on the host."""

from functools import cached_property
from itertools import accumulate

import numpy as np
import pyarrow as pa

from gpusort.by import SortKey
from gpusort.devices import Buffer
from gpusort.devices.cuda.context import CudaContext
from gpusort.devices.cuda.programs import ARRAYS
from gpusort.keys.columns import dictionary_fields, number_parts, string_parts, to_numpy
from gpusort.keys.fields import Digits, Field
from gpusort.resident import arrays
from gpusort.resident.arrays import INDEX
from gpusort.resident.columns.base import Kind, ResidentColumn, Stored, received_array
from gpusort.resident.fields import uploaded_fields

_CODE = np.dtype(np.int32)


class CodedColumn(ResidentColumn):
    def __init__(self, gpu: CudaContext, kind: pa.DataType, rows: int) -> None:
        super().__init__(gpu, kind, rows)
        self._codes = gpu.allocate(rows, _CODE)  # 0 for a null
        self._dictionaries: dict[int, pa.Array] = {}
        self._dictionary = pa.nulls(0, kind.value_type)

    def _put_values(self, first_row: int, chunk: pa.Array) -> None:
        codes = to_numpy(chunk.indices.cast(pa.int32()).fill_null(0))
        self._gpu.send(codes, self._codes.part(first_row, first_row + len(chunk)))
        self._dictionaries[first_row] = chunk.dictionary

    def _join_chunks(self) -> None:
        first_rows = sorted(self._dictionaries)
        own = [self._dictionaries.pop(row) for row in first_rows]
        if all(each.equals(own[0]) for each in own[1:]):
            self._dictionary = own[0] if own else self._dictionary
            return
        # Arrow joins them, and shows in a column of every code where each has gone.
        ((code, _),) = number_parts(self._kind.index_type)
        joined = pa.concat_arrays(
            [
                pa.DictionaryArray.from_arrays(np.arange(len(each)).astype(code), each, safe=False)
                for each in own
            ]
        )
        self._dictionary, new_codes = joined.dictionary, to_numpy(joined.indices)
        first_codes = list(accumulate(map(len, own), initial=0))
        tables = np.array(first_rows), np.array(first_codes), np.append(new_codes, 0).astype(_CODE)
        sent = (arrays.sent(self._gpu, table) for table in tables)
        self._gpu.spread(ARRAYS, "recode", self._rows, self._codes, self._rows, len(own), *sent)

    @cached_property
    def stored(self) -> Stored:
        """Only strings that came as codes for speed's sake are asked for this."""
        offsets, data = string_parts(self._dictionary.cast(pa.large_binary()))
        gpu = self._gpu
        return Stored(Kind.BYTES, arrays.sent(gpu, data), arrays.sent(gpu, offsets), self._codes)

    def fields(self, key: SortKey) -> list[Field]:
        return self._fields(key)  # only the dictionary needs collating

    def _fields(self, key: SortKey) -> list[Field]:
        rows = self._gpu.allocate(self._rows, INDEX)
        self._gpu.spread(ARRAYS, "widen", self._rows, self._codes, self._rows, rows)
        arrays.overwrite(rows, len(self._dictionary), where=self.nulls)

        def taken(field: Field) -> Field:
            if isinstance(field, Digits):
                values = arrays.take(field.words.values, rows)
                return field._replace(words=field.words._replace(values=values))
            starts, lengths = arrays.take(field.starts, rows), arrays.take(field.lengths, rows)
            return field._replace(starts=starts, lengths=lengths)

        fields = dictionary_fields(self._dictionary, key, has_nulls=self.nulls is not None)
        return list(map(taken, uploaded_fields(self._gpu, fields)))

    def _take_values(self, rows: Buffer, nulls: Buffer | None) -> pa.Array:
        codes = received_array(pa.int32(), rows.size, nulls, arrays.take(self._codes, rows))
        return pa.DictionaryArray.from_arrays(
            codes.cast(self._kind.index_type),
            self._dictionary,
            ordered=self._kind.ordered,
            safe=False,
        )
