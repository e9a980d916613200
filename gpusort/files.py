"""Sort files into a file or a folder of parts, all on this host."""

import importlib
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from gpusort import engine, formats
from gpusort.by import find_columns
from gpusort.devices import DeviceGroup
from gpusort.errors import OptionError
from gpusort.formats import npy, packing
from gpusort.formats.dataset import Input
from gpusort.formats.layout import Concatenation, Layout
from gpusort.formats.results import OneFile, Results, whole_folder
from gpusort.heap import choose_arrow_allocator
from gpusort.keys import KeyType
from gpusort.keys.key_type import is_sortable
from gpusort.limits import Limits
from gpusort.report import FileReport, KeyInfo, Progress
from gpusort.sorting import Sorting
from gpusort.spec import TEXT_FORMATS, SortSpec
from gpusort.spill import SpillFile

_UNPACKED_SHARE = 6  # one part in so many of the memory limit; the sort needs the rest
_MOST_UNPACKED_TEXTS = 256  # each holds a descriptor
_LEAST_TO_MAP = 2**31  # of a memory limit, beside which the mapped chunks of a result are small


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
    choose_arrow_allocator(group.limits)
    with ExitStack() as cleanup:
        job = Sorting(given, spec, group, progress)
        results: Results
        if spec.part_rows:
            suffix = formats.result_suffix(spec, job.format)
            results = cleanup.enter_context(whole_folder(destination, suffix))
        else:
            results = OneFile(destination)
        for source in given[1:]:
            formats.check_belongs(job.format, spec, *source)
        inputs = _unpacked(job, given, cleanup)
        if inputs and job.format in ("npy", "raw"):
            layouts = formats.read_layouts(inputs, spec)
            if len(layouts[0].shape) == 1 and is_sortable(layouts[0].dtype):
                (_, key), *_ = find_columns(spec.by, ["0"], spec.descending, inputs[0].name)
                if spec.keeps_all and not (spec.part_rows or key.nulls_first or key.collates):
                    return _sort_elements(job, layouts, key.descending, results)

        from gpusort import row_files  # it loads Arrow, which flat arrays do without

        if inputs is None:
            for source, codec in zip(given, _codecs(spec, given), strict=True):
                if codec:
                    packing.check_ratio(*source, codec)
            return row_files.sort_stream(job, given, results)
        return row_files.sort_rows(job, inputs, results)


def load_readers(limits: Limits) -> None:
    """Now, so that no job pays for them, in time or against its memory limit."""
    choose_arrow_allocator(limits)
    importlib.import_module("gpusort.row_files")


def _codecs(spec: SortSpec, given: Sequence[Input]) -> list[str | None]:
    return [formats.packing_of(spec, formats.read_head(path), name) for path, name in given]


def _unpacked(job: Sorting, given: Sequence[Input], cleanup: ExitStack) -> list[Input] | None:
    """In memory while that is little, and then on disk. But text is unpacked as it is read."""
    limits, is_text = job.group.limits, job.format in TEXT_FORMATS
    if not any(codecs := _codecs(job.spec, given)):
        return list(given)
    if is_text and sum(map(bool, codecs)) > _MOST_UNPACKED_TEXTS:
        return None
    inputs, room = [], limits.host_bytes() // _UNPACKED_SHARE
    with ExitStack() as files:
        for (path, name), codec in zip(given, codecs, strict=True):
            if codec and (file := packing.unpack_in_memory(path, name, codec, room)):
                path = Path(f"/proc/self/fd/{files.enter_context(file).fileno()}")
                room -= path.stat().st_size
            elif codec and is_text:
                return None
            elif codec:
                spilled = files.enter_context(SpillFile(limits.spill_dir))
                for block in packing.Blocks(path, name, codec):
                    job.progress("read", 0)
                    spilled.append(block)
                path, job.spilled_bytes = spilled.path, job.spilled_bytes + spilled.size
            inputs.append(Input(path, name))
        cleanup.push(files.pop_all())
    return inputs


def _sort_elements(
    job: Sorting, layouts: Sequence[Layout], descending: bool, results: Results
) -> FileReport:
    """A flat array is its own key, and streams through the devices."""
    spec, key_type, keys = job.spec, KeyType(layouts[0].dtype), Concatenation(layouts)
    request = engine.Request(descending, spec.output == "indices", spec.device_count)
    dtype = np.dtype(np.int64) if request.indices else key_type.dtype
    maps = (job.group.limits.host or _LEAST_TO_MAP) >= _LEAST_TO_MAP
    with results.next_file() as output:
        if request.indices or job.format == "npy":
            output.append(npy.header(dtype, keys.rows))
        source = engine.HostSource(key_type, keys.rows, keys.read)
        sink = engine.HostSink(output.append_later(keys.rows * dtype.itemsize, maps=maps))
        metrics = engine.sort_within_limits(
            job.group, source, sink, request, baseline=spec.baseline, progress=job.progress
        )
    job.result_bytes, job.result_rows = output.size, keys.rows
    return job.report(keys.rows, [KeyInfo(column="0", type=key_type.dtype.name)], metrics)
