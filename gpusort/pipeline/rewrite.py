"""A Delta table in place: each partition is a sort of its own, and one commit publishes all."""

from collections.abc import Mapping, Sequence
from functools import partial

from gpusort.devices import DeviceGroup
from gpusort.figures.metrics import Costs
from gpusort.figures.progress import Meter
from gpusort.figures.timeline import Timeline
from gpusort.formats.input import Input
from gpusort.pipeline.attempt import Outcome, sort_once
from gpusort.pipeline.fetching import as_inputs
from gpusort.pipeline.inputs import Sorted, measure_clustering, sort_with_baseline
from gpusort.spec import SortSpec
from gpusort.storage.delta.draft import TableDraft, open_table_draft
from gpusort.storage.delta.partitions import Partition
from gpusort.storage.delta.rewriting import plan_rewrite
from gpusort.storage.destinations import Destination
from gpusort.storage.drafts.base import Claim
from gpusort.storage.sources import Source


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
    table, partitions, spill_dir = rewrite.table, rewrite.partitions, group.limits.spill_dir
    sources = [source for partition in partitions for source in partition.sources]
    new_draft = partial(open_table_draft, table, spill_dir, draft_owner)
    with new_draft() as draft:
        with as_inputs(sources, spill_dir, timeline, meter) as inputs:
            by_source = dict(zip(sources, inputs, strict=True))
            sort = partial(_sort_partitions, partitions, by_source, group)
            outcome, baseline = sort_with_baseline(
                sort, rewrite.spec, draft, new_draft, timeline, meter
            )
            with timeline.span("write"):
                clustering = measure_clustering(
                    rewrite.spec, outcome, inputs, list(draft.files), group
                )
        size = draft.size
        if table.files:  # an empty table has nothing to commit
            with timeline.span("write") if table.root.is_local else timeline.span("store", size):
                draft.publish(partitions, claim, partial(meter.report, "store", 1))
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
