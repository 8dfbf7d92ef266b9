"""Lets a compiled graph's gradients be differentiated, as a gradient penalty needs.

AOTAutograd's backward graph reads saved tensors that have no history, so it raises at the second
pass. Here a hook on its autograd node waits for a pass with `create_graph=True`. It then runs
Dynamo's graph again in eager PyTorch, and swaps in that run's gradients. Other passes only call
the hook. Where the forward pass cannot be repeated exactly, the hook does nothing, and PyTorch's
error stands.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch.autograd.graph import get_gradient_edge
from torch.fx import GraphModule


def support(
    compiled: Callable[..., Any], original: GraphModule, forward: GraphModule
) -> Callable[..., Any]:
    """`original` is Dynamo's graph, and `forward` is AOTAutograd's, which writes to no input."""
    random = [node for node in forward.graph.nodes if _is_random(node)]
    if torch._dynamo.config.compiled_autograd or not all(map(_draws_on_cpu, random)):
        return compiled
    autocast = {
        device: (torch.get_autocast_dtype(device), torch.is_autocast_enabled(device))
        for device in ("cpu", "cuda")
    }

    def run(*inputs: Any) -> Any:
        generator = torch.get_rng_state() if random else None
        outputs = compiled(*inputs)
        nodes = [getattr(x, "grad_fn", None) for x in outputs]
        node = next((x for x in nodes if hasattr(x, "_forward_cls")), None)
        # A checkpoint's hooks are there to free the inputs.
        if node and not torch._C._autograd._top_saved_tensors_default_hooks(False):
            places = {x.output_nr: i for i, x in enumerate(outputs) if nodes[i] is node}
            node.register_hook(_Hook(original, inputs, places, generator, autocast))
        return outputs

    return run


def _is_random(node: Any) -> bool:
    """A higher-order op may hold a random one."""
    if isinstance(node.target, torch._ops.HigherOrderOperator):
        return True
    return torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())


def _draws_on_cpu(node: Any) -> bool:
    results = torch.utils._pytree.tree_leaves(node.meta.get("val"))
    is_default = node.kwargs.get("generator") is None
    return is_default and all(x.device.type == "cpu" for x in results if torch.is_tensor(x))


class _Hook:
    def __init__(
        self,
        module: GraphModule,
        inputs: Sequence[Any],
        places: dict[int, int],  # of each of the node's outputs, among the graph's
        generator: Any,
        autocast: dict[str, tuple[Any, bool]],
    ) -> None:
        self._module, self._inputs, self._places = module, inputs, places
        self._generator, self._autocast = generator, autocast
        self._versions = _versions(inputs)

    def __call__(self, gradients: Sequence[Any], seeds: Sequence[Any]) -> Any:
        replaced = self._recompute(gradients, seeds) if torch.is_grad_enabled() else None
        if not torch._C._autograd._get_current_graph_task_keep_graph():
            self._inputs = ()
        return replaced

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _recompute(self, gradients: Sequence[Any], seeds: Sequence[Any]) -> Any:
        given = {number: seed for number, seed in enumerate(seeds) if seed is not None}
        wanted = self._wanted_inputs(gradients)
        is_unchanged = _versions(self._inputs) == self._versions
        if not wanted or not is_unchanged or not given or not given.keys() <= self._places.keys():
            return None
        # Aliases, so that no gradient flows from one input to another that it was computed from.
        inputs = [x.view_as(x) if i in wanted.values() else x for i, x in enumerate(self._inputs)]
        with self._as_in_forward():
            outputs = self._module(*inputs)
        found = torch.autograd.grad(
            [outputs[self._places[number]] for number in given],
            [inputs[index] for index in wanted.values()],
            list(given.values()),
            create_graph=True,
            materialize_grads=True,
        )
        return tuple(map(dict(zip(wanted, found, strict=True)).get, range(len(gradients))))

    def _wanted_inputs(self, gradients: Sequence[Any]) -> dict[int, int]:
        """The input that each gradient is for. It is empty unless all can be told."""
        tracked = [(i, x) for i, x in enumerate(self._inputs) if getattr(x, "requires_grad", False)]
        indices = {tuple(get_gradient_edge(x)[:2]): i for i, x in tracked}
        edges = torch._C._current_autograd_node().next_functions
        wanted = {n: edge for n, edge in enumerate(edges) if gradients[n] is not None}
        if len(indices) < len(tracked) or not set(wanted.values()) <= indices.keys():
            return {}
        return {number: indices[edge] for number, edge in wanted.items()}

    @contextlib.contextmanager
    def _as_in_forward(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            for device, (dtype, is_enabled) in self._autocast.items():
                if is_enabled or torch.is_autocast_enabled(device):
                    stack.enter_context(torch.autocast(device, dtype, is_enabled))
            if self._generator is not None:
                stack.callback(torch.set_rng_state, torch.get_rng_state())
                torch.set_rng_state(self._generator)
            yield


# A backward pass may start inside a compiled function. This costs a call nothing.
torch._dynamo.eval_frame.skip_code(_Hook.__call__.__code__)


def _versions(inputs: Sequence[Any]) -> list[int]:
    """An inference tensor has none, and cannot be written to outside inference mode."""
    return [x._version for x in inputs if isinstance(x, torch.Tensor) and not x.is_inference()]
