"""What both versions of FSDP do with a unit: the parameters that are gathered together.

Every rank keeps whole parameters. Gathering puts a copy of each, in the policy's dtype, in its
module's place. The copy is differentiable, so autograd gives the parameter a gradient in its own
dtype, as the reduce-scatter does. The collectives themselves are only recorded.
"""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from ... import language
from ...patches import Patches
from ...source import Stack
from ...trace import Kind
from ..autograd import nodes
from ..complaints import complain
from ..distributed.collectives import Collectives
from ..nesting import named_tensors
from ..tracer import Tracer
from .dtensor import set_sharding
from .placements import Sharding


@dataclass(eq=False)
class Weight:
    parameter: Any
    places: list[tuple[Any, str]]  # modules and names; several if it is tied
    dtype: Any = None  # that it is gathered in, if that is not its own
    sharding: Sharding | None = None  # what is left once it is gathered, from tensor parallelism
    _copy: Any = None
    _copied_from: Any = None

    def place(self, tensor: Any) -> None:
        for module, name in self.places:
            (module._parameters if name in module._parameters else vars(module))[name] = tensor

    def gathered(self, tracer: Tracer, site: Stack) -> Any:
        """Only an export needs a new copy after each update."""
        with torch._C.DisableTorchFunction():
            meta = tracer.fake(self.parameter)
            state = id(self.parameter), meta.dtype, meta.requires_grad, self.dtype
        if state != self._copied_from or tracer.guards:
            with torch.enable_grad():
                copy = _copy_as(tracer, self.whole(), self.dtype or state[1], site)
            copy._is_param = True
            self._copy, self._copied_from = set_sharding(copy, self.sharding), state
        return self._copy

    def whole(self) -> Any:
        return self.parameter


@dataclass(eq=False)
class Unit:
    tracer: Tracer
    weights: list[Weight]
    shards: Collectives | None
    replicas: Collectives | None
    site: Stack  # where its policy was written, if that was seen
    is_gathered: bool = False
    has_gradients: bool = False

    def __post_init__(self) -> None:
        count = sum(weight.parameter.numel() for weight in self.weights)
        self.share = -(-count // (self.shards.size if self.shards else 1))

    def gather(self) -> None:
        if self.is_gathered:
            return
        self.is_gathered = True
        site = self.site or self.tracer.stack()
        copies = [weight.gathered(self.tracer, site) for weight in self.weights]
        for weight, copy in zip(self.weights, copies, strict=True):
            weight.place(copy)
        if self.shards:
            self.shards.announce("all_gather", copies[0], self.share)

    def release(self) -> None:
        self.is_gathered = False
        for weight in self.weights:
            weight.place(weight.parameter)

    def reduce(self, dtype: Any, *, across_replicas: bool = True) -> None:
        """Records the reduction of the gradients, if a backward pass has reached the unit."""
        trained = next((x.parameter for x in self.weights if x.parameter.requires_grad), None)
        had_gradients, self.has_gradients = self.has_gradients, False
        if trained is None or not had_gradients:
            return
        if self.shards:
            self.shards.announce("reduce_scatter", trained, self.share * self.shards.size, dtype)
        if self.replicas and across_replicas:
            self.replicas.announce("all_reduce", trained, self.share, dtype)


def _copy_as(tracer: Tracer, parameter: Any, dtype: Any, site: Stack) -> Any:
    """The cast is part of a formula, so it is no round trip if the model widens the copy."""
    with torch._C.DisableTorchFunction():
        meta = tracer.fake(parameter)
        copy, term = torch.empty(meta.shape, dtype=dtype, device="meta"), tracer.term(meta)
        if dtype != meta.dtype:
            name = language.dtype_name(dtype)
            variable = tracer.trace.variable("gathered", name, term.shape)
            details = {"op": "to", "kind": Kind.CHECKED, "operands": (term,), "is_formula": True}
            term = tracer.trace.define(variable, language.cast(term, name), site, **details)
        tracer.bind(copy, term)
        nodes.connect(tracer, [meta], [copy])
    return copy


def require_one_dtype(tracer: Tracer, op: str, parameters: Sequence[Any], refusal: str) -> None:
    """Blames the dtype that has the fewest elements. `refusal` is the library's own message."""
    sizes: Counter[Any] = Counter()
    examples: dict[Any, Any] = {}
    with torch._C.DisableTorchFunction():
        for meta in map(tracer.fake, parameters):
            sizes[meta.dtype] += meta.numel()
            examples.setdefault(meta.dtype, meta)
        if len(sizes) > 1:
            (usual, _), *_, (odd, _) = sizes.most_common()
            values = {"parameter": examples[odd], "other parameter": examples[usual]}
            complain(tracer, op, "operand-mismatch", values, framework_message=refusal)


def before_backward(outputs: Any, begin: Callable[[], None]) -> None:
    """Calls `begin` whenever a backward pass reaches one of a module's outputs."""
    if torch.is_grad_enabled():
        for _, output in named_tensors(outputs):
            if output.requires_grad:
                output.register_hook(lambda gradient: begin())


def after_backward(finish: Callable[[], None]) -> None:
    torch.autograd.Variable._execution_engine.queue_callback(finish)


@contextlib.contextmanager
def located(tracer: Tracer, site: Stack) -> Iterator[None]:
    """Ops stand at this place meanwhile, if there is one."""
    with Patches() as patches:
        if site:
            patches.attribute(tracer, "stack", lambda: site)
        yield


class PolicySites:
    """Where each precision policy was made, which is the cause of the casts that it asks for."""

    def __init__(self, patches: Patches, tracer: Tracer, policy_class: Any) -> None:
        self._sites: dict[int, tuple[Any, Stack]] = {}
        self._tracer = tracer
        initialise = policy_class.__init__

        def remember(policy: Any, /, *args: Any, **kwargs: Any) -> None:
            initialise(policy, *args, **kwargs)
            self._sites[id(policy)] = policy, tracer.stack()

        patches.attribute(policy_class, "__init__", remember)

    def of(self, policy: Any) -> Stack:
        """For one that was made before the check, the line that uses it now."""
        return self._sites[id(policy)][1] if id(policy) in self._sites else self._tracer.stack()
