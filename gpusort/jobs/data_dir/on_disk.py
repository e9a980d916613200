"""A data dir that is a folder."""

import contextlib
import os
import secrets
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from gpusort.jobs.data_dir.base import DATASET_PREFIX, FORMAT_VERSION, DataDir, is_ours, remove
from gpusort.jobs.dataset import DatasetRecord
from gpusort.jobs.record import StoredInput
from gpusort.storage.disk import sync
from gpusort.storage.place import Place
from gpusort.storage.sources import Source
from gpusort.storage.uploads import NOTE_SUFFIX, abort_noted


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
        path = (self.root / stored_folder).path
        with contextlib.suppress(OSError):
            abort_noted(map(Place.of, path.rglob(f"*{NOTE_SUFFIX}")))
        remove(path)

    def untouched_jobs(self, seconds: float) -> Iterable[str]:
        return (folder.name for folder in untouched(self.jobs, seconds))

    def untouched_datasets(self, seconds: float) -> Iterable[str]:
        files = untouched(self.uploads, seconds, DATASET_PREFIX)
        return (file.name.removeprefix(DATASET_PREFIX) for file in files)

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


def untouched(parent: Path, seconds: float, prefix: str = "") -> Iterator[Path]:
    for entry in _entries(parent):
        with contextlib.suppress(FileNotFoundError):
            if is_ours(entry.name, prefix) and entry.stat().st_mtime < time.time() - seconds:
                yield entry


def _entries(folder: Path) -> Iterator[Path]:
    with contextlib.suppress(FileNotFoundError):
        yield from folder.iterdir()
