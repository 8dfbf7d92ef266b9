"""JAX, with 64-bit types off or on."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax import lax
from jax import numpy as jnp
from jax.scipy import special

from . import formulas, kinds, ops
from .framework import Framework, Function, is_literal

OPTIONS = {
    "jax_platforms": "cpu",
    "jax_traceback_filtering": "off",
    "jax_cpu_enable_async_dispatch": False,
    "jax_disable_most_optimizations": True,
}


def _conv(x: Any, weight: Any, bias: Any) -> Any:
    product = lax.conv(x, weight, (1, 1), "VALID")
    return product if bias is None else product + bias


def _conv_transpose(x: Any, weight: Any, bias: Any) -> Any:
    layout = "NCHW", "IOHW", "NCHW"
    product = lax.conv_transpose(x, weight, (1, 1), [(0, 0)] * 2, dimension_numbers=layout)
    return product if bias is None else product + bias


def _attention(q: Any, k: Any, v: Any, mask: Any) -> Any:
    if mask is not None and mask.dtype == bool:
        return jax.nn.dot_product_attention(q, k, v, mask=mask)
    return jax.nn.dot_product_attention(q, k, v, bias=mask)


def _select(*operands: Any) -> Any:
    """`lax` promotes nothing, so a literal is first given the type that `+` would give it."""
    condition, a, b = operands
    a, b = (x + jnp.zeros_like(y) if is_literal(x) else x for x, y in ((a, b), (b, a)))
    shape = jnp.broadcast_shapes(*map(jnp.shape, operands))
    return lax.select(*(jnp.broadcast_to(x, shape) for x in (condition, a, b)))


def _pow(base: Any, exponent: Any) -> Any:
    """Outside jit, JAX would take a 0-d exponent for a literal."""
    if is_literal(exponent) or exponent.ndim:
        return jnp.power(base, exponent)
    return jnp.power(base, exponent[None]).reshape(jnp.shape(base))


def _topk_indices(x: Any) -> Any:
    """JAX marks some bools as weak, and would pass that on. The rules have no weak bool."""
    return lax.top_k(x.astype(bool) if x.dtype == bool else x, 4)[1]


def _update_slice(x: Any, start: Any, update: Any) -> Any:
    return lax.dynamic_update_slice_in_dim(x, update, jnp.reshape(start, ()), 0)


def _collective(function: Function, **options: Any) -> Function:
    mesh = jax.sharding.Mesh(np.array(jax.devices()[:1]), ("ranks",))
    split = jax.sharding.PartitionSpec("ranks")  # type: ignore[no-untyped-call]
    body = functools.partial(function, axis_name="ranks", **options)
    compiled = jax.jit(jax.shard_map(body, mesh=mesh, in_specs=split, out_specs=split))

    def call(x: Any) -> Any:
        with jax.disable_jit(False):
            return compiled(x)

    return call


def _from_host(dtype: Any) -> Any:
    return jnp.asarray(np.ones((4, 4), dtype))


def _functions() -> dict[str, Function]:
    activations = ("relu", "sigmoid", "silu", "softplus", "softmax", "log_softmax")
    columns = np.arange(4, dtype=np.int32)
    return {
        **formulas.namesakes(jnp),
        **formulas.spelled_out(jnp, jax.nn.log_softmax),
        **dict.fromkeys(("input/to", "param/to", "state/to", "constant/to"), _from_host),
        **{name: getattr(jax.nn, name) for name in activations},
        "randn/to": lambda dtype: jax.random.normal(jax.random.key(0), (4, 4), dtype),
        "reciprocal": jnp.reciprocal,
        "rsqrt": lax.rsqrt,
        "erf": special.erf,
        "erfc": special.erfc,
        "erfinv": special.erfinv,
        **{name: getattr(jax.nn, name) for name in "leaky_relu elu selu celu relu6".split()},
        **{name: getattr(jax.nn, name) for name in "mish log_sigmoid glu logsumexp".split()},
        "hardtanh": jax.nn.hard_tanh,
        "hardsigmoid": jax.nn.hard_sigmoid,
        "hardswish": jax.nn.hard_swish,
        "softsign": jax.nn.soft_sign,
        "gelu": functools.partial(jax.nn.gelu, approximate=False),
        "gelu_tanh": jax.nn.gelu,
        "select": _select,
        "masked_fill": lambda x, mask, value: jnp.where(mask, value, x),
        "pow": _pow,
        "topk": lambda x: lax.top_k(x, 4)[0],
        "topk_indices": _topk_indices,
        "matmul/to": lambda a, b, dtype: jnp.matmul(a, b, preferred_element_type=dtype),
        "conv": _conv,
        "conv_transpose": _conv_transpose,
        "interpolate/nearest": lambda x: jax.image.resize(x, (4, 4, 5, 5), "nearest"),
        "interpolate/linear": lambda x: jax.image.resize(x, (4, 4, 5, 5), "linear"),
        "rand/to": lambda dtype: jax.random.uniform(jax.random.key(0), (4, 4), dtype),
        "attention": _attention,
        "scatter": lambda x, index, source: x.at[index, columns].set(source),
        "scatter_add": lambda x, index, source: x.at[index, columns].add(source),
        "index_add": lambda x, index, source: x.at[index].add(source),
        "index_put": lambda x, index, values: x.at[index].set(values),
        "update_slice": _update_slice,
        "all_reduce/sum": _collective(lax.psum),
        "all_reduce/mean": _collective(lax.pmean),
        "all_reduce/max": _collective(lax.pmax),
        "all_reduce/min": _collective(lax.pmin),
        "reduce_scatter/sum": _collective(lax.psum_scatter, tiled=True),
        "all_gather": _collective(lax.all_gather, tiled=True),
        "all_to_all": _collective(lax.all_to_all, split_axis=0, concat_axis=0, tiled=True),
    }


class Jax(Framework):
    def __init__(self, *, x64: bool) -> None:
        super().__init__()
        for name, value in {**OPTIONS, "jax_enable_x64": x64}.items():
            jax.config.update(name, value)  # type: ignore[no-untyped-call]
        self.title = f"JAX {jax.__version__} with 64-bit types {'on' if x64 else 'off'}"
        self.functions = _functions()
        wide = () if x64 else ("u64", "i64", "f64", "c128")
        self.dtypes = tuple(dtype for dtype in kinds.DTYPES if dtype not in wide)
        self.weak_dtypes = ("i64", "f64") if x64 else ("i32", "f32")

    def dtype(self, name: str) -> Any:
        return getattr(jnp, kinds.LONG_NAMES[name])

    def ones(self, kind: str, shape: ops.Shape) -> Any:
        dtype = self.dtype(kinds.dtype_of(kind))
        if kinds.is_weak(kind):
            return lax.full_like(jnp.asarray(dtype(1).item()), 1, dtype=None, shape=shape)
        return jnp.asarray(np.ones(shape, dtype))

    def describe(self, tensor: Any) -> str:
        tensor = jnp.asarray(tensor).block_until_ready()
        return "~" * bool(tensor.weak_type and tensor.dtype != bool) + super().describe(tensor)

    @contextlib.contextmanager
    def region(self, autocast: str) -> Iterator[None]:
        """Runs each primitive on its own, so that a table needs thousands of compilations and
        not one for each cell. The graphs run with jit on."""
        with jax.disable_jit():
            yield

    def graph_region(self, autocast: str) -> contextlib.AbstractContextManager[Any]:
        return contextlib.nullcontext()
