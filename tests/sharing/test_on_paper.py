"""100 TB of Sort Benchmark records on 64 workers, with indexes but without the data."""

import re
import subprocess
import sys
from itertools import cycle
from math import ceil
from pathlib import Path

import numpy as np

from gpusort.batches.lane import BYTE
from gpusort.pipeline.run import Run
from gpusort.sharing import index_tables
from gpusort.sharing.cuts import find_blocks, find_cuts
from gpusort.sharing.planning import count_tasks
from gpusort.sharing.run_places import KeyLayout, LanePlace, RunPlace
from gpusort.sharing.run_reader import request_borders
from gpusort.sharing.run_writer import coarse_step
from gpusort.sharing.schedule import Next, Schedule
from gpusort.spec import parse_spec
from gpusort.tuning import Tuning

SIZE, WORKERS, MEMORY, BLOCK_ROWS = 10**14, 64, 2**36, 1_000
LAYOUT = KeyLayout([{"lane": 0, "descending": False, "offset": 0, "trim": 90}], [1], (1,), True)


def run_of(rows, tasks, rng):
    """As a task leaves it that has merged its own runs. Its keys are uniform."""
    lanes = [LanePlace(0, 100 * rows, 100, None), LanePlace(100 * rows, 8 * rows, 8, None)]
    blocks = ceil(rows / BLOCK_ROWS) + 1
    place = RunPlace("", 0, rows, 108 * rows, lanes, blocks, [10], 0, 0, 0)
    stored = place.stored_in(None, LAYOUT)
    dtype = index_tables.entry_type(stored.batch, [10], is_coarse=True)
    place = place._replace(coarse_step=coarse_step(blocks * dtype.itemsize, tasks, MEMORY))
    entries = index_tables.coarse_entries(blocks, place.coarse_step)
    table = np.zeros(entries.size, dtype)
    table["border"] = [*entries[:-2] * BLOCK_ROWS, rows - 1, rows]
    table["size"], table["start 0"] = 108 * table["border"], 100 * table["border"]
    table["stop 0"] = table["start 0"] + 10
    keys = (table["border"] + rng.random()) / (rows + 1) * 2.0**64
    table["sample 0"][:, :8] = keys.astype(">u8").view(BYTE).reshape(-1, 8)
    return place, Run(stored, index_tables.as_index(table, stored.batch), None)


def plan():
    tasks, rng = count_tasks(SIZE, WORKERS, Tuning()), np.random.default_rng(0)
    places, runs = zip(
        *(run_of(SIZE // 100 // tasks, tasks, rng) for _ in range(tasks)), strict=True
    )
    cuts = find_cuts(sum(own.rows for own in places), tasks, parse_spec({"part_rows": 10**7 * 2}))
    blocks, skipped = find_blocks(runs, places, cuts, MEMORY // 16)

    assert len(cuts) == tasks
    assert [cut.start for cut in cuts[1:]] == [cut.stop for cut in cuts[:-1]]
    assert (cuts[0].start, cuts[-1].stop) == (0, SIZE // 100)
    given_rows = np.diff(blocks).sum(axis=(1, 2)) * BLOCK_ROWS
    for cut, before, given in zip(cuts, skipped, given_rows, strict=True):
        assert before <= cut.start < cut.stop <= before + given
        assert given < 4 * (cut.stop - cut.start)  # of which it reads only the index
    for lane in runs[0].stored.batch.slice(0, places[0].rows // tasks, {}).arrays:
        assert np.diff(request_borders(lane)).min() >= 2**20

    names = [f"a-host-with-a-long-name-{number}" for number in range(WORKERS)]
    schedule, changes, largest = Schedule.of(tasks, "crew", names, WORKERS), 0, 0
    for name in cycle(names):
        if name in schedule.running:
            merges = Next("merge", list(range(tasks))) if schedule.stage == "split" else None
            schedule, changes = schedule.finished(name, 99.9, merges), changes + 1
        if schedule.stage == "commit":
            break
        if schedule.waiting:
            schedule, changes = schedule.taken_by(name), changes + 1
        largest = max(largest, len(schedule.model_dump_json()))
    assert changes == 2 * (2 * tasks + 1)
    assert largest < 25_000


def test_a_hundred_terabytes_are_planned_in_a_minute_and_a_gibibyte():
    program = "import test_on_paper as t; t.plan(); print(open('/proc/self/status').read())"
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=Path(__file__).parent, capture_output=True, timeout=60
    )
    assert done.returncode == 0, done.stderr.decode()
    assert int(re.search(rb"VmHWM:\s*(\d+) kB", done.stdout)[1]) < 2**20
