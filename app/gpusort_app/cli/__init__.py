"""The `gpusort` command.

Each subcommand is a module here, with `add_arguments(parser)` and `run(arguments)`, which may
return an exit code. Only the one that is asked for is imported, so `--help` answers at once and
`serve` never loads CUDA.
"""

import argparse
import importlib
import os
import signal
import sys
from collections.abc import Sequence

from gpusort.errors import GpusortError, OptionError

COMMANDS = {
    "serve": "Run the HTTP API, with its queue and workers.",
    "worker": "Run one more worker for a service.",
    "sort": "Sort files, here or through a service.",
    "devices": "List the devices, and which reach each other directly.",
    "bench": "Measure this machine's bandwidth and scaling: a table, JSON and plots.",
}


def main(argv: Sequence[str] | None = None) -> int:
    failure_code = 1
    try:
        arguments = _parse(sys.argv[1:] if argv is None else list(argv))
        if getattr(arguments, "check", False):
            failure_code = 2  # as with `sort -c`, where 1 means that the input is out of order
        return arguments.run(arguments) or 0
    except GpusortError as error:
        return _fail(str(error), 2 if isinstance(error, OptionError) else failure_code)
    except BrokenPipeError:
        # Or else Python would complain, when it flushes the stream at its exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        return _fail(f"{place}{error.strerror or error}.", failure_code)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


def _parse(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="gpusort", description="Sort datasets on GPUs.")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        # Abbreviated flags would stop working as flags are added.
        subparser = subparsers.add_parser(
            name, help=summary, description=summary, allow_abbrev=False
        )
        if words[:1] == [name]:
            command = importlib.import_module(f"{__name__}.{name}")
            command.add_arguments(subparser)
            subparser.set_defaults(run=command.run)
    try:
        return parser.parse_args(words or ["--help"])
    finally:
        sys.stdout.flush()  # the help, whose reader may have gone


def _fail(message: str, exit_code: int) -> int:
    print(f"gpusort: {message}", file=sys.stderr)
    return exit_code
