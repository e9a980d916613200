"""A shared job without a service: its tasks run here, one after another."""

import json
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gpusort.figures.progress import Meter
from gpusort.sharing.committing import commit
from gpusort.sharing.folder import SharedFolder
from gpusort.sharing.planning import plan_sharing
from gpusort.sharing.schedule import Schedule
from gpusort.sharing.shared_job import SharedJob
from gpusort.sharing.tasks import run_task
from gpusort.spec import parse_spec
from gpusort.storage.destinations import Destination
from gpusort.storage.place import Place
from gpusort.storage.sources import files_at


class Shared(NamedTuple):
    report: dict
    schedule: Schedule

    @property
    def splits(self):
        return len(self.schedule.done["split"])


def sort_shared(group, sources, destination, folder, *, workers=3, after_task=None, **options):
    spec, names = parse_spec(options), [f"worker-{number}" for number in range(workers)]
    sources = [sources] if isinstance(sources, str | Path) else sources

    def find_sources():
        return [file for own in sources for file in files_at(Place.of(own), str(own))]

    def shared(worker):
        place, folders = Destination.own(destination, spec), SharedFolder(Place.of(folder))
        return SharedJob(find_sources, place, spec, folders, "job", worker, group, Meter.of(None))

    portions = plan_sharing(shared(names[0]), find_sources(), workers)
    schedule = Schedule.of(portions, "crew", names, workers)
    for worker in cycle(names):
        schedule = schedule.taken_by(worker)
        if (task := schedule.task_of(worker)).stage == "commit":
            return Shared(commit(shared(worker), schedule.done), schedule)
        schedule = schedule.finished(worker, 0, run_task(shared(worker), schedule, task))
        if after_task:
            after_task(task)
    raise AssertionError


def rows_in(folder):
    """For each subfolder of a result, what its parts hold together."""
    rows = {}
    for part in sorted(path for path in Path(folder).rglob("*") if path.is_file()):
        rows.setdefault(part.parent.relative_to(folder), []).extend(_rows_of(part))
    return rows


def _batches(data):
    """Some versions of pyarrow cannot read a nested dictionary across row groups."""
    if data.startswith(b"PAR1"):
        file = pq.ParquetFile(pa.BufferReader(data))
        return map(file.read_row_group, range(file.num_row_groups))
    read = pa.ipc.open_stream if data.startswith(b"\xff") else pa.ipc.open_file
    return read(data).read_all().to_batches()


def _rows_of(part):
    data = part.read_bytes()
    match part.suffix:
        case ".parquet" | ".arrow":
            return [
                (str(own.schema.types), repr(row))
                for own in _batches(data)
                for row in own.to_pylist()
            ]
        case ".npy":
            return [row.tobytes() for row in np.load(part)]
        case ".json":
            return json.loads(data)
        case ".bin":
            return [data[start : start + 100] for start in range(0, len(data), 100)]
    return data.splitlines()[part.suffix in (".csv", ".tsv") :]
