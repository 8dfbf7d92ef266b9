"""Finds the dtype bugs in PyTorch and JAX code, without weights or a GPU.

report = dtypec.check(train_step, model, batch)
print(report)
"""

from .api import Export, assert_clean, check, export, module_dtypes
from .errors import DtypecError, TraceError
from .options import Configuration, PerRank
from .report import Finding, Guess, Note, Report
from .source import Location
from .unsupported import Unsupported

__all__ = [
    "Configuration",
    "DtypecError",
    "Export",
    "Finding",
    "Guess",
    "Location",
    "Note",
    "PerRank",
    "Report",
    "TraceError",
    "Unsupported",
    "assert_clean",
    "check",
    "export",
    "module_dtypes",
]
