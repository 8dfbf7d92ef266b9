"""Correct mixed-precision code is clean, and the faults that resemble it are not."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import torch
from jax import lax
from support import marks

import dtypec

OPTIMIZERS = {
    "MultiSteps": lambda: optax.MultiSteps(optax.sgd(0.1), 2),
    "MultiSteps that sums": lambda: optax.MultiSteps(optax.adam(0.1), 4, use_grad_mean=False),
    "adamw": lambda: optax.adamw(optax.linear_schedule(0, 1, 100), mu_dtype=jnp.float32),
    "adagrad": lambda: optax.adagrad(0.1),
    "ema": lambda: optax.ema(0.99, accumulator_dtype=jnp.float32),
}


@pytest.mark.parametrize("name", OPTIMIZERS)
@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
def test_stock_optax_is_clean(name, dtype):
    optimizer, params = OPTIMIZERS[name](), {"w": jax.ShapeDtypeStruct((4,), jnp.float32)}
    grads = {"w": jax.ShapeDtypeStruct((4,), dtype)}
    report = dtypec.check(optimizer.update, grads, jax.eval_shape(optimizer.init, params), params)
    assert report.findings + report.library_warnings == []


def test_a_counter_that_saturates_cannot_wrap_but_a_sentinel_can():
    def step(count, nibbles):
        most = jnp.iinfo(count.dtype).max
        return (
            jnp.where(count < most, count + 1, most) * 2,
            jnp.where(count < 8, count, most) + 1,  # sentinel
            (nibbles >> 4) * 16,
            nibbles % 16 + 16,
        )

    report = dtypec.check(step, jnp.int32(0), np.zeros(4, np.uint8))
    assert marks(report) == [("integer-overflow", "sentinel")]


def test_f32_accumulators_take_bf16_in_pytorch():
    def step(model, x, average, master):
        total, running = torch.zeros(4), torch.tensor(0.0)
        for row in model(x):
            total = total + row
            running = 0.9 * running + 0.1 * row.sum()
        average = 0.01 * model.weight.detach() + 0.99 * average
        master = master.add(model.weight, alpha=-1e-3)
        return total / len(x), running, average, master

    model, x = torch.nn.Linear(4, 4).bfloat16(), torch.ones(3, 4).bfloat16()
    dtypec.assert_clean(step, model, x, torch.ones(4, 4), torch.ones(4, 4))


def test_f32_accumulators_take_bf16_in_jax():
    def step(xs, state, decay):
        total, partial = lax.scan(lambda c, x: (c + x, x + c), jnp.zeros(4), xs)
        product = lax.fori_loop(0, 3, lambda i, c: c * xs[i], jnp.ones(4))
        updated = {
            "sum": xs + state["sum"],
            "average": (1 - decay) * xs + decay * state["average"],
            "mean": state["mean"] + (xs - state["mean"]) / 3,
        }
        return total, partial, product, updated, jnp.zeros((3, 4)) + xs

    state = dict.fromkeys(["sum", "average", "mean"], np.ones((3, 4), np.float32))
    dtypec.assert_clean(step, jnp.ones((3, 4), jnp.bfloat16), state, np.float32(0.9))


def test_an_f32_addend_is_no_accumulator():
    def step(x, bias, noise):
        return (
            x + bias,  # bias
            bias + x,  # bias first
            x + 0.1 * noise,  # noise
            torch.randn(2, 4) + x,  # drawn
        )

    report = dtypec.check(step, torch.ones(2, 4).bfloat16(), torch.ones(4), torch.ones(2, 4))
    places = ["bias", "bias first", "noise", "drawn"]
    assert marks(report) == [("implicit-widening", place) for place in places]


def test_numpy_widens_a_cast_f32_to_f64_in_pytorch():
    def step(x, table):
        return (
            x.float() * torch.from_numpy(np.linspace(0, 1, 4)),  # constant
            table + x.float(),  # input
            (x.float() * table).float(),
            x.double() * table,
            x.float() * x.double(),
        )

    arguments = torch.ones(4).bfloat16(), torch.ones(4, dtype=torch.float64)
    assert [y.dtype for y in step(*arguments)[:2]] == [torch.float64] * 2
    report = dtypec.check(step, *arguments)
    assert marks(report) == [("implicit-widening", "constant"), ("implicit-widening", "input")]


def test_numpy_widens_a_cast_f32_to_f64_in_jax():
    def step(x, table):
        single = x.astype(jnp.float32)
        return (
            single * table,  # input
            single * np.linspace(0, 1, 4),  # constant
            single / np.sqrt(2),  # scalar
            single + jnp.ones(4),  # default dtype
            single * jnp.linspace(0, 1, 4),  # linspace
            single * (jnp.arange(4) / 4),  # quotient
            single + jax.random.normal(jax.random.key(0), (4,)),  # drawn
            single @ table,  # product
            single * 0.5,
            single.sum(dtype=jnp.float64),
            single.astype(jnp.float64) * table,
        )

    with jax.enable_x64():
        arguments = jnp.ones(4, jnp.bfloat16), np.ones(4)
        assert [y.dtype for y in step(*arguments)[:8]] == [jnp.float64] * 8
        report = dtypec.check(step, *arguments)
    places = ["input", "constant", "scalar", "default dtype"]
    places += ["linspace", "quotient", "drawn", "product"]
    assert marks(report) == [("implicit-widening", place) for place in places]


def test_a_counter_that_optax_starts_inside_the_trace_saturates():
    def train(params):
        optimizer = optax.adam(optax.linear_schedule(0, 1e-3, 100))
        state = optimizer.init(params)
        for _ in range(2):
            _, state = optimizer.update(params, state)
        return state

    report = dtypec.check(train, jnp.ones(4))
    assert report.findings == report.library_warnings == []
