"""Lost updates, rounded buffers, packed weights and coarse sampling, as each framework writes them.

tests/analyzer/cases/training.model has the rules' finer points.
"""

import copy

import jax
import jax.numpy as jnp
import optax
import pytest
import torch
from support import mark, marks
from torch import nn

import dtypec

F16, BF16, F32 = torch.float16, torch.bfloat16, torch.float32


def codes(function, *args, **options):
    return [each.code for each in dtypec.check(function, *args, **options).findings]


# ---- Lost updates

AVERAGES = {
    "mul_ and add_": lambda a, x, d: a.mul_(d).add_(x, alpha=1 - d),
    "data": lambda a, x, d: a.data.mul_(d).add_(x.data * (1 - d)),
    "lerp_": lambda a, x, d: a.lerp_(x, 1 - d),
    "lerp from the new": lambda a, x, d: a.copy_(x.lerp(a, d)),
    "sub_": lambda a, x, d: a.sub_((1 - d) * (a - x)),
    "copy_": lambda a, x, d: a.copy_(d * a + (1 - d) * x),
    "in f32": lambda a, x, d: a.copy_(d * a.float() + (1 - d) * x.float()),
    "foreach": lambda a, x, d: torch._foreach_lerp_([a], [x], 1 - d),
    "foreach in two": lambda a, x, d: (
        torch._foreach_mul_([a], d),
        torch._foreach_add_([a], [x], alpha=1 - d),
    ),
    "tensor decay": lambda a, x, d: a.lerp_(x, 1 - torch.tensor(d)),
}


@pytest.mark.parametrize("name", AVERAGES)
def test_an_average_is_warned_of_when_it_really_stalls(name):
    for dtype, decay in [(BF16, 0.999), (BF16, 0.9), (F32, 0.999)]:
        average, x = torch.ones(4, dtype=dtype), torch.full((4,), 1.25, dtype=dtype)
        found = codes(AVERAGES[name], average, x, decay)
        AVERAGES[name](average, x, decay)
        assert found == ["lost-update"] * bool((average == 1).all()), (dtype, decay)


def test_an_averaged_model_is_blamed_on_its_cast():
    def train(model):
        model.bfloat16()  # cast
        average = torch.optim.swa_utils.get_ema_multi_avg_fn(0.999)
        shadow = torch.optim.swa_utils.AveragedModel(model, multi_avg_fn=average)
        for _ in range(2):
            shadow.update_parameters(model)  # update

    (warning,) = dtypec.check(train, nn.Linear(4, 4)).findings
    assert (warning.code, mark(warning.location)) == ("lost-update", "update")
    assert mark(warning.cause.location) == "cast"


def kahan(p, lr):
    carried, before = torch.zeros_like(p), p.clone()
    p.add_(p.grad, alpha=-lr)
    carried.add_(before - p).add_(p.grad, alpha=-lr)


def stochastic(p, lr):
    wide = p.float() - lr * p.grad
    bits = wide.view(torch.int32) + torch.randint(1 << 16, p.shape, dtype=torch.int32)
    p.copy_((bits & -(1 << 16)).view(F32))


def master(p, lr):
    p.copy_(p.float().add_(p.grad, alpha=-lr))


@pytest.mark.parametrize(
    ("update", "is_lost"),
    [
        (lambda p, lr: p.sub_(lr * p.grad), True),
        (lambda p, lr: p.data.add_(p.grad, alpha=-lr), True),
        (lambda p, lr: p.copy_(p - p.grad * lr), True),
        (lambda p, lr: setattr(p, "data", p.data - lr * p.grad), True),
        (lambda p, lr: p.addcdiv_(p.grad, p.grad.abs(), value=-lr), True),
        (lambda p, lr: p.sub_(100 * lr * p.grad), False),
        (lambda p, lr: p.mul_(1 - lr), True),
        (lambda p, lr: p.mul_(1 - 100 * lr), False),
        (lambda p, lr: p.mul_(1 - lr).add_(p.grad, alpha=lr), True),
        (kahan, False),
        (stochastic, False),
        (master, False),
    ],
)
def test_a_step_that_is_written_by_hand(update, is_lost):
    def train(norm):
        norm.weight.sum().backward()
        with torch.no_grad():
            update(norm.weight, 1e-4)

    assert codes(train, nn.LayerNorm(4, dtype=BF16)) == ["lost-update"] * is_lost


def test_a_running_sum_is_warned_of_when_it_really_stalls():
    def evaluate(loss, count):
        total = 0
        for _ in range(count):
            total += loss
        return total

    loss = torch.tensor(1, dtype=BF16)
    for count in (200, 300):
        assert codes(evaluate, loss, count) == ["lost-update"] * (evaluate(loss, count) != count)


