"""Lanes and fields as the kernels' structs, all of whose members are 64 bits wide."""

from gpusort.batches import Lane
from gpusort.devices.buffers import Buffer
from gpusort.devices.cuda.context import CudaContext
from gpusort.devices.cuda.describing import type_fields
from gpusort.keys import KeyType
from gpusort.keys.fields import Field, NumberField

NO_FIELD = (0,) * 13


def lane_struct(gpu: CudaContext, lane: Lane[Buffer] | None) -> tuple[int, ...]:
    """The Lane of lanes.cuh."""
    if lane is None:
        return 0, 0, 0
    return gpu.address(lane.data) - lane.base, gpu.address(lane.offsets), lane.width


def field_struct(gpu: CudaContext, field: Field, lane: Lane[Buffer] | None) -> tuple[int, ...]:
    """The Field of fields.cuh."""
    place = *lane_struct(gpu, lane), field.offset
    if not isinstance(field, NumberField):
        return *place, field.trim, 0, 0, 0, 0, 0, int(field.descending), 0, 0
    number = field.dtype.itemsize, *type_fields(KeyType.of(field.dtype))
    return *place, 0, *number, field.flip, field.bias, field.missing
