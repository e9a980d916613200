"""Opening a table's log with `deltalake`, whose errors become ours."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from gpusort.errors import InputError
from gpusort.storage import s3
from gpusort.storage.place import Place
from gpusort.storage.search import Confine
from gpusort.storage.tables import DELTA_LOG

if TYPE_CHECKING:
    from deltalake import DeltaTable

# deltalake undoes an escape in a table's own name, takes a backslash for a slash, and an S3 key for
# a URL. Each would lead it to another folder than the one that was named, and allowed.
_MISREAD_IN_PATH = re.compile(r"%[0-9A-Fa-f]{2}|\\")
_MISREAD_IN_S3 = re.compile(r"%[0-9A-Fa-f]{2}|[?#\\\x00-\x1f]| $")


def open_log(root: Place, name: str, version: int | None = None) -> "DeltaTable":
    """At this version, or else at the latest."""
    try:
        from deltalake import DeltaTable
    except ImportError:
        raise InputError(
            f"{name!r} is a Delta table, which needs the extra delta. "
            "Install that: pip install 'gpusort[delta]'."
        ) from None
    if misread := (_MISREAD_IN_PATH if root.is_local else _MISREAD_IN_S3).search(root.url):
        raise InputError(
            f"The Delta table {name!r} has {misread[0]!r} in its path, which the deltalake "
            "package misreads. Move it to a path without that."
        )
    options = None if root.is_local else _s3_options(root)
    with reading_log(name):
        return DeltaTable(root.url, version, options)


@contextmanager
def reading_log(name: str) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        # A panic in deltalake's Rust code is no Exception, and its class cannot be imported.
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        raise InputError(
            f"Cannot read the log of the Delta table {name!r}: {reason_for(error)}. Check that "
            "the deltalake package can open it, or export its rows with the engine that wrote it."
        ) from error


def reason_for(error: BaseException) -> str:
    """deltalake's message, as one line and without its colours."""
    text = re.sub(r"\x1b\[[0-9;]*m|↳", " ", str(error))
    # Beyond its code, an answer of S3 may quote the request, with the credentials' token.
    text = re.sub(r"<.*?<Code>(\w*).*", r"\1", text, flags=re.DOTALL)
    return " ".join(text.split()).rstrip(".")


def confine_log(root: Place, name: str, confine: Confine) -> None:
    """deltalake opens the log's files itself, and would follow any link among them."""
    log, log_name = root / DELTA_LOG, f"{name.rstrip('/')}/{DELTA_LOG}"
    confine(log, log_name)
    if not log.is_local:
        return
    for folder, subfolders, files in os.walk(log.path):
        paths = (Path(folder, own) for own in ("", *subfolders, *files))
        if any(path.is_symlink() for path in paths):
            raise InputError(
                f"{log_name!r} is or holds a link, which a service does not follow in a Delta "
                "table's log. Put the files themselves there."
            )


def _s3_options(root: Place) -> dict[str, str]:
    """Those of our own client. deltalake's would find other settings in the same environment."""
    access = s3.access(root.url)
    options = {
        "aws_endpoint": access.endpoint,
        "aws_region": access.region,
        "aws_access_key_id": access.key,
        "aws_secret_access_key": access.secret,
        "aws_session_token": access.token,
        "aws_allow_http": "true",  # which matters only if the endpoint says so
        "aws_conditional_put": "etag",
    }
    return {option: value for option, value in options.items() if value}
