"""Picking rows of an array on a GPU.

Rows are kept in two passes. The first marks them with a bit each, so that the second, which
lists them, reads little else.
"""

from typing import TypeAlias

from gpusort.devices.buffers import Buffer, WordRun
from gpusort.devices.cuda.context import CudaContext
from gpusort.devices.cuda.describing import describe_codec
from gpusort.devices.cuda.launching import struct
from gpusort.devices.cuda.programs import picks_program
from gpusort.devices.picks import PickPrimitives, Picks
from gpusort.keys import Codec, unsigned

_WARP, _BATCH_ROWS = 32, 32 * 8  # as in picks.cu
_BLOCKS_PER_SM = 4

# A kernel's name, and its first arguments.
Call: TypeAlias = tuple[str, *tuple[Buffer | bytes, ...]]


class CudaPicks(PickPrimitives):
    def __init__(self, device: CudaContext) -> None:
        self._device = device

    def sample(self, bits: Buffer, codec: Codec, step: int) -> WordRun:
        drawn = self._new_run(-(-bits.size // step), codec)
        arguments = bits, describe_codec(codec), step, self._describe(drawn)
        self._device.spread(picks_program(codec), "sample", drawn.size, *arguments)
        return drawn

    def until(self, bits: Buffer, codec: Codec, bound: WordRun) -> WordRun:
        keys = bits, describe_codec(codec)
        marking = "mark_until", *keys, self._describe(bound)
        return self._keep(bits.size, codec, marking, ("list_keys", *keys))

    def distinct(self, run: WordRun, codec: Codec) -> WordRun:
        described = self._describe(run)
        return self._keep(run.size, codec, ("mark_distinct", described), ("list_rows", described))

    def gather(self, bits: Buffer, codec: Codec, picks: Picks, *, indices: bool) -> Buffer | None:
        device = self._device
        result = device.allocate(picks.run.size, unsigned(8) if indices else bits.dtype)
        device.sweep(
            picks_program(codec),
            "gather_picks",
            bits.size,
            *(bits, bits.size, describe_codec(codec)),
            *(self._describe(picks.run), int(picks.is_unique), int(picks.is_cut)),
            *((None, result) if indices else (result, None)),
            device.reports.new(),
        )
        (faults,) = device.reports.read(1)
        return None if faults else result

    def _keep(self, size: int, codec: Codec, marking: Call, listing: Call) -> WordRun:
        device, program = self._device, picks_program(codec)
        warps_per_block = program.threads // _WARP
        batches = -(-size // _BATCH_ROWS)
        blocks = min(-(-batches // warps_per_block), device.multiprocessors * _BLOCKS_PER_SM)
        warps = blocks * warps_per_block
        bits = device.allocate(batches * _BATCH_ROWS // _WARP, unsigned(4))
        counts, stretch = device.allocate(warps, unsigned(8)), -(-batches // warps) * _BATCH_ROWS
        marks = struct(device.address(bits), device.address(counts), size, stretch)

        device.launch(program, marking[0], blocks, *marking[1:], marks, device.reports.new())
        kept = self._new_run(device.reports.read(1)[0], codec)
        device.launch(program, listing[0], blocks, *listing[1:], marks, self._describe(kept))
        return kept

    def _new_run(self, size: int, codec: Codec) -> WordRun:
        assert codec.value is not None
        allocate = self._device.allocate
        return WordRun(allocate(size, codec.word), allocate(size, codec.value))

    def _describe(self, run: WordRun) -> bytes:
        """The Run of picks.cu."""
        return struct(*map(self._device.address, run), run.size)
