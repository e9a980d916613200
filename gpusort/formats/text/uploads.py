"""The first pass sends the text to a device, which counts its bytes.

A text that takes only a little of the device's memory then stays there, and is parsed from that
copy. So it crosses the bus once.
"""

from bisect import bisect_right
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from functools import cache, partial

import numpy as np

from gpusort.batches import Batch, Lane
from gpusort.batches.lane import BYTE, offsets_of
from gpusort.devices import Buffer, Device
from gpusort.formats.base import Job
from gpusort.formats.text.spans import Span, joined_parts
from gpusort.keys import Array
from gpusort.memory.pools import device_pool
from gpusort.parallel import Task, within

ByteCounts = dict[int, int]

_THREADS = 2  # one transfer fills the bus while the other begins or ends
_UPLOADS_AT_ONCE = _THREADS + 1
_LARGEST_UPLOAD = 2**28
_COUNTS_BYTES = 8 * 256  # on the device, at most, for each span
# A job weighs at least four times its text, and the copy stays only beside one that takes half.
_KEPT_SHARE = 8


class Uploads:
    def __init__(self, job: Job, text_bytes: int) -> None:
        self._job, self._device, self._text_bytes = job, job.group.devices[0], text_bytes
        capacity = self._capacity()
        self._upload_bytes = min(_LARGEST_UPLOAD, capacity // (_UPLOADS_AT_ONCE + 1))
        self._may_keep = _KEPT_SHARE * text_bytes <= capacity
        self._kept: list[Buffer] = []  # the whole text, or nothing
        self._starts: list[int] = []  # of those
        job.store.callback(self._kept.clear)

    def counted(
        self, spans: Iterable[Span], wanted: bytes
    ) -> Generator[tuple[Span, ByteCounts | None], None, None]:
        """For all spans of the text, in order. Those that the host must count have None."""
        if not self._upload_bytes:
            yield from ((span, None) for span in spans)
            return
        self._kept.clear()
        kept: list[Buffer] | None = [] if self._may_keep else None
        tasks = (Task(1, partial(self._count, own, wanted)) for own in self._grouped(spans))
        with (
            self._device.claiming(min(self._text_bytes, _UPLOADS_AT_ONCE * self._upload_bytes)),
            closing(within(_UPLOADS_AT_ONCE, tasks, _THREADS)) as uploads,
        ):
            for group, text, counts in uploads:
                if text is None:
                    kept = None
                    yield from ((span, None) for span in group)
                    continue
                if kept is not None:
                    kept.append(text)
                del text
                for span, own in zip(group, counts.tolist(), strict=True):
                    yield span, dict(zip(wanted, own, strict=True))
        self._kept += kept or ()
        self._starts = offsets_of(np.array([own.size for own in self._kept], int)).tolist()

    def make_way_for(self, weight: int) -> None:
        """The plan knows nothing of the copy, so that stays only if the job leaves it room."""
        if self._kept and 2 * weight > self._capacity():
            self._kept.clear()

    def joined(self, parts: Sequence[Span | bytes], device: Device) -> Buffer:
        """These, end to end, in a new buffer of a device that is `working`."""
        if not (self._kept and device.reaches(self._device)):
            return _upload(parts, device)
        literal = cache(lambda data: device.from_host(np.frombuffer(data, BYTE)))
        buffers: list[Buffer] = []
        for part in _merged(parts):
            buffers += [literal(part)] if isinstance(part, bytes) else self._pieces(part)
        pieces = [Batch(buffer.size, [Lane(buffer, 1)]) for buffer in buffers]
        # Even one piece is copied, since the parsers need a text that is aligned.
        (lane,) = (device.rows.join(pieces) if pieces[1:] else device.rows.fetch(pieces[0])).lanes
        device.synchronize()  # if the job fails, the first device frees what is being read
        assert lane is not None
        return lane.data

    def _capacity(self) -> int:
        """0 for CPU devices that have no memory of their own."""
        group = self._job.group
        pool = device_pool(group, len(group.devices), self._job.store.host)
        return pool.capacity if pool else 0

    def _grouped(self, spans: Iterable[Span]) -> Iterator[list[Span]]:
        """Many small files share one transfer and one launch."""
        group, size = list[Span](), 0
        for span in spans:
            if group and size + span.size + _COUNTS_BYTES > self._upload_bytes:
                yield group
                group, size = [], 0
            group.append(span)
            size += span.size + _COUNTS_BYTES
        if group:
            yield group

    def _count(self, spans: list[Span], wanted: bytes) -> tuple[list[Span], Buffer | None, Array]:
        device, borders = self._device, offsets_of(np.array([span.size for span in spans]))
        if borders[-1] > self._upload_bytes:  # a very long line
            return spans, None, borders[:0]
        with self._job.timeline.span("read"), device.working(None):
            text = _upload(spans, device)
            return spans, text, device.text.count_bytes(text, borders, wanted)

    def _pieces(self, wanted: range) -> Iterator[Buffer]:
        position = wanted.start
        while position < wanted.stop:
            index = bisect_right(self._starts, position) - 1
            first, stop = self._starts[index], min(wanted.stop, self._starts[index + 1])
            yield self._kept[index][position - first : stop - first]
            position = stop


def _upload(parts: Sequence[Span | bytes], device: Device) -> Buffer:
    size, read = joined_parts(parts)
    return device.upload(size, BYTE, read)


def _merged(parts: Sequence[Span | bytes]) -> list[range | bytes]:
    """Spans become their places in the job's whole text, where neighbours are one."""
    merged: list[range | bytes] = []
    for part in parts:
        own = part if isinstance(part, bytes) else part.in_whole_text
        last = merged[-1] if merged else None
        if isinstance(own, range) and isinstance(last, range) and last.stop == own.start:
            merged[-1] = range(last.start, own.stop)
        else:
            merged.append(own)
    return merged
