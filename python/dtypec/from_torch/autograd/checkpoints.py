"""Activation checkpoints. PyTorch's own code runs, and recomputes under the tracer.

The non-reentrant kind requires that recomputing saves tensors of the dtypes that were first saved.
Where it does not, that is a finding, and the backward pass goes on.
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

import torch
import torch.utils.checkpoint

from ...patches import Patches
from ..complaints import complain
from .nodes import has_saved_tensor_hooks

if TYPE_CHECKING:
    from ..tracer import Tracer


def install(patches: Patches, tracer: Tracer) -> None:
    checks = torch.utils.checkpoint._allowed_determinism_checks_to_fns
    patches.item(checks, "default", functools.partial(_Saved, tracer))
    if save := getattr(torch.utils.checkpoint, "_make_saved_tensor", None):

        def save_input(tensor: Any, **options: Any) -> Any:
            """What an outer checkpoint gives back needs a gradient only if this tensor does."""
            with torch._C.DisableTorchFunction():
                saved = tracer.fake(tensor) if has_saved_tensor_hooks() else tensor
            return save(saved, **options)

        patches.attribute(torch.utils.checkpoint, "_make_saved_tensor", save_input)


class _Saved:
    """What a checkpoint remembers of a saved tensor, to compare with the recomputed one."""

    def __init__(self, tracer: Tracer, tensor: Any) -> None:
        self.tracer = tracer
        with torch._C.DisableTorchFunction():
            self.term = tracer.term(tracer.fake(tensor))
        self.stack = tracer.stack()

    def __ne__(self, recomputed: object) -> bool:
        assert isinstance(recomputed, _Saved)
        if self.term.shape != recomputed.term.shape:
            return True
        if self.term.dtype != recomputed.term.dtype:
            with torch._C.DisableTorchFunction():
                complain(
                    self.tracer,
                    "checkpoint",
                    "operand-mismatch",
                    {"recomputed tensor": recomputed.term, "saved tensor": self.term},
                    stack=self.stack,
                    help="make the function compute in the same dtypes when it runs again, "
                    "during backward()",
                    framework_message="Recomputed values for the following tensors have different "
                    "metadata than during the forward pass.",
                )
        return False

    def __repr__(self) -> str:
        return f"{self.term.dtype}{list(self.term.shape)}"
