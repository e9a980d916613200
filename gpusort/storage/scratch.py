"""Folders that a process works in. If it is killed, the next one to work there removes them."""

import fcntl
import os
import secrets
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from gpusort.storage.disk import pin
from gpusort.storage.place import Place
from gpusort.storage.uploads import abort_noted

_SCRATCH_PREFIX = "gpusort-scratch-"
_LOCK = "lock"  # a file, since NFS shares only the locks of files among its hosts
_UNLOCKED_SECONDS = 24 * 3600  # after which a folder that never got its lock counts as abandoned


@contextmanager
def scratch_folder(spill_dir: Path | None) -> Iterator[Path]:
    """For the notes of uploads, and for files on their way to S3."""
    remove_abandoned(spill_dir)
    with held_folder(_parent(spill_dir) / f"{_SCRATCH_PREFIX}{secrets.token_hex(8)}") as folder:
        yield folder


def remove_abandoned(spill_dir: Path | None) -> None:
    for folder in abandoned(_parent(spill_dir), f"{_SCRATCH_PREFIX}*"):
        with suppress(OSError):
            abort_noted(map(Place.of, folder.iterdir()))
        remove_held(folder)


@contextmanager
def held_folder(path: Path) -> Iterator[Path]:
    """A new private folder, which is locked during the block and removed after it."""
    with ExitStack() as cleanup:
        path.mkdir(0o700)
        cleanup.callback(remove_held, path)
        folder = cleanup.enter_context(pin(path, os.O_DIRECTORY | os.O_NOFOLLOW))
        # The lock gets its name only once it is held, or else another process could take it.
        lock = cleanup.enter_context((folder / "new-lock").open("xb"))
        with suppress(OSError):  # where there are no locks, no other process gets one either
            fcntl.flock(lock, fcntl.LOCK_EX)
        (folder / "new-lock").rename(folder / _LOCK)
        yield folder


def abandoned(parent: Path, pattern: str) -> list[Path]:
    """The folders from `held_folder` whose process has gone."""
    return [folder for folder in parent.glob(pattern) if _is_abandoned(folder)]


def remove_held(path: Path) -> None:
    """As much as will go. Its holder may be frozen, and wake up meanwhile."""
    with suppress(OSError), pin(path, os.O_DIRECTORY | os.O_NOFOLLOW) as folder:
        for entry in list(folder.iterdir()):
            if entry.is_dir():  # it is renamed, so that its holder cannot publish half of it
                shutil.rmtree(entry.rename(entry.with_suffix(".removed")))
            elif entry.name != _LOCK:  # which goes last, in case this process is killed too
                entry.unlink()
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()  # if it is a file


def _is_abandoned(folder: Path) -> bool:
    with suppress(OSError):  # it is in use, another user's, or gone
        if not (folder / _LOCK).is_file():
            return time.time() - folder.lstat().st_mtime > _UNLOCKED_SECONDS
        with (folder / _LOCK).open("r+b") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False


def _parent(spill_dir: Path | None) -> Path:
    return Path(spill_dir or tempfile.gettempdir())