def test_a_count_in_a_buffer():
    def count(buffer, at):
        buffer += 1

    assert codes(Holder("steps", torch.zeros(()), count), 0, dtypes=[F32, BF16]) == ["lost-update"]


def test_updates_in_jax():
    def train(params, state, optimizer):
        updates, state = optimizer.update(params, state, params)
        return optax.apply_updates(params, updates), state

    def of(dtype, optimizer):
        params = {"gain": jnp.ones(4, dtype)}
        return codes(lambda *args: train(*args, optimizer), params, optimizer.init(params))

    assert of(jnp.bfloat16, optax.adamw(1e-4)) == ["lost-update"]
    assert of(jnp.bfloat16, optax.adamw(1e-2)) == of(jnp.float32, optax.adamw(1e-4)) == []

    x = jnp.ones(4, jnp.bfloat16)
    assert codes(lambda a, x: 0.999 * a + 0.001 * x, x, x) == ["lost-update"]
    assert codes(lambda a, x: optax.incremental_update(x, a, 0.001), x, x) == ["lost-update"]

    assert codes(optax.ema(0.999).update, x, optax.ema(0.999).init(x)) == ["lost-update"]

    def total(rows):
        return jax.lax.scan(lambda sum, row: (sum + row, None), jnp.zeros_like(rows[0]), rows)[0]

    assert codes(total, jnp.ones((1000, 4), jnp.bfloat16)) == ["lost-update"]
    assert codes(total, jnp.ones((100, 4), jnp.bfloat16)) == []


# ---- Rounded buffers


class Holder(nn.Module):
    def __init__(self, name, values, use):
        super().__init__()
        self.register_buffer(name, values)
        self.name, self.use = name, use

    def forward(self, positions):
        return self.use(getattr(self, self.name), positions)


TABLE = 10000 ** -(torch.arange(8) / 8)
USES = {
    "cast": lambda table, at: table.float() * at,  # widen
    "view": lambda table, at: table[None, :, None].expand(2, -1, 1).float(),  # widen
    "lookup": lambda table, at: 1 - table[at].to(F32),  # widen
    "positions": lambda table, at: torch.outer(at.float(), table).to(BF16),  # widen
    "angle": lambda table, at: (at / 9 * table).sin().to(BF16),  # widen
}


@pytest.mark.parametrize("use", USES)
def test_a_buffer_that_was_cast_with_its_model(use):
    def cast_and_call(model, positions):
        model.to(BF16)  # cast
        return model(positions)

    model, positions = Holder("table", TABLE, USES[use]), torch.arange(8)
    assert codes(model, positions) == []
    report = dtypec.check(cast_and_call, model, positions)
    assert marks(report) == [("rounded-buffer", "widen")]
    assert mark(report.findings[0].cause.location) == "cast"
    assert codes(model, positions, dtypes=[BF16]) == ["rounded-buffer"]
    assert codes(copy.deepcopy(model).to(BF16), positions) == ["rounded-buffer"]

    def build(positions):
        return cast_and_call(Holder("table", TABLE * 1, USES[use]), positions)

    assert mark(dtypec.check(build, positions).findings[0].cause.location) == "cast"


@pytest.mark.parametrize(
    ("name", "values", "use"),
    [
        ("mask", torch.tensor([0, 1, -torch.inf, 0.5] * 2), USES["cast"]),
        ("running_var", TABLE, USES["cast"]),
        ("weight_scale", TABLE, USES["cast"]),
        ("table", TABLE, lambda table, at: table * at.to(table.dtype)),
    ],
)
def test_a_buffer_that_has_lost_nothing_that_matters(name, values, use):
    assert codes(Holder(name, values, use).to(BF16), torch.arange(8)) == []


def test_parameters_may_be_widened_after_a_cast_of_the_model():
    def set_up(model, x):
        model.bfloat16()
        model[1].float()
        return model[1](model[0](x).float()), model[0].weight.float()

    def evaluate(model, x):
        model.bfloat16()(x)  # narrow
        model.float()

    model, x = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4)), torch.ones(4, dtype=BF16)
    assert codes(set_up, model, x) == []
    assert marks(dtypec.check(evaluate, model, x)) == [("precision-round-trip", "narrow")]


