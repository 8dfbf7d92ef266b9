"""Compiles a graph around its custom ops, when AOTAutograd cannot trace their gradients.

A custom op's backward function may read a tensor's values, as a mixture of experts reads the sizes
of its groups. Dynamo's graph is then cut before and after each such op. The op runs with its own
autograd node, as in eager, and each piece between is compiled as a graph of its own.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._dynamo.utils import to_fake_tensor
from torch._guards import TracingContext
from torch._subclasses.fake_tensor import is_fake
from torch.fx import GraphModule, Interpreter, Node
from torch.fx.passes.split_module import split_module
from torch.utils import _pytree as pytree

Compiler = Callable[[GraphModule, Sequence[Any]], Callable[..., Any]]


def can_cut(module: GraphModule) -> bool:
    return any(map(_is_custom_with_gradient, module.graph.nodes))


def _is_custom_with_gradient(node: Node) -> bool:
    packet = getattr(node.target, "overloadpacket", node.target)
    if not isinstance(packet, torch._ops.OpOverloadPacket):
        return False
    results = pytree.tree_leaves(node.meta.get("example_value"))
    has_gradient = any(getattr(result, "requires_grad", False) for result in results)
    return has_gradient and not packet._qualified_op_name.startswith("aten::")


def compile_around(
    module: GraphModule, example_inputs: Sequence[Any], compiler: Compiler
) -> Callable[..., Any]:
    numbers: dict[Node, int] = {}  # of each node's piece. The custom ops have the odd ones
    cuts = 0
    for node in module.graph.nodes:
        is_cut = _is_custom_with_gradient(node)
        is_its_result = node.target is operator.getitem and _is_item_of_cut(node)
        numbers[node] = numbers[node.args[0]] if is_its_result else 2 * cuts + is_cut
        cuts += is_cut
    split = split_module(module, module, numbers.__getitem__, keep_original_order=True)
    mode = TracingContext.get().fake_mode
    inputs = (
        to_fake_tensor(x, mode) if torch.is_tensor(x) and not is_fake(x) else x
        for x in example_inputs
    )
    _Pieces(split, compiler).run(*inputs)
    return split.forward  # type: ignore[no-any-return]


def _is_item_of_cut(node: Node) -> bool:
    whole = node.args[0]
    is_tuple = isinstance(whole, Node) and isinstance(whole.meta.get("example_value"), tuple | list)
    return is_tuple and _is_custom_with_gradient(whole)


class _Pieces(Interpreter):  # type: ignore[misc]
    """Replaces each piece by its compiled form. Running it on fakes gives the next one's inputs."""

    def __init__(self, split: GraphModule, compiler: Compiler) -> None:
        super().__init__(split)
        self.extra_traceback = False
        self._compiler = compiler

    def call_module(self, target: str, args: Sequence[Any], kwargs: Any) -> Any:
        piece = self.fetch_attr(target)
        is_single = _return_a_tuple(piece)
        function = piece.forward if can_cut(piece) else self._compiler(piece, list(args))

        def call(function: Callable[..., Any], *inputs: Any) -> Any:
            outputs = function(*inputs)
            return outputs[0] if is_single else outputs

        delattr(self.module, target)
        setattr(self.module, target, functools.partial(call, function))
        mode = TracingContext.get().fake_mode
        with mode, enable_python_dispatcher(), mode.shape_env.ignore_fresh_unbacked_symbols():
            return call(piece.forward, *args)


def _return_a_tuple(piece: GraphModule) -> bool:
    """As AOTAutograd needs. Says whether the piece returned a single value before."""
    output = piece.graph.output_node()
    is_single = not isinstance(output.args[0], tuple)
    if is_single:
        output.args = ((output.args[0],),)
        piece.recompile()
    return is_single
