"""Lets a compiled graph's gradients be differentiated, as a gradient penalty needs.

AOTAutograd's backward graph reads saved tensors that have no history, so a second pass cannot go
through it. Here each call leaves its inputs on its autograd node, and the node's `backward` is
wrapped. A pass with `create_graph=True` then runs Dynamo's graph again in eager PyTorch, and
returns that run's gradients. Where the forward pass cannot be repeated, the second pass raises.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import torch
from torch._C._autograd import _get_current_graph_task_keep_graph as keeps_graph
from torch._C._autograd import _top_saved_tensors_default_hooks as saved_tensor_hooks
from torch.autograd.graph import get_gradient_edge
from torch.fx import GraphModule


def is_repeatable(forward: GraphModule, metadata: Any) -> bool:
    """Of AOTAutograd's forward graph. Each gradient that it gets must be that of an output."""
    writes = any(x.mutates_data or x.mutates_metadata for x in metadata.input_info)
    can_redraw = all(map(_draws_on_cpu, filter(_is_random, forward.graph.nodes)))
    return can_redraw and not writes and not metadata.num_intermediate_bases


def _is_random(node: Any) -> bool:
    """A higher-order op may hold a random one."""
    if isinstance(node.target, torch._ops.HigherOrderOperator):
        return True
    return torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())


def _draws_on_cpu(node: Any) -> bool:
    results = torch.utils._pytree.tree_leaves(node.meta.get("val"))
    is_default = node.kwargs.get("generator") is None
    return is_default and all(x.device.type == "cpu" for x in results if torch.is_tensor(x))


def support(
    compiled: Callable[..., Any], original: GraphModule, forward: GraphModule, can_repeat: bool
) -> Callable[..., Any]:
    """`original` is Dynamo's graph, and `forward` is AOTAutograd's."""
    is_random = can_repeat and any(map(_is_random, forward.graph.nodes))
    repeater = _Repeater(original)

    def run(*inputs: Any) -> Any:
        generator = torch.get_rng_state() if is_random else None
        outputs = compiled(*inputs)
        if not repeater.is_attached:
            repeater.attach(inputs, outputs)
        # A checkpoint's hooks are there to free the inputs.
        if can_repeat and repeater.places and not saved_tensor_hooks(False):
            versions = [inputs[index]._version for index in repeater.writable]
            if node := outputs[repeater.first].grad_fn:
                node.dtypec_call = inputs, versions, generator
        return outputs

    return run


class _Repeater:
    def __init__(self, module: GraphModule) -> None:
        self._module = module
        self._autocast = {
            device: (torch.get_autocast_dtype(device), torch.is_autocast_enabled(device))
            for device in ("cpu", "cuda")
        }
        self.is_attached = False
        # Dynamo's guards keep these the same in every call:
        self.places: dict[int, int] = {}  # of each of the node's outputs, among the graph's
        self.first = 0  # of those
        self.writable: list[int] = []  # the inputs that count their versions

    def attach(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        """AOTAutograd's Function is first seen in a call's results, or beneath their views."""
        bases = [getattr(x, "_base", None) for x in outputs]
        nodes = [getattr(x, "grad_fn", None) for x in (*outputs, *bases)]
        earlier = {getattr(x, "grad_fn", None) for x in inputs}
        earlier |= {getattr(getattr(x, "_base", None), "grad_fn", None) for x in inputs}
        node = next((x for x in nodes if hasattr(x, "_forward_cls") and x not in earlier), None)
        if node:
            self._wrap_backward(node._forward_cls)
            self.writable = [
                i for i, x in enumerate(inputs) if torch.is_tensor(x) and not x.is_inference()
            ]
            self.first = nodes.index(node)
            self.places = {x.output_nr: i for i, x in enumerate(outputs) if nodes[i] is node}
        self.is_attached = True

    def _wrap_backward(self, function: Any) -> None:
        first_order = function.backward

        def backward(node: Any, *seeds: Any) -> Any:
            take = node.__dict__.get if keeps_graph() else node.__dict__.pop
            call = take("dtypec_call", None)
            if call and torch.is_grad_enabled() and (found := self._gradients(node, seeds, *call)):
                return found
            del call
            gradients = first_order(node, *seeds)
            return _final(node, gradients) if torch.is_grad_enabled() else gradients

        # A backward pass may start inside a compiled function.
        torch._dynamo.eval_frame.skip_code(backward.__code__)
        function.backward = staticmethod(backward)

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _gradients(
        self, node: Any, seeds: Any, inputs: Sequence[Any], versions: list[int], generator: Any
    ) -> tuple[Any, ...]:
        seeds = seeds[0] if isinstance(seeds[0], list) else seeds  # later releases pass a list
        given = {i: seeds[number] for number, i in self.places.items() if seeds[number] is not None}
        wanted = _wanted_inputs(node, inputs)
        if not wanted or not given or versions != [inputs[i]._version for i in self.writable]:
            return ()
        # Aliases, so that no gradient flows from one input to another that it was computed from.
        aliases = [x.view_as(x) if i in wanted else x for i, x in enumerate(inputs)]
        with self._as_in_forward(generator):
            outputs = self._module(*aliases)
        found = iter(
            torch.autograd.grad(
                [outputs[index] for index in given],
                [aliases[index] for index in wanted],
                list(given.values()),
                create_graph=True,
                allow_unused=True,
            )
        )
        return tuple(next(found) if is_needed else None for is_needed in node.needs_input_grad)

    @contextlib.contextmanager
    def _as_in_forward(self, generator: Any) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            for device, (dtype, is_enabled) in self._autocast.items():
                if is_enabled or torch.is_autocast_enabled(device):
                    stack.enter_context(torch.autocast(device, dtype, is_enabled))
            if generator is not None:
                stack.callback(torch.set_rng_state, torch.get_rng_state())
                torch.set_rng_state(generator)
            yield


def _wanted_inputs(node: Any, inputs: Sequence[Any]) -> list[int]:
    """The input that each of the node's gradients is for. It is empty unless all can be told."""
    tracked = [(i, x) for i, x in enumerate(inputs) if getattr(x, "requires_grad", False)]
    indices = {tuple(get_gradient_edge(x)[:2]): i for i, x in tracked}
    edges = [edge for edge in node.next_functions if edge[0]]
    is_one_each = len(indices) == len(tracked) and len(edges) == sum(node.needs_input_grad)
    return [indices[x] for x in edges] if is_one_each and set(edges) <= indices.keys() else []


# ---- Where the forward pass cannot be repeated


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _final(node: Any, gradients: Sequence[Any]) -> tuple[Any, ...]:
    """The same gradients, which raise if they are differentiated.

    AOTAutograd's own error is reached only through the saved tensors that have a history. Without
    one, a gradient penalty would be taken for a constant.
    """
    anchor = _Final.apply(torch.empty(0, device="cpu"), *_leaves(node))
    return tuple(x if x is None else _Final.apply(x, anchor) for x in gradients)


def _leaves(root: Any) -> Iterator[Any]:
    pending, seen = [root], {root, None}
    while pending:
        node = pending.pop()
        if isinstance(node, torch._C._functions.AccumulateGrad):
            yield node.variable
        earlier = {each for each, _ in node.next_functions} - seen
        seen |= earlier
        pending += earlier


class _Final(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, gradient: Any, *history: Any) -> Any:
        return gradient.detach()

    @staticmethod
    def backward(ctx: Any, seed: Any) -> NoReturn:
        raise RuntimeError(
            "double backward needs this compiled graph's forward pass again, and dtypec cannot "
            "repeat it, as when it writes to a buffer: leave that code uncompiled"
        )
