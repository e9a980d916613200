"""Requests to S3. Whatever fails there raises an OSError that names the URL.

s3fs provides the client. Its own transfers would join ranges of different versions of an object,
give up when one body breaks off, and complete an upload without asking.
"""

import errno
import json
import mimetypes
import os
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from gpusort.parallel import Task, spans, within

SCHEME = "s3://"
CHUNK_BYTES = 8 * 2**20
ABSENT = ""  # as the ETag that an object must have: there must be none

_MOST_CHUNKS = 10_000  # of one upload, by S3's rule
_CHUNKS_AT_ONCE = 4
_READ_TRIES = 5
_STAMP = "gpusort-stamp"  # in an object's metadata
_ERRNOS = {FileNotFoundError: errno.ENOENT, PermissionError: errno.EACCES}
_CONFLICTS = {"PreconditionFailed", "ConditionalRequestConflict"}


class ConflictError(OSError):
    """The object is not the one that the request was meant for."""


class Access(NamedTuple):
    endpoint: str
    region: str | None
    key: str
    secret: str
    token: str | None


@contextmanager
def client(url: str, permissions: str) -> Iterator[Any]:
    """For requests about this URL that need these permissions. S3 does not say which it missed."""
    from aiohttp import ClientError
    from botocore.exceptions import BotoCoreError
    from fsspec import FSTimeoutError

    try:
        yield _file_system(os.getpid())
    except (OSError, BotoCoreError, ClientError, FSTimeoutError) as error:
        reason = str(getattr(error, "strerror", None) or error).rstrip(".") or type(error).__name__
        if _code(error.__cause__) in _CONFLICTS:
            raise ConflictError(errno.EBUSY, reason, url) from error
        if isinstance(error, PermissionError):
            reason += f". The AWS credentials must be valid, and allow {permissions}"
        if _code(error.__cause__) == "NotImplemented":
            raise OSError(errno.ENOSYS, reason, url) from error
        number = next((n for kind, n in _ERRNOS.items() if isinstance(error, kind)), errno.EIO)
        raise OSError(number, reason, url) from error


def access(url: str) -> Access:
    """Where our requests about this URL go, and as whom: for a library with a client of its own."""
    from botocore.exceptions import NoCredentialsError
    from fsspec.asyn import sync

    with client(url, "s3:GetObject") as files:
        own = files.connect()
        # Only the client knows which of the many sources of credentials it has settled on.
        if (credentials := own._get_credentials()) is None:
            raise NoCredentialsError
        frozen = sync(files.loop, credentials.get_frozen_credentials)
    return Access(
        own.meta.endpoint_url,
        own.meta.region_name,
        frozen.access_key,
        frozen.secret_key,
        frozen.token,
    )


def read(url: str, start: int, stop: int, etag: str | None = None) -> bytes:
    """Raises ConflictError unless the object has this ETag."""
    from aiohttp import ClientError
    from botocore.exceptions import BotoCoreError
    from fsspec.asyn import sync

    request = {"Range": f"bytes={start}-{stop - 1}"} | ({"IfMatch": etag} if etag else {})
    with client(url, "s3:GetObject") as files:
        failures = 0
        while True:
            # The client repeats a request by itself, but not once the answer has begun.
            body = files.call_s3("get_object", **_address(url), **request)["Body"]
            try:
                return bytes(sync(files.loop, _read_body, body))
            except (OSError, BotoCoreError, ClientError):
                failures += 1
                if failures == _READ_TRIES:
                    raise
                time.sleep(0.1 * 2**failures)


def stamp_of(url: str) -> str | None:
    """What its `Upload` gave it."""
    with suppress(FileNotFoundError), client(url, "s3:GetObject and s3:ListBucket") as files:
        metadata = files.call_s3("head_object", **_address(url))["Metadata"]
        # Servers differ in the case of the names.
        return next((value for name, value in metadata.items() if name.lower() == _STAMP), None)
    return None


