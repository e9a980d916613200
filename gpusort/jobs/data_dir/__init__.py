"""The data dir, which the API and all workers share: a folder, or a prefix in S3."""

from pathlib import Path

from gpusort.jobs.data_dir.base import OWN_NAMES, DataDir, remove
from gpusort.jobs.data_dir.in_s3 import S3DataDir
from gpusort.jobs.data_dir.on_disk import FolderDataDir, untouched
from gpusort.storage.place import Place

__all__ = [
    "OWN_NAMES",
    "DataDir",
    "FolderDataDir",
    "S3DataDir",
    "open_data_dir",
    "remove",
    "untouched",
]


def open_data_dir(root: Place, spill_dir: Path) -> DataDir:
    return FolderDataDir(root.path) if root.is_local else S3DataDir(root, spill_dir / "uploads")
