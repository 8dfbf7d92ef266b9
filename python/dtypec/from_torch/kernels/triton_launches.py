"""Launches of Triton kernels.

Nothing is compiled or tuned. The kernel's source is read only to tell which arguments it may write
to, so that the others, such as a tensor of sequence lengths, keep their known values. In

    row = out_ptr + i * n
    tl.store(row + columns, tl.load(x_ptr + columns))

`row` is derived from `out_ptr` and `n`, and is stored to. `x_ptr` is only loaded from.
"""

from __future__ import annotations

import ast
import functools
import inspect
import time
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import torch

from ...isolation.hooks import Table, each
from ...isolation.sandbox import Sandbox
from ..untraced import current_tracer
from . import trust


class _Compiled:
    """What a launch or a warm-up returns. Code that plans its occupancy reads and launches it."""

    n_regs, n_spills = 32, 0
    metadata = SimpleNamespace(shared=1024, num_warps=4, num_stages=1)

    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel

    def _init_handles(self) -> None:
        pass

    def __getitem__(self, grid: Any) -> Any:
        return self._kernel[grid]


def _launch(sandbox: Sandbox, function: Any, kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Inside a custom op there is no tracer, and it is that op which is counted."""
    tracer = current_tracer()
    if tracer and not kwargs.get("warmup"):
        arguments = dict(zip(kernel.arg_names, args, strict=False)) | kwargs
        tensors = {name: list(_tensors(value)) for name, value in arguments.items()}
        stored = _stored_to(kernel.src) if hasattr(kernel, "src") else tensors.keys()
        operands = [tensor for listed in tensors.values() for tensor in listed]
        written = [tensor for name in tensors if name in stored for tensor in tensors[name]]
        is_signed = tracer.mode.kernels.check_if_signed(kernel, args, kwargs)
        trust.record(tracer, kernel.fn.__name__, operands, written, is_counted=not is_signed)
    return _Compiled(kernel)


def _tune(sandbox: Sandbox, function: Any, tuner: Any, /, *args: Any, **kwargs: Any) -> Any:
    best = tuner.configs[0]
    if "best_config" not in vars(tuner):
        sandbox.patches.attribute(tuner, "best_config", best)
    return tuner.fn.run(*args, **best.all_kwargs() | kwargs)


def _tensors(argument: Any) -> Iterator[Any]:
    """A tensor descriptor, or the result of `reinterpret`, has its tensor as `base`."""
    if isinstance(argument, torch.Tensor):
        yield argument
    elif isinstance(argument, tuple):
        for item in argument:
            yield from _tensors(item)
    elif isinstance(getattr(argument, "base", None), torch.Tensor):
        yield argument.base


@functools.lru_cache(maxsize=256)
def _stored_to(source: str) -> frozenset[str]:
    nodes = list(ast.walk(ast.parse(source)))
    names = {name for node in nodes if isinstance(node, ast.Call) for name in _destinations(node)}
    assignments = [pair for node in nodes if (pair := _assignment(node))]
    while True:
        sources = {name for made, used in assignments if made & names for name in used}
        if sources <= names:
            return frozenset(names)
        names |= sources


def _destinations(call: ast.Call) -> set[str]:
    """A function that is not the language's own may store to any of its arguments."""
    owner, _, name = ast.unparse(call.func).rpartition(".")
    is_builtin = owner.partition(".")[0] in ("tl", "triton")
    if name.startswith(("store", "atomic_", "scatter")):
        return _pointers(call.args[0] if is_builtin and call.args else call)
    is_harmless = is_builtin or name in ("to", "load", "range", "min", "max")
    return set() if is_harmless else _pointers(call)


def _assignment(node: ast.AST) -> tuple[set[str], set[str]] | None:
    if not isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign) or not node.value:
        return None
    targets = node.targets if isinstance(node, ast.Assign) else [node.target]
    return {name for target in targets for name in _pointers(target)}, _pointers(node.value)


def _pointers(node: ast.AST) -> set[str]:
    """The names in an expression, apart from those that are only loaded from."""
    if isinstance(node, ast.Call) and ast.unparse(node.func).endswith(".load"):
        return set()
    if isinstance(node, ast.Name):
        return {node.id}
    return {name for child in ast.iter_child_nodes(node) for name in _pointers(child)}


def _unwrapped(sandbox: Sandbox, function: Any, kernel: Any, /) -> Any:
    return kernel


def _benchmark(sandbox: Sandbox, function: Any, /, fn: Any, *args: Any, **kwargs: Any) -> Any:
    """One run is traced, and its milliseconds are those of the tracing."""
    options = inspect.signature(function).bind(fn, *args, **kwargs).arguments
    start = time.perf_counter()
    fn()
    times = [(time.perf_counter() - start) * 1e3] * len(options.get("quantiles") or [None])
    return times if len(times) > 1 or options.get("return_mode") == "all" else times[0]


HOOKS: Table = {
    **each("triton.testing", "do_bench do_bench_cudagraph", _benchmark),
    "triton.runtime.jit:JITFunction.run": _launch,
    "triton.runtime.interpreter:InterpretedFunction.run": _launch,
    "triton.runtime.autotuner:Autotuner.run": _tune,
    "torch._library.triton:wrap_triton": _unwrapped,
}
