"""Decompressing Snappy and zstd with our own kernels, which check every length and offset.

nvCOMP's do not. On damaged pages they fault, which costs the process its CUDA context, or they
report success for a page that copies whatever lies before it in memory, such as another job's rows.
"""

import numpy as np

from gpusort.batches.lane import BYTE, offsets_of
from gpusort.devices.pages.base import SPAN, PagePrimitives, struct_of
from gpusort.keys import Array

# As in page_snappy.cu, page_zstd.cu and zstd_blocks.cuh.
_SNAPPY_STREAM = struct_of(("source", SPAN), ("target", SPAN), "first_block", "has_failed")
_SNAPPY_BLOCK, _SNAPPY_BLOCK_BYTES = struct_of(("source", SPAN), "target", "size"), 2**16
_ZSTD_STREAM = struct_of(("source", SPAN), ("target", SPAN), "literals", "has_failed")
_ZSTD_BLOCK_BYTES = 2**17


def decompress(pages: PagePrimitives, codec: str, sources: Array, targets: Array) -> bool:
    """Returns whether each span has filled its target exactly."""
    return (_zstd if codec == "zstd" else _snappy)(pages, sources, targets)


def scratch_bytes(codec: str, sizes: Array) -> int:
    """For pages that decompress to these sizes."""
    return int(_literal_sizes(sizes).sum()) if codec == "zstd" else 0


def _snappy(pages: PagePrimitives, sources: Array, targets: Array) -> bool:
    """A quick walk checks each page, and finds the blocks of 64 KiB that most writers compress
    apart. Those are then copied at once, so a large page does not wait for one team."""
    streams = np.zeros(sources.size, _SNAPPY_STREAM)
    firsts = offsets_of(targets["size"] // _SNAPPY_BLOCK_BYTES + 1)
    streams["source"], streams["target"], streams["first_block"] = sources, targets, firsts[:-1]
    posted, blocks = pages.post(streams), pages.zeros(int(firsts[-1]), _SNAPPY_BLOCK)
    pages.launch("cut_blocks", streams.size * pages.team, posted, streams.size, blocks)
    if pages.read(posted)["has_failed"].any():
        return False
    pages.launch("copy_blocks", blocks.size * pages.team, blocks, blocks.size)
    return True


def _zstd(pages: PagePrimitives, sources: Array, targets: Array) -> bool:
    streams, sizes = np.zeros(sources.size, _ZSTD_STREAM), _literal_sizes(targets["size"])
    literals = pages.device.allocate(int(sizes.sum()), BYTE)
    streams["source"], streams["target"] = sources, targets
    streams["literals"] = pages.spans_in(literals, sizes)["address"]
    posted = pages.post(streams)
    pages.launch("decompress_zstd", streams.size * pages.team, posted, streams.size)
    return not pages.read(posted)["has_failed"].any()


def _literal_sizes(sizes: Array) -> Array:
    most: Array = np.minimum(sizes, _ZSTD_BLOCK_BYTES)
    return most
