"""Compressing and decompressing pages that lie on a device.

A device gives each page to a few of its threads. So it is quick only with many small pages, and the
host's cores take the large ones, and the codecs that the device lacks.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gpusort.batches.lane import BYTE, INDEX, offsets_of
from gpusort.devices.base import joined_reader, reader_of
from gpusort.devices.buffers import Buffer
from gpusort.devices.pages import decompressing
from gpusort.devices.pages.base import PagePrimitives, Placed, UnusualPagesError
from gpusort.keys import Array
from gpusort.parallel import Task, within

_BUNDLE_BYTES = 2**23  # of small pages, that go through the host together
PAGE_COPIES_ON_HOST = 2  # as it comes and as it goes


class Means(NamedTuple):
    """What the pages of one batch may use."""

    device_bytes: int
    host_bytes: int
    threads: int
    largest_page: int  # that the device takes


def decompressed(
    pages: PagePrimitives, codec: str, sources: Array, sizes: Array, means: Means
) -> Placed:
    """Raises UnusualPagesError unless each comes out with its size."""
    device = pages.device

    def on_device(chosen: Array) -> Placed:
        targets = pages.reserve(sizes[chosen])
        if not decompressing.decompress(pages, codec, sources[chosen], targets.spans):
            raise UnusualPagesError
        return targets

    def on_host(number: int, data: Array) -> pa.Buffer:
        # pyarrow does not notice when Snappy leaves the end of its buffer as it was.
        if codec == "snappy" and _snappy_size(data) != sizes[number]:
            raise UnusualPagesError
        try:
            return pa.decompress(data, sizes[number], codec)
        except (OSError, pa.ArrowInvalid):
            raise UnusualPagesError from None

    efforts = np.maximum(sizes, sources["size"])
    if codec == "snappy":  # what it could not compress takes no time to check
        efforts = np.abs(sizes - sources["size"])
    with device.working("parse"):
        room = partial(decompressing.scratch_bytes, codec)
        by_device, for_host = _on_device(sources, sizes, efforts, means, room, on_device)
    if PAGE_COPIES_ON_HOST * sizes[for_host].max(initial=0) > means.host_bytes:
        raise UnusualPagesError
    return _with_host(pages, by_device, for_host, sizes, means, on_host)


def compressed(pages: PagePrimitives, codec: str, sources: Array, means: Means) -> Placed:
    """For a codec that the device lacks, the `means` must let it take no page."""

    def on_device(chosen: Array) -> Placed:
        return pages.compress(codec, sources[chosen])

    def on_host(_: int, data: Array) -> pa.Buffer:
        return pa.compress(data, "lz4_raw" if codec == "lz4" else codec)

    sizes = sources["size"]
    with pages.device.working("format"):
        room = partial(pages.compression_room, codec)
        by_device, for_host = _on_device(sources, sizes, sizes, means, room, on_device)
    return _with_host(pages, by_device, for_host, sizes, means, on_host)


def _on_device(
    sources: Array,
    sizes: Array,
    efforts: Array,
    means: Means,
    room: Callable[[Array], int],
    convert: Callable[[Array], Placed],
) -> tuple[Placed, Array]:
    """All the spans, and the numbers of those that are still the sources and left to the host."""
    spans, buffers = sources.copy(), list[Buffer]()
    is_left = (efforts > means.largest_page) | (sizes == 0)

    def take(chosen: Array) -> None:
        if room(sizes[chosen]) <= means.device_bytes:
            spans[chosen], own = convert(chosen)
            buffers.extend(own)
        elif room(sizes[chosen[:1]]) > means.device_bytes:
            is_left[chosen] = True
        else:
            for half in np.array_split(chosen, 2):
                take(half)

    # The largest go first, since the last page to end holds up all the others.
    chosen = np.flatnonzero(~is_left)
    if chosen.size:
        take(chosen[np.argsort(-sizes[chosen], kind="stable")])
    return Placed(spans, buffers), np.flatnonzero(is_left)


def _with_host(
    pages: PagePrimitives,
    placed: Placed,
    numbers: Array,
    sizes: Array,
    means: Means,
    convert: Callable[[int, Array], pa.Buffer],
) -> Placed:
    device, (spans, buffers) = pages.device, placed

    def pass_through(bundle: Array) -> Buffer:
        with device.working(None):
            data = device.to_host(pages.joined(spans[bundle]))
        pieces = np.split(data, offsets_of(spans["size"][bundle])[1:-1])
        results = [np.frombuffer(own, BYTE) for own in map(convert, bundle.tolist(), pieces)]
        read = joined_reader([(own.size, reader_of(own)) for own in results])
        result_sizes = np.array([own.size for own in results], INDEX)
        with device.working(None):
            buffer = device.upload(int(result_sizes.sum()), BYTE, read)
            spans[bundle] = pages.spans_in(buffer, result_sizes)
        return buffer

    def tasks() -> Iterator[Task[Buffer]]:
        step = min(_BUNDLE_BYTES, means.host_bytes // (2 * PAGE_COPIES_ON_HOST))
        bundles = offsets_of(sizes[numbers])[:-1] // step
        for bundle in np.split(numbers, np.flatnonzero(np.diff(bundles)) + 1):
            yield Task(
                PAGE_COPIES_ON_HOST * int(sizes[bundle].sum()), partial(pass_through, bundle)
            )

    if not numbers.size:
        return placed
    return Placed(spans, [*buffers, *within(means.host_bytes, tasks(), means.threads)])


def _snappy_size(data: Array) -> int:
    """The varint at its start."""
    size = 0
    for place, byte in enumerate(data[:5].tolist()):
        size |= (byte & 127) << 7 * place
        if byte < 128:
            break
    return size
