"""What a check of JAX code finds."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.lax import scan
from support import mark, marks, run_exported

import dtypec

HALF, SINGLE = jnp.ones((4, 4), jnp.float16), jnp.ones((4, 4))


def norms(tree):
    return jax.tree.map(lambda x: jnp.linalg.norm(jnp.clip(x, -1, 1)), tree)


def log_norms(grads, step, fixed):
    def zeros(tree):  # zeros
        return jax.tree.map(lambda x: jnp.zeros((), x.dtype) if fixed else jnp.float32(0), tree)

    return lax.cond(step % 100 == 0, norms, zeros, grads)  # cond


def test_cond_over_a_checkpoint_names_every_leaf():
    def leaf(*shape):
        return jax.ShapeDtypeStruct(shape, jnp.float32)

    grads = {
        "lm_head": leaf(64, 128),
        "decoder": {"embed": leaf(16, 64), "ln": [leaf(64), leaf(64)]},
    }
    dtypes = [jnp.float32, jnp.float16]
    report = dtypec.check(log_norms, grads, jnp.int32(0), False, dtypes=dtypes)
    assert marks(report) == [("branch-mismatch", "cond")]
    (error,) = report.errors
    assert (error.when, error.unless) == (["f16"], ["f32"])
    for path in (
        "['lm_head']",
        "['decoder']['embed']",
        "['decoder']['ln'][0]",
        "['decoder']['ln'][1]",
    ):
        assert f"`result{path}`" in error.message
    assert "f16 if the condition holds, but f32 if not" in error.message
    assert mark(error.cause.location) == "zeros"
    assert not dtypec.check(log_norms, grads, jnp.int32(0), True, dtypes=dtypes).findings


def test_one_trace_finds_every_mismatch():
    def step(h, xs, count, other):
        def layer(carry, x):
            return {"h": carry["h"] * x, "n": carry["n"] + 1}, x.sum()  # widens

        carry, _ = scan(layer, {"h": h[0], "n": 0}, xs)  # scan
        lax.while_loop(lambda c: c[0] < 3, lambda c: (c[0] + 0.5, c[1]), (count, xs))  # while
        lax.fori_loop(0, count, lambda i, c: c + xs[0], carry["h"])  # fori
        lax.switch(count, [lambda: h, lambda: h, lambda: h[:2]])  # switch
        return lax.dynamic_update_slice(other, h, (0, 0))  # update

    report = dtypec.check(step, HALF, SINGLE, jnp.int32(1), SINGLE)
    assert marks(report) == [
        ("loop-mismatch", "scan"),
        ("loop-mismatch", "while"),
        ("loop-mismatch", "fori"),
        ("branch-mismatch", "switch"),
        ("operand-mismatch", "update"),
    ]
    assert "`carry['h']` is f16 on entry, but f32 after a trip" in report.errors[0].message
    assert "['n']" not in report.errors[0].message
    assert mark(report.errors[0].cause.location) == "widens"
    assert ".astype(" in report.errors[4].fixes[0]


def test_a_body_that_empties_its_carry_as_flax_does():
    def step(h, xs):
        return scan(lambda carry, x: ([carry.pop() * x], None), [h], xs)  # scan

    assert marks(dtypec.check(step, HALF, SINGLE)) == [("loop-mismatch", "scan")]


def test_a_weak_literal_suits_a_carry_but_not_a_branch():
    def step(x):
        scan(lambda total, row: (total + row[0], None), 0.0, x)
        return lax.cond(x[0, 0] > 0, lambda: x[0, 0], lambda: 0.0)  # cond

    assert marks(dtypec.check(step, HALF)) == [("branch-mismatch", "cond")]


def test_a_mismatch_is_found_under_jit_and_grad_and_jax_still_refuses_it_afterwards():
    @jax.jit
    @jax.grad
    def step(h, xs):
        return scan(lambda c, x: (c * x, None), h, xs)[0].sum()  # scan

    assert marks(dtypec.check(step, HALF, SINGLE)) == [("loop-mismatch", "scan")]
    with pytest.raises(TypeError, match="equal types"):
        step(HALF, SINGLE)


def test_silent_faults_are_warnings():
    def step(x, scale, clock):
        return (
            x + 1e-8,  # tiny
            jnp.where(x > 0, x, -1e9),  # huge
            x * scale,  # widened
            x.astype(jnp.float32) * scale,
            jnp.mean(x).astype(jnp.float32),
            jnp.mean(x**2),  # square
            scale.astype(jnp.bfloat16).astype(jnp.float32),  # round trip
            jnp.arange(5000, dtype=jnp.bfloat16),  # positions
            x @ scale,  # product
        )

    report = dtypec.check(step, HALF, SINGLE, np.arange(3))  # clock
    assert marks(report) == [
        ("narrowed-input", "clock"),
        ("constant-underflow", "tiny"),
        ("float-overflow", "huge"),
        ("implicit-widening", "widened"),
        ("square-overflow", "square"),
        ("precision-round-trip", "round trip"),
        ("inexact-integer", "positions"),
        ("implicit-widening", "product"),
    ]


def transformer(weights, ids):
    def layer(h, weight):
        heads = jax.nn.standardize(h).reshape(2, 5, 2, 4)
        attended = jax.nn.dot_product_attention(heads, heads, heads, is_causal=True)
        return h + jax.nn.gelu(attended.reshape(h.shape) @ weight), h.max()

    h, peaks = lax.scan(jax.checkpoint(layer), weights["embed"][ids], weights["layers"])
    h = lax.cond(h.sum() > 0, jax.nn.relu, jnp.tanh, h)
    h = lax.while_loop(lambda x: jnp.abs(x).max() > 1, lambda x: x / 2, h)
    return {"scores": jax.nn.log_softmax(h @ weights["embed"].T), "peaks": peaks}


RANDOM = np.random.default_rng(0)
WEIGHTS = {
    "embed": RANDOM.standard_normal((10, 8), "f4"),
    "layers": RANDOM.standard_normal((3, 8, 8), "f4"),
}
IDS = RANDOM.integers(0, 10, (2, 5), "i4")


def test_a_correct_model_is_clean():
    report = dtypec.check(transformer, WEIGHTS, IDS, dtypes=[jnp.float32, jnp.bfloat16])
    assert (report.findings, report.trusted) == ([], 0)


def test_an_export_runs_and_matches_jax(tmp_path):
    outputs = run_exported(transformer, (WEIGHTS, IDS), tmp_path)
    for name, expected in transformer(WEIGHTS, IDS).items():
        np.testing.assert_allclose(outputs[f"output.{name}"], expected, rtol=1e-4, atol=1e-5)


def test_exported_maths_matches_jax(tmp_path):
    def maths(x, i):
        names = "ceil exp2 expm1 log1p tan sinh cosh arcsin arccos arctan arcsinh arctanh sign"
        return {
            **{name: getattr(jnp, name)(x) for name in names.split()},
            **{name: getattr(jax.nn, name)(x) for name in "elu selu mish log_sigmoid".split()},
            "erf": lax.erf_inv(x) + lax.erfc(x) + jnp.arctan2(x, -2) + jnp.isfinite(x),
            "round": jnp.stack([jnp.round(5 * x), lax.round(5 * x)]),
            "rem": jnp.stack([lax.rem(i, -3), i % 3, i << 2, i >> 1]),
            "logical": lax.shift_right_logical(i, 28),
            "reduced": jnp.prod(x[:3]) + jnp.argmin(i) + jnp.prod(i),
        }

    x, i = jnp.array([-0.9, -0.5, 0.1, 0.5, 0.0, jnp.nan]), jnp.array([7, -7, -100, 4])
    outputs = run_exported(maths, (x, i), tmp_path)
    for name, expected in maths(x, i).items():
        np.testing.assert_allclose(outputs[f"output.{name}"], expected, rtol=1e-5, err_msg=name)


def test_named_axes():
    assert dtypec.check(lambda x: lax.pmean(x, "batch"), HALF, axes={"batch": 8}).ok


def test_every_patch_is_undone_after_an_exception():
    def step(x):
        raise ValueError("stop")

    def state():
        rules = jax._src.interpreters.partial_eval.const_fold_rules
        return lax.cond, lax.while_loop, scan, jax.extend.core.Primitive.bind, dict(rules)

    dtypec.check(jnp.sin, HALF)
    before = state()
    with pytest.raises(dtypec.TraceError, match="ValueError: stop"):
        dtypec.check(step, HALF)
    assert state() == before


def test_a_refused_op_in_an_arm_or_a_body_is_the_only_error():
    def branch(x, y):
        return lax.cond(x.sum() > 0, lambda: lax.add(y, x), lambda: x)

    def loop(x, y):
        return lax.scan(lambda h, _: (lax.mul(y, h), None), x, None, 3)

    def also_another_leaf(x, y):
        return lax.cond(x.sum() > 0, lambda: (lax.add(y, x), y), lambda: (x, x))

    x, y = jnp.ones(4, jnp.bfloat16), jnp.ones(4)
    for function in (branch, loop):
        assert [each.code for each in dtypec.check(function, x, y).findings] == ["operand-mismatch"]
    found = {each.code: each.message for each in dtypec.check(also_another_leaf, x, y).findings}
    assert "disagree: `result[1]` is f32" in found["branch-mismatch"]
