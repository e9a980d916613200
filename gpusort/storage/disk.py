"""The system calls that make local files safe to share with other programs."""

import ctypes
import errno
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from gpusort.formats.output import blaming

_ACLS = ("system.posix_acl_access", "system.posix_acl_default", "system.nfs4_acl")
_FOLDER_ITSELF = os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW
_NO_HARD_LINKS = errno.EPERM, errno.ENOSYS, errno.EOPNOTSUPP
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2  # from Linux's headers


@contextmanager
def pin(path: Path, flags: int = 0) -> Iterator[Path]:
    """A path to the file or folder that `path` names now, whatever is renamed or linked later.
    It is not opened, so a pipe does not block."""
    descriptor = os.open(path, os.O_PATH | flags)
    try:
        yield Path(f"/proc/self/fd/{descriptor}")
    finally:
        os.close(descriptor)


@contextmanager
def pin_folder(path: Path, *, create: bool = False) -> Iterator[Path]:
    """Like `pin`, for a path whose links are already resolved. It follows none, so a link that was
    put on the way since then cannot lead elsewhere."""
    descriptor = os.open("/", _FOLDER_ITSELF)
    try:
        with blaming(path):
            for step in path.parts[1:]:
                if create:
                    with suppress(FileExistsError):
                        os.mkdir(step, dir_fd=descriptor)
                parent, descriptor = descriptor, os.open(step, _FOLDER_ITSELF, dir_fd=descriptor)
                os.close(parent)
        yield Path(f"/proc/self/fd/{descriptor}")
    finally:
        os.close(descriptor)


def find(path: str) -> int:
    """A descriptor like that of `pin`, which the caller closes."""
    return os.open(path, os.O_PATH)


def find_without_links(path: str) -> int:
    """Likewise, for a file whose links are resolved, as for `pin_folder`."""
    folder, _, name = path.rpartition("/")
    with pin_folder(Path(folder or "/")) as pinned:
        return os.open(f"{pinned}/{name}", os.O_PATH | os.O_NOFOLLOW)


def sync(*paths: Path) -> None:
    """Put these files, or these folders' lists, on the disk."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def exchange(one: Path, other: Path) -> bool:
    """Swap two names in one step. False where the file system cannot, as NFS and Lustre."""
    renameat2 = getattr(ctypes.CDLL(None, use_errno=True), "renameat2", None)
    if renameat2 is None:  # a C library other than glibc
        return False
    if renameat2(_AT_FDCWD, bytes(one), _AT_FDCWD, bytes(other), _RENAME_EXCHANGE) == 0:
        return True
    number = ctypes.get_errno()
    if number in (errno.EINVAL, errno.ENOSYS, errno.EOPNOTSUPP, errno.EXDEV):
        return False
    raise OSError(number, os.strerror(number), str(other))


def move_to_new_name(file: Path, name: Path) -> None:
    """Unlike a rename, this raises FileExistsError if the name is taken."""
    try:
        os.link(file, name)
    except OSError as error:
        if error.errno not in _NO_HARD_LINKS:
            raise
        # This file system has no hard links, so an empty file takes the name first.
        name.touch(exist_ok=False)
        file.replace(name)
    else:
        file.unlink()


def link_or_copy(file: Path, name: Path) -> None:
    try:
        os.link(file, name, follow_symlinks=False)
    except OSError as error:
        if error.errno not in _NO_HARD_LINKS:
            raise
        shutil.copyfile(file, name, follow_symlinks=False)


def copy_permissions(old: Path, new: Path) -> None:
    """The mode and the ACL, and the owner and the group where this process may set them."""
    status = old.lstat()
    if stat.S_ISLNK(status.st_mode):
        return
    with suppress(OSError):
        os.chown(new, -1, status.st_gid)
    new.chmod(stat.S_IMODE(status.st_mode))
    old_acls, new_acls = _acls(old), _acls(new)
    for name in new_acls.keys() - old_acls.keys():  # inherited from the folder
        os.removexattr(new, name)
    for name, acl in old_acls.items():
        os.setxattr(new, name, acl)
    with suppress(OSError):  # last, since only its owner may change the rest
        os.chown(new, status.st_uid, -1)


def _acls(path: Path) -> dict[str, bytes]:
    acls = {}
    for name in _ACLS:
        with suppress(OSError):  # it has none, or the file system knows none
            acls[name] = os.getxattr(path, name, follow_symlinks=False)
    return acls
