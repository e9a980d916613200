"""The process of the `gpusort` command, which `python -m gpusort_app` starts too."""

import gc
import sys

from gpusort_app.cli import main

_YOUNG_OBJECTS = 100_000  # Python's default of 700 would collect hundreds of times during imports


class _WithoutPandas:
    """At its first array, pyarrow loads pandas if that is installed. gpusort has no use for it,
    and it takes longer to load than a small sort does."""

    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


def run() -> None:
    if sys.argv[1:2] == ["sort"]:
        sys.meta_path.insert(0, _WithoutPandas())
        gc.set_threshold(_YOUNG_OBJECTS)
    exit_code = main()
    gc.freeze()  # or else Python would search every module for garbage, as it ends
    sys.exit(exit_code)


if __name__ == "__main__":
    run()
