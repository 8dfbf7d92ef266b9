"""The ops of formulas.py, each as JAX does it best. torch_ops.py has the same names."""

from typing import Any

import jax
import jax.numpy as jnp

float32 = jnp.float32
concatenate, cos, sin = jnp.concatenate, jnp.cos, jnp.sin
sqrt, rsqrt, silu = jnp.sqrt, jax.lax.rsqrt, jax.nn.silu


def cast(x: Any, dtype: Any) -> Any:
    return x.astype(dtype)


def count(stop: int, like: Any) -> Any:
    return jnp.arange(stop)


def linear(x: Any, weight: Any, bias: Any = None) -> Any:
    product = jnp.einsum("...i,oi->...o", x, weight)
    return product if bias is None else product + bias


def embedding(ids: Any, table: Any) -> Any:
    return table[ids]


def gelu(x: Any, tanh: bool = False) -> Any:
    return jax.nn.gelu(x, approximate=tanh)


def softmax(x: Any) -> Any:
    return jax.nn.softmax(x)


def layer_norm(x: Any, weight: Any, bias: Any, epsilon: float) -> Any:
    normed = jax.nn.standardize(x.astype(float32), epsilon=epsilon)
    return (normed * weight + bias).astype(x.dtype)


def cross_entropy(logits: Any, labels: Any) -> Any:
    return jax.nn.logsumexp(logits, -1) - jnp.take_along_axis(logits, labels[:, None], -1)[:, 0]


def attention(q: Any, k: Any, v: Any, mask: Any = None, causal: bool = False) -> Any:
    q, k, v = (x.swapaxes(1, 2) for x in (q, k, v))
    return jax.nn.dot_product_attention(q, k, v, mask=mask, is_causal=causal).swapaxes(1, 2)


def write_at(cache: Any, position: Any, x: Any) -> Any:
    return jax.lax.dynamic_update_slice_in_dim(cache, x, position, 2)


def fused_adamw(states: dict[str, Any], gradient: Any, step: int, **settings: float) -> bool:
    return False
