"""Sorts lists of tensors for foreach ops, as `AveragedModel` does, and explains a refusal."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch

from ...patches import Patches
from ..complaints import complain
from .stored import dtype_of

if TYPE_CHECKING:
    from ..tracer import Tracer

_Lists = Sequence[Sequence[Any]]


def install(patches: Patches, tracer: Tracer) -> None:
    group = torch._C._group_tensors_by_device_and_dtype

    def refusal(dtypes: Sequence[Any]) -> str:
        with torch._C.DisableTorchFunction():
            try:
                group([[torch.empty(0, dtype=each, device="meta")] for each in dtypes], False)
            except RuntimeError as error:
                return str(error)
        return ""

    def check(rows: _Lists) -> None:
        present = ([x for x in row if x is not None] for row in rows)
        kinds = {tuple(dtype_of(tracer, x) for x in row): row for row in present}
        for dtypes, row in kinds.items():
            odd = next((x for x, own in zip(row, dtypes, strict=True) if own != dtypes[0]), None)
            if odd is not None and (message := refusal(dtypes)):
                values = {"first tensor": row[0], "other tensor": odd}
                complain(tracer, "foreach", "operand-mismatch", values, framework_message=message)

    def group_fakes(lists: _Lists, with_indices: bool = False) -> Any:
        """PyTorch's own would go by the real devices and dtypes."""
        if not tracer.mode.is_on() or not lists or not lists[0]:
            return group(lists, with_indices)
        check(list(zip(*filter(None, lists), strict=True)))
        indices: dict[Any, list[int]] = {}
        for index, first in enumerate(lists[0]):
            indices.setdefault((first.device, dtype_of(tracer, first)), []).append(index)
        return {
            key: ([[each[i] for i in own] if each else [] for each in lists], own * with_indices)
            for key, own in indices.items()
        }

    patches.attribute(torch._C, "_group_tensors_by_device_and_dtype", group_fakes)
