"""The classic multi-GPU merge sort, which `gpusort bench` runs as a baseline.

Run lengths double from 1 between two sets of buffers, so every key is read and written
log2(rows) times. All those bytes count as bandwidth, which hides how much slower it is.
"""

from functools import partial

from gpusort.devices import Buffer, Device, WordRun
from gpusort.errors import DeviceError
from gpusort.keys import Codec
from gpusort.words.steps import MergeSort


class ClassicMergeSort(MergeSort):
    def make_runs(self) -> tuple[Codec, list[WordRun]]:
        """Each row is a run of its own."""
        if not self.group.all_reach(self.count):
            raise DeviceError(
                "The classic merge sort needs every device to reach every other directly. "
                "Choose devices that do, as `gpusort devices` lists them."
            )
        codec, runs = self.encode()
        assert not any(run.words.borrowed for run in runs)

        def numbered(i: int, device: Device) -> WordRun:
            numbering = self.numbering(i, codec)
            return device.number(runs[i].words, numbering) if numbering else runs[i]

        return codec, self.each("encode", numbered)

    def merge(
        self, runs: list[WordRun], codec: Codec, windows: list[Buffer | None]
    ) -> list[WordRun]:
        spare = self.each("merge", lambda i, device: device.allocate_like(runs[i]))
        for doublings in range(max(0, self.source.rows - 1).bit_length()):
            self.each("merge", partial(_double_runs, runs, 1 << doublings, spare))
            runs[:], spare = spare, runs[:]
        return runs


def _double_runs(
    shards: list[WordRun], length: int, into: list[WordRun], i: int, device: Device
) -> None:
    device.double_runs(shards, i, length, into)
