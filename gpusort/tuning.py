"""Numbers that trade speed and never correctness. benchmarks/sweep.py measures the word sort's."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    # With `auto`, the CPU sorts a smaller input in less time than it takes to open a GPU.
    least_bytes_to_open_gpu: int = 2**25

    # A job gets one device for this many rows, unless it asks for a count.
    rows_per_gpu: int = 2**26  # an estimate: the sweep would need several GPUs
    rows_per_slice: int = 2**22
    rows_per_cpu: int = 2**18
    # The same for whole rows, by their bytes.
    bytes_per_gpu: int = 2**30  # an estimate too
    bytes_per_slice: int = 2**26
    bytes_per_cpu: int = 2**24

    # A thread looks for the ends of records in one block of text at a time.
    gpu_block_bytes: int = 2**24
    cpu_block_bytes: int = 2**22  # which a CPU device also parses at once
    # A device merges this much of the result at a time, if the format has no row groups.
    gpu_partition_bytes: int = 2**28
    cpu_partition_bytes: int = 2**25

    # A GPU decodes Parquet's row groups, and encodes them, in bundles that take so much memory.
    decoded_bytes: int = 3 * 2**32
    encoded_bytes: int = 2**30
    page_bytes: int = 2**16  # of a result, before they are compressed
    # A page gets only a few of a GPU's threads, so the host is done sooner with larger ones.
    largest_decompressed_page: int = 2**22
    largest_compressed_page: int = 2**17

    # A job that workers share gets one for this many bytes, unless it asks for a count.
    bytes_per_worker: int = 2**32  # an estimate, which would need several hosts to measure
    task_bytes: int = 2**33  # for so long at most a worker keeps other jobs waiting
    # A task merges its own runs first, if a later one would get less than this from each.
    least_piece_bytes: int = 2**20

    # With fewer keys, a GPU does not wait for their survey: narrower words would save less time.
    least_rows_to_narrow: int = 2**22
    # With so many integers, it pays to look whether a few already use their type's full range.
    least_rows_to_glance: int = 2**25
    # An argsort of segments so long puts their rows into the words, as that of a whole array does.
    least_segment_rows_in_words: int = 2**16

    # A tile is what one thread block sorts in shared memory: threads times items keys.
    tile_threads: int = 512
    tile_items: int = 9  # odd, so that threads working side by side use different banks
    tile_blocks: int = 3  # resident on each multiprocessor, which limits registers and memory
    crowded_bin: int = 32  # a power of two; a tile with a bin this full is merge-sorted instead
    cut_slack: int = 64  # a merge tile's border may be this many rows off its aim

    # Runs with so few rows for each multiprocessor are merge-sorted, which takes fewest launches.
    merge_sorted_rows_per_sm: int = 3 * 2**10
    merge_fan_in: int = 5  # the stretches that one of its passes merges
    least_tile_rows: int = 256  # shorter segments are merged from single rows, without tiles

    # Shorter runs are radix-sorted, which takes more passes but asks nothing of the host.
    least_rows_to_partition: int = 2**21
    # One block counts and moves a stripe of rows. Short stripes even out the blocks' work, and
    # long ones are quicker to plan.
    stripes_per_sm: int = 4
    least_stripe_rows: int = 2**15
    scatter_registers: int = 48  # in which a thread holds its rows, and a ticket for each

    # Transfers go through this many pinned buffers, each with a thread of its own.
    staging_lanes: int = 16
    staging_bytes: int = 16 * 2**20

    # The CPU device works through its keys in chunks. Smaller ones would stay in the cache, but
    # each NumPy call makes the threads queue for the GIL.
    cpu_chunk_rows: int = 2**19
