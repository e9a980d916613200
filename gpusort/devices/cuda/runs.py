"""Sorting one device's shard: by a partition, a merge sort or CUB's radix sort, whichever pays."""

from gpusort.devices.base import MOST_RADIX_WIDTH
from gpusort.devices.buffers import Buffer, Numbering, WordRun
from gpusort.devices.cuda.context import CudaContext
from gpusort.devices.cuda.describing import describe_segments
from gpusort.devices.cuda.merge_sort import merge_sort
from gpusort.devices.cuda.partition import Partition
from gpusort.devices.cuda.programs import lookup_program
from gpusort.devices.cuda.radix import Address, Work
from gpusort.keys import unsigned

_RADIX_BITS = 8  # sorted by each of CUB's passes


def sort(
    device: CudaContext,
    run: WordRun,
    width: int,
    numbering: Numbering | None,
    segment_rows: int | None,
) -> WordRun:
    tuning, size = device.tuning, run.size
    if partition := partition_for(device, run, width, numbering, segment_rows):
        return partition.sort(width, segment_rows or size)

    if numbering:
        run = number(device, run.words, numbering, segment_rows)
    if not size:
        return run
    if segment_rows or size <= tuning.merge_sorted_rows_per_sm * device.multiprocessors:
        return merge_sort(device, run, segment_rows or size)
    return _radix_sort(device, run, width)


def partition_for(
    device: CudaContext,
    run: WordRun,
    width: int,
    numbering: Numbering | None,
    segment_rows: int | None,
) -> Partition | None:
    """None if another sort is better."""
    if run.size < max(1, device.tuning.least_rows_to_partition):
        return None
    shape = device.tile_shapes(run.words.dtype, numbering.dtype if numbering else run.dtypes[1])
    pays = width > MOST_RADIX_WIDTH if segment_rows is None else segment_rows > shape.capacity
    return Partition(device, shape, run, numbering) if pays and shape.partition else None


def number(
    device: CudaContext, words: Buffer, numbering: Numbering, segment_rows: int | None
) -> WordRun:
    size, numbers = words.size, device.allocate(words.size, numbering.dtype)
    arguments = numbers, size, numbering.first, describe_segments(segment_rows)
    device.sweep(lookup_program(numbering.dtype), "number_rows", size, *arguments)
    device.ledger.moved(numbers.nbytes)
    return WordRun(words, numbers)


def _radix_sort(device: CudaContext, run: WordRun, width: int) -> WordRun:
    sorter = device.gpu.sorters.get(run.dtypes)
    if sorter is None:
        with device.ledger.phase(None):
            sorter = device.gpu.load_sorter(*run.dtypes)
    other, work = device.allocate_like(run), Work(run.size, width, run.words.borrowed)
    scratch = device.allocate(sorter.scratch_bytes(work), unsigned(1))
    source, target = (
        [Address(device.address(buffer)) for buffer in own if buffer] for own in (run, other)
    )
    room = Address(device.address(scratch), scratch.size)
    result = sorter.sort(source, target, work, room, device.stream)
    passes = -(-width // _RADIX_BITS)
    device.ledger.moved(run.words.nbytes + passes * 2 * run.nbytes)  # a histogram comes first
    return run if result is source else other
