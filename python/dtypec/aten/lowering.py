"""Translates the nodes of an ATen graph, one by one.

A node's translation is a template over numbered operands. `add(x, y, alpha=2)` on two f32[4, 8]
becomes `add(operand_0, mul(operand_1, 2))`, which serves every node with the same op, types and
attributes. The builder first types it alone, and must agree with PyTorch on each result's dtype and
shape. So a node that is lowered here can be applied later in any company.
"""

from __future__ import annotations

import operator
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.fx import Node

from .. import language, versions
from ..applier import Applier
from ..binding.builder import Builder, dtypec_result
from ..binding.runtime import DTYPES
from ..errors import DtypecError, UntranslatableError
from ..from_torch.table import call_overload
from ..language import Apply, Argument, Expression, Term, Variable, declaration
from ..sizes import Dim, Size, SizePool
from . import ops, reals  # noqa: F401  (ops fills the table)
from .table import RULES, AtenCall, Cost, Rule
from .types import TensorType, Types

_VIEW_WRITES = (
    torch.ops.aten.slice_scatter.default,
    torch.ops.aten.select_scatter.default,
    torch.ops.aten.diagonal_scatter.default,
)


@dataclass(frozen=True, eq=False)
class Template:
    operands: tuple[Term, ...]
    reads: tuple[int, ...]  # the operands whose elements it needs. `zeros_like` needs none
    intermediates: tuple[tuple[Term, Expression], ...]
    results: tuple[Expression | None, ...]
    dims: frozenset[Dim]
    cost: Cost

    def apply(
        self, applier: Applier, values: Sequence[dtypec_result]
    ) -> list[dtypec_result | None]:
        """`values` has one for each of `reads`."""
        applier.begin()
        for index, value in zip(self.reads, values, strict=True):
            applier.bind(self.operands[index], value)
        for term, expression in self.intermediates:
            applier.bind(term, applier.evaluate(expression))
        return [None if each is None else applier.evaluate(each) for each in self.results]


@dataclass(frozen=True, eq=False)
class Lowered:
    template: Template
    reads: tuple[Node, ...]  # one for each of the template's
    results: tuple[TensorType | None, ...]
    device: Any


@dataclass(frozen=True)
class Declined:
    reason: str


def is_item(node: Node) -> bool:
    """Whether it picks one result of an op that has several."""
    return node.target is operator.getitem


class Lowering:
    """Of one graph."""

    def __init__(self) -> None:
        self.types = Types(SizePool())
        self._templates: dict[Hashable, Template | Declined] = {}
        self._tensors: dict[Node, TensorType] = {}

    def type_of(self, node: Node) -> TensorType:
        if node not in self._tensors:
            self._tensors[node] = self.types.tensor(node.meta["val"])
        return self._tensors[node]

    def set_strides(self, node: Node, strides: language.Shape) -> None:
        """For a value that is laid out otherwise than in eager."""
        self._tensors[node] = self.type_of(node)._replace(strides=strides)

    def lower(self, node: Node) -> Lowered | Declined:
        rule = _rule_of(node.target)
        if not rule and torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ()):
            return Declined("it draws from PyTorch's generator")
        if not rule or "val" not in node.meta:
            return Declined("dtypec has no kernel for it")
        if node.kwargs.get("pin_memory"):
            return Declined("its result is in pinned memory")
        try:
            return self._lower(node, rule)
        except UntranslatableError as error:
            return Declined(str(error) or "dtypec has no kernel for these arguments")

    def _lower(self, node: Node, rule: Rule) -> Lowered | Declined:
        operands: dict[Node, Term] = {}
        positional = reals.arguments(node, self.types)
        args, kwargs = self._converted((positional, tuple(node.kwargs.items())), operands)
        results = self._result_types(node, rule)
        devices = {x.device for x in (*results, *map(self.type_of, operands)) if x}
        if len(devices) != 1:
            return Declined("its tensors are on different devices")
        device = devices.pop()
        is_used = _used_results(node, len(results))
        types = tuple(x and x[:2] for x in results)
        key = node.target, _key((args, kwargs)), types, is_used, device
        if key not in self._templates:
            name, _, overload = node.target.__name__.partition(".")
            terms = [_term(f"result_{i}", each) for i, each in enumerate(results)]
            call = AtenCall(name, terms, overload, device.type, is_used)
            try:
                given = call_overload(rule.translate, call, *args, **dict(kwargs))
                read = tuple(operands.values())
                self._templates[key] = _template(call, given, read, rule.cost, self.types)
            except (DtypecError, UntranslatableError) as error:
                self._templates[key] = Declined(
                    str(error) or "dtypec has no kernel for these arguments"
                )
        template = self._templates[key]
        if isinstance(template, Declined):
            return template
        nodes = list(operands)
        return Lowered(template, tuple(nodes[i] for i in template.reads), results, device)

    def _result_types(self, node: Node, rule: Rule) -> tuple[TensorType | None, ...]:
        fakes = node.meta["val"]
        if rule.cost is not Cost.VIEW and _is_only_written_back(node):
            return (self._without_gaps(node),)
        listed = fakes if isinstance(fakes, tuple | list) else [fakes]
        return tuple(None if fake is None else self._result_type(fake, rule) for fake in listed)

    def _without_gaps(self, node: Node) -> TensorType:
        shape = self.type_of(node).shape
        if not self.types.is_dense(self.type_of(node)):
            self.set_strides(node, language.dense_strides(shape))
        return self.type_of(node)

    def _result_type(self, fake: Any, rule: Rule) -> TensorType:
        if not isinstance(fake, torch.Tensor):
            raise UntranslatableError("its result is not a tensor")
        result = self.types.tensor(fake)
        if rule.cost is Cost.VIEW:
            return result
        if self.types.size(fake.storage_offset()) != 0 or not self.types.is_dense(result):
            raise UntranslatableError("its result has gaps in memory")
        return result

    def _converted(self, argument: Any, operands: dict[Node, Term]) -> Any:
        if isinstance(argument, tuple | list):
            return tuple(self._converted(each, operands) for each in argument)
        value = argument.meta.get("val", argument) if isinstance(argument, Node) else argument
        if isinstance(value, torch.Tensor) and isinstance(argument, Node):
            term = _term(f"operand_{len(operands)}", self.type_of(argument))
            return operands.setdefault(argument, term)
        if isinstance(value, torch.SymInt):
            return self.types.size(value)
        if isinstance(value, Node | torch.Tensor | torch.SymFloat | torch.SymBool):
            raise UntranslatableError("an argument is known only at run time")
        return value


