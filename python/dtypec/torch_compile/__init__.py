"""The back end of `torch.compile(model, backend="dtypec")`.

Dynamo captures the Python, and AOTAutograd makes a forward and a backward graph of ATen ops. The
ops that ../aten/ can translate are gathered into *regions*, each of which becomes one executable.
PyTorch runs the others between them. Start with program.py, which takes one graph all that way.

Around AOTAutograd's tracing:

    signs.py            guards on the sign of an integer argument
    hazards.py          finds the graphs that AOTAutograd would get wrong
    custom_ops.py       compiles around custom ops whose gradients cannot be traced
    interpolation.py    keeps F.interpolate from being decomposed
    dropout.py          separates the drawing of dropout's mask from the product with it
    cross_entropy.py    keeps a loss's log-probabilities out of memory
    saved.py            divides the joint graph, and decides what the forward pass saves

Compiling each graph, after the rewrites in ../aten/:

    host_scalars.py     brings a 0-d CPU tensor to the CUDA op that reads it
    reinplace.py        gives writes through views back their in-place ops
    partition.py        gathers the ops into regions
    acceptance.py       leaves an op to PyTorch if its real kernel refuses the dtypes
    writes.py           finds the writes to inputs that a region can do in place
    layouts.py          keeps images channels-last between the regions
    region.py           builds each region's model, and compiles it into an executable
    program.py          writes the function that calls the regions and the other ops in order

In each call:

    shortcut.py         lets Dynamo call that function directly, where it can
    launch.py           runs an executable on PyTorch's tensors, through devices.py and cuda.py
    replay.py           runs a region in PyTorch instead, where the kernels cannot
    views.py            makes a chain of views in one step
    double_backward.py  lets gradients be differentiated

What users are told:

    failure.py          warns when something of ours fails, and PyTorch runs in its place
    diagnosis.py        reports a dtype error with its cause
    recording.py        is `dtypec.explain`, whose call rehearsal.py undoes
    locations.py        finds the user's lines, for the last two
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.eval_frame import innermost_fn
from torch._dynamo.exc import RestartAnalysis, SkipFrame
from torch._functorch.aot_autograd import make_boxed_func
from torch._guards import TracingContext
from torch.fx import GraphModule

from ..binding import library
from ..patches import Patches
from . import (
    custom_ops,
    diagnosis,
    double_backward,
    hazards,
    interpolation,
    layouts,
    saved,
    shortcut,
)
from .cross_entropy import split_cross_entropies
from .dropout import split_dropouts
from .failure import fall_back, forget_warnings
from .program import Program
from .signs import guard_signs

Boxed = Callable[[list[Any]], Any]
"""A compiled graph, as AOTAutograd calls it: with one list of inputs."""


class Backend:
    """`on_program` is shown each forward and backward graph once it is compiled."""

    def __init__(self, on_program: Callable[[Program], object] | None = None) -> None:
        self.__name__ = "dtypec"
        self._on_program = on_program
        diagnosis.watch_dynamo()

    def __call__(
        self,
        module: GraphModule,
        example_inputs: Sequence[Any],
        *,
        options: Mapping[str, Any] | None = None,
        **settings: Any,
    ) -> Callable[..., Any]:
        """torch.compile's `mode` and `options` tune Inductor, and change nothing here."""
        if options:
            warnings.warn(f"dtypec ignores torch.compile's options: {list(options)}", stacklevel=1)
        if hazards.needs_tangents():
            return self.leave_to_pytorch(module, "forward-mode differentiation is on")
        try:
            library.load()
            guard_signs(module)
            with _tracing_backward(), interpolation.kept_whole():
                return self._whole_or_in_pieces(module, example_inputs)
        except (RestartAnalysis, SkipFrame):  # these are requests to Dynamo
            if hazards.restart_would_drop_a_write(module):
                return self.leave_to_pytorch(module, "it writes to a 0-d f64 tensor on the CPU")
            raise
        except hazards.OverlappingInputsError:
            return self.leave_to_pytorch(module, "an input that is written to overlaps another")
        except Exception as error:  # noqa: BLE001
            return self.leave_to_pytorch(module, fall_back("a graph", diagnosis.of_tracing(error)))

    def leave_to_pytorch(self, module: GraphModule, reason: str) -> Callable[..., Any]:
        """Dynamo's graph then runs as eager code does."""
        return module.forward  # type: ignore[no-any-return]

    def compile_graph(self, module: GraphModule, kind: str) -> Boxed:
        """`kind` is "forward", "backward" or "inference"."""
        try:
            program = Program(module)
        except Exception as error:  # noqa: BLE001
            fall_back("a graph", error)
            return make_boxed_func(layouts.with_eager_layouts(module))  # type: ignore[no-any-return]
        if self._on_program:
            self._on_program(program)
        return program.function

    def _whole_or_in_pieces(
        self, module: GraphModule, example_inputs: Sequence[Any]
    ) -> Callable[..., Any]:
        try:
            return self._through_autograd(module, example_inputs)
        except (RestartAnalysis, SkipFrame):
            raise
        except RuntimeError:
            if not custom_ops.can_cut(module):
                raise
        return custom_ops.compile_around(module, example_inputs, self)

    def _through_autograd(
        self, module: GraphModule, example_inputs: Sequence[Any]
    ) -> Callable[..., Any]:
        call = diagnosis.remembered_call()
        input_types = list(map(type, example_inputs))  # AOTAutograd keeps the closures below
        forwards: list[tuple[GraphModule, bool]] = []  # with whether it can be repeated
        watched: list[int] = []
        direct: list[Callable[..., Any]] = []

        def inference(graph: GraphModule, _: Any) -> Boxed:
            hazards.refuse_overlapping_inputs(graph)
            split_dropouts(graph.graph)
            split_cross_entropies(graph.graph)
            function = self.compile_graph(graph, "inference")
            metadata = TracingContext.get().fw_metadata
            if run := shortcut.direct_call(function, metadata, input_types):
                direct.append(run)
            return diagnosis.diagnosed(function)

        def forward(graph: GraphModule, _: Any) -> Boxed:
            hazards.refuse_overlapping_inputs(graph)
            metadata = TracingContext.get().fw_metadata
            # No saved tensor is overwritten here, and a donated one would forbid `retain_graph`.
            (metadata.bw_donated_idxs or []).clear()
            watched.extend(saved.results_to_watch(graph.graph))
            forwards.append((graph, double_backward.is_repeatable(graph, metadata)))
            return diagnosis.diagnosed(self.compile_graph(graph, "forward"))

        def backward(graph: GraphModule, _: Any) -> Boxed:
            return diagnosis.diagnosed(self.compile_graph(graph, "backward"), call)

        compiled: Callable[..., Any] = aot_autograd(
            inference_compiler=inference,
            fw_compiler=forward,
            bw_compiler=backward,
            partition_fn=saved.forward_and_backward,
            keep_inference_input_mutations=True,
        )(module, example_inputs)
        if forwards:
            # Dynamo keeps itself out of what a back end returns, so once is enough.
            compiled = double_backward.support(innermost_fn(compiled), module, *forwards.pop())
            return saved.watching(compiled, watched)
        return direct.pop() if direct else compiled

    def reset(self) -> None:
        """torch.compiler.reset calls this."""
        forget_warnings()

    def __reduce__(self) -> str:
        """A copy of a compiled model shares the back end, and so what it has compiled."""
        return "backend"


@contextmanager
def _tracing_backward() -> Iterator[None]:
    """A shape may depend on values there though none did before, as after `x[mask] = y`."""
    context = TracingContext.try_get()
    with Patches() as patches, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Error detected in")  # which is then raised, and handled
        if context and (shapes := context.fake_mode.shape_env):
            settings = replace(shapes.settings, allow_dynamic_output_shape_ops=True)
            patches.attribute(shapes, "settings", settings)
        yield


backend = Backend()
