"""Elementwise ops, sources and dropout on torch.compile's back end, against eager's bits."""

import math
import random

import opinfo_sweep
import pytest
import torch
import torch.nn.functional as F
from compiled import assert_same, compare, through_dynamo, through_fx, with_gradients
from support import run_exported
from torch.utils.checkpoint import checkpoint

from dtypec.aten import table

aten = torch.ops.aten


def operands(dtype, count=1024):
    """Three tensors. The first two begin with every pair of special values."""
    torch.manual_seed(0)
    x, y, z = (torch.randn(3, count) * 2).to(dtype)
    special = torch.tensor([0, -0.0, math.inf, -math.inf, math.nan, torch.finfo(dtype).tiny / 4, 3])
    if count >= 49:
        x[:49], y[:49] = special.repeat_interleave(7), special.repeat(7)
    return x, y, z


def arithmetic(x, y, z):
    scalar = torch.full((), 0.3)
    return {
        "add": (x + 0.3, 0.3 - x, x + scalar, x.add(y, alpha=0.3), torch.rsub(z, y, alpha=1.7)),
        "mul": (x * 0.3, x * scalar, scalar * x, torch.mul(0.3, x)),
        "div": (x / y, x / 0.3, 0.3 / x, x / scalar, scalar / x),
        "whole": (x.div(y, rounding_mode="trunc"), x.div(0.3, rounding_mode="trunc")),
        "three": (x.addcmul(y, z, value=0.3), x.addcdiv(y, z, value=0.3)),
        "lerp": (x.lerp(y, 0.1), x.lerp(y, 0.9), x.lerp(y, z)),
        "pow": (x**0, x**2, x**3, x**-1),
        "choice": (x > 0.3, x.masked_fill(y > 0, 0.3), x.nan_to_num(), x.copysign(y), x.signbit()),
        "linear": (F.hardswish(x), F.hardsigmoid(x), F.threshold(x, 0.3, 1.1)),
        "shrink": (F.hardshrink(x, 0.3), F.softshrink(x, 0.3).abs()),
        "gradients": (
            aten.sigmoid_backward(z, x),
            aten.threshold_backward(z, x, 0.3),
            aten.hardtanh_backward(z, x, -0.3, 1.1),
            aten.hardswish_backward(z, x),
            aten.hardsigmoid_backward(z, x),
            aten.leaky_relu_backward(z, x, 0.2, False),
            aten.huber_loss_backward(z[0], x[:960], y[:960], 1, 0.7),
        ),
        "fp8": (x * 200).to(torch.float8_e4m3fn).float(),
    }


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
def test_arithmetic_has_eagers_bits(dtype):
    assert compare(arithmetic, *operands(dtype), exact=True).left == []


def test_a_tensor_too_short_for_eagers_vector_loop_has_its_bits():
    def short(x, y, z):
        return x.add(y, alpha=0.3), y.sub(z, alpha=1.7), x.abs().rsqrt(), z.abs() ** -0.5

    compare(short, *operands(torch.bfloat16, 24), exact=True)


ACTIVATIONS = {
    "gelu": F.gelu,
    "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
    "softplus": lambda x: F.softplus(x, 0.3, 1.1),
    "celu": lambda x: F.celu(x, 0.3),
    **{x.__name__: x for x in (F.silu, F.mish, F.selu, F.glu, F.logsigmoid, torch.tanh)},
}


def activated(x):
    return {name: with_gradients(function)(x) for name, function in ACTIVATIONS.items()}


def share_that_differs(actual, expected):
    return float(((actual != expected) & ~(actual.isnan() & expected.isnan())).float().mean())


def test_under_a_hundredth_of_an_activations_elements_differ():
    x = operands(torch.bfloat16, 4096)[2].requires_grad_()
    run = through_fx(activated, x)
    actual, expected = run(x), activated(x)
    assert run.left == []
    assert_same(actual, expected, rtol=1.6e-2, atol=2e-5)
    for name, wanted in expected.items():
        assert share_that_differs(actual[name]["results"], wanted["results"]) < 0.01, name
        assert share_that_differs(*actual[name]["gradients"], *wanted["gradients"]) < 0.01, name


def test_the_formulas_of_cudas_kernels(monkeypatch):
    """They run on the CPU here, and the expected values spell out those kernels' steps."""
    always_cuda = property(lambda call: "cuda", lambda call, device: None)
    monkeypatch.setattr(table.AtenCall, "device", always_cuda, raising=False)

    def traced(x, y):
        return x + 0.3, x / 0.3, x.add(y, alpha=0.3), aten.tanh_backward(x, y)

    x, y, _ = operands(torch.bfloat16)
    wide = x.float() + 0.3, x.float() * (1 / 0.3), x.float() + y.float() * 0.3
    expected = *(each.bfloat16() for each in wide), x * (1 - y * y)
    assert_same(through_fx(traced, x, y)(x, y), expected, exact=True)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int64])
