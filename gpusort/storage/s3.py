"""Requests to S3. Whatever fails there raises an OSError that names the URL.

s3fs provides the client. Its own transfers would join ranges of different versions of an object,
give up when one body breaks off, and complete an upload without asking.
"""

import errno
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, NamedTuple

SCHEME = "s3://"
STAMP = "gpusort-stamp"  # in an object's metadata

_READ_BYTES = 2**20
_READ_TRIES = 5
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
        if isinstance(error, ConflictError) or _code(error.__cause__) in _CONFLICTS:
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


def read_into(url: str, start: int, into: memoryview, etag: str | None = None) -> None:
    """Raises ConflictError unless the object has this ETag."""
    from aiohttp import ClientError
    from botocore.exceptions import BotoCoreError
    from fsspec.asyn import sync

    request = {"Range": f"bytes={start}-{start + len(into) - 1}"} | (
        {"IfMatch": etag} if etag else {}
    )
    with client(url, "s3:GetObject") as files:
        failures = 0
        while True:
            # The client repeats a request by itself, but not once the answer has begun.
            body = files.call_s3("get_object", **address(url), **request)["Body"]
            try:
                sync(files.loop, _read_body, body, into)
                return
            except (OSError, BotoCoreError, ClientError):
                failures += 1
                if failures == _READ_TRIES:
                    raise
                time.sleep(0.1 * 2**failures)


def stamp_of(url: str) -> str | None:
    """What its `Upload` gave it."""
    with suppress(FileNotFoundError), client(url, "s3:GetObject and s3:ListBucket") as files:
        metadata = files.call_s3("head_object", **address(url))["Metadata"]
        # Servers differ in the case of the names.
        return next((value for name, value in metadata.items() if name.lower() == STAMP), None)
    return None


async def _read_body(body: Any, into: memoryview) -> None:
    try:
        while data := await body.read(_READ_BYTES):
            into[: len(data)], into = data, into[len(data) :]
    finally:
        body.close()
    if into:
        raise ConflictError(errno.EBUSY, "It is shorter than it was")


def address(url: str) -> dict[str, str]:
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
