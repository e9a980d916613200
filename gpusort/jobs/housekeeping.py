"""Removing what is no longer wanted: expired files, old records, and what crashes left behind."""

import contextlib
import logging
import os
import time
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path

from gpusort.jobs.allowed import AllowedPlaces, ForbiddenError
from gpusort.jobs.data_dir import DataDir, remove, untouched
from gpusort.jobs.job import now
from gpusort.jobs.logs import about_job
from gpusort.jobs.periodic import every
from gpusort.jobs.record import JobRecord
from gpusort.jobs.store import REVIEW_DELAY, JobStore
from gpusort.storage.drafts.on_disk import remove_drafts

log = logging.getLogger(__name__)

RECORD_AFTERLIFE = timedelta(days=1)  # for so long an expired job can still say that it has expired
ABANDONED_SECONDS = 60  # for which an upload's folder has not been touched

_SCAN_SECONDS = 600
_MOST_REVIEWS = 1000  # at a time


class Housekeeping:
    """Every API process does it. All steps may be repeated, and done by several at once."""

    def __init__(
        self, store: JobStore, data_dir: DataDir, allowed: AllowedPlaces, retention_seconds: float
    ) -> None:
        self._store, self._data_dir, self._retention = store, data_dir, retention_seconds
        self._allowed, self._next_scan = allowed, 0.0
        self.own_uploads: set[Path] = set()
        self.doubtful_jobs: set[str] = set()  # whose submission Redis never answered

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        # Apart, so that slow removals cannot make an upload look abandoned.
        with every(ABANDONED_SECONDS / 12, self.touch_own_uploads), every(1, self.sweep):
            yield

    def touch_own_uploads(self) -> None:
        for folder in list(self.own_uploads):
            with contextlib.suppress(FileNotFoundError):
                os.utime(folder)

    def sweep(self) -> None:
        for folder in untouched(self._data_dir.uploads, ABANDONED_SECONDS):
            if folder not in self.own_uploads:
                remove(folder)
        self._store.datasets.delete_expired()
        self.remove_unneeded_datasets()
        for job_id in list(self.doubtful_jobs):
            self._store.review_at(job_id, now() + REVIEW_DELAY)
            self.doubtful_jobs.discard(job_id)
        for job_id in self._store.due_for_review(_MOST_REVIEWS):
            try:
                self._review(job_id)
            except (OSError, ValueError) as error:  # it must not hold up the others
                with about_job(job_id):
                    log.warning("Could not tidy its files: %r", error)
                self._store.review_at(job_id, now() + timedelta(seconds=_SCAN_SECONDS))
        if time.monotonic() >= self._next_scan:
            self._remove_orphans()
            self._next_scan = time.monotonic() + min(self._retention, _SCAN_SECONDS)

    def remove_unneeded_datasets(self) -> None:
        for dataset in self._store.datasets.unneeded():
            self._data_dir.remove_dataset(dataset.id)
            self._store.datasets.forget(dataset)

    def remove_files(self, job: JobRecord) -> None:
        """All that an ended job has, but for what it has published."""
        self._data_dir.remove_job(job.id)
        self._remove_drafts(job)

    def _remove_drafts(self, job: JobRecord) -> None:
        """Those that its workers left beside its destination when they were killed."""
        with contextlib.suppress(ForbiddenError):  # it is no longer ours to touch
            if destination := self._allowed.destination(job.spec):
                for attempt in range(1, job.attempts + 1):
                    remove_drafts(destination.place, job.draft_owner(attempt))

    def _review(self, job_id: str) -> None:
        job = self._store.get(job_id)
        # The parts that workers have shared stay beside the destination until their job has ended.
        if job and job.ended and (job.status != "succeeded" or job.spec.in_parts):
            self._remove_drafts(job)
        if job is None:
            self._data_dir.remove_job(job_id)
            self._store.review_at(job_id, None)
        elif job.expires_at is None:  # a doubtful one that was accepted after all
            self._store.review_at(job_id, now() + REVIEW_DELAY)
        elif not job.is_expired:
            self._data_dir.tidy(job)
            self._store.review_at(job_id, job.expires_at)
        elif now() < (forgotten_at := job.expires_at + RECORD_AFTERLIFE):
            self._data_dir.remove_job(job_id)
            self._store.review_at(job_id, forgotten_at)
        else:
            self._data_dir.remove_job(job_id)
            self._store.delete(job)

    def _remove_orphans(self) -> None:
        """Not at once: their records may be in a Redis that the operator has yet to point us at."""
        seconds = max(self._retention, ABANDONED_SECONDS)
        for dataset_id in self._data_dir.untouched_datasets(seconds):
            if self._store.datasets.state(dataset_id) is None:
                self._data_dir.remove_dataset(dataset_id)
        for job_id in self._data_dir.untouched_jobs(seconds):
            job = self._store.get(job_id)
            if job is None or job.is_expired:
                self._data_dir.remove_job(job_id)