def _rule_of(target: Any) -> Rule | None:
    if not isinstance(target, torch._ops.OpOverload) or target._schema.is_mutable:
        return None
    if target.namespace != "aten":
        return RULES.get(str(target.overloadpacket))  # as "prims.convert_element_type"
    return RULES.get(target.__name__) or RULES.get(target.overloadpacket.__name__)


def _is_only_written_back(node: Node) -> bool:
    """Whether it is the new value of a view, as in `x[:, 1:] = y`, whose strides no op sees."""
    is_source = [user.target in _VIEW_WRITES and user.args[0] is not node for user in node.users]
    return bool(is_source) and all(is_source)


def _used_results(node: Node, count: int) -> tuple[bool, ...]:
    if not all(map(is_item, node.users)):
        return (True,) * count
    used = {item.args[1] % count for item in node.users if item.users}
    return tuple(index in used for index in range(count))


def _term(name: str, tensor: TensorType | None) -> Term:
    return Term(Variable(name), *(tensor[:2] if tensor else ("", ())))


def _key(argument: Any) -> Hashable:
    """Tells 1 from 1.0 and True, and 0.0 from -0.0."""
    if isinstance(argument, tuple):
        return tuple(map(_key, argument))
    if isinstance(argument, Term):
        return argument.name, argument.dtype, argument.shape
    return argument if isinstance(argument, Size) else repr(argument)


def _template(
    call: AtenCall, given: Any, operands: tuple[Term, ...], cost: Cost, types: Types
) -> Template:
    """Applies a translation to a builder of its own, and compares the results with PyTorch's."""
    results = tuple(given) if isinstance(given, tuple | list) else (given,)
    nodes = list(_distinct_nodes([*results, *(value for _, value in call.intermediates)]))
    if call.assumptions or any(isinstance(x, Apply) and x.name == "opaque" for x in nodes):
        raise UntranslatableError
    names = {x.name for x in nodes if isinstance(x, Variable)}
    reads = tuple(index for index, term in enumerate(operands) if term.name in names)
    applier = Applier(Builder(versions.torch_rules()))
    read = (operands[index] for index in reads)
    inputs = [applier.evaluate(declaration(x.name, x.dtype, x.shape)) for x in read]
    template = Template(operands, reads, tuple(call.intermediates), results, frozenset(), cost)
    found = template.apply(applier, inputs)
    conformed = list(results)
    for index, (own, wanted) in enumerate(zip(found, call.results, strict=True)):
        if not wanted.dtype or not (own or call.is_used[index]):
            continue
        if not own or DTYPES[own.dtype] != wanted.dtype:
            raise UntranslatableError("dtypec cannot show that its result has PyTorch's type")
        conformed[index] = in_shape(results[index], own, wanted.shape, applier, types)
    return replace(template, results=tuple(conformed), dims=frozenset(applier.dims))


def in_shape(
    value: Expression, own: dtypec_result, shape: language.Shape, applier: Applier, types: Types
) -> Expression:
    """A result with PyTorch's formulas for its sizes, where the builder has found others.

    A convolution's may be `(n + 1) / 2` to one and `(n - 1) // 2 + 1` to the other, and a slice's
    `min(n, 512)` where a guard lets PyTorch say `n`. They must agree in the example. An `expand`
    then costs nothing, and has each run confirm it.
    """
    handles = own.shape[: own.rank]
    if handles == [applier.size(size) for size in shape]:
        return value
    found: Any = [types.pool.parse(applier.builder.size_text(handle)) for handle in handles]
    if types.hinted(found) != types.hinted(shape):
        raise UntranslatableError("dtypec cannot show that its result has PyTorch's type")
    return language.call("expand", value, shape)


def _distinct_nodes(roots: Sequence[Expression | None]) -> Iterator[language.Node]:
    """As language.walk, but a formula that is shared is visited once."""
    pending: list[Argument] = [language.node(root) for root in roots if root is not None]
    seen = set()
    while pending:
        node = pending.pop()
        if id(node) not in seen:
            seen.add(id(node))
            if isinstance(node, language.Node):
                yield node
            pending += language.children(node)
