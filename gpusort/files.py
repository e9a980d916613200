"""Sort files into a file: what the library, the command line and the workers all run."""

import gc
import logging
import shutil
import stat
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from gpusort import engine, formats
from gpusort.by import find_columns
from gpusort.devices import DeviceGroup
from gpusort.engine.metrics import combine
from gpusort.engine.progress import Tracker
from gpusort.errors import CapacityError, InputError, OptionError
from gpusort.formats import npy, packing
from gpusort.formats.dataset import Input, Order, Piece
from gpusort.formats.layout import Concatenation, Layout
from gpusort.formats.output import whole_file
from gpusort.keys import KeyType
from gpusort.keys.key_type import is_sortable
from gpusort.parallel import spans, streamed
from gpusort.report import FileReport, InputInfo, KeyInfo, Progress
from gpusort.spec import SortSpec

if TYPE_CHECKING:
    from gpusort.workspace import Workspace

_log = logging.getLogger("gpusort")
_INDEX = np.dtype(np.int64)


def sort_files(
    sources: Sequence[Path],
    destination: Path,
    spec: SortSpec,
    group: DeviceGroup,
    *,
    progress: Progress | None = None,
    names: Sequence[str] | None = None,
) -> FileReport:
    """Sort the concatenation of `sources`, which messages call by their `names`."""
    given = list(map(Input, sources, names or map(str, sources)))
    if not given:
        raise OptionError("There is no input. Name at least one file.")
    for path, name in given:
        # A pipe would pass for an empty file.
        if not stat.S_ISREG(path.stat().st_mode):
            raise InputError(f"{name!r} is not a regular file. Save the data to one first.")
    job = _FileSort(given, _output_path(destination), spec, group, progress)
    with ExitStack() as cleanup:
        inputs = []
        for path, name in given:
            if codec := formats.packing_of(spec, formats.read_head(path), name):
                path = cleanup.enter_context(packing.unpacked(path, name, codec))
            inputs.append(Input(path, name))
        return job.run(inputs)


class _FileSort:
    def __init__(
        self,
        given: Sequence[Input],
        destination: Path,
        spec: SortSpec,
        group: DeviceGroup,
        progress: Progress | None,
    ) -> None:
        self._began = time.perf_counter()
        self._format = formats.format_of(spec, *given[0])
        self._input_bytes = sum(source.path.stat().st_size for source in given)
        self._destination, self._spec = destination, spec
        self._group, self._progress = group, progress

    def run(self, inputs: Sequence[Input]) -> FileReport:
        spec = self._spec
        for source in inputs[1:]:
            formats.check_belongs(self._format, spec, *source)
        if self._format in ("npy", "raw"):
            layouts = formats.read_layouts(inputs, spec)
            if len(layouts[0].shape) == 1 and is_sortable(layouts[0].dtype):
                (_, key), *_ = find_columns(spec.by, ["0"], spec.descending, inputs[0].name)
                if not (spec.unique or spec.limit is not None or key.nulls_first or key.collates):
                    return self._sort_elements(layouts, key.descending)

        # These load Arrow, which flat arrays do without, and CUDA.
        from gpusort.workspace import HostWorkspace

        if self._group.kind != "cpu":
            from gpusort.resident.workspace import GpuWorkspace

            try:
                with self._group.lock, self._group.devices[0].active():
                    return self._sort_rows(GpuWorkspace(self._group, spec), inputs)
            except (MemoryError, CapacityError):
                _log.info("The rows do not fit on one device, so the host keeps them.")
            gc.collect()  # out here, so that the error holds no buffers
        return self._sort_rows(HostWorkspace(self._group, spec), inputs)

    def _sort_elements(self, layouts: Sequence[Layout], descending: bool) -> FileReport:
        """A flat array is its own key, and streams through the devices."""
        spec, key_type, keys = self._spec, KeyType(layouts[0].dtype), Concatenation(layouts)
        request = engine.Request(descending, spec.output == "indices", spec.device_count)
        dtype = _INDEX if request.indices else key_type.dtype
        with whole_file(self._destination) as output:
            if request.indices or self._format == "npy":
                output.append(npy.header(dtype, keys.rows))
            source = engine.HostSource(key_type, keys.rows, keys.read)
            sink = engine.HostSink(output.append_later(keys.rows * dtype.itemsize))
            metrics = engine.measured_sort(
                self._group, source, sink, request, baseline=spec.baseline, progress=self._progress
            )
        found = self._input_info(keys.rows, [KeyInfo(column="0", type=key_type.dtype.name)])
        return FileReport(
            input=found, result_bytes=output.size, result_rows=keys.rows, metrics=metrics
        )

    def _sort_rows(self, workspace: "Workspace", inputs: Sequence[Input]) -> FileReport:
        """Read the rows, find their order, and write them in it."""
        spec = self._spec
        with whole_file(self._destination) as output:
            # A guess at the result's size, which must not be what fills the disk.
            size = sum(source.path.stat().st_size for source in inputs)
            keeps_all = spec.output == "sorted" and not spec.unique and spec.limit is None
            if keeps_all and 2 * size < shutil.disk_usage(self._destination.parent).free:
                output.reserve(size)
            dataset = workspace.read(self._format, inputs)
            read_seconds = time.perf_counter() - self._began

            Tracker(self._progress, 0).begin("runs")
            order = workspace.order(dataset)

            writing, tracker = time.perf_counter(), Tracker(self._progress, order.size)
            tracker.begin("write")
            pieces = _as_indices(order) if spec.output == "indices" else dataset.pieces(order)
            for data, rows in pieces:
                output.append(data)
                tracker.tick(rows)
        ended = time.perf_counter()
        files = {"read": (read_seconds, self._input_bytes), "write": (ended - writing, output.size)}
        keys = [KeyInfo(column=key.column, type=key.type) for key in dataset.keys]
        return FileReport(
            input=self._input_info(dataset.rows, keys),
            result_bytes=output.size,
            result_rows=order.size,
            metrics=combine(workspace.rounds, dataset.rows, files, ended - self._began),
        )

    def _input_info(self, rows: int, keys: list[KeyInfo]) -> InputInfo:
        return InputInfo(format=self._format, bytes=self._input_bytes, rows=rows, keys=keys)


def _as_indices(order: Order) -> Iterator[Piece]:
    yield npy.header(_INDEX, order.size), 0
    for rows in streamed(order.__getitem__, spans(order.size)):
        yield rows, rows.size


def _output_path(destination: Path) -> Path:
    """The file to replace: a link's target, and never a folder or a device such as /dev/null."""
    path = destination.resolve()
    if path.exists() and not path.is_file():
        raise OptionError(f"The output {str(destination)!r} is not a regular file. Name a file.")
    if not path.parent.is_dir():
        raise OptionError(f"There is no folder {str(path.parent)!r} for the output. Create it.")
    return path
