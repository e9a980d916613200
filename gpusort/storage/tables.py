"""Folders of Delta, Iceberg and Hudi tables, whose files also hold deleted and replaced rows."""

import re
from collections.abc import Sequence
from contextlib import suppress

from gpusort.storage.place import Entry, Place

DELTA_LOG = "_delta_log"

# With column mapping, a table's files lie in folders of two random characters.
_DELTA_SUBFOLDER = re.compile(r"[0-9A-Za-z]{2}|_change_data")
# Such as v3.metadata.json, or 00003-<uuid>.gz.metadata.json.
_ICEBERG_METADATA = re.compile(r"v?\d+(-.+)?(\.gz)?\.metadata\.json(\.gz)?|version-hint\.text")


def is_delta_table(folder: Place) -> bool:
    return (folder / DELTA_LOG).entry() is not None


def delta_table_around(place: Place) -> Place | None:
    """The Delta table that this resolved place is, or lies in at any depth."""
    while True:
        with suppress(PermissionError):  # this process may be kept from the folders around it
            if is_delta_table(place):
                return place
        if place == place.parent:
            return None
        place = place.parent


def table_kind(folder: Place, entries: Sequence[Entry]) -> str | None:
    """The kind of table that this folder is, or holds some of the data of."""
    if kind := marked_table_kind(folder, entries):
        return kind
    with suppress(PermissionError):  # this process may be kept from the folders around this one
        if _DELTA_SUBFOLDER.fullmatch(folder.name) and is_delta_table(folder.parent):
            return "Delta"
        while "=" in folder.name:  # a partition, such as day=2026-01-15
            folder = folder.parent
            if is_delta_table(folder):
                return "Delta"
        if folder.name == "data" and _is_iceberg(folder.parent):
            return "Iceberg"
    return None


def marked_table_kind(folder: Place, entries: Sequence[Entry]) -> str | None:
    """By what lies in the folder itself."""
    names = {own.place.name for own in entries}
    if DELTA_LOG in names:
        return "Delta"
    # Each of Hudi's partitions has a file .hoodie_partition_metadata, with or without a suffix.
    if ".hoodie" in names or any(name.startswith(".hoodie_partition_metadata") for name in names):
        return "Hudi"
    with suppress(PermissionError):
        if "metadata" in names and _is_iceberg(folder):
            return "Iceberg"
    return None


def _is_iceberg(folder: Place) -> bool:
    metadata = (folder / "metadata").resolved()
    entry = metadata.entry()
    if entry is None or entry.kind != "directory":
        return False
    return any(_ICEBERG_METADATA.fullmatch(own.place.name) for own in metadata.entries())
