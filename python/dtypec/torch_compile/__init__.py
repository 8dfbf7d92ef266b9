"""The back end of `torch.compile(model, backend="dtypec")`.

Dynamo captures the Python, and AOTAutograd makes a forward and a backward graph of ATen ops.
Each graph then goes through these files:

    ../aten/       translates each op that dtypec has a kernel for
    partition.py   gathers those ops into regions, between the ops that are left to PyTorch
    region.py      builds each region's model, and compiles it into an executable
    launch.py      runs an executable on PyTorch's tensors
    program.py     writes the function that calls the regions and the other ops in order
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import min_cut_rematerialization_partition

from .program import Program


class Backend:
    """`on_program` is shown each forward and backward graph once it is compiled."""

    def __init__(self, on_program: Callable[[Program], object] = lambda _: None) -> None:
        self.__name__ = "dtypec"
        self._on_program = on_program

    def __call__(self, module: Any, example_inputs: Sequence[Any]) -> Callable[..., Any]:
        compiler = aot_autograd(
            fw_compiler=self._compile,
            bw_compiler=self._compile,
            partition_fn=min_cut_rematerialization_partition,
            keep_inference_input_mutations=True,
        )
        return compiler(module, example_inputs)  # type: ignore[no-any-return]

    def _compile(self, module: Any, example_inputs: Sequence[Any]) -> Callable[..., Any]:
        program = Program(module)
        self._on_program(program)
        return program.function


backend = Backend()