def test_integers_wrap_and_divide_as_in_eager(dtype):
    def integers(x, y, flag):
        divisor = (y & 6) + 1
        return {
            "wrap": (x + 300, x * -1, x.add(y, alpha=3), x**3, x > -1, x.addcmul(y, y, value=3)),
            "divide": (x // divisor, x % -3, x.div(divisor, rounding_mode="trunc"), x / divisor),
            "shift": (x << y, x >> y, x >> 70),
            "bool": (flag + flag, flag * x, flag.logical_xor(x), x.masked_fill(flag, 2.7)),
        }

    limits = torch.iinfo(dtype)
    edges = torch.tensor([0, 1, -1, 2, limits.min, limits.max, 44, -7]).to(dtype)
    x, y = edges.repeat_interleave(8), edges.repeat(8)
    assert compare(integers, x, y, torch.arange(64) % 3 == 0, exact=True).left == []


def test_sources_and_sizes_as_numbers():
    def sources(x):
        length = x.shape[1]
        counted = torch.arange(3, length, 2), torch.arange(length, dtype=torch.float32) / length
        spaced = torch.linspace(-0.3, 7.1, 96), torch.full_like(x, length)
        scaled = x / length, x.add(x, alpha=length), x * (2.0 / (length - 1)), x * length**-0.5
        return *counted, *spaced, *scaled

    run = compare(sources, torch.randn(3, 96), dynamic=True, exact=True)
    assert [name for name in run.left if "." in name] == []  # the others are Python's operators
    longer = torch.randn(5, 160)
    assert_same(run(longer)["results"], sources(longer), exact=True)


def test_a_range_that_rounds_is_left_to_pytorch():
    run = compare(lambda x: x + torch.arange(1000, dtype=x.dtype), torch.ones(1).bfloat16())
    assert run.left == ["arange.default"]


def test_an_export_rounds_where_the_kernels_do(tmp_path):
    def fused(x, y):
        return {"add": x.add(y, alpha=0.75), "addcmul": x.addcmul(x, y), "cube": x**3}

    x, y, _ = operands(torch.bfloat16)
    actual = run_exported(fused, (x, y), tmp_path)
    torch.testing.assert_close(actual, fused(x, y), rtol=0, atol=0, equal_nan=True)


# ---- Through Dynamo and AOTAutograd, which rewrite some ops as they trace


def dropouts(x, image):
    twice = F.dropout(x * 2, 0.1), F.dropout(x * 2, 0.1)
    permuted = F.dropout(image.permute(0, 3, 1, 2) * 3, 0.3)
    saved = checkpoint(lambda x: F.dropout(x * x, 0.2) * x, x, use_reentrant=False)
    others = F.dropout(x, 1.0), torch.rand(3), F.dropout2d(image, 0.3), F.dropout(x.detach(), 0.5)
    return *twice, permuted, saved, *others


def test_dropout_has_eagers_masks_and_leaves_the_generator_as_eager_does():
    arguments = [torch.randn(x).bfloat16().requires_grad_() for x in ((4, 64), (2, 4, 8, 16))]
    run, outcomes = through_dynamo(dropouts, dynamic=True), []
    for function in run, dropouts:
        torch.manual_seed(0)
        outcomes.append((with_gradients(function)(*arguments), torch.get_rng_state()))
    assert_same(*outcomes, exact=True)
    assert "draw_mask.default" in run.left
    assert not any("dropout" in name or "bernoulli" in name for name in run.left)


def test_dropout_without_gradients_and_floats_that_become_tensors():
    def scaled(x, factor):
        return F.dropout(factor * x + factor, 0.1) / factor, torch.native_dropout(x, 0.1, True)[0]

    compare(scaled, operands(torch.bfloat16)[2], 0.3, dynamo=True, dynamic=True, exact=True)


# ---- PyTorch's own samples


def test_a_seeded_sample_of_the_operator_database():
    pytest.importorskip("expecttest")
    ops = sorted(opinfo_sweep.database(), key=opinfo_sweep.name_of)
    findings = opinfo_sweep.sweep(random.Random(0).sample(ops, 24), ["bf16", "i32"], count=1)
    assert findings.failures == []
    assert findings.samples >= 10
