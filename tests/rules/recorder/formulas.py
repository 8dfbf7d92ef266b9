"""Layers spelled out, for a framework that has NumPy's functions and no namesake of the layer.

As in Flax, a layer first promotes its values together.
"""

from typing import Any

from . import ops
from .framework import Function


def spelled_out(xp: Any, log_softmax: Function) -> dict[str, Function]:
    """`xp` is numpy or jax.numpy."""

    def floats(*values: Any) -> list[Any]:
        """The values in their common dtype, or in the one that true division makes of that."""
        common = xp.result_type(*(x for x in values if x is not None))
        dtype = xp.true_divide(xp.ones((), common), xp.ones((), common)).dtype
        return [None if x is None else xp.asarray(x, dtype) for x in values]

    def scaled(x: Any, variance: Any, weight: Any, bias: Any) -> Any:
        x = x / xp.sqrt(variance + 1e-5)
        x = x if weight is None else x * weight
        return x if bias is None else x + bias

    def layer_norm(*values: Any) -> Any:
        x, weight, bias = floats(*values)
        return scaled(x - xp.mean(x, -1, keepdims=True), xp.var(x, -1, keepdims=True), weight, bias)

    def rms_norm(*values: Any) -> Any:
        x, weight = floats(*values)
        return scaled(x, xp.mean(x * x, -1, keepdims=True), weight, None)

    def batch_norm(*values: Any) -> Any:
        x, mean, variance, weight, bias = floats(*values)
        return scaled(x - mean, variance, weight, bias)

    def lerp(*values: Any) -> Any:
        start, end, weight = floats(*values)
        return start + weight * (end - start)

    def mse_loss(*values: Any) -> Any:
        x, target = floats(*values)
        return xp.mean(xp.square(x - target))

    def binary_cross_entropy(*values: Any) -> Any:
        x, target = floats(*values)
        return -xp.mean(target * xp.log(x) + (1 - target) * xp.log(1 - x))

    def cross_entropy(x: Any, target: Any) -> Any:
        if target.ndim == 1:
            return -xp.mean(xp.take_along_axis(log_softmax(floats(x)[0]), target[:, None], 1))
        x, target = floats(x, target)
        return -xp.mean(log_softmax(x) * target)

    def linear(x: Any, weight: Any, bias: Any) -> Any:
        product = xp.matmul(x, weight.T)
        return product if bias is None else product + bias

    return {
        "layer_norm": layer_norm,
        "group_norm": lambda x, weight, bias: layer_norm(x.reshape(-1, 4), weight, bias),
        "instance_norm": lambda x, weight, bias: layer_norm(x.reshape(-1, 4), weight, bias),
        "dropout": lambda x: xp.where(xp.ones(x.shape, bool), x / 0.5, 0),
        "rms_norm": rms_norm,
        "batch_norm": batch_norm,
        "lerp": lerp,
        "mse_loss": mse_loss,
        "binary_cross_entropy": binary_cross_entropy,
        "cross_entropy": cross_entropy,
        "linear": linear,
    }


def _over_windows(reduce: Function) -> Function:
    return lambda x: reduce(x.reshape(4, 4, 2, 2, 2, 2), (3, 5))


def namesakes(xp: Any) -> dict[str, Function]:
    """What numpy and jax.numpy spell alike."""
    same = "abs floor round exp log sqrt sin cos tanh isnan isinf maximum minimum where"
    same += " sum mean max min any all argmax matmul exp2 fmod prod var std argmin"
    renamed = {
        **{"neg": "negative", "not": "invert", "add": "add", "sub": "subtract", "mul": "multiply"},
        **{"div": "true_divide", "floor_div": "floor_divide", "mod": "mod", "pow": "power"},
        **{"eq": "equal", "ne": "not_equal", "lt": "less", "le": "less_equal", "gt": "greater"},
        **{"ge": "greater_equal", "and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor"},
        **{"shift_left": "left_shift", "shift_right": "right_shift", "atan2": "arctan2"},
        **{name: f"arc{name[1:]}" for name in ops.INVERSES},
        "clamp": "clip",
    }
    return {
        **{name: getattr(xp, name) for name in same.split() + ops.MATHS},
        **{name: getattr(xp, theirs) for name, theirs in renamed.items()},
        **{f"pool/{how}": _over_windows(getattr(xp, how)) for how in ("max", "min", "mean", "sum")},
        **{f"adaptive_pool/{how}": _over_windows(getattr(xp, how)) for how in ("max", "mean")},
        "sort": xp.sort,
        **dict.fromkeys(("sort_indices", "argsort"), xp.argsort),
        "median": lambda x: xp.sort(x)[:, 1],
        "median_indices": lambda x: xp.argsort(x)[:, 1],
        "histc": lambda x: xp.histogram(x, 4, (0, 4))[0],
        "bincount": lambda x, weights: xp.bincount(x, weights, minlength=4),
        "full/to": lambda dtype: xp.full((4, 4), 1, dtype),
        "arange/to": lambda dtype: xp.arange(2, dtype=dtype),
        "cast/to": lambda x, dtype: xp.asarray(x).astype(dtype),
        "bitcast/to": lambda x, dtype: x.view(dtype),
        "reciprocal": lambda x: xp.true_divide(1, x),
        "prelu": lambda x, weight: xp.where(x > 0, x, weight * x),
        "norm": xp.linalg.norm,
        "cumsum": lambda x: xp.cumsum(x, 1),
        "reshape": lambda x: x.reshape(-1),
        "expand": lambda x: xp.broadcast_to(x, (4, 4, 4)),
        "permute": lambda x: xp.transpose(x, (1, 0)),
        "transpose": lambda x: xp.swapaxes(x, 0, 1),
        "slice": lambda x: x[1:],
        "pad": lambda x: xp.pad(x, 1, constant_values=1),
        "concat": lambda *parts: xp.concatenate([x for x in parts if x is not None]),
        "embedding": lambda table, ids: xp.take(table, xp.asarray(ids), 0),
        "index_select": lambda x, index: xp.take(x, xp.asarray(index), 0),
        "gather": lambda x, index: xp.take_along_axis(x, index, 0),
    }
