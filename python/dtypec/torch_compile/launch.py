"""Runs an executable on PyTorch's tensors, with PyTorch's allocator."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from .. import language
from ..aten.types import TensorType, Types
from ..binding.executable import Executable, View
from ..binding.runtime import Model
from ..from_torch.table import torch_dtype
from ..sizes import Dim, value_of


class Launcher:
    """It is called with the value of each of `dims`, and then the inputs."""

    def __init__(
        self,
        model: Model,
        dims: Sequence[Dim],
        inputs: Sequence[TensorType],
        outputs: Sequence[TensorType],
        types: Types,
    ) -> None:
        def example(x: TensorType) -> View:
            return View(x.dtype, types.hinted(x.shape), types.hinted(x.strides))

        self.dims, self.outputs, self.device = dims, outputs, outputs[0].device
        self.executable = Executable(
            model,
            self.device.type,
            example_arguments=list(map(example, inputs)),
            example_outputs=list(map(example, outputs)),
            gpu=self.device.index or 0,
            threads=torch.get_num_threads(),
        )

    def run(self, *values: Any) -> list[Any]:
        sizes = {dim.name: value for dim, value in zip(self.dims, values, strict=False)}
        call = self.executable.call([_view(x) for x in values[len(sizes) :]], sizes)
        outputs = []
        for index, output in enumerate(self.outputs):
            shape, strides = ([value_of(x, sizes) for x in each] for each in output[1:3])
            dtype = torch_dtype(output.dtype)
            outputs.append(torch.empty_strided(shape, strides, dtype=dtype, device=self.device))
            call.outputs[index] = _view(outputs[-1]).as_struct()
        call.workspace_bytes = self.executable.prepare(call)
        workspace = torch.empty(call.workspace_bytes, dtype=torch.uint8, device=self.device)
        call.workspace = workspace.data_ptr()
        self.executable.run(call)
        self.executable.check(call)
        return outputs


def _view(x: Any) -> View:
    return View(language.dtype_name(x.dtype), x.shape, x.stride(), x.data_ptr())
