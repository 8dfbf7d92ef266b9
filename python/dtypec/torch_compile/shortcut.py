"""Lets Dynamo call a pure graph directly.

AOTAutograd wraps each compiled graph, to write back mutated inputs, rebuild aliases and set the
modes that PyTorch's ops run in. That takes longer than a small region does. A graph needs none of
it if all its ops are ours, it writes to no input, and it returns only new tensors.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._functorch._aot_autograd import runtime_wrappers

from .launch import PLAIN_TYPES
from .program import PureFunction

# It tells the next graph which of an output's sizes vary. Later releases of PyTorch renamed it.
_mark_dynamic = getattr(runtime_wrappers, "maybe_mark_dynamic_helper", None) or getattr(
    runtime_wrappers, "mark_dynamo_propagated_dynamic_indices", None
)


def direct_call(
    function: Callable[[list[Any]], Any], metadata: Any, input_types: Sequence[type]
) -> Callable[..., Any] | None:
    """For an inference graph's function, with AOTAutograd's metadata. The inputs are Dynamo's."""
    if not isinstance(function, PureFunction):
        return None
    if not _mark_dynamic or not _needs_no_wrapper(function, metadata, input_types):
        return None
    mark, unboxed = _mark_dynamic, function.unboxed()
    dynamic = [(i, x.dynamic_dims) for i, x in enumerate(metadata.output_info) if x.dynamic_dims]

    def run(*inputs: Any) -> Any:
        outputs = unboxed(*inputs)
        for index, axes in dynamic:
            mark(outputs[index], axes)
        return outputs

    return run if dynamic else unboxed


def _needs_no_wrapper(function: PureFunction, metadata: Any, input_types: Sequence[type]) -> bool:
    return (
        (function.input_count, function.output_count)
        == (len(input_types), len(metadata.output_info))
        and set(input_types) <= {*PLAIN_TYPES, torch.SymInt, int}
        and not any(x.mutates_data or x.mutates_metadata for x in metadata.input_info)
        and not metadata.num_outputs_aliased
        and metadata.grad_enabled_mutation is None
    )
