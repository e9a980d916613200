"""Where the files of jobs and datasets lie. Every name is ours: none comes from a user."""

import contextlib
import errno
import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from io import FileIO
from pathlib import Path

from gpusort.errors import GpusortError
from gpusort.jobs.dataset import DatasetRecord
from gpusort.jobs.record import JOB_ID, JobRecord, StoredInput
from gpusort.storage.place import Place
from gpusort.storage.sources import Source

FORMAT_VERSION = 1
OWN_NAMES = ("format-version", "ids", "jobs", "redis", "spill", "uploads")
SPARE_BYTES = 16 << 20  # of the disk, so that Redis and running jobs can go on

DATASET_PREFIX = "dataset-"  # and its id, in uploads/


class DataDir(ABC):
    """What the API and all workers share, under whatever name each reaches it."""

    def __init__(self, root: Place, uploads: Path) -> None:
        self.root, self.uploads = root, uploads  # the latter is local, for what is still arriving
        try:
            self._prepare()
        except OSError as error:
            raise GpusortError(
                f"Cannot use {root.url} as the data dir: {error.strerror}. "
                "Choose another --data-dir."
            ) from None

    def _check_version(self, marker: str) -> None:
        if (version := marker.strip()) != str(FORMAT_VERSION):
            raise GpusortError(
                f"The data dir {self.root.url} has format {version[:20]!r}, and this gpusort knows "
                f"only {FORMAT_VERSION}. Upgrade gpusort, or choose another --data-dir."
            )

    @staticmethod
    def input_path(job_id: str, index: int) -> str:
        return f"jobs/{job_id}/input-{index}"

    @staticmethod
    def attempt_path(job_id: str, attempt: int) -> str:
        """Each attempt has a folder, so that one that wakes up late cannot touch the result."""
        return f"jobs/{job_id}/attempt-{attempt}"

    def dataset_place(self, dataset_id: str) -> Place:
        """One file or, in S3, a folder of parts."""
        return self.root / f"uploads/{DATASET_PREFIX}{dataset_id}"

    def part_place(self, dataset_id: str, number: int, token: str) -> Place:
        return self.dataset_place(dataset_id) / f"{number}-{token}"

    def check_room(self, size: int) -> None:
        """For so many more bytes of uploads."""
        if shutil.disk_usage(self.uploads).free < size + SPARE_BYTES:
            raise OSError(errno.ENOSPC, "The data dir is full")

    def reserve(self, file: FileIO, span: range) -> None:
        """This makes writes to mapped pages cheap, and a full disk an ordinary error."""
        self.check_room(len(span))
        os.posix_fallocate(file.fileno(), span.start, len(span))

    def remove_dataset(self, dataset_id: str) -> None:
        self.remove(f"uploads/{DATASET_PREFIX}{dataset_id}")

    def has_id(self, name: str) -> bool:
        return (self.root / f"ids/{name}").entry() is not None

    def remove_job(self, job_id: str) -> None:
        self.remove(f"jobs/{job_id}")

    def tidy(self, job: JobRecord) -> None:
        """Leave of an ended job only its result, if it still has one."""
        if job.result_path is None or job.is_expired:
            self.remove_job(job.id)
        else:
            self._leave_only(job.id, self.root / job.result_path)

    @abstractmethod
    def add_id(self, name: str) -> None:
        """Durably. Each id is a file of its own, so that APIs that start together cannot clash."""

    @abstractmethod
    def keep(self, job_id: str) -> None:
        """Make its upload the job's input, which outlasts a power cut."""

    @abstractmethod
    def source(self, stored: StoredInput) -> Source: ...

    @abstractmethod
    def create_dataset(self, dataset: DatasetRecord) -> None:
        """Durably, and with no harm to one that exists."""

    @abstractmethod
    def dataset_source(self, dataset: DatasetRecord, tokens: Mapping[int, str]) -> Source:
        """Of which only the parts that have `tokens` may be read."""

    @abstractmethod
    def writing(self, stored_path: str) -> contextlib.AbstractContextManager[Place]:
        """The place for a result, which outlasts a power cut once the block has ended."""

    @abstractmethod
    def remove(self, stored_folder: str) -> None:
        """As much as will go. Others may be removing it too, and housekeeping comes back for it."""

    @abstractmethod
    def untouched_jobs(self, seconds: float) -> Iterable[str]: ...

    @abstractmethod
    def untouched_datasets(self, seconds: float) -> Iterable[str]: ...

    @abstractmethod
    def _prepare(self) -> None:
        """Check the format version, and create what is missing."""

    @abstractmethod
    def _leave_only(self, job_id: str, result: Place) -> None: ...


def is_ours(name: str, prefix: str) -> bool:
    """The operator may have put other things there."""
    return name.startswith(prefix) and bool(JOB_ID.fullmatch(name.removeprefix(prefix)))


def remove(path: Path) -> None:
    with contextlib.suppress(OSError):
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink()
