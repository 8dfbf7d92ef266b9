"""Runs a function on torch.compile's back end, and compares it with eager PyTorch.

    run = compare(lambda x, y: (x * y).relu(), x, y)     # raises unless both agree
    assert run.left == []                                # no op was left to PyTorch

If an argument or a parameter requires a gradient, the backward pass is compiled and compared too.
By default the graph is traced with make_fx, which is far cheaper than Dynamo. A failure that the
back end would turn into a FallbackWarning is raised here.
"""

import contextlib
import copy
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils import _pytree as pytree

import dtypec
from dtypec.torch_compile import Backend
from dtypec.torch_compile.partition import Fallback, Region
from dtypec.torch_compile.program import Program


@dataclass
class Compiled:
    """A compiled function, and the graphs that have been compiled for it so far."""

    function: Any = None
    programs: list[Program] = field(default_factory=list)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with no_fallback():
            return self.function(*args, **kwargs)

    @property
    def regions(self) -> list[Region]:
        return self._steps(Region)

    @property
    def reasons(self) -> dict[str, str]:
        """Why each op was left to PyTorch, by a name such as "sort.default"."""
        return {_name(x.node): x.declined.reason for x in self._steps(Fallback)}

    @property
    def left(self) -> list[str]:
        """The names of the ops that were left to PyTorch, sorted, and each once."""
        return sorted(self.reasons.keys() - {"getitem"})

    def _steps(self, kind: type) -> list[Any]:
        return [x for each in self.programs for x in each.partition.steps if isinstance(x, kind)]


def _name(node: Any) -> str:
    return getattr(node.target, "__name__", str(node.target))


@contextlib.contextmanager
def no_fallback() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.simplefilter("error", dtypec.FallbackWarning)
        yield


def through_dynamo(function: Any, **options: Any) -> Compiled:
    """As users compile it, with torch.compile's options. Dynamo forgets what it had compiled."""
    torch.compiler.reset()
    compiled = Compiled()
    compiled.function = torch.compile(
        function, backend=Backend(compiled.programs.append), **options
    )
    return compiled


def through_fx(function: Callable[..., Any], *args: Any, dynamic: bool = False) -> Compiled:
    """One graph, for arguments like these. Those that are not tensors are constants in it."""
    leaves, structure = pytree.tree_flatten(args)
    outputs = []

    def flat(*tensors: Any) -> list[Any]:
        given = iter(tensors)
        filled = [next(given) if torch.is_tensor(x) else x for x in leaves]
        results, shape = pytree.tree_flatten(function(*pytree.tree_unflatten(filled, structure)))
        outputs.append(shape)
        return results

    mode = "symbolic" if dynamic else "fake"
    with no_fallback():
        module = make_fx(flat, tracing_mode=mode, _allow_non_fake_inputs=True)(*_tensors(args))
        program = Program(module)

    def run(*args: Any) -> Any:
        with torch.no_grad():
            return pytree.tree_unflatten(program.function(_tensors(args)), outputs[0])

    return Compiled(run, [program])


def compare(
    function: Callable[..., Any],
    *args: Any,
    dynamo: bool = False,
    dynamic: bool = False,
    exact: bool = False,
    strides: bool = True,
    **tolerances: float,
) -> Compiled:
    """Compares results, gradients, and the arguments afterwards. Each run has its own copies.

    A module, or a function that writes in place, needs `dynamo`: only AOTAutograd makes parameters
    into inputs, and writes into pure ops. `exact` asks for the same bits, in place of `rtol` and
    `atol`.
    """
    if dynamo:
        is_module = isinstance(function, torch.nn.Module)
        twin = copy.deepcopy(function) if is_module else function
        compiled = through_dynamo(twin, dynamic=dynamic)
        eager, ours = with_gradients(function), with_gradients(compiled, twin)
    else:
        eager = with_gradients(function)
        compiled = ours = through_fx(eager, *args, dynamic=dynamic)
    with no_fallback():
        actual, expected = (_seeded_run(each, args) for each in (ours, eager))
    assert_same(actual, expected, exact=exact, strides=strides, **tolerances)
    return compiled


def with_gradients(function: Callable[..., Any], owner: Any = None) -> Callable[..., Any]:
    """Returns the gradients of the arguments and parameters too, and the module's buffers."""
    owner = function if owner is None else owner
    module = owner if isinstance(owner, torch.nn.Module) else torch.nn.Module()

    def run(*args: Any) -> dict[str, Any]:
        results = function(*args)
        leaves = [x for x in (*_tensors(args), *module.parameters()) if x.requires_grad]
        roots = [x for x in _tensors(results) if x.requires_grad]
        gradients = ()
        if leaves and roots:
            seeds = list(map(_output_gradient, roots))
            gradients = torch.autograd.grad(roots, leaves, seeds, allow_unused=True)
        return {"results": results, "gradients": gradients, "buffers": list(module.buffers())}

    return run


def _output_gradient(result: Any) -> Any:
    """Uneven, so that a misplaced element shows, and exact in every dtype."""
    pattern = (torch.arange(result.numel(), device=result.device) * 37 & 15) - 6
    return (pattern.to(result.dtype) * 0.125).view(result.shape)


def _seeded_run(function: Callable[..., Any], args: Any) -> dict[str, Any]:
    copies = pytree.tree_map_only(torch.Tensor, _copy, args)
    torch.manual_seed(0)
    return function(*copies) | {"arguments": copies}


def _copy(x: Any) -> Any:
    """With the same strides and offset, which `clone` does not keep."""
    return copy.deepcopy(x.detach()).requires_grad_(x.requires_grad)


def _tensors(tree: Any) -> list[Any]:
    return [x for x in pytree.tree_leaves(tree) if torch.is_tensor(x)]


def assert_same(
    actual: Any, expected: Any, *, exact: bool = False, strides: bool = True, **tolerances: float
) -> None:
    """Compares two nests of tensors. NaN equals NaN, and with `exact` -0 differs from 0."""
    pairs = zip(pytree.tree_leaves(actual), pytree.tree_leaves_with_path(expected), strict=True)
    for own, (path, wanted) in pairs:
        where = pytree.keystr(path)
        if not torch.is_tensor(wanted):
            assert own == wanted, where
            continue
        torch.testing.assert_close(
            own,
            wanted,
            equal_nan=True,
            msg=lambda text, where=where: f"{where}: {text}",
            **({"rtol": 0, "atol": 0} if exact else tolerances),
        )
        if exact and wanted.is_floating_point():
            assert (own.signbit() == wanted.signbit())[wanted == 0].all(), f"{where}: a zero's sign"
        if strides and wanted.layout is torch.strided and wanted.numel():
            assert _strides(own) == _strides(wanted), f"{where}: {own.stride()}, {wanted.stride()}"


def _strides(x: Any) -> list[int]:
    """That of an axis of one element means nothing."""
    return [stride for stride, size in zip(x.stride(), x.shape, strict=True) if size > 1]
