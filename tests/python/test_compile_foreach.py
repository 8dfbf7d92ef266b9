"""`_foreach_` ops, and the in-place ops that Dynamo takes apart."""

import pytest
import torch
from compiled import compare

aten = torch.ops.aten


def tensors(seed, dtype=torch.bfloat16):
    """Whole vectors, since eager's scalar loop may round otherwise."""
    generator = torch.Generator().manual_seed(seed)
    return [(torch.rand(shape, generator=generator) + 0.5).to(dtype) for shape in [(64,), (2, 64)]]


def every_overload(x, y, z, scale):
    numbers = [0.3, 1.7]
    for name in ("add", "sub", "mul", "div", "maximum", "minimum", "clamp_min", "clamp_max", "pow"):
        op = getattr(aten, f"_foreach_{name}")
        yield from (op.List(x, y), op.Scalar(x, 0.9), op.ScalarList(x, numbers))
    yield from (op.Tensor(x, scale) for op in (aten._foreach_mul, aten._foreach_div))
    yield aten._foreach_add.Tensor(x, scale, alpha=2)
    yield aten._foreach_sub.List(x, y, alpha=0.3)
    yield aten._foreach_pow.ScalarAndTensor(0.9, x)
    for op in (aten._foreach_addcmul, aten._foreach_addcdiv, aten._foreach_lerp):
        operands = (x, y) if op is aten._foreach_lerp else (x, y, z)
        yield from (op.Scalar(*operands, 0.3), op.ScalarList(*operands, numbers))
    yield aten._foreach_lerp.List(x, y, z)
    for name in "abs ceil exp floor frac log neg reciprocal round sign sqrt tanh trunc".split():
        yield getattr(aten, f"_foreach_{name}")(x)
    yield from (aten._foreach_copy(x, y), aten._foreach_zero(x), aten._foreach_max(x))


def test_every_overload_has_eagers_bits():
    arguments = tensors(0), tensors(1), tensors(2), torch.tensor(0.7)
    run = compare(lambda *args: list(every_overload(*args)), *arguments, exact=True)
    assert run.left == []


def test_norms():
    def norms(x):
        return [torch._foreach_norm(x, order) for order in (1, 2, float("inf"))]

    assert compare(norms, tensors(0, torch.float32)).left == []


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_ops_that_dynamo_takes_apart_round_once(dtype):
    def update(states, a, b, factor):
        states[0].add_(a, alpha=0.3)
        states[1].addcmul_(a, b, value=0.3)
        states[2].addcdiv_(a, b, value=factor)
        states[3].add_(a * b, alpha=factor)
        states[4].add_(a * b * 0.3)  # which the user has taken apart
        torch._foreach_lerp_(states[5:], [a], 0.3)
        torch._foreach_mul_(states[5:], 0.9)
        return torch.addcdiv(a, b, a, value=0.3)

    states = [tensors(seed, dtype)[0] for seed in range(8)]
    run = compare(update, states[:6], *states[6:], torch.tensor(0.3), dynamo=True, exact=True)
    assert run.left == []


def test_unscaling_copies_no_gradient():
    def unscale(gradients, found, inverse):
        torch._amp_foreach_non_finite_check_and_unscale_(gradients, found, inverse)
        gradients[0].clamp_(max=0.25)

    gradients = tensors(0, torch.float32)
    gradients[1][1, 3] = float("inf")
    run = compare(unscale, gradients, torch.zeros(1), torch.tensor(0.25), dynamo=True, exact=True)
    assert run.left == ["_amp_foreach_non_finite_check_and_unscale_.default"]
