"""Activation checkpoints. PyTorch's own code runs, and recomputes under the tracer.

The non-reentrant kind requires that recomputing saves tensors of the dtypes that were first saved.
Where it does not, that is a finding, and the backward pass goes on.
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

import torch
import torch.utils.checkpoint

from ...language import Term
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
        self.stack = tracer.stacks.latest  # that of the op which saves it
        with torch._C.DisableTorchFunction():
            storage = vars(tensor.untyped_storage()) if torch._C._has_storage(tensor) else {}
            # A light node saves one tensor, which describes the op's own (nodes.py).
            self.terms = storage.get("_dtypec_saved") or {0: tracer.term(tracer.fake(tensor))}

    def __ne__(self, recomputed: object) -> bool:
        """Shapes are not compared, since they may follow from guesses."""
        assert isinstance(recomputed, _Saved)
        for index, old in self.terms.items():
            new = recomputed.terms.get(index, old)
            if new.dtype != old.dtype:
                self._report(old, new)
                break
        return False

    def _report(self, old: Term, new: Term) -> None:
        with torch._C.DisableTorchFunction():
            complain(
                self.tracer,
                "checkpoint",
                "operand-mismatch",
                {"recomputed tensor": new, "saved tensor": old},
                stack=self.stack,
                help="make the function compute in the same dtypes when backward() runs it again",
                framework_message="Recomputed values for the following tensors have different "
                "metadata than during the forward pass.",
            )
