"""Tells an installed library's files from the user's own."""

from __future__ import annotations

import functools
import itertools
import json
import sysconfig
from importlib.metadata import Distribution, distributions
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

_INSTALL_FOLDERS = {"site-packages", "dist-packages"}


@functools.lru_cache(maxsize=1024)
def is_library(file: str, caller: str) -> bool:
    """Whether Python or an installer put this file there, and it is not the caller's own project.

    `caller` is the file that asked for the check. An editable install leaves its files where they
    were, so they are not found here.
    """
    path, own = Path(file).resolve(), Path(caller).resolve()
    if not path.is_file():
        return False
    for folder in path.parents:
        inside = path.relative_to(folder)
        owner = _owner(folder, inside)
        if owner or folder.name in _INSTALL_FOLDERS:
            projects = [folder / inside.parts[0], owner and _installed_from(owner)]
            return not any(project and own.is_relative_to(project) for project in projects)
    return path.is_relative_to(Path(sysconfig.get_path("stdlib")).resolve())


def _owner(folder: Path, file: Path) -> Distribution | None:
    """The distribution in this folder that lists the file. `pip --target` may choose any folder."""
    row = f"\n{file.as_posix()},"
    # A package is mostly named after its distribution, which saves reading all the others' lists.
    likely = distributions(name=file.parts[0], path=[str(folder)])
    installed = itertools.chain(likely, distributions(path=[str(folder)]))
    return next((each for each in installed if row in f"\n{each.read_text('RECORD')}"), None)


def _installed_from(distribution: Distribution) -> Path | None:
    """The folder that was given to `pip install`, if one was (PEP 610)."""
    try:
        url = urlsplit(json.loads(distribution.read_text("direct_url.json") or "")["url"])
    except (ValueError, KeyError, TypeError):
        return None
    return Path(url2pathname(url.path)).resolve() if url.scheme == "file" else None
