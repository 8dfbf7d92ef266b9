"""`dtypec.explain`: runs a call on a back end that records what it compiles.

The graphs tell only of what Dynamo captured. So a dispatch mode counts the ops that run outside
them, and is suspended while a graph runs.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import torch
from torch._dynamo.utils import graph_break_reasons
from torch.fx import GraphModule, Node
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from ..explanation import Explanation, Graph, GraphBreak, Op, Region
from ..source import Location
from . import Backend, Boxed, backend, locations, rehearsal
from .partition import Fallback
from .program import Program

_COMPUTE_BOUND = re.compile(
    r"(^|_)(addb?mm|baddbmm|b?mm|grouped_mm\w*|addmv|mv|v?dot|matmul|(tri)?linear|linear_backward)$"
    r"|conv(olution|\dd|_)|attention|rnn|lstm"
)
# These do nothing but draw. `native_dropout` also multiplies.
_DRAW = re.compile(
    r"dtypec.draw_mask|rand(n|int|perm|om)?(_like|_)?|(bernoulli|uniform|normal|exponential)_?"
    r"|normal_functional|run_(and_save|with)_rng_state"
)
# These move no element, though their schemas do not say so.
_FREE = re.compile(r"_unsafe_view|(new_)?empty(_like|_strided|_permuted)?")


def explain(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Says which ops of `function(*args, **kwargs)` run in dtypec's kernels, and why others do not.

    It may be a module, and may already be compiled. The call is made once, and its changes to
    tensors, objects and random generators are undone. Returns an Explanation.
    `explain(function)(*args, **kwargs)` does the same, as in torch._dynamo.explain.
    """
    if not callable(function):
        raise TypeError(f"a module or function is needed, not {type(function).__name__}")
    if not args and not kwargs and _has_parameters(function):
        return functools.partial(_explain, function)
    return _explain(function, *args, **kwargs)


def _has_parameters(function: Any) -> bool:
    try:
        return bool(inspect.signature(function).parameters)
    except ValueError:  # a built-in, such as torch.sin
        return True


def _explain(function: Any, /, *args: Any, **kwargs: Any) -> Explanation:
    with rehearsal.undone(function, args, kwargs), recording() as explanation:
        compiled = function if _is_compiled(function) else torch.compile(function, backend=backend)
        compiled(*args, **kwargs)
    return explanation


def _is_compiled(function: Any) -> bool:
    if isinstance(function, torch.nn.Module):
        is_wrapper = isinstance(function, torch._dynamo.OptimizedModule)
        return is_wrapper or function._compiled_call_impl is not None
    return hasattr(function, "get_compiler_config")


@contextlib.contextmanager
def recording() -> Iterator[Explanation]:
    """Of all that runs in the block. Whatever is compiled there gets this back end."""
    explanation, earlier_breaks = Explanation(), len(graph_break_reasons)
    with (
        torch.compiler.set_stance("default", force_backend=_Recorder(explanation)),
        torch._functorch.config.patch(force_non_lazy_backward_lowering=True),
        _Uncaptured(explanation),
    ):
        yield explanation
    breaks = map(_graph_break, graph_break_reasons[earlier_breaks:])
    explanation.graph_breaks = list(dict.fromkeys(breaks))


def _graph_break(record: Any) -> GraphBreak:
    reason = record.reason.strip().partition("\n")[0]
    is_branch = reason.startswith("generic_jump")
    reason = "Branch on a tensor's value" if is_branch else reason
    return GraphBreak(reason, locations.of_stack(record.user_stack))


class _Recorder(Backend):
    def __init__(self, explanation: Explanation) -> None:
        self._programs: list[Program] = []
        super().__init__(self._programs.append)
        self._explanation = explanation
        self._latest: list[Graph] = []  # a forward graph, and then its backward one

    def leave_to_pytorch(self, module: GraphModule, reason: str) -> Callable[..., Any]:
        """Its ATen ops are known only once it runs."""
        graph, ran = self._new_graph(module, "forward"), self._explanation.uncaptured

        def run(*inputs: Any) -> Any:
            start = len(ran)
            outputs = module.forward(*inputs)
            graph.left = [replace(op, reason=reason) for op in ran[start:]]
            graph.calls += 1
            del ran[start:]
            return outputs

        return run

    def _new_graph(self, module: GraphModule, kind: str) -> Graph:
        graph = Graph(kind, next(filter(None, map(locations.of_node, module.graph.nodes)), None))
        self._explanation.graphs.append(graph)
        return graph

    def compile_graph(self, module: GraphModule, kind: str) -> Boxed:
        function = super().compile_graph(module, kind)
        graph = self._new_graph(module, kind)
        if self._programs:
            _describe(self._programs.pop(), graph)
        else:
            graph.left += _ops(module.graph.nodes, "dtypec failed to compile the graph")
        if kind != "backward":
            self._latest = []
        self._latest.append(graph)
        counted = [] if kind == "backward" else self._latest

        def run(inputs: list[Any]) -> Any:
            for each in counted:
                each.calls += 1
            with _disable_current_modes():
                return function(inputs)

        return run


def _describe(program: Program, graph: Graph) -> None:
    """A constant that several regions repeat is listed in the first."""
    listed: set[Node] = set()
    for step in program.partition.steps:
        if isinstance(step, Fallback):
            graph.left += _ops([step.node], step.declined.reason)
            continue
        nodes = [node for node in (*step.nodes, *step.writes) if node not in listed]
        listed.update(nodes)
        if step in program.failures:
            graph.left += _ops(nodes, f"dtypec failed: {program.failures[step]}")
        elif ops := tuple(_ops(nodes)):
            graph.regions.append(Region(ops, program.launchers[step].executable.kernels))


def _ops(nodes: Iterable[Node], reason: str = "") -> Iterator[Op]:
    for node in nodes:
        if _is_op(node.target, node.meta.get("val")):
            yield _op(node.target, locations.of_node(node), reason)


def _op(target: Any, location: Location | None, reason: str = "") -> Op:
    name = _name(target)
    if _DRAW.fullmatch(name):
        return Op(name, location, "generator", reason and "it draws from PyTorch's generator")
    return Op(name, location, "compute" if _COMPUTE_BOUND.search(name) else "memory", reason)


def _name(target: Any) -> str:
    name = str(target.__name__).partition(".")[0]
    is_custom = isinstance(target, torch._ops.OpOverload) and target.namespace != "aten"
    return f"{target.namespace}.{name}" if is_custom else name


def _is_op(target: Any, result: Any) -> bool:
    """Whether it reads or writes elements."""
    if not isinstance(target, torch._ops.OpOverload):
        return isinstance(target, torch._ops.HigherOrderOperator)
    if target.is_view or torch.Tag.inplace_view in target.tags or _FREE.fullmatch(_name(target)):
        return False
    return target._schema.is_mutable or any(map(torch.is_tensor, pytree.tree_leaves(result)))


class _Uncaptured(TorchDispatchMode):  # type: ignore[misc]
    supports_higher_order_operators = True

    def __init__(self, explanation: Explanation) -> None:
        super().__init__()
        self._ops = explanation.uncaptured

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """Else Dynamo would compile nothing under this mode."""
        return True

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        if _is_op(func, result):
            self._ops.append(_op(func, locations.running()))
        return result
