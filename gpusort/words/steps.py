"""The multi-device merge sort: encode, make runs, split, merge, verify.

Device i loads the i-th of G equal shards of the input, and ends with the i-th of G equal shares
of the result. Each step frees the buffers of the one before, so a device holds two at most.
"""

# The steps are defined anew in every sort, which should not pay for their annotations.
from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from functools import reduce
from itertools import accumulate, pairwise
from typing import TypeVar

from gpusort.devices import Audit, Buffer, Device, DeviceGroup, Numbering, WordRun
from gpusort.devices.base import MOST_RADIX_WIDTH, Pending
from gpusort.keys import Array, Codec, KeyType, Survey
from gpusort.words.ends import Sink, Source
from gpusort.words.plan import Request, equal_shares
from gpusort.words.progress import Tracker
from gpusort.words.split import cuts_behind, split
from gpusort.words.verify import verify, verify_borders, verify_sizes

T = TypeVar("T")


class MergeSort:
    """One sort on the first `count` devices of a group. Its costs end up in their ledgers."""

    def __init__(
        self, group: DeviceGroup, count: int, source: Source, request: Request, tracker: Tracker
    ) -> None:
        self.group, self.count, self.source = group, count, source
        self.request, self.tracker = request, tracker
        unit = request.segment_rows or 1  # a device takes whole segments, and then merges nothing
        self.borders = [unit * border for border in equal_shares(source.rows // unit, count)]
        self.surveys: dict[int, Pending[Survey]] = {}  # of each device's shard

    def run(self, sink: Sink) -> None:
        # A lone device stays active throughout, which a small sort feels.
        with self.group.devices[0].active() if self.count == 1 else nullcontext():
            self._run(sink)

    def _run(self, sink: Sink) -> None:
        codec, runs = self.make_runs()
        windows = [
            sink.window(device, start, stop)
            for device, (start, stop) in zip(self.group.devices, pairwise(self.borders))  # noqa: B905
        ]
        merged = self.merge(runs, codec, windows)
        verify_sizes(merged, self.borders)
        shares, audits = self._decode(merged, codec, windows)
        if not self.request.segment_rows:
            verify_borders(audits)
        verify(audits, [pending() for pending in self.surveys.values()])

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
        return Numbering.of(codec, self.first_row(i))

    def first_row(self, i: int) -> int:
        return 0 if self.request.segment_rows else self.borders[i]

    def load(self, i: int, device: Device) -> Buffer:
        return self.source.load(device, self.borders[i], self.borders[i + 1], self.tracker.tick)

    def choose_codec(self, survey: Survey) -> Codec:
        source, request, tuning = self.source, self.request, self.group.tuning
        key_type, rows, segment_rows = source.key_type, source.rows, request.segment_rows
        codec = Codec.fit(
            key_type, survey, rows, descending=request.descending, indices=request.indices
        )
        # Rows in the words speed up a partition, but a radix sort would need passes for them.
        if not request.indices or rows // self.count < tuning.least_rows_to_partition:
            return codec
        if segment_rows:
            pays = segment_rows >= tuning.least_segment_rows_in_words
        else:
            pays = codec.width > MOST_RADIX_WIDTH
        return codec.with_rows_in_words(segment_rows or rows) if pays else codec

    def encode(self) -> tuple[Codec, list[WordRun]]:
        """From the source to encoded shards."""
        source, request = self.source, self.request
        segment_rows = request.segment_rows

        def read(i: int, device: Device) -> Buffer:
            bits, first_row = self.load(i, device), self.first_row(i) if request.indices else None
            with device.ledger.phase("encode"):
                self.surveys[i] = device.survey(bits, source.key_type, first_row, segment_rows)
            return bits

        shards = self.each("read", read, barrier=False)
        survey = reduce(Survey.joined, [pending() for pending in self.surveys.values()])
        codec = self.choose_codec(survey)
        if codec.is_identity:
            return codec, [WordRun(bits) for bits in shards]

        def encode(i: int, device: Device) -> WordRun:
            return device.encode(shards[i], codec, self.first_row(i), segment_rows)

        return codec, self.each("encode", encode, barrier=False)

    def make_runs(self) -> tuple[Codec, list[WordRun]]:
        """From the source to sorted shards."""
        codec, shards = self.encode()

        def sort(i: int, device: Device) -> WordRun:
            numbering = self.numbering(i, codec)
            return device.sort(shards[i], codec.width, numbering, self.request.segment_rows)

        return codec, self.each("runs", sort, barrier=False)

    def merge(
        self, runs: list[WordRun], codec: Codec, windows: list[Buffer | None]
    ) -> list[WordRun]:
        """From runs to sorted shares. May empty `runs`, to free their memory."""
        if self.count == 1 or self.request.segment_rows:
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
        def decode(i: int, device: Device) -> tuple[Buffer, Pending[Audit]]:
            run = runs[i]
            share = windows[i] or result_in(run, codec) or device.allocate(run.size, codec.result)
            return share, device.decode(run, codec, share, self.request.segment_rows)

        decoded = self.each("verify", decode, barrier=False)
        return [share for share, _ in decoded], [pending() for _, pending in decoded]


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
