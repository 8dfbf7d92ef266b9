"""Finds the dtype bugs in PyTorch and JAX code, without weights or a GPU.

report = dtypec.check(train_step, model, batch)
print(report)
"""

from .api import Export, assert_clean, check, export, module_dtypes
from .errors import DtypecError, FallbackWarning, TraceError
from .options import Configuration, PerRank
from .progress import Progress
from .report import Finding, Guess, Note, Report
from .script import check_script
from .source import Location
from .unsupported import Unsupported
from .user_signatures import signature

__all__ = [
    "Configuration",
    "DtypecError",
    "Export",
    "FallbackWarning",
    "Finding",
    "Guess",
    "Location",
    "Note",
    "PerRank",
    "Progress",
    "Report",
    "TraceError",
    "Unsupported",
    "assert_clean",
    "check",
    "check_script",
    "export",
    "module_dtypes",
    "signature",
]
