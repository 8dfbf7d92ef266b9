"""The real architectures as dtypec's models, by way of `dtypec.export`."""

from typing import Any

import dtypec

from . import architectures
from .formulas import Tensors
from .graphs import Graph
from .library import DTYPES
from .setting import BenchError, Setting


def instance(setting: Setting, name: str, dtype: str, device: str) -> tuple[Any, Tensors]:
    """The module and its inputs, for the batch that suits `setting`, and placed on `device`."""
    architecture = architectures.ARCHITECTURES[name]
    batch = 1 if setting.smoke else architecture.batches[setting.device]
    module, inputs = architectures.build(architecture, batch)
    placed = {
        key: x.to(device, DTYPES[dtype] if x.is_floating_point() else x.dtype)
        for key, x in inputs.items()
    }
    return module.to(device, DTYPES[dtype]), placed


def graph(setting: Setting, name: str, dtype: str, module: Any, inputs: Tensors) -> Graph:
    """A kit has the graph already."""
    source = setting.scratch / f"{name}-{dtype}.c"
    if not setting.prepared:
        report = dtypec.export(module, (), source, inputs, tensors=False).report
        if not report.ok:
            raise BenchError(f"{name} cannot be exported:\n{report}")
    return Graph(source.stem, (str(source),))
