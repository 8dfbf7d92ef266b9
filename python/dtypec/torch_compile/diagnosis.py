"""Reports a compiled call's dtype error as the checker does, with its cause.

PyTorch is the judge. Only once it has refused an op, on fake tensors or on real ones, is the user's
call given to `dtypec.check`. If that finds an error on the same line, its report replaces the
exception. So nothing is raised that would not have been, and a sound model pays nothing.

Dynamo tells a back end neither of the call nor of its own failures. So the call is read off the
stack, and the function through which Dynamo passes its failures is wrapped.
"""

from __future__ import annotations

import functools
import inspect
import re
import sys
import threading
import traceback
import weakref
from collections.abc import Callable
from dataclasses import dataclass, replace
from types import FrameType, MethodType
from typing import Any

import torch
from torch._dynamo import convert_frame
from torch._dynamo.exc import TorchRuntimeError
from torch.fx import GraphModule
from torch.utils import _pytree as pytree

from .. import frameworks, source
from ..errors import InvalidDtypeError, TraceError
from ..source import Location
from . import locations
from .acceptance import is_about_dtypes

_PLAIN = type(None) | int | float | str | torch.dtype | torch.device


@dataclass(frozen=True)
class Call:
    """Of a compiled function or module."""

    function: Any
    args: Any
    kwargs: Any
    location: Location | None
    autocast: Any
    has_gradients: bool

    @staticmethod
    def running() -> Call | None:
        """The outermost call on the stack that is compiled by this back end."""
        frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
        wrappers = list(filter(_is_our_wrapper, frames))
        if not wrappers:
            return None
        names = wrappers[-1].f_locals
        enabled = filter(torch.is_autocast_enabled, ("cuda", "cpu"))
        return Call(
            _as_given(names["fn"]),
            names["args"],
            names["kwargs"],
            locations.running(wrappers[-1]),
            next(map(torch.get_autocast_dtype, enabled), None),
            torch.is_grad_enabled(),
        )


def remembered_call() -> Callable[[], Call | None]:
    """The running call, for its backward pass. It keeps no tensor or model alive."""
    call = Call.running()
    if not call:
        return lambda: None
    leaves, structure = pytree.tree_flatten((call.function, call.args, call.kwargs))
    references = list(map(_reference, leaves))
    empty = replace(call, function=None, args=(), kwargs={})

    def recall() -> Call:
        function, args, kwargs = pytree.tree_unflatten([get() for get in references], structure)
        return replace(empty, function=function, args=args, kwargs=kwargs)

    return recall


def _is_our_wrapper(frame: FrameType) -> bool:
    if frame.f_code.co_name != "compile_wrapper":
        return False
    compiler: Any = frame.f_locals.get("callback")
    while hasattr(compiler, "_torchdynamo_orig_backend"):
        compiler = compiler._torchdynamo_orig_backend
    return getattr(getattr(compiler, "compiler_fn", compiler), "__name__", "") == "dtypec"


def _as_given(function: Any) -> Any:
    """Dynamo wraps some callables in a function, and takes a module by one of its methods."""
    if getattr(function, "__code__", None) is torch._dynamo.external_utils.wrap_inline(id).__code__:
        function = function.__wrapped__
    is_call = getattr(function, "__name__", "") in ("_wrapped_call_impl", "_call_impl")
    return getattr(function, "__self__", function) if is_call else function


def _reference(value: Any) -> Callable[[], Any]:
    if torch.is_tensor(value) and not value.is_nested:
        shape, dtype, has_gradient = value.shape, value.dtype, value.requires_grad
        return lambda: torch.empty(shape, dtype=dtype, device="meta", requires_grad=has_gradient)
    if isinstance(value, _PLAIN):
        return lambda: value
    try:
        return weakref.WeakMethod(value) if isinstance(value, MethodType) else weakref.ref(value)
    except TypeError:
        return lambda: None


# ---- Checking the call


def explained(
    error: Exception, find_call: Callable[[], Call | None], is_backward: bool = False
) -> InvalidDtypeError | None:
    """What to raise in place of PyTorch's error, if the checker finds it on the same line."""
    try:
        call = find_call() if is_about_dtypes(error) else None
        return _explained(error, call, is_backward) if call else None
    except Exception:  # noqa: BLE001 - PyTorch's error stands
        return None


