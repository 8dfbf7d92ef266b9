"""Holds the calls of a user's kernels to their signatures."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from types import FunctionType
from typing import TYPE_CHECKING, Any

import torch

from ... import user_signatures
from ...isolation.hooks import Table
from ...patches import Patches
from ...trace import Kind
from ..execution import Invocation
from ..nesting import mapped
from ..untraced import current_tracer
from . import custom_ops

if TYPE_CHECKING:
    from ..tracer import Tracer
    from .trials import Refusal


class Kernels:
    """What one trace knows of kernels."""

    def __init__(self, tracer: Tracer, signatures: user_signatures.Signatures) -> None:
        self.tracer = tracer
        self.signatures = signatures
        self.refusals: dict[Hashable, Refusal | None] = {}  # see trials.py

    def install(self, patches: Patches) -> None:
        user_signatures.callers.append(_call_function)
        patches.callback(user_signatures.callers.pop)

    is_custom_op = staticmethod(custom_ops.is_custom)
    call_custom_op = staticmethod(custom_ops.call)

    def hooks(self) -> Table:
        """For the Python functions among them. Any dot in a name may end that of its module."""
        return {
            f"{name[:dot]}:{name[dot + 1 :]}": _FunctionHook(name)
            for name in self.signatures
            for dot, character in enumerate(name)
            if character == "." and "::" not in name
        }

    def rows_for(self, name: str) -> str:
        """For a kernel that is being called."""
        if key := user_signatures.key_for(self.signatures, name):
            self.tracer.trace.used_signatures.add(key)
            return self.signatures[key]
        return user_signatures.declared.get(name, "")

    def apply(
        self,
        name: str,
        rows: str,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        make_results: Callable[[], Any],
    ) -> Any:
        """Records one op. `make_results` gives meta tensors, whose dtypes the row may change."""
        tracer = self.tracer
        with torch._C.DisableTorchFunction():
            fakes, named = mapped(tracer.fake, (tuple(args), dict(kwargs)))
            invocation = Invocation(name, lambda *_, **__: make_results(), fakes, named, None, None)
            invocation.rows = rows
            first = len(tracer.trace.statements)
            results = tracer.apply(invocation)
        self.note_if_unfit(name, first)
        return results

    def note_if_unfit(self, name: str, first: int) -> None:
        if any(each.kind is Kind.TRUSTED for each in self.tracer.trace.statements[first:]):
            self.tracer.guess(f"the signature of {name} does not fit this call; taken on trust")

    def check(self, name: str, rows: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        """For a kernel that writes to its arguments, or whose own code makes its results."""
        with torch.no_grad():
            self.apply(name, rows, args, kwargs, lambda: torch.empty((), device="meta"))

    def check_if_signed(self, kernel: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
        """For a Triton kernel or an autograd.Function. Returns whether it has a signature."""
        name = (
            user_signatures.name_of(kernel) if self.signatures or user_signatures.declared else ""
        )
        if rows := self.rows_for(name):
            self.check(short_name(name), rows, args, kwargs)
        return bool(rows)


def short_name(name: str) -> str:
    return name.rpartition(".")[2]


class _FunctionHook:
    def __init__(self, name: str) -> None:
        self.name = name

    @staticmethod
    def wants(target: Any) -> bool:
        """The other kinds of kernel are known by their names when they are called."""
        return isinstance(target, FunctionType | staticmethod)

    def __call__(self, sandbox: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        tracer = current_tracer()
        rows = tracer.mode.kernels.rows_for(self.name) if tracer else ""
        return _call_function(self.name, rows, function, args, kwargs)


def _call_function(name: str, rows: str, function: Any, args: Any, kwargs: Any) -> Any:
    if rows and (tracer := current_tracer()):
        tracer.mode.kernels.check(short_name(name), rows, args, kwargs)
    return function(*args, **kwargs)
