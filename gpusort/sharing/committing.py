"""The last stage: one task verifies the merges as a whole, and publishes their parts."""

from collections.abc import Mapping, Sequence
from functools import reduce

from gpusort.pipeline.merge import Proof
from gpusort.report import FileReport, InputInfo
from gpusort.sharing.figures import joined_metrics
from gpusort.sharing.reports import MergeReport, RunsReport, SplitReport, name_of
from gpusort.sharing.schedule import Stage
from gpusort.sharing.shared_job import SharedJob
from gpusort.storage.drafts import open_draft
from gpusort.storage.drafts.base import Claim
from gpusort.storage.drafts.on_disk import remove_drafts


def commit(
    shared: SharedJob, done: Mapping[Stage, Sequence[int]], claim: Claim | None = None
) -> FileReport:
    folder, plan = shared.folder, shared.plan
    names = {stage: [name_of(stage, own) for own in serials] for stage, serials in done.items()}
    splits = folder.load_all(names["split"], SplitReport)
    merged, merges = folder.load_all(names["merge"], MergeReport), splits[-1].merges
    assert merges is not None
    reduce(Proof.followed_by, (own.proof for own in merged)).check_is_of([merges.fingerprint])

    parts, owner = [part for own in merged for part in own.parts], f"{shared.draft_owner}.commit"
    # First of all, so that an earlier try that wakes up has nothing to publish.
    remove_drafts(shared.destination.place, owner)
    with open_draft(shared.target, owner, shared.series) as draft:
        for part in parts:
            shared.meter.report("store", 0)
            draft.take_over(part)
        draft.publish(claim)

    sorted_portions = folder.load_all(names["runs"], RunsReport)
    works = [own.work for reports in ([plan], sorted_portions, splits, merged) for own in reports]
    metrics = joined_metrics([*works, shared.work("store")], merges.rows, plan.input_bytes)
    return FileReport(
        input=InputInfo(
            format=plan.format,
            bytes=plan.input_bytes,
            rows=merges.rows,
            keys=merges.keys,
            skipped=plan.skipped_folders,
        ),
        result_bytes=sum(part.size for part in parts),
        result_rows=sum(worker["rows"] for worker in metrics["workers"]),
        metrics=metrics,
    )
