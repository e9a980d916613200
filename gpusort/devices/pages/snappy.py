"""Decompressing Snappy with our own kernels.

nvCOMP's faults on damaged pages, which costs the process its CUDA context, and gives a page of any
size to one block of threads. So we first check each page's elements, which is a quick walk. The
walk also finds the blocks of 64 KiB that most writers compress apart, and they are copied at once.
"""

import numpy as np

from gpusort.batches.lane import offsets_of
from gpusort.devices.pages.base import SPAN, PagePrimitives, struct_of
from gpusort.keys import Array

# As in page_snappy.cu.
_STREAM = struct_of(("source", SPAN), ("target", SPAN), "first_block", "has_failed")
_BLOCK, _BLOCK_BYTES = struct_of("source", "target", "size"), 2**16


def decompress(pages: PagePrimitives, sources: Array, targets: Array) -> bool:
    """Returns whether each span has filled its target exactly."""
    streams, firsts = (
        np.zeros(sources.size, _STREAM),
        offsets_of(targets["size"] // _BLOCK_BYTES + 1),
    )
    streams["source"], streams["target"], streams["first_block"] = sources, targets, firsts[:-1]
    posted, blocks = pages.post(streams), pages.zeros(int(firsts[-1]), _BLOCK)
    pages.launch("cut_blocks", streams.size * pages.team, posted, streams.size, blocks)
    if pages.read(posted)["has_failed"].any():
        return False
    pages.launch("copy_blocks", blocks.size * pages.team, blocks, blocks.size)
    return True
