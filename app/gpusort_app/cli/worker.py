"""`gpusort worker`"""

import argparse

from gpusort.jobs.logs import log_to_stderr
from gpusort.jobs.settings import WorkerSettings
from gpusort_app.cli.flags import add_flags, given_flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_flags(parser, WorkerSettings)
    parser.epilog = "Each flag is also an environment variable: --data-dir is GPUSORT_DATA_DIR."


def run(arguments: argparse.Namespace) -> None:
    settings = WorkerSettings.load(**given_flags(arguments, WorkerSettings))
    from gpusort_worker.lifecycle import run_alone

    log_to_stderr(settings.log_format)
    run_alone(settings)
