"""Files of rows are sorted where they fit: on a GPU, in the host's memory, or through the disk."""

import gc
import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import groupby
from typing import Any

import numpy as np

from gpusort.engine.progress import Tracker
from gpusort.errors import CapacityError
from gpusort.formats import npy
from gpusort.formats.dataset import Input, Order, Piece
from gpusort.formats.output import Output
from gpusort.formats.results import Results
from gpusort.heap import keeping_at_most
from gpusort.parallel import spans, streamed
from gpusort.report import FileReport, KeyInfo
from gpusort.sorting import Sorting
from gpusort.streaming.budget import Budget
from gpusort.streaming.choice import memory_needs, open_stream
from gpusort.streaming.sort import StreamSort
from gpusort.workspace import HostWorkspace, Workspace

_log = logging.getLogger("gpusort")
_ONE_PART = 2**63
_GENEROSITY = 16  # rows may fit on a GPU in this fraction of their estimate for the host


def sort_rows(job: Sorting, inputs: Sequence[Input], results: Results) -> FileReport:
    group, needs = job.group, memory_needs(job.format, inputs, job.spec)
    host = group.limits.host_bytes()
    may_fit = group.kind != "cpu" and needs.whole <= _GENEROSITY * group.room_each(1)
    if may_fit and needs.beside_gpu <= host:
        from gpusort.resident.workspace import GpuWorkspace  # it loads CUDA

        try:
            with group.lock, group.devices[0].active():
                return _sort_whole(job, GpuWorkspace(group, job.spec), inputs, results)
        except (MemoryError, CapacityError):
            _log.info("The rows do not fit on one device, so the host keeps them.")
        gc.collect()  # out here, so that the error holds no buffers
        results.clear()
        job.result_bytes = 0
    if needs.whole <= host:
        return _sort_whole(job, HostWorkspace(group, job.spec), inputs, results)
    return sort_stream(job, inputs, results)


def _sort_whole(
    job: Sorting, workspace: Workspace, inputs: Sequence[Input], results: Results
) -> FileReport:
    """Read the rows, find their order, and write them in it."""
    spec = job.spec
    with ExitStack() as open_file:
        output = open_file.enter_context(results.next_file())
        if spec.keeps_all and spec.output == "sorted" and not spec.part_rows:
            output.expect(sum(source.path.stat().st_size for source in inputs))
        dataset = workspace.read(job.format, inputs)
        read = job.seconds

        Tracker(job.progress, 0).begin("runs")
        order = workspace.order(dataset)

        ordered, tracker = job.seconds, Tracker(job.progress, order.size)
        tracker.begin("write")
        for span in spans(order.size, spec.part_rows or _ONE_PART) or [slice(0, 0)]:
            if span.start:
                open_file.close()
                output = open_file.enter_context(results.next_file())
            own = workspace.part(order, span)
            pieces = _as_indices(own) if spec.output == "indices" else dataset.pieces(own)
            _write(job, output, pieces, tracker)
    job.result_rows = order.size
    files = {"read": (read, job.input_bytes), "write": (job.seconds - ordered, job.result_bytes)}
    keys = [KeyInfo(column=key.column, type=key.type) for key in dataset.keys]
    return job.report(
        dataset.rows, keys, workspace.rounds.combined(dataset.rows, files, job.seconds)
    )


def sort_stream(job: Sorting, inputs: Sequence[Input], results: Results) -> FileReport:
    limits, part_rows = job.group.limits, job.spec.part_rows or _ONE_PART
    budget = Budget(limits.host_bytes(), limits.spill_dir)
    workspace = HostWorkspace(job.group, job.spec)
    with keeping_at_most(budget.idle), ExitStack() as cleanup:
        stream = open_stream(job.format, inputs, job.spec, budget)
        sort = cleanup.enter_context(StreamSort(stream, workspace, budget, job.progress))
        sort.read()
        read, ordering, writer = job.seconds, workspace.seconds, sort.writer()
        result = sort.result(writer.encode, part_rows)
        for batches in _in_parts(result, part_rows) if job.spec.part_rows else [result]:
            with results.next_file() as output:
                _write(job, output, writer.pieces(batches), Tracker(None, 0))
    job.result_rows = sort.result_rows
    job.spilled_bytes += stream.spilled_bytes + sort.spilled_bytes
    files = {
        "read": (read - ordering - sort.spill_seconds, job.input_bytes),
        "write": (job.seconds - read - (workspace.seconds - ordering), job.result_bytes),
    }
    if sort.spilled_bytes:
        files["spill"] = sort.spill_seconds, sort.spilled_bytes
    return job.report(
        sort.rows, sort.keys, workspace.rounds.combined(sort.rows, files, job.seconds)
    )


def _in_parts(batches: Iterable[tuple[Any, int]], part_rows: int) -> Iterator[Iterable[Any]]:
    """At least one. No batch spans two."""
    done = 0

    def part_of(batch: tuple[Any, int]) -> int:
        nonlocal done
        done += batch[1]
        return (done - 1) // part_rows

    for _, part in groupby(batches, part_of):
        yield part
    if not done:
        yield ()


def _write(job: Sorting, output: Output, pieces: Iterable[Piece], tracker: Tracker) -> None:
    for data, rows in pieces:
        output.append(data)
        tracker.tick(rows)
    job.result_bytes += output.size


def _as_indices(order: Order) -> Iterator[Piece]:
    yield npy.header(np.dtype(np.int64), order.size), 0
    for rows in streamed(order.__getitem__, spans(order.size)):
        yield rows, rows.size
