"""NumPy, with SciPy for the functions that it lacks."""

import operator
from typing import Any

import numpy as np
import scipy  # type: ignore[import-untyped]
from scipy import special

from . import formulas, kinds, ops
from .framework import Framework, Function


def _log_softmax(x: Any) -> Any:
    return x - np.log(np.sum(np.exp(x), -1, keepdims=True))


def _softmax(x: Any) -> Any:
    return np.exp(x) / np.sum(np.exp(x), -1, keepdims=True)


def _sigmoid(x: Any) -> Any:
    return np.exp(x) / (1 + np.exp(x))


def _hardsigmoid(x: Any) -> Any:
    return np.clip(np.add(x, 3), 0, 6) / 6


def _attention(q: Any, k: Any, v: Any, mask: Any) -> Any:
    scores = np.matmul(q, np.swapaxes(k, -1, -2)) * 0.5
    if mask is not None:
        scores = np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + mask
    return np.matmul(_softmax(scores), v)


def _conv(x: Any, weight: Any, bias: Any) -> Any:
    product = np.tensordot(x, weight, ((1, 2, 3), (1, 2, 3)))[..., None, None]
    return product if bias is None else product + bias


def _write(function: Function) -> Function:
    def call(x: Any, *operands: Any) -> Any:
        x = np.array(x)
        function(x, *operands)
        return x

    return call


def _masked_fill(x: Any, mask: Any, value: Any) -> Any:
    x = np.array(np.broadcast_to(x, np.broadcast_shapes(np.shape(x), np.shape(mask))))
    np.putmask(x, np.broadcast_to(mask, x.shape), value)
    return x


def _in_place(target: Any, value: Any) -> Any:
    """`same_kind` is the rule of every `out=` and in-place operator."""
    result = np.empty(np.shape(value), target.dtype)
    np.copyto(result, value, "same_kind")
    return result


def _update_slice(x: Any, start: Any, update: Any) -> None:
    first = operator.index(np.reshape(start, ()))
    x[first : first + 1] = update


def _randn(dtype: Any) -> Any:
    return np.random.default_rng(0).standard_normal((4, 4), dtype=dtype)


FUNCTIONS: dict[str, Function] = {
    **formulas.namesakes(np),
    **formulas.spelled_out(np, _log_softmax),
    **dict.fromkeys(("input/to", "param/to", "state/to", "constant/to"), lambda t: np.ones(4, t)),
    "randn/to": _randn,
    "relu": lambda x: np.maximum(x, 0),
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "erf": special.erf,
    "sigmoid": _sigmoid,
    "silu": lambda x: x * _sigmoid(x),
    "gelu": lambda x: x * special.ndtr(x),
    "gelu_tanh": lambda x: x * (1 + np.tanh(x)) / 2,
    "softplus": lambda x: np.log1p(np.exp(x)),
    "erfc": special.erfc,
    "erfinv": special.erfinv,
    "leaky_relu": lambda x: np.maximum(x, np.multiply(x, 0.01)),
    **dict.fromkeys(("elu", "selu", "celu"), lambda x: np.where(np.greater(x, 0), x, np.expm1(x))),
    "hardtanh": lambda x: np.clip(x, 0, 1),
    "relu6": lambda x: np.clip(x, 0, 6),
    "hardsigmoid": _hardsigmoid,
    "hardswish": lambda x: x * _hardsigmoid(x),
    "mish": lambda x: x * np.tanh(np.log1p(np.exp(x))),
    "softsign": lambda x: x / (1 + np.abs(x)),
    "log_sigmoid": lambda x: np.log(_sigmoid(x)),
    "glu": lambda x: x[:, :2] * _sigmoid(x[:, 2:]),
    "logsumexp": lambda x: np.log(np.sum(np.exp(x))),
    "masked_fill": _masked_fill,
    "in_place": _in_place,
    "topk": np.sort,
    "topk_indices": np.argsort,
    "softmax": _softmax,
    "log_softmax": _log_softmax,
    "matmul/to": lambda a, b, dtype: np.matmul(a, b, dtype=dtype),
    "conv": _conv,
    "conv_transpose": _conv,
    "interpolate/nearest": lambda x: np.repeat(x, 2, -1),
    "interpolate/linear": lambda x: x[..., :-1] * 0.75 + x[..., 1:] * 0.25,
    "rand/to": lambda dtype: np.random.default_rng(0).random((4, 4), dtype=dtype),
    "attention": _attention,
    "scatter": _write(lambda x, index, source: np.put_along_axis(x, index, source, 0)),
    "scatter_add": _write(lambda x, index, source: np.add.at(x, (index, np.arange(4)), source)),
    "index_add": _write(np.add.at),
    "index_put": _write(operator.setitem),
    "update_slice": _write(_update_slice),
}


class NumPy(Framework):
    title = f"NumPy {np.__version__} with SciPy {scipy.__version__}"
    functions = FUNCTIONS
    dtypes = tuple(dtype for dtype in kinds.DTYPES if hasattr(np, kinds.LONG_NAMES[dtype]))

    def dtype(self, name: str) -> Any:
        return getattr(np, kinds.LONG_NAMES[name])

    def ones(self, kind: str, shape: ops.Shape) -> Any:
        return np.ones(shape, self.dtype(kinds.dtype_of(kind)))
