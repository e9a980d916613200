"""Where a job's files lie. Every name is ours: none comes from a user."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path

from gpusort.errors import GpusortError
from gpusort.jobs.record import JobRecord

FORMAT_VERSION = 1


class DataDir:
    """The folder that the API and all workers share, under whatever path each mounts it."""

    def __init__(self, root: Path) -> None:
        self.root = root.expanduser().absolute()
        self.jobs, self.uploads = self.root / "jobs", self.root / "uploads"
        try:
            self.root.mkdir(0o700, parents=True, exist_ok=True)
            self._check_version()
            for folder in (self.jobs, self.uploads):
                folder.mkdir(exist_ok=True)
            sync(self.root)
        except OSError as error:
            raise GpusortError(
                f"Cannot use {root} as the data dir: {error.strerror}. Choose another --data-dir."
            ) from None

    def _check_version(self) -> None:
        marker = self.root / "format-version"
        if not marker.exists():  # other processes may be starting too, and must not see it empty
            draft = marker.with_suffix(f".{secrets.token_hex(4)}")
            draft.write_text(f"{FORMAT_VERSION}\n")
            sync(draft)
            draft.replace(marker)
        if (version := marker.read_text().strip()) != str(FORMAT_VERSION):
            raise GpusortError(
                f"The data dir {self.root} has format {version[:20]!r}, and this gpusort knows "
                f"only {FORMAT_VERSION}. Upgrade gpusort, or choose another --data-dir."
            )

    def __truediv__(self, stored_path: str) -> Path:
        return self.root / stored_path

    @staticmethod
    def input_path(job_id: str, index: int) -> str:
        return f"jobs/{job_id}/input-{index}"

    @staticmethod
    def attempt_path(job_id: str, attempt: int) -> str:
        """Each attempt has a folder, so that one that wakes up late cannot touch the result."""
        return f"jobs/{job_id}/attempt-{attempt}"

    def remove_job(self, job_id: str) -> None:
        remove(self.jobs / job_id)

    def tidy(self, job: JobRecord) -> None:
        """Leave of an ended job only its result, if it still has one."""
        if job.result_path is None or job.is_expired:
            self.remove_job(job.id)
            return
        for entry in entries(self.jobs / job.id):
            if entry != (self / job.result_path).parent:
                remove(entry)


def sync(*paths: Path) -> None:
    """Put these files, or these folders' lists, on the disk."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def entries(folder: Path) -> Iterator[Path]:
    with contextlib.suppress(FileNotFoundError):
        yield from folder.iterdir()


def remove(path: Path) -> None:
    """As much as will go. Others may be removing it too, and housekeeping comes back for it."""
    with contextlib.suppress(OSError):
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink()
