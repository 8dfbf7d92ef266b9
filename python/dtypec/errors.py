"""The exceptions that the package raises."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .report import Report


class DtypecError(Exception):
    """The check could not be made. It says nothing about the model."""


class TraceError(DtypecError):
    """The traced code raised. `report` holds what was found up to there."""

    def __init__(self, message: str, report: Report) -> None:
        super().__init__(message)
        self.report = report
