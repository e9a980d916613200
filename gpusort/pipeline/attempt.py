"""One pass of some inputs through the devices. A job with a baseline takes two."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from gpusort import formats, words
from gpusort.by import find_columns
from gpusort.devices import DeviceGroup
from gpusort.devices.base import joined_reader
from gpusort.figures.metrics import Costs
from gpusort.figures.progress import Meter
from gpusort.figures.timeline import Timeline
from gpusort.formats import npy
from gpusort.formats.base import Job
from gpusort.formats.flat import may_map
from gpusort.formats.input import Input, kept_open
from gpusort.formats.output import Results
from gpusort.formats.ranged_input import RangedInput
from gpusort.formats.unpacking import unpack
from gpusort.keys import KeyType
from gpusort.keys.key_type import is_sortable
from gpusort.memory.store import Store
from gpusort.parallel import in_parallel
from gpusort.report import KeyInfo
from gpusort.spec import TEXT_FORMATS, FormatName, SortSpec
from gpusort.words.progress import Tracker

_SMALL_OBJECT_BYTES = 2**23


class Outcome(NamedTuple):
    rows: int  # of the input
    keys: list[KeyInfo]
    costs: Costs
    spilled_bytes: int


def sort_once(
    format_name: FormatName,
    inputs: Sequence[Input],
    group: DeviceGroup,
    spec: SortSpec,
    results: Results,
    timeline: Timeline,
    meter: Meter,
) -> Outcome:
    with Store(group, timeline) as store:
        job = Job(spec, group, store, timeline, meter.part(0, 0.05))
        inputs = with_small_ones_held(inputs, job)
        check_alike(format_name, spec, inputs[1:])
        if format_name not in TEXT_FORMATS:
            inputs = [_unpacked(source, job) for source in inputs]
        inputs = store.enter_context(kept_open(inputs))
        if outcome := _sort_as_words(format_name, inputs, job, results, meter):
            return outcome

        from gpusort.pipeline.rows import sort_rows  # it loads Arrow, which words do without

        rows, keys, costs = sort_rows(format_name, inputs, job, results, meter.part(0.05, 1))
        return Outcome(rows, keys, costs, store.spilled_bytes)


def with_small_ones_held(inputs: Sequence[Input], job: Job) -> list[Input]:
    """A small object in S3 is fetched once, while there is room. Its reader would ask for several
    bits of it, and each costs as much as the whole."""
    held, chosen = list(inputs), []
    sizes = [own.size for own in inputs] if job.portion else []
    for number in job.portion.within(sizes) if job.portion else range(len(inputs)):
        own = inputs[number]
        is_small = isinstance(own, RangedInput) and own.size <= _SMALL_OBJECT_BYTES
        if is_small and job.store.hold_input(own.size):
            chosen.append(number)

    def fetch(number: int) -> None:
        own = inputs[number]
        assert isinstance(own, RangedInput)
        with job.timeline.span("fetch", own.size):
            held[number] = own.holding(0, own.size)

    in_parallel(fetch, chosen, inputs[chosen[0]].reads_at_once if chosen else 1)
    return held


def check_alike(format_name: FormatName, spec: SortSpec, inputs: Sequence[Input]) -> None:
    threads = max((own.reads_at_once for own in inputs), default=1)
    in_parallel(partial(formats.check_belongs, format_name, spec), inputs, threads)


def _unpacked(source: Input, job: Job) -> Input:
    compression = formats.compression_of(job.spec, formats.read_head(source), source.name)
    if compression is None:
        return source
    with job.timeline.span("read"):
        unpack(source, compression, job, unpacked := job.store.unpack([]))
    return Input(
        unpacked.path, source.name, constants=source.constants, table_schema=source.table_schema
    )


def _sort_as_words(
    format_name: FormatName, inputs: Sequence[Input], job: Job, results: Results, meter: Meter
) -> Outcome | None:
    """A flat array that fits on the devices is its own key, and its runs never have to wait."""
    spec, group = job.spec, job.group
    is_plain_sort = spec.keeps_all and spec.output != "check" and not spec.in_parts
    has_other_keys = spec.group_keys or spec.has_derived_key
    if format_name not in ("npy", "raw") or not is_plain_sort or has_other_keys:
        return None
    layouts = formats.read_layouts(inputs, spec)
    if len(layouts[0].shape) > 1 or not is_sortable(layouts[0].dtype):
        return None
    (_, key), *_ = find_columns(spec.by, ["0"], spec.descending, inputs[0].name)
    key_type, rows = KeyType(layouts[0].dtype), sum(layout.rows for layout in layouts)
    read = joined_reader([(layout.rows, layout.read_elements) for layout in layouts])
    source = words.HostSource(key_type, rows, read)
    request = words.Request(key.descending, spec.output == "indices", spec.device_count)
    if key.nulls_first or key.collates or not words.fits_at_once(group, source, request):
        return None

    def report(phase: str, fraction: float) -> None:
        if phase == "verify":
            job.timeline.begin_stage("write")
        meter.report(phase, fraction)

    plan, dtype = words.make_plan(group, source, request), key_type.dtype
    if request.indices:
        dtype = np.dtype(np.int64)
    with results("") as output:
        if request.indices or format_name == "npy":
            output.append(npy.header(dtype, rows))
        sink = words.HostSink(output.append_later(rows * dtype.itemsize, maps=may_map(group)))
        words.sort(group, plan.count, source, sink, request, Tracker(report, rows))
    costs = Costs(group.devices[: plan.count], plan.shares(rows), plan.fewest)
    keys = [KeyInfo(column="0", type=key_type.dtype.name)]
    return Outcome(rows, keys, costs, job.store.spilled_bytes)
