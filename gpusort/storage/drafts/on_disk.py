"""A draft in a hidden folder beside its destination, from where a rename publishes it."""

import errno
import fcntl
import os
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from gpusort.errors import InputError
from gpusort.formats.input import Input
from gpusort.formats.output import Output, blaming, new_file
from gpusort.hive import is_partition
from gpusort.storage import disk
from gpusort.storage.drafts.base import Claim, Draft, HandedOver, Target, folder_of
from gpusort.storage.parts import PART_NAME, UNFINISHED
from gpusort.storage.place import Entry, Place
from gpusort.storage.scratch import abandoned, held_folder, remove_held

_FOLDER_ITSELF = os.O_DIRECTORY | os.O_NOFOLLOW


@contextmanager
def draft_folder(destination: Place, owner: str) -> Iterator[tuple[Path, Path]]:
    """The destination's parent, and a new folder in it. Both are pinned."""
    with ExitStack() as cleanup:
        with blaming(destination.path):
            parent = cleanup.enter_context(disk.pin_folder(destination.parent.path))
            for folder in abandoned(parent, ".gpusort-*.partial"):
                remove_held(folder)
            name = f".gpusort-{owner}.{secrets.token_hex(8)}.partial"
            folder = cleanup.enter_context(held_folder(parent / name))
        yield parent, folder


@contextmanager
def lasting_folder(destination: Place, owner: str) -> Iterator[tuple[Path, Path]]:
    """The same, but the new folder stays until the owner's drafts are removed. It lies with the
    owner's others in one that has no lock, and so counts as abandoned only after a day's rest."""
    with ExitStack() as cleanup:
        with blaming(destination.path):
            parent = cleanup.enter_context(disk.pin_folder(destination.parent.path))
            (parent / (name := f".gpusort-{owner}.parts.partial")).mkdir(0o700, exist_ok=True)
            holder = cleanup.enter_context(disk.pin(parent / name, _FOLDER_ITSELF))
            (folder := holder / secrets.token_hex(8)).mkdir()
        yield parent, folder


def remove_drafts(destination: Place, owner: str) -> None:
    """Even if their process lives, which can then no longer publish them."""
    if not destination.is_local:
        return
    for place in (destination.parent, destination):  # those of a Delta table lie within it
        with suppress(OSError), disk.pin_folder(place.path) as parent:
            for folder in list(parent.glob(f".gpusort-{owner}.*partial")):
                remove_held(folder)


def stamp_of(file: Path) -> str:
    """A rename changes none of this."""
    status = file.lstat()
    return f"{status.st_ino}-{status.st_size}-{status.st_mtime_ns}"


