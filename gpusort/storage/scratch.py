"""A folder for local copies of what lies in S3. After a crash, the next process removes it."""

import fcntl
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PREFIX, _SUFFIX = "gpusort-scratch-", ".lock"


@contextmanager
def scratch_folder(spill_dir: Path | None) -> Iterator[Path]:
    """It belongs to whoever holds the lock on the file beside it."""
    remove_abandoned(spill_dir)
    with tempfile.NamedTemporaryFile(suffix=_SUFFIX, prefix=_PREFIX, dir=spill_dir) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        (folder := Path(lock.name).with_suffix("")).mkdir(0o700)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def remove_abandoned(spill_dir: Path | None) -> None:
    for path in Path(spill_dir or tempfile.gettempdir()).glob(f"{_PREFIX}*{_SUFFIX}"):
        # Without its folder, a lock may be so new that it is not yet held.
        if (folder := path.with_suffix("")).is_dir():
            with suppress(OSError), path.open("r+b") as lock:  # in use, or another user's
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(folder)
                path.unlink()