def chunk_bytes(size: int) -> int:
    """For the upload of an object of this size."""
    return max(CHUNK_BYTES, -(-size // _MOST_CHUNKS))


@dataclass(frozen=True)
class Upload:
    """An object that appears whole or not at all. The callbacks stop it by raising."""

    url: str
    stamp: str  # which tells this object from any other at its URL
    replaces: str | None = None  # if the object there has another ETag, it is a ConflictError
    notes: Path | None = None  # a folder from which to abort it, should this process be killed
    tick: Callable[[], None] = lambda: None  # as the bytes move
    before_commit: Callable[[], None] = lambda: None

    def send(self, path: Path) -> None:
        size = path.stat().st_size
        if size < 2 * CHUNK_BYTES:
            self.send_bytes(path.read_bytes())
            return
        with self._multipart() as upload_id:
            chunks = enumerate(spans(size, chunk_bytes(size)), 1)
            tasks = (Task(1, partial(self._send_chunk, upload_id, path, *own)) for own in chunks)
            sent = list(within(_CHUNKS_AT_ONCE, tasks, _CHUNKS_AT_ONCE))
            self._commit(
                "complete_multipart_upload", UploadId=upload_id, MultipartUpload={"Parts": sent}
            )

    def send_bytes(self, data: bytes) -> None:
        self.tick()
        self._commit("put_object", Body=data, **self._headers())

    def _send_chunk(self, upload_id: str, path: Path, number: int, span: slice) -> dict[str, Any]:
        self.tick()
        with path.open("rb") as file:
            file.seek(span.start)
            data = file.read(span.stop - span.start)
        answer = self._call("upload_part", UploadId=upload_id, PartNumber=number, Body=data)
        return {"PartNumber": number, "ETag": answer["ETag"]}

    def _commit(self, method: str, **request: Any) -> None:
        condition = {}
        if self.replaces is not None:
            condition = (
                {"IfNoneMatch": "*"} if self.replaces == ABSENT else {"IfMatch": self.replaces}
            )
        self.before_commit()
        try:
            self._call(method, **request, **condition)
        except (ConflictError, FileNotFoundError):
            # If an answer was lost, the client's next try has met with the first one's success.
            if stamp_of(self.url) != self.stamp:
                raise
        except OSError as error:
            if not (condition and error.errno == errno.ENOSYS):
                raise
            self._call(method, **request)  # this server knows no conditions

    @contextmanager
    def _multipart(self) -> Iterator[str]:
        upload_id = self._call("create_multipart_upload", **self._headers())["UploadId"]
        try:
            if self.notes:
                note = self.notes / f"{secrets.token_hex(8)}.upload"
                note.write_text(json.dumps([self.url, upload_id]))
            yield upload_id
        except BaseException:
            _abort(self.url, upload_id)
            raise

    def _headers(self) -> dict[str, Any]:
        headers: dict[str, Any] = {"Metadata": {_STAMP: self.stamp}}
        media_type, compression = mimetypes.guess_type(self.url)
        if media_type and not compression:
            headers["ContentType"] = media_type
        return headers

    def _call(self, method: str, **request: Any) -> Any:
        with client(self.url, "s3:PutObject") as files:
            return files.call_s3(method, **_address(self.url), **request)


def abort_noted_uploads(notes: Path) -> None:
    """S3 keeps the chunks of an unfinished upload, unseen but billed."""
    for note in notes.glob("*.upload"):
        with suppress(ValueError):  # its writer was killed in the act
            _abort(*json.loads(note.read_text()))


def _abort(url: str, upload_id: str) -> None:
    with suppress(OSError), client(url, "s3:AbortMultipartUpload") as files:
        files.call_s3("abort_multipart_upload", **_address(url), UploadId=upload_id)


async def _read_body(body: Any) -> Any:
    try:
        return await body.read()
    finally:
        body.close()


def _address(url: str) -> dict[str, str]:
    bucket, _, key = url.removeprefix(SCHEME).partition("/")
    return {"Bucket": bucket, "Key": key}


def _code(error: BaseException | None) -> str | None:
    """S3's own name for the error, if that came from its answer."""
    response = getattr(error, "response", None)
    return response["Error"].get("Code") if isinstance(response, dict) else None


@cache
def _file_system(pid: int) -> Any:
    """The endpoint and the credentials come from the process's AWS_ variables and files."""
    import s3fs

    return s3fs.S3FileSystem(
        skip_instance_cache=True,
        use_listings_cache=False,  # other hosts write too
        config_kwargs={"retries": {"mode": "standard"}, "max_pool_connections": 64},
    )