class LocalDraft(Draft):
    def __init__(self, target: Target, folder: Path, parent: Path) -> None:
        """The `parent` holds the destination."""
        super().__init__(target, folder)
        self._result = folder / "result"  # the file, or the folder of parts
        self._final = parent / self._destination.place.name
        if self._destination.in_parts:
            self._result.mkdir()
            if self._final.is_dir():
                # New parts inherit from their folder, as if they were written in the old one.
                with blaming(self._blamed):
                    disk.copy_permissions(self._final, self._result)

    @property
    def files(self) -> list[Path]:
        return [self._result / name for name in self._sizes]

    def as_inputs(self) -> list[Input]:
        return [Input(path, path.name) for path in self.files]

    def hand_over(self) -> list[HandedOver]:
        with blaming(self._blamed):
            holder = self._folder.resolve().parent
            disk.sync(*self.files, *self._subfolders(), self._result, self._folder, holder)
            below = self._result.resolve().relative_to(self._final.parent.resolve())
        return [
            HandedOver(folder_of(name), size, str(below / name))
            for name, size in self._sizes.items()
        ]

    def _new_file(self, name: str) -> AbstractContextManager[Output]:
        return new_file(self._with_folder(name), self._blamed)

    def _take_over(self, name: str, part: HandedOver) -> None:
        """The part also stays where it is, in case this process is killed."""
        written = self._blamed.parent / part.path
        with blaming(self._blamed), disk.pin_folder(written.parent) as folder:
            disk.link_or_copy(folder / written.name, self._with_folder(name))

    def _with_folder(self, name: str) -> Path:
        if folder := folder_of(name):
            with blaming(self._blamed):
                (self._result / folder).mkdir(parents=True, exist_ok=True)
        return self._result / name

    def publish(self, claim: Claim | None = None) -> None:
        """A result that is claimed, or replaces another, is made to outlast a power cut."""
        destination = self._destination
        with blaming(self._blamed):
            old_files = self._old_files()
            is_durable = bool(claim or old_files)
            if is_durable:
                disk.sync(*{self._result, *self._subfolders(), *self.files})
            self._keep_permissions(old_files)
            if claim:
                claim(self._stamp)
            # All that is slow lies behind, so what this finds still holds at the rename.
            self._check_nothing_is_lost()
            if destination.in_parts:
                self._move_folder()
            else:
                self._move_file()
            if is_durable:
                with suppress(PermissionError):  # a folder may be open to writers only
                    disk.sync(self._final.parent)

    @property
    def _blamed(self) -> Path:
        return self._destination.place.path

    @property
    def _stamp(self) -> str:
        """That of the first file in name order, where `stamp_at` looks."""
        return stamp_of(min(self.files))

    def _subfolders(self) -> list[Path]:
        """Each before those within it."""
        parents = {folder for file in self.files for folder in file.parents}
        return sorted(folder for folder in parents if self._result in folder.parents)

    def _old_files(self) -> list[Entry]:
        with disk.pin_folder(self._blamed.parent) as parent:
            if not parent.samefile(self._final.parent):
                raise OSError(errno.ENOENT, "Its folder was replaced during the sort")
        return self._destination.check()

    def _keep_permissions(self, old_files: Sequence[Entry]) -> None:
        if not old_files:
            return
        disk.copy_permissions(self._final, self._result)
        if not self._destination.in_parts:
            return
        place = self._destination.place
        old_parts = {own.place.below(place): own.place for own in old_files}
        # Further parts are as private as the last of the old ones.
        for name in self._sizes:
            old = old_parts.get(name, old_files[-1].place)
            with disk.pin_folder(old.parent.path) as folder:
                disk.copy_permissions(folder / old.name, self._result / name)
        for new in self._subfolders():
            old = place / new.relative_to(self._result).as_posix()
            with suppress(FileNotFoundError), disk.pin_folder(old.parent.path) as folder:
                disk.copy_permissions(folder / old.name, new)

    def _check_nothing_is_lost(self) -> None:
        """Of what has arrived at the destination during the sort."""
        old_files = self._old_files()
        for source in self._replaced_sources:
            source.as_input().check_unchanged()
        read = {source.place.resolved() for source in self._replaced_sources}
        if read and (unread := [own for own in old_files if own.place not in read]):
            raise InputError(
                f"{self._destination.given!r} is sorted in place, but {unread[0].place.name!r} in "
                "it was not read. Sort the whole folder, once nothing else writes to it."
            )

    def _move_file(self) -> None:
        if self._destination.overwrite:
            self._result.replace(self._final)
            return
        try:
            disk.move_to_new_name(self._result, self._final)
        except FileExistsError:
            raise self._destination.exists_error() from None

    def _move_folder(self) -> None:
        try:
            self._result.rename(self._final)  # which can replace only an empty folder
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                raise
            if not self._destination.overwrite:
                raise self._destination.exists_error() from None
            if not disk.exchange(self._result, self._final):
                self._replace_parts()

    def _replace_parts(self) -> None:
        """One by one. The new ones first move into the marker, so that no crash loses any."""
        with _locked(self._final) as folder:
            (folder / UNFINISHED).mkdir(exist_ok=True)
            with disk.pin(folder / UNFINISHED, _FOLDER_ITSELF) as marker:
                new = self._result.rename(marker / self._stamp)
                for old in list(folder.iterdir()):
                    if PART_NAME.fullmatch(old.name):
                        old.unlink()
                    elif self._destination.is_partitioned and is_partition(old.name):
                        shutil.rmtree(old)
                for own in sorted(new.iterdir()):
                    own.rename(folder / own.name)
            disk.sync(folder)
            shutil.rmtree(folder / UNFINISHED)
            disk.sync(folder)


@contextmanager
def _locked(folder: Path) -> Iterator[Path]:
    """So that two sorts do not mix their parts."""
    descriptor = os.open(folder, os.O_RDONLY | _FOLDER_ITSELF)
    try:
        with suppress(OSError):  # not every file system has locks
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield Path(f"/proc/self/fd/{descriptor}")
    finally:
        os.close(descriptor)
