"""The multi-device merge sort: encode, make runs, split, merge, verify.

Device i loads the i-th of G equal shards of the input, and ends with the i-th of G equal shares
of the result. Each step frees the buffers of the one before, so a device holds two at most.
"""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from itertools import accumulate, pairwise
from typing import TypeVar

from gpusort.devices import Audit, Buffer, Device, DeviceGroup, Numbering, WordRun
from gpusort.devices.base import PendingSurvey
from gpusort.keys import Array, Carry, Codec, KeyType
from gpusort.words.codecs import choose_codec
from gpusort.words.ends import Sink, Source
from gpusort.words.plan import Request, equal_shares
from gpusort.words.progress import Tracker
from gpusort.words.split import cuts_behind, split
from gpusort.words.verify import verify, verify_borders, verify_sizes

T = TypeVar("T")

_GLANCE_ROWS = 2**11


class MergeSort:
    """One sort on the first `count` devices of a group. Its costs end up in their ledgers."""

    def __init__(
        self, group: DeviceGroup, count: int, source: Source, request: Request, tracker: Tracker
    ) -> None:
        self.group, self.count, self.source = group, count, source
        self.request, self.tracker = request, tracker
        unit = request.segment_rows or 1  # a device takes whole segments, and then merges nothing
        self.borders = [unit * border for border in equal_shares(source.rows // unit, count)]

    def run(self, sink: Sink) -> None:
        # A lone device stays active throughout, which a small sort feels.
        with self.group.devices[0].active() if self.count == 1 else nullcontext():
            self._run(sink)

    def _run(self, sink: Sink) -> None:
        windows = [
            sink.window(device, start, stop)
            for device, (start, stop) in zip(self.group.devices, pairwise(self.borders))  # noqa: B905
        ]
        surveys, codec, runs = self._encode()
        merged = self.sort(runs, codec, windows)
        verify_sizes(merged, self.borders)
        shares, audits = self._decode(merged, codec, windows)
        if not self.request.segment_rows:
            verify_borders(audits)
        verify(audits, [survey() for survey in surveys])

        def write(i: int, device: Device) -> None:
            if windows[i] is None:
                sink.store(device, self.borders[i], shares[i], self.tracker.tick)

        if None in windows:
            self.each("write", write, barrier=False)  # a sink waits for its own transfers

    def each(
        self, phase: str, step: Callable[[int, Device], T], *, barrier: bool = True
    ) -> list[T]:
        """Run a step on every device, booked under `phase`."""

        def timed(i: int, device: Device) -> T:
            with device.ledger.phase(phase):
                return step(i, device)

        self.tracker.begin(phase)
        if self.count == 1 and not barrier:
            return [timed(0, self.group.devices[0])]
        return self.group.on_each(self.count, timed, barrier=barrier)

    def numbering(self, i: int, codec: Codec) -> Numbering | None:
        """That of the rows of device i, if the codec carries them."""
        if codec.carry is Carry.ROW and codec.value is not None:
            return Numbering(codec.value, self._first_row(i))
        return None

    def _first_row(self, i: int) -> int:
        return 0 if self.request.segment_rows else self.borders[i]

    def _encode(self) -> tuple[Sequence[PendingSurvey], Codec, list[WordRun]]:
        source, borders, request = self.source, self.borders, self.request
        # A glance at a few keys may settle the codec. The sort is then queued during the surveys.
        glances: list[PendingSurvey] = []

        def read(i: int, device: Device) -> tuple[Buffer, PendingSurvey]:
            bits = source.load(device, borders[i], borders[i + 1], self.tracker.tick)
            with device.ledger.phase("encode"):
                first_row = self._first_row(i) if request.indices else None
                if i == 0 and bits.size >= self.group.tuning.least_rows_to_glance:
                    glances.append(device.survey(bits[:_GLANCE_ROWS], source.key_type, first_row))
                return bits, device.survey(bits, source.key_type, first_row, request.segment_rows)

        shards, surveys = zip(*self.each("read", read, barrier=False), strict=True)
        codec = choose_codec(source, request, [*glances, *surveys], self.group.tuning)
        if codec.is_identity:
            return surveys, codec, [WordRun(bits) for bits in shards]

        def encode(i: int, device: Device) -> WordRun:
            return device.encode(shards[i], codec, self._first_row(i), request.segment_rows)

        return surveys, codec, self.each("encode", encode, barrier=False)

    def sort(
        self, runs: list[WordRun], codec: Codec, windows: list[Buffer | None]
    ) -> list[WordRun]:
        """From encoded shards to sorted shares. May empty `runs`, to free their memory."""
        segment_rows = self.request.segment_rows

        def make_run(i: int, device: Device) -> WordRun:
            return device.sort(runs[i], codec.width, self.numbering(i, codec), segment_rows)

        runs[:] = self.each("runs", make_run, barrier=False)
        if self.count == 1 or segment_rows:
            return runs
        verify_sizes(runs, self.borders)
        self.group.fence(self.count)
        targets = windows if codec.words_are_result else [None] * self.count
        if not (self.group.all_reach(self.count) and self.group.devices[0].selects_rows):
            pieces = self._hand_out(runs)
            return self.each("merge", lambda i, device: device.merge(pieces[i], targets[i]))

        def merge(i: int, device: Device) -> WordRun:
            return device.merge(runs, targets[i], range(*self.borders[i : i + 2]))

        # A result that has its place needs no more memory, so the runs may stay. Then a device
        # can verify its share while others still read its run.
        needs_memory = None in windows
        shares = self.each("merge", merge, barrier=needs_memory)
        if self.group.devices[0].ledger.is_open:
            self._book_exchange(runs, cuts_behind(self.group, runs, shares))
        if needs_memory:
            runs.clear()
        return shares

    def _hand_out(self, runs: list[WordRun]) -> list[list[WordRun]]:
        """The piece of run j that belongs to device i, within its reach, at [i][j]."""
        self.tracker.begin("split")
        lead = self.group.devices[0]
        with lead.active(), lead.ledger.phase("split"):
            cuts = split(self.group, runs, self.count)
        self._book_exchange(runs, cuts)
        pieces = [list(map(WordRun.part, runs, *ends)) for ends in pairwise(cuts.tolist())]
        runs.clear()
        if self.group.all_reach(self.count):
            return pieces
        return self.each("exchange", lambda i, device: _fetched(device, pieces[i]))

    def _book_exchange(self, runs: list[WordRun], cuts: Array) -> None:
        row_bytes = sum(dtype.itemsize for dtype in runs[0].dtypes if dtype is not None)
        for i, (starts, stops) in enumerate(pairwise(cuts)):
            taken = stops - starts
            self.group.devices[i].ledger.received_bytes = int(taken.sum() - taken[i]) * row_bytes

    def _decode(
        self, runs: list[WordRun], codec: Codec, windows: list[Buffer | None]
    ) -> tuple[list[Buffer], list[Audit]]:
        def decode(i: int, device: Device) -> tuple[Buffer, Audit]:
            run = runs[i]
            share = windows[i] or result_in(run, codec) or device.allocate(run.size, codec.result)
            return share, device.decode(run, codec, share, self.request.segment_rows)

        decoded = self.each("verify", decode, barrier=False)
        return [share for share, _ in decoded], [audit for _, audit in decoded]


def sort_bits(device: Device, bits: Buffer, key_type: KeyType, *, descending: bool) -> Buffer:
    """The same steps for keys that lie on one device. They are spoilt, and nothing is verified."""
    survey = device.survey(bits, key_type, None)()
    codec = Codec.fit(key_type, survey, bits.size, descending=descending, indices=False)
    run = device.sort(device.encode(bits, codec), codec.width)
    result = result_in(run, codec)
    if result is None:
        result = device.allocate(run.size, codec.result)
        device.decode(run, codec, result)
    return result


def _fetched(device: Device, pieces: list[WordRun]) -> list[WordRun]:
    """Copies of all the pieces, even of those within reach, so that every run can be freed."""
    borders = list(accumulate((piece.size for piece in pieces), initial=0))
    # One block, since it is then the size of one that the device has just freed.
    block = device.allocate_like(pieces[0], borders[-1])
    copies = [block.part(start, stop) for start, stop in pairwise(borders)]
    for piece, copy in zip(pieces, copies, strict=True):
        device.fetch(piece.words, copy.words)
        if piece.values and copy.values:
            device.fetch(piece.values, copy.values)
    return copies


def result_in(run: WordRun, codec: Codec) -> Buffer | None:
    """The buffer of a sorted run that already holds the result, if one does."""
    if codec.words_are_result:
        return run.words
    return run.values if run.values and run.values.dtype == codec.result else None
