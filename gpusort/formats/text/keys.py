"""A text's keys on a device. Where the evidence leaves doubt, the host reads the column."""

import threading
from collections.abc import Callable, Iterator
from functools import partial, reduce
from itertools import pairwise
from typing import NamedTuple, TypeVar

import pyarrow as pa

from gpusort.batches import Batch, Lane
from gpusort.batches.columns import column_of
from gpusort.batches.lane import INDEX
from gpusort.by import SortKey
from gpusort.devices import Buffer, Device
from gpusort.formats.base import Job, Share
from gpusort.formats.text.sample import Sample
from gpusort.keys import Array
from gpusort.keys.collation import collating_cost
from gpusort.keys.fields import BytesField, null_field, number_field
from gpusort.limits import LEAST_HOST_BYTES
from gpusort.parallel import Task, within
from gpusort.text.date_patterns import is_only_an_order
from gpusort.text.dialect import Dialect
from gpusort.text.json import Json
from gpusort.text.keys import Reading, text_reading
from gpusort.text.leading_zeros import has_leading_zeros
from gpusort.text.plain import DAY, PLACES, Evidence, Token
from gpusort.text.plain_dates import DateMark, DateRules

T = TypeVar("T")

_READING_COST = 64  # on the host, for each byte of the cells, at worst
_LARGEST_CHUNK = 2**22


class KeyLanes(NamedTuple):
    """All that a device has made of a key's cells, before their type is known."""

    nulls: Lane[Buffer] | None
    cells: Lane[Buffer] | None
    values: Lane[Buffer] | None = None  # what the cells stand for, if they are JSON's tokens
    plain_nulls: Lane[Buffer] | None = None
    wholes: Lane[Buffer] | None = None
    fractions: Lane[Buffer] | None = None


def key_lanes(examined: Batch[Buffer], number: int) -> KeyLanes:
    """Of one key, in a batch that has the records and then the KeyLanes of each."""
    count = len(KeyLanes._fields)
    return KeyLanes(*examined.lanes[1 + count * number : 1 + count * (number + 1)])


class KeyForm(NamedTuple):
    """How a key is made of what a device has read. It is the same for all batches of a job."""

    type: str = "text"
    step: int = 1  # between any two whole parts
    places: int = 0  # the most digits in a fraction
    date_rules: DateRules = DateRules()
    follows_date_format: bool = False


class KeyFinding(NamedTuple):
    """What one portion of a shared job's input tells of a key."""

    portion: int  # so that no two are alike, since their counts add up
    evidence: Evidence
    most_typed: float  # of its cells, that could be numbers or dates
    may_be_months: bool
    has_leading_zeros: bool


