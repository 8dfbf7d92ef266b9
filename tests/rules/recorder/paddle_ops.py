"""PaddlePaddle's CPU build, in dynamic mode."""

import functools
import operator
import re
from typing import Any, Literal

import paddle
from paddle.nn import functional

from . import kinds, ops
from .framework import OPERATORS, Framework, Function, is_literal


def _alone(x: Any) -> Any:
    return paddle.to_tensor(x) if is_literal(x) else x


def _category(x: Any) -> int:
    if is_literal(x):
        return (bool, int, float).index(type(x))
    return 2 if x.is_floating_point() or x.is_complex() else int(x.dtype != paddle.bool)


def _tensors(function: Function) -> Function:
    """Makes a 0-d tensor of each literal, where Paddle takes none. As with its operators, the
    literal takes the dtype of the first tensor unless it is of a higher category."""

    def call(*operands: Any) -> Any:
        leader = next((x for x in operands if paddle.is_tensor(x)), None)
        if leader is None:
            leader = _alone(max((x for x in operands if x is not None), key=_category))

        def wrap(x: Any) -> Any:
            yields = _category(x) <= _category(leader)
            return _alone(x).astype(leader.dtype) if yields else _alone(x)

        return function(*(wrap(x) if is_literal(x) else x for x in operands))

    return call


def _operator(function: Function) -> Function:
    return lambda a, b: function(_alone(a) if is_literal(b) else a, b)


def _clamp(x: Any, *bounds: Any) -> Any:
    """`clip` takes only numbers as bounds, and wants them in order, so each is made 1."""
    if not any(paddle.is_tensor(bound) and bound.ndim for bound in bounds):
        return paddle.clip(_alone(x), *(_one(bound) for bound in bounds))
    for function, bound in zip((paddle.maximum, paddle.minimum), bounds, strict=True):
        x = x if bound is None else _tensors(function)(x, bound)
    return x


def _one(bound: Any) -> Any:
    if paddle.is_tensor(bound):
        return paddle.ones_like(bound)
    return None if bound is None else type(bound)(1)


def _scatter(reduce: Literal["assign", "add"]) -> Function:
    def call(x: Any, index: Any, source: Any) -> Any:
        return paddle.put_along_axis(x, index, source, 0, reduce, broadcast=not is_literal(source))

    return call


def _index_put(x: Any, index: Any, values: Any) -> Any:
    values = paddle.full([], values, x.dtype) if is_literal(values) else values
    return paddle.index_put(x, (index,), values)


def _update_slice(x: Any, start: Any, update: Any) -> Any:
    return paddle.index_put(x, (_alone(start).reshape([1]),), update)


def _batch_norm(x: Any, mean: Any, variance: Any, weight: Any, bias: Any) -> Any:
    return functional.batch_norm(x, mean, variance, weight, bias, data_format="NC")


def _from_host(dtype: Any) -> Any:
    return paddle.ones([4, 4]).astype(dtype)


SAME_NAMES = "neg abs floor round exp log reciprocal sqrt rsqrt sin cos tanh erf isnan isinf"
ACTIVATIONS = ("relu", "sigmoid", "silu", "gelu", "softplus")

