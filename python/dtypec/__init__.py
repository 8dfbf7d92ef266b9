"""Finds the dtype bugs in PyTorch and JAX code, without weights or a GPU.

report = dtypec.check(train_step, model, batch)
print(report)
"""

import importlib
from typing import TYPE_CHECKING, Any

from .registration import register_backend as _register_backend

if TYPE_CHECKING:
    from .api import Export, assert_clean, check, export, module_dtypes
    from .errors import DtypecError, FallbackWarning, InvalidDtypeError, TraceError
    from .explanation import Explanation
    from .loading import LoadedModel, load
    from .options import Configuration, PerRank
    from .progress import Progress
    from .report import Finding, Guess, Note, Report
    from .script import check_script
    from .source import Location
    from .torch_compile.recording import explain
    from .unsupported import Unsupported
    from .user_signatures import signature

__all__ = [
    "Configuration",
    "DtypecError",
    "Explanation",
    "Export",
    "FallbackWarning",
    "Finding",
    "Guess",
    "InvalidDtypeError",
    "LoadedModel",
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
    "explain",
    "export",
    "load",
    "module_dtypes",
    "signature",
]

# A module is imported when one of its names is first used, so torch.compile loads no checker.
_MODULES = {
    "api": "Export assert_clean check export module_dtypes",
    "errors": "DtypecError FallbackWarning InvalidDtypeError TraceError",
    "explanation": "Explanation",
    "loading": "LoadedModel load",
    "options": "Configuration PerRank",
    "progress": "Progress",
    "report": "Finding Guess Note Report",
    "script": "check_script",
    "source": "Location",
    "torch_compile.recording": "explain",
    "unsupported": "Unsupported",
    "user_signatures": "signature",
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names.split():
            globals()[name] = getattr(importlib.import_module(f".{module}", __name__), name)
            return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


_register_backend()