def _explained(error: Exception, call: Call, is_backward: bool) -> InvalidDtypeError | None:
    place = _failed_at(error)
    reports: list[Any] = []
    # A new thread has none of the modes that Dynamo, autograd and autocast have set on this one.
    checker = threading.Thread(target=lambda: reports.append(_check(call, is_backward)))
    checker.start()
    checker.join()
    report = reports[0] if reports else None
    # The checker has CUDA's rules, which refuse some things that this device may have accepted.
    found = [x for x in report.errors if _is_at(x, place)] if report else []
    if not report or not found:
        return None
    message = "\n\n".join([_pytorchs_words(error), *map(str, found)])
    return InvalidDtypeError(message, replace(report, findings=found))


def _check(call: Call, is_backward: bool) -> Any:
    from ..api import check  # the tracer takes time to import

    torch.set_grad_enabled(call.has_gradients)
    try:
        function = _with_backward(call.function) if is_backward else call.function
        with source.called_from(call.location or source.caller()):
            return check(function, *call.args, autocast=call.autocast, **call.kwargs)
    except TraceError as error:
        return error.report
    except Exception:  # noqa: BLE001 - PyTorch's error stands
        return None


def _with_backward(function: Any) -> Callable[..., None]:
    def step(*args: Any, **kwargs: Any) -> None:
        results = pytree.tree_leaves(function(*args, **kwargs))
        roots = [x for x in results if torch.is_tensor(x) and x.requires_grad]
        with torch.autocast("cuda", enabled=False):
            torch.autograd.backward(roots, list(map(torch.ones_like, roots)))

    # The checker takes the inputs' names from the first, and finds the model through the second.
    step.__signature__ = inspect.signature(getattr(function, "forward", function))  # type: ignore[attr-defined]
    step.__wrapped__ = function  # type: ignore[attr-defined]
    return step


def _is_at(finding: Any, place: Location | None) -> bool:
    if not place or frameworks.is_internal(place.file):
        return True
    places = finding.location, *finding.sites, *(note.location for note in finding.notes)
    in_file = (x for x in places if x.file == place.file)
    return any(x.line <= place.line <= max(x.line, x.end_line) for x in in_file)


def _pytorchs_words(error: Exception) -> str:
    """Without the operands and advice that Dynamo puts around them."""
    quoted = re.search(r"\): got \w+\((['\"])(.*)\1\)", str(error))
    return quoted[2] if quoted else str(error).strip().partition("\n")[0]


# ---- Where errors are met


def diagnosed(
    function: Callable[[list[Any]], Any], forward_call: Callable[[], Call | None] | None = None
) -> Callable[[list[Any]], Any]:
    """Wraps a compiled graph, whose real kernels may refuse what fake tensors accepted.

    A backward graph needs `forward_call`.
    """

    def run(inputs: list[Any]) -> Any:
        try:
            return function(inputs)
        except RuntimeError as error:
            if ours := explained(error, forward_call or Call.running, bool(forward_call)):
                raise ours from None
            raise

    run._boxed_call = True  # type: ignore[attr-defined]
    return run


def of_tracing(error: Exception) -> Exception:
    """AOTAutograd traces the backward pass early, and may meet an error that eager would later."""
    return explained(error, Call.running, is_backward=True) or error


def _failed_at(error: Exception) -> Location | None:
    """Each line of a graph's generated code assigns to one node's name."""
    place = locations.of_stack(getattr(error, "real_stack", None) or ())
    for frame, line in traceback.walk_tb(error.__traceback__):
        module = frame.f_locals.get("self")
        if isinstance(module, GraphModule) and frame.f_code.co_name == "forward":
            name = module.code.splitlines()[line - 1].split()[0]
            nodes = (node for node in module.graph.nodes if node.name == name)
            place = next(map(locations.of_node, nodes), place)
    return place


@functools.cache
def watch_dynamo() -> None:
    """Fake tensors refuse most wrong dtypes before there is any graph for the back end."""
    original = getattr(convert_frame, "exception_handler", None)

    def exception_handler(error: Exception, *args: Any, **kwargs: Any) -> None:
        is_fatal = isinstance(error, TorchRuntimeError) and not torch._dynamo.config.suppress_errors
        if is_fatal and (ours := explained(error, Call.running)):
            raise ours from None
        original(error, *args, **kwargs)  # type: ignore[misc]

    if original:
        convert_frame.exception_handler = exception_handler
