"""The folder through which a job's tasks pass files to each other, on a shared disk or in S3."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from secrets import token_hex
from typing import TypeVar

from pydantic import BaseModel

from gpusort.formats.input import Input
from gpusort.formats.output import Output, new_file
from gpusort.limits import Limits
from gpusort.parallel import in_parallel
from gpusort.storage.disk import sync
from gpusort.storage.place import Place
from gpusort.storage.sources import Source
from gpusort.storage.uploader import Uploader
from gpusort.storage.uploads import Upload, abort

M = TypeVar("M", bound=BaseModel)

REQUESTS_AT_ONCE = 16


class SharedFolder:
    """A file outlasts a power cut once it is written, and is never changed. No task makes the
    folder again, so one that is late for its job's end leaves nothing on a disk."""

    def __init__(self, place: Place) -> None:
        self.place = place

    def create(self) -> None:
        if self.place.is_local:
            self.place.path.mkdir(parents=True, exist_ok=True)
            sync(*self.place.path.parents[:2])

    def save(self, name: str, report: BaseModel) -> None:
        self.write(f"{name}.json", report.model_dump_json().encode())

    def load(self, name: str, kind: type[M]) -> M:
        return kind.model_validate_json((self.place / f"{name}.json").read_all())

    def load_all(self, names: Sequence[str], kind: type[M]) -> list[M]:
        return in_parallel(lambda name: self.load(name, kind), names, self.requests_at_once)

    def write(self, name: str, data: bytes) -> None:
        (place := self.place / name).write(data)
        if place.is_local:
            sync(place.path, self.place.path)

    @contextmanager
    def new_file(self, name: str, limits: Limits, tick: Callable[[], None]) -> Iterator[Output]:
        """For a large one. `tick` is called while it waits for S3."""
        if (place := self.place / name).is_local:
            with new_file(place.path, place.path) as output:
                yield output
            sync(place.path, self.place.path)
            return
        upload, uploader = Upload(place.url, token_hex(8), notes=self.place), Uploader(limits, tick)
        try:
            with closing(uploader):
                with uploader.new_file(upload, may_keep=True) as output:
                    yield output
                uploader.finish()
            upload.commit(uploader.staged[0])
        finally:
            abort(uploader.staged)

    def as_input(self, name: str, size: int) -> Input:
        return Source(self.place / name, f"the job's file {name}", size).as_input()

    @property
    def requests_at_once(self) -> int:
        return 1 if self.place.is_local else REQUESTS_AT_ONCE