FUNCTIONS: dict[str, Function] = {
    **dict.fromkeys(("input/to", "param/to", "state/to", "constant/to"), _from_host),
    "full/to": lambda dtype: paddle.full([4, 4], 1, dtype),
    "arange/to": lambda dtype: paddle.arange(2, dtype=dtype),
    "randn/to": lambda dtype: paddle.randn([4, 4], dtype),
    "rand/to": lambda dtype: paddle.rand([4, 4], dtype),
    "cast/to": lambda x, dtype: _alone(x).astype(dtype),
    "bitcast/to": lambda x, dtype: paddle.view(x, dtype),
    **{name: _tensors(getattr(paddle, name)) for name in SAME_NAMES.split()},
    **{name: _tensors(getattr(paddle, name)) for name in ("maximum", "minimum", "lerp")},
    **{name: _tensors(getattr(functional, name)) for name in ACTIVATIONS},
    "gelu_tanh": _tensors(functools.partial(functional.gelu, approximate=True)),
    **{name: _tensors(getattr(paddle, name)) for name in ops.MATHS + ops.INVERSES},
    **{name: _tensors(getattr(paddle, name)) for name in ("erfinv", "atan2")},
    **{name: _tensors(getattr(functional, name)) for name in ops.ACTIVATIONS},
    **{name: _tensors(getattr(functional, name)) for name in ("hardtanh", "log_sigmoid")},
    "exp2": _tensors(paddle.exp),  # it has no exp2, erfc or fmod
    "erfc": _tensors(paddle.erf),
    "fmod": _operator(operator.mod),
    "prelu": functools.partial(functional.prelu, data_format="NC"),
    "glu": functional.glu,
    "shift_left": _tensors(paddle.bitwise_left_shift),
    "shift_right": _tensors(paddle.bitwise_right_shift),
    **{name: getattr(paddle, name) for name in "prod var std logsumexp argmin".split()},
    "not": _tensors(operator.invert),
    **{name: _operator(function) for name, function in OPERATORS.items()},
    **{name: _tensors(OPERATORS[name]) for name in ("and", "or", "xor")},
    "where": lambda condition, a, b: paddle.where(_alone(condition), a, b),
    "masked_fill": lambda x, mask, value: paddle.masked_fill(_alone(x), _alone(mask), value),
    "clamp": _clamp,
    **{name: getattr(paddle, name) for name in "sum mean max min any all argmax matmul".split()},
    "norm": paddle.linalg.vector_norm,
    "cumsum": lambda x: paddle.cumsum(x, 1),
    "topk": lambda x: paddle.topk(x, 4)[0],
    "topk_indices": lambda x: paddle.topk(x, 4)[1],
    "softmax": functional.softmax,
    "log_softmax": functional.log_softmax,
    "layer_norm": lambda x, weight, bias: functional.layer_norm(x, [4], weight, bias),
    "rms_norm": lambda x, weight: functional.layer_norm(x, [4], weight),  # none on the CPU
    "group_norm": lambda x, w, b: functional.group_norm(x, 2, weight=w, bias=b, data_format="NCL"),
    "batch_norm": _batch_norm,
    "linear": functional.linear,
    "conv": functional.conv2d,
    "attention": functional.scaled_dot_product_attention,
    "pool/max": lambda x: functional.max_pool2d(x, 2),
    "pool/min": lambda x: -functional.max_pool2d(-x, 2),
    "pool/mean": lambda x: functional.avg_pool2d(x, 2),
    "pool/sum": lambda x: functional.avg_pool2d(x, 2, divisor_override=1),
    "conv_transpose": functional.conv2d_transpose,
    "adaptive_pool/max": lambda x: functional.adaptive_max_pool2d(x, 3),
    "adaptive_pool/mean": lambda x: functional.adaptive_avg_pool2d(x, 3),
    "interpolate/nearest": lambda x: functional.interpolate(x, [5, 5]),
    "interpolate/linear": lambda x: functional.interpolate(x, [5, 5], mode="bilinear"),
    "instance_norm": lambda x, weight, bias: functional.instance_norm(x, weight=weight, bias=bias),
    "sort": paddle.sort,
    **dict.fromkeys(("sort_indices", "argsort"), paddle.argsort),
    "median": lambda x: paddle.sort(x)[:, 1],
    "median_indices": lambda x: paddle.argsort(x)[:, 1],
    "dropout": functional.dropout,
    "histc": lambda x: paddle.histogram(x, 4, 0, 4),
    "bincount": lambda x, weights: paddle.bincount(x, weights, 4),
    "cross_entropy": lambda x, t: functional.cross_entropy(x, t, soft_label=t.ndim == 2),
    "mse_loss": functional.mse_loss,
    "binary_cross_entropy": functional.binary_cross_entropy,
    "reshape": lambda x: x.reshape([-1]),
    "expand": lambda x: x.expand([4, 4, 4]),
    "permute": lambda x: x.transpose([1, 0]),
    "transpose": lambda x: x.transpose([1, 0]),
    "slice": lambda x: x[1:],
    "pad": lambda x: functional.pad(x, [0, 0, 1, 1], value=1.0),
    "concat": lambda *parts: paddle.concat([x for x in parts if x is not None]),
    "embedding": lambda table, ids: functional.embedding(_alone(ids), table),
    "index_select": lambda x, index: paddle.index_select(x, _alone(index).reshape([-1])),
    "gather": lambda x, index: paddle.take_along_axis(x, index, 0),
    "scatter": _scatter("assign"),
    "scatter_add": _scatter("add"),
    "index_add": lambda x, index, source: paddle.index_add(x, index, 0, source),
    "index_put": _index_put,
    "update_slice": _update_slice,
}

MISSING_HALF_KERNEL = re.compile(r"kernel with key \(CPU, .*, b?float16\) of kernel")


class Paddle(Framework):
    title = f"PaddlePaddle {paddle.version.full_version}"
    functions = FUNCTIONS
    dtypes = tuple(dtype for dtype in kinds.DTYPES if dtype != "u16")

    def dtype(self, name: str) -> Any:
        if name == "u16":
            raise TypeError("paddle.uint16 is another name for bfloat16")
        return getattr(paddle, kinds.LONG_NAMES[name])

    def ones(self, kind: str, shape: ops.Shape) -> Any:
        return paddle.ones(list(shape)).astype(self.dtype(kinds.dtype_of(kind)))

    def classify(self, error: Exception) -> str:
        if "division by zero" in str(error):
            return kinds.BAD_VALUE
        return kinds.NO_KERNEL if MISSING_HALF_KERNEL.search(str(error)) else kinds.REFUSED
