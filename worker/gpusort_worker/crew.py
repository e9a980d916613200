"""Which workers can share a job."""

import hashlib
from importlib.metadata import version
from pathlib import Path

import gpusort
from gpusort.devices import DeviceGroup


def crew_of(group: DeviceGroup) -> str:
    """Runs mean the same only to the same code, and rows hash alike only on one kind of device."""
    digest = hashlib.sha256(version("pyarrow").encode())
    for path in sorted(Path(gpusort.__file__).parent.rglob("*")):
        if path.suffix in (".py", ".cu", ".cuh"):
            digest.update(path.read_bytes())
    return f"{'cpu' if group.kind == 'cpu' else 'cuda'}-{digest.hexdigest()[:16]}"
