"""How much memory a sort may use, and where the rest of its data waits."""

from dataclasses import dataclass
from os import PathLike, fspath
from pathlib import Path

import psutil
from pydantic import ByteSize, TypeAdapter, ValidationError

from gpusort.cgroups import memory_limits
from gpusort.errors import OptionError

# Below these, what a sort needs whatever its size would no longer be a small part of the limit.
LEAST_HOST_BYTES = 32 * 2**20
LEAST_DEVICE_BYTES = 2**20

_SAFE_SHARE = 0.6  # of the memory that is free, which leaves room for a peak of 1.25 limits


@dataclass(frozen=True)
class Limits:
    host: int | None = None  # bytes above the idle process; by default a share of what is free
    device: int | None = None  # bytes on each device; by default all that is free
    spill_dir: Path | None = None  # by default the system's folder for temporary files
    sharers: int = 1  # the workers among which the default is divided

    @classmethod
    def parse(
        cls, host: int | str | None, device: int | str | None, spill_dir: str | PathLike[str] | None
    ) -> "Limits":
        """Check limits that came from a user. Raises OptionError."""
        if spill_dir is not None and not Path(spill_dir).is_dir():
            raise OptionError(f"There is no folder {fspath(spill_dir)!r} to spill to. Create it.")
        return cls(
            _size("memory_limit", host, LEAST_HOST_BYTES),
            _size("gpu_memory_limit", device, LEAST_DEVICE_BYTES),
            None if spill_dir is None else Path(spill_dir),
        )

    def host_bytes(self) -> int:
        return self.host or max(LEAST_HOST_BYTES, int(_SAFE_SHARE * _free_bytes() / self.sharers))


def readable(size: float) -> str:
    return ByteSize(size).human_readable(separator=" ")


def _size(option: str, given: int | str | None, least: int) -> int | None:
    if given is None:
        return None
    try:
        size = int(TypeAdapter(ByteSize).validate_python(given))
    except ValidationError:
        raise OptionError(f"Bad {option} {given!r}. Give a size such as 512MiB or 4GiB.") from None
    if size < least:
        raise OptionError(
            f"A {option} of {readable(size)} is too small to work in. "
            f"Give at least {readable(least)}."
        )
    return size


def _free_bytes() -> int:
    """A cgroup's usage counts its file cache, which gives way, so only our own is taken off."""
    own = psutil.Process().memory_info().rss
    return min([psutil.virtual_memory().available, *(most - own for most in memory_limits())])
