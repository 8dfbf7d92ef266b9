"""The dtypes in which PyTorch's elementwise kernels compute.

An operand is first converted to the op's common dtype, and so a Python number or an f32 0-d tensor
that meets a bf16 tensor is rounded to bf16. Most kernels then widen it to their *opmath* dtype,
which is f32 for a 16-bit float, and round once at the end. A parameter, such as a slope, goes
straight to the opmath dtype. A few kernels do not widen, and round after every step.

    @in_opmath("tanh_backward")
    def _tanh_backward(call, grad, y):
        return grad * (1 - y * y)
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, TypeVar

from .. import language
from ..language import Expression, Term
from .formula import Formula, apply, compute_dtype, formula, rounded
from .table import AtenCall, lowers

_Function = TypeVar("_Function", bound=Callable[..., Any])


def dtype_of(call: AtenCall) -> str:
    return call.results[0].dtype


def is_reduced(call: AtenCall) -> bool:
    """Whether the result is a float that is narrower than f32."""
    return compute_dtype(dtype_of(call)) != dtype_of(call)


def common(call: AtenCall, x: Any) -> Formula:
    """A tensor or a number, in the result's dtype. Arithmetic on it rounds at every step."""
    return formula(language.cast(x, dtype_of(call)))


def parameter(call: AtenCall, x: Any) -> Formula:
    """A tensor or a number, converted straight to the opmath dtype."""
    return formula(language.cast(x, compute_dtype(dtype_of(call))))


def operand(call: AtenCall, x: Any) -> Formula:
    """A tensor or a number, rounded to the result's dtype and then widened."""
    return parameter(call, common(call, x))


def in_opmath(
    names: str, unless: Callable[[AtenCall], bool] = lambda call: False
) -> Callable[[_Function], _Function]:
    """Registers a formula whose tensors are widened, and whose results are then rounded.

    `unless` picks the calls whose kernel does not widen.
    """

    def register(function: _Function) -> _Function:
        @functools.wraps(function)
        def translate(call: AtenCall, *args: Any, **kwargs: Any) -> list[Expression]:
            convert = common if unless(call) else operand
            converted = [convert(call, x) if isinstance(x, Term) else x for x in args]
            results = function(call, *converted, **kwargs)
            listed = results if isinstance(results, tuple) else (results,)
            return [rounded(call, each, index) for index, each in enumerate(listed)]

        lowers(names)(translate)
        return function

    return register


def on_cpu(call: AtenCall) -> bool:
    return call.device == "cpu"


def on_cuda(call: AtenCall) -> bool:
    return call.device == "cuda"


def where(condition: Any, chosen: Any, otherwise: Any) -> Formula:
    return apply("where", condition, chosen, otherwise)


def multiply_add(call: AtenCall, a: Any, b: Any, c: Any) -> Formula:
    """a * b + c with one rounding, as a fused multiply-add gives it, for operands in opmath.

    The language has no such op, but a product of two f32 is exact in f64. The code generator
    knows this form, and gives it one instruction. With f64 operands, the product is rounded.
    """
    if compute_dtype(dtype_of(call)) != "f32" or _is_power_of_two(a):
        return apply("add", parameter(call, a) * b, c)
    a, b, c = (formula(language.cast(parameter(call, x), "f64")) for x in (a, b, c))
    return parameter(call, a * b + c)


def _is_power_of_two(x: Any) -> bool:
    return isinstance(x, int | float) and abs(math.frexp(x)[0]) == 0.5
