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
from typing import TypeAlias

from gpusort.errors import OptionError
from gpusort.formats import format_of
from gpusort.formats.dataset import Input
from gpusort.report import FileReport, Progress
from gpusort.spec import TEXT_FORMATS, SortSpec, parse_spec
from gpusort_app.cli.flags import add_device_flags, add_flags, given_flags
from gpusort_app.cli.streams import STANDARD, inputs_as_files, output_as_file

_Sorter: TypeAlias = Callable[[Sequence[Input], Path, SortSpec, Progress | None], FileReport]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s IN... -o OUT [--by KEYS] [--server URL] [options]"
    parser.add_argument(
        "sources",
        nargs="+",
        metavar="IN",
        help="Several sort as their concatenation; - is standard input.",
    )
    parser.add_argument(
        "-o", dest="out", required=True, metavar="OUT", help="The result; - is standard output."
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


def run(arguments: argparse.Namespace) -> None:
    # As exits, they cancel the job, and remove the partial output, which is hidden and large.
    for stop in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(stop) != signal.SIG_IGN:  # as under nohup
            signal.signal(stop, lambda number, _: sys.exit(128 + number))
    spec, sort = parse_spec(given_flags(arguments, SortSpec)), _sorter(arguments)
    is_piping = arguments.out == STANDARD
    with inputs_as_files(arguments.sources) as inputs, output_as_file(arguments.out) as out:
        if is_piping and sys.stdout.isatty() and _is_binary(inputs[0], spec):
            raise OptionError(
                "The result is binary. Redirect standard output, or name a file with -o."
            )
        with _watcher() as progress:
            report = sort(inputs, out, spec, progress)
    if arguments.json:
        print(json.dumps(report["metrics"]), file=sys.stderr if is_piping else None, flush=True)
    elif sys.stderr.isatty():
        print(_summary(report), file=sys.stderr)


def _sorter(arguments: argparse.Namespace) -> _Sorter:
    if arguments.server is None:
        if arguments.api_key is not None:
            raise OptionError("--api-key is for a service. Add --server, or leave it out.")
        return partial(_sort_here, arguments)
    if arguments.devices != "auto" or arguments.no_peer_access:
        raise OptionError(
            "A service has its own devices, so --devices and --no-peer-access do not go with "
            "--server. To use fewer of them, give --device-count."
        )
    return partial(_sort_there, arguments)


def _sort_here(
    arguments: argparse.Namespace,
    inputs: Sequence[Input],
    out: Path,
    spec: SortSpec,
    progress: Progress | None,
) -> FileReport:
    from gpusort.devices import open_devices
    from gpusort.files import sort_files

    if progress:
        progress("start", 0)  # a GPU may have kernels to compile
    paths, names = [each.path for each in inputs], [each.name for each in inputs]
    with open_devices(arguments.devices, peer_access=not arguments.no_peer_access) as group:
        return sort_files(paths, out, spec, group, progress=progress, names=names)


def _sort_there(
    arguments: argparse.Namespace,
    inputs: Sequence[Input],
    out: Path,
    spec: SortSpec,
    progress: Progress | None,
) -> FileReport:
    from gpusort.client import Client

    options = spec.model_dump(mode="json", exclude_unset=True)
    with Client(arguments.server, arguments.api_key or os.getenv("GPUSORT_API_KEY")) as client:
        job = client.sort([each.path for each in inputs], out, progress=progress, **options)
    return FileReport(
        input=job["input"],
        result_bytes=job["result"]["bytes"],
        result_rows=job["result"]["rows"],
        metrics=job["metrics"],
    )


def _watcher() -> AbstractContextManager[Progress | None]:
    if not sys.stderr.isatty():
        return nullcontext()
    from gpusort_app.cli.bars import progress_bars

    return progress_bars()


def _is_binary(source: Input, spec: SortSpec) -> bool:
    return spec.output == "indices" or format_of(spec, *source) not in TEXT_FORMATS


def _summary(report: FileReport) -> str:
    metrics = report["metrics"]
    summary = (
        f"Sorted {report['input']['rows']:,} rows in {metrics['total_seconds']:.3f} s "
        f"on {', '.join(device['name'] for device in metrics['devices'])}: "
        f"{metrics['rows_per_second'] / 1e6:,.1f} M rows/s and "
        f"{metrics['bandwidth_bytes_per_second'] / 1e9:,.1f} GB/s while sorting"
    )
    if metrics["device_count"] > 1:
        efficiency, basis = metrics["scaling_efficiency"], metrics["scaling_basis"]
        summary += f", {efficiency:.0%} scaling efficiency ({basis})"
    return summary + "."
