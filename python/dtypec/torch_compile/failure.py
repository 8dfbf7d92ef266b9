"""Tells the user that something of ours failed, and that PyTorch's own ops run in its place."""

from __future__ import annotations

import warnings

from ..errors import DtypecError, FallbackWarning

_reported: set[str] = set()


def fall_back(what: str, error: BaseException) -> str:
    """Warns once for each cause, and returns it. Call it where the error is being handled, so that
    a filter that raises the warning shows both tracebacks."""
    if isinstance(error, FallbackWarning):
        raise error
    cause = str(error).strip()
    if not isinstance(error, DtypecError):
        cause = f"{type(error).__name__}: {cause}"
    if cause not in _reported:
        message = f"dtypec could not compile {what}, so it runs in PyTorch: {cause}"
        warnings.warn(message, FallbackWarning, stacklevel=2)
        _reported.add(cause)
    return cause


def forget_warnings() -> None:
    _reported.clear()
