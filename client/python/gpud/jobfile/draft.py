"""A file that is being written. It takes its place whole, or leaves no trace.

A draft gets the access rights of the file that it replaces. A file that a rename would damage in
any other way is refused: when the draft is made, and again when it is finished.
"""

import contextlib
import errno
import fcntl
import os
import stat
import sys
from collections.abc import Iterable
from io import FileIO

from ..errors import InvalidError

_NOT_A_FILE = "it is a folder, a pipe or a device, not a file"
_MAX_LINKS = 40  # as in the kernel
_FS_IOC_GETFLAGS = 0x80086601
_FS_APPEND_FL = 0x20
# These vouch for the old contents, and a write in place would not keep them either.
_ATTRIBUTES_OF_CONTENTS = {"security.capability", "security.ima", "security.evm"}


class Draft:
    def __init__(self, path: str) -> None:
        # The kernel has its say on the links: it refuses loops, and strangers' links in /tmp.
        with contextlib.suppress(FileNotFoundError):
            os.stat(path)
        self.real_path = _resolve(path)
        self.folder, name = os.path.split(self.real_path)
        folder = os.stat(self.folder)
        self.place = folder.st_dev, folder.st_ino, name
        self._temporary = os.path.join(self.folder, f".gpud-{os.urandom(8).hex()}")
        self._is_named = False
        self._is_published = False

        old = _examine_old(self.real_path)
        self.file = FileIO(self._create(0o600 if old else 0o666), "r+")
        try:
            if old:
                _copy_access(self.real_path, old, self.file.fileno())
        except BaseException:
            self.close()
            raise

    def finish(self) -> None:
        """Does all that can fail for want of space, and waits until the disk has the contents."""
        descriptor = self.file.fileno()
        if old := _examine_old(self.real_path):
            _copy_access(self.real_path, old, descriptor)
        os.fsync(descriptor)
        if not self._is_named:
            # Only given a descriptor does Python call linkat(), which can follow the link.
            os.link(f"/proc/self/fd/{descriptor}", self._temporary, src_dir_fd=descriptor)
            self._is_named = True

    def publish(self) -> None:
        if not self._is_published:
            os.rename(self._temporary, self.real_path)
            self._is_published = True

    def close(self) -> None:
        self.file.close()
        if not self._is_published:
            with contextlib.suppress(OSError):
                os.unlink(self._temporary)

    def _create(self, mode: int) -> int:
        # A file without a name vanishes even if the process is killed, but NFS has none such.
        try:
            return os.open(self.folder, os.O_TMPFILE | os.O_RDWR, mode)
        except OSError as error:
            if error.errno != errno.EOPNOTSUPP:
                raise
        self._is_named = True
        return os.open(self._temporary, os.O_CREAT | os.O_EXCL | os.O_RDWR, mode)


def sync_folders(drafts: Iterable[Draft]) -> None:
    """Waits until the disk has the names of published drafts."""
    for folder in {draft.folder for draft in drafts}:
        try:
            with contextlib.ExitStack() as stack:
                descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
                stack.callback(os.close, descriptor)
                os.fsync(descriptor)
        except OSError as error:
            if error.errno is None:  # from the program's own signal handler
                raise
            # A drop box cannot be opened, and some file systems cannot sync a folder.
            if error.errno not in (errno.EACCES, errno.EINVAL):
                raise InvalidError(f"cannot sync the folder {folder}: {error.strerror}") from None


def _resolve(path: str) -> str:
    """Follows links, also to a file that is not there yet.

    One in /proc is not followed: it stands for an open file, and its text only tells what that was
    once called.
    """
    for _ in range(_MAX_LINKS + 1):
        folder, name = os.path.split(path)
        if not name:
            raise InvalidError(_NOT_A_FILE)
        folder = os.path.realpath(folder, strict=True)
        path = os.path.join(folder, name)
        if not os.path.islink(path) or os.stat(folder).st_dev == os.stat("/proc/self").st_dev:
            break
        path = os.path.join(folder, os.readlink(path))
    return path


def _examine_old(path: str) -> os.stat_result | None:
    try:
        old = os.lstat(path)
    except FileNotFoundError:
        return None
    if stat.S_ISLNK(old.st_mode):
        raise InvalidError(
            "it is a link to an open descriptor, or has just become a link; give a file's own path"
        )
    if not stat.S_ISREG(old.st_mode):
        raise InvalidError(_NOT_A_FILE)
    if old.st_nlink > 1:
        raise InvalidError(
            "it has other hard links, which would keep the old contents; "
            "remove it first, or give another path"
        )
    if _is_open_as(1, old) or _is_open_as(2, old):
        raise InvalidError("standard output or standard error goes there too")
    if _is_append_only(path):
        raise InvalidError("it is append-only")
    if _mount_of(path) != _mount_of(os.path.dirname(path)):
        raise InvalidError(
            "it is a mount point, which cannot be replaced; mount its folder instead"
        )
    if not os.access(path, os.W_OK, effective_ids=True):
        raise InvalidError("cannot write it: Permission denied")
    return old


def _is_open_as(descriptor: int, file: os.stat_result) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), file)
    except OSError:
        return False


def _mount_of(path: str) -> list[str]:
    """The device's number would not tell two mounts of one file system apart."""
    descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    try:
        with open(f"/proc/self/fdinfo/{descriptor}") as lines:
            return [line for line in lines if line.startswith("mnt_id:")]
    finally:
        os.close(descriptor)


def _is_append_only(path: str) -> bool:
    try:
        with FileIO(path) as file:
            flags = fcntl.ioctl(file, _FS_IOC_GETFLAGS, bytes(8))
    except OSError:  # many file systems have no such flags
        return False
    return bool(int.from_bytes(flags[:4], sys.byteorder) & _FS_APPEND_FL)


def _copy_access(path: str, old: os.stat_result, descriptor: int) -> None:
    new = os.fstat(descriptor)
    if (new.st_uid, new.st_gid) != (old.st_uid, old.st_gid):
        try:
            os.fchown(descriptor, old.st_uid, old.st_gid)
        except OSError:
            raise InvalidError(
                f"a new file cannot keep its owner and group ({old.st_uid}:{old.st_gid}); "
                "remove it first, or give another path"
            ) from None
    _copy_attributes(path, descriptor)
    if os.fstat(descriptor).st_mode & 0o777 != old.st_mode & 0o777:
        os.fchmod(descriptor, old.st_mode & 0o777)


def _copy_attributes(path: str, descriptor: int) -> None:
    """The new file may have an ACL from its folder that the old one lacks."""
    wanted, present = _attribute_names(path), _attribute_names(descriptor)
    for name in sorted(wanted | present):
        try:
            if name not in wanted:
                os.removexattr(descriptor, name)
                continue
            # What is right already is left alone, since to set a security label takes a privilege.
            value = os.getxattr(path, name)
            if name not in present or os.getxattr(descriptor, name) != value:
                os.setxattr(descriptor, name, value)
        except OSError as error:
            raise InvalidError(
                f"a new file cannot keep its attribute {name}: {error.strerror}"
            ) from None


def _attribute_names(file: str | int) -> set[str]:
    try:
        return set(os.listxattr(file)) - _ATTRIBUTES_OF_CONTENTS
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        return set()
