"""A table as the source of a job: the files of its latest version."""

import os
from functools import cache

import pyarrow as pa
import pyarrow.parquet as pq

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
        is_within = root.holds(file.place)
        own_name = name.rstrip("/") + file.place.url.removeprefix(root.url)
        entry = Entry(file.place, "file", file.size)
        found = source_of(entry, own_name if is_within else file.place.url, confine)
        return found._replace(constants=file.partition)

    sources = [source(file) for file in table.files] or [_no_rows(os.getpid())._replace(name=name)]
    return [own._replace(table=table, table_schema=schema) for own in sources]


@cache
def _no_rows(pid: int) -> Source:
    """A file in memory, which stands in for those that an empty table does not have."""
    path = f"/proc/{pid}/fd/{os.memfd_create('empty.parquet')}"
    pq.write_table(pa.table({"none": pa.array([], pa.int8())}), path)
    return source_of(Entry(Place(path), "file", 0), "", None)
