"""A table's new files, which wait in a draft's folder until all its partitions are sorted."""

import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from pathlib import Path

from gpusort.formats.output import Output, Results, blaming, new_file
from gpusort.parallel import Task, within
from gpusort.storage import disk, s3
from gpusort.storage.delta.columns import indexed_columns
from gpusort.storage.delta.commit import NewFile, TableChangedError, check_commits_are_safe, commit
from gpusort.storage.delta.partitions import Partition, file_schema, folder_of
from gpusort.storage.delta.snapshot import Snapshot
from gpusort.storage.delta.statistics import file_statistics
from gpusort.storage.drafts.base import Claim
from gpusort.storage.drafts.on_disk import draft_folder
from gpusort.storage.scratch import scratch_folder
from gpusort.storage.tables import DELTA_LOG

_UPLOADS_AT_ONCE = 2


class TableDraft:
    def __init__(self, table: Snapshot, folder: Path) -> None:
        self._table, self._folder, self._stamp = table, folder, secrets.token_hex(16)
        self._blamed = table.root.path if table.root.is_local else folder.resolve().parent
        self.files: dict[Path, Partition] = {}

    @property
    def size(self) -> int:
        """Until it is published."""
        return sum(file.stat().st_size for file in self.files)

    def results_for(self, partition: Partition) -> Results:
        def next_file(_folder: str) -> AbstractContextManager[Output]:
            path = self._folder / f"part-{len(self.files):05}-{self._stamp}.parquet"
            self.files[path] = partition
            return new_file(path, self._blamed)

        return next_file

    def publish(
        self, partitions: Sequence[Partition], claim: Claim | None, tick: Callable[[], None]
    ) -> None:
        """`tick` is called as the work goes on, and stops it by raising."""
        new_files = self._described(tick)
        try:
            if self._table.root.is_local:
                self._move(new_files, tick)
            else:
                self._upload(new_files, tick)
            if claim:
                claim(self._stamp)
        except BaseException:
            _remove(new_files)
            raise
        try:
            commit(self._table, partitions, list(new_files.values()), self._stamp)
        except TableChangedError:  # after any other error, the table may need them
            _remove(new_files)
            raise

    def _described(self, tick: Callable[[], None]) -> dict[Path, NewFile]:
        table, schema = self._table, file_schema(self._table)
        physical_names = dict(zip(table.data_columns, schema.names, strict=True))
        indexed = {
            physical_names[own] for own in indexed_columns(table.data_columns, table.settings)
        }
        described = {}
        for path, partition in self.files.items():
            tick()
            place = folder_of(partition, table) / path.name
            statistics = file_statistics(path, schema, indexed)
            described[path] = NewFile(place, path.stat().st_size, partition, statistics)
        return described

    def _move(self, new_files: dict[Path, NewFile], tick: Callable[[], None]) -> None:
        """They are on the disk before the log names them, and as private as the old ones."""
        with blaming(self._blamed):
            # All that is slow comes first, so that a kill is unlikely to leave any in the table.
            for path in new_files:
                tick()
                disk.sync(path)
            for path, file in new_files.items():
                with disk.pin_folder(file.place.parent.path) as folder:
                    with suppress(FileNotFoundError):  # it lies outside the table
                        disk.copy_permissions(folder / file.partition.sources[0].place.name, path)
                    path.rename(folder / path.name)
            disk.sync(*{file.place.parent.path for file in new_files.values()})

    def _upload(self, new_files: dict[Path, NewFile], tick: Callable[[], None]) -> None:
        def send(path: Path) -> None:
            url = new_files[path].place.url
            s3.Upload(url, self._stamp, notes=self._folder, tick=tick).send(path)

        tasks = (Task(1, partial(send, path)) for path in new_files)
        list(within(_UPLOADS_AT_ONCE, tasks, _UPLOADS_AT_ONCE))


@contextmanager
def open_table_draft(table: Snapshot, spill_dir: Path | None, owner: str) -> Iterator[TableDraft]:
    """On a disk it is a hidden folder beside the table's log, which readers pass over."""
    if table.root.is_local:
        with draft_folder(table.root / DELTA_LOG, owner) as (_, folder):
            check_commits_are_safe(table, folder)
            yield TableDraft(table, folder)
    else:
        with scratch_folder(spill_dir) as folder:
            check_commits_are_safe(table, folder)
            yield TableDraft(table, folder)


def _remove(new_files: dict[Path, NewFile]) -> None:
    for file in new_files.values():
        with suppress(OSError):  # it has not arrived, or else it is left to VACUUM
            file.place.remove()
