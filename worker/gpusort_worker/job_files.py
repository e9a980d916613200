"""From a job's record to the places that its sort reads and writes."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from gpusort.devices import DeviceGroup
from gpusort.formats.result_names import settle_result
from gpusort.jobs.allowed import AllowedPlaces, ForbiddenError
from gpusort.jobs.data_dir import DataDir
from gpusort.jobs.dataset import no_dataset
from gpusort.jobs.quota import check_result_size
from gpusort.jobs.record import JobRecord
from gpusort.pipeline.places import sort_places
from gpusort.spec import SortSpec
from gpusort.storage.destinations import Destination
from gpusort.storage.drafts import stamp_at
from gpusort.storage.drafts.on_disk import remove_drafts
from gpusort.storage.sources import Source
from gpusort_worker.attempt import Attempt, Outcome


@dataclass(frozen=True)
class JobFiles:
    data_dir: DataDir
    allowed: AllowedPlaces

    def sort(self, attempt: Attempt, group: DeviceGroup) -> Outcome:
        job, data_dir = attempt.job, self.data_dir
        allowed = self.allowed_for(job)
        destination = allowed.destination(job.spec)
        sources, spec = self.sources(attempt), spec_of(job)
        sort = partial(sort_places, sources, spec=spec, group=group, progress=attempt.note_progress)

        with allowed.explaining():
            if destination:
                path = None
                report = sort(
                    destination if destination.is_table_of(sources) else prepared(destination, job),
                    draft_owner=job.draft_owner(job.attempts),
                    claim=attempt.claim,
                )
            else:
                attempt.patiently(partial(attempt.store.quotas.check_room_for_result, job))
                _, form = settle_result(spec, job.input.format, "")
                path = f"{data_dir.attempt_path(job.id, job.attempts)}/result{form.suffix}"
                with data_dir.writing(path) as place:
                    report = sort(Destination(place.resolved(), path))
                check_result_size(job, report["result_bytes"])
        return lambda job: job.succeeded(report, path)

    def allowed_for(self, job: JobRecord) -> AllowedPlaces:
        allowed = self.allowed.narrowed(job.path_rules)
        allowed.check(job.spec)
        return allowed

    def sources(self, attempt: Attempt) -> list[Source]:
        job = attempt.job
        return self.allowed.narrowed(job.path_rules).sources(job.spec) or self._uploaded(attempt)

    def remove_attempt(self, job: JobRecord, attempt: int) -> None:
        """If a worker of that one wakes up, it then has nothing to publish."""
        self.data_dir.remove(self.data_dir.attempt_path(job.id, attempt))
        with suppress(ForbiddenError):  # it is no longer ours to touch
            if destination := self.allowed_for(job).destination(job.spec):
                remove_drafts(destination.place, job.draft_owner(attempt))

    def _uploaded(self, attempt: Attempt) -> list[Source]:
        """The job's own uploads, or its datasets."""
        job, datasets = attempt.job, attempt.store.datasets

        def dataset_source(dataset_id: str) -> Source:
            if (state := datasets.state(dataset_id)) is None:
                raise no_dataset(dataset_id)
            return self.data_dir.dataset_source(state.record, datasets.tokens(state.record))

        if job.spec.dataset:
            return [attempt.patiently(partial(dataset_source, own)) for own in job.spec.dataset]
        return list(map(self.data_dir.source, job.inputs))


def spec_of(job: JobRecord) -> SortSpec:
    """The API also had the upload's media type to go by."""
    return job.spec.model_copy(update={"format": job.input.format})


def prepared(destination: Destination, job: JobRecord) -> Destination:
    """Even without `overwrite`, a job may replace what an earlier attempt has published."""
    if job.has_claimed_destination and job.is_own_result(stamp_at(destination)):
        destination = replace(destination, overwrite=True)
    destination.check()
    destination.make_parents()
    return destination
