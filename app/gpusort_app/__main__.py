"""The process of the `gpusort` command, which `python -m gpusort_app` starts too."""

import gc
import sys

from gpusort.startup import begin_startup
from gpusort_app.cli import main


def run() -> None:
    begin_startup()
    exit_code = main()
    gc.freeze()  # or else Python would search every module for garbage, as it ends
    sys.exit(exit_code)


if __name__ == "__main__":
    run()
