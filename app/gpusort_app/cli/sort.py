"""`gpusort sort`"""

import argparse
import json
import os
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from gpusort.errors import OptionError
from gpusort.formats import format_suffix, usual_suffix
from gpusort.formats.result_names import settle_result
from gpusort.jobs.flags import flag_for
from gpusort.limits import Limits
from gpusort.report import FileReport, Progress
from gpusort.spec import TEXT_FORMATS, FormatName, SortSpec, parse_spec
from gpusort.storage.destinations import Destination
from gpusort.storage.place import S3, Place
from gpusort.storage.sources import Source
from gpusort_app.cli.flags import add_device_flags, add_flags, given_flags
from gpusort_app.cli.streams import STANDARD, inputs_as_files, output_as_file
from gpusort_app.cli.summary import summary

_Sorter: TypeAlias = Callable[[Sequence[Source], str | None, SortSpec, Progress | None], FileReport]

_LIMITS = (
    (
        "memory_limit",
        "SIZE",
        "The host memory to use, such as 8GiB. Default: 60%% of what is free.",
    ),
    ("gpu_memory_limit", "SIZE", "The memory to use on each device. Default: all that is free."),
    ("spill_dir", "DIR", "The folder for what does not fit in memory. Default: $TMPDIR."),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [IN...] [-o OUT] [--by KEYS] [--server URL] [options]"
    parser.add_argument(
        "inputs",
        nargs="*",
        metavar="IN",
        help="A file, a folder, a glob or an s3:// URL. Several sort as their concatenation. "
        "Default: -, which is standard input.",
    )
    parser.add_argument(
        "-o", dest="out", metavar="OUT", help="The result. Default: -, which is standard output."
    )
    parser.add_argument(
        "-c",
        "--check",
        action="store_true",
        help="Sort nothing, and print whether the input is in order. Exits with 0 if it is, 1 if "
        "it is not, and 2 after an error.",
    )
    parser.add_argument(
        "--json",
        action="store_true",
        help="Print the job's metrics: to standard output or, if the result goes there, to "
        "standard error.",
    )
    parser.add_argument("--server", metavar="URL", help="Sort through this service, not here.")
    parser.add_argument(
        "--api-key", metavar="KEY", help="For --server. Default: the variable GPUSORT_API_KEY."
    )
    add_flags(parser, SortSpec)
    add_device_flags(parser)
    for name, metavar, description in _LIMITS:
        parser.add_argument(flag_for(name), metavar=metavar, help=description)


def run(arguments: argparse.Namespace) -> int:
    # As exits, they cancel the job, and remove the partial output, which is hidden and large.
    for stop in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(stop) != signal.SIG_IGN:  # as under nohup
            signal.signal(stop, lambda number, _: sys.exit(128 + number))
    spec, sort = _spec(arguments), _sorter(arguments)
    if arguments.server is None:
        spec.check_without_service()
    names, target = _ends(arguments, spec)
    is_piping = target == STANDARD
    with inputs_as_files(names) as inputs, output_as_file(target) as out:
        spec = _lines_by_default(spec, inputs)
        if is_piping and sys.stdout.isatty() and inputs and _is_binary(inputs[0], spec):
            raise OptionError(
                "The result is binary. Redirect standard output, or name a file with -o."
            )
        with _watcher() as progress:
            report = sort(inputs, out, spec, progress)
        is_out_of_order = arguments.check and not _is_in_order(out)
    if arguments.json:
        print(json.dumps(report["metrics"]), file=sys.stderr if is_piping else None, flush=True)
    elif sys.stderr.isatty() and spec.output != "check":
        print(summary(report), file=sys.stderr)
    return 1 if is_out_of_order else 0


def _spec(arguments: argparse.Namespace) -> SortSpec:
    options = given_flags(arguments, SortSpec)
    if arguments.check:
        if options.setdefault("output", "check") != "check":
            raise OptionError("--check and --output contradict each other. Give only one of them.")
        if arguments.out not in (None, STANDARD) or "destination" in options:
            raise OptionError(
                "--check prints its answer, and writes no file. Leave out -o and --destination, "
                "or give --output check in its place."
            )
    return parse_spec(options)


def _is_in_order(answer: str | None) -> bool:
    assert answer is not None
    return bool(json.loads(Path(answer).read_bytes())["sorted"])


def _lines_by_default(spec: SortSpec, inputs: Sequence[Source]) -> SortSpec:
    """Without keys, input of no known format is lines, as it is to Unix's sort."""
    if not inputs or spec.named_keys or spec.implied_format or spec.misfit("lines"):
        return spec
    if _known_format(inputs[0]) or any(_known_format(own) not in (None, "lines") for own in inputs):
        return spec
    return spec.model_copy(update={"format": "lines"})


def _known_format(source: Source) -> FormatName | None:
    try:
        return source.format(parse_spec({}))
    except OptionError:
        # Results of bare values have this suffix, and cutting them into lines would ruin them.
        return "raw" if format_suffix(source.name) == usual_suffix("raw") else None


def _ends(arguments: argparse.Namespace, spec: SortSpec) -> tuple[Sequence[str], str | None]:
    """What this process reads and writes. Without a service, that is the sources too."""
    inputs, out = arguments.inputs, arguments.out
    if inputs and spec.names_its_input:
        raise OptionError("Name the input either as IN or with --source or --dataset, not both.")
    if out is not None and spec.destination is not None:
        raise OptionError("Name the output either with -o or with --destination, not both.")
    if not inputs and not spec.names_its_input:
        if os.isatty(0):  # waiting for keys would look like a hang
            raise OptionError("There is no input. Name a file, pipe one in, or give - to type it.")
        inputs = [STANDARD]
    if out is None and spec.destination is None:
        out = STANDARD
    if out is not None and spec.in_parts and arguments.server is not None:
        raise OptionError(
            "A result in parts is a folder, which cannot be downloaded. Let the service write it, "
            "with --destination in place of -o."
        )
    if out == STANDARD and spec.in_parts:
        raise OptionError("A result in parts is a folder. Name one with -o.")
    if arguments.server is None:
        return inputs or spec.source or (), spec.destination or out
    if any(name.startswith(S3) for name in (*inputs, out or "")):
        raise OptionError("The service reads and writes S3 itself. Use --source and --destination.")
    return inputs, out


def _sorter(arguments: argparse.Namespace) -> _Sorter:
    limits = [getattr(arguments, name) for name, *_ in _LIMITS]
    if arguments.server is None:
        if arguments.api_key is not None:
            raise OptionError("--api-key is for a service. Add --server, or leave it out.")
        return partial(_sort_here, arguments, Limits.parse(*limits))
    if arguments.devices != "auto" or arguments.no_peer_access or any(limits):
        raise OptionError(
            "A service has its own devices and memory, so --devices, --no-peer-access, the limits "
            "and --spill-dir do not go with --server. To use fewer devices, give --device-count."
        )
    return partial(_sort_there, arguments)


def _sort_here(
    arguments: argparse.Namespace,
    limits: Limits,
    inputs: Sequence[Source],
    out: str | None,
    spec: SortSpec,
    progress: Progress | None,
) -> FileReport:
    from gpusort.devices.selection import for_small_input, open_devices
    from gpusort.pipeline.places import sort_places

    assert out is not None
    destination = Destination.own(out, spec, inputs)
    if progress:
        progress("start", 0)  # a GPU may have kernels to compile
    devices = for_small_input(arguments.devices, sum(source.size for source in inputs))
    with open_devices(devices, peer_access=not arguments.no_peer_access) as group:
        group.limits = limits
        return sort_places(inputs, destination, spec, group, progress=progress)


def _sort_there(
    arguments: argparse.Namespace,
    inputs: Sequence[Source],
    out: str | None,
    spec: SortSpec,
    progress: Progress | None,
) -> FileReport:
    from gpusort.client import Client

    _check_uploadable(inputs, spec)
    if inputs and out is not None:  # the client is given files, and knows nothing of their folders
        Destination(Place.of(out).resolved(), out).check_apart(inputs)
    paths = [each.place.path for each in inputs]
    options = spec.model_dump(mode="json", exclude_unset=True)
    with Client(arguments.server, arguments.api_key or os.getenv("GPUSORT_API_KEY")) as client:
        job: Any = client.sort(paths, out, progress=progress, **options)
    return FileReport(
        input=job["input"],
        result_bytes=job["result"]["bytes"],
        result_rows=job["result"]["rows"],
        metrics=job["metrics"],
    )


def _check_uploadable(inputs: Sequence[Source], spec: SortSpec) -> None:
    """An upload has a file's bytes and its name, and nothing of what lies around it."""
    cure = "Let the service read it with --source, or leave --server out."
    for source in inputs:
        if source.table:
            raise OptionError(
                f"{source.table.name!r} is a Delta table, which is more than its files. {cure}"
            )
        columns = [own.name for own in source.constants if not own.only_if_varied]
        if columns and source.format(spec) in ("parquet", "arrow"):
            raise OptionError(
                f"{source.name!r} has the column {columns[0]!r} in its folder's name, which an "
                f"upload would lose. {cure}"
            )


def _watcher() -> AbstractContextManager[Progress | None]:
    if not sys.stderr.isatty():
        return nullcontext()
    from gpusort_app.cli.bars import progress_bars

    return progress_bars()


def _is_binary(source: Source, spec: SortSpec) -> bool:
    _, form = settle_result(spec, source.format(spec), source.name)
    return form.format not in TEXT_FORMATS or form.compression is not None
