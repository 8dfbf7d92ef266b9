"""A copy-on-write view of the file system, in the manner of overlayfs.

The lower layer is the real file system, and is only read. The upper layer is a scratch folder that
mirrors it: what is written to /runs/best.pt lands in SCRATCH/runs/best.pt. Deleting or renaming a
lower file moves no data. It changes `_origins`, which says where the lower layer of a path is now:

    rename("/runs/last", "/runs/old")    {"/runs/old": "/runs/last", "/runs/last": None}
    open("/runs/old/model.pt")           reads /runs/last/model.pt

Except for `resolve`, the methods take the paths that `resolve` gives.
"""

from __future__ import annotations

import copy
import errno
import os
import shutil
import stat
from collections.abc import Iterator

_MAX_LINKS = 40
WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC


class Overlay:
    def __init__(self, scratch: str) -> None:
        self.scratch = os.path.realpath(scratch)
        self.is_empty = True
        # The upper layer of a script's rank 0. A folder of its is made here too, once it is needed.
        self.leaders_upper = ""
        self._origins: dict[str, str | None] = {}
        self._temporaries: set[str] = set()
        self._opened: dict[int, tuple[str, str]] = {}
        # Real folders with no link on the way to them. An import reads thousands of files.
        self._resolved_folders: set[str] = set()

    def branch(self, scratch: str) -> Overlay:
        """A copy with another upper layer. It is for a forked process, and shares the tables."""
        other = copy.copy(self)
        other.scratch = scratch
        if os.path.isdir(self.scratch):
            shutil.copytree(self.scratch, scratch, symlinks=True)
        return other

    # ---- Looking up

    def resolve(self, name: str, *, follow: bool = True, folder: int | None = None) -> str:
        """The absolute path without links. `folder` is a descriptor, as `dir_fd` is."""
        if not os.path.isabs(name):
            name = os.path.join(os.getcwd() if folder is None else self.path_of(folder), name)
        whole = self.unmirrored(name).rstrip("/")
        path, _, last = whole.rpartition("/")
        pending, links = [last], 0
        if path not in self._resolved_folders:
            path, pending = "/", whole.split("/")[::-1]
        while pending:
            parent, path = path, os.path.normpath(os.path.join(path, pending.pop()))
            located = self.locate(path)
            if (pending or follow) and os.path.islink(located):
                links += 1
                if links > _MAX_LINKS:
                    raise _error(errno.ELOOP, name)
                target = self.unmirrored(os.readlink(located))
                pending += target.split("/")[::-1]
                path = "/" if os.path.isabs(target) else parent
            elif len(pending) == 1 and not self.is_private(located) and os.path.isdir(located):
                self._resolved_folders.add(path)
        return path

    def path_of(self, descriptor: int) -> str:
        located = os.readlink(f"/proc/self/fd/{descriptor}")
        path, opened = self._opened.get(descriptor, ("", ""))
        return path if opened == located else self.unmirrored(located)

    def unmirrored(self, name: str) -> str:
        return name.removeprefix(self.scratch) or "/" if _is_within(name, self.scratch) else name

    def locate(self, path: str) -> str:
        """Where a path really is, or a place where nothing is."""
        upper, lower = self._upper(path), self._lower(path)
        if lower is None or not os.path.lexists(lower):
            return upper
        return upper if os.path.lexists(upper) and not _is_folder(upper) else lower

    def listing(self, path: str) -> list[str]:
        located, upper = self.locate(path), self._upper(path)
        names = set(os.listdir(located))
        names.update(os.listdir(upper) if _is_folder(upper) else ())
        names.update(os.path.basename(at) for at in self._origins if os.path.dirname(at) == path)
        return [name for name in sorted(names) if self._exists(os.path.join(path, name))]

    def is_unchanged(self, folder: str) -> bool:
        """Whether a folder's real listing holds."""
        if self._lower(folder) != folder or os.path.lexists(self._upper(folder)):
            return False
        return all(os.path.dirname(at) != folder for at in self._origins)

    def is_private(self, located: str) -> bool:
        """Whether a real path is one that the trace may change."""
        return _is_within(located, self.scratch) or self._is_temporary(located)

    def _is_temporary(self, path: str) -> bool:
        return not self._temporaries.isdisjoint(_ancestry(path))

    def _upper(self, path: str) -> str:
        return path if self._is_temporary(path) else self.scratch + path

    def _lower(self, path: str) -> str | None:
        for ancestor in _ancestry(path):
            if ancestor in self._origins:
                origin = self._origins[ancestor]
                return origin and origin + path[len(ancestor) :]
        return path

    def _exists(self, path: str) -> bool:
        return os.path.lexists(self.locate(path))

    # ---- Changing

    def add_temporary(self, path: str) -> None:
        """A new temporary file or folder is its own upper layer, so that any program can use it."""
        if not self._exists(path):
            self._temporaries.add(path)

    def keep_temporary(self, folder: str) -> None:
        """As `add_temporary`, for a folder that was made for the purpose."""
        self._temporaries.add(folder)

    def open(self, path: str, flags: int, mode: int) -> int:
        located = self.locate(path)
        if flags & os.O_CREAT and flags & os.O_EXCL:
            located = self.create(path)
        elif flags & WRITING and (os.path.isfile(located) or not os.path.lexists(located)):
            located = self.copy_up(path, contents=not flags & os.O_TRUNC)
        descriptor = os.open(located, flags, mode)
        self._opened[descriptor] = path, located
        return descriptor

    def create(self, path: str) -> str:
        """Where to make something that must not exist yet."""
        if self._exists(path):
            raise _error(errno.EEXIST, path)
        return self.copy_up(path)

    def copy_up(self, path: str, *, contents: bool = True) -> str:
        """The place in the upper layer, which now has the file if the lower layer did."""
        upper, located = self._make_room(path), self.locate(path)
        if located == upper:
            return upper
        if _is_folder(located):
            os.makedirs(upper, exist_ok=True)
        elif contents or os.path.islink(located):
            shutil.copy2(located, upper, follow_symlinks=False)
        else:
            os.close(os.open(upper, os.O_CREAT, stat.S_IMODE(os.stat(located).st_mode)))
        return upper

    def copy_tree_up(self, path: str) -> str:
        """For a native library that keeps its data in a folder."""
        if _is_folder(self.locate(path)):
            for name in self.listing(path):
                self.copy_tree_up(os.path.join(path, name))
        os.makedirs(os.path.dirname(self._upper(path)), exist_ok=True)
        return self.copy_up(path)

    def remove(self, path: str, *, is_folder: bool) -> None:
        if stat.S_ISDIR(os.lstat(self.locate(path)).st_mode) != is_folder:
            raise _error(errno.ENOTDIR if is_folder else errno.EISDIR, path)
        if is_folder and self.listing(path):
            raise _error(errno.ENOTEMPTY, path)
        upper = self._upper(path)
        if os.path.lexists(upper):
            (shutil.rmtree if is_folder else os.unlink)(upper)
        self._hide(path)

    def rename(self, source: str, target: str) -> None:
        is_folder = stat.S_ISDIR(os.lstat(self.locate(source)).st_mode)
        if source == target:
            return
        if _is_within(target, source):
            raise _error(errno.EINVAL, target)
        room = self._make_room(target)
        if self._exists(target):
            self.remove(target, is_folder=is_folder)
        upper, lower = self._upper(source), self._lower(source)
        if os.path.lexists(upper):
            shutil.move(upper, room)
        moved = {at: self._origins[at] for at in self._origins if _is_within(at, source)}
        moved[source] = None if lower == upper else lower
        self._hide(source)
        self._hide(target)
        self._origins.update({target + at[len(source) :]: moved[at] for at in moved})

    def _hide(self, path: str) -> None:
        self.is_empty = False
        self._resolved_folders.clear()
        kept = {at: origin for at, origin in self._origins.items() if not _is_within(at, path)}
        self._origins = kept | {path: None}

    def _make_room(self, path: str) -> str:
        parent = os.path.dirname(path)
        if self.leaders_upper and _is_folder(self.leaders_upper + parent):
            os.makedirs(self._upper(parent), exist_ok=True)
        if not stat.S_ISDIR(os.stat(self.locate(parent)).st_mode):
            raise _error(errno.ENOTDIR, path)
        self.is_empty = False
        upper = self._upper(path)
        os.makedirs(os.path.dirname(upper), exist_ok=True)
        return upper


def _ancestry(path: str) -> Iterator[str]:
    while path:
        yield path
        path = path.rpartition("/")[0]


def _is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(f"{folder}/")


def _is_folder(located: str) -> bool:
    return os.path.isdir(located) and not os.path.islink(located)


def _error(number: int, path: str) -> OSError:
    return OSError(number, os.strerror(number), path)