class TextKey:
    """If it `needs_whole_column`, it `gather`s all batches' evidence to `choose` a form."""

    def __init__(
        self, key: SortKey, dialect: Dialect, job: Job, most_rows: int, *, drops_ties: bool = False
    ) -> None:
        self.key, self.drops_ties, self._dialect, self._job = key, drops_ties, dialect, job
        self.needs_whole_column = dialect.needs_whole_column(key)
        self.evidence, self.sample = Evidence(), Sample(most_rows)
        self.form = KeyForm()
        self._lock = threading.Lock()
        self._has_leading_zeros = False  # known only where it matters
        self._findings: list[KeyFinding] = []  # of all portions, in place of the sample
        self._examined_by = DateRules.of(job.spec)
        self._reading: Reading | None = None  # the host's, of the cells as they are written

    @property
    def type(self) -> str:
        return self.form.type

    @property
    def is_empty(self) -> bool:
        """Whether it was examined, and has only nulls."""
        return self.needs_whole_column and not (self.evidence.present or self.evidence.tokens)

    def examine(self, lanes: KeyLanes, rows: int, device: Device) -> tuple[KeyLanes, Evidence]:
        kind, values, tokens = self._dialect.key_type(self.key), lanes.cells, 0
        assert values is not None
        if isinstance(self._dialect, Json):
            values, tokens = device.text.unquote(values, rows)
            lanes = lanes._replace(values=values)
            if kind is None and tokens not in (0, Token.NUMBER):
                kind = "text"
        if kind == "text":
            return lanes, Evidence(tokens=tokens)
        lanes, evidence = _read_plain(lanes, rows, self._examined_by, device)
        return lanes, evidence._replace(tokens=tokens)

    def gather(self, lanes: KeyLanes, found: Evidence, rows: int, seed: int, share: Share) -> None:
        """Of one batch, on any thread. The host sees what the device's evidence does not tell."""
        with self._lock:
            self.evidence = self.evidence.joined(found)
        is_inferred = self._dialect.key_type(self.key) is None
        if not found.present or not is_inferred or isinstance(self._dialect, Json):
            return
        assert lanes.cells is not None
        self.sample.draw(lanes.cells, seed, share.device)
        cells = Batch(rows, [None, lanes.cells])
        minds_zeros = self.drops_ties and found.numbers == found.present
        if minds_zeros and any(self._on_host(cells, has_leading_zeros, share)):
            self._has_leading_zeros = True

    def finding(self, portion: int) -> KeyFinding:
        """Once it has gathered the evidence of that portion."""
        evidence, sample = self.evidence, self.sample
        most_typed = evidence.present * (sample.most_typed() if evidence.others else 1.0)
        may_be_months = not evidence.numbers or sample.may_be_months()
        return KeyFinding(portion, evidence, most_typed, may_be_months, self._has_leading_zeros)

    def go_by(self, findings: list[KeyFinding]) -> None:
        """Those of all portions, in place of what it would gather."""
        self._findings = findings
        self.evidence = reduce(Evidence.joined, (own.evidence for own in findings), Evidence())
        self._has_leading_zeros = any(own.has_leading_zeros for own in findings)

    def choose(self) -> bool:
        """Set the form from the evidence. False if the host must choose instead."""
        if (form := self._plain_form(self.evidence)) is not None:
            self.form = form
        return form is not None

    def adopt(self, reading: Reading) -> None:
        """The host's choice."""
        self._reading = reading
        self.form = KeyForm(reading.type, follows_date_format=reading.follows_date_format)

    def suits(self, more: Evidence) -> bool:
        """Whether its form would do for these further cells too. Any can be taken as text."""
        return self.type == "text" or self._plain_form(self.evidence.joined(more)) == self.form

    def to_key(self, lanes: KeyLanes, rows: int, share: Share) -> Batch[Buffer]:
        key, form = self.key, self.form
        if self._reading is not None:
            return self._by_host(Batch(rows, [lanes.nulls, lanes.cells]), self._reading, share)
        if form.type == "text":
            fields = null_field(0, key), BytesField(1, key.descending)
            strings = Batch(rows, [lanes.nulls, lanes.values or lanes.cells], fields)
            return self._by_host(strings, text_reading(key), share) if key.collates else strings
        if form.type == "date" and form.date_rules != self._examined_by:
            with share.device.working("parse"):
                lanes, _ = _read_plain(lanes, rows, form.date_rules, share.device)
        whole = number_field(1, INDEX, key, step=form.step)
        fraction = number_field(2, INDEX, key, step=10 ** (PLACES - form.places))
        plain = [lanes.plain_nulls, lanes.wholes, lanes.fractions]
        return Batch(rows, plain, [null_field(0, key), whole, fraction])

    def _plain_form(self, evidence: Evidence) -> KeyForm | None:
        spec, kind = self._job.spec, self._dialect.key_type(self.key)
        decimal = spec.decimal
        if isinstance(self._dialect, Json):
            is_one_kind = evidence.tokens in (Token.STRING, Token.NUMBER, Token.BOOLEAN)
            if spec.date_format or not is_one_kind:
                return None
            if evidence.tokens == Token.NUMBER:
                kind, decimal = kind or "number", "."
            kind = kind or "text"
        if kind == "text":
            return KeyForm()
        date_format = spec.date_format if kind in (None, "date") else None
        if date_format and not is_only_an_order(date_format):
            return None
        if kind != "date" and evidence.is_numbers(decimal, self._dialect.trusts_point):
            if kind is None:
                may_be_months = evidence.places == 4 and self._may_be_months()
                if may_be_months or self._has_leading_zeros:
                    return None
            return KeyForm(kind or "number", places=evidence.places)
        if kind in (None, "date") and (form := self._date_form(evidence)):
            return form
        if kind is None and not date_format and (not evidence.present or self._is_text()):
            return KeyForm()
        return None

    def _may_be_months(self) -> bool:
        if not self._findings:
            return self.sample.may_be_months()
        return all(own.may_be_months for own in self._findings)

    def _is_text(self) -> bool:
        if not self._findings:
            return self.sample.is_text()
        return 2 * sum(own.most_typed for own in self._findings) < self.evidence.present

    def _date_form(self, evidence: Evidence) -> KeyForm | None:
        """None unless all cells are plain dates, which can be read in only one way."""
        spec, marks, is_month_first = self._job.spec, evidence.date_marks, None
        own_mark = DateMark.DOTS if "." in (spec.date_format or "") else DateMark.SLASHES
        follows_format = bool(spec.date_format and marks & own_mark)
        if follows_format:
            is_month_first = self._examined_by.is_month_first
            if is_month_first and own_mark == DateMark.DOTS:
                return None  # devices read dotted dates only with the day first
        if (rules := evidence.date_rules(is_month_first, spec.first_year)) is None:
            return None
        step = 1 if marks & DateMark.TIME else DAY
        return KeyForm("date", step, evidence.places, rules, follows_format)

    def _by_host(self, cells: Batch[Buffer], reading: Reading, share: Share) -> Batch[Buffer]:
        device = share.device

        def read(chunk: pa.Array) -> Batch[Buffer]:
            key = reading.read(chunk)
            with device.working(None):
                return device.rows.upload(key)

        keys = self._on_host(cells, read, share)
        with device.working("parse"):
            return device.rows.join(keys)

    def _on_host(
        self, cells: Batch[Buffer], read: Callable[[pa.Array], T], share: Share
    ) -> list[T]:
        """What the host's threads make of the cells, a chunk at a time."""
        device, (host_bytes, threads, _) = share.device, share.allowance
        store = self._job.store

        def read_chunk(chunk: Batch[Buffer]) -> T:
            cost = collating_cost(self.key) * chunk.nbytes
            if cost > max(store.host.limit, LEAST_HOST_BYTES):
                raise store.refusal(f"A cell of the column {self.key.column!r}", cost)
            with self._job.timeline.span("read"):
                return read(_download(chunk, device))

        tasks = (
            Task(_READING_COST * own.nbytes, partial(read_chunk, own))
            for own in in_chunks(cells, share)
        )
        return list(within(host_bytes, tasks, threads))


