"""What every task knows of its job, and how it opens the input."""

import hashlib
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial

from gpusort.devices import DeviceGroup
from gpusort.figures.metrics import Costs, summarise_job
from gpusort.figures.progress import Meter
from gpusort.figures.timeline import Timeline
from gpusort.formats.base import Job, Reader, Writer
from gpusort.formats.convert.writers import writer_for
from gpusort.formats.input import SourceChangedError, kept_open
from gpusort.formats.portion import Portion
from gpusort.formats.readers import open_reader
from gpusort.formats.result_names import ResultForm
from gpusort.memory.store import Store
from gpusort.pipeline.attempt import with_small_ones_held
from gpusort.pipeline.places import settle_job
from gpusort.sharing.folder import SharedFolder
from gpusort.sharing.reports import PLAN, SharedPlan, Work
from gpusort.spec import FormatName, SortSpec
from gpusort.storage.destinations import Destination
from gpusort.storage.drafts import Series
from gpusort.storage.drafts.base import Target
from gpusort.storage.sources import Source, unchanged


@dataclass(frozen=True)
class SharedJob:
    """One is made for each task, when that begins."""

    find_sources: Callable[[], Sequence[Source]]
    destination: Destination
    spec: SortSpec
    folder: SharedFolder
    draft_owner: str
    worker: str
    group: DeviceGroup
    meter: Meter
    timeline: Timeline = field(default_factory=Timeline)
    began: float = field(default_factory=time.time)

    @cached_property
    def plan(self) -> SharedPlan:
        return self.folder.load(PLAN, SharedPlan)

    @cached_property
    def sources(self) -> list[Source]:
        """Those that the plan found. Files that have come since then are left out."""
        planned = dict(self.plan.sources)
        sources = [own for own in self.find_sources() if digests_of(own)[0] in planned]
        for source in sources:
            name, version = digests_of(source)
            if planned[name] != version:
                raise SourceChangedError.of(source.name, "changed")
        if list(map(digests_of, sources)) != self.plan.sources:
            raise SourceChangedError.of((self.spec.source or ("the upload",))[0], "changed")
        return sources

    @cached_property
    def settled(self) -> tuple[FormatName, SortSpec, ResultForm]:
        return settle_job(self.sources, self.destination, self.spec)

    @property
    def target(self) -> Target:
        tick = partial(self.meter.report, "store", 0)
        return Target(self.destination, self.settled[2], self.sources, self.group.limits, tick)

    @property
    def series(self) -> Series:
        return Series(self.draft_owner, self.plan.stamp, self.folder.place)

    @contextmanager
    def opened(self, portion: Portion) -> Iterator[tuple[Job, Reader, Writer]]:
        format_name, spec, _ = self.settled
        inputs = [source.as_input() for source in self.sources]
        own_inputs = [inputs[number] for number in portion.within([own.size for own in inputs])]
        with unchanged(own_inputs), Store(self.group, self.timeline) as store:
            job = Job(spec, self.group, store, self.timeline, self.meter.part(0, 0.05), portion)
            inputs = store.enter_context(kept_open(with_small_ones_held(inputs, job)))
            reader = open_reader(format_name, inputs, job)
            yield job, reader, writer_for(reader, format_name, job)

    def work(self, phase: str, costs: Costs | None = None, spilled_bytes: int = 0) -> Work:
        """The task's, which ends now."""
        metrics = None
        if costs is not None:
            metrics = summarise_job(self.group, costs, self.timeline, 0, 0, None)
            metrics["spilled_bytes"] = spilled_bytes
            del metrics["timeline"]
        return Work(
            worker=self.worker, phase=phase, began=self.began, ended=time.time(), metrics=metrics
        )


def digests_of(source: Source) -> tuple[str, str]:
    """Of its name and of its version. Each host has its own numbers for devices and inodes."""
    times = source.version and (source.version.modified, source.version.changed)
    return digest_of([source.name, source.place.name]), digest_of([source.size, source.etag, times])


def digest_of(values: list[object]) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:32]
