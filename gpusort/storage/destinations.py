"""Whether a result may go to a place, and how it gets there whole."""

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

from gpusort.errors import OptionError
from gpusort.formats.results import PART_NAME, check_only_parts, replace_folder, sync
from gpusort.parallel import Task, within
from gpusort.storage.place import Place
from gpusort.storage.sources import UNFINISHED

_UPLOADS_AT_ONCE = 2


class DestinationExistsError(OptionError):
    pass


def check_destination(place: Place, *, in_parts: bool, overwrite: bool) -> None:
    if not place.is_local and place.url.count("/") == 2 and not in_parts:
        raise OptionError(f"The destination {place.url!r} is a bucket. Name a file in it.")
    if (entry := place.entry()) is None:
        return
    if in_parts:
        is_folder = entry.kind == "directory"
        held = place.entries() if is_folder else []
        names = {own.place.name: own.kind == "file" for own in held if own.place.name != UNFINISHED}
        check_only_parts(place.url, names if is_folder else None)
        if not held:
            return
    elif entry.kind != "file":
        raise OptionError(
            f"The destination {place.url!r} is not a regular file. Name one, or give part_rows."
        )
    if not overwrite:
        raise DestinationExistsError(
            f"The destination {place.url!r} exists. Name another, or give overwrite=true."
        )


def publish(result: Path, place: Place, tick: Callable[[], None]) -> None:
    """A finished file or folder of parts. For a local place, it lies on the same file system."""
    if place.is_local:
        _move(result, place.path)
    elif result.is_dir():
        _upload_parts(sorted(result.iterdir()), place, tick)
    else:
        place.upload(result, tick)


def _move(result: Path, path: Path) -> None:
    if result.is_dir():
        sync(*result.iterdir(), result)
        replace_folder(result, path)
    else:
        if path.exists():
            shutil.copymode(path, result)  # a private file stays private
        sync(result)
        result.replace(path)
    sync(path.parent)


def _upload_parts(parts: list[Path], folder: Place, tick: Callable[[], None]) -> None:
    """S3 cannot rename a folder, so a marker says that this one is not yet whole."""
    (marker := folder / UNFINISHED).write(b"")
    kept = {UNFINISHED, *(part.name for part in parts)}
    for own in folder.entries():
        if own.place.name not in kept and PART_NAME.fullmatch(own.place.name):
            own.place.remove()
    uploads = (Task(1, partial((folder / part.name).upload, part, tick)) for part in parts)
    list(within(_UPLOADS_AT_ONCE, uploads, _UPLOADS_AT_ONCE))
    tick()
    marker.remove()
