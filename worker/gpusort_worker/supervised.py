"""A worker under `gpusort serve`, which starts it again if it ends.

The settings are in the environment. The arguments are the worker's index, the number of workers,
and the descriptor of a socket on which `serve` listens for signs of life.
"""

import logging
import os
import sys
import threading
from contextlib import ExitStack

from gpusort.errors import GpusortError
from gpusort.jobs.logs import log_to_stderr
from gpusort.jobs.periodic import every
from gpusort.jobs.settings import WorkerSettings
from gpusort_worker.lifecycle import run_worker


def main() -> None:
    index, count, supervisor = map(int, sys.argv[1:])
    os.set_inheritable(supervisor, False)
    settings = WorkerSettings.load()
    log_to_stderr(settings.log_format)
    ready, chores = threading.Event(), ExitStack()

    def show_life() -> None:
        os.write(supervisor, b".")

    def on_ready() -> None:
        ready.set()
        show_life()
        chores.enter_context(every(1, show_life))

    try:
        with chores:
            run_worker(settings, (index, count), on_ready, lambda: os._exit(1))
    except Exception as error:
        is_bug = not isinstance(error, GpusortError)
        logging.getLogger("gpusort_worker").error("%s", error, exc_info=is_bug)
        sys.exit(1 if ready.is_set() else os.EX_CONFIG)
