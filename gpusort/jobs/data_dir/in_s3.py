"""A data dir in S3. What is still arriving waits in a local folder."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping

from gpusort.jobs.data_dir.base import DATASET_PREFIX, FORMAT_VERSION, DataDir, is_ours, remove
from gpusort.jobs.dataset import DatasetRecord
from gpusort.jobs.record import StoredInput
from gpusort.parallel import in_parallel
from gpusort.storage.place import Place
from gpusort.storage.sources import Source, files_at
from gpusort.storage.uploads import abort_noted, upload_file

_REMOVALS_AT_ONCE = 16


class S3DataDir(DataDir):
    def add_id(self, name: str) -> None:
        (self.root / f"ids/{name}").write(b"")

    def keep(self, job_id: str) -> None:
        for path in (self.uploads / job_id).iterdir():
            upload_file(path, self.root / f"jobs/{job_id}/{path.name}")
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
            objects = [entry.place for entry in (self.root / stored_folder).objects()]
            abort_noted(objects)
            in_parallel(Place.remove, objects, _REMOVALS_AT_ONCE)

    def untouched_jobs(self, seconds: float) -> Iterable[str]:
        return _untouched(self.root / "jobs", seconds)

    def untouched_datasets(self, seconds: float) -> Iterable[str]:
        return _untouched(self.root / "uploads", seconds, DATASET_PREFIX)

    def _prepare(self) -> None:
        self.uploads.mkdir(0o700, parents=True, exist_ok=True)
        if (marker := self.root / "format-version").entry() is None:
            marker.write(f"{FORMAT_VERSION}\n".encode())
        self._check_version(marker.read(0, 100).decode())

    def _leave_only(self, job_id: str, result: Place) -> None:
        for entry in (self.root / f"jobs/{job_id}").objects():
            if entry.place != result:
                entry.place.remove()


def _untouched(parent: Place, seconds: float, prefix: str = "") -> list[str]:
    """The ids of such folders."""
    touched = defaultdict[str, float](float)
    for entry in parent.objects():
        folder = entry.place.url.removeprefix(parent.url).split("/")[1]
        touched[folder] = max(touched[folder], entry.modified)
    old = (folder for folder, at in touched.items() if at < time.time() - seconds)
    return [folder.removeprefix(prefix) for folder in old if is_ours(folder, prefix)]
