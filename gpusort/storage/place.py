"""A file or a folder, on this host or in S3. Whatever fails raises an OSError that names it."""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from operator import attrgetter
from pathlib import Path
from typing import Literal, NamedTuple, Self

from gpusort.errors import OptionError
from gpusort.formats.output import blaming
from gpusort.storage import s3
from gpusort.storage.disk import pin_folder

S3 = s3.SCHEME

# Without the second, S3 answers 403 for a name that does not exist.
_TO_LOOK_UP = "s3:GetObject and, to tell whether a name exists, s3:ListBucket"


class Entry(NamedTuple):
    place: "Place"
    kind: Literal["file", "directory", "other"]
    size: int
    modified: float = 0  # of an S3 object
    etag: str | None = None  # likewise


@dataclass(frozen=True, order=True)
class Place:
    url: str  # an absolute path, or s3://bucket/key; with no slash at its end

    @classmethod
    def of(cls, given: str | os.PathLike[str]) -> Self:
        text = os.fspath(given)
        if not text.startswith(S3):
            return cls(str(Path(text).absolute()))
        steps = text.removeprefix(S3).removesuffix("/").split("/")
        # Some servers follow such steps, and other programs take that mark for a version.
        if {"", ".", ".."}.intersection(steps) or "?versionId=" in text:
            raise OptionError(f"Bad URL {text!r}. Write s3://bucket/key, without //, ./ or ../.")
        return cls(S3 + "/".join(steps))

    @property
    def is_local(self) -> bool:
        return not self.url.startswith(S3)

    @property
    def is_bucket(self) -> bool:
        return not self.is_local and "/" not in self.url.removeprefix(S3)

    @property
    def path(self) -> Path:
        assert self.is_local
        return Path(self.url)

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    @property
    def parent(self) -> "Place":
        """A bucket is its own, like the root folder."""
        return self if self.is_bucket else Place(self.url.rpartition("/")[0] or "/")

    def __truediv__(self, steps: str) -> "Place":
        return Place(f"{self.url.rstrip('/')}/{steps}")

    def resolved(self) -> "Place":
        return Place(os.path.realpath(self.url)) if self.is_local else self

    def holds(self, other: "Place") -> bool:
        """By their names alone: /data holds /data and /data/a, but not /database."""
        return f"{other.url}/".startswith(f"{self.url.rstrip('/')}/")

    def below(self, folder: "Place") -> str:
        """The steps to this place from a folder that holds it."""
        return self.url.removeprefix(folder.url).removeprefix("/")

    def entry(self) -> Entry | None:
        with suppress(FileNotFoundError, NotADirectoryError):
            if self.is_local:
                return _local_entry(self, self.path.stat())
            return self._entry_in_s3()
        return None

    def entries(self) -> list[Entry]:
        """What lies directly in this folder, in name order. The place must be resolved."""
        if self.is_local:
            with pin_folder(self.path) as folder, blaming(self.path):
                found = sorted(os.scandir(folder), key=attrgetter("name"))
                return [_listed(self / own.name, own) for own in found]
        return sorted(self._listed_in_s3(Delimiter="/"))

    def objects(self) -> list[Entry]:
        """All the objects below this folder in S3, which need not exist."""
        return [own for own in self._listed_in_s3() if own.kind == "file"]

    def read(self, start: int, stop: int) -> bytes:
        if start >= stop:
            return b""
        if not self.is_local:
            return s3.read(self.url, Range=s3.byte_range(start, stop))
        with self.path.open("rb") as file:
            file.seek(start)
            return file.read(stop - start)

    def read_all(self) -> bytes:
        return self.path.read_bytes() if self.is_local else s3.read(self.url)

    def write(self, data: bytes) -> None:
        if self.is_local:
            self.path.write_bytes(data)
        else:
            s3.call(self.url, "s3:PutObject", "put_object", Body=data)

    def remove(self) -> None:
        if self.is_local:
            self.path.unlink()
        else:
            s3.call(self.url, "s3:DeleteObject", "delete_object")

    def _entry_in_s3(self) -> Entry | None:
        """A folder exists as long as anything lies in it."""
        if self.is_bucket:
            s3.check_bucket(self.url)
            return Entry(self, "directory", 0)
        with suppress(FileNotFoundError):
            head = s3.call(self.url, _TO_LOOK_UP, "head_object")
            modified = head["LastModified"].timestamp()
            return Entry(self, "file", head["ContentLength"], modified, head.get("ETag"))
        page = next(s3.pages(self.url, _TO_LOOK_UP, Delimiter="/", MaxKeys=1))
        is_folder = page.get("Contents") or page.get("CommonPrefixes")
        return Entry(self, "directory", 0) if is_folder else None

    def _listed_in_s3(self, **request: str) -> list[Entry]:
        """Some programs mark a folder by an object whose name ends in a slash."""
        bucket, entries = Place(S3 + s3.address(self.url)["Bucket"]), []
        with suppress(FileNotFoundError):
            for page in s3.pages(self.url, "s3:ListBucket", **request):
                for own in page.get("CommonPrefixes", ()):
                    entries.append(Entry(bucket / own["Prefix"].rstrip("/"), "directory", 0))
                for own in page.get("Contents", ()):
                    if not own["Key"].endswith("/"):
                        place, modified = bucket / own["Key"], own["LastModified"].timestamp()
                        entries.append(Entry(place, "file", own["Size"], modified, own.get("ETag")))
        return [own for own in entries if own.place != self]


def all_resolved(places: Iterable[Place]) -> list[Place]:
    """Each folder is resolved once, for all its files that are no links."""
    folder_of = cache(lambda url: Place(url or "/").resolved())

    def resolved(place: Place) -> Place:
        folder, _, name = place.url.rpartition("/")
        if not place.is_local or name in ("", ".", "..") or os.path.islink(place.url):  # noqa: PTH114
            return place.resolved()
        return folder_of(folder) / name

    return list(map(resolved, places))


def _local_entry(place: Place, status: os.stat_result) -> Entry:
    if stat.S_ISREG(status.st_mode):
        return Entry(place, "file", status.st_size)
    return Entry(place, "directory" if stat.S_ISDIR(status.st_mode) else "other", 0)


def _listed(place: Place, found: os.DirEntry[str]) -> Entry:
    """A broken link counts as a file, so that it is reported."""
    try:
        return _local_entry(place, found.stat())
    except OSError:
        return Entry(place, "file", 0)
