"""Makes gpusort's own processes start sooner. A program that only imports it is left alone."""

import gc
import sys

_USUAL_THRESHOLDS = gc.get_threshold()
_YOUNG_OBJECTS = 100_000  # the usual few would have garbage collected hundreds of times


class _WithoutPandas:
    """At its first array, pyarrow loads pandas if that is installed. gpusort has no use for it,
    and it takes longer to load than a small sort does."""

    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


def begin_startup() -> None:
    """Call it before the large imports."""
    sys.meta_path.insert(0, _WithoutPandas())
    gc.set_threshold(_YOUNG_OBJECTS)


def end_startup() -> None:
    """For a process that runs on. What it has loaded is never searched for garbage again."""
    gc.freeze()
    gc.set_threshold(*_USUAL_THRESHOLDS)
