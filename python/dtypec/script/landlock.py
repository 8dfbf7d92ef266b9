"""Has the kernel refuse this process, and all that it starts, any change outside some folders."""

from __future__ import annotations

import ctypes
import os
import struct
from collections.abc import Iterable

from .processes import prctl

# These system calls have the same numbers on x86-64 and AArch64.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = _RULE_PATH_BENEATH = 1
_PR_SET_NO_NEW_PRIVS = 38

_WRITE_FILE = 1 << 1
_REMOVE_AND_MAKE = sum(1 << bit for bit in range(4, 13))
_REFER = 1 << 13  # to rename or link into another folder; since version 2
_TRUNCATE = 1 << 14  # since version 3


def version() -> int:
    """That of the kernel's Landlock, or 0 if it has none."""
    return max(_call(_CREATE_RULESET, None, 0, _ASK_VERSION), 0)


def restrict_writes(folders: Iterable[str]) -> bool:
    """Whether it is now enforced. Under /dev, devices can still be written, but not removed."""
    # The first version refuses every rename between folders, which downloads and saves need.
    if (supported := version()) < 2:
        return False
    to_files = _WRITE_FILE | (_TRUNCATE if supported >= 3 else 0)
    changes = to_files | _REMOVE_AND_MAKE | _REFER
    ruleset = _call(_CREATE_RULESET, struct.pack("=Q", changes), 8, 0)
    if ruleset < 0:
        return False
    try:
        _allow(ruleset, "/dev", to_files)
        for folder in folders:
            _allow(ruleset, folder, changes)
        return prctl(_PR_SET_NO_NEW_PRIVS, 1) and _call(_RESTRICT_SELF, ruleset, 0) == 0
    finally:
        os.close(ruleset)


def _allow(ruleset: int, folder: str, rights: int) -> None:
    if not os.path.isdir(folder):
        return
    descriptor = os.open(folder, os.O_PATH)
    try:
        if _call(_ADD_RULE, ruleset, _RULE_PATH_BENEATH, struct.pack("=Qi", rights, descriptor), 0):
            raise OSError(ctypes.get_errno(), "Landlock refused a rule", folder)
    finally:
        os.close(descriptor)


def _call(*arguments: int | bytes | None) -> int:
    words = [ctypes.c_long(x) if isinstance(x, int) else x for x in arguments]
    return int(ctypes.CDLL(None, use_errno=True).syscall(*words))
