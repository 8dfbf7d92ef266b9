"""The exceptions and warnings that the package raises."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .report import Report


class DtypecError(Exception):
    """The check could not be made. It says nothing about the model."""


class TraceError(DtypecError):
    """The traced code raised. `report` holds what was found up to there."""

    def __init__(self, message: str, report: Report) -> None:
        super().__init__(message)
        self.report = report

    def __reduce__(self) -> tuple[Any, ...]:
        """So that it can come back from a worker process."""
        return type(self), (str(self), self.report), vars(self)


class InvalidDtypeError(RuntimeError):
    """PyTorch refused an op of a compiled model. `report` has the finding, with its cause."""

    def __init__(self, message: str, report: Report | None = None) -> None:
        super().__init__(message)
        self.report = report


class FallbackWarning(UserWarning):
    """Something failed in `torch.compile`'s back end, so PyTorch's own ops run in its place."""


class UntranslatableError(Exception):
    """The model language cannot say this. A check takes the op on trust."""
