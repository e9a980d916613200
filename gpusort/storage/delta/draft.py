"""A table's new files, which wait in a folder or as uploads until all its partitions are sorted."""

import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from gpusort.formats.input import Input
from gpusort.formats.output import Output, Results, blaming, new_file
from gpusort.limits import Limits
from gpusort.parallel import in_parallel
from gpusort.storage import disk
from gpusort.storage.delta.columns import indexed_columns
from gpusort.storage.delta.commit import NewFile, TableChangedError, check_commits_are_safe, commit
from gpusort.storage.delta.partitions import Partition, file_schema, folder_of
from gpusort.storage.delta.snapshot import Snapshot
from gpusort.storage.delta.statistics import file_statistics
from gpusort.storage.drafts.base import Claim
from gpusort.storage.drafts.on_disk import draft_folder
from gpusort.storage.place import Place
from gpusort.storage.scratch import scratch_folder
from gpusort.storage.sources import Source
from gpusort.storage.tables import DELTA_LOG
from gpusort.storage.uploader import Uploader
from gpusort.storage.uploads import Staged, Upload, abort

_COPIED_BYTES = 2**22


class TableDraft:
    def __init__(
        self, table: Snapshot, folder: Path, limits: Limits, tick: Callable[[], None]
    ) -> None:
        """`tick` is called as the work goes on, and stops it by raising."""
        self._table, self._folder, self._stamp = table, folder, secrets.token_hex(16)
        self._blamed = table.root.path if table.root.is_local else folder.resolve().parent
        self._uploader, self._tick = Uploader(limits, tick), tick
        self._files: dict[Path, NewFile] = {}

    @property
    def size(self) -> int:
        return sum(file.size for file in self._files.values())

    def as_inputs(self) -> list[Input]:
        """Once it is published."""
        return [
            Source(own.place, own.place.name, own.size).as_input() for own in self._files.values()
        ]

    def results_for(self, partition: Partition) -> Results:
        @contextmanager
        def next_file(_folder: str) -> Iterator[Output]:
            path = self._folder / f"part-{len(self._files):05}-{self._stamp}.parquet"
            with new_file(path, self._blamed) as output:
                yield output
            if self._table.files:  # or else nothing will be published
                self._add(path, partition)

        return next_file

    def publish(self, partitions: Sequence[Partition], claim: Claim | None) -> None:
        new_files = self._files
        try:
            if self._table.root.is_local:
                self._move(new_files, self._tick)
            else:
                self._uploader.finish()
                in_parallel(self._commit_upload, self._uploader.staged)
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

    def close(self) -> None:
        self._uploader.close()
        abort(self._uploader.staged)

    def _add(self, path: Path, partition: Partition) -> None:
        """A file leaves for S3 as soon as its statistics are read."""
        table, schema = self._table, file_schema(self._table)
        physical_names = dict(zip(table.data_columns, schema.names, strict=True))
        indexed = {
            physical_names[own] for own in indexed_columns(table.data_columns, table.settings)
        }
        place = folder_of(partition, table) / path.name
        statistics = file_statistics(path, schema, indexed)
        self._files[path] = NewFile(place, path.stat().st_size, partition, statistics)
        if not place.is_local:
            upload = Upload(place.url, self._stamp, notes=Place.of(self._folder))
            with self._uploader.new_file(upload) as output, path.open("rb") as file:
                while block := file.read(_COPIED_BYTES):
                    output.append(block)
            path.unlink()

    def _commit_upload(self, staged: Staged) -> None:
        self._tick()
        Upload(staged.url, self._stamp).commit(staged)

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


@contextmanager
def open_table_draft(
    table: Snapshot, limits: Limits, owner: str, tick: Callable[[], None]
) -> Iterator[TableDraft]:
    """On a disk it is a hidden folder beside the table's log, which readers pass over."""
    with ExitStack() as cleanup:
        if table.root.is_local:
            _, folder = cleanup.enter_context(draft_folder(table.root / DELTA_LOG, owner))
        else:
            folder = cleanup.enter_context(scratch_folder(limits.spill_dir))
        check_commits_are_safe(table, folder)
        yield cleanup.enter_context(closing(TableDraft(table, folder, limits, tick)))


def _remove(new_files: dict[Path, NewFile]) -> None:
    for file in new_files.values():
        with suppress(OSError):  # it has not arrived, or else it is left to VACUUM
            file.place.remove()
