"""Where the files of jobs and datasets lie. Every name is ours: none comes from a user."""

import contextlib
import errno
import os
import secrets
import shutil
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from io import FileIO
from pathlib import Path

from gpusort.errors import GpusortError
from gpusort.jobs.dataset import DatasetRecord
from gpusort.jobs.record import JOB_ID, JobRecord, StoredInput
from gpusort.storage.disk import sync
from gpusort.storage.place import Place
from gpusort.storage.sources import Source, files_at

FORMAT_VERSION = 1
OWN_NAMES = ("format-version", "ids", "jobs", "redis", "spill", "uploads")
SPARE_BYTES = 16 << 20  # of the disk, so that Redis and running jobs can go on

_DATASET = "dataset-"  # and its id, in uploads/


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
        return self.root / f"uploads/{_DATASET}{dataset_id}"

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
        self.remove(f"uploads/{_DATASET}{dataset_id}")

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


class FolderDataDir(DataDir):
    def __init__(self, path: Path) -> None:
        self.jobs = path / "jobs"
        super().__init__(Place.of(path), path / "uploads")

    def add_id(self, name: str) -> None:
        (folder := self.root.path / "ids").mkdir(exist_ok=True)
        (folder / name).touch()
        sync(folder / name, folder, self.root.path)

    def keep(self, job_id: str) -> None:
        folder = self.uploads / job_id
        sync(*folder.iterdir(), folder)
        folder.rename(self.jobs / job_id)
        sync(self.jobs)

    def source(self, stored: StoredInput) -> Source:
        place = self.root / stored.path
        return Source(place, stored.name, place.path.stat().st_size)

    def create_dataset(self, dataset: DatasetRecord) -> None:
        with self.dataset_place(dataset.id).path.open("ab") as file:
            file.truncate(dataset.bytes)  # a hole, which takes no room
            os.fsync(file)
        sync(self.uploads)

    def dataset_source(self, dataset: DatasetRecord, tokens: Mapping[int, str]) -> Source:
        return Source(self.dataset_place(dataset.id), dataset.name, dataset.bytes)

    @contextlib.contextmanager
    def writing(self, stored_path: str) -> Iterator[Place]:
        path = (place := self.root / stored_path).path
        was_uploaded = path.parents[1].exists()
        path.parent.mkdir(parents=True)
        yield place
        sync(path, *path.parents[: 2 if was_uploaded else 3])

    def remove(self, stored_folder: str) -> None:
        remove((self.root / stored_folder).path)

    def untouched_jobs(self, seconds: float) -> Iterable[str]:
        return (folder.name for folder in untouched(self.jobs, seconds))

    def untouched_datasets(self, seconds: float) -> Iterable[str]:
        files = untouched(self.uploads, seconds, _DATASET)
        return (file.name.removeprefix(_DATASET) for file in files)

    def _prepare(self) -> None:
        self.root.path.mkdir(0o700, parents=True, exist_ok=True)
        marker = self.root.path / "format-version"
        if not marker.exists():  # other processes may be starting too, and must not see it empty
            draft = marker.with_suffix(f".{secrets.token_hex(4)}")
            draft.write_text(f"{FORMAT_VERSION}\n")
            sync(draft)
            draft.replace(marker)
        self._check_version(marker.read_text())
        for folder in (self.jobs, self.uploads):
            folder.mkdir(exist_ok=True)
        sync(self.root.path)

    def _leave_only(self, job_id: str, result: Place) -> None:
        for entry in _entries(self.jobs / job_id):
            if entry != result.path.parent:
                remove(entry)


class S3DataDir(DataDir):
    def add_id(self, name: str) -> None:
        (self.root / f"ids/{name}").write(b"")

    def keep(self, job_id: str) -> None:
        for path in (self.uploads / job_id).iterdir():
            (self.root / f"jobs/{job_id}/{path.name}").upload(path)
        remove(self.uploads / job_id)

    def source(self, stored: StoredInput) -> Source:
        return files_at(self.root / stored.path, stored.name)[0]

    def create_dataset(self, dataset: DatasetRecord) -> None:
        """S3 needs no folders."""

    def dataset_source(self, dataset: DatasetRecord, tokens: Mapping[int, str]) -> Source:
        def part(number: int) -> Source:
            place = self.part_place(dataset.id, number, tokens.get(number, "missing"))
            return Source(place, dataset.name, len(dataset.span_of(number)))

        parts = tuple(map(part, range(dataset.part_count)))
        return Source(self.dataset_place(dataset.id), dataset.name, dataset.bytes, parts=parts)

    def writing(self, stored_path: str) -> contextlib.AbstractContextManager[Place]:
        return contextlib.nullcontext(self.root / stored_path)

    def remove(self, stored_folder: str) -> None:
        with contextlib.suppress(OSError):
            for entry in (self.root / stored_folder).objects():
                entry.place.remove()

    def untouched_jobs(self, seconds: float) -> Iterable[str]:
        return _untouched_in_s3(self.root / "jobs", seconds)

    def untouched_datasets(self, seconds: float) -> Iterable[str]:
        return _untouched_in_s3(self.root / "uploads", seconds, _DATASET)

    def _prepare(self) -> None:
        self.uploads.mkdir(0o700, parents=True, exist_ok=True)
        if (marker := self.root / "format-version").entry() is None:
            marker.write(f"{FORMAT_VERSION}\n".encode())
        self._check_version(marker.read(0, 100).decode())

    def _leave_only(self, job_id: str, result: Place) -> None:
        for entry in (self.root / f"jobs/{job_id}").objects():
            if entry.place != result:
                entry.place.remove()


def open_data_dir(root: Place, spill_dir: Path) -> DataDir:
    return FolderDataDir(root.path) if root.is_local else S3DataDir(root, spill_dir / "uploads")


def untouched(parent: Path, seconds: float, prefix: str = "") -> Iterator[Path]:
    for entry in _entries(parent):
        with contextlib.suppress(FileNotFoundError):
            if _is_ours(entry.name, prefix) and entry.stat().st_mtime < time.time() - seconds:
                yield entry


def _untouched_in_s3(parent: Place, seconds: float, prefix: str = "") -> list[str]:
    """The ids of such folders."""
    touched = defaultdict[str, float](float)
    for entry in parent.objects():
        folder = entry.place.url.removeprefix(parent.url).split("/")[1]
        touched[folder] = max(touched[folder], entry.modified)
    old = (folder for folder, at in touched.items() if at < time.time() - seconds)
    return [folder.removeprefix(prefix) for folder in old if _is_ours(folder, prefix)]


def _is_ours(name: str, prefix: str) -> bool:
    """The operator may have put other things there."""
    return name.startswith(prefix) and bool(JOB_ID.fullmatch(name.removeprefix(prefix)))


def remove(path: Path) -> None:
    with contextlib.suppress(OSError):
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink()


def _entries(folder: Path) -> Iterator[Path]:
    with contextlib.suppress(FileNotFoundError):
        yield from folder.iterdir()
