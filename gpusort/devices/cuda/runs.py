"""Sorting one device's shard: by our own partition where that pays, else by CUB's radix sort."""

from gpusort.devices.buffers import WordRun
from gpusort.devices.cuda.context import CudaContext
from gpusort.devices.cuda.partition import Partition
from gpusort.keys import unsigned

_RADIX_BITS = 8  # sorted by each of CUB's passes


def sort(device: CudaContext, run: WordRun, width: int) -> WordRun:
    if not run.size:
        return run
    program = device.tile_shape(run).partition
    if program and run.size >= device.tuning.least_rows_to_partition and width > 2 * _RADIX_BITS:
        return Partition(device, program, run).sort(width)
    return _radix_sort(device, run, width)


def _radix_sort(device: CudaContext, run: WordRun, width: int) -> WordRun:
    sorter = device.gpu.sorters.get(run.dtypes)
    if sorter is None:
        with device.ledger.phase(None):
            sorter = device.gpu.load_sorter(*run.dtypes)
    pair = run, device.allocate_like(run)
    words, values = ((device.address(a), device.address(b)) for a, b in zip(*pair, strict=True))
    side = sorter.sort(
        words,
        values if run.values else None,
        run.size,
        width,
        keep_input=run.words.borrowed,
        new_bytes=lambda size: device.view(device.allocate(size, unsigned(1))),
    )
    passes = -(-width // _RADIX_BITS)
    device.ledger.moved(run.words.nbytes + passes * 2 * run.nbytes)  # a histogram comes first
    return pair[side]
