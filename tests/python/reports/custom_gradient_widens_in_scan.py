"""A custom backward rule returns an f32 gradient for a bf16 value that a scan carries, so the
reversed scan's types do not agree and the gradient cannot be built."""

import jax
import jax.numpy as jnp


def case(fixed):
    @jax.custom_vjp
    def halve(x):
        return x / 2

    def backward(_, grad):
        wide = grad.astype(jnp.float32) / 2  # cause
        return (wide.astype(grad.dtype) if fixed else wide,)

    halve.defvjp(lambda x: (halve(x), None), backward)

    def loss(x):
        y, _ = jax.lax.scan(lambda carry, _: (halve(carry), None), x, length=3)  # error
        return y.astype(jnp.float32).sum()

    def gradient(x):
        return jax.grad(loss)(x)

    return gradient, (jnp.ones(8, jnp.bfloat16),), {}
