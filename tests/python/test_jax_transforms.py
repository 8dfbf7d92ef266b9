"""A fault is found inside each of JAX's higher-order functions."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas
from jax.sharding import AbstractMesh, AxisType, PartitionSpec
from support import mark, marks, run_exported

import dtypec

X = jnp.ones((4, 4), jnp.float16)


def custom_jvp(f):
    wrapped = jax.custom_jvp(f)
    wrapped.defjvp(lambda primals, tangents: (f(*primals), *tangents))
    return wrapped


def custom_vjp(f):
    wrapped = jax.custom_vjp(f)
    wrapped.defvjp(lambda x: (f(x), None), lambda _, gradient: (gradient,))
    return wrapped


def in_backward_rule(f):
    wrapped = jax.custom_vjp(lambda x: x)
    wrapped.defvjp(lambda x: (x, None), lambda _, gradient: (f(gradient),))
    return grad(wrapped)


def custom_vmap(f):
    wrapped = jax.custom_batching.custom_vmap(f)
    wrapped.def_vmap(lambda size, batched, x: (f(x), *batched))
    return wrapped


def shard_map(f):
    rows = PartitionSpec("rows")
    return jax.shard_map(
        f, mesh=AbstractMesh((2,), ("rows",), (AxisType.Auto,)), in_specs=rows, out_specs=rows
    )


def pallas_call(f):
    def kernel(x, y):
        y[...] = f(x[...])

    return pallas.pallas_call(kernel, out_shape=jax.ShapeDtypeStruct(X.shape, X.dtype))


def grad(f):
    return jax.grad(lambda x: f(x).sum())


def scan(f):
    return lambda x: lax.scan(lambda total, row: (f(total) * x[1], row + total), x[0], x)[1]


TRANSFORMS = {
    "jit": jax.jit,
    "vmap": jax.vmap,
    "grad": grad,
    "checkpoint": jax.checkpoint,
    "named_call": jax.named_call,
    "composite": lambda f: lax.composite(f, "test.f"),
    "custom_jvp": custom_jvp,
    "custom_vjp": custom_vjp,
    "custom_vjp's backward rule": in_backward_rule,
    "custom_vmap": custom_vmap,
    "shard_map": shard_map,
    "pmap": lambda f: lambda x: jax.pmap(f)(x[:1]),
    "pallas_call": pallas_call,
    "scan": scan,
    "grad of scan": lambda f: grad(scan(jax.checkpoint(f))),
    "map": lambda f: lambda x: lax.map(f, x, batch_size=2),
    "fori_loop": lambda f: lambda x: lax.fori_loop(0, 3, lambda i, x: f(x), x),
    "while_loop": lambda f: lambda x: lax.while_loop(lambda x: x[0, 0] < 9, f, x),
    "cond": lambda f: lambda x: lax.cond(x[0, 0] > 0, f, jnp.sin, x),
    "platform_dependent": lambda f: lambda x: lax.platform_dependent(x, cuda=f, default=jnp.sin),
    "associative_scan": lambda f: lambda x: lax.associative_scan(lambda a, b: f(a) + b, x[:2]),
    "reduce": lambda f: lambda x: lax.reduce(x, np.float16(0), lambda a, b: f(a) + b, (0,)),
    "custom_root": lambda f: (
        lambda x: lax.custom_root(jnp.sin, x, lambda _, y: f(y), lambda _, y: y)
    ),
    "custom_linear_solve": lambda f: (
        lambda x: lax.custom_linear_solve(jnp.negative, x, lambda _, b: f(b))
    ),
    "linear_call": lambda f: (
        lambda x: jax.custom_derivatives.linear_call(lambda _, x: f(x), lambda _, x: x, (), x)
    ),
}


def sound(x):
    return x * 2


def faulty(x):
    return lax.mul(x, jnp.full(x.shape, 2, jnp.float32))  # mismatch


@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_mismatch_is_found_inside(name):
    transform = TRANSFORMS[name]
    with pytest.raises(TypeError, match="same dtypes"):
        jax.eval_shape(transform(faulty), X)
    assert not dtypec.assert_clean(transform(sound), X).findings
    assert set(marks(dtypec.check(transform(faulty), X))) == {("operand-mismatch", "mismatch")}


@jax.custom_vjp
def wide_gradient(x):
    return x / 2


@jax.custom_jvp
def wide_tangent(x):
    return x / 2


wide_gradient.defvjp(lambda x: (x / 2, None), lambda _, g: (g.astype(jnp.float32) / 2,))  # widen
wide_tangent.defjvps(lambda t, _, x: t * jnp.float32(0.5))  # widen


@pytest.mark.parametrize(
    ("function", "code"),
    [
        (wide_gradient, None),
        (lambda x: wide_gradient(x * jnp.sin(x)), "operand-mismatch"),
        (lambda x: wide_gradient(x) + x, "operand-mismatch"),
        (lambda x: lax.cond(x[0, 0] > 0, wide_gradient, lambda x: x, x), "branch-mismatch"),
        (lambda x: lax.fori_loop(0, 3, lambda i, x: wide_gradient(x), x), "loop-mismatch"),
        (wide_tangent, "unsupported-dtype"),
    ],
)
def test_a_custom_derivative_of_another_dtype(function, code):
    gradient = jax.grad(lambda x: function(x).astype(jnp.float32).sum())
    findings = dtypec.check(gradient, X).findings
    assert [each.code for each in findings] == [code] * bool(code)
    if code:
        assert "widen" in [mark(note.location) for note in findings[0].notes]
        with pytest.raises((TypeError, ValueError, AssertionError)):
            jax.jit(gradient).lower(X)
    else:
        jax.jit(gradient).lower(X)


def test_a_mismatch_that_leaves_no_equation_stops_the_check_as_it_stops_jax():
    with pytest.raises(dtypec.TraceError, match="same dtypes"):
        dtypec.check(lambda x: x + jax.eval_shape(faulty, x).size, X)


@pytest.mark.parametrize("axis", [0, None])
def test_branches_that_differ_under_vmap(axis):
    def step(flag, x):
        return lax.cond(flag, jnp.sin, lambda x: jnp.zeros(x.shape), x)

    flags = jnp.ones(() if axis is None else 4, bool)
    (error,) = dtypec.check(jax.vmap(step, (axis, 0)), flags, X).errors
    assert "f16" in error.message
    assert "f32" in error.message


def test_a_scan_over_nothing():
    dtypec.assert_clean(lambda x: lax.scan(lambda total, row: (total, row + total), x[0], x[:0]), X)


def test_the_gradient_of_a_scan_runs_and_matches_jax(tmp_path):
    x = np.random.default_rng(0).standard_normal((4, 4), "f4")
    function = grad(scan(jnp.tanh))
    outputs = run_exported(function, (x,), tmp_path)
    np.testing.assert_allclose(outputs["output"], function(x), rtol=1e-5, atol=1e-6)


def test_a_switch_in_a_scan_whose_carries_change_places_matches_jax(tmp_path):
    cases = [lambda a, k=k: a * k + 1 for k in range(5)]

    def function(x, choices):
        def step(carry, choice):
            a, b = carry
            return (b, lax.switch(choice, cases, a)), a

        return lax.scan(step, (x, -x), choices, reverse=True)[1]

    arguments = np.array([1, 2], "f4"), np.array([0, 0, 9, 4, -1, 3, 1, 2, 0], "i4")
    outputs = run_exported(function, arguments, tmp_path)
    np.testing.assert_array_equal(outputs["output"], function(*arguments))


def test_a_switch_names_the_leaf_that_several_cases_get_wrong():
    cases = [lambda: {"y": X}] * 2 + [lambda: {"y": X.astype(jnp.float32)}] * 2
    (error,) = dtypec.check(lambda index: lax.switch(index, cases), jnp.int32(0)).errors
    assert "`result['y']` is f32 if the condition holds, but f16 if not" in error.message
