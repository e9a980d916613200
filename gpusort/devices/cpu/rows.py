"""The steps on whole rows, with NumPy and Arrow."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow.compute as pc

from gpusort.batches import Batch, Lane
from gpusort.batches.lane import BYTE, INDEX, offsets_from_zero, offsets_of
from gpusort.devices.buffers import Buffer
from gpusort.devices.cpu.compare import neighbour_signs, pivot_signs
from gpusort.devices.cpu.concatenate import concatenated
from gpusort.devices.cpu.device import CpuDevice
from gpusort.devices.cpu.hashing import hash_rows
from gpusort.devices.cpu.ties import CpuTies
from gpusort.devices.rows import Fingerprint, OrderAudit, RowPrimitives
from gpusort.devices.ties import Ties
from gpusort.keys import Array
from gpusort.keys.columns import from_integers, from_parts, stretches, string_parts
from gpusort.keys.fields import NumberField
from gpusort.keys.fingerprint import MODULUS
from gpusort.keys.hilbert import hilbert_index
from gpusort.parallel import spans

_CACHED_POINTS = 2**16  # whose coordinates stay in a core's cache while they are turned


class CpuRows(RowPrimitives):
    device: CpuDevice

    def sequence(self, size: int, first: int, step: int) -> Buffer:
        return self.device.adopt(np.arange(first, first + size * step, step, dtype=INDEX))

    def _from_host(self, arrays: list[Array]) -> list[Buffer]:
        return [self.device.adopt(array) for array in arrays]

    def _to_host(self, buffers: list[Buffer]) -> list[Array]:
        return [self.device.view(buffer) for buffer in buffers]

    def _zeros(self, size: int) -> Buffer:
        return self.device.adopt(np.zeros(size, BYTE))

    def _take(self, lane: Lane[Buffer], rows: Buffer) -> Lane[Buffer]:
        data, positions = self._to_host([lane.data, rows])
        if lane.offsets is not None:
            own = Lane(data, 0, self.device.view(lane.offsets), lane.base)
            strings = from_parts(offsets_from_zero(own), data)
            taken = pc.take(strings, from_integers(positions), boundscheck=False)
            offsets, data = string_parts(taken)
            return Lane(self.device.adopt(data[: offsets[-1]]), 0, self.device.adopt(offsets))
        if lane.width:
            data = data.view(f"V{lane.width}").take(positions).view(BYTE)
        return Lane(self.device.adopt(data), lane.width)

    def _concatenate(self, parts: Sequence[Buffer]) -> Buffer:
        arrays = [self.device.view(part, as_peer=True) for part in parts]
        return self.device.adopt(concatenated(arrays))

    def _join_offsets(self, offsets: Sequence[Buffer], shifts: Sequence[int]) -> Buffer:
        *leading, last = (self.device.view(part, as_peer=True) for part in offsets)
        parts = [*(own[:-1] for own in leading), last]
        joined = np.repeat(np.array(shifts, INDEX), [own.size for own in parts])
        joined += concatenated(parts)
        return self.device.adopt(joined)

    def bytes_between(self, data: Buffer, starts: Array, stops: Array) -> Array:
        offsets, gathered = string_parts(stretches(self.device.view(data), starts, stops))
        return gathered[: offsets[-1]]

    def running_sizes(self, batch: Batch[Buffer], rows: Buffer | None, extra: int) -> Buffer:
        sizes = np.full(batch.rows, extra)
        for offsets in batch.ragged.values():
            sizes += np.diff(self.device.view(offsets))
        return self.device.adopt(offsets_of(sizes[self.device.view(rows)] if rows else sizes))

    def fingerprint(self, batch: Batch[Buffer], rows: Buffer | None = None) -> Fingerprint:
        on_host, total, first, last = self.download(batch), 0, 0, 0
        for span in self._chunks(rows.size if rows else batch.rows):
            hashes = hash_rows(on_host, self.device.view(rows[span]) if rows else span)
            total, last = total + int(hashes.sum()), int(hashes[-1])
            if not span.start:
                first = int(hashes[0])
        self.device.ledger.moved(batch.nbytes)
        return Fingerprint(total % MODULUS, first, last)

    def audit_order(self, batch: Batch[Buffer]) -> OrderAudit:
        signs = self._neighbour_signs(batch)
        is_early, is_first, first_ids = signs > 0, signs != 0, 0
        if batch.has_ids:
            ids = self.device.view(batch.ids.viewed_as(INDEX))
            is_early[1:] |= (signs[1:] == 0) & (ids[1:] <= ids[:-1])
            first_ids = int((ids * is_first).sum()) % MODULUS
        return OrderAudit(
            int(np.count_nonzero(is_early)), int(np.count_nonzero(is_first)), first_ids
        )

    def firsts(self, batch: Batch[Buffer]) -> Buffer:
        return self.device.adopt(np.flatnonzero(self._neighbour_signs(batch)))

    def rows_up_to(self, batch: Batch[Buffer], pivot: int) -> Buffer:
        return self.device.adopt(np.concatenate(list(self._up_to(batch, pivot))))

    def count_up_to(self, batch: Batch[Buffer], pivot: int) -> int:
        return sum(rows.size for rows in self._up_to(batch, pivot))

    def bounds(self, batch: Batch[Buffer], fields: Sequence[NumberField]) -> list[tuple[int, int]]:
        lanes, bounds = self.download(batch).lanes, []
        for field in fields:
            lane = lanes[field.lane]
            assert lane is not None
            ordinals = field.ordinals_in(lane.data, lane.width, slice(None))
            bounds.append((int(ordinals.min()), int(ordinals.max())))
            self.device.ledger.moved(ordinals.nbytes)
        return bounds

    def all_tied(self, batch: Batch[Buffer]) -> Ties:
        return CpuTies.of(self.device, self.download(batch))

    def label_by_rank(self, order: Buffer, labels: Array) -> Buffer:
        row_at, count = self.device.view(order), labels.size - 1
        labelled = np.empty(order.size, labels.dtype)
        labelled[row_at] = labels[np.cumsum(row_at < count, dtype=np.min_scalar_type(count))]
        return self.device.adopt(labelled[count:])

    def hilbert_places(self, coordinates: Sequence[Buffer], bits: int) -> Buffer:
        axes, places = self._to_host(list(coordinates)), np.empty(coordinates[0].size, np.uint64)
        for span in spans(places.size, _CACHED_POINTS):
            places[span] = hilbert_index([own[span] for own in axes], bits)
        return self.device.adopt(places)

    def _neighbour_signs(self, batch: Batch[Buffer]) -> Array:
        """How the row before compares with each. The first row follows a lesser one."""
        on_host, signs = self.download(batch), np.full(batch.rows, -1, np.int8)
        for span in self._chunks(batch.rows - 1):
            signs[1:][span] = neighbour_signs(on_host, span)
        return signs

    def _up_to(self, batch: Batch[Buffer], pivot: int) -> Iterator[Array]:
        on_host = self.download(batch)
        self.device.ledger.moved(sum(lane.data.size for _, lane in batch.stored_fields()[:1]))
        for span in self._chunks(batch.rows):
            signs = pivot_signs(on_host, span, pivot)
            signs[: max(0, pivot + 1 - span.start)] -= 1  # ties go to the earlier row
            yield np.flatnonzero(signs < 0) + span.start

    def _chunks(self, rows: int) -> list[slice]:
        return spans(rows, self.device.tuning.cpu_chunk_rows)
