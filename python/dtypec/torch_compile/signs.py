"""Lets the kernels take a Python integer that changes between calls.

Dynamo makes such an integer a symbol of either sign, but a kernel's dims are never negative. So the
graph is guarded on the sign that the example has, and a negative number compiles another.
"""

from __future__ import annotations

import torch
from torch.fx import GraphModule
from torch.fx.experimental.symbolic_shapes import constrain_range, free_unbacked_symbols


def guard_signs(module: GraphModule) -> None:
    for node in module.graph.find_nodes(op="placeholder"):
        number = node.meta.get("example_value")
        if not isinstance(number, torch.SymInt) or free_unbacked_symbols(number):
            continue
        if number >= 0:  # asking adds the guard, unless earlier ones imply it
            constrain_range(number, min=0, max=None)
