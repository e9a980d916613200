"""How `gpusort serve` starts a worker, and starts it again. People use `gpusort worker`.

The settings are in the environment. The arguments are the worker's index and the number of workers.
"""

import logging
import os
import sys
import threading

from gpusort.errors import GpusortError
from gpusort.jobs.logs import log_to_stderr
from gpusort.jobs.settings import WorkerSettings
from gpusort_worker.lifecycle import run_worker


def main() -> None:
    index, count = map(int, sys.argv[1:])
    settings = WorkerSettings.load()
    log_to_stderr(settings.log_format)
    ready = threading.Event()
    try:
        run_worker(settings, (index, count), ready.set, lambda: os._exit(1))
    except Exception as error:
        if ready.is_set():
            raise
        is_bug = not isinstance(error, GpusortError)
        logging.getLogger("gpusort_worker").error("%s", error, exc_info=is_bug)
        sys.exit(os.EX_CONFIG)


if __name__ == "__main__":
    main()
