"""Requests to S3. Whatever fails there raises an OSError that names the URL.

Each request runs on its caller's thread, so that signing and checksums use all cores.
"""

import errno
import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")

SCHEME = "s3://"
STAMP = "gpusort-stamp"  # in an object's metadata

_READ_BYTES = 2**19
_TRIES = 5
_CONFLICTS = {"PreconditionFailed", "ConditionalRequestConflict"}
_ERRNOS = {401: errno.EACCES, 403: errno.EACCES, 404: errno.ENOENT, 501: errno.ENOSYS}


class ConflictError(OSError):
    """The object is not the one that the request was meant for."""


class Access(NamedTuple):
    endpoint: str
    region: str | None
    key: str
    secret: str
    token: str | None


def call(url: str, permissions: str, method: str, **request: Any) -> Any:
    """A request about this object that needs these permissions."""
    with _requests(url, permissions) as client:
        return getattr(client, method)(**address(url), **request)


def pages(url: str, permissions: str, **request: Any) -> Iterator[Any]:
    """Of the list of all that lies below this folder."""
    where = address(url)
    request |= {"Bucket": where["Bucket"], "Prefix": where["Key"] and f"{where['Key']}/"}
    with _requests(url, permissions) as client:
        yield from client.get_paginator("list_objects_v2").paginate(**request)


def check_bucket(url: str) -> None:
    with _requests(url, "s3:ListBucket") as client:
        client.head_bucket(Bucket=address(url)["Bucket"])


def access(url: str) -> Access:
    """Where our requests about this URL go, and as whom: for a library with a client of its own."""
    from botocore.exceptions import NoCredentialsError

    with _requests(url, "s3:GetObject") as client:
        # Only the client knows which of the many sources of credentials it has settled on.
        if (credentials := client._get_credentials()) is None:
            raise NoCredentialsError
        key, secret, token, *_ = credentials.get_frozen_credentials()
    return Access(client.meta.endpoint_url, client.meta.region_name, key, secret, token)


def read(url: str, **request: Any) -> bytes:
    return _get(url, request, b"".join)


def read_into(url: str, start: int, into: memoryview, etag: str | None = None) -> None:
    """Raises ConflictError unless the object has this ETag."""
    request = {"Range": byte_range(start, start + len(into))} | ({"IfMatch": etag} if etag else {})

    def fill(blocks: Iterable[bytes]) -> int:
        rest = into
        for data in blocks:
            rest[: len(data)], rest = data, rest[len(data) :]
        return len(rest)

    if _get(url, request, fill):
        raise ConflictError(errno.EBUSY, "It is shorter than it was", url)


def stamp_of(url: str) -> str | None:
    """What its `Upload` gave it."""
    with suppress(FileNotFoundError):
        metadata = call(url, "s3:GetObject and s3:ListBucket", "head_object")["Metadata"]
        # Servers differ in the case of the names.
        return next((value for name, value in metadata.items() if name.lower() == STAMP), None)
    return None


def address(url: str) -> dict[str, str]:
    bucket, _, key = url.removeprefix(SCHEME).partition("/")
    return {"Bucket": bucket, "Key": key}


def byte_range(start: int, stop: int) -> str:
    return f"bytes={start}-{stop - 1}"


def _get(url: str, request: dict[str, str], take: Callable[[Iterable[bytes]], T]) -> T:
    """The client repeats a request by itself, but not once the answer has begun."""
    failures = 0
    while True:
        body = call(url, "s3:GetObject", "get_object", **request)["Body"]
        try:
            with _requests(url, "s3:GetObject"), closing(body):
                return take(body.iter_chunks(_READ_BYTES))
        except OSError:
            failures += 1
            if failures == _TRIES:
                raise
            time.sleep(0.1 * 2**failures)


@contextmanager
def _requests(url: str, permissions: str) -> Iterator[Any]:
    """S3 does not say which permission it has missed."""
    from botocore.exceptions import BotoCoreError, ClientError
    from urllib3.exceptions import HTTPError

    try:
        yield _client(os.getpid())
    except ClientError as error:
        found = error.response["Error"]
        status = error.response["ResponseMetadata"]["HTTPStatusCode"]
        reason, number = (found.get("Message") or str(error)).rstrip("."), _ERRNOS.get(status)
        if found.get("Code") in _CONFLICTS:
            raise ConflictError(errno.EBUSY, reason, url) from error
        if number == errno.EACCES:
            reason += f". The AWS credentials must be valid, and allow {permissions}"
        raise OSError(number or errno.EIO, reason, url) from error
    except (BotoCoreError, HTTPError, OSError) as error:
        raise OSError(errno.EIO, str(error).rstrip(".") or type(error).__name__, url) from error


@cache
def _client(pid: int) -> Any:
    """The endpoint and the credentials come from the process's AWS_ variables and files."""
    return new_client()


def new_client(**arguments: str) -> Any:
    from botocore.config import Config
    from botocore.session import Session

    config = Config(
        retries={"mode": "standard", "total_max_attempts": _TRIES},
        connect_timeout=5,
        read_timeout=30,
        max_pool_connections=256,
    )
    return Session().create_client("s3", config=config, **arguments)
