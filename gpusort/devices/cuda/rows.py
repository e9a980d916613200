"""The steps on whole rows, on a GPU or a slice of one."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import pyarrow as pa

from gpusort.batches import Batch, Lane
from gpusort.batches.lane import BYTE, INDEX, offsets_of
from gpusort.devices.base import reader_of, writer_into
from gpusort.devices.buffers import Buffer, WordRun
from gpusort.devices.cuda import arrays
from gpusort.devices.cuda.context import CudaContext
from gpusort.devices.cuda.launching import struct
from gpusort.devices.cuda.programs import CLUSTER, COMPARE, LANES, RANKING
from gpusort.devices.cuda.structs import NO_FIELD, field_struct, lane_struct
from gpusort.devices.cuda.ties import CudaTies
from gpusort.devices.rows import Fingerprint, OrderAudit, RowPrimitives
from gpusort.devices.ties import Ties
from gpusort.keys import Array, unsigned
from gpusort.keys.fields import NumberField

_WORD, _ALL_ONES = unsigned(8), 2**64 - 1
_WARP, _BYTES_PER_THREAD = 32, 32  # of a row that a team of threads hashes
_USUAL_SHARE = 16  # a pivot lets at most one row in so many through, or the rows are read again


class CudaRows(RowPrimitives):
    device: CudaContext

    def sequence(self, size: int, first: int, step: int) -> Buffer:
        return arrays.sequence(self.device, size, first, step)

    def _from_host(self, arrays: list[Array]) -> list[Buffer]:
        parts = [[(array.nbytes, reader_of(array.view(BYTE)))] for array in arrays]
        buffers = self.device.upload_together(parts, BYTE)
        return [own.viewed_as(array.dtype) for own, array in zip(buffers, arrays, strict=True)]

    def _to_host(self, buffers: list[Buffer]) -> list[Array]:
        """Arrow's allocator reuses its pages, where NumPy's would fault new ones in each time."""
        copies = [np.frombuffer(pa.allocate_buffer(own.nbytes), own.dtype) for own in buffers]
        for buffer, copy in zip(buffers, copies, strict=True):
            self.device.download(buffer, writer_into(copy))
        return copies

    def _zeros(self, size: int) -> Buffer:
        zeros = self.device.allocate(size, BYTE)
        self.device.clear(zeros)
        return zeros

    def _take(self, lane: Lane[Buffer], rows: Buffer) -> Lane[Buffer]:
        if lane.offsets is None:
            return Lane(arrays.take(lane.data, lane.width, rows), lane.width)
        gpu, size = self.device, rows.size
        addresses, offsets = gpu.allocate(size, INDEX), arrays.new_counts(gpu, size)
        source = struct(*lane_struct(gpu, lane))
        gpu.spread(LANES, "locate_rows", size, source, rows, size, addresses, offsets)
        return Lane(arrays.gather(None, addresses, offsets, arrays.add_up(offsets)), 0, offsets)

    def _concatenate(self, parts: Sequence[Buffer]) -> Buffer:
        addresses = [self.device.address(part, as_peer=True) for part in parts]
        offsets = list(accumulate((part.size for part in parts), initial=0))
        table, count = self.device.post(np.array(addresses + offsets)), len(parts)
        return arrays.gather(None, table[:count], table[count:], offsets[-1])

    def _join_offsets(self, offsets: Sequence[Buffer], shifts: Sequence[int]) -> Buffer:
        gpu, count = self.device, len(offsets)
        addresses = [gpu.address(part, as_peer=True) for part in offsets]
        *first_rows, size = accumulate((part.size - 1 for part in offsets), initial=0)
        table, joined = (
            gpu.post(np.array([*addresses, *first_rows, *shifts])),
            arrays.new_counts(gpu, size),
        )
        columns = table, table[count:], table[2 * count :]
        gpu.spread(LANES, "join_offsets", size + 1, *columns, count, size, joined)
        return joined

    def bytes_between(self, data: Buffer, starts: Array, stops: Array) -> Array:
        offsets = offsets_of(stops - starts)
        table = self.device.post(np.concatenate([starts, offsets]))
        gathered = arrays.gather(data, table[: starts.size], table[starts.size :], int(offsets[-1]))
        return self.device.to_host(gathered)

    def running_sizes(self, batch: Batch[Buffer], rows: Buffer | None, extra: int) -> Buffer:
        gpu, size = self.device, rows.size if rows else batch.rows
        lanes, sizes = (
            [batch.lanes[number] for number in batch.ragged],
            arrays.new_counts(gpu, size),
        )
        gpu.spread(
            LANES, "measure_rows", size, self._lanes(lanes), len(lanes), rows, size, extra, sizes
        )
        arrays.scan(sizes)
        return sizes

    def fingerprint(self, batch: Batch[Buffer], rows: Buffer | None = None) -> Fingerprint:
        gpu, size, team = self.device, rows.size if rows else batch.rows, 1
        widest = max((array.nbytes for array in batch.arrays), default=0) // max(1, batch.rows)
        while team < _WARP and team * _BYTES_PER_THREAD < widest:
            team *= 2
        lanes = self._lanes(batch.lanes), len(batch.lanes)
        gpu.sweep(LANES, "fingerprint", size * team, *lanes, rows, size, team, gpu.reports.new())
        gpu.ledger.moved(batch.nbytes * size // max(1, batch.rows))
        return Fingerprint(*gpu.reports.read(3))

    def audit_order(self, batch: Batch[Buffer]) -> OrderAudit:
        gpu, ids = self.device, batch.ids if batch.has_ids else None
        fields, _table = self._fields(batch)
        gpu.sweep(COMPARE, "audit_order", batch.rows, fields, ids, batch.rows, gpu.reports.new())
        return OrderAudit(*gpu.reports.read(3))

    def firsts(self, batch: Batch[Buffer]) -> Buffer:
        is_first, (fields, _table) = arrays.new_counts(self.device, batch.rows), self._fields(batch)
        self.device.spread(COMPARE, "mark_firsts", batch.rows, fields, batch.rows, is_first)
        return arrays.ones_in(is_first)

    def rows_up_to(self, batch: Batch[Buffer], pivot: int) -> Buffer:
        rows, count = self._choose(batch, pivot, batch.rows // _USUAL_SHARE)
        if count > rows.size:
            rows, count = self._choose(batch, pivot, count)
        rising = self.device.sort(WordRun(rows[:count]), batch.rows.bit_length())
        return rising.words.viewed_as(INDEX)

    def count_up_to(self, batch: Batch[Buffer], pivot: int) -> int:
        return self._choose(batch, pivot, 0)[1]

    def bounds(self, batch: Batch[Buffer], fields: Sequence[NumberField]) -> list[tuple[int, int]]:
        gpu, found = self.device, self._zeros(2 * len(fields) * _WORD.itemsize).viewed_as(_WORD)
        for index, field in enumerate(fields):
            described = struct(*field_struct(gpu, field, batch.lanes[field.lane]))
            gpu.sweep(RANKING, "find_bounds", batch.rows, described, batch.rows, found[2 * index :])
            gpu.ledger.moved(batch.rows * field.dtype.itemsize)
        pairs = gpu.to_host(found).reshape(-1, 2).tolist()
        return [(inverted_low ^ _ALL_ONES, high) for inverted_low, high in pairs]

    def all_tied(self, batch: Batch[Buffer]) -> Ties:
        return CudaTies.of(self.device, batch)

    def label_by_rank(self, order: Buffer, labels: Array) -> Buffer:
        gpu, size, count = self.device, order.size, labels.size - 1
        places, labelled = gpu.allocate(count, INDEX), gpu.allocate(size - count, labels.dtype)
        table = gpu.post(labels)
        gpu.spread(CLUSTER, "find_sample", size, order, size, count, places)
        gpu.spread(CLUSTER, "label_rows", size, order, size, count, places, table, labelled)
        gpu.ledger.moved(2 * order.nbytes + labelled.nbytes)
        return labelled

    def hilbert_places(self, coordinates: Sequence[Buffer], bits: int) -> Buffer:
        gpu, size, axes = self.device, coordinates[0].size, len(coordinates)
        table = gpu.post(np.array([gpu.address(own) for own in coordinates], _WORD))
        places = gpu.allocate(size, _WORD)
        gpu.spread(CLUSTER, "hilbert_places", size, table, axes, bits, size, places)
        gpu.ledger.moved(axes * coordinates[0].nbytes + places.nbytes)
        return places

    def _choose(self, batch: Batch[Buffer], pivot: int, room: int) -> tuple[Buffer, int]:
        gpu, size, chosen = self.device, batch.rows, self.device.allocate(room, _WORD)
        (fields, _table), stored = self._fields(batch), batch.stored_fields()
        lead = struct(*(field_struct(gpu, *stored[0]) if stored else NO_FIELD))
        count = gpu.reports.new()
        gpu.sweep(COMPARE, "choose_up_to", size, lead, fields, size, pivot, chosen, room, count)
        gpu.ledger.moved(sum(lane.data.size for _, lane in stored[:1]))
        return chosen, gpu.reports.read(1)[0]

    def _lanes(self, lanes: Sequence[Lane[Buffer] | None]) -> Buffer:
        return self.device.post(np.array([lane_struct(self.device, own) for own in lanes], _WORD))

    def _fields(self, batch: Batch[Buffer]) -> tuple[bytes, Buffer]:
        """The Fields of compare.cu, and the table that must outlive its launch."""
        structs = [field_struct(self.device, *pair) for pair in batch.stored_fields()]
        table = self.device.post(np.array(structs, _WORD))
        return arrays.described(self.device, table, len(structs)), table