def test_rounded_frequencies_in_jax():
    def rotate(frequencies):
        return jnp.cos(jnp.arange(4096)[:, None] * frequencies.astype(jnp.float32))

    frequencies = jnp.asarray(TABLE.numpy())
    assert codes(rotate, frequencies) == []
    assert codes(rotate, frequencies.astype(jnp.bfloat16)) == ["rounded-buffer"]


# ---- Packed weights


class Quantized(nn.Module):
    def __init__(self, dtype, prepare):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(4, 4, dtype=dtype), requires_grad=False)
        self.prepare = prepare

    def forward(self, x):
        return self.prepare(x, self.weight).float() @ (self.weight * 0.1)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8])
@pytest.mark.parametrize(
    ("prepare", "is_bug"),
    [
        (lambda x, w: x.to(w.dtype), True),
        (lambda x, w: (x.relu() * x).type_as(w), True),
        (lambda x, w: x.to(w), True),
        (lambda x, w: (x / 0.1).round().clamp(0, 127).to(w.dtype), False),
        (lambda x, w: (x * 127).to(w.dtype), False),
        (lambda x, w: (x > 0).to(w.dtype), False),
        (lambda x, w: x, False),
    ],
)
def test_a_cast_to_a_packed_weights_dtype(dtype, prepare, is_bug):
    assert codes(Quantized(dtype, prepare), torch.ones(4)) == ["packed-weight-cast"] * is_bug


def test_an_image_may_be_cast_back_to_its_own_dtype():
    assert codes(lambda image: image.float().sqrt().to(image.dtype), torch.ones(4, 4).byte()) == []


def test_a_packed_weight_in_jax():
    x, w = jnp.ones((2, 4)), jnp.ones((4, 4), jnp.int8)
    assert codes(lambda x, w: x.astype(w.dtype) @ (w * 0.1), x, w) == ["packed-weight-cast"]
    assert codes(lambda x, w: jnp.round(x * 9).astype(w.dtype) @ (w * 0.1), x, w) == []


# ---- Sampling


@pytest.mark.parametrize(
    "draw",
    [
        lambda x: (torch.rand(8, dtype=x.dtype) * 1000).long(),
        lambda x: torch.rand_like(x).mul_(999).add_(1),
        lambda x: torch.empty_like(x).uniform_(0, 1000),
        lambda x: torch.randint(1000, (8,), dtype=x.dtype),
        lambda x: torch.rand(8).to(x.dtype) * 1000,
        lambda x: torch.randn_like(x).sigmoid() * 1000,
        lambda x: torch.rand_like(x) < 0.001,
        lambda x: x - torch.log(-torch.log(torch.rand_like(x) + 1e-9)),
        lambda x: torch.rand(2, 1024, dtype=x.dtype).argsort(1),
    ],
)
def test_sampling_in_bf16(draw):
    assert codes(draw, torch.ones(8, dtype=BF16)) == ["coarse-sampling"]
    assert codes(draw, torch.ones(8)) == []


def test_sampling_that_bf16_is_fine_for():
    def draw(x):
        keep = torch.floor(0.9 + torch.rand_like(x))
        noisy = torch.lerp(x, torch.randn_like(x), torch.rand_like(x)) * keep
        chosen = nn.functional.gumbel_softmax(nn.functional.dropout(noisy, 0.001))
        return chosen, torch.empty_like(x).uniform_(-1, 1), torch.empty_like(x).bernoulli_(0.001)

    assert codes(draw, torch.ones(8, dtype=BF16)) == []


@pytest.mark.parametrize(
    "draw",
    [
        lambda key, dtype: (jax.random.uniform(key, (8,), dtype) * 1000).astype(int),
        lambda key, dtype: jax.random.uniform(key, (8,), dtype, 0, 1000),
        lambda key, dtype: jax.random.gumbel(key, (8,), dtype),
    ],
)
def test_sampling_in_jax(draw):
    assert codes(lambda key: draw(key, jnp.bfloat16), jax.random.key(0)) == ["coarse-sampling"]
    assert codes(lambda key: draw(key, jnp.float32), jax.random.key(0)) == []


# ---- Timesteps

LOOKUPS = {
    "index": lambda table, index: table[index],
    "gather": lambda table, index: table.gather(0, index),
    "index_select": lambda table, index: table.index_select(0, index),
}


@pytest.mark.parametrize("name", LOOKUPS)
def test_timesteps_that_are_drawn_from_a_table(name):
    def draw(count, dtype):
        return LOOKUPS[name](torch.arange(1000), torch.randint(0, count, (4,))).to(dtype)

    assert codes(draw, 1000, BF16) == ["inexact-integer"]
    assert codes(draw, 1000, F16) == codes(draw, 200, BF16) == []