def _read_plain(
    lanes: KeyLanes, rows: int, rules: DateRules, device: Device
) -> tuple[KeyLanes, Evidence]:
    """Lanes of zeros are left out."""
    values = lanes.values or lanes.cells
    assert values is not None
    plain, evidence = device.text.read_plain(values, rows, rules)
    nulls, wholes, fractions = plain.lanes
    nulls, fractions = nulls if evidence.nulls else None, fractions if evidence.places else None
    return lanes._replace(plain_nulls=nulls, wholes=wholes, fractions=fractions), evidence


def _download(cells: Batch[Buffer], device: Device) -> pa.Array:
    with device.working(None):
        return as_cells(device.rows.download(cells))


def in_chunks(cells: Batch[Buffer], share: Share) -> Iterator[Batch[Buffer]]:
    """Small enough that each of the host's threads can read one."""
    device, (host_bytes, threads, _) = share.device, share.allowance
    size = max(1, min(_LARGEST_CHUNK, host_bytes // (_READING_COST * threads)))
    if cells.nbytes <= size:
        yield cells
        return
    with device.working("parse"):
        borders = device.rows.cut(cells, None, size)[0].tolist()
    for start, stop in pairwise(borders):
        with device.working("parse"):
            chunk = device.rows.slice(cells, start, stop)
        yield chunk


def as_cells(lanes: Batch[Array]) -> pa.Array:
    """From the lanes of their nulls and their bytes."""
    return column_of(pa.large_binary()).from_lanes(lanes.rows, iter(lanes.lanes), False)
