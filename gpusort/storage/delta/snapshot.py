"""One version of a table: its columns, and the files that hold its rows."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from gpusort.errors import InputError
from gpusort.formats.input import Constant
from gpusort.storage.delta.features import check_readable
from gpusort.storage.delta.log import open_log, reading_log
from gpusort.storage.place import S3, Place

if TYPE_CHECKING:
    from deltalake import DeltaTable

_URI = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*):(/.*)", re.DOTALL)


class DataFile(NamedTuple):
    path: str  # as the log spells it: a URI, which is mostly relative
    place: Place
    size: int
    partition: tuple[Constant, ...]


@dataclass(frozen=True, eq=False)
class Snapshot:
    root: Place  # resolved
    name: str  # for messages
    log: "DeltaTable"
    schema: pa.Schema
    files: list[DataFile]  # the oldest first, which is the order of rows with equal keys

    @cached_property
    def partition_columns(self) -> list[str]:
        return self.log.metadata().partition_columns

    @property
    def data_columns(self) -> list[str]:
        return [name for name in self.schema.names if name not in self.partition_columns]

    @property
    def settings(self) -> dict[str, str]:
        return self.log.metadata().configuration


def read_snapshot(root: Place, name: str) -> Snapshot:
    log = open_log(root, name)
    check_readable(log, name)
    with reading_log(name):
        schema = pa.schema(log.schema().to_arrow())
        actions = pa.table(log.get_add_actions())
    if "deletion_vector" in actions.column_names:
        _refuse_deletion_vectors(actions["deletion_vector"], name)
    columns = log.metadata().partition_columns
    order = pc.sort_indices(actions, [("modification_time", "ascending"), ("path", "ascending")])
    paths, sizes = (actions[own].take(order).to_pylist() for own in ("path", "size_bytes"))
    partitions = actions["partition"].take(order) if columns else [{}] * len(paths)
    files = [
        DataFile(
            path,
            _place_of(path, root, name),
            size,
            tuple(Constant(column, values[column]) for column in columns),
        )
        for path, size, values in zip(paths, sizes, partitions, strict=True)
    ]
    return Snapshot(root, name, log, schema, files)


def _refuse_deletion_vectors(vectors: pa.ChunkedArray, name: str) -> None:
    if count := len(vectors) - vectors.null_count:
        raise InputError(
            f"The Delta table {name!r} has deletion vectors for {count:,} of its files, which thus "
            "hold deleted rows. Purge them first: with REORG TABLE ... APPLY (PURGE) in Spark, or "
            "by writing the table over with its current rows."
        )


def _place_of(path: str, root: Place, name: str) -> Place:
    """A file may lie outside its table's folder, as those of a shallow clone do."""
    text = unquote(path)
    uri = _URI.fullmatch(path)
    if "\0" not in text:
        if uri is None and not path.startswith("/"):
            return Place.of(f"{root.url}/{text}")
        if uri is None and root.is_local:
            return Place.of(text)
        if uri and uri[1] == "file" and not re.match("//[^/]", uri[2]):
            return Place.of("/" + unquote(uri[2]).lstrip("/"))
        if uri and uri[1] in ("s3", "s3a"):
            return Place.of(S3 + unquote(uri[2]).lstrip("/"))
    raise InputError(
        f"The Delta table {name!r} has the file {path!r}, which is neither on this host nor in S3. "
        "Make a deep copy of the table, and sort that."
    )
