"""A file or a folder, on this host or in S3. Whatever fails raises an OSError that names it."""

import errno
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from gpusort.errors import OptionError

S3 = "s3://"

_CHUNK_BYTES, _CHUNKS_AT_ONCE = 8 * 2**20, 4
_ERRNOS = {FileNotFoundError: errno.ENOENT, PermissionError: errno.EACCES}


class Entry(NamedTuple):
    place: "Place"
    kind: Literal["file", "directory", "other"]
    size: int
    modified: float  # of an S3 object


@dataclass(frozen=True, order=True)
class Place:
    url: str  # an absolute path, or s3://bucket/key; with no slash at its end

    @classmethod
    def of(cls, given: str | os.PathLike[str]) -> Self:
        text = os.fspath(given)
        if not text.startswith(S3):
            return cls(str(Path(text).absolute()))
        steps = text.removeprefix(S3).removesuffix("/").split("/")
        # Some servers follow such steps, and s3fs cuts a key at that mark.
        if {"", ".", ".."}.intersection(steps) or "?versionId=" in text:
            raise OptionError(f"Bad URL {text!r}. Write s3://bucket/key, without //, ./ or ../.")
        return cls(S3 + "/".join(steps))

    @property
    def is_local(self) -> bool:
        return not self.url.startswith(S3)

    @property
    def path(self) -> Path:
        assert self.is_local
        return Path(self.url)

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    def __truediv__(self, steps: str) -> "Place":
        return Place(f"{self.url.rstrip('/')}/{steps}")

    def resolved(self) -> "Place":
        return Place(os.path.realpath(self.url)) if self.is_local else self

    def holds(self, other: "Place") -> bool:
        """By their names alone: /data holds /data and /data/a, but not /database."""
        return f"{other.url}/".startswith(f"{self.url.rstrip('/')}/")

    def entry(self) -> Entry | None:
        with suppress(FileNotFoundError), self._files() as files:
            return self._entry(files.info(self.url))
        return None

    def entries(self) -> list[Entry]:
        """What lies directly in this folder, in name order."""
        with self._files() as files:
            found = map(self._entry, files.ls(self.url, detail=True))
            return sorted(_followed(own) for own in found if own.place != self)

    def objects(self) -> list[Entry]:
        """All the files below this folder, which need not exist."""
        with self._files() as files:
            found = map(self._entry, files.find(self.url, detail=True).values())
            return [own for own in found if own.kind == "file" and own.place != self]

    def read(self, start: int, stop: int) -> bytes:
        with self._files() as files:
            return bytes(files.cat_file(self.url, start=start, end=stop)) if start < stop else b""

    def write(self, data: bytes) -> None:
        with self._files() as files:
            files.pipe_file(self.url, data)

    def remove(self) -> None:
        with self._files() as files:
            files.rm_file(self.url)

    def download(self, path: Path, tick: Callable[[], None]) -> None:
        """`tick` is called as the bytes move, and stops them by raising."""
        with self._files() as files:
            files.get_file(self.url, str(path), callback=_calling(tick), chunksize=_CHUNK_BYTES)

    def upload(self, path: Path, tick: Callable[[], None] = lambda: None) -> None:
        """The object appears whole or not at all."""
        with self._files() as files:
            files.put_file(str(path), self.url, callback=_calling(tick), chunksize=_CHUNK_BYTES)

    def _entry(self, info: dict[str, Any]) -> Entry:
        place = Place(info["name"] if self.is_local else S3 + info["name"].rstrip("/"))
        time = info.get("LastModified")
        return Entry(place, info["type"], info["size"], time.timestamp() if time else 0)

    @contextmanager
    def _files(self) -> Iterator[Any]:
        import fsspec  # not before it is needed: most jobs do without

        if self.is_local:
            yield fsspec.filesystem("file")
            return
        from aiohttp import ClientError
        from botocore.exceptions import BotoCoreError

        try:
            yield _s3(os.getpid())
        except (OSError, BotoCoreError, ClientError, fsspec.FSTimeoutError) as error:
            if getattr(error, "filename", None):  # the local end of a transfer
                raise
            number = next((n for kind, n in _ERRNOS.items() if isinstance(error, kind)), errno.EIO)
            raise OSError(number, _reason(error), self.url) from error


def _followed(entry: Entry) -> Entry:
    """A listing does not follow links. A broken one counts as a file, so that it is reported."""
    if entry.kind != "other":
        return entry
    with suppress(OSError):
        if target := entry.place.entry():
            return target
    return entry._replace(kind="file")


@cache
def _s3(pid: int) -> Any:
    """The endpoint and the credentials come from the process's AWS_ variables and files."""
    import s3fs

    return s3fs.S3FileSystem(
        skip_instance_cache=True,
        use_listings_cache=False,  # other hosts write too
        max_concurrency=_CHUNKS_AT_ONCE,
        config_kwargs={"retries": {"mode": "standard"}, "max_pool_connections": 64},
    )


def _reason(error: Exception) -> str:
    return str(getattr(error, "strerror", None) or error).rstrip(".") or type(error).__name__


def _calling(tick: Callable[[], None]) -> Any:
    from fsspec.callbacks import Callback

    return Callback(hooks={"tick": lambda *_: tick()})
