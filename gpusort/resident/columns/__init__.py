"""Arrow columns on a GPU. The threads that read and write a table also move its chunks."""

import pyarrow as pa

from gpusort.by import SortKey
from gpusort.devices.cuda.context import CudaContext
from gpusort.formats.columns import Column, HostColumn
from gpusort.keys.fields import Field
from gpusort.resident.columns.coded import CodedColumn
from gpusort.resident.columns.fixed import BooleanColumn, FixedColumn
from gpusort.resident.columns.strings import StringColumn
from gpusort.resident.fields import uploaded_fields


def new_column(gpu: CudaContext, kind: pa.DataType, rows: int) -> Column:
    """Nested and rare types stay on the host."""
    types = pa.types
    if kind in (pa.large_string(), pa.large_binary()):
        return StringColumn(gpu, kind, rows)
    if types.is_dictionary(kind):
        return CodedColumn(gpu, kind, rows)
    if types.is_boolean(kind):
        return BooleanColumn(gpu, rows)
    is_number = types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind)
    is_time = types.is_temporal(kind) and not types.is_interval(kind)
    if is_number or is_time or (types.is_fixed_size_binary(kind) and kind.byte_width):
        return FixedColumn(gpu, kind, rows)
    return _ColumnOnHost(gpu, kind, rows)


class _ColumnOnHost(HostColumn):
    def __init__(self, gpu: CudaContext, kind: pa.DataType, rows: int) -> None:
        super().__init__(kind, rows)
        self._gpu = gpu

    def fields(self, key: SortKey) -> list[Field]:
        return uploaded_fields(self._gpu, super().fields(key))
