"""Sends `open`, `os` and native libraries' own file functions to the overlay."""

from __future__ import annotations

import errno
import functools
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from . import callers, open_files
from .hooks import INSTALLED, Handler, Table, each
from .overlay import WRITING, Overlay
from .sandbox import Sandbox, current, within

Access = Callable[[Overlay, str], str]
READ: Access = Overlay.locate
CHANGE: Access = Overlay.copy_up
REPLACE: Access = functools.partial(Overlay.copy_up, contents=False)
CREATE: Access = Overlay.create
TREE: Access = Overlay.copy_tree_up

_PATH_KEYWORDS = ("path", "filename", "file_name", "name", "file", "database", "where", "source")


def _is_device(name: str) -> bool:
    return name.startswith(("/dev/", "/proc/", "/sys/")) and not name.startswith("/dev/shm/")


def _is_path(name: Any) -> bool:
    return isinstance(name, str | bytes | os.PathLike) and bool(os.fspath(name))


def _overlays(sandbox: Sandbox, name: Any, *, writes: bool) -> bool:
    """Whether an access goes to the overlay, and not straight to the file system."""
    if not _is_path(name) or _is_device(os.fsdecode(name)):
        return False
    if not writes:
        return not sandbox.overlay.is_empty and not sandbox.is_closed
    if sandbox.may_cache(os.fsdecode(name)) and callers.keeps_a_cache():
        return False
    if sandbox.is_closed:
        message = "a check started this thread and has ended, so the thread may change no file"
        raise PermissionError(errno.EPERM, message, os.fspath(name))
    return True


@contextmanager
def _using(sandbox: Sandbox, name: Any) -> Iterator[Overlay]:
    """The overlay's own calls are not intercepted, and its errors name the caller's path."""
    try:
        with sandbox.lock, within(None):
            yield sandbox.overlay
    except OSError as error:
        error.filename = error.filename and os.fspath(name)
        raise


def _target(overlay: Overlay, name: Any, folder: int | None, *, follow: bool) -> str:
    """Resolves a path that is about to be written."""
    path = overlay.resolve(os.fsdecode(name), follow=follow, folder=folder)
    in_temporary_folder = os.path.dirname(path) == os.path.realpath(tempfile.gettempdir())
    if in_temporary_folder and callers.is_within("tempfile."):
        overlay.add_temporary(path)
    return path


def redirected(sandbox: Sandbox, name: Any, access: Access) -> Any:
    """The name to give a native library in place of this one."""
    if not _overlays(sandbox, name, writes=access is not READ):
        return name
    with _using(sandbox, name) as overlay:
        path = overlay.resolve(os.fsdecode(name))
        located = access(overlay, path)
        sandbox.has_written |= access is not READ and located != path
    return name if located == path else located


