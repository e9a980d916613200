"""A Delta table in place: each partition is a sort of its own, and one commit publishes all."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial

from gpusort.devices import DeviceGroup
from gpusort.errors import InputError
from gpusort.figures.metrics import Costs
from gpusort.figures.progress import Meter
from gpusort.figures.timeline import Timeline
from gpusort.formats.input import Input
from gpusort.pipeline.attempt import Outcome, sort_once
from gpusort.pipeline.inputs import Sorted, clustering_measure, sort_with_baseline
from gpusort.spec import SortSpec
from gpusort.storage.delta.draft import TableDraft, open_table_draft
from gpusort.storage.delta.partitions import Partition
from gpusort.storage.delta.rewriting import plan_rewrite
from gpusort.storage.destinations import Destination
from gpusort.storage.drafts.base import Claim
from gpusort.storage.sources import Source, unchanged


def rewrite_table(
    sources: Sequence[Source],
    destination: Destination,
    spec: SortSpec,
    group: DeviceGroup,
    timeline: Timeline,
    meter: Meter,
    draft_owner: str,
    claim: Claim | None,
) -> Sorted:
    rewrite = plan_rewrite(sources, destination, spec)
    table, partitions = rewrite.table, rewrite.partitions
    sources = [source for partition in partitions for source in partition.sources]
    inputs, is_local = {source: source.as_input() for source in sources}, table.root.is_local
    tick = partial(meter.report, "write" if is_local else "store", 0)
    new_draft = partial(open_table_draft, table, group.limits, draft_owner, tick)
    with new_draft() as draft:
        with unchanged(list(inputs.values())):
            sort = partial(_sort_partitions, partitions, inputs, group)
            outcome, baseline = sort_with_baseline(
                sort, rewrite.spec, draft, new_draft, timeline, meter
            )
            measure = clustering_measure(rewrite.spec, outcome, list(inputs.values()), group)
        size, clustering = draft.size, []
        if table.files:  # an empty table has nothing to commit
            meter.report("store", 1)
            with timeline.span("write") if is_local else timeline.span("store", size):
                draft.publish(partitions, claim)
            with suppress(OSError, InputError):  # the commit stands in any case
                clustering = measure(draft.as_inputs())
    for entry in (*outcome.keys, *clustering):
        entry["column"] = rewrite.key_names[entry["column"]]
    input_bytes = sum(source.size for source in sources)
    return Sorted("parquet", input_bytes, size, outcome, baseline, clustering)


def _sort_partitions(
    partitions: Sequence[Partition],
    inputs: Mapping[Source, Input],
    group: DeviceGroup,
    spec: SortSpec,
    draft: TableDraft,
    timeline: Timeline,
    meter: Meter,
) -> Outcome:
    """Each has a share of the progress by its size."""
    outcomes, done, total = [], 0, sum(source.size for source in inputs)
    for partition in partitions:
        own = [inputs[source] for source in partition.sources]
        start, done = done, done + sum(source.size for source in partition.sources)
        share = meter.part(start / total, done / total)
        timeline.begin_stage("read")
        results = draft.results_for(partition)
        outcomes.append(sort_once("parquet", own, group, spec, results, timeline, share))
    return Outcome(
        sum(own.rows for own in outcomes),
        outcomes[0].keys,
        Costs.joined([own.costs for own in outcomes]),
        sum(own.spilled_bytes for own in outcomes),
    )
