"""`gpusort serve`"""

import argparse

from gpusort.jobs.logs import log_to_stderr
from gpusort.jobs.settings import ServeSettings
from gpusort_app.cli.flags import add_flags, given_flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_flags(parser, ServeSettings)
    parser.epilog = (
        "Each flag is also an environment variable: --data-dir is GPUSORT_DATA_DIR. "
        "The address is GPUSORT_HTTP_HOST and GPUSORT_HTTP_PORT."
    )


def run(arguments: argparse.Namespace) -> None:
    settings = ServeSettings.load(**given_flags(arguments, ServeSettings))
    from gpusort_app.serve.supervisor import serve

    log_to_stderr(settings.log_format)
    serve(settings)