def native(access: Access | Callable[..., Access], position: int = 0) -> Handler:
    """For a function that opens a path itself. `access` may be chosen from the arguments."""

    def handle(sandbox: Sandbox, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        chosen: Any = access
        if access not in (READ, CHANGE, REPLACE, CREATE, TREE):
            chosen = chosen(*args, **kwargs)
        given = list(args)
        if position < len(args):
            given[position] = redirected(sandbox, args[position], chosen)
        else:
            for key in kwargs.keys() & _PATH_KEYWORDS:
                kwargs[key] = redirected(sandbox, kwargs[key], chosen)
        return function(*given, **kwargs)

    return handle


# ---- Opening


def _open_descriptor(
    sandbox: Sandbox,
    function: Any,
    /,
    path: Any,
    flags: int,
    mode: int = 0o777,
    *,
    dir_fd: int | None = None,
) -> Any:
    writes = bool(flags & WRITING)
    if not _overlays(sandbox, path, writes=writes):
        with within(None):
            return function(path, flags, mode, dir_fd=dir_fd)
    with _using(sandbox, path) as overlay:
        resolved = _target(overlay, path, dir_fd, follow=not flags & (os.O_NOFOLLOW | os.O_EXCL))
        descriptor = overlay.open(resolved, flags, mode)
        sandbox.has_written |= writes and overlay.locate(resolved) != resolved
        return descriptor


def _open(sandbox: Sandbox, function: Any, /, file: Any, *args: Any, **kwargs: Any) -> Any:
    """Goes by way of an opener, so that the file object has the name that it was given."""
    if isinstance(file, int):
        copy = open_files.divert_descriptor(sandbox, file)
        return function(file if copy == file else os.dup(copy), *args, **kwargs)
    place = 2 if isinstance(function, type) else 6  # of `opener`, for FileIO and for open
    own = args[place] if len(args) > place else kwargs.get("opener")

    def opener(name: Any, flags: int) -> Any:
        with within(sandbox):
            return own(name, flags) if own else os.open(name, flags, 0o666)

    with within(None):
        return function(file, *args[:place], **kwargs | {"opener": opener})


# ---- Functions of one path


def _on_path(access: Access, *, follows: bool = True) -> Handler:
    def handle(sandbox: Sandbox, function: Any, /, path: Any, *args: Any, **kwargs: Any) -> Any:
        if not _overlays(sandbox, path, writes=access is not READ):
            with within(None):
                return function(path, *args, **kwargs)
        folder, follow = kwargs.pop("dir_fd", None), kwargs.get("follow_symlinks", follows)
        with _using(sandbox, path) as overlay:
            resolved = _target(overlay, path, folder, follow=follow)
            return function(access(overlay, resolved), *args, **kwargs)

    return handle


def _make_folder(sandbox: Sandbox, function: Any, /, path: Any, *args: Any, **kwargs: Any) -> Any:
    parent = os.path.dirname(os.path.abspath(path))
    if sandbox.may_cache(os.fsdecode(path)) and callers.keeps_a_cache() and os.path.isdir(parent):
        with within(None):  # a cache may be in a folder that the traced code made
            os.makedirs(parent, exist_ok=True)
    return _on_path(CREATE, follows=False)(sandbox, function, path, *args, **kwargs)


def _enter(overlay: Overlay, path: str) -> str:
    """The working folder must lead back to its path, which one that was renamed would not."""
    return path if overlay.locate(path) == path else overlay.copy_up(path)


def _change_folder(sandbox: Sandbox, function: Any, /, path: Any) -> Any:
    if not _overlays(sandbox, path, writes=False):
        return function(path)
    with _using(sandbox, path) as overlay:
        return function(_enter(overlay, overlay.resolve(os.fsdecode(path))))


def _remove(sandbox: Sandbox, function: Any, /, path: Any, *, dir_fd: int | None = None) -> None:
    if not _overlays(sandbox, path, writes=True):
        with within(None):
            function(path, dir_fd=dir_fd)
        return
    with _using(sandbox, path) as overlay:
        resolved = overlay.resolve(os.fsdecode(path), follow=False, folder=dir_fd)
        overlay.remove(resolved, is_folder=function.__name__ == "rmdir")


# ---- Functions of two


def _on_pair(act: Callable[[Overlay, str, str], None]) -> Handler:
    def handle(sandbox: Sandbox, function: Any, /, src: Any, dst: Any, **kwargs: Any) -> None:
        if not _overlays(sandbox, dst, writes=True):
            with within(None):
                function(src, dst, **kwargs)
            return
        with _using(sandbox, src) as overlay:
            source = _target(overlay, src, kwargs.get("src_dir_fd"), follow=False)
            act(overlay, source, _target(overlay, dst, kwargs.get("dst_dir_fd"), follow=False))

    return handle


def _link(overlay: Overlay, source: str, target: str) -> None:
    os.link(overlay.copy_up(source), overlay.create(target), follow_symlinks=False)


def _symlink(sandbox: Sandbox, function: Any, /, src: Any, dst: Any, *_: Any, **kwargs: Any) -> Any:
    link = functools.partial(function, src)
    return _on_path(CREATE, follows=False)(sandbox, link, dst, **kwargs)


# ---- Listing


def _folder_of(overlay: Overlay, path: Any) -> str:
    return overlay.path_of(path) if isinstance(path, int) else overlay.resolve(os.fsdecode(path))


def _list(sandbox: Sandbox, function: Any, /, path: Any = ".") -> Any:
    path = "." if path is None else path
    if not _overlays(sandbox, "." if isinstance(path, int) else path, writes=False):
        return function(path)
    with _using(sandbox, str(path) if isinstance(path, int) else path) as overlay:
        folder = _folder_of(overlay, path)
        is_same = isinstance(path, int) or os.path.realpath(path) == folder
        if is_same and overlay.is_unchanged(folder):
            return function(path)
        names: list[Any] = overlay.listing(folder)
    if isinstance(path, bytes):
        names = list(map(os.fsencode, names))
    if function.__name__ == "listdir":
        return names
    prefix = "" if isinstance(path, int) else path
    return _Entries([_Entry(folder, prefix, name) for name in names])


class _Entry:
    """As os.DirEntry, which cannot be made from Python."""

    def __init__(self, folder: str, prefix: Any, name: Any) -> None:
        self.name = name
        self.path = os.path.join(prefix, name)
        self._resolved = os.path.join(folder, os.fsdecode(name))

    def __fspath__(self) -> Any:
        return self.path

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return os.stat(self._resolved, follow_symlinks=follow_symlinks)

    def inode(self) -> int:
        return os.lstat(self._resolved).st_ino

    def is_symlink(self) -> bool:
        return os.path.islink(self._resolved)

    def is_junction(self) -> bool:
        return False

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return os.path.isdir(self._resolved) and (follow_symlinks or not self.is_symlink())

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return os.path.isfile(self._resolved) and (follow_symlinks or not self.is_symlink())


class _Entries:
    """As what os.scandir returns."""

    def __init__(self, entries: list[_Entry]) -> None:
        self._rest = iter(entries)

    def __iter__(self) -> _Entries:
        return self

    def __next__(self) -> _Entry:
        return next(self._rest)

    def __enter__(self) -> _Entries:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._rest = iter(())


# ---- References that are not module globals


def hook_kept_references(sandbox: Sandbox) -> None:
    """Where the standard library and NumPy keep one of these functions for later."""
    patches = sandbox.patches
    for method in vars(tempfile._TemporaryFileCloser).values():  # type: ignore[attr-defined]
        defaults = getattr(method, "__defaults__", None)
        if defaults:
            patches.callback(setattr, method, "__defaults__", defaults)
            method.__defaults__ = tuple(map(INSTALLED.hook_of, defaults))
    for module, name in (("pathlib", "_NormalAccessor"), ("glob", "_StringGlobber")):
        owner = getattr(sys.modules.get(module), name, None)
        for key in list(vars(owner)) if owner else ():
            hook = INSTALLED.hook_of(getattr(owner, key, None))
            if hook is not getattr(owner, key, None):
                patches.attribute(owner, key, staticmethod(hook))


def _numpy_opener(sandbox: Sandbox, function: Any, /, *args: Any) -> Any:
    return INSTALLED.hook_of(function(*args))


# For each audit event that changes a file, which of its arguments name one.
CHANGES = {
    "open": slice(1),
    "os.rename": slice(2),
    "os.link": slice(2),
    "os.symlink": slice(1, 2),
    **{f"os.{name}": slice(1) for name in "chmod chown mkdir remove rmdir truncate utime".split()},
}


def refuse_bypass(event: str, args: tuple[Any, ...]) -> None:
    """An audit hook. It stops a change made through a reference that no hook has replaced."""
    sandbox = current()
    if not sandbox or (event == "open" and not args[2] & WRITING):
        return
    for name in args[CHANGES[event]]:
        if not _overlays(sandbox, name, writes=True):
            continue
        with within(None):
            is_private = sandbox.overlay.is_private(os.path.realpath(os.fsdecode(name)))
        if not is_private:
            message = f"a check changes no file, and cannot redirect this use of {event}"
            raise PermissionError(errno.EPERM, message, os.fspath(name))


def _on_real_files(sandbox: Sandbox, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    with within(None):
        return function(*args, **kwargs)


HOOKS: Table = {
    "inspect:getmodule": _on_real_files,  # it resolves the path of every module
    "builtins:open": _open,
    "io:FileIO": _open,
    "os:open": _open_descriptor,
    "os:mkdir": _make_folder,
    "os:chdir": _change_folder,
    "os:link": _on_pair(_link),
    "os:symlink": _symlink,
    "numpy.lib._datasource:_FileOpeners.__getitem__": _numpy_opener,
    **each("os", "rename replace", _on_pair(Overlay.rename)),
    **each("os", "remove unlink rmdir", _remove),
    **each("os", "listdir scandir", _list),
    **each("os", "stat access statvfs getxattr listxattr", _on_path(READ)),
    **each("os", "lstat readlink", _on_path(READ, follows=False)),
    **each("os", "chmod chown utime truncate setxattr removexattr", _on_path(CHANGE)),
    **each("os", "lchown", _on_path(CHANGE, follows=False)),
    **each("os", "mkfifo mknod", _on_path(CREATE, follows=False)),
}
