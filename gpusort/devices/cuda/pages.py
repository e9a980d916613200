"""What Parquet's pages need of a GPU: our kernels, and nvCOMP's."""

import numpy as np

from gpusort.batches.lane import BYTE, INDEX, offsets_of
from gpusort.devices.buffers import Buffer
from gpusort.devices.cuda import arrays, nvcomp
from gpusort.devices.cuda.context import CudaContext
from gpusort.devices.cuda.programs import (
    PAGE_DECODE,
    PAGE_ENCODE,
    PAGE_FOOTERS,
    PAGE_HEADERS,
    PAGE_SNAPPY,
    PAGE_ZSTD,
)
from gpusort.devices.pages.base import PagePrimitives, Placed, aligned, spans_of
from gpusort.keys import Array, DType, unsigned

_PROGRAMS = {  # of the kernels that do not encode
    "read_groups": PAGE_FOOTERS,
    "find_pages": PAGE_HEADERS,
    "decompress_zstd": PAGE_ZSTD,
    **dict.fromkeys(("cut_blocks", "copy_blocks"), PAGE_SNAPPY),
    **dict.fromkeys(
        ("index_strings", "cut_slices", "decode_slices", "locate_strings"), PAGE_DECODE
    ),
}
_STATUS = unsigned(4)
_SIZE_STEP = 2**10  # nvCOMP is asked for the bounds of only so many sizes


class CudaPages(PagePrimitives):
    device: CudaContext
    team = 32

    def launch(self, kernel: str, threads: int, *arguments: Buffer | int | None) -> None:
        self.device.spread(_PROGRAMS.get(kernel, PAGE_ENCODE), kernel, threads, *arguments)

    def address(self, buffer: Buffer | None) -> int:
        return self.device.address(buffer)

    def post(self, table: Array) -> Buffer:
        return self.device.post(table)

    def zeros(self, size: int, dtype: DType) -> Buffer:
        zeros = self.device.allocate(size, dtype)
        self.device.clear(zeros)
        return zeros

    def scan(self, values: Buffer) -> None:
        arrays.scan(values)

    def gather(self, addresses: Buffer, offsets: Buffer, size: int) -> Buffer:
        return arrays.gather(None, addresses, offsets, size)

    def checksums(self, spans: Array) -> Array:
        _table, (addresses, sizes) = self._columns(spans["address"], spans["size"])
        found, largest = self.device.allocate(spans.size, unsigned(4)), int(spans["size"].max())
        nvcomp.crc32(
            addresses, sizes, spans.size, max(1, largest), self.address(found), self._stream
        )
        return self.device.to_host(found)

    def compression_room(self, codec: str, sizes: Array) -> int:
        results = int(_most_compressed(codec, sizes).sum())
        return results + self._scratch_bytes(codec, sizes)

    def compress(self, codec: str, sources: Array) -> Placed:
        count, plain_sizes = sources.size, sources["size"]
        starts = offsets_of(_most_compressed(codec, plain_sizes))
        results = self.device.allocate(int(starts[-1]), BYTE)
        targets = self.address(results) + starts[:-1]
        table, (addresses, sizes, target_addresses, found) = self._columns(
            sources["address"], plain_sizes, targets, np.zeros(count, INDEX)
        )
        scratch_bytes = self._scratch_bytes(codec, plain_sizes)
        scratch, statuses = self.device.allocate(scratch_bytes, BYTE), self.zeros(count, _STATUS)
        nvcomp.compress(
            codec,
            *(addresses, sizes, int(plain_sizes.max()), count),
            *(self.address(scratch), scratch.size, target_addresses, found),
            statuses=self.address(statuses),
            stream=self._stream,
        )
        if self.device.to_host(statuses).any():
            raise RuntimeError("nvCOMP could not compress a page")
        return Placed(spans_of(targets, self.device.to_host(table[-count:])), [results])

    @property
    def _stream(self) -> int:
        return int(self.device.stream.ptr)

    def _columns(self, *columns: Array) -> tuple[Buffer, list[int]]:
        """Equally long ones on the device, and the address of each."""
        table, step = self.post(np.concatenate(columns)), columns[0].size * INDEX.itemsize
        return table, [self.address(table) + number * step for number in range(len(columns))]

    def _scratch_bytes(self, codec: str, sizes: Array) -> int:
        return nvcomp.scratch_bytes(codec, sizes.size, int(sizes.max()), int(sizes.sum()))


def _most_compressed(codec: str, sizes: Array) -> Array:
    steps, places = np.unique(-(-sizes // _SIZE_STEP), return_inverse=True)
    bounds = [nvcomp.most_compressed_bytes(codec, own * _SIZE_STEP) for own in steps.tolist()]
    return aligned(np.array(bounds))[places]
