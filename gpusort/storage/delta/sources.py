"""A table as the source of a job: the files of its latest version."""

import os
from functools import cache

import pyarrow as pa
import pyarrow.parquet as pq

from gpusort.errors import InputError
from gpusort.storage.delta.columns import logical_schema
from gpusort.storage.delta.log import confine_log
from gpusort.storage.delta.snapshot import DataFile, read_snapshot
from gpusort.storage.place import Entry, Place
from gpusort.storage.search import Confine
from gpusort.storage.sources import Source, source_of


def table_files(root: Place, name: str, confine: Confine | None) -> list[Source]:
    """One for each of the snapshot's files, in their order."""
    if confine:
        confine_log(root, name, confine)
    table = read_snapshot(root, name)
    schema = logical_schema(table.schema, table.settings)

    def source(file: DataFile) -> Source:
        own_name = file.place.url
        if root.holds(file.place):
            own_name = f"{name.rstrip('/')}/{file.place.below(root)}"
        try:
            found = source_of(Entry(file.place, "file", file.size), own_name, confine)
        except FileNotFoundError:
            raise InputError(
                f"The log of the Delta table {name!r} names {own_name!r}, which is missing. Put it "
                "back, or drop it from the log with FSCK REPAIR TABLE."
            ) from None
        return found._replace(constants=file.partition)

    sources = [source(file) for file in table.files] or [_no_rows(os.getpid())._replace(name=name)]
    return [own._replace(table=table, table_schema=schema) for own in sources]


@cache
def _no_rows(pid: int) -> Source:
    """A file in memory, which stands in for those that an empty table does not have."""
    path = f"/proc/{pid}/fd/{os.memfd_create('empty.parquet')}"
    pq.write_table(pa.table({"none": pa.array([], pa.int8())}), path)
    return source_of(Entry(Place(path), "file", 0), "", None)
