"""The calls that are no ops, and that PyTorch's C++ refuses for a dtype.

Each is known by its message. When it is waived the call is still made, so PyTorch stays the judge.
Only its exception is replaced, by a finding and a result to go on with.
"""

from __future__ import annotations

import ast
import functools
import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import torch

from ... import expressions
from ...patches import Patches
from ..complaints import complain
from ..guesses import Waiver
from ..mode import Mode
from ..nesting import tensors_in
from . import tracebacks

if TYPE_CHECKING:
    from ..tracer import Tracer

_MESSAGES = {
    "numpy": r"Got unsupported ScalarType \w+",
    "requires_grad": r"[Oo]nly Tensors of floating point (and complex )?dtype can require gradients"
    r"|data set to a tensor that requires gradients must be floating point",
    "grad": r"attempting to assign a gradient with dtype|assigned grad has data of a different",
    "index": r"only integer tensors of a single element can be converted to an index",
    "limits": r"torch\.[fi]info\(\) requires an? (floating point|integer) input type",
}
# Of any other call that is no op, such as `x.imag`. Tracing stops there.
_OF_DTYPES = re.compile(r"non-complex dtypes|only for real scalar outputs")
_NO_GRADIENT = {"requires_grad": False}
_FLOATS = ("f16", "bf16", "f32", "f64")
_INTEGERS = ("u8", "i8", "i16", "i32", "i64")


def _kind_of(error: BaseException) -> str:
    return next((kind for kind, text in _MESSAGES.items() if re.search(text, str(error))), "")


def explain(tracer: Tracer, error: BaseException) -> bool:
    kind = _kind_of(error)
    if kind:
        tracer.guesser.sites.append(Waiver(kind, tracebacks.stack_of(tracer, error)[0]))
    return bool(kind) or _explain_last_call(tracer, error)


def _explain_last_call(tracer: Tracer, error: BaseException) -> bool:
    frames = (frame for frame, _ in tracebacks.places(error))
    call = next((x.f_locals for x in frames if x.f_code.co_name == "__torch_function__"), {})
    operands = tensors_in(call.get("args"))
    if not operands or not _OF_DTYPES.search(str(error)):
        return False
    op, stack = _name(call["function"]), tracebacks.stack_of(tracer, error)
    values, message = {"input": operands[0]}, str(error).partition("\n")[0]
    complain(tracer, op, "unsupported-dtype", values, stack=stack, framework_message=message)
    tracer.trace.is_exception_explained = True
    return True


def install(patches: Patches, tracer: Tracer, waivers: Sequence[Waiver]) -> None:
    kinds = {waiver.kind for waiver in waivers}
    if kinds.isdisjoint(_MESSAGES):
        return
    refusals = _Refusals(tracer, waivers)
    dispatch = refusals.lenient(Mode.__torch_function__, refusals.call)
    patches.attribute(Mode, "__torch_function__", dispatch)
    if "requires_grad" in kinds:
        create = refusals.lenient(torch.nn.Parameter.__new__, refusals.parameter)
        patches.attribute(torch.nn.Parameter, "__new__", staticmethod(create))
    if "limits" in kinds:
        patches.attribute(torch, "finfo", refusals.lenient(torch.finfo, refusals.limits))
        patches.attribute(torch, "iinfo", refusals.lenient(torch.iinfo, refusals.limits))


