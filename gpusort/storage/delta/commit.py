"""The one commit that swaps a table's files for others with the same rows."""

import re
import secrets
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from deltalake import CommitProperties, PostCommitHookProperties
from deltalake.exceptions import CommitFailedError
from deltalake.transaction import AddAction, RemoveAction

from gpusort.errors import GpusortError, InputError
from gpusort.formats.input import SourceChangedError
from gpusort.storage import s3
from gpusort.storage.delta.log import open_log, reading_log, reason_for
from gpusort.storage.delta.partitions import Partition
from gpusort.storage.delta.snapshot import Snapshot
from gpusort.storage.place import Place
from gpusort.storage.uploads import ABSENT, Upload

_STAMP = "gpusortRewrite"  # in the commit's metadata
# deltalake has one class for conflicts and for the store's failures, and only its words differ.
_CONFLICT = re.compile("concurrent|metadata changed|protocol changed", re.IGNORECASE)


class NewFile(NamedTuple):
    place: Place
    size: int
    partition: Partition
    statistics: str


class TableChangedError(SourceChangedError):
    """The commit has lost to another, and so can never land."""


def check_commits_are_safe(table: Snapshot, draft_folder: Path) -> None:
    """Of two writers that create the same version of the log, the store must refuse one."""
    if table.root.is_local:
        is_safe, means = _has_hard_links(draft_folder), "hard links"
    else:
        is_safe, means = _has_conditional_writes(table.root), "conditional writes (If-None-Match)"
    if not is_safe:
        raise InputError(
            f"The store of the Delta table {table.name!r} gives no safe commit: it has no {means}, "
            "so a rewrite could undo another writer's commit. Sort to another destination, or move "
            "the table to a store that has them."
        )


def commit(
    table: Snapshot, partitions: Sequence[Partition], files: Sequence[NewFile], stamp: str
) -> None:
    """After any error but a TableChangedError, the commit may have landed, or may yet."""
    # deltalake looks for conflicts among the commits that come after its handle's version. The
    # handle is a new one, since the credentials of the snapshot's may have expired by now.
    log = open_log(table.root, table.name, table.log.version())
    if log.metadata().id != table.log.metadata().id:
        raise _changed(table, "it was replaced")
    try:
        log.create_write_transaction(
            _actions(table, partitions, files),
            "append",
            log.schema(),
            table.partition_columns,
            commit_properties=CommitProperties(custom_metadata={_STAMP: stamp}),
            post_commithook_properties=PostCommitHookProperties(cleanup_expired_logs=False),
        )
    except Exception as error:
        # The checkpoint after it may have failed, or a second try may have met with the first.
        if _is_committed(table, stamp):
            return
        if isinstance(error, CommitFailedError) and _CONFLICT.search(str(error)):
            raise _changed(table, reason_for(error)) from None
        raise GpusortError(
            f"Cannot commit to the Delta table {table.name!r}: {reason_for(error)}. Its rows are "
            "as they were. Sort it again; VACUUM removes the files of this attempt."
        ) from error


def _actions(
    table: Snapshot, partitions: Sequence[Partition], files: Sequence[NewFile]
) -> list[AddAction | RemoveAction]:
    """deltalake escapes their paths itself."""
    now = time.time_ns() // 10**6
    removals = [
        RemoveAction(
            path=unquote(file.path),
            data_change=False,
            deletion_timestamp=now,
            size=file.size,
            partition_values=partition.values,
        )
        for partition in partitions
        for file in partition.files
    ]
    additions = [
        AddAction(
            path=file.place.below(table.root),
            size=file.size,
            partition_values=file.partition.values,
            modification_time=now,
            data_change=False,
            stats=file.statistics,
        )
        for file in files
    ]
    return [*removals, *additions]


def _is_committed(table: Snapshot, stamp: str) -> bool:
    log = open_log(table.root, table.name)
    later = log.version() - table.log.version()
    with reading_log(table.name):
        return later > 0 and any(own.get(_STAMP) == stamp for own in log.history(later))


def _changed(table: Snapshot, reason: str) -> TableChangedError:
    return TableChangedError(
        f"The Delta table {table.name!r} was changed by a concurrent writer during the sort "
        f"({reason}). Nothing was committed. Sort it again."
    )


def _has_hard_links(folder: Path) -> bool:
    (probe := folder / "probe").touch()
    try:
        (folder / "probe-link").hardlink_to(probe)
    except OSError:
        return False
    return True


def _has_conditional_writes(root: Place) -> bool:
    """Some servers pass over the condition without a word, so only a try can tell."""
    probe = root / f".gpusort-{secrets.token_hex(8)}.probe"
    Upload(probe.url, "first", replaces=ABSENT).send_bytes(b"")
    try:
        Upload(probe.url, "second", replaces=ABSENT).send_bytes(b"")
    except s3.ConflictError:
        return True
    finally:
        with suppress(PermissionError):  # a table's writers need no right to delete
            probe.remove()
    return False