class _Refusals:
    """Each remedy takes the exception, the function that raised it, and that one's arguments."""

    def __init__(self, tracer: Tracer, waivers: Sequence[Waiver]) -> None:
        self.tracer = tracer
        self.waivers = waivers

    def lenient(self, function: Any, remedy: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function, updated=())
        def call(*args: Any, **kwargs: Any) -> Any:
            try:
                return function(*args, **kwargs)
            except (TypeError, RuntimeError) as error:
                if not self._is_waived(_kind_of(error)):
                    raise
                return remedy(error, function, *args, **kwargs)

        return call

    def _is_waived(self, kind: str) -> bool:
        """One waiver serves all the places of its kind, except those that expect an exception."""
        place = self.tracer.stack()[0]
        places = [waiver.location for waiver in self.waivers if waiver.kind == kind]
        if not places or place in places:
            return bool(places)
        return not any(isinstance(x, ast.Try) and x.handlers for x in expressions.enclosing(place))

    def _complain(self, error: Exception, op: str, values: dict[str, Any], **details: Any) -> None:
        code = "operand-mismatch" if len(values) > 1 else "unsupported-dtype"
        with torch._C.DisableTorchFunction():
            complain(self.tracer, op, code, values, framework_message=str(error), **details)
        self.tracer.trace.is_exception_explained = True

    def call(
        self,
        error: Exception,
        dispatch: Any,
        mode: Mode,
        function: Any,
        types: Any,
        args: Any = (),
        kwargs: Any = None,
    ) -> Any:
        def again(function: Any, *args: Any, **kwargs: Any) -> Any:
            return dispatch(mode, function, types, args, kwargs)

        remedy = {
            "numpy": self._numpy,
            "grad": self._grad,
            "index": self._index,
            "requires_grad": self._requires_grad,
        }.get(_kind_of(error))
        if not remedy:
            raise error
        return remedy(error, again, function, args, kwargs or {})

    # For the calls that the mode sees. `again` makes another call through it.

    def _numpy(self, error: Exception, again: Any, function: Any, args: Any, kwargs: Any) -> Any:
        self._complain(error, "numpy", {"input": args[0]}, wanted="f32")
        return again(function, again(torch.Tensor.float, args[0]), *args[1:], **kwargs)

    def _grad(self, error: Exception, again: Any, function: Any, args: Any, kwargs: Any) -> Any:
        x, gradient = args
        wanted = self.tracer.term(self.tracer.fake(x)).dtype
        self._complain(
            error, "assigning to grad", {"gradient": gradient, "tensor": x}, wanted=wanted
        )
        return again(function, x, again(torch.Tensor.type_as, gradient, x))

    def _index(self, error: Exception, again: Any, function: Any, args: Any, kwargs: Any) -> Any:
        meta = self.tracer.fake(args[0])
        if meta.numel() != 1 or not meta.is_floating_point():
            raise error
        self._complain(error, "an index", {"value": meta}, accepted=_INTEGERS, wanted="i64")
        return again(function, again(torch.Tensor.long, meta))

    def _requires_grad(
        self, error: Exception, again: Any, function: Any, args: Any, kwargs: Any
    ) -> Any:
        if "requires_grad" in _name(function):
            culprit = result = args[0]
        elif _name(function) == "data":
            culprit, result = args[1], None
        elif kwargs.get("requires_grad"):
            culprit = result = again(function, *args, **kwargs | _NO_GRADIENT)
        else:
            raise error
        self._complain(error, "requires_grad", {"tensor": culprit}, accepted=_FLOATS)
        return result

    def parameter(
        self, error: Exception, create: Any, cls: Any, data: Any, *_: Any, **__: Any
    ) -> Any:
        advice = "pass requires_grad=False, or register it as a buffer"
        self._complain(error, "Parameter", {"data": data}, accepted=_FLOATS, help=advice)
        return create(cls, data, **_NO_GRADIENT)

    def limits(self, error: Exception, function: Any, type: Any) -> Any:
        """`finfo` or `iinfo`, of a dtype that was probably just read from a tensor."""
        source = self.tracer.dtype_reads.get(type)
        if not source:
            raise error
        is_float = function.__name__ == "finfo"
        accepted, advice = (_FLOATS, "") if is_float else (_INTEGERS, "use torch.finfo for a float")
        self._complain(error, function.__name__, {"tensor": source}, accepted=accepted, help=advice)
        return function(torch.float32 if is_float else torch.int32)


def _name(function: Any) -> str:
    """Of a method, or of the attribute that is read or set."""
    is_attribute = function.__name__ in ("__get__", "__set__")
    return str(getattr(function.__self__ if is_attribute else function, "__name__", ""))
